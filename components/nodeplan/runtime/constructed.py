"""Notes each resource that a program constructs, from the moment that nodeplan is imported."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import pulumi

from nodeplan.runtime import sdk

Constructed = dict[pulumi.Resource, Any]
"""Each resource, with its properties and `depends_on` where those were seen."""

_PROGRAMS: WeakKeyDictionary[pulumi.Resource, Constructed] = WeakKeyDictionary()


def watch() -> Constructed:
    """What the running program has constructed. It goes on filling."""
    root = pulumi.runtime.get_root_resource()
    if root is None:
        return {}
    if root not in _PROGRAMS:
        seen = _PROGRAMS[root] = dict.fromkeys(_made_earlier(root))

        def notice(made: pulumi.ResourceTransformationArgs) -> None:
            seen[made.resource] = [made.props, made.opts.depends_on]

        pulumi.runtime.register_stack_transformation(notice)
    return _PROGRAMS[root]


def _made_earlier(root: pulumi.Resource) -> Iterator[pulumi.Resource]:
    """Finds the resources made before nodeplan was imported, which the SDK does not list."""
    loop = sdk.loop_of(root)
    for each in gc.get_objects():
        if (
            issubclass(type(each), pulumi.Resource)
            and each is not root
            and sdk.loop_of(each) is loop
        ):
            yield each


async def sources(value: Any) -> set[pulumi.Resource]:
    """The resources that a property waits for."""
    if isinstance(value, pulumi.Resource):
        return {value}
    if isinstance(value, pulumi.Output):
        return await value.resources()
    if type(value).__name__.endswith("Args"):  # As all of a provider's input classes do.
        value = getattr(value, "__dict__", None)
    parts = value.values() if isinstance(value, Mapping) else value
    if isinstance(value, Mapping | list | tuple | set):
        return {source for part in parts for source in await sources(part)}
    return set()
