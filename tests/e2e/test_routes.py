"""No route deletes in another cluster, past the guard, or without the preflight."""

import pytest

from nodeplan.cluster import guard as policy
from tests.e2e.fleets import GROUP, INFRA, MACHINE_POOL, aks, group, lost, objects, template, uids
from tests.e2e.hazards import namesake, use_context
from tests.support.clusters import ApiError, eventually


@pytest.mark.parametrize("command", ["destroy", "apply"])
def test_a_delete_goes_only_to_the_stacks_own_cluster(project, elsewhere, command):
    use_context(project, elsewhere, "ours")
    project.write(template(), group())
    project.apply()

    spec = project.cluster.get(*GROUP, "hosts", project.namespace)["spec"]
    theirs = namesake(elsewhere, elsewhere.new_namespace(project.namespace), "hosts", spec)
    use_context(project, elsewhere, "theirs")
    project.write("")
    project.nodeplan(command, "--yes", *["--allow-destroy"] * (command == "apply"))
    assert elsewhere.get(*GROUP, "hosts", project.namespace) == theirs
    assert not objects(project)


def denial(project, kind, name):
    path = project.cluster.resource(*kind).path(project.namespace, name)
    try:
        project.cluster.client.request("DELETE", path, dryRun="All")
    except ApiError as refusal:
        return refusal.message
    return None


def annotate(project, kind, name, key, value):
    patch = {"metadata": {"annotations": {key: value}}}
    project.cluster.patch(*kind, name, patch, project.namespace)


def test_the_guard_lets_only_an_apply_with_consent_delete_a_pool(project, guarded):
    fleet = [template(), group(), aks(rotate=True)]
    project.write(*fleet)
    project.apply()
    before = uids(project)
    (pool,) = (name.partition("/")[2] for name in before if name.startswith("MachinePool/"))
    assert "run nodeplan destroy" in eventually(lambda: denial(project, GROUP, "hosts"))
    assert denial(project, MACHINE_POOL, pool) and denial(project, INFRA, pool)

    # An engine with hooks refuses these before the cluster is asked.
    stoppers = (policy.NAME, "nodeplan-gate")
    for run in (
        project.pulumi("destroy", "--yes", "-f", code="failure"),
        project.up("--replace", "**ComputeNodeGroup::*/hosts", code="failure"),
    ):
        assert any(name in run.text for name in stoppers)
    annotate(project, GROUP, "hosts", "nodeplan/released", before["ComputeNodeGroup/hosts"])
    assert not denial(project, GROUP, "hosts")
    project.apply()
    assert uids(project) == before and not lost(project) and denial(project, GROUP, "hosts")

    for key, value in (
        ("clusterctl.cluster.x-k8s.io/delete-for-move", ""),
        ("nodeplan/owner", None),
    ):
        was = project.cluster.get(*GROUP, "hosts", project.namespace)["metadata"]["annotations"]
        annotate(project, GROUP, "hosts", key, value)
        assert not denial(project, GROUP, "hosts")
        annotate(project, GROUP, "hosts", key, was.get(key))

    project.write(template(), group(size=3), aks(rotate=True, vm_size="Standard_D8s_v5"))
    project.configure({"nodeplan:allowDestroy": [f"{project.namespace}/hosts"]})
    project.up()
    project.up()
    assert not uids(project).items() & before.items() - {
        ("ComputeNodeTemplate/n2", before["ComputeNodeTemplate/n2"])
    }
    assert denial(project, GROUP, "hosts")
    assert project.nodeplan("status", "--format=json").json["guard"] is True
    project.nodeplan("destroy", "--yes")
    assert not objects(project)


def test_a_run_whose_preflight_the_sdk_does_not_await_deletes_nothing(project):
    project.write(template(), group())
    project.apply()
    before = uids(project)
    forget = "from pulumi.runtime import settings; settings.SETTINGS.outputs.clear()"
    no_signal = "import asyncio; pulumi.runtime.stack._wait_for_shutdown = lambda: asyncio.sleep(0)"
    for sabotage in ([forget], [forget, no_signal]):
        project.write(template(), group(), *sabotage)
        assert "nodeplan did not finish" in project.up(code="failure").text
        assert uids(project) == before
