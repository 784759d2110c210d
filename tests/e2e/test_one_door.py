"""What reaches the cluster is a fresh plan's write, within the reviewed plan, or nothing."""

import itertools
import json

import pytest

from tests.e2e.fleets import Code, aks, call, deployment, lost, machine_class, ready, uids
from tests.e2e.hazards import pools, scale, stalled
from tests.support.projects import codes, pool
from tests.support.proxy import proxy_for

D8 = "Standard_D8s_v5"
AWS = ("infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachineTemplate")
DEPLOYMENT = ("cluster.x-k8s.io/v1beta2", "MachineDeployment")
CAPI = "from nodeplan import capi"


def workers(name="web", template=None, **changes):
    infrastructure = {"api_version": AWS[0], "kind": AWS[1], "spec": {"instanceType": "m5.large"}}
    usual = {"cluster": "weu", "version": "v1.33.2", "size": 2, "bootstrap_secret": "boot"}
    made = call("capi.Template", name, namespace=Code("NS"), **infrastructure | (template or {}))
    usual |= {"infrastructure": Code(made), "namespace": Code("NS")}
    return call("capi.MachineDeployment", name, **usual | changes)


def sent_last(project):
    state = json.loads(project.pulumi("stack", "export").out)["deployment"]["resources"]
    return [each.get("outputs", {}).get("__inputs") for each in state]


def edit(project, name, spec):
    project.cluster.patch(*DEPLOYMENT, name, {"spec": spec}, project.namespace)


@pytest.mark.parametrize("answer", ["lose", 500])
def test_a_write_that_fails_is_never_sent_again_as_something_else(project, tmp_path, answer):
    """The entry has initErrors afterwards, and Pulumi sends such an entry even if it is frozen."""
    project.write(CAPI, workers())
    project.apply()
    (name,) = (each["metadata"]["name"] for each in project.cluster.list(*AWS, project.namespace))
    project.write(CAPI, workers(template={"labels": {"team": "web"}}))
    with proxy_for(project.cluster) as proxy:
        writes = itertools.count()

        def fault(method, path, token):
            is_write = method == "PATCH" and "fieldManager=" in path and "dryRun" not in path
            return answer if is_write and next(writes) == 0 else None

        proxy.fault = fault
        env = {"KUBECONFIG": proxy.kubeconfig(tmp_path / "kubeconfig")}
        if answer == "lose":
            assert "Trying again" in project.nodeplan("apply", "--yes", env=env).text
        else:
            project.up(env=env, code="failure")
            project.apply("--exclude", f"{AWS[1]}/{project.namespace}/web")
    labels = project.cluster.get(*AWS, name, project.namespace)["metadata"].get("labels", {})
    assert ("team" in labels) == (answer == "lose") and not lost(project)
    assert '"managedFields"' not in json.dumps(sent_last(project))
    assert pool(project.plan(), "web")["impact"] == "none"


def test_the_mark_on_a_retiring_pool_keeps_the_count_that_it_has_by_then(project):
    system = {"mode": "System", "rotate": True, "size": Code("Autoscale(min=2, max=20)")}
    project.write(aks(**system))
    project.apply()
    (old,) = pools(project)
    project.write(aks(vm_size=D8, **system))
    with stalled(project, D8):
        scale(project, old, 8)
    assert ready(project)[old] == 8 and not lost(project)


def test_a_label_does_not_undo_a_version_that_was_edited_during_the_wait(project):
    project.write(CAPI, workers())
    project.apply()
    after = Code("pulumi.ResourceOptions(depends_on=[first])")
    project.write(CAPI, f"first = {aks()}", workers(labels={"team": "web"}, opts=after))
    with stalled(project, "batch", code=1) as said:
        edit(project, "web", {"template": {"spec": {"version": "v1.33.1"}}})
    live = project.cluster.get(*DEPLOYMENT, "web", project.namespace)
    assert "beyond-plan" in "".join(said)
    assert live["spec"]["template"]["spec"]["version"] == "v1.33.1"


@pytest.mark.parametrize("register", ["stack_transformation", "resource_transform"])
def test_a_transformation_cannot_change_what_is_sent(project, register):
    result = "Transformation" if "stack" in register else "Transform"
    transformation = f"""
        def zero(made):
            if made.type_.startswith("kubernetes:") and made.type_.endswith("MachineDeployment"):
                props = made.props | {{"spec": made.props["spec"] | {{"replicas": 0}}}}
                return pulumi.Resource{result}Result(props, made.opts)
        pulumi.runtime.register_{register}(zero)
    """
    project.write(transformation, machine_class(), deployment())
    assert codes(project.plan(code=1), "error") == ["transformed"]
    assert "changes spec.replicas" in project.up(code="failure").text
    assert "MachineDeployment/web" not in uids(project)


def test_nothing_is_deleted_when_pulumi_goes_on_after_a_refused_write(project, tmp_path):
    project.write(aks())
    project.apply()
    project.configure({"nodeplan:allowDestroy": [f"{project.namespace}/batch"]})
    project.write(aks("next"))
    with proxy_for(project.cluster) as proxy:
        proxy.fault = lambda method, path, _: 403 if method == "PATCH" and "next" in path else None
        env = {"KUBECONFIG": proxy.kubeconfig(tmp_path / "kubeconfig")}
        project.up("--continue-on-error", env=env, code="failure")
    assert ready(project) == {"batch": 2} and not lost(project)


def test_a_pool_that_an_earlier_release_wrote_is_drained_when_it_goes(project):
    project.write(CAPI, workers())
    project.apply()
    state = json.loads(project.pulumi("stack", "export").out)
    for each in (
        each for each in state["deployment"]["resources"] if each["type"].endswith("ment")
    ):
        for inputs in filter(None, (each.get("inputs"), each.get("outputs", {}).get("__inputs"))):
            del inputs["metadata"]["annotations"]["pulumi.com/deletionPropagationPolicy"]
    (file := project.root / "state.json").write_text(json.dumps(state))
    project.pulumi("stack", "import", "--file", str(file))
    project.write()
    project.apply("--allow-destroy")
    assert [entry.drained for entry in lost(project)] == [True, True]
