"""An AKS pool rotates to an older version and is imported, beside an autoscaler's deployment."""

from nodeplan.kinds.autoscalers import BOUNDS
from tests.e2e import fleets
from tests.e2e.fleets import RETAIN, aks, deployment, machine_class, ready
from tests.support.clusters import eventually
from tests.support.projects import codes


def test_a_version_rotates_back_an_autoscaler_keeps_its_count_and_import_finds_the_pool(project):
    cluster, namespace = project.cluster, project.namespace

    def write(version, opts=None):
        pool = aks(version=version, rotate=True, rotate_on_version=True, opts=opts)
        project.write(pool, machine_class(), deployment(size=2, labels={"at": version}))

    def versions():
        found = cluster.list(*fleets.MACHINE_POOL, namespace)
        return [each["spec"]["template"]["spec"]["version"] for each in found]

    write("v1.33.2")
    project.apply()
    annotated = {"metadata": {"annotations": dict(zip(BOUNDS[1], ("1", "9"), strict=True))}}
    cluster.patch(*fleets.DEPLOYMENT, "web", annotated, namespace, manager="kubectl-annotate")
    cluster.autoscale(namespace, "web", 4)
    eventually(lambda: ready(project)["web"] == 4)

    write("v1.32.5")
    mark = cluster.cloud.mark()
    project.apply()
    assert versions() == ["v1.32.5"]
    history = cluster.cloud.ready_history(namespace, since=mark)
    assert min(moment.total() for moment in history) == 6

    cluster.autoscale(namespace, "web", 5)
    eventually(lambda: ready(project)["web"] == 5)
    write("v1.32.5", RETAIN)
    project.apply()
    project.write(machine_class(), deployment(size=2))
    project.apply()
    assert ready(project)["web"] == 5

    code = project.nodeplan("import", "--namespace", namespace).out
    assert '"batch",' in code and "rotate=True" in code
    project.write(code, machine_class(), deployment(size=2))
    plan = project.plan()
    assert [(each["action"], each["fields"]) for each in plan["changes"]] == [("adopt", [])] * 3
    assert codes(plan) == ["count-taken"]


def test_autoscaling_goes_off_in_one_apply_and_a_deletion_checks_the_agent_pool(project):
    cluster, namespace = project.cluster, project.namespace
    project.write(aks(size={"min": 2, "max": 5}))
    project.apply()
    project.write(aks(size=3))
    project.apply()
    (embedded,) = cluster.get(*fleets.INFRA, "batch", namespace)["spec"]["resources"]
    assert (ready(project)["batch"], "count" in embedded["spec"]) == (3, False)

    # As the garbage collector leaves it after a foreground deletion.
    agent_pool = embedded["apiVersion"], embedded["kind"], "batch"
    owners = cluster.get(*agent_pool, namespace)["metadata"]["ownerReferences"]
    others = [each for each in owners if each["kind"] == "ManagedCluster"]
    cluster.patch(*agent_pool, {"metadata": {"ownerReferences": others}}, namespace)
    assert "not-deleted" in project.nodeplan("destroy", "--yes", code=1).text
    assert codes(project.plan(code=1), "error") == ["already-exists"]
