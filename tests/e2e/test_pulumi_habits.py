"""What people do to any Pulumi stack must not cost this one a machine."""

import shutil

from tests.e2e import fleets
from tests.e2e.fleets import RETAIN, Code, aks, group, lost, objects, ready, template, uids
from tests.support.clusters import eventually
from tests.support.projects import actions, codes

EXPLICIT = Code("pulumi.ResourceOptions(provider=management)")


def provider(name="management", aliases=(), **settings):
    return f"""
        import pulumi_kubernetes as k8s
        plugin = pulumi.ResourceOptions(version="4.25.0", aliases={list(aliases)})
        management = k8s.Provider({name!r}, opts=plugin, **{settings})
    """


def test_a_refresh_changes_no_plan(project):
    scaled = aks(size=Code("Autoscale(min=1, max=5)"))
    project.write(template(), group(), scaled)
    project.apply()
    before = uids(project)
    project.cluster.autoscale(project.namespace, "batch", 3)
    eventually(lambda: ready(project)["batch"] == 3)

    project.pulumi("refresh", "--yes", "--skip-preview")
    assert project.plan("--detailed-exitcode")["changes"] == []
    project.write(template(), group(labels={"team": "a"}), scaled)
    project.up("--refresh")
    assert project.plan("--detailed-exitcode")["changes"] == []
    assert uids(project) == before and ready(project) == {"batch": 3, "hosts": 2}


def test_protect_stops_a_replacement_that_is_asked_of_the_engine(project):
    project.write(aks(opts=fleets.PROTECT))
    project.up()
    before = uids(project)

    types = "nodeplan:azure:AzureASOManagedMachinePool$kubernetes:{}:{}".format(
        *fleets.MACHINE_POOL
    )
    urn = f"urn:pulumi:dev::fleet::{types}::{project.namespace}/batch"
    assert "marked for protection" in project.up("--replace", urn, code="failure").text
    assert uids(project) == before and not lost(project)


def test_an_object_changes_provider_only_by_forget_and_adopt(project):
    project.write(template())
    project.apply()
    before = uids(project)

    management = provider(kubeconfig=str(project.cluster.kubeconfig))
    project.write(management, template(opts=EXPLICIT))
    assert codes(project.plan(code=1), "error") == ["provider-replaced"]
    assert "[provider-replaced]" in project.up(code="failure").text

    for program in ([template(opts=RETAIN)], [], [template(opts=EXPLICIT, adopt=True)]):
        project.write(management, *program)
        project.apply()
    assert project.plan("--detailed-exitcode")["changes"] == []

    project.write(template())
    assert "[provider-replaced]" in project.up(code="failure").text
    assert uids(project) == before


def test_a_provider_may_be_renamed_and_edited_but_not_replaced(project, tmp_path):
    settings = {"kubeconfig": str(project.cluster.kubeconfig), "cluster_identifier": "first"}
    project.write(provider(**settings), template(opts=EXPLICIT))
    project.up()
    before = uids(project)

    def declare(alias=True, **changes):
        settings.update(changes)
        aliases = [Code("pulumi.Alias(name='management')")] if alias else []
        project.write(provider("renamed", aliases, **settings), template(opts=EXPLICIT))

    declare(alias=False)
    assert codes(project.plan(code=1), "error") == ["provider-replaced"]
    declare(kubeconfig=str(shutil.copy(project.cluster.kubeconfig, tmp_path / "moved")))
    project.pulumi("up", "--yes")

    # With no preview, the provider is replaced in the state before the preflight begins.
    for identifier in ("second", "second", "first"):
        declare(cluster_identifier=identifier)
        assert "[provider-replaced]" in project.up(code="failure").text
    urn = f"urn:pulumi:dev::fleet::nodeplan:gcp:ComputeNodeTemplate::{project.namespace}/n2@renamed"
    project.pulumi("state", "delete", "--yes", "--target-dependents", urn)
    project.up()
    assert uids(project) == before and project.plan("--detailed-exitcode")["changes"] == []


def test_the_default_providers_identifier_must_not_change(project):
    project.write(template())
    project.apply()
    before = uids(project)
    project.configure({"kubernetes:clusterIdentifier": "another"})
    assert codes(project.plan(code=1), "error") == ["provider-replaced"]
    assert "[provider-replaced]" in project.up(code="failure").text
    assert uids(project) == before


def test_a_plain_custom_resource_becomes_a_component(project):
    api_version, kind = fleets.TEMPLATE
    annotations = {"cnrm.cloud.google.com/project-id": project.namespace}
    inputs = {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": "n2", "namespace": project.namespace, "annotations": annotations},
        "spec": {"region": "us-central1", "nodeType": "n2-node-80-640"},
    }
    plugin = "pulumi.ResourceOptions(version='4.25.0')"
    project.write(
        f"pulumi.CustomResource('kubernetes:{api_version}:{kind}', 'old', {inputs}, {plugin})"
    )
    project.up()
    before = uids(project)

    management = provider(kubeconfig=str(project.cluster.kubeconfig))
    project.write(management, template(adopt=True, opts=EXPLICIT))
    assert "[provider-replaced]" in project.pulumi("up", "--yes", code="failure").text

    project.write(template(adopt=True))
    assert actions(project.plan()) == {"ComputeNodeTemplate/n2": "adopt"}
    project.apply()
    assert uids(project) == before and project.plan("--detailed-exitcode")["changes"] == []


def test_a_rotation_that_is_not_awaited_keeps_the_old_pool(project):
    project.write(aks(rotate=True))
    project.apply()
    before = uids(project)

    project.write(aks(vm_size="Standard_D8s_v5", rotate=True))
    project.apply("--no-wait")
    assert before.items() < uids(project).items() and not lost(project)
    assert "batch" in project.nodeplan("status", "--format=markdown").out

    project.apply()
    assert len(objects(project)) == 2 and all(entry.drained for entry in lost(project))
