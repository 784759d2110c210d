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
from tests.review.test_command import commit, folder, fresh, impacts, plans, write  # noqa: F401

FLUX, ARGO = "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"
TEMPLATES = [template(), boot()]
SAME, GONE, UNSURE = (None, []), ("destroy", ["not-applied"]), (None, ["not-judged"])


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


def test_a_roll_does_not_hide_a_count_that_may_become_zero():
    new = capi(replicas="${N:=0}", version="v1.33.9")
    assert reviewed(capi(replicas=6), new, fail_on="destroy").failed


def outcome(*words):
    """What happens to the pool, and the codes that the change brought."""
    (plan,) = plans("--base=HEAD", *words)
    return impacts(plan).get("web"), [c for c in fresh(plan) if c != "pruned-in-foreground"]


@pytest.mark.parametrize(
    ("applier", "file", "expected"),
    [
        ("flux", "web.json", GONE),
        ("flux", "web.YAML", GONE),
        ("flux", ".github/web.yaml", GONE),
        ("flux", "pools/web.yaml", SAME),
        ("flux", ".pools/.web.yaml", SAME),
        ("argocd", "web.json", SAME),
        ("argocd", ".web.yaml", SAME),
        ("argocd", "web.YAML", GONE),
        ("argocd", "pools/web.yaml", UNSURE),
        ("kubectl", "pools/web.yaml", UNSURE),
        ("helm", "pools/web.json", SAME),
        (None, "web.json", UNSURE),
        (None, "other.yaml", SAME),
    ],
)
def test_a_pool_that_moves_out_of_its_appliers_sight(applier, file, expected):
    write("prod/templates.yaml", TEMPLATES)
    write("prod/web.yaml", [deployment()])
    commit()
    Path("prod/web.yaml").unlink()
    write(f"prod/{file}", json.dumps(deployment()))
    words = ("prod", *([f"--applier={applier}"] if applier else ()))
    assert outcome(*words) == expected
    commit()
    assert outcome(*words) == SAME


@pytest.mark.parametrize("applier", ["flux", "argocd", "kubectl"])
def test_hidden_files_are_read_but_for_other_tools_settings(applier):
    write(".gitignore", ".venv/\n")
    write("prod/.web.yaml", capi())
    commit()
    write("prod/.web.yaml", capi(replicas=1))
    write("prod/.yamllint.yaml", "extends: default\n")
    write("prod/.venv/sample.yaml", capi(name="sample"))
    assert outcome("prod", f"--applier={applier}") == ("shrink", [])


@pytest.mark.parametrize(
    ("folder_name", "patterns", "is_ignored"),
    [
        (".", "web.yaml", True),
        (".", "/web.yaml", False),
        (".", "# web.yaml\n\npools/\r\n", True),
        (".", "/*\n!/clusters/", False),
        (".", "/*\n!/clusters/prod/templates.yaml", True),
        (".", "clusters/**/pools\n!web.yaml", False),
        ("clusters", "prod/pools/*", True),
        ("clusters/prod/pools", "*.yaml", True),
        ("other", "*.yaml", False),
    ],
)
def test_flux_does_not_see_what_a_sourceignore_names(folder_name, patterns, is_ignored):
    write("clusters/prod/templates.yaml", TEMPLATES)
    write("clusters/prod/pools/web.yaml", [deployment()])
    commit()
    write(f"{folder_name}/.sourceignore", patterns)
    assert outcome("clusters/prod", "--applier=flux") == (GONE if is_ignored else SAME)
    assert outcome("clusters/prod") == (UNSURE if is_ignored else SAME)
    assert outcome("clusters/prod", "--applier=argocd") == SAME
    commit()
    assert outcome("clusters/prod", "--applier=flux") == SAME


def test_links_and_what_only_argo_cd_reads():
    write("prod/templates.yaml", TEMPLATES)
    write("prod/web.yaml", [deployment()])
    write("shared/web.yaml", [deployment()])
    commit()
    write("prod/web.yaml", f"# +argocd:skip-file-rendering\n{json.dumps(deployment())}")
    assert (outcome("prod", "--applier=argocd"), outcome("prod")) == (GONE, UNSURE)
    Path("prod/web.yaml").unlink()
    Path("prod/pools").symlink_to("../shared")
    assert outcome("prod") == GONE
    Path("prod/pools").unlink()
    Path("prod/web.yaml").symlink_to("../shared/web.yaml")
    assert (outcome("prod", "--applier=flux"), outcome("prod", "--applier=argocd")) == (GONE, SAME)
    write("prod/more.jsonnet", "[]")
    assert fresh(plans("--base=HEAD", "prod", "--applier=argocd", code=1)[0]) == ["unreadable-file"]
    commit()
    assert outcome("prod", "--applier=argocd") == SAME


@pytest.mark.parametrize(
    ("body", "found"),
    [
        (deployment(), ["not-judged", "fail-on"]),
        (deployment(annotations={f"{FLUX}/prune": "disabled"}), ["moved"]),
        (
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}},
            ["not-judged", "fail-on"],
        ),
        (made("v1", "ConfigMap", "settings"), []),
    ],
)
def test_a_move_between_paths_passes_a_check_only_if_nothing_is_pruned(body, found):
    write("a/rest.yaml", TEMPLATES)
    write("b/rest.yaml", TEMPLATES)
    write("a/moving.yaml", [body])
    commit()
    Path("a/moving.yaml").rename("b/moving.yaml")
    words = ("--base=HEAD", "a", "b", "--applier=flux", "--fail-on=destroy")
    assert fresh(plans(*words, code=int("fail-on" in found))[1]) == found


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


def node_group(size, **metadata):
    spec = {"instanceType": size}
    return {"apiVersion": "example.com/v1", "kind": "NodeGroup", "metadata": metadata, "spec": spec}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([node_group("large")], [node_group("small")]),
        ([node_group("large")], []),
        ([], [node_group("large", generateName="a-")]),
        ([node_group("large", name="a")], [node_group(s, name="a") for s in ("large", "small")]),
    ],
)
def test_machines_with_no_name_of_their_own_are_not_passed(old, new):
    plan = reviewed([KEEPSAKE, *old], [KEEPSAKE, *new], fail_on="destroy")
    assert codes(plan) == {"not-judged", "fail-on"}
    assert not codes(reviewed([KEEPSAKE, *new], [KEEPSAKE, *new], fail_on="destroy"))


def test_an_exact_repeat_and_a_nameless_job_are_passed_over():
    group = node_group("large", name="a")
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "migrate-"}}
    assert not codes(reviewed([group], [group, group, job], fail_on="destroy"))
