import pytest

from nodeplan import Autoscale
from nodeplan.model.manifest import UNKNOWN
from tests.gcp.hosts import CNRM, MIGRATE, annotated, built, group, shared_with, template, verdict

POLICY, REF = "spec.autoscalingPolicy", "spec.nodeTemplateRef"
PROJECTS, START = "spec.shareSettings.projectMap", "spec.maintenanceWindow.startTime"
IN_REGION = "regions/us-central1/nodeTemplates/n2"
MINIMAL = {"server_binding": {"type": "RESTART_NODE_ON_MINIMAL_SERVERS"}}
OVERCOMMIT = {"cpu_overcommit_type": "ENABLED"}
RANGE = Autoscale(min=2, max=5)


def scaled(start=2, **policy):
    return {"size": None, "initial_size": start, "autoscaling_policy": policy}


def window(time):
    return {"maintenance_window": {"start_time": time}}


def flexible(**bounds):
    return {"node_type": None, "node_type_flexibility": bounds}


def one_project(key, value):
    entry = {"id_ref": key, "project_id_ref": value}
    return {"share_settings": {"share_type": "SPECIFIC_PROJECTS", "project_map": [entry]}}


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, None),
        ({"name": "1st"}, "error gcp-invalid-name metadata.name"),
        ({"name": "a.b"}, "error gcp-invalid-name metadata.name"),
        ({"name": "a" * 64}, "error gcp-invalid-name metadata.name"),
        ({"name": "a" * 63}, None),
        ({"name": "1.st", "resource_id": "first"}, None),
        ({"resource_id": "First"}, "error gcp-invalid-name spec.resourceID"),
        ({"zone": "europe-west1-b"}, "error gcp-zone-outside-region spec.zone"),
        ({"zone": "us-central12-a"}, "error gcp-zone-outside-region spec.zone"),
        ({"zone": "iowa", "template": {"external": "x"}}, "warning gcp-odd-location spec.zone"),
        ({"size": 0}, None),
        ({"size": 100}, None),
        ({"size": 101}, "error invalid-value size"),
        ({"size": -1}, "error invalid-value size"),
        ({"size": None}, "warning gcp-no-size spec.size"),
        ({"initial_size": 2}, "warning gcp-size-pinned spec.size"),
        (
            {"autoscaling_policy": {"mode": "ON", "max_nodes": 3}},
            "warning gcp-size-pinned spec.size",
        ),
        (scaled(mode="OFF"), None),
        (scaled(mode="ON", min_nodes=3, max_nodes=3), None),
        (scaled(max_nodes=3), f"error gcp-invalid-autoscaling {POLICY}.mode"),
        (scaled(mode="ON"), f"error gcp-invalid-autoscaling {POLICY}.maxNodes"),
        (scaled(mode="ONLY_SCALE_OUT"), f"error gcp-invalid-autoscaling {POLICY}.maxNodes"),
        (scaled(mode="ON", max_nodes=101), "error invalid-value autoscaling_policy.max_nodes"),
        (scaled(mode=True), "error wrong-type autoscaling_policy.mode"),
        (scaled(4, mode="ON", max_nodes=3), f"warning gcp-starts-above-maximum {POLICY}.maxNodes"),
        ({"size": Autoscale(min=3, max=2)}, f"error gcp-invalid-autoscaling {POLICY}.maxNodes"),
        (
            {"size": RANGE, "autoscaling_policy": {"max_nodes": 9}},
            "error gcp-conflicting-arguments autoscaling_policy.max_nodes",
        ),
        (
            {"size": RANGE, "autoscaling_policy": {"mode": "OFF"}},
            "error gcp-conflicting-arguments autoscaling_policy.mode",
        ),
        (
            {"project": "a", **annotated("project-id", "b")},
            "error gcp-conflicting-arguments project",
        ),
        (
            {"keep_cloud_resource": False, **annotated("deletion-policy", "abandon")},
            "error gcp-conflicting-arguments keep_cloud_resource",
        ),
        ({"maintenance_policy": MIGRATE}, None),
        ({"maintenance_policy": MIGRATE, "size": 1}, "error gcp-maintenance-conflict spec.size"),
        (
            {"maintenance_policy": MIGRATE, **window("04:00")},
            "error gcp-maintenance-conflict spec.maintenanceWindow",
        ),
        (
            {"maintenance_policy": MIGRATE, **scaled(mode="ON", max_nodes=3)},
            f"error gcp-maintenance-conflict {POLICY}.mode",
        ),
        (
            {"maintenance_policy": MIGRATE, "size": Autoscale(min=1, max=3)},
            "error gcp-maintenance-conflict spec.initialSize",
        ),
        ({"maintenance_policy": MIGRATE, "size": RANGE, "initial_size": 0}, None),
        *((window(f"{hour:02}:00"), None) for hour in range(0, 24, 4)),
        (window("13:00"), f"error gcp-invalid-start-time {START}"),
        (window("13:00-5"), f"warning gcp-start-time-offset {START}"),
        (window(720), "error wrong-type maintenance_window.start_time"),
        (shared_with("a", "b"), None),
        (shared_with(), f"error gcp-invalid-sharing {PROJECTS}"),
        (shared_with("a", share_type="ORGANIZATION"), f"error gcp-invalid-sharing {PROJECTS}"),
        (shared_with(*map(str, range(100))), None),
        (shared_with(*map(str, range(101))), f"error gcp-invalid-sharing {PROJECTS}"),
        (one_project({"name": "a"}, {"external": "b"}), None),
        (one_project({"name": "a"}, {"name": "b"}), f"error gcp-invalid-sharing {PROJECTS}[0]"),
        (one_project({}, {"name": "b"}), f"error gcp-invalid-reference {PROJECTS}[0].idRef"),
        ({"template": {"name": "n2", "external": "n2"}}, f"error gcp-invalid-reference {REF}"),
        ({"template": {"namespace": "fleet"}}, f"error gcp-invalid-reference {REF}"),
        ({"template": ""}, f"error gcp-invalid-reference {REF}"),
        ({"template": {"name": "n2", "kind": "X"}}, "error unknown-field template.kind"),
        ({"template": "elsewhere"}, f"warning gcp-undeclared-template {REF}.name"),
        ({"template": f"projects/p/{IN_REGION}"}, None),
        ({"template": f"https://www.googleapis.com/compute/v1/projects/p/{IN_REGION}"}, None),
        ({"template": IN_REGION}, f"warning gcp-odd-template-path {REF}.external"),
        ({"template": "fleet/n2"}, f"warning gcp-odd-template-path {REF}.external"),
        (
            {"template": f"projects/p/{IN_REGION}", "zone": "us-east1-b"},
            "error gcp-zone-outside-region spec.zone",
        ),
        ({"labels": {"Team": "A"}}, None),
    ],
)
def test_groups(args, expected):
    assert verdict(template(), group(**args)) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"region": "us-central1-a"}, "warning gcp-odd-location spec.region"),
        ({"region": None}, "error missing-field region"),
        ({"node_type": None}, "error gcp-node-type-choice spec.nodeType"),
        ({"node_type_flexibility": {"cpus": "96"}}, "error gcp-node-type-choice spec.nodeType"),
        (flexible(memory="any"), None),
        (flexible(), "error gcp-node-type-choice spec.nodeTypeFlexibility"),
        (flexible(cpus=96), "error wrong-type node_type_flexibility.cpus"),
        (flexible(memory="64GB"), "error invalid-value node_type_flexibility.memory"),
        (
            flexible(cpus="96", local_ssd="1"),
            "warning gcp-ignored-setting spec.nodeTypeFlexibility.localSsd",
        ),
        ({"node_type": "z9-node-1-2"}, None),
        ({"node_type": "n2-standard-8"}, "warning gcp-odd-node-type spec.nodeType"),
        ({"node_type": "e2-node-32-128"}, "error gcp-no-sole-tenancy spec.nodeType"),
        ({"node_type": "a4-highgpu-node-224-3968"}, "error gcp-no-sole-tenancy spec.nodeType"),
        (OVERCOMMIT, None),
        (
            {"node_type": "c2-node-60-240", **OVERCOMMIT},
            "error gcp-no-overcommit spec.cpuOvercommitType",
        ),
        (
            {"node_type": "n4a-node-96-624", **OVERCOMMIT},
            "warning gcp-doubtful-overcommit spec.cpuOvercommitType",
        ),
        (
            {"server_binding": {"type": "RESTART_NODE_ON_MINIMAL_SERVER"}},
            "error invalid-value server_binding.type",
        ),
        ({"labels": {"workload": "db", "example.com/Team": "A"}}, None),
        ({"labels": {"team": "A"}}, "warning gcp-odd-affinity-label metadata.labels.team"),
        (
            {"labels": {"team": "a"}, "annotations": {f"alpha.{CNRM}/reconciler": "direct"}},
            "warning gcp-ignored-setting metadata.labels.team",
        ),
    ],
)
def test_templates(args, expected):
    assert verdict(template(**args)) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        (f"{CNRM}/deletion-policy", "abandon", None),
        (f"{CNRM}/deletion-policy", "Abandon", "warning gcp-not-abandoned"),
        (f"{CNRM}/state-into-spec", "absent", None),
        (f"{CNRM}/state-into-spec", "merge", "warning gcp-state-merged"),
        (f"{CNRM}/state-into-spec", "none", "error gcp-invalid-annotation"),
        (f"{CNRM}/management-conflict-prevention-policy", "none", None),
        (
            f"{CNRM}/management-conflict-prevention-policy",
            "resource",
            "error gcp-invalid-annotation",
        ),
        (f"{CNRM}/reconcile-interval-in-seconds", "0", None),
        (f"{CNRM}/reconcile-interval-in-seconds", "-1", "error gcp-invalid-annotation"),
        (f"{CNRM}/reconcile-interval-in-seconds", str(2**31), "error gcp-invalid-annotation"),
        (f"alpha.{CNRM}/reconciler", "direct", "warning gcp-ignored-setting"),
    ],
)
def test_annotations(name, value, expected):
    found = verdict(template(), group(annotations={name: value}))
    assert found == ([f'{expected} metadata.annotations["{name}"]'] if expected else [])


def test_a_start_time_with_an_offset_is_sent_unchanged():
    assert built(group(**window("13:00-5"))).get(START) == "13:00-5"


@pytest.mark.parametrize("source", ["n2", {"external": "n2"}, f"projects/fleet/{IN_REGION}"])
def test_minimal_servers_forbid_scaling_in_however_the_template_is_named(source):
    args = {"template": source, "size": RANGE}
    refusal = f"error gcp-server-binding-conflict {POLICY}.mode"
    assert verdict(template(**MINIMAL), group(**args)) == [refusal]
    only_out = group(**args, autoscaling_policy={"mode": "ONLY_SCALE_OUT"})
    assert verdict(template(**MINIMAL), only_out) == []


@pytest.mark.parametrize(
    ("args", "clashes"),
    [
        ({}, True),
        ({"project": "fleet"}, True),
        ({"project": "other"}, False),
        ({"zone": "us-central1-b"}, False),
    ],
)
def test_a_gcp_name_is_used_once_in_a_project_and_zone(args, clashes):
    found = verdict(template(), group(), group("twin", resource_id="licensed", **args))
    assert found == ["error duplicate-cloud-name None"] * clashes


def test_a_group_and_its_template_may_share_a_name():
    assert verdict(template(), group("n2")) == []


def test_problems_are_reported_together():
    broken = group("1st", size=1, zone="us-east1-b", maintenance_policy=MIGRATE, **window("1pm"))
    assert len(verdict(template(), broken)) == 5


def test_no_output_is_judged_before_it_is_known():
    unchecked = {"warning unchecked None"}
    for name in ("zone", "size", "template", "resource_id", "project", "annotations"):
        assert set(verdict(template(), group(**{name: UNKNOWN}))) == unchecked, name
    for name in ("autoscaling_policy", "maintenance_policy", "share_settings"):
        assert set(verdict(template(), group(size=RANGE, **{name: UNKNOWN}))) == unchecked, name
    for name in ("region", "node_type", "labels", "server_binding"):
        assert set(verdict(template(**{name: UNKNOWN}), group(size=RANGE))) == unchecked, name


def test_an_unknown_size_does_not_hide_another_conflict():
    unsized = group(size=UNKNOWN, maintenance_policy=MIGRATE, **window("04:00"))
    assert verdict(template(), unsized) == ["error gcp-maintenance-conflict spec.maintenanceWindow"]
