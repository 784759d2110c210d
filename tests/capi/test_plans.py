"""What a change does to a deployment's machines and templates."""

import pytest

from nodeplan import Autoscale
from nodeplan.capi import MachineDeployment, Template
from nodeplan.kinds.comparison import compare
from nodeplan.model.capacity import Capacity
from nodeplan.plan.inputs import Options
from nodeplan.testing import UNKNOWN
from tests.capi.workers import (
    AWS,
    OLD,
    USUAL,
    actions,
    built,
    cluster,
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

LARGE = "m5.2xlarge"
ROTATED = ["create AWSMachineTemplate", "delete AWSMachineTemplate", "update MachineDeployment"]
KEPT = ["create AWSMachineTemplate", "update MachineDeployment"]
SPEC = {"instanceType": "m5.large", "publicIP": False, "disks": [{"size": 8, "type": "gp3"}]}
TAINT = {"key": "gpu", "effect": "NoSchedule", "propagation": "Always"}


def test_an_edited_template_gets_a_successor_and_rolls_the_pool():
    result = plan(workers(), workers(LARGE), machine_set(workers(), 4))
    assert actions(result) == ROTATED and said(result) == []
    rolled = pool(result)
    assert (rolled.headline, rolled.nodes_replaced) == ("rolls 4 machines, 1 at a time", 4)
    assert rolled.before == rolled.lowest == Capacity(4, 8, 32, 0)
    assert rolled.after == Capacity(4, 32, 128, 0) and not rolled.needs_consent


def test_a_templates_name_is_stable_across_releases_and_spellings():
    whole = workers({"template": {"spec": {"instanceType": "m5.large"}}})
    names = {made(each, "AWSMachineTemplate").key.name for each in (workers(), whole)}
    assert names == {"work-4638d"}
    assert made(whole).get("spec.template.spec.infrastructureRef.name") == "work-4638d"


@pytest.mark.parametrize("api_version", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize(
    ("change", "impact"),
    [
        ({"version": "v1.33.3"}, "roll"),
        ({"failure_domain": "b"}, "roll"),
        ({"boot": {"format": "ignition"}}, "roll"),
        ({"rollout_after": "2031-01-01T00:00:00Z"}, "roll"),
        ({"template_metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}, "none"),
        ({"node_drain_timeout": "5m", "node_deletion_timeout": "0s"}, "none"),
        ({"min_ready_seconds": 30, "readiness_gates": [{"condition_type": "Up"}]}, "none"),
        ({"taints": [TAINT], "max_surge": 2, "deletion_order": "Oldest"}, "none"),
        ({"size": 5}, "grow"),
    ],
    ids=str,
)
def test_what_rolls(api_version, change, impact):
    result = plan(workers(api_version=api_version), workers(api_version=api_version, **change))
    assert "update MachineDeployment" in actions(result) and not result.failed
    assert pool(result).impact == impact


@pytest.mark.parametrize(
    ("surge", "unavailable", "lowest", "at_a_time"),
    [(1, 0, 10, 1), (0, 3, 7, 3), ("25%", "25%", 8, 5), ("0%", "5%", 9, 1), (0, "100%", 0, 10)],
)
def test_lowest_follows_the_pace(surge, unavailable, lowest, at_a_time):
    pace = {"size": 10, "max_surge": surge, "max_unavailable": unavailable}
    result = plan(workers(**pace), workers(LARGE, **pace))
    assert pool(result).lowest.nodes == lowest
    assert pool(result).headline == f"rolls 10 machines, {at_a_time} at a time"
    assert ("deployment-full-outage" in said(result)) == (lowest == 0)


def test_a_pace_that_another_writer_set_counts():
    pace = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 2}}}
    live = thing("MachineDeployment", "work", spec={"rollout": pace})
    assert pool(plan(workers(), workers(LARGE), live)).lowest.nodes == 2


@pytest.mark.parametrize("seen", [True, False], ids=["MachineSets read", "not read"])
def test_on_delete_replaces_nothing_and_keeps_the_old_template(seen):
    before, after = (workers(each, strategy="OnDelete") for each in ("m5.large", LARGE))
    result = plan(before, after, *[machine_set(before, 4)] * seen)
    assert (pool(result).impact, pool(result).nodes_replaced) == ("new-only", 0)
    assert actions(result) == KEPT and said(result) == ["retiring"]
    (kept,) = result.diagnostics
    assert kept.detail == "Older machines of MachineDeployment/default/work still need it."
    assert "Repoint" not in kept.fix


def test_leaving_on_delete_rolls_the_outdated_machines():
    before = workers(LARGE, strategy="OnDelete")
    sets = machine_set(workers(), 3), machine_set(before, 1, "work-2")
    assert pool(plan(before, workers(LARGE), *sets)).nodes_replaced == 3


def test_a_rollback_halfway_replaces_only_the_new_machines():
    sets = machine_set(workers(), 3), machine_set(workers(LARGE), 2, "work-2")
    live = thing("MachineDeployment", "work", status=status(5, 2, 4))
    back = pool(plan(workers(LARGE), workers(), live, *sets))
    assert (back.nodes_replaced, back.before.nodes, back.lowest.nodes) == (2, 4, 4)


def test_a_time_before_the_machines_were_made_rolls_nothing():
    after = workers(rollout_after="2020-01-01T00:30:00+01:00")
    assert pool(plan(workers(), after, machine_set(workers(), 4))).impact == "none"


@pytest.mark.parametrize("user", ["deployment", "MachineSet", "control plane"])
def test_a_template_stays_while_something_else_uses_it(user):
    ours = made(workers())
    other = ours.set("metadata.name", "other")
    live = {
        "deployment": [other],
        "MachineSet": [machine_set(ours, 0).set("metadata.ownerReferences", None)],
        "control plane": cluster(template=ours.get("spec.template.spec.infrastructureRef")),
    }[user]
    assert actions(plan(workers(), workers(LARGE), *live)) == KEPT
    assert "in-use" in said(plan(workers(), lambda: None, *live, allow_destroy=True))


def test_a_pool_and_its_templates_go_together_with_consent():
    result = plan(workers(), lambda: None, machine_set(workers(), 4))
    assert said(result) == [] and result.missing_consent
    assert [action.split()[0] for action in actions(result)] == ["delete"] * 3


@pytest.mark.parametrize("wait", [True, False])
def test_a_renamed_template_goes_only_if_the_apply_awaits_the_rollout(wait):
    def renamed():
        workers(infrastructure=Template("other", **AWS, spec={"instanceType": "m5.large"}))()

    def program():
        template = Template("old", **AWS, spec={"instanceType": "m5.large"})
        workers(infrastructure=template)()

    world, running = World(program), machine_set(program, 4)
    world.live[running.key] = running
    result = world.plan(renamed, Options(wait=wait))
    assert ("delete AWSMachineTemplate" in actions(result)) is wait
    assert said(result) == ([] if wait else ["retiring"])


def test_an_adopted_template_keeps_its_name_and_cannot_differ():
    spec = {"template": {"spec": {"instanceType": "m5.large"}}}
    live = thing(AWS["kind"], "work", AWS["api_version"], spec=spec)

    def adopting(machine):
        return lambda: Template("work", **AWS, spec={"instanceType": machine}, adopt=True)

    (change,) = plan(None, adopting("m5.large"), live).changes
    assert (change.action, change.name) == ("adopt", "work")
    assert "adoption-replaces" in said(plan(None, adopting(LARGE), live))


def test_a_templates_labels_change_in_place():
    def labelled(team):
        spec = {"metadata": {"labels": {"team": team}}, "spec": {"instanceType": "m5.large"}}
        return workers({"template": spec})

    assert actions(plan(labelled("a"), labelled("b"))) == ["update AWSMachineTemplate"]


class TestWhatAdmissionMadeOfATemplate:
    def stored(self, **changes):
        template = made(workers(SPEC), "AWSMachineTemplate")
        return template.set("spec.template.spec", SPEC | changes)

    def test_defaults_and_dropped_zeros_do_not_rotate_it(self):
        disks = [{"size": 8, "type": "gp3", "lun": 0}]
        live = self.stored(disks=disks, tenancy="default", publicIP=None)
        assert actions(plan(workers(SPEC), workers(SPEC), live)) == []

    @pytest.mark.parametrize(
        "edit",
        [{"disks": [{"size": 8}]}, {"disks": []}, {"encrypted": False}, {"publicIP": None}],
        ids=str,
    )
    def test_every_edit_of_the_declaration_does(self, edit):
        after = {name: value for name, value in (SPEC | edit).items() if value is not None}
        assert actions(plan(workers(SPEC), workers(after))) == ROTATED

    def test_so_does_an_item_that_someone_added(self):
        live = self.stored(disks=[*SPEC["disks"], {"size": 9}])
        assert actions(plan(workers(SPEC), workers(SPEC), live)) == ROTATED

    @pytest.mark.parametrize(("manager", "differs"), [("nodeplan", False), ("kubectl-edit", True)])
    def test_another_value_counts_only_if_someone_else_wrote_it(self, manager, differs):
        held = {"f:spec": {"f:template": {"f:spec": {"f:instanceType": {}}}}}
        live = self.stored(instanceType="M5.LARGE")
        live = live.set("metadata.managedFields", [{"manager": manager, "fieldsV1": held}])
        found = compare(Template.kind, self.stored(), live, self.stored()).differences
        assert bool(found) == differs


def test_one_declaration_gives_either_version():
    args = {"max_unavailable": 1, "node_drain_timeout": "1m30s", "revision_history_limit": 2}
    new = built(**args).primary
    old = built({("cluster.x-k8s.io", "MachineDeployment"): ("v1beta1",)}, **args).primary
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}
    assert new.get("spec.rollout.strategy") == old.get("spec.strategy") == strategy
    assert new.get("spec.template.spec.deletion") == {"nodeDrainTimeoutSeconds": 90}
    assert old.get("spec.template.spec.nodeDrainTimeout") == "1m30s" and old.api_version == OLD
    assert [each.get("spec.revisionHistoryLimit") for each in (old, new)] == [2, None]


def test_a_v1beta1_reference_has_the_templates_version_and_then_the_controllers():
    program, path = workers(api_version="v1beta1"), "spec.template.spec.infrastructureRef"
    ours = made(program)
    assert ours.get(f"{path}.apiVersion") == AWS["api_version"]
    moved = {"apiVersion": "infrastructure.cluster.x-k8s.io/v9", "namespace": "default"}
    assert actions(plan(program, program, ours.set(path, ours.get(path) | moved))) == []


def test_the_autoscaler_keeps_its_count():
    size = Autoscale(min=1, max=9)
    notes = made(workers(size=size)).get("metadata.annotations")
    prefix = "cluster.x-k8s.io/cluster-api-autoscaler-node-group"
    assert notes == {f"{prefix}-min-size": "1", f"{prefix}-max-size": "9"}
    live = thing("MachineDeployment", "work", spec={"replicas": 6}, status=status(6))
    assert actions(plan(workers(size=size), workers(size=size), live)) == []
    rolled = pool(plan(workers(size=size), workers(LARGE, size=size), live))
    assert (rolled.nodes_replaced, rolled.after.nodes) == (6, 6)
    narrower = workers(size=Autoscale(min=1, max=3))
    assert said(plan(workers(size=size), narrower, live)) == ["deployment-out-of-range"]


def test_where_capacity_comes_from():
    def after(program, *live):
        return pool(plan(program, program, *live)).after

    odd = workers("unlisted.large")
    assert after(odd) == Capacity(4, None, None, None)
    reported = made(odd, "AWSMachineTemplate").set("status.capacity", {"cpu": "3", "memory": "1Gi"})
    assert after(odd, reported) == Capacity(4, 12, 4, None)
    hints = {f"capacity.cluster-autoscaler.kubernetes.io/{n}": "2" for n in ("cpu", "gpu-count")}
    assert after(workers("unlisted.large", annotations=hints)) == Capacity(4, 8, None, 8)

    def vsphere():
        spec = {"template": "ubuntu", "numCPUs": 4, "memoryMiB": 2048}
        template = Template("work", **AWS | {"kind": "VSphereMachineTemplate"}, spec=spec)
        MachineDeployment("work", **USUAL, infrastructure=template, bootstrap_secret="boot")

    assert after(vsphere) == Capacity(4, 16, 8, None)


def test_an_unknown_version_may_roll_and_an_unknown_label_does_not():
    assert pool(plan(workers(), workers(version=UNKNOWN))).impact == "roll"
    labelled = workers(template_metadata={"labels": {"a": UNKNOWN}})
    assert pool(plan(workers(), labelled)).impact == "none"


@pytest.mark.parametrize(
    "boot",
    [
        {"files": [{"path": "/etc/x", "content": "hunter2"}]},
        {"users": [{"name": "ops", "passwd": "hunter2"}]},
        {"joinConfiguration": {"discovery": {"bootstrapToken": {"token": "hunter2"}}}},
        {"preKubeadmCommands": ["export API_TOKEN=hunter2"]},
        {"ignition": {"containerLinuxConfig": {"additionalConfig": "hunter2"}}},
        {"generateType": "none", "data": "hunter2"},
        {"configPatches": [{"op": "add", "path": "/machine/token", "value": "hunter2"}]},
        {"strategicPatches": ["machine:\n  ca:\n    key: hunter2\n"]},
    ],
    ids=lambda boot: [*boot][-1],
)
def test_boot_secrets_are_masked(boot):
    for result in (plan(workers(), workers(boot=boot)), plan(workers(boot=boot), workers())):
        assert "hunter2" not in repr(result) and "[secret]" in repr(result)


def test_a_reference_to_a_secret_and_an_option_are_shown():
    source = {"secret": {"name": "cloud-json", "key": "worker.json"}}
    boot = {"files": [{"path": "/etc/x", "contentFrom": source}], "ignition": {"version": "3.4"}}
    assert "[secret]" not in repr(plan(workers(), workers(boot=boot)))
