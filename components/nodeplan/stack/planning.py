"""From a program's declarations and its state to a plan. The CLI and the preflight both use it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from nodeplan.cluster import direct
from nodeplan.cluster.client import Refused
from nodeplan.cluster.engine import find_engine
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import NOT_ASKED, REJECTED, AlsoCreated, Cluster, is_unauthorized
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.declare.checks import placed
from nodeplan.declare.declaration import BuiltComponent, Declaration
from nodeplan.kinds.views import is_view
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, NodeplanError, has_errors
from nodeplan.model.manifest import Key, is_known, leaves, peek
from nodeplan.model.objects import GroupKind, Objects, Served
from nodeplan.model.plan import Plan
from nodeplan.model.values import Struct, field, replace
from nodeplan.plan.containers import OtherDeletion, add_losses
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.fingerprint import Fingerprint, fingerprint, merged, unsure
from nodeplan.plan.inputs import PlanInputs, Recorded, Settings, Snapshot
from nodeplan.plan.lineage import pool_key
from nodeplan.plan.offline import rendered
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.stack import stack_plan
from nodeplan.plan.workloads import foresee
from nodeplan.stack import providers
from nodeplan.stack.provider_settings import check_settings
from nodeplan.stack.routes import Clusters, Routes
from nodeplan.stack.state import State, provider_of


class Evaluation(Struct, frozen=True, kw_only=True):
    """What running a program showed."""

    declarations: Sequence[Declaration] = ()
    connections: Sequence[Connection] = ()
    also_created: AlsoCreated = field(default_factory=AlsoCreated)
    also_deleted: Sequence[OtherDeletion] = ()
    diagnostics: Sequence[Diagnostic] = ()


class ClusterTarget(Struct):
    """One cluster, with what is declared and recorded for it, through however many providers."""

    cluster: Cluster | None
    """None while the provider's settings are unknown."""
    provider: str
    declarations: list[Declaration] = field(default_factory=list)
    recorded: list[Recorded] = field(default_factory=list)


class ClusterPlan(Struct, frozen=True):
    """A `ClusterTarget` once it is planned, with all that the gate needs to plan it again."""

    target: ClusterTarget
    built: Sequence[BuiltComponent]
    inputs: PlanInputs
    draft: DraftPlan
    routes: Routes

    @property
    def cluster(self) -> Cluster:
        """Its cluster, for an update, by which time every provider's settings are known."""
        assert self.target.cluster is not None
        return self.target.cluster


class StackPlan(Struct, frozen=True):
    """A stack's plan as it is shown, and each cluster's part of it."""

    plan: Plan
    cluster_plans: Sequence[ClusterPlan] = ()
    also_created: AlsoCreated = field(default_factory=AlsoCreated)
    kubeconfig: str | None = None
    """The default provider's, in which workload contexts are looked for first."""

    @property
    def drafts(self) -> list[DraftPlan]:
        return [each.draft for each in self.cluster_plans]

    @property
    def fingerprint(self) -> Fingerprint:
        return merged(
            [
                digests if cluster_plan.target.cluster else unsure(digests)
                for cluster_plan in self.cluster_plans
                for digests in [
                    fingerprint(
                        cluster_plan.target.provider,
                        cluster_plan.built,
                        cluster_plan.inputs,
                        cluster_plan.draft,
                    )
                ]
            ]
        )


class StackPlanner:
    """Plans a stack. It reads each cluster once, so no round sees an earlier one's writes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._clusters = Clusters()
        self._snapshots: dict[str, Snapshot] = {}
        self._workloads: WorkloadClusters | None = None
        self.notes: list[Diagnostic] = []

    def plan(self, evaluation: Evaluation, settings: Settings) -> StackPlan:
        try:
            targets = self.targets(evaluation)
            plans = [self._plan(target, evaluation, settings) for target in targets]
            if len(plans) > 1 and (excluded := {a for p in plans for a in p.draft.excluded}):
                settings = replace(settings, excluded=frozenset(excluded))
                plans = [self._plan(target, evaluation, settings) for target in targets]
        except NodeplanError as failure:
            # What can be said without the cluster is still worth saying.
            found = [*evaluation.diagnostics, *failure.diagnostics]
            found += rendered(list(evaluation.declarations))[1]
            return StackPlan(stack_plan([], settings, found))
        found = [*evaluation.diagnostics, *self.notes]
        found += self._check_routes(plans, evaluation)
        found += _check_providers(plans, evaluation.connections)
        for each in plans:
            write_sets, provider = each.draft.write_sets, each.target.provider
            found += providers.replacements(
                write_sets, provider, evaluation.connections, self._state
            )
        drafts = [each.draft for each in plans]
        kubeconfig = next((c.kubeconfig for c in evaluation.connections if not c.provider), None)
        self._workloads = self._workloads or WorkloadClusters(kubeconfig)
        found += foresee(drafts, settings, self._workloads.read)
        return StackPlan(
            stack_plan(drafts, settings, found), plans, evaluation.also_created, kubeconfig
        )

    def _check_routes(
        self, plans: Sequence[ClusterPlan], evaluation: Evaluation
    ) -> list[Diagnostic]:
        present = {each.provider: each for each in evaluation.connections}
        default_in_use = any(
            write_set.item and not write_set.item.declaration.provider
            for each in plans
            for write_set in each.draft.write_sets
        )
        found: list[Diagnostic] = []
        for each in (each for each in plans if each.target.cluster):
            writing = {
                each.inputs.address(write_set.base).provider for write_set in each.draft.write_sets
            }
            used = (present[name] for name in writing & present.keys())
            each.routes.connections.update(connection for connection in used if connection.known)
            each.routes.add_deletions(
                each.draft, present, self._state, default_in_use=default_in_use
            )
            found += each.routes.problems()
        return found

    def targets(self, evaluation: Evaluation) -> list[ClusterTarget]:
        connections = self._state.connections | {c.provider: c for c in evaluation.connections}
        in_state = {
            provider_of(entry): entry.cluster for entry in self._state.objects if entry.cluster
        }
        by_uid: dict[str, ClusterTarget] = {}
        by_provider: dict[str, ClusterTarget] = {}

        def place(provider: str, *, declared: bool) -> ClusterTarget:
            connection = connections.get(provider) or Connection(provider=provider)
            former = by_uid.get(in_state.get(provider) or "")
            if former and not (declared and connection.known):
                return former
            if not connection.known:
                return by_uid.setdefault(f"unknown {provider}", ClusterTarget(None, provider))
            cluster = self._clusters.reached_by(connection)
            return by_uid.setdefault(cluster.uid, ClusterTarget(cluster, provider))

        declaring = dict.fromkeys(each.provider for each in evaluation.declarations)
        if not declaring and not in_state and "" in connections:
            # An empty program with an empty state may still own objects, if the state was lost.
            try:
                place("", declared=True)
            except NodeplanError as failure:
                detail = f"The cluster was not read: {failure.diagnostics[0].detail}"
                self.notes.append(UNCHECKED(detail, failure.diagnostics[0].fix))
        for provider in sorted(declaring, key=lambda name: not connections[name].known):
            by_provider[provider] = place(provider, declared=True)
        for provider in in_state.keys() - declaring.keys():
            by_provider[provider] = place(provider, declared=False)
        for declaration in evaluation.declarations:
            by_provider[declaration.provider].declarations.append(declaration)
        for entry in self._state.objects:
            # An object that the program made by other means is known by its UID alone.
            for target in [by_provider[provider_of(entry)]] if entry.cluster else by_uid.values():
                target.recorded.append(entry)
        return list(by_uid.values())

    def inputs(
        self,
        target: ClusterTarget,
        built: Sequence[BuiltComponent],
        also_created: AlsoCreated,
        settings: Settings,
    ) -> PlanInputs:
        ours = [entry for entry in target.recorded if entry.cluster]
        if target.cluster is None:
            snapshot = _assumed(target.provider, ours)
        else:
            if target.cluster.uid not in self._snapshots:
                declared = [manifest for item in built for manifest in item.unit.objects]
                applied = [entry.manifest for entry in ours]
                self._snapshots[target.cluster.uid] = target.cluster.snapshot(
                    declared, applied, also_created
                )
            snapshot = self._snapshots[target.cluster.uid]
        recorded = {
            entry.manifest.key: entry
            for entry in target.recorded
            if (live := snapshot.objects.get(entry.manifest.key))
            and live.get("metadata.uid") == entry.uid
        }
        names = {
            key: provider_of(entry)
            for entry in ours
            for key in (entry.manifest.key, pool_key(entry.manifest))
        }
        names |= {item.unit.key: item.declaration.provider for item in built}
        return PlanInputs(recorded | {e.manifest.key: e for e in ours}, snapshot, settings, names)

    def _plan(
        self, target: ClusterTarget, evaluation: Evaluation, settings: Settings
    ) -> ClusterPlan:
        served = target.cluster.served if target.cluster else _last_served(target.recorded)
        built = [declaration.build(served) for declaration in target.declarations]
        inputs = self.inputs(target, built, evaluation.also_created, settings)
        going = [each for each in evaluation.also_deleted if _is_there(each, target, inputs)]
        draft = add_losses(plan_cluster(built, inputs), inputs, going)
        owners = {manifest.key: item for item in built for manifest in item.unit.objects}
        draft.diagnostics = [_placed(each, owners, inputs) for each in draft.diagnostics]
        return ClusterPlan(
            target, built, inputs, draft, Routes(self._clusters, inputs.snapshot.uid)
        )


def _check_providers(
    plans: Sequence[ClusterPlan], connections: Sequence[Connection]
) -> list[Diagnostic]:
    """What is wrong with the settings of the providers that nodeplan's objects go through."""
    used = {
        each.inputs.address(write_set.base).provider
        for each in plans
        for write_set in (*each.draft.write_sets, *each.draft.deletions)
    }
    variables = find_engine().variables
    found = (check_settings(each, variables) for each in connections if each.provider in used)
    return list(dict.fromkeys(chain.from_iterable(found)))


def _is_there(going: OtherDeletion, target: ClusterTarget, inputs: PlanInputs) -> bool:
    """Whether it may hold pools of this cluster. An unreadable namesake is taken to be it."""
    if not going.may_take_pools(inputs.live):
        return False
    live = inputs.live.get(going.key)
    uid = live.get("metadata.uid") if live else None
    if target.cluster and going.key.kind == "Namespace":
        with suppress(Refused):
            found = target.cluster.client.request("GET", f"/api/v1/namespaces/{going.key.name}")
            uid = found["metadata"]["uid"]
    return None in (uid, going.uid) or uid == going.uid


def _placed(
    problem: Diagnostic, owners: Mapping[Key, BuiltComponent], inputs: PlanInputs
) -> Diagnostic:
    if problem.address is None:
        return problem
    key = Address.parse(problem.address).key
    if key in owners:
        return next(placed(owners[key], [problem]))
    return (
        replace(problem, address=str(inputs.address(key))) if key in inputs.providers else problem
    )


def _last_served(recorded: Sequence[Recorded]) -> Served:
    """For a cluster that cannot be read yet: the versions last sent, embedded objects' too."""
    served: dict[GroupKind, list[str]] = {}
    for body in (entry.manifest.body for entry in recorded):
        for at, value in leaves(body):
            if at[-1:] == ("apiVersion",) and isinstance(value, str):
                group, _, version = value.rpartition("/")
                served.setdefault((group, peek(body, (*at[:-1], "kind"))), [version])
    return served


def _assumed(provider: str, recorded: Sequence[Recorded]) -> Snapshot:
    """Stands in for a cluster that cannot be read yet: it is taken to be as the state says."""
    note = UNCHECKED(
        f"The settings of the provider {provider} are not known yet, so its cluster was not read.",
        "Nothing needs doing: the apply checks it before it writes.",
    )
    return Snapshot(
        uid=next((entry.cluster for entry in recorded if entry.cluster), ""),
        description=f"the cluster of {provider}",
        objects=Objects(entry.manifest for entry in recorded),
        diagnostics=(note,),
    )


def _recreations(cluster_plan: ClusterPlan) -> Iterator[Diagnostic]:
    cluster, live = cluster_plan.target.cluster, cluster_plan.inputs.live
    for manifest in (
        w.manifest
        for write_set in cluster_plan.draft.write_sets
        for w in write_set.writes
        if w.replaces
    ):
        if not (cluster and live.get(manifest.key) and is_known(manifest.body)):
            continue
        refusal = direct.creation_problem(cluster, manifest)
        if refusal and is_unauthorized(refusal):
            yield NOT_ASKED
        elif refusal:
            yield direct.not_recreated(manifest, refusal)


def _patches(cluster_plan: ClusterPlan) -> Iterator[Diagnostic]:
    cluster, write_sets = cluster_plan.target.cluster, cluster_plan.draft.write_sets
    for manifest in (s.writes[0].manifest for s in write_sets if s.sends and is_view(s.key)):
        try:
            if (
                cluster
                and is_known(manifest.body)
                and (live := cluster_plan.inputs.live.get(manifest.key))
            ):
                direct.patch(cluster, manifest, live, dry_run=True)
        except Refused as refusal:
            rejected = REJECTED(str(refusal), "Change the declaration.", at=manifest)
            yield NOT_ASKED if is_unauthorized(refusal) else rejected


def with_admission(review: StackPlan, also_created: AlsoCreated) -> StackPlan:
    """Adds what the clusters' own admission says to a plan that is otherwise sound."""
    if has_errors(review.plan.diagnostics):
        return review
    found: list[Diagnostic] = []
    for each in review.cluster_plans:
        owners = {w.manifest.key: s.item for s in each.draft.write_sets if s.item for w in s.writes}
        writes = (write for write_set in each.draft.write_sets for write in write_set.writes)
        for problem in (
            each.target.cluster.admission(writes, also_created) if each.target.cluster else ()
        ):
            found.append(_placed(problem, owners, each.inputs))
        found += (
            _placed(problem, owners, each.inputs)
            for problem in (*_recreations(each), *_patches(each))
        )
    return replace(
        review, plan=replace(review.plan, diagnostics=(*review.plan.diagnostics, *found))
    )
