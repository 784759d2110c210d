"""Node groups and node templates behind the kind protocol."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from nodeplan.gcp import arguments, changes, hosts, models, readiness, rules, switches, writebacks
from nodeplan.gcp.identity import (
    COMPUTE,
    DELETION_POLICY,
    GROUP,
    GROUP_AFFINITY,
    GROUP_USERS,
    KNOWN_ORDERS,
    PROJECT,
    RECONCILER,
    STATE_INTO_SPEC,
    TEMPLATE,
    can_reach,
    find_groups,
    find_template,
    find_users,
    identify,
    identify_external,
    is_acquired_again,
    is_kept,
    read_gcp_name,
    read_template_key,
)
from nodeplan.kinds.facts import Links, Reference, Verdict
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import (
    UNKNOWN_SPEC,
    Machines,
    MachineSpec,
    Rollout,
    Scaling,
    sum_capacity,
)
from nodeplan.kinds.outcomes import Outcome, PoolChange, work_out
from nodeplan.kinds.pools import Pool, list_machines
from nodeplan.kinds.protocol import (
    Api,
    Change,
    Deletion,
    Difference,
    Kind,
    Read,
    Readiness,
    Unit,
    suffixed,
)
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key, Manifest, or_unknown, peek, within
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.values import replace

_NAMESPACES = Read("", "Namespace", "which GCP project a namespace stands for")
_MUTABLE = ("spec.nodeTemplateRef", "spec.nodeTypeFlexibility.localSsd")
# The controller never replaces a host. It switches the template, and admission refuses the rest.
_FIELDS = Fields(
    judged=[f"spec.nodeTemplateRef.{name}" for name in ("name", "namespace", "external")],
    orders=("cnrm.cloud.google.com/*", "*.cnrm.cloud.google.com/*"),
    known_orders=KNOWN_ORDERS,
)


def _make_api(kind: str, model: Any) -> Api:
    return Api(
        group=COMPUTE,
        kind=kind,
        plural=f"{kind.lower()}s",
        versions={"v1beta1": model},
        controller="Config Connector",
    )


class _ConnectorKind(Kind):
    """What Config Connector does alike for both kinds."""

    family = "gcp"
    deletion = Deletion(
        advice="To let the object go and keep the resource in GCP, "
        f"annotate it {DELETION_POLICY}=abandon."
    )

    def build(self, name: str, args: Mapping[str, Any], served: Served) -> Sequence[Manifest]:
        return [arguments.build(self.apis[0], name, args, served)]

    def to_args(self, unit: Unit) -> dict[str, Any]:
        return arguments.to_args(unit.primary)

    def check_args(self, key: Key, args: Mapping[str, Any], served: Served) -> Iterable[Diagnostic]:
        return arguments.find_conflicts(key, args)

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        return writebacks.drop_writebacks(manifest), ()

    def cloud_name(self, unit: Unit, objects: Objects) -> tuple[Hashable, ...] | None:
        return identify(unit.primary, objects)

    def comparable(self, manifest: Manifest) -> Manifest:
        return writebacks.sort_projects(manifest)

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        return declared.with_object(writebacks.respell_as_live(declared.primary, live.primary))

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        steps = difference.steps
        if within(steps, "metadata.annotations"):
            return steps[-1] in (PROJECT, STATE_INTO_SPEC)
        return within(steps, "spec") and not any(within(steps, path) for path in _MUTABLE)

    def renamed(self, unit: Unit, suffix: str) -> Unit:
        unit = super().renamed(unit, suffix)
        if isinstance(name := peek(unit.primary.body, "spec.resourceID"), str):
            return unit.with_object(unit.primary.set("spec.resourceID", suffixed(name, suffix)))
        return unit

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return readiness.judge_readiness(live.get(unit.key) or unit.primary, live)

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        found = live.get(unit.key) or unit.primary
        return {"self_link": found.get("status.selfLink", str), "resource_id": read_gcp_name(found)}


class NodeTemplateKind(_ConnectorKind):
    name = TEMPLATE
    args = models.ComputeNodeTemplateArgs
    apis = (_make_api(TEMPLATE, models.TemplateObject),)
    reads = (_NAMESPACES,)
    timeout_seconds = 10 * 60
    rules = rules.TEMPLATE_RULES
    change_rules = changes.TEMPLATE_RULES

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        if not within(difference.steps, "metadata.labels"):
            return super().forces_replacement(difference, change)
        # Admission lets an affinity label change, and the controller then fails for ever.
        path = ("metadata", "annotations", RECONCILER)
        sends_labels = not change.after or peek(change.after.primary.body, path) != "direct"
        return sends_labels and "/" not in str(difference.steps[-1])

    def judge(self, difference: Difference, change: Change) -> Verdict:
        is_label = within(difference.steps, "metadata.labels")
        return Verdict(if_written="stuck" if is_label else "refused")

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        groups = [] if _returns(unit, scope) else [*find_groups(unit.key, scope.after)]
        if not is_kept(unit.primary):
            ours = identify(unit.primary, scope.before)
            outside = find_groups(ours.name, scope.after)
            groups += (group for group in outside if identify_external(group, scope.after) == ours)
        return [group.key for group in groups]


class NodeGroupKind(_ConnectorKind, Pool):
    name = GROUP
    noun = "host"
    fields = _FIELDS
    args = models.ComputeNodeGroupArgs
    apis = (_make_api(GROUP, models.GroupObject),)
    reads = (
        _NAMESPACES,
        Read(COMPUTE, TEMPLATE, "a node group's template", everywhere=True, for_readiness=True),
        *(
            Read(group, kind, f"whether a {kind} still names a node group", everywhere=True)
            for group, kind in GROUP_USERS
        ),
    )
    rules = rules.GROUP_RULES
    change_rules = changes.GROUP_RULES

    def links(self, unit: Unit) -> Links:
        return Links(references=lambda: _list_references(unit.primary))

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        group = unit.primary
        users = [] if _returns(unit, scope) else find_users(unit.key, scope.after)
        if not is_kept(group):
            by_name = find_users(read_gcp_name(group), scope.after)
            users += (user for user in by_name if can_reach(user, group))
        return list(dict.fromkeys(user.key for user in users))

    def declared_count(self, unit: Unit) -> int | None:
        return hosts.count_starting(unit.primary)

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        group = live.get(unit.key) or unit.primary
        spec = or_unknown(self.new_machine, unit, live) or UNKNOWN_SPEC
        count, name = or_unknown(hosts.estimate_hosts, group), or_unknown(read_gcp_name, group)
        found = Machines(spec=spec, count=count, group=name, drained=False)
        return [switches.apply_origin(found, group)]

    def note_earlier_settings(self, change: Change, scope: Scope) -> str | None:
        origin = switches.find_origin(change, scope)
        return switches.format_origin(origin) if origin else None

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        template = find_template(unit.primary, objects)
        return hosts.describe_host(template) if template else UNKNOWN_SPEC

    def scaling(self, unit: Unit) -> Scaling:
        return Scaling(range=hosts.read_range(unit.primary))

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if not changes.switches_template(change, scope):
            return None
        headline = "only hosts added later use the new template"
        spared = [] if switches.find_origin(change, scope) else [read_gcp_name(change.unit.primary)]
        return Rollout(impact="new-only", headline=headline, spared=spared)

    def retirement_steps(self, unit: Unit) -> Sequence[str]:
        name = read_gcp_name(unit.primary)
        return (
            f"Stop each VM on {name}, set its {GROUP_AFFINITY} affinity to the new group, "
            "and start it.",
            f"Replace the GKE node pools and instance templates that name {name}.",
        )

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        outcome = super().outcome(change, scope)
        if change.before is None or change.mode == "rotate":
            return outcome
        before, was = outcome.before, self.counted(outcome.before.nodes)
        if change.mode in ("none", "update"):
            if before.nodes == 0 or outcome.unjudged:
                return outcome
            if switches.read_origin(change.before.primary):
                # Hosts of mixed types do not take the size of the template that it names now.
                held = list_machines(change.before, scope.before)
                before = sum_capacity(held)
                outcome = replace(outcome, before=before, staying=held)
            # Nothing resizes a group in place, whatever its count is thought to be.
            same = replace(outcome, lowest=before, after=before, needs_consent=False)
            if rollout := self.rollout(change, scope):
                return replace(same, impact=rollout.impact, headline=rollout.headline)
            return replace(same, impact="none", headline="")
        if not is_kept(group := change.before.primary):
            return _work_out_uncounted(outcome, change) if hosts.may_hold_more(group) else outcome
        outcome = replace(outcome, needs_consent=False, nodes_replaced=0)
        if changes.acquires_again(change, scope):
            if origin := switches.find_origin(change, scope):
                host = origin.describe_host(group)
                after = Capacity.of(outcome.after.nodes, host.size)
                outcome = replace(outcome, after=after, made=host)
            lowest = Capacity.least(before, outcome.after)
            return replace(outcome, impact="none", lowest=lowest, headline=f"keeps {was} in GCP")
        headline = f"leaves {was} running in GCP"
        if change.after is None:
            return replace(outcome, impact="none", headline=headline)
        headline += f", then creates {self.counted(outcome.after.nodes)}"
        return replace(outcome, lowest=NOTHING, headline=headline)


def _list_references(group: Manifest) -> Iterator[Reference]:
    if key := read_template_key(group):
        yield Reference(group.key, "spec.nodeTemplateRef.name", key)


def _work_out_uncounted(outcome: Outcome, change: Change) -> Outcome:
    """Works out the end of a group, with no promise of how many hosts go."""
    machines, will = [Machines(count=None)], outcome.after.nodes
    facts = PoolChange(
        mode=change.mode, noun="host", machines=machines, will=will, made=outcome.made
    )
    return replace(work_out(facts), autoscale=outcome.autoscale)


def _returns(unit: Unit, scope: Scope) -> bool:
    """Whether the object is made again under its name, while its resource stays in GCP."""
    declared = scope.declared.get(unit.key)
    return declared is not None and is_acquired_again(unit.primary, declared, scope)


KINDS = (NodeTemplateKind(), NodeGroupKind())
