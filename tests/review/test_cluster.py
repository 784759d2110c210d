"""What a review learns from the cluster."""

import pytest
import yaml

from tests.gcp.hosts import built, reconciled
from tests.gcp.hosts import group as node_group
from tests.gcp.hosts import template as node_template
from tests.review.fleet import (
    AUTOSCALED,
    CAPI,
    boot,
    capi,
    changed,
    codes,
    deployment,
    made,
    pool,
    reviewed,
    template,
    text_of,
)
from tests.support.projects import NODEPLAN, clean_environment, run

FLUX, ARGO = "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"
BY_FLUX = {f"{FLUX}/name": "machines", f"{FLUX}/namespace": "fleet"}
BY_ARGO = {f"{ARGO}/tracking-id": "machines:x/y:fleet/web"}
TEMPLATES = [template(), boot()]


def live(body, marks=BY_FLUX, scaled_by=None):
    count = body["spec"]["replicas"]
    counts = dict.fromkeys(("replicas", "upToDateReplicas", "availableReplicas"), count)
    body = changed(body, "metadata.annotations", body["metadata"].get("annotations", {}) | marks)
    entry = {
        "manager": scaled_by,
        "operation": "Update",
        "fieldsV1": {"f:spec": {"f:replicas": {}}},
    }
    body = changed(body, "metadata.managedFields", [entry] if scaled_by else None)
    return [*TEMPLATES, body | {"status": counts}]


def kustomization(**spec):
    return made(f"{FLUX}/v1", "Kustomization", "machines", spec=spec)


def application(**policy):
    return made("argoproj.io/v1alpha1", "Application", "machines", spec={"syncPolicy": policy})


def test_an_autoscaled_pool_has_its_real_count():
    given = {"replicas": None, "annotations": AUTOSCALED}
    running = live(deployment(replicas=14, annotations=AUTOSCALED), scaled_by="autoscaler")
    plan = reviewed(capi(**given), capi(**given, version="v1.33.3"), running)
    assert (pool(plan).nodes_replaced, pool(plan).after.nodes, plan.review.applier) == (
        14,
        14,
        "flux",
    )


def test_any_sync_takes_back_what_an_autoscaler_added():
    running = live(deployment(replicas=14, annotations=AUTOSCALED), scaled_by="autoscaler")
    files = capi(annotations=AUTOSCALED)
    plan = reviewed(files, [*files, boot("other")], running)
    assert pool(plan).headline == "removes 8 machines"
    assert {each.code for each in plan.diagnostics} == {"count-reset"}
    assert "Flux puts it back to 6" in text_of(plan) and "did not bring" not in text_of(plan)


@pytest.mark.parametrize(("marks", "left"), [(BY_FLUX, 9), (BY_ARGO, 1)])
def test_a_count_that_another_writer_holds_outlasts_only_a_server_side_apply(marks, left):
    running = live(deployment(replicas=9), marks, scaled_by="scaler")
    assert pool(reviewed(capi(), capi(replicas=None), running)).after.nodes == left


def test_a_hand_edit_that_the_sync_undoes():
    plan = reviewed(capi(), capi(), live(deployment(replicas=9), scaled_by="kubectl-edit"))
    assert pool(plan).headline == "removes 3 machines, undoing a hand edit"
    assert "kubectl-edit" in text_of(plan)


def test_a_rollout_under_way_is_seen():
    running = live(deployment())
    running[-1]["status"] |= {"replicas": 7, "upToDateReplicas": 2}
    assert "rollout-under-way" in codes(reviewed(capi(), capi(replicas=7), running))
    assert codes(reviewed(capi(), capi(replicas=7), live(deployment()))) == set()


@pytest.mark.parametrize(
    ("marks", "parent", "impact", "said"),
    [
        (BY_FLUX, kustomization(prune=True), "destroy", set()),
        (BY_FLUX, kustomization(prune=False), "none", {"not-pruned"}),
        (BY_FLUX, boot("other"), "destroy", {"unchecked"}),
        (
            BY_FLUX | {f"{FLUX}/prune": "disabled"},
            kustomization(prune=True),
            "none",
            {"not-pruned"},
        ),
        (BY_ARGO, application(automated={"prune": True}), "destroy", {"pruned-in-foreground"}),
        (BY_ARGO, application(syncOptions=["PrunePropagationPolicy=background"]), "destroy", set()),
        (BY_ARGO, application(automated={}), "none", {"not-pruned"}),
    ],
)
def test_whether_a_removal_is_pruned(marks, parent, impact, said):
    plan = reviewed(capi(), TEMPLATES, [parent, *live(deployment(), marks)])
    assert (pool(plan).impact, codes(plan)) == (impact, said)


def test_an_object_without_the_appliers_marks_is_not_pruned():
    assert (
        pool(reviewed(capi(), TEMPLATES, live(deployment(), {}), applier="flux")).impact == "none"
    )


def test_a_real_cluster_is_read_with_the_plan_role(sandbox, tmp_path):
    from nodeplan_cli.rbac import make_plan_role

    namespace = sandbox.new_namespace()
    sandbox.add_cluster(namespace, "prod")

    def placed(bodies):
        return [changed(body, "metadata.namespace", namespace) for body in bodies]

    for body in placed(capi(replicas=2)):
        sandbox.apply(body, manager="kustomize-controller")
    sandbox.patch(
        f"{CAPI}/v1beta2", "MachineDeployment", "web", {"spec": {"replicas": 3}}, namespace
    )
    sandbox.wait_for(
        *(f"{CAPI}/v1beta2", "MachineDeployment", "web"),
        lambda found: found.get("status", {}).get("availableReplicas") == 3,
        namespace,
        timeout=120,
    )
    (tmp_path / "pool.yaml").write_text(yaml.safe_dump_all(placed(capi(replicas=2))))
    kubeconfig = tmp_path / "kubeconfig"
    sandbox.restricted_kubeconfig(kubeconfig, make_plan_role()["rules"])
    context = yaml.safe_load(kubeconfig.read_text())["current-context"]
    options = (f"--context={context}", f"--workload-context={context}", "--format=json")
    env = clean_environment() | {"KUBECONFIG": str(kubeconfig)}
    plan = run([NODEPLAN, "review", "pool.yaml", "pool.yaml", *options], cwd=tmp_path, env=env).json
    assert plan["review"]["applier"] == "flux"
    assert [field["path"] for each in plan["changes"] for field in each["fields"]] == [
        "spec.replicas"
    ]
    assert plan["pools"][0]["headline"] == "removes 1 machine, undoing a hand edit"
    # That role may not list pods, which is said and not passed over.
    assert any("pods is not known" in each["detail"] for each in plan["diagnostics"])


@pytest.mark.parametrize("applier", [None, "flux", "argocd", "kubectl"])
def test_what_only_a_stack_has_sent_is_not_the_appliers_to_remove(applier):
    files = [built(each).body for each in (node_template(), node_group())]
    running = [reconciled(each) for each in (node_template(), node_group())]
    notes = {f"f:{name}": {} for name in running[1].get("metadata.annotations")}
    claim = {"f:metadata": {"f:annotations": notes}, "f:spec": {"f:resourceID": {}}}
    entry = {"manager": "nodeplan", "operation": "Apply", "fieldsV1": claim}
    running[1] = running[1].set("metadata.managedFields", [entry])
    plan = reviewed(files, files, [each.body for each in running], applier=applier, force=True)
    assert (plan.changes, pool(plan, "licensed").impact) == ((), "none")


def test_a_switched_groups_hosts_keep_their_type():
    files = [built(each).body for each in (node_template(), node_group())]
    note = {"nodeplan/earlier-settings": '{"template": "c2", "size": {"vcpus": 60}}'}
    running = [reconciled(node_template()).body, reconciled(node_group()).annotated(note).body]
    plan = reviewed(files, files, running)
    assert (plan.changes, pool(plan, "licensed").before.vcpus) == ((), 120)
