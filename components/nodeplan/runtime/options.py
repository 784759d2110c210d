"""Refuses the resource options and transformations that would change what the engine does.

The plan is made from a component's arguments. Whatever else reached its objects would be applied
unplanned, and whatever did not would be dropped in silence.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import pulumi

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import Key, Manifest, format_path, is_known, leaves
from nodeplan.runtime import sdk

UNSUPPORTED_OPTION = error("unsupported-option", "A resource option cannot be planned")
TRANSFORMED = error("transformed", "A transformation changes one of nodeplan's objects")

_HARMLESS = {"additional_secret_outputs", "custom_timeouts", "depends_on", "hide_diffs", "merge"}
_OF_A_COMPONENT = _HARMLESS | {
    *("parent", "provider", "providers", "protect", "retain_on_delete", "aliases"),
    *("version", "plugin_download_url", "delete_before_replace", "hooks"),
    *("transformations", "transforms"),  # Judged by what they do.
}
_ADVICE = {"ignore_changes": "Remove it. To leave a count to an autoscaler, use Autoscale."}
# What a transform is told of the options, and that could delete, replace or keep an object.
_DECISIVE = ("ignore_changes", "replace_on_changes", "retain_on_delete", "deleted_with", "import_")


def check_options(opts: pulumi.ResourceOptions, key: Key) -> Iterator[Diagnostic]:
    """Refuses each option of a component that is not known to be planned or harmless."""
    for name in sorted(_list_given(opts).keys() - _OF_A_COMPONENT):
        detail = f"{name} has no part in the plan, so it would be dropped or be applied unseen."
        yield UNSUPPORTED_OPTION(detail, _ADVICE.get(name, "Remove it."), at=key)


def _list_given(opts: pulumi.ResourceOptions) -> dict[str, Any]:
    given = ((name, v) for name, v in vars(opts).items() if v is not None and name[0] != "_")
    return {name: copy.copy(v) if isinstance(v, list) else v for name, v in given if _is_set(v)}


def _is_set(value: object) -> bool:
    return isinstance(value, pulumi.Output) or bool(value)


class TransformationCheck:
    """Stops an object that the program's transformations have changed, by running after them."""

    def __init__(self) -> None:
        self._planned: dict[tuple[str, str], tuple[Manifest, Any, dict[str, Any]]] = {}
        self._follows = self._is_last_in_engine = False
        self.refusal: NodeplanError | None = None
        """The engine hands back only the text of a transform's failure."""

    def follow(self, components: list[pulumi.ComponentResource]) -> None:
        """Puts the check behind the transformations that run in this process."""
        self._follows = True
        for parent in (sdk.find_root(), *components):
            sdk.transform_last(parent, self._check_in_program)

    def expect(
        self, token: str, name: str, manifest: Manifest, props: Any, opts: pulumi.ResourceOptions
    ) -> None:
        """Notes an object that is about to be registered, once its parent has been."""
        if not self._is_last_in_engine and sdk.has_transforms():
            self._is_last_in_engine = True
            sdk.transform_last_in_engine(self._check_in_engine)
        self._planned[token, name] = manifest, self._follows and _copy(props), _list_given(opts)

    def _check_in_program(self, made: pulumi.ResourceTransformationArgs) -> None:
        if planned := self._planned.get((made.type_, made.name)):
            manifest, props, options = planned
            now = _list_given(made.opts)
            changed = _compare(props, made.props)
            changed += (n for n in {*options, *now} - _HARMLESS if options.get(n) != now.get(n))
            self._refuse(manifest, changed)

    async def _check_in_engine(self, made: pulumi.ResourceTransformArgs) -> None:
        if planned := self._planned.get((made.type_, made.name)):
            manifest, _, options = planned
            now = _list_given(made.opts)
            changed = [name for name in _DECISIVE if options.get(name) != now.get(name)]
            if await _await_urn(options.get("provider")) != await _await_urn(now.get("provider")):
                changed.append("provider")
            sent = await pulumi.Output.from_input(made.props).future(with_unknowns=True)
            if is_known(manifest.body):  # If not, this is a preview, and the update checks it.
                changed += _compare(manifest.body, sent)
            self._refuse(manifest, changed)

    def _refuse(self, manifest: Manifest, changed: list[str]) -> None:
        if changed:
            detail = f"It changes {min(changed)}, which no plan shows, so this is not applied."
            fix = (
                "Give the value as an argument of the component, and have the transformation "
                f"pass over the type kubernetes:{manifest.api_version}:{manifest.key.kind}."
            )
            self.refusal = NodeplanError(TRANSFORMED(detail, fix, at=manifest))
            raise self.refusal


async def _await_urn(provider: pulumi.ProviderResource | None) -> str | None:
    return await provider.urn.future() if provider else None


def _copy(value: Any) -> Any:
    """Copies the maps and lists of resource inputs, around the very same Outputs."""
    if isinstance(value, Mapping):
        return {name: _copy(item) for name, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _compare(planned: Any, sent: Any) -> list[str]:
    was, now = dict(leaves(planned)), dict(leaves(sent))
    return [format_path(at) for at in was | now if was.get(at) != now.get(at)]
