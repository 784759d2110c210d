"""What a change to a Cluster's topology, to its class or to the class's templates does to pools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from nodeplan.capi import classes, kubeadm, topologies, upgrades
from nodeplan.capi.classes import CONTROL_PLANE, Recipe, name_class
from nodeplan.capi.control_planes import CONTROL_PLANE as PLANE_KIND
from nodeplan.capi.control_planes import KUBEADM, force_rollout, read_pace
from nodeplan.capi.models import NEW
from nodeplan.kinds import autoscalers
from nodeplan.kinds.accounts import Account, Edit, Sides, StatedPool
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.layout import DEPLOYMENT
from nodeplan.kinds.deployments.provider_spec import read_machine, read_size
from nodeplan.kinds.machines import (
    UNKNOWN_SPEC,
    Machines,
    MachineSpec,
    Pace,
    Rollout,
    count_machines,
)
from nodeplan.kinds.outcomes import PoolChange, work_out
from nodeplan.kinds.pools import list_machines
from nodeplan.kinds.protocol import Change, Mode, Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest, Steps, dig, format_path, or_unknown, within
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, replace
from nodeplan.model.versions import count_minors_between, has_reached
from nodeplan.model.words import format_count, format_list

COUNT_DROPPED = warning("replicas-dropped", "Removing replicas leaves one machine")
DELETED = warning("cluster-deleted", "The change deletes a whole cluster")
CLASS_REACH = warning("class-reaches-clusters", "A change to a ClusterClass reaches its Clusters")
TOPOLOGY_FIXED = error("topology-immutable", "A Cluster cannot gain or lose a topology")

_JUDGED = ("name", "class", "replicas", "variables", "failureDomain", "failureDomains", "rollout")
_HARMLESS = (*kubeadm.IN_PLACE, "minReadySeconds", "healthCheck", "machineHealthCheck", "strategy")
_OF_CLASS = ("class", "classRef", "classNamespace")
_OF_TOPOLOGY = (*_OF_CLASS, "version", "variables", "controlPlane", "workers")


def check_dropped_count(was: Any, will: Any, at: Key, field: str) -> Iterator[Diagnostic]:
    if will is None and was not in (None, 1):
        detail = f"Without it the count does not stay at {was}: it becomes 1."
        yield COUNT_DROPPED(detail, "Keep it in the files.", at=at, field=field)


def list_accounts(sides: Sides) -> Iterator[Account]:
    reached: dict[Key, list[str]] = {}
    for each in sides.after.of(capi.GROUP, "ClusterClass"):
        if not {each.key, *classes.list_templates(each)}.isdisjoint(sides.edits):
            reached[each.key] = []
    clusters = (*sides.before.of(*capi.CLUSTER), *sides.after.of(*capi.CLUSTER))
    for key in dict.fromkeys(each.key for each in clusters if each.get("spec.topology")):
        old, new = sides.before.get(key), sides.after.get(key)
        stays = old and new and old.get("spec.topology")
        through = reached.get(name_class(new)) if new and stays else None
        if old and new and through is not None and name_class(old) == name_class(new):
            through.append(key.label)
        if key in sides.edits or through is not None:
            edit = sides.edits.get(key) or Edit(old, new)
            # One that cannot be read must not hide the others.
            account = or_unknown(_account_for_cluster, key, edit, sides)
            yield account or Account(key=key, unjudged=[("spec", "topology")])
    for key, names in reached.items():
        if sides.before.get(key) is None:
            yield Account(key=key)
        elif names:
            how_many = format_count(len(names), "Cluster")
            detail = f"It reaches {how_many} at once: {format_list(names, 10)}."
            if capi.CLUSTER not in sides.scope.before.listed:
                detail += " Others may use it that are not in these files."
            fix = "To take them one by one, add a new class and move each Cluster to it."
            yield Account(key=key, problems=[CLASS_REACH(detail, fix, at=key)])
        else:
            yield Account(key=key, unjudged=[("spec",)])


class _Member(Struct, frozen=True):
    """The control plane or one worker, on one side."""

    cluster: Manifest
    kind: str
    entry: Any
    is_deferred: bool
    path: Steps
    recipe: Recipe

    @property
    def deployment(self) -> Manifest:
        """As much of a MachineDeployment as decides its pace and its autoscaling."""
        sources = (self.entry, self.recipe.role)
        found = (dig(each, at) for each in sources for at in ("rollout.strategy", "strategy"))
        made = Manifest.new(f"{capi.GROUP}/{NEW}", DEPLOYMENT, None, "")
        for each in (dig(self.recipe.role, "template"), *reversed(sources)):
            made = made.annotated(dig(each, "metadata.annotations", dict) or {})
        return made.set("spec.rollout.strategy", next(filter(None, found), None))

    @property
    def version(self) -> str | None:
        return self.cluster.get(topologies.VERSION, str)

    @property
    def waits_for_deletion(self) -> bool:
        return capi.read(self.deployment).strategy == "OnDelete"

    @property
    def is_autoscaled(self) -> bool:
        notes = map(self.deployment.annotation, autoscalers.BOUNDS[0])
        return all(notes) and dig(self.entry, "replicas") is None

    @property
    def is_hosted(self) -> bool:
        return self.kind == CONTROL_PLANE and self.recipe.is_hosted

    @property
    def count(self) -> int | None:
        if self.is_hosted or self.is_autoscaled:
            return 0 if self.is_hosted else None
        count = dig(self.entry, "replicas", int)
        return 1 if count is None else count

    @property
    def made(self) -> MachineSpec:
        kind = next((each for each in self.recipe.specs if each.endswith("MachineTemplate")), None)
        if kind is None or kind in self.recipe.uncertain:
            return UNKNOWN_SPEC
        return replace(read_machine(spec := self.recipe.specs[kind]), size=read_size(spec, kind))

    def compute_pace(self, count: int | None) -> Pace | None:
        if self.kind == DEPLOYMENT and count is not None:
            return capi.read(self.deployment).compute_pace(count)
        # With no class at hand, the commonest control plane is not assumed.
        spec = self.recipe.specs.get(f"{KUBEADM}Template")
        return read_pace(Manifest.new("v1", KUBEADM, None, "", spec=spec)) if spec else None


def _list_members(cluster: Manifest | None, objects: Objects) -> dict[Key, _Member]:
    if cluster is None:
        return {}
    at: Steps = ("spec", "topology", "controlPlane")
    found = {cluster.key: (CONTROL_PLANE, cluster.get(at), False, at)}
    for each in topologies.list_workers(cluster):
        found[_name_worker(cluster.key, each)] = each.kind, each.entry, each.is_deferred, each.path
    return {
        key: _Member(cluster, *each, classes.build_recipe(cluster, each[0], each[1], objects))
        for key, each in found.items()
    }


def _name_worker(cluster: Key, worker: topologies.Worker) -> Key:
    return Key(topologies.PREFIX, worker.kind, cluster.namespace, f"{cluster.name}-{worker.name}")


def _list_running(cluster: Manifest, live: Objects) -> dict[Key, Sequence[Machines]]:
    """The machines of the generated pools, where the cluster was read."""
    made = topologies.list_generated(cluster, live)
    units = {_name_worker(cluster.key, worker): unit for worker, _, unit in made}
    if plane := capi.find_control_plane(live.get(cluster.key), live):
        units[cluster.key] = Unit(PLANE_KIND, (plane,))
    return {key: list_machines(unit, live) for key, unit in units.items()}


def _account_for_cluster(key: Key, edit: Edit, sides: Sides) -> Account:
    old, new, live = edit.old, edit.new, sides.scope.before
    problems = list(_check_version(old, new, sides)) if old and new else []
    is_refused = any(each.severity == "error" for each in problems)
    if edit.recreates(refused=is_refused):
        new = None
    elif is_refused:
        return Account(key=key, problems=problems)
    was, will = _list_members(old, sides.before), _list_members(new, sides.after)
    running = _list_running(old, live) if old else {}
    if old and not new:
        detail = "Its workers and then its control plane are deleted, and no Node is drained."
        problems.append(DELETED(detail, "Keep it in the files, unless that is meant.", at=key))
        # The live workers are shown as going with their Cluster.
        was = {name: part for name, part in was.items() if name == key or name not in running}
    changes = {
        name: _plan_member(name, key, was.get(name), will.get(name), running.get(name), sides)
        for name in was | will
    }
    unjudged = [each.steps for each in edit.differences if old and not _is_judged(each.steps)]
    for name, part in will.items():
        before = was.get(name)
        if before and not (part.is_autoscaled or part.is_hosted):
            had, has = (dig(each.entry, "replicas") for each in (before, part))
            problems += check_dropped_count(had, has, key, format_path((*part.path, "replicas")))
        if before and part.is_hosted and part.recipe.choose_verb(before.recipe):
            unjudged.append(part.path)
    phases: list[list[Change]] = [list(changes.values())]
    if old and new and old.get(topologies.VERSION) != new.get(topologies.VERSION):
        # Only an upgrade is sequenced. MachinePools go beside the deployments, in any order.
        has_machine_pools = any(name.kind == topologies.MACHINE_POOL for name in will)
        is_serial = topologies.read_concurrency(new) == 1 and not has_machine_pools
        first = [changes[name] for name in changes if name == key or name not in will]
        rest = [changes[name] for name in will if name != key]
        phases = [first, *([each] for each in rest)] if is_serial else [first, rest]
    takes = key if old and not new else None
    return Account(key=key, phases=phases, problems=problems, unjudged=unjudged, takes=takes)


def _is_judged(steps: Steps) -> bool:
    is_in_topology = any(within(steps, ("spec", "topology", name)) for name in _OF_TOPOLOGY)
    return is_in_topology or steps[0] == "metadata"


def _check_version(old: Manifest, new: Manifest, sides: Sides) -> Iterator[Diagnostic]:
    was, will = (each.get(topologies.VERSION, str) for each in (old, new))
    if not (was and will):
        detail = "The webhook refuses the change, and no machine is replaced."
        yield TOPOLOGY_FIXED(detail, "Make a new cluster instead.", at=new, field="spec.topology")
    elif was != will:
        live, found = sides.scope.before, sides.after.get(name_class(new))
        plane = capi.find_control_plane(live.get(old.key), live)
        upgrade = upgrades.Upgrade(
            new.key, was, will, plane, new, live, format_path(topologies.VERSION)
        )
        is_chained = found and (found.get("spec.kubernetesVersions") or found.get("spec.upgrade"))
        for each in upgrades.check_version(upgrade):
            if each.code != upgrades.SKIPS_MINOR.name or (found and not is_chained):
                yield each
            else:
                times = f"the control plane rolls {count_minors_between(was, will)} times"
                then = f"Its class chains the upgrades, so {times}."
                then = then if found else f"If its class chains upgrades, {times}."
                yield replace(each, severity="warning", detail=f"{each.detail} {then}")


def _find_rollout(
    old: _Member, new: _Member, machines: Sequence[Machines], sides: Sides
) -> Rollout | None:
    if old.version != new.version and new.is_deferred:
        return None  # It gets none of its edits until its turn.
    verb = new.recipe.choose_verb(old.recipe)
    names = {*(old.entry or {}), *(new.entry or {})} - {*_JUDGED, *_HARMLESS}
    is_unknown = any(dig(old.entry, (name,)) != dig(new.entry, (name,)) for name in names)
    if is_unknown or _is_released(old, new, machines):
        verb = verb or "may roll"
    was, will = (dig(each.entry, "rollout.after") for each in (old, new))
    forced = force_rollout(was, will, sides.scope.now)
    if old.version != new.version:
        fitting = (m for m in machines if m.spec.version == new.version and not m.outdated)
        names = {name for m in fitting if (name := m.name or m.group)}
        return Rollout(spared=() if verb or forced else names)
    if forced and not (verb and forced.starts):
        return forced
    return Rollout(verb=verb) if verb else None


def _is_released(old: _Member, new: _Member, machines: Sequence[Machines]) -> bool:
    """Whether the end of a deferral, or of OnDelete, may let an earlier edit reach machines."""
    is_current = all(has_reached(each.spec.version, new.version) for each in machines)
    if old.is_deferred and not new.is_deferred and not is_current:
        return True
    is_unheld = old.waits_for_deletion and not new.waits_for_deletion
    return is_unheld and any(each.outdated is not False for each in machines)


def _plan_member(
    key: Key,
    cluster: Key,
    old: _Member | None,
    new: _Member | None,
    running: Sequence[Machines] | None,
    sides: Sides,
) -> Change:
    mode: Mode = "update" if old and new else "delete" if old else "create"
    machines = running or ([Machines(spec=old.made, count=old.count)] if old else [])
    facts = PoolChange(
        mode=mode, noun="machine", machines=machines, wanted=old.count if old else None
    )
    if new:
        keeps_count = old and (new.is_autoscaled or (old.count == new.count and running))
        will = count_machines(facts.held) if keeps_count else new.count
        rollout = _find_rollout(old, new, machines, sides) if old else None
        if rollout and new.waits_for_deletion:
            rollout = Rollout(impact="new-only")
        is_same = old and running and not new.recipe.choose_verb(old.recipe)
        made = next((each.spec for each in machines if is_same and not each.outdated), new.made)
        facts = replace(facts, will=will, made=made, rollout=rollout, pace=new.compute_pace(will))
    outcome = work_out(facts)
    if old and new and new.is_hosted and old.version != new.version:
        outcome = replace(outcome, impact="roll", headline="is upgraded by its provider")
    if key == cluster and outcome.headline:
        outcome = replace(outcome, headline=f"its control plane {outcome.headline}")
    stand_in = Manifest.new(f"{key.group}/{NEW}", key.kind, key.namespace, key.name)
    unit = Unit(StatedPool(facts, outcome, cluster.name), (stand_in,))
    return Change(mode=mode, before=unit if old else None, after=unit if new else None)
