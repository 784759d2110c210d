"""What `status`, `forget` and `history` say of a stack that is not at rest."""

import psutil
import pytest

from tests.e2e.fleets import (
    Code,
    aks,
    deployment,
    group,
    lost,
    machine_class,
    objects,
    template,
    uids,
)
from tests.e2e.hazards import is_waiting
from tests.support.projects import Project, actions


@pytest.mark.thorough
def test_status_and_plan_agree_while_a_pool_retires_and_a_machine_is_stuck(project):
    def write(hosts, machines):
        pools = group(size=hosts, rotate=True), deployment(size=machines)
        project.write(template(), machine_class(), *pools)

    write(2, 1)
    project.apply()
    write(3, 1)
    project.apply()
    status = project.nodeplan("status", "--format=json").json
    assert status["capacity"] == project.plan()["capacity"]["before"]
    assert status["capacity"]["nodes"] == 4 and status["guard"] is False

    project.cluster.simulate(project.namespace, delay=600)
    write(3, 2)
    assert "Still under way: MachineDeployment/" in project.apply("--timeout=2s", code=1).text
    status = project.nodeplan("status", "--format=json", "--detailed-exitcode", code=2).json
    (web,) = (each for each in status["components"] if each["name"] == "web")
    assert web["machine_type"] == "c4" and "Machine web-" in web["message"]
    assert " is Pending, and " in web["message"]

    failed, *earlier = project.nodeplan("history", "web", "--format=json").json["applies"]
    assert (failed["result"], failed["pools"][0]["impact"], len(earlier)) == ("failed", "grow", 1)
    assert failed["pools"][0]["result"] == "still under way"


@pytest.mark.thorough
def test_status_lists_the_machines_and_reads_another_stacks_pools(project, tmp_path):
    theirs = Project(tmp_path / "theirs", project.cluster, project.namespace)
    theirs.write(aks())
    theirs.apply()
    project.write(machine_class(), deployment())
    project.apply()
    status = project.nodeplan("status", "--all", "--machines", "--format=json").json
    (batch,) = (each for each in status["others"] if each["namespace"] == project.namespace)
    assert (batch["state"], batch["capacity"]["nodes"]) == ("ready", 2)
    assert [(m["count"], m["version"]) for m in batch["machines"]] == [(2, "v1.33.2")]
    (web,) = (each for each in status["components"] if each["name"] == "web")
    assert web["outdated"] == 0 and len(web["machines"]) == 2
    for machine in web["machines"]:
        assert machine["name"].startswith("web-") and machine["machine_type"] == "c4"
        assert machine["in_service"] and machine["age_seconds"] is not None


def test_forget_releases_a_pool_and_what_only_it_uses(project, tmp_path):
    stays = [template("shared"), group("other", template=Code("shared"))]
    project.write(*stays, template(), group(), group("third", template=Code("shared")))
    project.apply()
    before = uids(project)
    assert "[cannot-ask]" in project.nodeplan("forget", "hosts", code=1).text
    project.nodeplan("forget", "hosts", "--yes")
    project.nodeplan("forget", "third", "--yes")
    free = {
        n
        for n, o in objects(project).items()
        if "nodeplan/owner" not in o["metadata"]["annotations"]
    }
    assert free == {"ComputeNodeGroup/hosts", "ComputeNodeTemplate/n2", "ComputeNodeGroup/third"}

    project.write(*stays)
    assert project.plan()["changes"] == []
    project.up()
    other = Project(tmp_path / "other", project.cluster, project.namespace)
    other.write(template(adopt=True), group(adopt=True))
    assert set(actions(other.plan()).values()) == {"adopt"}
    other.apply()
    assert uids(project) == before and not lost(project)


@pytest.mark.thorough
def test_a_killed_apply_is_in_the_history_and_its_writes_are_no_hand_edits(project):
    def history():
        found = project.nodeplan("history", "--format=json").json["applies"]
        versions = ([(p["result"], p["after"]["version"]) for p in e["pools"]] for e in found)
        return [(each["result"], *pools) for each, pools in zip(found, versions, strict=True)]

    project.write(aks(version="v1.32.6"))
    project.apply()
    project.cluster.simulate(project.namespace, delay=600)
    project.write(aks())
    with project.start("apply", "--yes") as apply:
        assert any(map(is_waiting, apply.stdout))
        ours = psutil.Process(apply.pid)
        family = [*ours.children(recursive=True), ours]
        for each in family:
            each.kill()
    psutil.wait_procs(family, timeout=1)
    project.cluster.simulate(project.namespace, delay=None)
    first = ("succeeded", ("done", "v1.32.6"))
    assert history() == [("unfinished", ("written", "v1.33.2")), first]
    assert "[state-incomplete]" in project.nodeplan("drift").text

    project.apply()
    assert history()[1:] == [("killed", ("written", "v1.33.2")), first]
