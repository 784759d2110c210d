"""From a program's declarations and its state to a plan. The CLI and the preflight both use it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nodeplan.cluster import direct
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import NOT_ASKED, Cluster, Promises, is_unauthorized
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.declare.checks import placed
from nodeplan.declare.declaration import Built, Declaration
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, NodeplanError, has_errors
from nodeplan.model.manifest import Key, is_known
from nodeplan.model.objects import Objects
from nodeplan.model.plan import Plan
from nodeplan.plan.draft import Draft
from nodeplan.plan.fingerprint import Fingerprint, fingerprint, merged
from nodeplan.plan.inputs import Recorded, Settings, Situation, Snapshot
from nodeplan.plan.lineage import pool_key
from nodeplan.plan.offline import rendered
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.stack import stack_plan
from nodeplan.plan.workloads import foresee
from nodeplan.stack import providers
from nodeplan.stack.routes import Clusters, Routes
from nodeplan.stack.state import State, provider_of


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What running a program showed."""

    declarations: Sequence[Declaration] = ()
    connections: Sequence[Connection] = ()
    promises: Promises = field(default_factory=Promises)
    diagnostics: Sequence[Diagnostic] = ()


@dataclass
class Site:
    """One cluster's part of a stack. Two providers that reach one cluster share a site."""

    cluster: Cluster | None
    """None while the provider's settings are unknown."""
    provider: str
    declarations: list[Declaration] = field(default_factory=list)
    recorded: list[Recorded] = field(default_factory=list)


@dataclass(frozen=True)
class SitePlan:
    site: Site
    built: Sequence[Built]
    situation: Situation
    draft: Draft
    routes: Routes


@dataclass(frozen=True)
class Review:
    plan: Plan
    sites: Sequence[SitePlan] = ()
    promises: Promises = field(default_factory=Promises)
    kubeconfig: str | None = None
    """The default provider's, in which workload contexts are looked for first."""

    @property
    def fingerprint(self) -> Fingerprint:
        return merged(
            [fingerprint(s.site.provider, s.built, s.situation, s.draft) for s in self.sites]
        )


class Reviewer:
    """Reads each cluster once, so that a later round does not see the writes of an earlier one."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._clusters = Clusters()
        self._snapshots: dict[str, Snapshot] = {}
        self._workloads: WorkloadClusters | None = None
        self.notes: list[Diagnostic] = []

    def review(self, evaluation: Evaluation, settings: Settings) -> Review:
        try:
            sites = self.sites(evaluation)
            plans = [self._plan(site, evaluation.promises, settings) for site in sites]
            if len(plans) > 1 and (excluded := {a for p in plans for a in p.draft.excluded}):
                settings = replace(settings, excluded=frozenset(excluded))
                plans = [self._plan(site, evaluation.promises, settings) for site in sites]
        except NodeplanError as failure:
            # What can be said without the cluster is still worth saying.
            found = [*evaluation.diagnostics, *failure.diagnostics]
            found += rendered(list(evaluation.declarations))[1]
            return Review(stack_plan([], settings, found))
        found = [*evaluation.diagnostics, *self.notes]
        found += self._routed(plans, evaluation)
        for each in plans:
            steps, provider = each.draft.steps, each.site.provider
            found += providers.replacements(steps, provider, evaluation.connections, self._state)
        drafts = [each.draft for each in plans]
        kubeconfig = next((c.kubeconfig for c in evaluation.connections if not c.provider), None)
        self._workloads = self._workloads or WorkloadClusters(kubeconfig)
        found += foresee(drafts, settings, self._workloads.read)
        return Review(stack_plan(drafts, settings, found), plans, evaluation.promises, kubeconfig)

    def _routed(self, plans: Sequence[SitePlan], evaluation: Evaluation) -> list[Diagnostic]:
        present = {each.provider: each for each in evaluation.connections}
        default_in_use = any(
            step.item and not step.item.declaration.provider
            for each in plans
            for step in each.draft.steps
        )
        found: list[Diagnostic] = []
        for each in (each for each in plans if each.site.cluster):
            writing = {each.situation.address(step.base).provider for step in each.draft.steps}
            used = (present[name] for name in writing & present.keys())
            each.routes.connections.update(connection for connection in used if connection.known)
            each.routes.add_deletions(
                each.draft, present, self._state, default_in_use=default_in_use
            )
            found += each.routes.problems()
        return found

    def sites(self, evaluation: Evaluation) -> list[Site]:
        connections = self._state.connections | {c.provider: c for c in evaluation.connections}
        in_state = {
            provider_of(entry): entry.cluster for entry in self._state.objects if entry.cluster
        }
        by_uid: dict[str, Site] = {}
        by_provider: dict[str, Site] = {}

        def place(provider: str, *, declared: bool) -> Site:
            connection = connections.get(provider) or Connection(provider=provider)
            former = by_uid.get(in_state.get(provider) or "")
            if former and not (declared and connection.known):
                return former
            if not connection.known:
                return by_uid.setdefault(f"unknown {provider}", Site(None, provider))
            cluster = self._clusters.reached_by(connection)
            return by_uid.setdefault(cluster.uid, Site(cluster, provider))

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
            for site in [by_provider[provider_of(entry)]] if entry.cluster else by_uid.values():
                site.recorded.append(entry)
        return list(by_uid.values())

    def situation(
        self, site: Site, built: Sequence[Built], promises: Promises, settings: Settings
    ) -> Situation:
        ours = [entry for entry in site.recorded if entry.cluster]
        if site.cluster is None:
            snapshot = _assumed(site.provider, ours)
        else:
            if site.cluster.uid not in self._snapshots:
                declared = [manifest for item in built for manifest in item.unit.objects]
                applied = [entry.manifest for entry in ours]
                self._snapshots[site.cluster.uid] = site.cluster.snapshot(
                    declared, applied, promises
                )
            snapshot = self._snapshots[site.cluster.uid]
        recorded = {
            entry.manifest.key: entry
            for entry in site.recorded
            if (live := snapshot.objects.get(entry.manifest.key))
            and live.get("metadata.uid") == entry.uid
        }
        names = {
            key: provider_of(entry)
            for entry in ours
            for key in (entry.manifest.key, pool_key(entry.manifest))
        }
        names |= {item.unit.key: item.declaration.provider for item in built}
        return Situation(recorded | {e.manifest.key: e for e in ours}, snapshot, settings, names)

    def _plan(self, site: Site, promises: Promises, settings: Settings) -> SitePlan:
        served = site.cluster.served if site.cluster else {}
        built = [declaration.build(served) for declaration in site.declarations]
        situation = self.situation(site, built, promises, settings)
        draft = plan_cluster(built, situation)
        owners = {manifest.key: item for item in built for manifest in item.unit.objects}
        draft.diagnostics = [_placed(each, owners, situation) for each in draft.diagnostics]
        return SitePlan(
            site, built, situation, draft, Routes(self._clusters, situation.snapshot.uid)
        )


def _placed(problem: Diagnostic, owners: Mapping[Key, Built], situation: Situation) -> Diagnostic:
    if problem.address is None:
        return problem
    key = Address.parse(problem.address).key
    if key in owners:
        return next(placed(owners[key], [problem]))
    return (
        replace(problem, address=str(situation.address(key)))
        if key in situation.providers
        else problem
    )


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


def _recreations(site: SitePlan) -> Iterator[Diagnostic]:
    cluster, live = site.site.cluster, site.situation.live
    for manifest in (w.manifest for step in site.draft.steps for w in step.writes if w.replaces):
        if not (cluster and live.get(manifest.key) and is_known(manifest.body)):
            continue
        refusal = direct.creation_problem(cluster, manifest)
        if refusal and is_unauthorized(refusal):
            yield NOT_ASKED
        elif refusal:
            yield direct.not_recreated(manifest, refusal)


def with_admission(review: Review, promises: Promises) -> Review:
    """Adds what the clusters' own admission says to a plan that is otherwise sound."""
    if has_errors(review.plan.diagnostics):
        return review
    found: list[Diagnostic] = []
    for each in review.sites:
        owners = {w.manifest.key: s.item for s in each.draft.steps if s.item for w in s.writes}
        writes = (write for step in each.draft.steps for write in step.writes)
        for problem in each.site.cluster.admission(writes, promises) if each.site.cluster else ():
            found.append(_placed(problem, owners, each.situation))
        found += (_placed(problem, owners, each.situation) for problem in _recreations(each))
    return replace(
        review, plan=replace(review.plan, diagnostics=(*review.plan.diagnostics, *found))
    )
