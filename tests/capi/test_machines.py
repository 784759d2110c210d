"""A plan starts from the machines that run, and says what really happens to them."""

import pytest

from nodeplan import Autoscale
from nodeplan.capi import MachineDeployment, Template
from nodeplan.kinds.deployments.provider_spec import infer_architecture
from nodeplan.kinds.pools import list_machines
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.objects import Objects, Scope
from tests.capi.workers import (
    AWS,
    KUBEADM,
    USUAL,
    actions,
    cluster,
    machine,
    machine_set,
    made,
    plan,
    pool,
    said,
    status,
    thing,
    workers,
)
from tests.plan.worlds import World

HUGE, SMALL, MEDIUM = "m5.4xlarge", "m5.large", "m5.xlarge"
NO_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
PAUSE = "cluster.x-k8s.io/paused"
KIND = MachineDeployment.kind


def stuck(serving, wanted, listed):
    """Four machines of one type serve, and the first of the next type never joins."""
    old, new = workers(serving), workers(wanted)
    live = [thing("MachineDeployment", "work", status=status(5, 1, 4))]
    live += [each for key, each in World(old).live.items() if key.kind == AWS["kind"]]
    live += [machine_set(old, 4), machine_set(new, 1, "work-2", available=0)]
    if listed:
        live += [*(machine(f"old-{n}") for n in range(4)), machine("new", "work-2", "Provisioning")]
    return live


listed = pytest.mark.parametrize("listed", [True, False], ids=["Machines", "MachineSets"])


@listed
def test_the_fix_of_a_stuck_rollout_is_measured_from_the_machines_that_serve(listed):
    limit = {"max_capacity_loss": 0.25}
    result = plan(workers(SMALL), workers(MEDIUM, **limit), *stuck(HUGE, SMALL, listed))
    assert (pool(result).before.vcpus, pool(result).after.vcpus) == (64, 16)
    assert [each.code for each in result.diagnostics if each.severity == "error"] == [
        "capacity-loss"
    ]


@listed
def test_the_revert_of_a_stuck_rollout_to_larger_machines_loses_nothing(listed):
    back = workers(SMALL, max_capacity_loss=0.25)
    result = plan(workers(HUGE), back, *stuck(SMALL, HUGE, listed))
    reverted = pool(result)
    assert (reverted.before.vcpus, reverted.lowest.vcpus, reverted.after.vcpus) == (8, 8, 8)
    assert (reverted.nodes_replaced, result.failed) == (1, False)


def image(name):
    return workers({"instanceType": SMALL, "ami": {"id": name}}, strategy="OnDelete")


def test_under_on_delete_no_machine_has_the_new_image():
    old, new = image("ami-1"), image("ami-2")
    objects = [made(new), made(old, AWS["kind"]), made(new, AWS["kind"]), machine_set(old, 2)]
    objects += [machine_set(new, 0, "work-2"), machine("a"), machine("b", deletionTimestamp="now")]
    found = list_machines(Unit(KIND, (objects[0],)), Objects(objects))
    assert [(m.name, m.spec.image, m.outdated, m.in_service, m.replacing) for m in found] == [
        ("a", "ami-1", True, True, False),
        ("b", "ami-1", True, False, True),
    ]


def test_leaving_on_delete_is_the_change_that_brings_the_larger_machines():
    before, old = workers(HUGE, strategy="OnDelete"), workers(SMALL)
    live = made(old, AWS["kind"]), machine_set(old, 4), machine_set(before, 0, "work-2")
    rolled = pool(plan(before, workers(HUGE), *live))
    assert (rolled.before.vcpus, rolled.after.vcpus, rolled.nodes_replaced) == (8, 64, 4)


def test_a_time_in_the_future_replaces_nothing_yet():
    later, past = (workers(rollout_after=f"{year}-01-01T00:00:00Z") for year in (2999, 2021))
    waiting = pool(plan(workers(), later, machine_set(workers(), 4)))
    assert waiting.nodes_replaced == 0 and "from 2999-01-01" in waiting.headline
    assert pool(plan(workers(), past, machine_set(workers(), 4))).nodes_replaced == 4


def test_a_field_that_nodeplan_does_not_know_may_replace_machines():
    novel = pool(plan(workers(), workers(extra={"spec.template.spec.firmware": "new"})))
    assert novel.impact == "roll" and novel.headline.startswith("may replace 4 machines")


class TestBehindTheControlPlane:
    @pytest.mark.parametrize("pause", [{"paused": True}, {"annotations": {PAUSE: ""}}], ids=str)
    def test_a_resumed_rollout_is_refused(self, pause):
        sets = machine_set(workers(version="v1.33.1"), 3), machine_set(workers(), 1, "work-2")
        before = workers(**pause)
        running = [made(before), *sets]
        # The pause is a later edit of ours, which the program now takes back.
        held = {"f:spec": {"f:paused": {}}, "f:metadata": {"f:annotations": {f"f:{PAUSE}": {}}}}
        running[0] = running[0].set(
            "metadata.managedFields", [{"manager": "nodeplan", "fieldsV1": held}]
        )
        assert pool(plan(workers(), workers(), *running, *cluster())).nodes_replaced == 3
        assert said(plan(workers(), workers(), *running, *cluster("v1.34.1"))) == [
            "capi-version-skew"
        ]

    @pytest.mark.parametrize("version", ["v1.33.2", "v1.34.1"])
    def test_no_machine_is_planned_during_its_upgrade(self, version):
        upgrading = cluster("v1.34.1", running="v1.33.2")
        (problem,) = plan(workers(), workers(MEDIUM, version=version), *upgrading).diagnostics
        assert problem.code == "capi-version-skew" and "Wait until" in problem.fix


def booted(kind, spec, picture="ubuntu", version="v1.33.2"):
    def program():
        boot = Template("work", **KUBEADM | {"kind": kind}, spec=spec)
        vm = Template("work", **AWS, spec={"image": {"name": picture}})
        MachineDeployment("work", **USUAL | {"version": version}, infrastructure=vm, bootstrap=boot)

    return program


KUBELET = "machine:\n  kubelet:\n    image: ghcr.io/siderolabs/kubelet:v1.32.4\n"


@pytest.mark.parametrize(
    ("kind", "spec", "picture", "stays"),
    [
        ("RKE2ConfigTemplate", {"agentConfig": {"version": "v1.32.4+rke2r1"}}, "a", "1.32.4"),
        ("TalosConfigTemplate", {"strategicPatches": [KUBELET]}, "talos-v1.9.5", "1.32.4"),
        ("KubeadmConfigTemplate", {}, "capi-ubuntu-2204-v1-32-4", "1.32.4"),
        ("EKSConfigTemplate", {}, "amazon-eks-node-1.32-v20250601", "1.32"),
        ("KubeadmConfigTemplate", {"ignition": {"version": "3.4"}}, "ubuntu-24.04-k8s-1.33", None),
        ("KubeadmConfigTemplate", {}, "ubuntu-2025-01-25", None),
        ("KThreesConfigTemplate", {}, "ubuntu-kube-v1.32.4", None),
    ],
)
def test_a_version_that_cannot_reach_the_machines_is_named(kind, spec, picture, stays):
    result = plan(booted(kind, spec, picture, "v1.32.4"), booted(kind, spec, picture))
    assert said(result) == ["capi-version-unreached"] * bool(stays)
    assert all(f" {stays}. " in each.detail for each in result.diagnostics)


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        *((each, "arm64") for each in ("m6g.large", "c7gn.xlarge", "a1.metal", "g5g.xlarge")),
        *((each, "arm64") for each in ("Standard_D4ps_v5", "t2a-standard-4", "cax21")),
        *((each, "amd64") for each in ("g4dn.xlarge", "m7i-flex.large", "Standard_NP10s", "cpx31")),
        ("n2d-standard-4", "amd64"),
        ("large", None),
    ],
)
def test_a_types_name_gives_its_architecture(name, architecture):
    assert infer_architecture(name) == architecture


@pytest.mark.parametrize(("ami", "warns"), [("ami-1", True), ("ami-2", False)])
def test_another_architecture_needs_another_image(ami, warns):
    old = workers({"instanceType": SMALL, "ami": {"id": "ami-1"}})
    new = workers({"instanceType": "m6g.large", "ami": {"id": ami}})
    assert said(plan(old, new)) == ["deployment-architecture"] * warns


def metal3(mode, url="one", **changes):
    def program():
        spec = {"image": {"url": url}, "automatedCleaningMode": mode}
        template = Template("work", **AWS | {"kind": "Metal3MachineTemplate"}, spec=spec)
        MachineDeployment("work", **USUAL | changes, infrastructure=template, bootstrap_secret="a")

    return program


def test_disk_cleaning_changes_in_place_and_never_with_a_rollout():
    assert actions(plan(metal3("metadata"), metal3("disabled"))) == ["update Metal3MachineTemplate"]
    assert said(plan(metal3("metadata"), metal3("disabled", "two"))) == ["capi-disks-cleaned"]
    assert said(plan(metal3("metadata", size=0), metal3("disabled", "two", size=0))) == []
    names = {made(metal3(each), "Metal3MachineTemplate").key for each in ("metadata", "disabled")}
    assert len(names) == 2, "0.2.0 hashed the mode into a new template's name"


class TestDrains:
    def test_a_pool_that_opts_out_is_warned_about_only_when_machines_go(self):
        skipping = workers(template_metadata={"annotations": {NO_DRAIN: ""}})
        assert said(plan(workers(), skipping)) == []
        assert said(plan(skipping, lambda: None)) == ["deployment-not-drained"]

    def test_a_single_machine_that_opts_out_is_named(self):
        live = machine_set(workers(), 2), machine("a"), machine("b", annotations={NO_DRAIN: ""})
        (warning,) = plan(workers(size=2), workers(size=1), *live).diagnostics
        assert "Those of b have" in warning.detail

    @pytest.mark.parametrize("api_version", ["v1beta1", "v1beta2"])
    @pytest.mark.parametrize(
        ("limit", "words"), [("90s", "the drain gives up after 90s"), ("0s", "")]
    )
    def test_a_time_out_may_force_it(self, api_version, limit, words):
        unit = Unit(KIND, (made(workers(node_drain_timeout=limit, api_version=api_version)),))
        drain = KIND.drain(Change(mode="delete", before=unit, after=None), Scope.offline(()))
        assert (drain.happens, drain.may_force) == (True, words)


@pytest.mark.parametrize(
    "boot",
    [
        {
            "joinConfiguration": {
                "nodeRegistration": {
                    "kubeletExtraArgs": {
                        "register-with-taints": "a=b:NoSchedule",
                        "node-labels": "c=d",
                    }
                }
            }
        },
        {"agentConfig": {"nodeTaints": ["a=b:NoSchedule"], "nodeLabels": ["c=d"]}},
        {
            "agentConfig": {
                "kubeletArgs": ["register-with-taints=a=b:NoSchedule", "node-labels=c=d"]
            }
        },
        {"args": ["--taints=a=b:NoSchedule", "--labels=c=d"]},
    ],
    ids=["kubeadm", "RKE2", "k3s", "k0s"],
)
def test_taints_and_labels_come_from_every_kind_of_boot_settings(boot):
    program = workers(boot=boot)
    objects = Objects(made(program, kind) for kind in (AWS["kind"], KUBEADM["kind"]))
    node = KIND.new_node(Unit(KIND, (made(program),)), objects)
    assert ([*map(str, node.join_taints)], node.labels, node.taints) == (
        ["a=b:NoSchedule"],
        {"c": "d"},
        (),
    )


def test_a_provider_that_reports_no_capacity_needs_hints_to_grow_from_zero():
    def vsphere(**changes):
        template = {
            "kind": "VSphereMachineTemplate",
            "api_version": AWS["api_version"],
            "name": "a",
        }
        return workers(infrastructure=template, size=Autoscale(min=0, max=3), **changes)

    def there(**fields):
        return thing("VSphereMachineTemplate", "a", AWS["api_version"], spec={}, **fields)

    hints = {f"capacity.cluster-autoscaler.kubernetes.io/{n}": "2" for n in ("cpu", "memory")}
    assert said(plan(None, vsphere(), there())) == ["capi-scale-from-zero"]
    assert said(plan(None, vsphere(annotations=hints), there())) == []
    assert said(plan(None, vsphere(), there(status={"capacity": {"cpu": "2"}}))) == []


def test_an_autoscaled_pool_at_zero_rolls_what_it_has_by_then():
    idle = {"size": Autoscale(min=0, max=9)}
    assert pool(plan(workers(**idle), workers(**idle, version="v1.33.3"))).impact == "roll"


@listed
@pytest.mark.parametrize(("size", "after"), [(5, 20), (3, 12)])
def test_a_resize_shows_the_end_of_the_rollout_that_is_under_way(listed, size, after):
    resized = workers(MEDIUM, size=size, max_capacity_loss=25)
    result = plan(workers(MEDIUM), resized, *stuck(HUGE, MEDIUM, listed))
    found = pool(result)
    assert (found.impact, found.before.vcpus, found.after.vcpus) == ("roll", 64, after)
    assert found.nodes_replaced == min(size, 4) and "capacity-loss" in said(result)


def two_of_six(phase, **status):
    """A pool of six, of which two serve."""
    down = (machine(f"down-{n}", phase=phase) for n in range(4))
    down = [each.set("status.nodeRef", status.get("node")) for each in down]
    return machine_set(workers(size=6), 6, available=2), machine("a"), machine("b"), *down


def test_machines_that_never_joined_are_no_capacity():
    same = plan(workers(size=6), workers(size=6), *two_of_six("Provisioning"))
    assert (same.capacity.before.nodes, same.capacity.after.nodes) == (2, 2)
    mended = pool(plan(workers(size=6), workers(size=2), *two_of_six("Provisioning")))
    assert (mended.before.nodes, mended.after.nodes, mended.needs_consent) == (2, 2, False)


def test_machines_that_are_down_for_now_are_still_a_loss():
    live = two_of_six("Failed", node={"name": "n"})
    assert pool(plan(workers(size=6), workers(size=2), *live)).needs_consent


def test_a_shrink_of_mixed_sizes_says_that_it_shows_the_worst_case():
    large, small = workers(HUGE, strategy="OnDelete"), workers(SMALL)
    live = made(small, AWS["kind"]), machine_set(small, 2), machine_set(large, 2, "work-2")
    found = pool(plan(large, workers(HUGE, strategy="OnDelete", size=3), *live))
    assert (found.headline, found.after.vcpus) == ("removes 1 machine, perhaps the largest", 20)
