"""Plans the deletion of a Namespace, CRD, Cluster or Helm release as what it does to pools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import Key, Manifest, peek
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct, replace
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, find_base_key
from nodeplan.plan.machines import judge_pool
from nodeplan.plan.ownership import index_units
from nodeplan.plan.removal import check_protection

TAKES_POOL = error("takes-a-pool", "Deleting another resource would destroy a pool")
MAY_TAKE_POOLS = error("may-take-pools", "What goes with another resource cannot be seen")

INSTALLERS = {
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
}
"""The kinds whose controllers install other objects, and may delete those with them."""

_CLUSTER_LABEL = ("metadata", "labels", "cluster.x-k8s.io/cluster-name")


class OtherDeletion(Struct, frozen=True):
    """A Kubernetes resource of the program, not nodeplan's, that the engine deletes or replaces."""

    urn: str
    key: Key
    uid: str | None
    contents: tuple[Key, ...] = ()
    """The objects of a Helm release."""
    holds_no_pools: bool = False
    """The user has marked it so."""

    def pools(self, live: Objects) -> Iterator[Unit]:
        """The live pools, of any owner, that are known to go with it."""
        for unit in _list_pools(live):
            is_content = any(each.key in self.contents for each in unit.objects)
            if is_content or any(_is_within(unit, key) for key in (self.key, *self.contents)):
                yield unit

    def unseen(self) -> list[Key]:
        """The objects among it whose controllers delete what they installed, unknown to us."""
        keys = () if self.holds_no_pools else (self.key, *self.contents)
        return [key for key in keys if (key.group, key.kind) in INSTALLERS]

    def may_take_pools(self, live: Objects) -> bool:
        return any(_list_pools(live) if self.unseen() else self.pools(live))


def find_pools_within(going: Key, live: Objects) -> Iterator[Unit]:
    """The live pools, of any owner, that Kubernetes or a controller deletes with this object."""
    return (unit for unit in _list_pools(live) if _is_within(unit, going))


def _list_pools(live: Objects) -> Iterator[Unit]:
    return (unit for unit in live.derive(index_units).values() if unit.kind.holds_machines)


def _is_within(unit: Unit, going: Key) -> bool:
    if (going.group, going.kind) == ("", "Namespace"):
        return unit.key.namespace == going.name
    if going.kind == "CustomResourceDefinition":
        # A pool's machines are objects of its own group, or of one that its kind reads.
        groups = {each.key.group for each in unit.objects} | {r.group for r in unit.kind.reads}
        return going.name.partition(".")[2] in groups
    is_near = going.namespace in (None, unit.key.namespace)
    return is_near and any((going.kind, going.name) in _list_owners(each) for each in unit.objects)


def _list_owners(live: Manifest) -> Iterator[tuple[object, object]]:
    for owner in peek(live.body, "metadata.ownerReferences") or ():
        yield owner.get("kind"), owner.get("name")
    # Cluster API deletes what names the Cluster, before it has become the owner too.
    yield "Cluster", peek(live.body, _CLUSTER_LABEL)
    yield "Cluster", peek(live.body, "spec.clusterName")


def add_losses(
    draft: DraftPlan, inputs: PlanInputs, deletions: Sequence[OtherDeletion]
) -> DraftPlan:
    """The draft, with each pool that goes with another resource shown as destroyed."""
    if not deletions:
        return draft
    taken: dict[Address, tuple[OtherDeletion, dict[Key, Unit]]] = {}
    for going in deletions:
        for unit in going.pools(inputs.live):
            address = inputs.address(find_base_key(unit))
            taken.setdefault(address, (going, {}))[1][unit.key] = unit
    pools, problems = {pool.address: pool for pool in draft.pools}, list(draft.diagnostics)
    if not inputs.settings.options.destroy and not inputs.sync:
        problems += (_refuse_unseen(each) for each in deletions if each.unseen())
    scope = Scope(declared=Objects(), before=inputs.live, after=Objects())
    for address, (going, found) in taken.items():
        planned, units = pools.get(address), list(found.values())
        if planned and planned.plan.impact == "destroy":
            pools[address] = replace(planned, goes_with=going.key)
            continue
        lineage = Lineage(address.key, outgoing=units)
        pool = judge_pool(lineage, None, [(u, "destroy") for u in units], inputs, scope)
        headline = f"{pool.plan.headline}, with {going.key}"
        is_outside = planned.plan.outside if planned else not inputs.sync
        plan = replace(pool.plan, headline=headline, outside=is_outside)
        pools[address] = replace(pool, plan=plan)
        problems += check_protection((each for unit in units for each in unit.objects), inputs)
        if planned and not inputs.sync:
            problems.append(
                TAKES_POOL(
                    f"Pulumi would delete or replace {going.key}, and this pool with it, although "
                    "the stack keeps the pool.",
                    "If that resource was renamed, give it an alias to its old name. To leave it "
                    f"in the cluster, run `pulumi state delete '{going.urn}'`. Otherwise remove "
                    "the pool first.",
                    at=address,
                )
            )
    return replace(draft, pools=list(pools.values()), diagnostics=problems)


def _refuse_unseen(going: OtherDeletion) -> Diagnostic:
    if going.contents:
        way = f"upgrade the release without {going.unseen()[0]}"
    else:
        way = f'apply it with the annotation {marks.HOLDS_NO_POOLS}: "true"'
    return MAY_TAKE_POOLS(
        f"Pulumi would delete or replace {going.key}. The controller of {going.unseen()[0]} may "
        "then delete what it installed, and pools would go with their Namespace, CRD or Cluster.",
        f"If it installed none of those and no pool, first {way}. To leave it in the cluster, run "
        f"`pulumi state delete '{going.urn}'`.",
    )
