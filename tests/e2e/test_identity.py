"""An object is its group, kind, namespace and name; it has one owner and one cluster."""

import shutil

from tests.e2e import fleets
from tests.e2e.fleets import Code, aks, group, lost, objects, template, uids
from tests.support.projects import Project, codes

PARENT = "team = pulumi.ComponentResource('acme:index:Team', 'team')"
UNDER_PARENT = Code("pulumi.ResourceOptions(parent=team)")


def test_refactoring_never_deletes_an_object(project, apply, tmp_path):
    project.write(
        aks(api_version="v1alpha1", machine_pool_api_version="v1beta1"), template(), group()
    )
    project.configure({"kubernetes:kubeconfig": str(project.cluster.kubeconfig)})
    apply()
    before = uids(project)

    shutil.copy(project.cluster.kubeconfig, tmp_path / "moved")
    project.configure({"kubernetes:kubeconfig": str(tmp_path / "moved")})
    project.write(PARENT, aks(opts=UNDER_PARENT), template(), group(opts=UNDER_PARENT, rotate=True))
    apply()
    assert uids(project) == before

    project.write(aks(), template(), group())
    (project.root / "fleet.yaml").write_text(project.nodeplan("render").out)
    project.write("from_yaml('fleet.yaml')")
    apply()
    assert uids(project) == before and not lost(project)


def test_what_is_not_ours_is_not_taken(project, apply, tmp_path):
    # The same project and stack names, in another project.
    twin = Project(tmp_path / "elsewhere" / "fleet", project.cluster, project.namespace)
    twin.write(template("theirs"))
    twin.apply()
    spec = {"region": "us-central1", "nodeType": "n2-node-80-640"}
    metadata = {"name": "manual", "namespace": project.namespace}
    metadata["annotations"] = {"cnrm.cloud.google.com/project-id": project.namespace}
    api_version, kind = fleets.TEMPLATE
    project.cluster.apply(
        {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    )
    before = uids(project)

    project.write(
        template("theirs", adopt=True),
        template("manual"),
        template("alias", resource_id="theirs"),
        template("fresh"),
    )
    said = apply(refused=True).text
    assert "[owned-by-another-stack]" in said and "[already-exists]" in said
    assert "cloud-name" in said

    project.write(template("manual", adopt=True))
    apply()
    assert uids(project) == before
    owners = {
        each["metadata"]["annotations"]["nodeplan/owner"] for each in objects(project).values()
    }
    assert len(owners) == 2


def test_a_stack_keeps_to_its_cluster_until_it_is_rebound(project, elsewhere):
    project.write(template(), group())
    project.apply()
    at_home = uids(project)

    elsewhere.new_namespace(project.namespace)
    project.env["KUBECONFIG"] = str(elsewhere.kubeconfig)
    assert codes(project.plan(code=1), "error") == ["wrong-cluster"]
    assert "not the stack's cluster" in project.up(code="failure").text
    assert "[not-moved]" in project.nodeplan("rebind", "--yes", code=1).err

    moved = {}
    for name, each in objects(project).items():
        kept = {key: each["metadata"][key] for key in ("name", "namespace", "annotations")}
        copy = {"apiVersion": each["apiVersion"], "kind": each["kind"], "metadata": kept}
        moved[name] = elsewhere.create(copy | {"spec": each["spec"]}, manager="clusterctl")
    project.nodeplan("rebind", "--yes", "--no-wait")
    assert project.plan("--detailed-exitcode")["changes"] == []
    for each in moved.values():
        now = elsewhere.get(
            each["apiVersion"], each["kind"], each["metadata"]["name"], project.namespace
        )
        assert (now["metadata"]["uid"], now["spec"]) == (each["metadata"]["uid"], each["spec"])
    assert uids(project) == at_home and not lost(project)
