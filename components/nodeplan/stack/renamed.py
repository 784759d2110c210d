"""Tells a stack that has lost its state from a new one that has a renamed stack's old name.

Both find objects with their mark that their state lacks. Only the other stacks' states differ.
"""

from __future__ import annotations

import json
from collections.abc import Callable

from nodeplan.model import marks
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import Manifest, peek
from nodeplan.plan.inputs import Settings, locate_object

STACKS_UNREADABLE = error("stacks-unreadable", "The project's other stacks cannot be read")


def find_renamed(settings: Settings, pulumi: Callable[..., str]) -> dict[str, str]:
    """Finds, by `locate_object`, the other stack that holds each object under this stack's name.

    `pulumi` runs a command of the engine, and gives what it prints.
    """
    try:
        names = [each["name"] for each in json.loads(pulumi("stack", "ls", "--json")) or ()]
        exports = {
            name: json.loads(pulumi("stack", "export", f"--stack={name}"))
            for name in names
            if name.rpartition("/")[2] != settings.stack
        }
    except NodeplanError as failure:
        detail = (
            "Some live objects have this stack's mark and are not in its state. They may be "
            f"a renamed stack's, which cannot be told: {failure.diagnostics[0].detail}"
        )
        fix = "Make `pulumi stack ls` work, and `pulumi stack export` for each stack."
        raise NodeplanError(STACKS_UNREADABLE(detail, fix)) from None
    return {
        locate_object(Manifest(resource["inputs"])): name
        for name, export in exports.items()
        for resource in peek(export, "deployment.resources") or ()
        if peek(resource, ("inputs", "metadata", "annotations", marks.OWNER)) == settings.owner
    }
