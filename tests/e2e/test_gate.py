"""The world moves on during a wait, and each destructive step is judged when it is taken."""

from nodeplan_cli import rbac
from tests.e2e import fleets
from tests.e2e.fleets import Code, aks, group, lost, ready, template, uids
from tests.e2e.hazards import fewest, pools, scale, stalled, take_over
from tests.support.clusters import eventually
from tests.support.projects import codes

D8 = "Standard_D8s_v5"


def autoscaled(low, **changes):
    return aks(size=Code(f"Autoscale(min={low}, max=20)"), rotate=True, **changes)


def test_an_idle_pool_that_the_autoscaler_grows_meanwhile_is_taken_over_and_drained(project):
    project.configure({"nodeplan:maxCapacityLoss": 10})
    project.write(autoscaled(0))
    project.apply()
    (old,) = pools(project)
    project.write(autoscaled(0, vm_size=D8))
    with stalled(project, D8) as said:
        scale(project, old, 8)
        mark = project.cluster.cloud.mark()
    assert "to 8 nodes (was 0), with 8 replaced." in "".join(said)
    (new,) = pools(project)
    assert new != old and ready(project) == {new: 8} and fewest(project, mark) >= 8
    assert [entry.drained for entry in lost(project)] == [True] * 8
    assert project.plan("--detailed-exitcode")["changes"] == []


def test_a_rotation_grows_its_successor_first_forwards_and_back(project):
    project.configure({"nodeplan:maxCapacityLoss": 50})
    project.write(autoscaled(2))
    project.apply()
    (old,) = pools(project)
    project.write(autoscaled(2, vm_size=D8))
    project.apply("--no-wait")
    eventually(lambda: sum(ready(project).values()) == 4)
    scale(project, old, 15)
    mark = project.cluster.cloud.mark()
    assert "One more `pulumi up`" in project.up().text
    assert old in pools(project) and sorted(ready(project).values()) == [15]

    project.write(autoscaled(2))
    project.apply()
    assert ready(project) == {old: 15} and list(pools(project)) == [old]
    assert fewest(project, mark) >= 15 and all(entry.drained for entry in lost(project))


def test_a_namesake_that_another_stack_makes_meanwhile_is_not_deleted(project):
    project.write(template(), group())
    project.apply()
    project.write(template(), aks())
    with stalled(project, "batch", "apply", "--yes", "--allow-destroy", code=1) as said:
        theirs = take_over(project, "hosts")
    assert "not-as-planned" in "".join(said)
    project.apply()
    assert uids(project)["ComputeNodeGroup/hosts"] == theirs["metadata"]["uid"]


def test_nothing_is_deleted_that_cannot_be_created_again_or_is_marked_protected(project, tmp_path):
    project.write(template(), group())
    project.apply()
    before, unprotected = uids(project), project.state_file().read_bytes()
    project.configure({"nodeplan:allowDestroy": [f"{project.namespace}/hosts"]})

    project.write(template(), group(size=3, annotations={"note": Code("'x' * 300_000")}))
    assert "rejected" in codes(project.plan(code=1), "error")
    assert "could not be created again" in project.up(code="failure").text

    project.write(template(), group(size=3))
    rules = rbac.make_apply_role()["rules"]
    rules = [rule | {"verbs": [v for v in rule["verbs"] if v != "create"]} for rule in rules]
    limited = {"KUBECONFIG": str(project.cluster.restricted_kubeconfig(tmp_path / "kube", rules))}
    assert "cannot create" in project.nodeplan("apply", "--yes", env=limited, code=1).text

    project.write(template(), group(opts=fleets.PROTECT))
    project.apply()
    project.state_file().write_bytes(unprotected)
    assert "[protected]" in project.nodeplan("destroy", "--yes", code=1).text
    assert uids(project) == before and not lost(project)
