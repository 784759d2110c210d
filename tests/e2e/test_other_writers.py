"""Autoscalers are left alone, and people's edits are shown and repaired."""

from tests.e2e import fleets
from tests.e2e.fleets import Code, aks, deployment, group, lost, machine_class, ready, template
from tests.support.clusters import eventually
from tests.support.plans import check_schema
from tests.support.projects import actions

RANGE = Code("Autoscale(min=2, max=9)")


def pools(size, **more):
    return [aks(size=size, **more), machine_class(), deployment(size=size, **more)]


def counts_since(project, mark):
    history = project.cluster.cloud.ready_history(project.namespace, since=mark)
    return {moment[name] for moment in history for name in ("batch", "web")}


def test_the_count_passes_to_the_autoscaler_and_back_without_a_wrong_value(project):
    cluster = project.cluster
    project.write(*pools(4))
    project.apply()

    mark = cluster.cloud.mark()
    project.write(*pools(RANGE))
    project.apply()
    assert counts_since(project, mark) == {4}

    for name in ("batch", "web"):
        cluster.autoscale(project.namespace, name, 6)
    eventually(lambda: ready(project) == {"batch": 6, "web": 6})
    assert project.plan("--detailed-exitcode")["changes"] == []
    project.write(*pools(RANGE, labels={"team": "a"}))
    project.up()
    assert ready(project) == {"batch": 6, "web": 6} and not lost(project)

    mark = cluster.cloud.mark()
    project.write(*pools(5))
    project.apply()
    assert counts_since(project, mark) == {6, 5} and ready(project) == {"batch": 5, "web": 5}


def test_drift_is_shown_apart_from_the_code_and_repaired(project):
    cluster, namespace = project.cluster, project.namespace
    project.write(machine_class(), deployment(), template(), group())
    project.apply()
    assert "No drift" in project.nodeplan("drift").out

    cluster.patch(*fleets.DEPLOYMENT, "web", {"spec": {"replicas": 4}}, namespace, manager="oncall")
    cluster.delete(*fleets.GROUP, "hosts", namespace)
    project.write(machine_class(), deployment(), template(), group(), template("spare"))
    drift = check_schema(project.nodeplan("drift", "--format=json", code=2).json)
    assert actions(drift) == {"MachineDeployment/web": "update", "ComputeNodeGroup/hosts": "create"}
    (field,) = (field for change in drift["changes"] for field in change["fields"])
    assert (field["path"], field["before"], field["managers"]) == ("spec.replicas", 4, ["oncall"])

    # Several fields, which the engine hands to the preflight in an order of its own.
    pace = {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 1}}}}
    cluster.patch(*fleets.DEPLOYMENT, "web", pace, namespace, manager="oncall")
    assert "oncall" in project.apply().out
    assert ready(project) == {"web": 2, "hosts": 2}

    cluster.patch(*fleets.DEPLOYMENT, "web", {"spec": {"replicas": 3}}, namespace, manager="oncall")
    cluster.delete(*fleets.GROUP, "hosts", namespace)
    project.up()
    assert ready(project) == {"web": 2, "hosts": 2}
    project.nodeplan("drift")
