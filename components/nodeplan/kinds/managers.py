"""Who wrote which field of a live object, from its `managedFields`."""

from __future__ import annotations

from nodeplan.model import marks
from nodeplan.model.manifest import Manifest, Steps
from nodeplan.model.values import Struct

# Before each update, Pulumi's provider hands the fields of these managers to its own.
# From 4.29 on, it creates objects as pulumi-kubernetes. What it applies server-side, under that
# name and a random suffix, is not handed over.
_PLUGIN = ("pulumi-kubernetes", "pulumi-resource-kubernetes")
_ABSORBED = {"Apply": ("kubectl",), "Update": ("kubectl", "before-first-apply", *_PLUGIN)}


class FieldManagers(Struct, frozen=True):
    """The field managers that have a claim on one field."""

    at: Steps
    """What is held: the field itself, or the atomic map or list that it lies in."""
    ours: bool
    absorbed: tuple[str, ...]
    """Managers whose claim ends with our next update."""
    lasting: tuple[str, ...]

    @property
    def others(self) -> tuple[str, ...]:
        return (*self.lasting, *self.absorbed)

    @property
    def is_ours_alone(self) -> bool:
        """Whether we sent the field, under either name, and nobody has written it since."""
        created = [name for name in self.absorbed if name.startswith(_PLUGIN)]
        return (self.ours or bool(created)) and len(created) == len(self.others)


def find_written_version(live: Manifest) -> str | None:
    """The API version of our last write, if the object has a record of one."""
    entries = live.get("metadata.managedFields", list) or ()
    ours = (entry for entry in entries if entry.get("manager") == marks.FIELD_MANAGER)
    return next((entry.get("apiVersion") for entry in ours), None)


def find_managers(live: Manifest, steps: Steps) -> FieldManagers:
    """Who has a claim on a field."""
    claims: list[tuple[int, str, bool]] = []
    for entry in live.get("metadata.managedFields", list) or ():
        node, depth = entry.get("fieldsV1") or {}, 0
        while depth < len(steps) and f"f:{steps[depth]}" in node:
            node, depth = node[f"f:{steps[depth]}"], depth + 1
        if depth and (depth == len(steps) or not node or isinstance(steps[depth], int)):
            name = entry.get("manager", "")
            absorbed = name.startswith(_ABSORBED.get(entry.get("operation", "Update"), ()))
            claims.append((depth, name, absorbed and "subresource" not in entry))
    deepest = max((depth for depth, _, _ in claims), default=len(steps))
    holders = {name: absorbed for depth, name, absorbed in claims if depth == deepest}
    ours = holders.pop(marks.FIELD_MANAGER, None) is not None
    return FieldManagers(
        steps[:deepest],
        ours,
        tuple(name for name, absorbed in holders.items() if absorbed),
        tuple(name for name, absorbed in holders.items() if not absorbed),
    )
