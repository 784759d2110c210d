"""Karpenter's pools and node classes behind the kind protocol."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

from nodeplan.karpenter import budgets, drift, objects, rules
from nodeplan.karpenter.aws_models import EC2NodeClassArgs, Ec2Object
from nodeplan.karpenter.azure_models import AKSNodeClassArgs, AksObject
from nodeplan.karpenter.models import NodePoolArgs, PoolObject, PoolSpec
from nodeplan.karpenter.objects import AKS, BUDGETS, CLAIM, CLASS_REF, EC2, POOL, name_class
from nodeplan.karpenter.rollouts import PoolUpdate
from nodeplan.kinds.facts import Adoption, Links, Reference, Unfinished
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import (
    UNKNOWN_SPEC,
    Machines,
    MachineSpec,
    Rollout,
    Scaling,
    count_machines,
    describe_availability,
)
from nodeplan.kinds.nodes import (
    INSTANCE_TYPE,
    Drain,
    MakesRoom,
    Nodes,
    Room,
    read_labels,
    read_taints,
)
from nodeplan.kinds.outcomes import Outcome, count_left
from nodeplan.kinds.pools import Pool, find_new_machine
from nodeplan.kinds.protocol import (
    READY,
    Api,
    Change,
    Difference,
    Kind,
    Read,
    Readiness,
    Unit,
)
from nodeplan.model import marks
from nodeplan.model.args import NodeSize
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.durations import parse_go_seconds
from nodeplan.model.manifest import (
    Key,
    Manifest,
    Steps,
    assoc,
    compact,
    format_path,
    leaves,
    or_unknown,
    parse_path,
    peek,
)
from nodeplan.model.mismatches import WRONG_TYPE
from nodeplan.model.objects import GroupKind, Objects, Scope, Served
from nodeplan.model.schema import from_wire, to_wire
from nodeplan.model.values import replace
from nodeplan.model.words import format_list

_OF_CLAIM = ("requirements", "taints", "startup_taints", "expire_after", "termination_grace_period")
_PLACES = {
    "node_class": "template.spec.node_class_ref",
    "size": "replicas",
    **{name: f"template.spec.{name}" for name in _OF_CLAIM},
    **{f"node_{name}": f"template.metadata.{name}" for name in ("labels", "annotations")},
    **{n: f"disruption.{n}" for n in ("budgets", "consolidation_policy", "consolidate_after")},
    **{name: name for name in ("limits", "weight")},
}
"""Where each of a pool's arguments goes in its spec."""
_CHOSEN = (
    *("topology.", "failure-domain.beta.kubernetes.io/", "beta.kubernetes.io/", "karpenter."),
    *("node.kubernetes.io/", objects.ARCH, objects.OS, "kubernetes.azure.com/"),
)
_AKS_VERSIONS = dict.fromkeys(("v1beta1", "v1alpha2"), AksObject)
_BLANK = "(empty)"
_ANY_TIME = datetime(2030, 1, 1, tzinfo=UTC)


def _build_api(name: GroupKind, plural: str, versions: Mapping[str, Any], controller: str) -> Api:
    group, kind = name
    return Api(
        group=group,
        kind=kind,
        plural=plural,
        namespaced=False,
        versions=versions,
        controller=controller,
    )


def _list_paths(path: str, *names: str) -> list[str]:
    return [f"spec.{path}.{name}" for name in names]


def _list_blanks(manifest: Manifest) -> Iterator[Steps]:
    """The empty maps and lists that Karpenter's hash tells from absent ones."""
    for at in drift.HASHED[manifest.key.kind]:
        for steps, value in leaves(peek(manifest.body, at), at):
            if value in ({}, []) and all(isinstance(step, str) for step in steps):
                yield steps


class _KarpenterKind(Kind):
    family = "karpenter"

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        name = objects.name_hash(manifest.key)
        return manifest.annotated(dict.fromkeys((name, f"{name}-version"))), ()

    def comparable(self, manifest: Manifest) -> Manifest:
        for steps in list(_list_blanks(manifest)):
            manifest = manifest.set(steps, _BLANK)
        return manifest

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        """Keeps whichever of empty and absent the nodes were made from, as both mean the same."""
        sent, found = declared.primary, live.primary
        for steps in (*_list_blanks(sent), *_list_blanks(found)):
            if not (peek(sent.body, steps) or peek(found.body, steps)):
                is_whole = len(steps) == 2 or steps[1] == "template"
                if is_whole or None not in (peek(m.body, steps[:-1]) for m in (sent, found)):
                    sent = sent.set(steps, peek(found.body, steps))
        return declared.with_object(sent)


class _ClassKind(_KarpenterKind):
    timeout_seconds = 10 * 60
    reads = (Read(*CLAIM, "which nodes use a class"),)

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        """Lists its pools, or else its nodes, for which a finalizer would hold it unusable."""
        if pools := [pool.key for pool in scope.after.of(*POOL) if name_class(pool) == unit.key]:
            return pools
        holders: list[Manifest] = []
        for pool in scope.before.of(*POOL):
            if scope.after.get(pool.key):
                claims = objects.list_claims(pool.key, scope.before)
                holders += [pool] if claims is None else claims
        return [each.key for each in holders if name_class(each) == unit.key]

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return objects.judge_readiness(live.get(unit.key) or unit.primary)


class Ec2ClassKind(_ClassKind):
    name = EC2[1]
    args = EC2NodeClassArgs
    apis = (_build_api(EC2, "ec2nodeclasses", {"v1": Ec2Object}, "Karpenter's provider for AWS"),)
    rules = (rules.check_ec2_class,)


class AksClassKind(_ClassKind):
    name = AKS[1]
    args = AKSNodeClassArgs
    rules = (rules.check_repeats,)
    apis = (_build_api(AKS, "aksnodeclasses", _AKS_VERSIONS, "Karpenter's provider for Azure"),)


class NodePoolKind(_KarpenterKind, Pool, MakesRoom):
    name = POOL[1]
    noun = "node"
    args = NodePoolArgs
    apis = (_build_api(POOL, "nodepools", {"v1": PoolObject}, "Karpenter"),)
    reads = (
        Read(*CLAIM, "which nodes a pool has", for_readiness=True),
        *(Read(*each, "a pool's node class", for_readiness=True) for each in (EC2, AKS)),
    )
    restart_field = ("spec", "template", "metadata", "annotations", marks.ROLLOUT_AFTER)
    immutable = (f"{CLASS_REF}.group", f"{CLASS_REF}.kind")
    change_rules = (
        rules.check_class_exists,
        rules.check_rollout,
        rules.check_consolidation,
        rules.check_deletion,
    )
    rules = (rules.check_template, rules.check_static, rules.check_budgets, rules.check_repeats)
    fields = Fields(
        orders=("karpenter.sh/nodepool-hash*",),  # Drift is a claim whose hash is another.
        harmless=(
            *("spec.weight", "spec.limits.**", "spec.disruption", "spec.template.metadata"),
            *_list_paths("disruption", "consolidateAfter", "consolidationPolicy"),
        ),
        judged=(
            *("spec.replicas", BUDGETS, f"{CLASS_REF}.name"),
            *_list_paths("disruption.budgets", "nodes", "reasons", "schedule", "duration"),
            *_list_paths("template.metadata", "labels.**", "annotations.**"),
            *_list_paths("template.spec", "expireAfter", "terminationGracePeriod", "requirements"),
            *_list_paths("template.spec", "taints.**", "startupTaints.**"),
            *_list_paths("template.spec.requirements", "key", "operator", "values", "minValues"),
        ),
    )

    def build(self, name: str, args: Mapping[str, Any], served: Served) -> Sequence[Manifest]:
        spec: dict[str, Any] = {}
        for argument, place in _PLACES.items():
            value = args.get(argument)
            if isinstance(value, Key):
                value = _build_class_ref(value)
            spec = assoc(spec, place, value)
        if "disruption" in spec:
            spec["disruption"].setdefault("consolidate_after", "0s")
        version = self.apis[0].api_version(served)
        return [Manifest.new(version, self.name, None, name, spec=to_wire(PoolSpec, spec))]

    def check_args(self, key: Key, args: Mapping[str, Any], served: Served) -> Iterable[Diagnostic]:
        given = args.get("node_class")
        if isinstance(given, Key) and (given.group, given.kind) not in (EC2, AKS):
            fix = "Pass an EC2NodeClass or an AKSNodeClass."
            yield WRONG_TYPE(f"It is a {given.kind}.", fix, at=key, field="node_class")

    def to_args(self, unit: Unit) -> dict[str, Any]:
        spec = from_wire(PoolSpec, unit.primary.get("spec", dict) or {})
        args = {argument: peek(spec, place) for argument, place in _PLACES.items()}
        return compact(args | {"node_class": name_class(unit.primary)})

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        return Adoption(
            spellings=lambda: {(key := name_class(unit.primary)): _build_class_ref(key)}
        )

    def links(self, unit: Unit) -> Links:
        path = f"{CLASS_REF}.name"
        return Links(references=lambda: [Reference(unit.key, path, name_class(unit.primary))])

    def comparable(self, manifest: Manifest) -> Manifest:
        listed = manifest.get(BUDGETS, list)
        if listed is not None:
            filled = [{"nodes": budgets.DEFAULT} | b if isinstance(b, dict) else b for b in listed]
            manifest = manifest.set(BUDGETS, filled or _BLANK)
        return super().comparable(manifest)

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        if difference.steps == parse_path("spec.replicas"):
            return None in (difference.before, difference.after)
        return super().forces_replacement(difference, change)

    def declared_count(self, unit: Unit) -> int | None:
        return unit.primary.get("spec.replicas", int)

    def scaling(self, unit: Unit) -> Scaling:
        if peek(unit.primary.body, "spec.replicas") is not None:
            return Scaling(field=(unit.key, "spec.replicas"))
        limit = objects.measure_room(unit.primary, None).get("nodes")
        most: Any = limit if limit is None else int(limit)
        return Scaling(range={"min": 0, "max": most})

    def new_machine(self, unit: Unit, live: Objects) -> MachineSpec:
        made = _list_machine_types(unit.primary)
        return made[0] if len(made) == 1 else UNKNOWN_SPEC

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        pool = unit.primary
        if (claims := objects.list_claims(unit.key, live)) is None:
            return super().machines(unit, live)
        drifted = [drift.is_drifted(claim, pool, live) for claim in claims]
        # Whether a budget ever lets a node go does not depend on the time.
        is_free = any(drifted) and budgets.forecast_limits(pool, None, _ANY_TIME)[-1].nodes > 0
        return [
            objects.describe_claim(claim, outdated=is_old, replacing=is_old and is_free)
            for claim, is_old in zip(claims, drifted, strict=True)
        ]

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        outcome = super().outcome(change, scope)
        if change.before is None:
            return outcome
        update = PoolUpdate(change.before.primary, scope)
        if outcome.going:
            drifted = {claim.key.name for claim in update.going}
            return replace(outcome, going=[m for m in outcome.going if m.name in drifted])
        only_shrinks = outcome.impact == "shrink" and or_unknown(lambda: update.begins) is False
        if change.mode == "update" and (only_shrinks or outcome.impact in ("none", "grow")):
            # An edit that drifts nothing may still clear the drift that there is, or hold it.
            held = or_unknown(update.count_held)
            if only_shrinks:
                held = count_left(held, count_machines(outcome.staying), outcome.after.nodes)
            return replace(outcome, nodes_outdated=held)
        return outcome

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        assert change.before and change.after
        changed = (d.steps for d in change.differences if d.steps[0] != "metadata")
        unjudged = [
            format_path(at) for at in changed if self.fields.find_effect(self.name, at) == "unknown"
        ]
        is_static = self.declared_count(change.after) is not None
        sized = is_static and find_new_machine(change.after, scope.after).size is not None
        return PoolUpdate(change.before.primary, scope, unjudged).plan_rollout(sized=sized)

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        pool = live.get(unit.key) or unit.primary
        for each in filter(None, (live.get(name_class(pool)), pool)):
            if (seen := objects.judge_readiness(each)) is not READY:
                return seen
        wanted, claims = pool.get("spec.replicas", int), objects.list_claims(unit.key, live)
        if wanted is None or claims is None:
            return READY
        up = sum(map(objects.is_up, claims))
        is_rolling = any(drift.is_drifted(claim, pool, live) for claim in claims)
        if up == len(claims) == wanted or (is_rolling and up >= wanted > 0):
            return READY
        gate = "" if claims else "; a static pool needs the feature gate StaticCapacity"
        machines = self.machines(unit.with_object(pool), live)
        return Readiness("waiting", describe_availability(machines, wanted, self.noun) + gate)

    def unfinished(self, unit: Unit, live: Objects) -> Unfinished:
        return Unfinished(rollout=lambda: self._describe_remaining(unit, live))

    def _describe_remaining(self, unit: Unit, live: Objects) -> str | None:
        pool = live.get(unit.key) or unit.primary
        machines = self.machines(unit.with_object(pool), live)
        if any(each.outdated and not each.replacing for each in machines):
            return None  # A budget of 0 holds them, so nothing is under way.
        old = {each.name for each in machines if each.outdated}
        # The pool's hash may not have caught up with its edit yet.
        claims = objects.list_claims(unit.key, live) or ()
        old |= {claim.key.name for claim in claims if drift.lacks_template(claim, pool)}
        said = f"a later step waits for Karpenter to replace {format_list(sorted(map(str, old)))}"
        return said if old else None

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        return Nodes(labels={objects.POOL_LABEL: unit.key.name})

    def drain(self, change: Change, scope: Scope) -> Drain:
        assert change.before
        # A claim keeps the grace period that it was made with.
        claims = objects.list_claims(change.before.key, scope.before) or ()
        periods = [claim.get("spec.terminationGracePeriod", str) for claim in claims]
        periods = periods or [change.before.primary.get(objects.GRACE, str)]
        period = min(
            filter(None, periods), key=lambda each: parse_go_seconds(each) or 0, default=""
        )
        return Drain(
            may_force=period and f"terminationGracePeriod ends the drain after {period}",
            held_by=["Pod", "Node"] if change.mode in ("none", "update") else ["Pod"],
        )

    def room(self, unit: Unit, live: Objects) -> Room:
        pool, found = unit.primary, live.get(unit.key)
        replicas, tests = pool.get("spec.replicas", int), objects.read_requirements(pool)
        bounded = pool if replicas is None else pool.set("spec.limits", {"nodes": replicas})
        return Room(
            own=(objects.POOL_LABEL, unit.key.name),
            labels=read_labels(pool.get("spec.template.metadata.labels", dict)),
            requirements=[test for each in tests.values() for test in each],
            chosen=_CHOSEN,
            taints=read_taints(pool.get("spec.template.spec.taints", list)),
            largest=_find_largest(pool),
            left=objects.measure_room(bounded, found),
            is_ready=not found or objects.find_condition(found, "Ready").get("status") != "False",
        )


def _build_class_ref(key: Key) -> dict[str, str]:
    return {"group": key.group, "kind": key.kind, "name": key.name}


def _list_machine_types(pool: Manifest) -> list[MachineSpec]:
    """Lists the machines that a pool's requirements name, if they do."""
    group, sorts = name_class(pool).group, objects.list_allowed(pool, objects.CAPACITY_TYPE)
    sort = sorts[0] if len(sorts) == 1 else None
    names = objects.list_allowed(pool, INSTANCE_TYPE)
    return [objects.describe_type(group, name, None, sort) for name in names]


def _find_largest(pool: Manifest) -> NodeSize | None:
    sizes = [each.size for each in _list_machine_types(pool)]
    if sizes and all(sizes):
        known: list[Any] = sizes
        most = {k: max(s[k] for s in known) for k in known[0] if all(k in s for s in known)}
        return cast(NodeSize, most)
    tests = objects.read_requirements(pool)
    cpus = [*tests.get(f"{EC2[0]}/instance-cpu", ()), *tests.get(f"{AKS[0]}/sku-cpu", ())]
    allowed = [count for count in range(1, 1025) if objects.fits(str(count), cpus)]
    return NodeSize(vcpus=allowed[-1]) if allowed and allowed[-1] < 1024 else None


KINDS = (NodePoolKind(), Ec2ClassKind(), AksClassKind())
