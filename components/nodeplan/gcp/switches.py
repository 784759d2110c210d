"""What a group's hosts were made as, once its template has been switched in place.

Config Connector lists no hosts and the old template may go, so the switch leaves a note.
"""

from __future__ import annotations

import json
from typing import cast

from nodeplan.gcp.changes import acquires_again, names_another_template
from nodeplan.gcp.hosts import is_autoscaled
from nodeplan.gcp.identity import derive_region, find_template
from nodeplan.kinds.machines import Machines, MachineSpec
from nodeplan.kinds.managers import find_managers
from nodeplan.kinds.pools import count_declared, find_new_machine, list_machines
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model import marks
from nodeplan.model.args import NodeSize
from nodeplan.model.capacity import MachineType
from nodeplan.model.manifest import Manifest, compact, or_else, or_unknown, within
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct, decode_json, replace, to_builtins
from nodeplan.plan.secret_facts import find_secret_facts, tells_size


class Origin(Struct, frozen=True, kw_only=True):
    """What all of a group's hosts were made from. None is what is unknown, secret or mixed."""

    template: str | None = None
    """The name of its object; empty if the cluster has none."""
    type: str | None = None
    size: dict[str, int | float] | None = None

    def describe_host(self, group: Manifest) -> MachineSpec:
        region = or_unknown(lambda: derive_region(group.get("spec.zone", str) or ""))
        return MachineSpec(
            size=cast(NodeSize, self.size) if self.size and "vcpus" in self.size else None,
            type=MachineType(self.type, region) if self.type else None,
        )


def read_origin(group: Manifest) -> Origin | None:
    """Reads a live group's note; None if its hosts are from the template that it names."""
    text = group.annotation(marks.EARLIER_SETTINGS)
    try:
        return None if text is None else decode_json(text, type=Origin)
    except ValueError:
        return Origin()


def format_origin(origin: Origin) -> str:
    return json.dumps(compact(to_builtins(origin)), sort_keys=True)


def apply_origin(hosts: Machines, group: Manifest) -> Machines:
    """Gives a live group's hosts the type that they were made as."""
    if (origin := read_origin(group)) is None:
        return hosts
    # A stated size is that of new hosts, and would be taken for any that are not outdated.
    is_outdated = origin.template is not None or group.annotation(marks.NODE_SIZE) is not None
    return replace(hosts, spec=origin.describe_host(group), outdated=is_outdated or None)


def find_origin(change: Change, scope: Scope) -> Origin | None:
    """Finds the note for the hosts that outlast a change; None if they need none."""
    old, new, is_acquired = change.before, change.after, acquires_again(change, scope)
    if not (old and new and (change.mode in ("none", "update") or is_acquired)):
        return None
    origin = read_origin(old.primary)
    switches = change.mode != "none" and names_another_template(change, scope)
    if switches or (origin and is_acquired):
        origin = or_else(Origin(), _follow_switch, old, new, change, scope)
    if origin and tells_size(
        find_secret_facts(old, scope.before) | find_secret_facts(new, scope.after, runs=False)
    ):
        return Origin(template=origin.template)
    return origin


def _follow_switch(old: Unit, new: Unit, change: Change, scope: Scope) -> Origin | None:
    (hosts,) = list_machines(old, scope.before)
    if hosts.count == 0:
        return None
    edited = (
        each.steps for each in change.differences if within(each.steps, "spec.nodeTemplateRef")
    )
    is_drift = old.primary.annotation(marks.OWNER) and any(
        (held := find_managers(old.primary, at)).others and not (held.ours or held.is_ours_alone)
        for at in edited
    )
    was = read_origin(old.primary)
    if was is None and is_drift:
        return Origin()  # Someone else's switch hides what came before it.
    was = was or _describe_origin(old, hosts.spec, scope.before)
    will = _describe_origin(new, find_new_machine(new, scope.after), scope.after)
    counts = hosts.count, count_declared(new)
    may_add = None in counts or (counts[1] or 0) > (counts[0] or 0)
    if may_add or is_autoscaled(old.primary) or is_autoscaled(new.primary):
        mixed = replace(was, template=None)
        return mixed if mixed == replace(will, template=None) else Origin()
    return None if was == will and was.type else was


def _describe_origin(group: Unit, host: MachineSpec, objects: Objects) -> Origin:
    template = find_template(group.primary, objects)
    return Origin(
        template=template.key.name if template else "",
        type=host.type.name if host.type else None,
        size=cast(dict[str, int | float] | None, host.size),
    )
