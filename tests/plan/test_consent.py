"""Consent follows the loss, and an entry in the config covers one loss."""

import pulumi
import pytest

from nodeplan import Autoscale, azure, capi_legacy, gardener, gcp
from nodeplan.model import marks
from nodeplan.model.manifest import Key
from nodeplan.plan.allowances import find_allowances, hold_to_drafts
from nodeplan.plan.consent import refuse_unconsented
from nodeplan.plan.containers import OtherDeletion, add_losses
from nodeplan.plan.document import from_json, to_json
from nodeplan.plan.drift import list_drifted
from nodeplan.plan.inputs import Options, Recorded
from nodeplan.plan.stack import join_drafts
from nodeplan.testing import UNKNOWN, plan_between
from tests.capi.workers import workers
from tests.plan.worlds import World, classes

ALLOW = "nodeplan:allowDestroy"
KEPT = {"rotate": True, "keep_cloud_resource": True}


def aks(size, **more):
    usual = {"namespace": "fleet", "cluster": "weu", "version": "v1.33.2"}
    args = usual | {"vm_size": "Standard_D8s_v5", "size": size} | more
    return lambda: azure.AzureASOManagedMachinePool("work", **args)


def deployment(size, machine_class="large", **more):
    def program():
        classes()
        args = {"namespace": "fleet", "machine_class": machine_class, "size": size} | more
        gardener.MachineDeployment("work", **args)

    return program


def legacy(size):
    def program():
        classes()
        capi_legacy.MachineDeployment(
            "work",
            namespace="fleet",
            machine_class="old",
            versions={"kubelet": "1.13.1"},
            size=size,
        )

    return program


def hosts(size, **more):
    def program():
        classes()
        usual = {"namespace": "fleet", "zone": "us-central1-a", "template": "n2"}
        gcp.ComputeNodeGroup("work", **usual, size=size, **more)

    return program


def cause(plan):
    """Why the one pool needs consent; None if it needs none."""
    (pool,) = plan.pools
    assert not plan.failed and bool(plan.missing_consent) == pool.needs_consent
    return (pool.consent_cause.code if pool.consent_cause else "") if pool.needs_consent else None


@pytest.mark.parametrize("family", [aks, deployment, legacy, lambda size: workers(size=size)])
@pytest.mark.parametrize(
    ("was", "will", "needed"), [(100, 1, True), (7, 3, True), (6, 3, False), (3, 1, False)]
)
def test_more_than_half_of_a_pool_and_more_than_two_machines(family, was, will, needed):
    assert cause(plan_between(family(was), family(will))) == ("loses-capacity" if needed else None)


@pytest.mark.parametrize(
    ("before", "after", "needed"),
    [
        (workers(), workers(version="v1.33.3", max_unavailable="100%"), True),
        (workers(), workers(version="v1.33.3", max_unavailable="50%"), False),
        (workers("m5.4xlarge"), workers("m5.large"), True),
        (workers("m5.xlarge"), workers("m5.large"), False),
        (deployment(50), deployment(50, "small"), True),
        (deployment(2), deployment(2, "small"), False),
        (aks(9, rotate=True), aks(9, rotate=True, vm_size="Standard_D2s_v5"), True),
        # Fewer machines, with as many vCPUs in all.
        (aks(8, rotate=True), aks(2, rotate=True, vm_size="Standard_D32s_v5"), False),
    ],
)
def test_the_lowest_point_and_the_end_count_in_vcpus(before, after, needed):
    assert cause(plan_between(before, after)) == ("loses-capacity" if needed else None)


@pytest.mark.parametrize(
    ("was", "will", "why"),
    [
        ("g4dn.xlarge", "m5.xlarge", "loses-gpus"),
        ("g4dn.12xlarge", "g4dn.16xlarge", "loses-gpus"),
        ("g4dn.xlarge", "unheard.of", "may-lose-capacity"),
        ("g4dn.xlarge", "g5.xlarge", None),
        ("m5.xlarge", "g4dn.xlarge", None),
    ],
)
def test_gpus_count_beside_vcpus(was, will, why):
    assert cause(plan_between(workers(was), workers(will))) == why


def test_a_rollout_that_starts_later_needs_consent_now():
    later = workers(rollout_after="2999-01-01T00:00:00Z", max_unavailable="100%")
    assert cause(plan_between(workers(), later)) == "loses-capacity"


def test_a_pools_own_limit_replaces_the_threshold():
    assert cause(plan_between(aks(10), aks(1, max_capacity_loss=90))) is None
    plan = World(aks(10)).plan(aks(7, max_capacity_loss=20), Options(override_policy=True))
    assert cause(plan) == "exceeds-limit"


def test_a_count_that_is_not_known_yet_is_judged_by_the_apply():
    assert cause(plan_between(aks(10), aks(UNKNOWN))) is None


def test_the_refusal_says_why_and_what_to_write():
    (refusal,) = refuse_unconsented(plan_between(aks(100), aks(1)))
    assert "removes 99 nodes, and leaves the pool without most of its capacity" in refusal.detail
    assert refusal.advice.startswith("Add fleet/work to") and refusal.flag == "--allow-destroy"


class Fleet(World):
    def allow(self, *entries):
        self.config = {ALLOW: list(entries)}
        return self

    def apply(self, program, *, only=None, deletes=True):
        """`only` is the kind whose write lands, where the others fail."""
        assert not self.plan(program).missing_consent
        draft = self.draft(program)[2]
        for write in (
            write
            for write_set in draft.write_sets
            for write in write_set.writes
            if not write.frozen
        ):
            key = write.manifest.key
            if only in (None, key.kind):
                self.live[key] = write.manifest.set("metadata.uid", f"uid of {key}")
                self.recorded[key] = Recorded(str(key), write.manifest, f"uid of {key}")
        for key in (key for write_set in draft.deletions if deletes for key in write_set.keys):
            del self.live[key], self.recorded[key]
        return self

    def lacks(self, program):
        """The entry that the plan asks for."""
        return self.plan(program).pools[0].consent_entry


def nothing():
    classes()


class TestAnEntryCoversOneLoss:
    def test_it_covers_no_later_loss_and_the_plan_says_what_does(self):
        fleet = Fleet(deployment(1)).allow("fleet/work").apply(deployment(0)).apply(deployment(30))
        assert [fleet.lacks(each) for each in (deployment(0), nothing)] == ["fleet/work#2"] * 2
        plan = fleet.plan(nothing)
        assert plan.missing_consent == ("fleet/work",)
        assert "fleet/work#2" in next(d.fix for d in plan.diagnostics if d.code == "spent-consent")
        fleet.allow("fleet/work", "fleet/work#2").apply(deployment(0)).apply(deployment(3))
        assert fleet.lacks(deployment(0)) == "fleet/work#3"

    def test_nor_the_same_loss_again(self):
        fleet = Fleet(deployment(9)).allow("fleet/work").apply(deployment(1))
        fleet.edit("MachineDeployment", "work", "spec.replicas", 9)
        assert fleet.lacks(deployment(1)) == "fleet/work#2"

    def test_nor_a_namesake_of_the_pool_that_it_destroyed(self):
        fleet = Fleet(deployment(1)).allow("fleet/work").apply(nothing).apply(deployment(30))
        assert fleet.lacks(nothing) == "fleet/work#2"

    def test_a_lost_state_does_not_renew_it_but_an_apply_without_it_does(self):
        fleet = Fleet(hosts(2)).allow("fleet/work").apply(hosts(3))
        fleet.recorded.clear()
        assert fleet.lacks(hosts(4)) == "fleet/work#2"
        assert fleet.allow().apply(hosts(3)).allow("fleet/work").lacks(hosts(4)) is None

    def test_an_apply_that_does_not_need_it_leaves_it(self):
        fleet = Fleet(deployment(9)).allow("fleet/work").apply(deployment(8))
        assert fleet.lacks(deployment(0)) is None

    def test_it_covers_a_retry_but_no_larger_loss(self):
        fleet = Fleet(aks(9)).allow("fleet/work").apply(aks(2), only="AzureASOManagedMachinePool")
        assert fleet.plan(aks(2)).pools[0].needs_consent and fleet.lacks(aks(2)) is None
        assert fleet.lacks(aks(1)) == "fleet/work#2"
        fleet.edit("MachinePool", "work", "spec.replicas", 30)
        assert fleet.lacks(aks(2)) == "fleet/work#2"

    def test_it_covers_the_rest_of_a_rotation_but_not_the_next(self):
        def stays(program):
            return bool(fleet.plan(program).pools[0].retiring)

        fleet = Fleet(hosts(2, rotate=True)).allow("fleet/work")
        fleet.apply(hosts(3, rotate=True), deletes=False)
        assert not stays(hosts(3, rotate=True)) and fleet.lacks(hosts(3, rotate=True)) is None
        fleet.apply(hosts(3, rotate=True))
        assert stays(hosts(4, rotate=True))

    def test_its_note_holds_no_secret_count(self):
        def secret(size):
            return lambda: deployment(pulumi.Output.secret(size))()

        fleet = Fleet(secret(987)).allow("fleet/work").apply(secret(123))
        notes = "".join(each.annotation(marks.CONSENTS) or "" for each in fleet.live.values())
        assert "fleet/work" in notes and not any(map(str.isdigit, notes))


def test_consent_to_a_smaller_successor_does_not_cut_the_drain_short():
    fleet, smaller = Fleet(aks(9, rotate=True)), aks(9, rotate=True, vm_size="Standard_D2s_v5")
    built, inputs, draft = fleet.draft(smaller, Options(allow_destroy=True))
    for key, manifest in fleet.live.items():
        fleet.live[key] = manifest.annotated({marks.RETIRING: "true"})
    plan = fleet.replan(built, hold_to_drafts(inputs.settings, [draft]))
    assert not plan.failed and not plan.missing_consent
    assert {each.cause.code for each in plan.changes if each.action == "delete"} == {"drained"}


class TestWhoseEditItIs:
    def test_a_count_that_someone_set_is_a_hand_edit(self):
        world = World(deployment(4))
        world.edit("MachineDeployment", "work", "spec.replicas", 6)
        assert world.plan(deployment(4)).pools[0].undoes_edit

    def test_an_autoscalers_is_not_even_when_the_program_takes_it_back(self):
        world = World(deployment(Autoscale(min=4, max=9)))
        world.edit("MachineDeployment", "work", "spec.replicas", 6)
        plan = world.plan(deployment(4))
        assert plan.pools[0].impact == "shrink" and not plan.pools[0].undoes_edit
        assert not any(field.drifted for change in plan.changes for field in change.fields)

    def test_nor_is_it_drift_where_an_annotation_gave_it_away(self):
        world = World(deployment(4))
        managed = ("metadata", "annotations", "cluster.x-k8s.io/replicas-managed-by")
        world.edit("MachineDeployment", "work", managed, "external")
        world.edit("MachineDeployment", "work", "spec.replicas", 6)
        assert list_drifted(world.draft(deployment(4))[1]) == []


def test_a_held_pool_says_which_change_is_withheld():
    world = World(deployment(9))
    world.edit("MachineDeployment", "work", ("metadata", "annotations", marks.HELD), "incident")
    assert world.plan(deployment(9)).pools[0].withheld is None
    plan = world.plan(deployment(1))
    withheld = plan.pools[0].withheld
    assert plan.changes == () and not plan.missing_consent
    assert (withheld.impact, withheld.headline) == ("shrink", "removes 8 machines")
    assert [field.path for field in withheld.changes[0].fields] == ["spec.replicas"]


@pytest.mark.parametrize("allow_destroy", [False, True])
def test_consent_covers_another_owners_pool_that_goes_with_a_namespace(allow_destroy):
    world = World(deployment(3))
    world.recorded.clear()
    world.live = {key: m.annotated({marks.OWNER: None}) for key, m in world.live.items()}
    _, inputs, draft = world.draft(lambda: None, Options(allow_destroy=allow_destroy))
    going = OtherDeletion("urn", Key("", "Namespace", None, "fleet"), None)
    plan = join_drafts([add_losses(draft, inputs, [going])], inputs.settings)
    assert plan.pools[0].needs_consent and bool(plan.missing_consent) != allow_destroy


class TestAnApplyDeletesTheOldUnitsThatItsPlanDid:
    def replanned(self, fleet, program, meanwhile=lambda: None, **options):
        """The reviewed plan, and the one that its apply makes."""
        built, inputs, draft = fleet.draft(program, Options(allow_destroy=True, **options))
        meanwhile()
        again = fleet.replan(built, hold_to_drafts(inputs.settings, [draft]))
        assert not again.failed and not again.missing_consent
        return join_drafts([draft], inputs.settings), again

    def retire(self, fleet):
        fleet.live = {k: m.annotated({marks.RETIRING: "true"}) for k, m in fleet.live.items()}

    def deletions(self, plan):
        return {each.cause.code for each in plan.changes if each.action == "delete"}

    def test_a_kept_pool_that_is_retiring(self):
        fleet = Fleet(aks(3, **KEPT))
        self.retire(fleet)
        shown, again = self.replanned(fleet, aks(3, vm_size="Standard_D16s_v5", **KEPT))
        assert self.deletions(shown) == {"replaced"} and again.changes == shown.changes

    @pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
    @pytest.mark.parametrize("is_retiring", [False, True])
    def test_a_saved_plan_of_any_format_says_which(self, version, is_retiring):
        fleet, larger = Fleet(aks(3, **KEPT)), aks(3, vm_size="Standard_D16s_v5", **KEPT)
        if is_retiring:
            self.retire(fleet)
        shown = fleet.plan(larger, Options(allow_destroy=True))
        document = to_json(shown) | {"format_version": version}
        later = {"1.0": ("cause", "address", "pool_address"), "1.1": ("cause",), "1.2": ()}
        for entry in (*document["changes"], *document["pools"]):
            for name in later[version]:
                entry.pop(name, None)
        saved = from_json(document)
        accepted = find_allowances(saved.pools, saved.changes, None if version == "1.0" else {})
        assert [bool(each.deletes) for each in accepted.values()] == [is_retiring]
        again = fleet.plan(larger, Options(allow_destroy=True, accepted=accepted))
        assert not again.failed and again.changes == shown.changes

    def test_a_kept_group(self):
        shown, again = self.replanned(Fleet(hosts(2, **KEPT)), hosts(3, **KEPT))
        assert self.deletions(shown) == {"replaced"} and again.changes == shown.changes

    def test_an_empty_pool_under_no_wait(self):
        larger = aks(0, rotate=True, vm_size="Standard_D16s_v5")
        shown, again = self.replanned(Fleet(aks(0, rotate=True)), larger, wait=False)
        assert self.deletions(shown) == {"replaced"} and again.changes == shown.changes

    def test_a_drain_that_loses_machines_is_not_cut_short(self):
        fleet, fewer = Fleet(aks(9, rotate=True)), aks(2, rotate=True, vm_size="Standard_D2s_v5")
        shown, again = self.replanned(fleet, fewer, lambda: self.retire(fleet))
        assert self.deletions(shown) == self.deletions(again) == {"drained"}


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (workers("m5.large"), workers("unheard.of"), "may-lose-capacity"),
        (aks(9, rotate=True), aks(9, rotate=True, vm_size="Exotic_1"), "may-lose-capacity"),
        (workers("m5.large"), workers("unheard.of", size=1), "loses-capacity"),
        (workers("m5.large"), workers("unheard.of", node_size={"vcpus": 2}), None),
        (workers("m5.large", size=2), workers("unheard.of", size=2), None),
        (workers("unheard.of"), workers("unheard.too"), None),
        (workers("unheard.of"), workers("m5.large"), None),
    ],
)
def test_known_vcpus_that_become_unknown_may_be_lost(before, after, why):
    plan = plan_between(before, after)
    assert cause(plan) == why
    assert all(
        ("node_size" in e.fix) == (why == "may-lose-capacity") for e in refuse_unconsented(plan)
    )


@pytest.mark.parametrize(("at_once", "errors"), [(1, ["goes-too-soon"]), (2, [])])
def test_a_namespace_cannot_go_before_the_last_step_that_deletes_its_pools(at_once, errors):
    def program():
        classes()
        for name in "ab":
            gardener.MachineDeployment(name, namespace="fleet", machine_class="large", size=2)

    world = World(program, {"nodeplan:maxPoolsAtOnce": at_once})
    _, inputs, draft = world.draft(classes, Options(allow_destroy=True))
    going = OtherDeletion("urn", Key("", "Namespace", None, "fleet"), None)
    plan = join_drafts([add_losses(draft, inputs, [going])], inputs.settings)
    assert [each.code for each in plan.diagnostics if each.severity == "error"] == errors
