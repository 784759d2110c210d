"""Done means ready."""

from tests.e2e import fleets
from tests.e2e.fleets import Code, aks, deployment, group, machine_class, objects, ready, template
from tests.support.projects import actions, codes


def test_a_ready_from_before_the_update_is_not_success(project):
    project.write(aks(), machine_class(), deployment())
    project.apply()

    project.cluster.simulate(project.namespace, stall="*")
    project.write(aks(size=3), machine_class(), deployment(size=3))
    said = project.apply("--timeout=1s", code=1).err
    assert "[timed-out]" in said and "the last thing seen was" in said
    assert ready(project) == {"batch": 2, "web": 2}

    project.cluster.simulate(project.namespace, stall=None, lag=1)
    assert "updated" not in project.apply().err
    assert ready(project) == {"batch": 3, "web": 3}


def test_a_final_failure_ends_the_wait_and_holds_back_removals(project):
    project.write(template(), template("spare"), machine_class(), deployment())
    project.apply()

    project.cluster.simulate(project.namespace, fail="batch", fail_message="Out of quota")
    project.write(template(), aks(), machine_class(), deployment())
    said = project.apply(code=1).err
    assert "[failed]" in said and "Out of quota" in said
    assert "Out of quota" in project.up(code="failure").text
    assert "ComputeNodeTemplate/spare" in objects(project)

    # In an incident, the broken pool and one that was scaled by hand are left alone.
    namespace = project.namespace
    project.cluster.patch(*fleets.DEPLOYMENT, "web", {"spec": {"replicas": 5}}, namespace)
    project.write(template(), group(), aks(size=4), machine_class(), deployment())
    plan = project.plan("--target", f"{namespace}/hosts")
    assert plan["partial"] and actions(plan) == {"ComputeNodeGroup/hosts": "create"}
    project.apply("--target", f"{namespace}/hosts")
    assert "ComputeNodeTemplate/spare" in objects(project)
    project.apply("--exclude", f"{namespace}/batch", "--exclude", "web")
    live = objects(project)
    assert "ComputeNodeTemplate/spare" not in live
    assert live["MachinePool/batch"]["spec"]["replicas"] == 2
    assert ready(project) == {"hosts": 2, "web": 5}

    project.write(template(), group(), aks(), machine_class(), deployment(size=5))
    plan = project.plan()
    assert "unhealthy" in codes(plan, "warning") and "Out of quota" in str(plan["diagnostics"])


def test_depends_on_waits_for_readiness(project):
    project.cluster.simulate(project.namespace, delay=1, delay_for="first")
    after = Code("pulumi.ResourceOptions(depends_on=[first])")
    project.write(f"first = {aks('first')}", aks("second", opts=after))
    project.up()
    history = project.cluster.cloud.ready_history(project.namespace)
    assert all(moment["first"] == 2 for moment in history if moment["second"])
    assert history[-1] == {"first": 2, "second": 2}
