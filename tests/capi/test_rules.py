"""What is refused before the apply."""

import pulumi
import pytest

from nodeplan import Autoscale
from nodeplan.capi import MachineDeployment, Template
from nodeplan.testing import declare
from tests.capi.workers import AWS, KUBEADM, USUAL, cluster, made, plan, said, thing, workers

SKIP = "machineset.cluster.x-k8s.io/skip-preflight-checks"


def taint(key):
    return {"key": key, "effect": "NoSchedule", "propagation": "Always"}


def errors(program):
    return [each.code for each in declare(program).errors]


@pytest.mark.parametrize("api_version", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({"bootstrap": None}, "capi-refused"),
        ({"max_surge": 0}, "capi-refused"),
        ({"max_surge": "1"}, "deployment-invalid-pace"),
        ({"remediation_max_in_flight": "many"}, "deployment-invalid-pace"),
        ({"machine_naming_template": "{{ .machineSet.name }}"}, "capi-refused"),
        ({"taints": [taint("node.kubernetes.io/unreachable")]}, "capi-refused"),
        ({"taints": [taint("a"), taint("a")]}, "capi-refused"),
        ({"annotations": {SKIP: "Everything"}}, "capi-refused"),
        ({"extra": {"spec.template.spec.clusterName": "other"}}, "capi-refused"),
        ({"version": "v1.33"}, "invalid-value"),
        ({"size": Autoscale(min=3, max=2)}, "deployment-autoscale-range"),
        ({"infrastructure": KUBEADM | {"name": "work"}}, "capi-wrong-template"),
        ({"template_metadata": {"labels": {"a": "b c"}}}, "invalid-label"),
        (
            {"selector": {"match_expressions": [{"key": "a", "operator": "In", "values": ["b"]}]}},
            "deployment-selector-mismatch",
        ),
        (
            {"selector": {"match_expressions": [{"key": "a", "operator": "DoesNotExist"}]}},
            "capi-unusable-selector",
        ),
        ({"max_surge": "0%"}, None),
        (
            {"version": "1.33.2+rke2r1", "taints": [taint("node.kubernetes.io/out-of-service")]},
            None,
        ),
        ({"bootstrap": None, "bootstrap_secret": ""}, None),
    ],
    ids=str,
)
def test_what_the_webhook_refuses_is_refused_offline(api_version, args, code):
    assert errors(workers(api_version=api_version, **args)) == ([code] if code else [])


def test_a_name_must_fit_a_label():
    named = {"infrastructure": AWS | {"name": "a"}, "bootstrap_secret": "boot"}
    assert "capi-refused" in errors(lambda: MachineDeployment("a" * 64, **USUAL, **named))


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        (lambda: {"kind": "AWSMachine"}, "Correct"),
        (lambda: {"api_version": "v1beta2"}, "Correct"),
        (lambda: {"kind": pulumi.Output.from_input(AWS["kind"])}, "Correct"),
        (lambda: {"kind": "MetalMachineTemplate"}, "nodeplan.sidero.MetalMachineTemplate"),
    ],
)
def test_a_templates_identity_is_checked(change, fix):
    found = declare(lambda: Template("a", **AWS | change(), spec={})).errors
    assert any(each.code == "invalid-value" and fix in each.fix for each in found), found


def test_a_template_may_be_of_any_group():
    args = {"kind": "RKEBootstrapTemplate", "api_version": "rke.example.com/v1", "spec": {"a": 1}}
    declared = declare(lambda: Template("a", **args))
    assert not declared.diagnostics
    assert declared.find(args["kind"])["spec"] == {"template": {"spec": {"a": 1}}}


def test_a_template_in_another_namespace_is_refused():
    def program():
        template = Template("a", namespace="other", **AWS, spec={})
        MachineDeployment("a", **USUAL, infrastructure=template, bootstrap_secret="boot")

    assert errors(program) == ["capi-wrong-template"]


def test_a_named_template_must_exist():
    there = thing(AWS["kind"], "there", AWS["api_version"], spec={})
    for name, codes in (("there", []), ("gone", ["capi-template-missing"])):
        assert said(plan(None, workers(infrastructure=AWS | {"name": name}), there)) == codes


@pytest.mark.parametrize("change", [{"cluster": "neu"}, {"selector": {"match_labels": {"a": "b"}}}])
def test_the_cluster_and_the_selector_are_fixed(change):
    assert said(plan(workers(), workers(**change))) == ["capi-identity-changed"]


@pytest.mark.parametrize(
    ("version", "args", "is_refused"),
    [
        ("v1.33.9", {}, False),
        ("v1.34.0", {"bootstrap": None, "bootstrap_secret": "boot"}, True),
        ("v1.30.0", {"bootstrap": None, "bootstrap_secret": "boot"}, False),
        ("v1.29.0", {"bootstrap": None, "bootstrap_secret": "boot"}, True),
        ("v1.32.0", {}, True),
        ("v1.32.0", {"annotations": {SKIP: "KubeadmVersionSkew"}}, False),
        ("v1.34.0", {"annotations": {SKIP: "KubeadmVersionSkew"}}, True),
        ("v1.34.0", {"annotations": {SKIP: "All"}}, False),
    ],
)
def test_the_version_must_suit_the_control_plane(version, args, is_refused):
    result = plan(None, workers(version=version, **args), *cluster("v1.33.2"))
    assert said(result) == ["capi-version-skew"] * is_refused


def test_a_pool_that_the_control_plane_has_left_behind_is_refused_only_if_it_needs_machines():
    live = cluster("v1.34.1")
    assert said(plan(workers(), workers(size=3), *live)) == ["capi-version-behind"]
    assert said(plan(workers(), workers(size=5), *live)) == ["capi-version-skew"]
    assert said(plan(workers(), workers(version="v1.34.1"), *live)) == []


def test_a_topologys_deployment_is_changed_in_its_cluster():
    marks = {"owned": "", "deployment-name": "md-0"}
    labels = {f"topology.cluster.x-k8s.io/{name}": value for name, value in marks.items()}
    live = made(workers()).set("metadata.labels", labels)
    found = [d for d in plan(None, workers(adopt=True), live).diagnostics if "topology" in d.code]
    assert "md-0 of spec.topology.workers.machineDeployments in Cluster weu" in found[0].detail


class TestPauses:
    def test_a_paused_pool_scales_and_does_not_roll(self):
        assert said(plan(workers(), workers(paused=True, size=5))) == []
        assert said(plan(workers(), workers("m5.xlarge", paused=True))) == ["deployment-paused"]
        assert said(plan(None, workers(paused=True))) == ["deployment-created-paused"]

    def test_a_pause_by_someone_else_counts_until_the_program_ends_it(self):
        live = thing("MachineDeployment", "work", spec={"paused": True})
        assert said(plan(workers(), workers("m5.xlarge"), live)) == ["deployment-paused"]
        assert said(plan(workers(), workers("m5.xlarge", paused=False), live)) == []

    @pytest.mark.parametrize(
        "live",
        [
            cluster(paused=True),
            [thing("MachineDeployment", "work").annotated({"cluster.x-k8s.io/paused": ""})],
        ],
        ids=["Cluster", "annotation"],
    )
    def test_nothing_changes_while_the_controller_looks_away(self, live):
        assert said(plan(workers(), workers(), *live)) == []
        assert said(plan(workers(), workers(size=5), *live)) == ["deployment-paused"]
        assert "deployment-paused" in said(plan(workers(), lambda: None, *live))


def test_with_no_cluster_a_template_that_is_not_declared_is_only_a_warning():
    declared = declare(workers(infrastructure=AWS | {"name": "theirs"}))
    (found,) = (each for each in declared.diagnostics if each.code == "capi-template-undeclared")
    assert not declared.errors and "AWSMachineTemplate/default/theirs" in found.detail


def test_a_deployment_of_a_cluster_that_does_not_exist_is_reported():
    assert "capi-unknown-cluster" not in said(plan(None, workers(), *cluster()))
    assert "capi-unknown-cluster" in said(plan(None, workers(cluster="neu"), *cluster()))


def test_a_template_that_a_cluster_class_has_taken_is_not_changed():
    template = made(workers(), "AWSMachineTemplate")
    taken = template.set("metadata.labels", {"topology.cluster.x-k8s.io/owned": ""})
    assert "capi-topology-owned" in said(plan(workers(), workers("m5.xlarge"), taken))
