"""Changes that cost machines without an edit to a pool's spec must not pass a required check."""

import json
from pathlib import Path

import pytest

from nodeplan.karpenter import EC2NodeClass, NodePool
from tests.review.fleet import (
    KEEPSAKE,
    boot,
    capi,
    changed,
    codes,
    deployment,
    made,
    pool,
    rendered,
    reviewed,
    template,
)
from tests.review.test_command import commit, folder, fresh, plans, write  # noqa: F401

FLUX, ARGO = "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"
TEMPLATES = [template(), boot()]


def release(name, chart):
    spec = {"chart": {"spec": {"chart": chart, "version": "1"}}}
    return made("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec=spec)


def kustomization(path):
    return made(f"{FLUX}/v1", "Kustomization", "one", spec={"path": path})


@pytest.mark.parametrize(
    ("body", "if_edited"),
    [
        (kustomization("./clusters/prod/machines/"), True),
        (kustomization("./clusters/prod/apps"), False),
        (release("prod", "cluster-aws"), True),
        (release("shop", "podinfo"), False),
        (made("argoproj.io/v1alpha1", "Application", "node-pools", spec={"project": "a"}), True),
        (made("infrastructure.cluster.x-k8s.io/v1beta2", "AWSCluster", "a", spec={"b": 1}), True),
        (made("cluster.x-k8s.io/v1beta2", "MachineHealthCheck", "a", spec={"b": 1}), True),
        (made("metal3.io/v1alpha1", "BareMetalHost", "a", spec={"online": True}), True),
    ],
)
def test_what_deploys_or_carries_machines_is_not_passed(body, if_edited):
    assert reviewed([body, KEEPSAKE], [KEEPSAKE], fail_on="destroy").failed
    assert reviewed([body], [changed(body, "spec.x", 2)], fail_on="destroy").failed is if_edited


@pytest.mark.parametrize(("has_pool", "code"), [(False, {"not-judged"}), (True, set())])
def test_a_node_class_reaches_pools_that_are_in_other_files(has_pool, code):
    def files(role):
        def declare():
            terms = [{"tags": {"a": "b"}}]
            found = EC2NodeClass(
                "standard",
                role=role,
                ami_selector_terms=[{"alias": "al2023@v20250807"}],
                subnet_selector_terms=terms,
                security_group_selector_terms=terms,
            )
            if has_pool:
                arch = {"key": "kubernetes.io/arch", "operator": "Exists"}
                NodePool("web", node_class=found, requirements=[arch])

        return rendered(declare)

    assert codes(reviewed(files("a"), files("b"))) == code
    assert reviewed(files("a"), files("b"), fail_on="roll").failed
    assert not codes(reviewed(files("a"), [*files("a"), KEEPSAKE]))


def test_the_end_of_a_pause_may_start_a_rollout():
    paused = [*TEMPLATES, changed(deployment(), "spec.paused", True)]
    assert codes(reviewed(paused, capi())) == {"not-judged"}
    assert "not-judged" not in codes(reviewed(capi(), paused))


@pytest.mark.parametrize(
    ("applier", "mark", "at_first", "later"),
    [
        ("argocd", {f"{ARGO}/hook": "Sync"}, "recreate", "recreate"),
        ("argocd", {f"{ARGO}/sync-options": "Force=true,Replace=true"}, "recreate", "recreate"),
        ("argocd", {f"{ARGO}/hook": "Skip"}, "none", "none"),
        ("helm", {"helm.sh/hook": "post-install, post-upgrade"}, "recreate", "recreate"),
        ("helm", {"helm.sh/hook": "post-install"}, "recreate", "none"),
        ("flux", {"helm.sh/hook": "post-upgrade"}, "none", "none"),
    ],
)
def test_a_pool_that_each_sync_makes_anew(applier, mark, at_first, later):
    files = capi(annotations=mark)
    assert pool(reviewed(capi(), files, applier=applier)).impact == at_first
    assert pool(reviewed(files, [*files, KEEPSAKE], applier=applier)).impact == later
    assert pool(reviewed(files, files, applier=applier)).impact == "none"


@pytest.mark.parametrize(
    ("marks", "applier", "fails"),
    [
        ({"helm.sh/resource-policy": "keep"}, None, True),
        ({"helm.sh/resource-policy": "keep"}, "helm", False),
        ({f"{ARGO}/sync-options": "Prune=false"}, None, True),
        ({f"{FLUX}/prune": "disabled"}, None, False),
    ],
)
def test_a_check_does_not_rest_on_a_guess_of_the_applier(marks, applier, fails):
    rest = [*TEMPLATES, made("v1", "ConfigMap", "other", {f"{FLUX}/ssa": "Merge"})]
    old = [*rest, deployment(annotations=marks)]
    assert reviewed(old, rest, applier=applier, fail_on="destroy").failed is fails


def test_a_count_that_may_become_zero_counts_as_destroy():
    assert reviewed(capi(replicas="${N:=6}"), capi(replicas="${N:=0}"), fail_on="destroy").failed


@pytest.mark.parametrize(
    ("applier", "file", "is_seen"),
    [
        ("flux", "web.json", False),
        ("flux", "pools/web.yaml", True),
        ("argocd", "web.json", True),
        ("argocd", "pools/web.yaml", False),
        ("kubectl", "pools/web.yaml", False),
    ],
)
def test_a_pool_that_moves_out_of_its_appliers_sight(applier, file, is_seen):
    write("prod/templates.yaml", TEMPLATES)
    write("prod/web.yaml", [deployment()])
    commit()
    Path("prod/web.yaml").unlink()
    write(f"prod/{file}", json.dumps(deployment()))
    words = ("--base=main", "prod", f"--applier={applier}")
    assert fresh(plans(*words)[0]) == ([] if is_seen else ["not-judged"])
    commit()
    assert fresh(plans(*words)[0]) == []


@pytest.mark.parametrize(("name", "is_shown"), [("API_TOKEN", False), ("ZONE", True)])
def test_a_variable_that_is_named_like_a_credential_is_masked(name, is_shown):
    write("old.yaml", capi())
    write("new.yaml", capi(annotations={"example.com/hook": f"at-${{{name}}}"}))
    found = plans("old.yaml", "new.yaml", f"--var={name}=hunter2hunter2")
    assert ("hunter2" in json.dumps(found)) is is_shown


def test_a_namespace_may_hold_pools_that_are_in_other_files():
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "fleet"}}
    assert codes(reviewed([namespace, KEEPSAKE], [KEEPSAKE])) == {"not-judged"}
    plan = reviewed([namespace, *capi()], capi())
    assert pool(plan).headline == "DESTROYS 6 machines, with Namespace/fleet"
    assert "not-judged" not in codes(plan)


def test_a_worker_that_moves_to_another_zone_is_noticed_without_its_class():
    workers = {"machineDeployments": [{"class": "w", "name": "a", "replicas": 5}]}
    topology = {"classRef": {"name": "k"}, "version": "v1.33.2", "workers": workers}
    old = made("cluster.x-k8s.io/v1beta2", "Cluster", "prod", spec={"topology": topology})
    new = changed(old, "spec.topology.workers.machineDeployments[0].failureDomain", "z")
    assert pool(reviewed([old], [new]), "prod-a").impact == "roll"
