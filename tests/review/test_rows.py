"""What each sort of change to the files does, under an applier that is not nodeplan."""

import re

import pytest

from tests.review.fleet import (
    AUTOSCALED,
    KEEPSAKE,
    boot,
    capi,
    changed,
    codes,
    deployment,
    marked,
    pool,
    rendered,
    reviewed,
    template,
    text_of,
)

FLUX, ARGO = "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"
TEMPLATES = [template(), boot()]


def aks(**given):
    from nodeplan.azure import AzureASOManagedMachinePool

    args = {"cluster": "prod", "version": "v1.33.2", "vm_size": "Standard_D4s_v5", "size": 4}
    return rendered(lambda: AzureASOManagedMachinePool("web", namespace="fleet", **args | given))


def gcp(size=3):
    from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate

    def program():
        n2 = ComputeNodeTemplate("n2", region="us-central1", node_type="n2-node-80-640")
        ComputeNodeGroup("web", zone="us-central1-a", template=n2, size=size)

    return rendered(program)


def gardener(machine="m5.large", name="web"):
    from nodeplan.gardener import MachineClass, MachineDeployment

    def program():
        spec = {"machineType": machine, "region": "eu-west-1", "ami": "ami-1"}
        made = MachineClass(
            name,
            provider="AWS",
            provider_spec=spec,
            secret_ref={"name": "s", "namespace": "default"},
        )
        MachineDeployment("web", machine_class=made, size=4)

    return rendered(program)


@pytest.mark.parametrize("files", [capi, aks, gcp, gardener])
def test_files_that_stay_the_same_change_nothing(files):
    plan = reviewed(files(), files()[::-1])
    assert (plan.changes, codes(plan), pool(plan).impact) == ((), set(), "none")


@pytest.mark.parametrize("files", [capi, aks, gcp, gardener])
def test_a_pool_that_leaves_the_files_is_destroyed(files):
    plan = reviewed(files(), [KEEPSAKE], applier="flux")
    assert (pool(plan).impact, pool(plan).after.nodes) == ("destroy", 0)
    assert not plan.failed and not plan.missing_consent


def test_a_renamed_pool_is_destroyed_before_its_successor_has_nodes():
    plan = reviewed(capi(), capi(name="www"), applier="flux")
    assert (pool(plan).impact, pool(plan, "www").impact) == ("destroy", "grow")
    assert [each.nodes for each in (plan.capacity.before, plan.capacity.lowest)] == [6, 0]
    assert codes(plan) == {"destroyed-first"}


@pytest.mark.parametrize(
    ("mark", "given"),
    [
        ({}, {"prune": False}),
        ({f"{FLUX}/prune": "disabled"}, {}),
        ({f"{FLUX}/reconcile": "disabled"}, {}),
        ({f"{ARGO}/sync-options": "Delete=false, Prune=false"}, {}),
        ({"helm.sh/resource-policy": "keep"}, {}),
    ],
)
def test_a_pool_that_is_not_pruned_runs_on_unmanaged(mark, given):
    plan = reviewed(capi(annotations=mark), TEMPLATES, **given)
    assert (pool(plan).impact, pool(plan).after.nodes) == ("none", 6)
    assert [change.action for change in plan.changes] == ["forget"]
    assert codes(plan) == {"not-pruned"}
    assert "unmanaged" in text_of(plan)


@pytest.mark.parametrize(
    "mark", [{"helm.sh/resource-policy": "keep"}, {f"{FLUX}/prune": "disabled"}]
)
def test_another_tools_mark_does_not_stop_argo_cd(mark):
    assert pool(reviewed(capi(annotations=mark), TEMPLATES, applier="argocd")).impact == "destroy"


def test_a_template_that_goes_from_under_a_pool_that_stays_is_an_error():
    plan = reviewed(capi(annotations={f"{FLUX}/prune": "disabled"}), [KEEPSAKE])
    assert plan.failed and "in-use" in codes(plan)


@pytest.mark.parametrize(
    ("applier", "warned"), [("argocd", True), (None, True), ("flux", False), ("kubectl", False)]
)
def test_pruning_in_the_foreground_leaves_machines_undrained(applier, warned):
    plan = reviewed(capi(), TEMPLATES, applier=applier)
    assert ("undrained" in text_of(plan)) is warned
    assert ("pruned-in-foreground" in codes(plan)) is warned


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        (capi(), capi(replicas=None), 1),
        (aks(), [aks()[0], changed(aks()[1], "spec.replicas", None)], 1),
        (gardener(), [gardener()[0], changed(gardener()[1], "spec.replicas", None)], 0),
        (capi(replicas=30), capi(replicas=None, annotations=AUTOSCALED), 20),
    ],
)
def test_losing_replicas_resets_the_count(old, new, left):
    plan = reviewed(old, new)
    assert (pool(plan).impact, pool(plan).after.nodes) == ("shrink", left)
    assert "count-dropped" in codes(plan) and "keeps its count" not in text_of(plan)


def test_losing_replicas_to_an_autoscaler_keeps_the_count():
    plan = reviewed(capi(), capi(replicas=None, annotations=AUTOSCALED))
    assert (pool(plan).impact, pool(plan).after.nodes, codes(plan)) == ("none", 6, set())


def test_replicas_on_an_autoscaled_pool_are_reset_by_each_sync():
    plan = reviewed(capi(), capi(annotations=AUTOSCALED))
    assert codes(plan) == {"count-reset"}


def test_replicas_only_mirror_the_count_that_aks_chooses():
    scaled = aks(size={"min": 2, "max": 9})
    plan = reviewed(scaled, [scaled[0], changed(scaled[1], "spec.replicas", None)])
    assert (pool(plan).impact, codes(plan)) == ("none", set())


def test_a_machine_template_edited_under_its_name_is_refused():
    plan = reviewed(capi(), [template(size="m5.xlarge"), boot(), deployment()])
    assert plan.failed and codes(plan) == {"sync-refused"}
    assert (pool(plan).impact, pool(plan).after.vcpus) == ("none", 12)
    assert "m5.large -> m5.xlarge" in text_of(plan)


@pytest.mark.parametrize(
    ("mark", "given"),
    [
        (None, {"force": True}),
        ({f"{FLUX}/force": "enabled"}, {}),
        ({f"{ARGO}/sync-options": "Force=true,Replace=true"}, {}),
    ],
)
def test_under_force_it_is_recreated_and_only_later_machines_differ(mark, given):
    new = [template(size="m5.xlarge", annotations=mark), boot(), deployment()]
    plan = reviewed(capi(), new, **given)
    assert [change.action for change in plan.changes] == ["replace"]
    assert (pool(plan).impact, pool(plan).nodes_outdated) == ("new-only", 6)
    assert codes(plan) == {"sync-forced"}


def test_a_bootstrap_template_edited_under_its_name_leaves_a_mixed_pool():
    plan = reviewed(capi(), [template(), boot(command="echo hunter2"), deployment()])
    assert (pool(plan).impact, pool(plan).nodes_replaced) == ("new-only", 0)
    assert codes(plan) == {"edited-in-place"}
    assert "hunter2" not in text_of(plan, verbose=True)


def test_a_gardener_class_edited_under_its_name_leaves_a_mixed_pool():
    plan = reviewed(gardener(), gardener("m5.xlarge"))
    assert (pool(plan).impact, codes(plan)) == ("new-only", {"deployment-mixed-pool"})


def test_a_new_template_name_rolls_its_users_under_that_very_name():
    plan = reviewed(capi(), [template("web-2", "m5.xlarge"), boot(), deployment(machine="web-2")])
    assert (pool(plan).impact, pool(plan).nodes_replaced, pool(plan).after.vcpus) == ("roll", 6, 24)
    assert {(c.name, c.action) for c in plan.changes} == {
        ("web-2", "create"),
        ("web", "update"),
        ("web-1", "delete"),
    }
    assert codes(plan) == {"pruned-in-use"}
    assert "m5.large -> m5.xlarge" in text_of(plan)


def test_an_old_template_that_stays_in_the_files_is_not_deleted():
    plan = reviewed(capi(), [*TEMPLATES, template("web-2"), deployment(machine="web-2")])
    assert ({c.action for c in plan.changes}, codes(plan)) == ({"create", "update"}, set())


def test_an_immutable_field_of_a_pool_is_refused_or_stuck():
    refused, stuck = reviewed(gcp(), gcp(4)), reviewed(aks(), aks(vm_size="Standard_D8s_v5"))
    assert (codes(refused), codes(stuck)) == ({"sync-refused"}, {"sync-stuck"})
    assert pool(refused).impact == pool(stuck).impact == "none"


def test_under_force_the_pool_is_destroyed_first():
    plan = reviewed(gcp(), gcp(4), applier="flux", force=True)
    assert (pool(plan).impact, pool(plan).lowest.nodes, pool(plan).after.nodes) == (
        "recreate",
        0,
        4,
    )


def test_force_does_nothing_about_a_write_that_is_accepted():
    plan = reviewed(aks(), aks(vm_size="Standard_D8s_v5"), applier="flux", force=True)
    assert codes(plan) == {"sync-stuck"}


def test_argo_cd_with_force_and_replace_recreates_a_pool_for_any_change():
    mark = {f"{ARGO}/sync-options": "Force=true,Replace=true"}
    assert (
        pool(reviewed(capi(annotations=mark), capi(annotations=mark, replicas=7))).impact
        == "recreate"
    )


def test_flux_leaves_an_object_that_is_not_to_be_reconciled():
    mark = {f"{FLUX}/reconcile": "disabled"}
    plan = reviewed(capi(annotations=mark), capi(annotations=mark, replicas=1))
    assert (pool(plan).impact, codes(plan)) == ("none", {"sync-ignored"})


def test_pruning_a_pools_companion_destroys_it():
    assert pool(reviewed(aks(), aks()[:1])).lowest.nodes == 0


@pytest.mark.parametrize(
    "container",
    [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "fleet"}},
        {
            "apiVersion": "cluster.x-k8s.io/v1beta2",
            "kind": "Cluster",
            "metadata": {"name": "prod", "namespace": "fleet"},
        },
    ],
)
def test_pruning_what_holds_a_pool_destroys_it(container):
    assert pool(reviewed([container, *capi()], capi())).impact == "destroy"
    kept = marked(container, {f"{FLUX}/prune": "disabled"})
    assert pool(reviewed([kept, *capi()], capi(), applier="flux")).impact == "none"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (aks(), aks(vm_size="Standard_D8s_v5")),
        (aks(mode="System"), [KEEPSAKE]),
        (aks(), aks(version="v1.32.0")),
        (gcp(), gcp(4)),
        (gcp(), [KEEPSAKE]),
        (gardener(), gardener("m5.xlarge")),
        (capi(), capi(replicas=1)),
        (capi(), capi(name="www")),
        (capi(), [*TEMPLATES, changed(deployment(version="v1.34.0"), "spec.paused", True)]),
    ],
)
@pytest.mark.parametrize("force", [False, True])
def test_advice_is_never_for_a_program(old, new, force):
    said = text_of(reviewed(old, new, force=force, max_capacity_loss=10), verbose=True)
    assert not re.search(
        r"\w=True|--allow|--override|--exclude|nodeplan:|[sS]tack|consent|ulumi", said
    )


def test_another_cluster_is_refused_or_destroys_the_pool():
    moved = changed(deployment(), "spec.template.spec.clusterName", "other")
    new = [*TEMPLATES, changed(moved, "spec.clusterName", "other")]
    assert codes(reviewed(capi(), new, applier="flux")) == {"sync-refused"}
    forced = reviewed(capi(), new, applier="flux", force=True)
    assert (pool(forced).impact, codes(forced)) == ("recreate", {"sync-forced"})
    assert codes(reviewed(aks(), aks(cluster="other"))) == {"sync-refused"}


def test_a_template_in_another_api_version_is_refused_only_for_a_value_that_changes():
    def older(size, **more):
        spec = {"instanceType": size, **more}
        body = changed(template(), "apiVersion", "infrastructure.cluster.x-k8s.io/v1beta1")
        return [changed(body, "spec.template.spec", spec), boot(), deployment()]

    assert codes(reviewed(older("m5.large", failureDomain="a"), capi())) == {"unchecked"}
    assert codes(reviewed(older("m5.metal"), capi())) == {"sync-refused"}


def test_a_variable_that_the_applier_fills_in_fails_no_review():
    plan = reviewed(capi(), [template(), boot(), deployment(version="${VERSION}")])
    assert not plan.failed and pool(plan).impact == "roll"
    assert "unsubstituted-variable" in codes(plan)
