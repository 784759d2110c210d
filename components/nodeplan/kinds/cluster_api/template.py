"""What every provider's template does: it never changes, so each edit makes a successor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.layout import DEPLOYMENT, SET, count_members, find_owner, list_owned
from nodeplan.kinds.facts import Adoption, Verdict, Written
from nodeplan.kinds.machines import Machines
from nodeplan.kinds.protocol import READY, Change, Difference, Kind, Read, Readiness, Unit
from nodeplan.model.args import NodeSize
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key, Manifest, within
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct

_UNUSUAL: Mapping[str, Written] = {
    "Metal3MachineTemplate": "accepted",
    "TalosConfigTemplate": "refused",
}
"""Most providers' webhooks refuse an edit of a machine template, and of no other."""


class Stock(Struct, frozen=True, kw_only=True):
    """The physical servers on which a template's machines can run."""

    source: Key
    """The object that chooses them."""
    servers: Mapping[str, Machines]
    """By the provider ID that a Machine on it has."""
    free: frozenset[str]


class TemplateKind(Kind):
    always_rotates = True
    reads: ClassVar[Sequence[Read]] = capi.READS
    timeout_seconds = 2 * 60
    longest_name = 253

    def node_size(self, template: Manifest, objects: Objects) -> NodeSize | None:
        """The size of one machine, as far as the template's spec tells."""
        return None

    def stock(self, template: Manifest, objects: Objects) -> Stock | None:
        """None where machines are made on demand, or the servers were not read."""
        return None

    def servers(self, objects: Objects) -> Mapping[str, Machines] | None:
        """All of the provider's servers, in any stock or none, by provider ID. None as above."""
        return None

    def further_reads(self, objects: Objects) -> Iterable[Read]:
        return capi.list_control_plane_reads(objects)

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        return Adoption(
            left_out=lambda: _explain_unused(unit.key, objects),
            reviewed=unit.key.group.endswith(capi.GROUP),
            refusal=lambda: capi.describe_generator(unit.primary),
        )

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        return manifest.annotated({capi.CONVERSION_DATA: None}), ()

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        steps = difference.steps
        return steps[0] == "spec" and not within(steps, "spec.template.metadata")

    def judge(self, difference: Difference, change: Change) -> Verdict:
        kind = difference.key.kind
        usual: Written = "refused" if kind.endswith("MachineTemplate") else "accepted"
        return Verdict(if_written=_UNUSUAL.get(kind, usual))

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        return list(dict.fromkeys(_list_users(unit.key, scope)))

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return READY


def _explain_unused(template: Key, objects: Objects) -> str | None:
    # The rest are a control plane's or a ClusterClass's, which would not follow a rotation.
    return None if _list_naming(template, DEPLOYMENT, objects) else "no MachineDeployment uses it"


def _list_naming(template: Key, kind: str, objects: Objects) -> Sequence[Manifest]:
    return objects.index(capi.GROUP, kind, capi.list_templates).get(template, ())


def _list_users(template: Key, scope: Scope) -> Iterator[Key]:
    yield from (deployment.key for deployment in _list_naming(template, DEPLOYMENT, scope.after))
    yield from capi.list_control_planes_using(template, scope.after)
    for machine_set in _list_naming(template, SET, scope.after):
        owner = find_owner(machine_set, DEPLOYMENT)
        if owner is None or (count_members(machine_set) and not _is_emptied(owner, scope)):
            yield machine_set.key
    # Where the MachineSets were not read, a deployment stands for its own.
    for deployment in _list_naming(template, DEPLOYMENT, scope.before):
        unseen = not list_owned(deployment.key, SET, scope.before) and count_members(deployment)
        if unseen and not _is_emptied(deployment.key, scope):
            yield deployment.key


def _is_emptied(deployment: Key, scope: Scope) -> bool:
    """Whether the apply itself waits until the deployment's older MachineSets have no machines."""
    before, declared = scope.before.get(deployment), scope.declared.get(deployment)
    if declared is None:
        return before is not None and scope.after.get(deployment) is None
    # A strategy that is not declared may stay as another writer set it.
    is_stated = declared.get((*capi.read(declared).layout.strategy, "type")) is not None
    return not capi.read(declared if is_stated or before is None else before).is_manual
