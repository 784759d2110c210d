"""From a program's declarations and its state to a plan. The CLI and the preflight both use it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain

from nodeplan.cluster import direct
from nodeplan.cluster.client import Refused
from nodeplan.cluster.engine import find_engine
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import REJECTED, AlsoCreated, Cluster
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.declare.checks import locate_and_redact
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
from nodeplan.plan.fingerprint import (
    Fingerprint,
    mark_unknown,
    merge_fingerprints,
    take_fingerprint,
)
from nodeplan.plan.inputs import PlanInputs, Recorded, Settings, Snapshot
from nodeplan.plan.lineage import find_pool_key, render_offline
from nodeplan.plan.ownership import find_unrecorded
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.stack import join_drafts
from nodeplan.plan.workloads import foresee
from nodeplan.plan.writes import Write, WriteSet
from nodeplan.stack import providers
from nodeplan.stack.provider_settings import check_settings
from nodeplan.stack.renamed import find_renamed
from nodeplan.stack.routes import Clusters, Routes
from nodeplan.stack.state import State, name_provider

NOT_ASKED = UNCHECKED(
    "The identity may not write, so admission was not asked for a dry run.",
    "Nothing needs doing: the apply asks before it writes.",
)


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

    @property
    def fingerprint(self) -> Fingerprint:
        digests = take_fingerprint(self.target.provider, self.built, self.inputs, self.draft)
        return digests if self.target.cluster else mark_unknown(digests)

    def name_providers(self, write_sets: Iterable[WriteSet]) -> set[str]:
        return {self.inputs.address(write_set.base).provider for write_set in write_sets}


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
        return merge_fingerprints([each.fingerprint for each in self.cluster_plans])


class StackPlanner:
    """Plans a stack. It reads each cluster once, so no round sees an earlier one's writes."""

    def __init__(self, state: State, run_pulumi: Callable[..., str] | None = None) -> None:
        """`run_pulumi` is for reading the project's other stacks, should that be needed."""
        self._state, self._run_pulumi = state, run_pulumi
        self._clusters = Clusters()
        self._snapshots: dict[str, Snapshot] = {}
        self._workloads: WorkloadClusters | None = None
        self.notes: list[Diagnostic] = []
        self.renamed: Mapping[str, str] | None = None
        """`Options.renamed`, once it is known."""

    def plan(self, evaluation: Evaluation, settings: Settings) -> StackPlan:
        try:
            plans = self._plan_clusters(evaluation, settings)
        except NodeplanError as failure:
            # What can be said without the cluster is still worth saying.
            found = [*evaluation.diagnostics, *failure.diagnostics]
            found += render_offline(list(evaluation.declarations))[1]
            return StackPlan(join_drafts([], settings, found))
        settings = plans[0].inputs.settings if plans else settings
        found = [*evaluation.diagnostics, *self.notes]
        found += self._check_providers(plans, evaluation.connections)
        drafts = [each.draft for each in plans]
        kubeconfig = next((c.kubeconfig for c in evaluation.connections if not c.provider), None)
        self._workloads = self._workloads or WorkloadClusters(kubeconfig)
        found += foresee(drafts, settings, self._workloads.read)
        plan = join_drafts(drafts, settings, found)
        return StackPlan(plan, plans, evaluation.also_created, kubeconfig)

    def _plan_clusters(self, evaluation: Evaluation, settings: Settings) -> list[ClusterPlan]:
        """Plans each cluster, and again where that shows that more must be known."""
        targets, read_before = self.find_targets(evaluation), set(self._snapshots)
        self.renamed = settings.options.renamed if self.renamed is None else self.renamed

        def plan_all(excluded: frozenset[Address] = settings.excluded) -> list[ClusterPlan]:
            options = replace(settings.options, renamed=self.renamed)
            now = replace(settings, options=options, excluded=excluded)
            return [self._plan(target, evaluation, now) for target in targets]

        plans = plan_all()
        new = (each.inputs for each in plans if each.inputs.snapshot.uid not in read_before)
        if self._run_pulumi and self.renamed is None and any(map(find_unrecorded, new)):
            self.renamed = find_renamed(settings, self._run_pulumi)
            plans = plan_all()
        excluded = frozenset(address for each in plans for address in each.draft.excluded)
        return plan_all(excluded) if excluded and len(plans) > 1 else plans

    def _check_providers(
        self, plans: Sequence[ClusterPlan], connections: Sequence[Connection]
    ) -> Iterator[Diagnostic]:
        """Checks where our objects' providers lead, their settings, and what they would replace."""
        present, state = {each.provider: each for each in connections}, self._state
        items = (write_set.item for each in plans for write_set in each.draft.write_sets)
        default_in_use = any(item and not item.declaration.provider for item in items)
        used: set[str] = set()
        for each in plans:
            writing = each.name_providers(each.draft.write_sets)
            used |= writing | each.name_providers(each.draft.deletions)
            if each.target.cluster:
                each.routes.add(present.get(name) for name in writing)
                each.routes.add_deletions(each.draft, present, state, default_in_use=default_in_use)
                yield from each.routes.check()
        variables = find_engine().variables
        found = (check_settings(each, variables) for each in connections if each.provider in used)
        yield from dict.fromkeys(chain.from_iterable(found))
        for each in plans:
            write_sets, provider = each.draft.write_sets, each.target.provider
            yield from providers.check_replacements(write_sets, provider, connections, state)

    def find_targets(self, evaluation: Evaluation) -> list[ClusterTarget]:
        """Sorts what is declared and recorded by the cluster that its provider reaches."""
        connections = self._state.connections | {c.provider: c for c in evaluation.connections}
        in_state = {
            name_provider(entry): entry.cluster for entry in self._state.objects if entry.cluster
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
            cluster = self._clusters.reach(connection)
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
            for target in [by_provider[name_provider(entry)]] if entry.cluster else by_uid.values():
                target.recorded.append(entry)
        return list(by_uid.values())

    def read_inputs(
        self,
        target: ClusterTarget,
        built: Sequence[BuiltComponent],
        also_created: AlsoCreated,
        settings: Settings,
    ) -> PlanInputs:
        ours = [entry for entry in target.recorded if entry.cluster]
        if target.cluster is None:
            snapshot = _assume_snapshot(target.provider, ours)
        else:
            if target.cluster.uid not in self._snapshots:
                declared = [manifest for item in built for manifest in item.unit.objects]
                applied = [entry.manifest for entry in ours]
                self._snapshots[target.cluster.uid] = target.cluster.take_snapshot(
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
            key: name_provider(entry)
            for entry in ours
            for key in (entry.manifest.key, find_pool_key(entry.manifest))
        }
        names |= {item.unit.key: item.declaration.provider for item in built}
        return PlanInputs(recorded | {e.manifest.key: e for e in ours}, snapshot, settings, names)

    def _plan(
        self, target: ClusterTarget, evaluation: Evaluation, settings: Settings
    ) -> ClusterPlan:
        served = target.cluster.served if target.cluster else _list_versions_sent(target.recorded)
        built = [declaration.build(served) for declaration in target.declarations]
        inputs = self.read_inputs(target, built, evaluation.also_created, settings)
        going = [each for each in evaluation.also_deleted if _is_there(each, target, inputs)]
        draft = add_losses(plan_cluster(built, inputs), inputs, going)
        owners = {manifest.key: item for item in built for manifest in item.unit.objects}
        draft.diagnostics = [_place(each, owners, inputs) for each in draft.diagnostics]
        routes = Routes(self._clusters, inputs.snapshot.uid)
        return ClusterPlan(target, built, inputs, draft, routes)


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


def _place(
    problem: Diagnostic, owners: Mapping[Key, BuiltComponent], inputs: PlanInputs
) -> Diagnostic:
    """Gives a problem its declaration's file and line, or at least its provider."""
    if problem.address is None:
        return problem
    key = Address.parse(problem.address).key
    if key in owners:
        return next(locate_and_redact(owners[key], [problem]))
    address = str(inputs.address(key)) if key in inputs.providers else problem.address
    return replace(problem, address=address)


def _list_versions_sent(recorded: Sequence[Recorded]) -> Served:
    """Lists the versions last sent, embedded objects' too, for a cluster that is not read yet."""
    served: dict[GroupKind, list[str]] = {}
    for body in (entry.manifest.body for entry in recorded):
        for at, value in leaves(body):
            if at[-1:] == ("apiVersion",) and isinstance(value, str):
                group, _, version = value.rpartition("/")
                served.setdefault((group, peek(body, (*at[:-1], "kind"))), [version])
    return served


def _assume_snapshot(provider: str, recorded: Sequence[Recorded]) -> Snapshot:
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


def check_admission(planned: StackPlan) -> StackPlan:
    """Adds what the clusters' own admission says to a plan that is otherwise sound."""
    if has_errors(planned.plan.diagnostics):
        return planned
    found = [*planned.plan.diagnostics]
    for each in (each for each in planned.cluster_plans if each.target.cluster):
        write_sets = each.draft.write_sets
        owners = {key: it.item for it in write_sets if it.item for key in it.keys}
        sent = (write for it in write_sets for write in it.writes if not write.frozen)
        ask = partial(_ask_admission, each, planned.also_created)
        with ThreadPoolExecutor(6) as pool:
            answers = pool.map(ask, (write for write in sent if is_known(write.manifest.body)))
        problems = dict.fromkeys(filter(None, answers))
        found += (_place(problem, owners, each.inputs) for problem in problems)
    return replace(planned, plan=replace(planned.plan, diagnostics=tuple(found)))


def _ask_admission(plan: ClusterPlan, also_created: AlsoCreated, write: Write) -> Diagnostic | None:
    """Dry-runs a write, if it can be judged as the cluster is now."""
    cluster, manifest, key = plan.cluster, write.manifest, write.manifest.key
    live, is_applied = plan.inputs.live.get(key), not write.replaces and not is_view(key)
    has_place = (key.group, key.kind) in cluster.resources
    try:
        if is_applied and has_place and key.namespace not in also_created.namespaces:
            direct.try_apply(cluster, manifest)
        elif live and is_view(key):
            direct.patch(cluster, manifest, live, dry_run=True)
        elif live and write.replaces:
            direct.try_create(cluster, manifest)
    except Refused as refusal:
        if refusal.is_by_rbac:
            return NOT_ASKED
        if write.replaces:
            return direct.refuse_recreation(manifest, refusal)
        if not (is_applied and refusal.status == 404):
            return REJECTED(str(refusal), "Change the declaration.", at=manifest)
    return None
