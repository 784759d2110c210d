"""Every way in which Pulumi can come to delete a pool, other than by a plan that says so."""

import json
import time

import pytest

from tests.e2e.fleets import GROUP, PROTECT, Code, aks, call, group, lost, template, uids
from tests.support.projects import codes, pool

K8S = "import pulumi_kubernetes as k8s\nfrom nodeplan import PLUGIN_VERSION as V"


@pytest.fixture
def newest(project):
    """An engine with hooks, whichever the other tests run."""
    project.env["NODEPLAN_ENGINE"] = "build"
    return project


def own_namespace(name, aliases=()):
    opts = f"pulumi.ResourceOptions(version=V, aliases=[pulumi.Alias(n) for n in {aliases!r}])"
    space = call("k8s.core.v1.Namespace", name, metadata=Code("{'name': NS}"), opts=Code(opts))
    return K8S, space, template(), group(opts=PROTECT)


def test_renaming_the_programs_namespace_is_the_loss_of_its_pools(project):
    project.write(*own_namespace("old"))
    project.apply()
    before = uids(project)
    project.write(*own_namespace("new"))
    plan = project.plan(code=1)
    assert set(codes(plan, "error")) == {"takes-a-pool", "protected"}
    assert (pool(plan, "hosts")["impact"], pool(plan, "hosts")["after"]["nodes"]) == ("destroy", 0)
    assert "takes-a-pool" in project.pulumi("preview", code="failure").text

    project.write(*own_namespace("aliased", ["old"]))
    project.up()
    project.write(*own_namespace("new"))
    assert "takes-a-pool" in project.up(code="failure").text
    assert "[protected]" in project.nodeplan("forget", "hosts", "--yes", code=1).text
    assert uids(project) == before and not lost(project)


def test_importing_a_family_is_enough_to_run_the_preflight(project):
    (project.root / "__main__.py").write_text(
        f"from nodeplan.gcp import *\nNS = {project.namespace!r}\n{template()}\n{group()}\n"
    )
    said = project.up().text
    assert ("has no hooks" in said) != ("nodeplan-gate" in project.state_file().read_text())
    (project.root / "__main__.py").write_text("import nodeplan.gcp\n")
    assert "needs-consent" in project.up(code="failure").text
    (project.root / "__main__.py").write_text("")
    assert "program-unguarded" in codes(project.plan(code=1), "error")
    assert not lost(project)


def test_a_hook_stops_what_runs_without_a_plan(newest):
    newest.write(aks(), aks("spare"))
    newest.apply()
    before, main = uids(newest), newest.root / "__main__.py"
    replacing = newest.up("--replace", "**:MachinePool::*/batch", code="failure")
    assert "unplanned-deletion" in replacing.text
    newest.pulumi("destroy", "--yes", "--skip-preview", code="failure")
    program = main.read_text()
    main.write_text("")
    newest.up(code="failure")
    assert uids(newest) == before and not lost(newest)

    main.write_text(program)
    newest.write(aks())
    newest.configure({"nodeplan:allowDestroy": [f"{newest.namespace}/spare"]})
    newest.up("--parallel=1")  # The hook needs a thread beside the one that awaits the engine.
    assert len(lost(newest)) == 2
    main.write_text("raise SystemExit(1)")
    newest.nodeplan("destroy", "--yes")
    assert uids(newest) == {}


def test_a_destroy_is_gated_before_each_deletion(newest, guarded):
    own = "k8s.Provider('own', opts=pulumi.ResourceOptions(version=V))"
    after_first = Code(f"pulumi.ResourceOptions(depends_on=[first], provider={own})")
    newest.write(K8S, template(), f"first = {group('first')}", group("second", opts=after_first))
    newest.apply()

    def edit(name, **metadata):
        metadata |= {"name": name, "namespace": newest.namespace}
        body = {"apiVersion": GROUP[0], "kind": GROUP[1], "metadata": metadata}
        newest.cluster.apply(body, manager="someone")

    edit("second", finalizers=["example.com/slow"])
    with newest.start("destroy", "--yes") as destroy:
        second = (*GROUP, "second", newest.namespace)
        while "deletionTimestamp" not in newest.cluster.get(*second)["metadata"]:
            assert destroy.poll() is None, destroy.stdout.read()
            time.sleep(0.2)
        edit("first", annotations={"nodeplan/held": "an incident"})
        edit("second")
        said = destroy.stdout.read()
    assert destroy.returncode == 1 and "[held]" in said and "Traceback" not in said, said
    assert set(uids(newest)) == {"ComputeNodeGroup/first", "ComputeNodeTemplate/n2"}
    edit("first")
    newest.nodeplan("destroy", "--yes")
    assert uids(newest) == {}


def test_removing_a_helm_release_is_the_loss_of_the_pools_in_its_namespace(project):
    chart, inner = project.root / "chart", f"{project.namespace}-inner"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: base, version: 1.0.0}")
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": inner}}
    (chart / "templates/space.yaml").write_text(json.dumps(space))
    plugin = Code("pulumi.ResourceOptions(version=V)")
    release = call(
        "k8s.helm.v3.Release", "base", chart=str(chart), namespace=project.namespace, opts=plugin
    )
    pools = (f"NS = {inner!r}", template(), group())
    project.write(K8S, release)
    project.up()
    project.write(K8S, release, *pools)
    project.up()
    project.write(K8S, *pools)
    assert codes(project.plan(code=1), "error") == ["takes-a-pool"]
    assert "takes-a-pool" in project.up(code="failure").text
    assert "deletionTimestamp" not in project.cluster.get("v1", "Namespace", inner)["metadata"]


def test_a_provider_that_may_skip_or_change_a_write_is_refused(project):
    project.write(template())
    refused = project.up(code="failure", env={"PULUMI_K8S_DELETE_UNREACHABLE": "true"})
    assert "unsafe-provider-setting" in refused.text
    plugin = Code("pulumi.ResourceOptions(version=V)")
    own = call("k8s.Provider", "a", enable_server_side_apply=False, opts=plugin)
    project.write(K8S, template(opts=Code(f"pulumi.ResourceOptions(provider={own})")))
    assert codes(project.plan(code=1), "error") == ["unsafe-provider-setting"]
    assert uids(project) == {}


def test_a_targeted_update_leaves_no_pool_released(project, guarded):
    project.write(template(), group())
    project.apply()
    project.configure({"nodeplan:allowDestroy": [f"{project.namespace}/hosts"]})
    project.write(template(), template("spare"))
    project.up("--target", "**::*/spare")
    live = project.cluster.list(
        "compute.cnrm.cloud.google.com/v1beta1", "ComputeNodeGroup", project.namespace
    )
    assert ["nodeplan/released" in each["metadata"]["annotations"] for each in live] == [False]


def test_a_destroy_that_the_lock_refuses_leaves_no_pool_released(project, guarded):
    project.write(template(), group())
    project.apply()
    locks = project.root / ".nodeplan/state/.pulumi/locks/organization/fleet/dev"
    locks.mkdir(parents=True, exist_ok=True)
    holder = {"pid": 1, "username": "a", "hostname": "other", "timestamp": "2026-01-01T00:00:00Z"}
    (locks / "a.json").write_text(json.dumps(holder))
    assert "locked" in project.nodeplan("destroy", "--yes", code=1).text
    notes = project.cluster.get(*GROUP, "hosts", project.namespace)["metadata"]["annotations"]
    assert "nodeplan/released" not in notes and not lost(project)


def test_a_provider_whose_kubeconfig_is_unknown_in_the_preview(project):
    def program(turn, identifier):
        return (
            K8S,
            f"""
            source = k8s.core.v1.ConfigMap(
                "source{turn}",
                metadata={{"namespace": NS}},
                opts=pulumi.ResourceOptions(version=V),
            )
            west = k8s.Provider(
                "default-west",
                kubeconfig=source.id.apply(lambda _: {str(project.cluster.kubeconfig)!r}),
                cluster_identifier={identifier!r},
                opts=pulumi.ResourceOptions(version=V),
            )
            """,
            aks(
                size=Code("Autoscale(min=2, max=9)"),
                opts=Code("pulumi.ResourceOptions(provider=west)"),
            ),
        )

    project.write(*program(1, "west"))
    project.apply()
    before = uids(project)
    project.write(*program(2, "west"))
    assert [each for each in project.plan()["changes"] if each["address"]] == []
    project.apply()
    project.write(*program(3, None))
    assert "unplanned-deletion" in codes(project.plan(code=1), "error")
    assert uids(project) == before
