"""A secret ClusterVersion stays secret wherever Cluster API copies it, and nothing hints at it."""

import re

import pulumi
import pytest

from nodeplan.kinds.cluster_api.objects import CLUSTER
from nodeplan.kinds.views import add_views
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan.plan.health import judge_readiness
from nodeplan.plan.inputs import Recorded, Snapshot
from nodeplan_cli.operations.status import _list_others
from tests.capi.test_cluster_version import (
    KIND,
    NEW,
    OLD,
    TOPOLOGY,
    aks,
    aks_pool,
    deployment,
    errors,
    kubeadm,
    topology,
    version,
)
from tests.capi.workers import plan, thing, workers
from tests.plan.worlds import World
from tests.secrets.test_machines import apply, read_status


def secret(text, *others):
    return lambda: version(pulumi.Output.secret(text), *others)()


class Fleet(World):
    """A cluster that something else made, and whose version a stack has recorded."""

    def __init__(self, program, objects):
        self.config, self.recorded = None, {}
        self.live = {each.key: each for each in objects}
        for write in (w for each in self.draft(program)[2].write_sets for w in each.writes):
            key = write.manifest.key
            self.recorded[key] = Recorded(str(key), write.manifest, None)

    def inputs(self, settings):
        found = super().inputs(settings)
        records = [each.manifest for each in self.recorded.values()]
        return replace(found, snapshot=self.take_snapshot((), records))

    def take_snapshot(self, declared, recorded, *_):
        objects = add_views(Objects(self.live.values(), listed=[CLUSTER]), [KIND], recorded)
        return Snapshot(uid="test", description="the test cluster", objects=objects)

    def list_others(self):
        return _list_others(self, self.draft(lambda: None)[1], True)[0]


def with_machine_pool(at):
    found, *rest = topology("a", asked=at, plane=at, pools=at)
    spec = {"clusterName": "weu", "replicas": 2, "template": {"spec": {"version": at}}}
    pool = thing("MachinePool", "weu-m", spec=spec)
    pool = pool.set("metadata.labels", {f"{TOPOLOGY}/pool-name": "m"})
    return [found.set("spec.topology.workers.machinePools", [{"name": "m"}]), *rest, pool]


@pytest.mark.parametrize("given", [NEW, NEW[1:]])
def test_the_plan_and_the_history_hide_it_for_generated_pools(given):
    said = apply(Fleet(version(OLD), with_machine_pool(OLD)), secret(given))
    assert "1.34" not in said and "weu-a" in said and "weu-m" in said


def test_the_change_to_a_plain_version_does_not_show_the_old_one():
    said = apply(Fleet(secret(OLD), with_machine_pool(OLD)), version(NEW))
    assert "1.33" not in said and NEW in said


def test_status_hides_it_for_generated_pools_and_for_no_other_cluster():
    other = deployment("far", "v1.31.9").set("spec.clusterName", "neu")
    world = Fleet(secret(NEW), [*topology("a", asked=NEW, plane=NEW, pools=NEW), other])
    rows = world.list_others()
    assert {row.name: row.version for row in rows} == {"weu-a": "[secret]", "far": "v1.31.9"}
    assert "1.34" not in f"{rows} {read_status(world)}"


def test_a_wait_does_not_repeat_what_a_controller_says_of_it():
    found, *rest = topology("a", asked=NEW)
    condition = {"type": "TopologyReconciled", "message": "on hold: 1.34.1 needs 1.34 images"}
    world = Fleet(secret(NEW), [found.set("status.conditions", [condition]), *rest])
    _, inputs, draft = world.draft(secret(NEW))
    said = judge_readiness(draft.write_sets[0].unit, inputs.live).message
    assert "on hold" in said and "1.34" not in f"{said} {draft.diagnostics} {read_status(world)}"


@pytest.mark.parametrize(
    ("wanted", "others", "live"),
    [
        ("v1.37.3", (), kubeadm()),
        ("v1.37.3", (), kubeadm(NEW)),
        ("v1.33", (), kubeadm(NEW, NEW)),
        ("v1.33.1", (), kubeadm("v1.33.12", "v1.33.12")),
        (NEW, (), [*kubeadm(), deployment("x", "v1.30.9")]),
        (NEW, (), aks(kubernetesVersion="1.33.2")),
        (NEW, (workers(version="v1.35.0"),), kubeadm()),
        (NEW, (aks_pool("v1.35.0"),), aks()),
    ],
)
def test_a_refusal_names_no_version(wanted, others, live):
    found = errors(plan(None, secret(wanted, *others), *live))
    said = " ".join(f"{each.detail} {each.fix}" for each in found)
    assert found and not re.search(r"1\.3|\]\.?\d", said)


def test_a_refusal_does_not_count_the_minor_versions_to_it():
    near, far = (errors(plan(None, secret(each), *kubeadm())) for each in ("v1.35.0", "v1.37.3"))
    assert [(each.detail, each.fix) for each in near] == [(each.detail, each.fix) for each in far]
