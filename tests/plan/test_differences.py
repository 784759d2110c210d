"""What a plan shows is what differs afterwards, and the next plan is empty."""

import copy
import runpy
from random import Random

import pulumi
import pytest

from nodeplan import gardener
from nodeplan.capi import MachineDeployment, Template
from nodeplan.kinds.comparison import flatten_fields
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest, compact, format_path
from nodeplan.plan.inputs import Recorded
from tests.capi.workers import AWS, KUBEADM, actions
from tests.plan.worlds import World
from tests.support.shared import shared

SPEC = "spec.template.spec"


class Served(World):
    """The planner's writes go to a real API server, which decides what an apply removes."""

    def __init__(self, cluster):
        self.cluster, self.config, self.live, self.recorded = cluster, None, {}, {}

    def apply(self, program):
        draft = self.draft(program)[2]
        for write in (
            write
            for write_set in draft.write_sets
            for write in write_set.writes
            if not write.frozen
        ):
            key = write.manifest.key
            self.live[key] = Manifest(self.cluster.apply(write.manifest.body, manager="nodeplan"))
            self.recorded[key] = Recorded(str(key), write.manifest, None)
        for write in (write for write_set in draft.deletions for write in write_set.writes):
            key = write.manifest.key
            self.cluster.delete(write.manifest.api_version, key.kind, key.name, key.namespace)
            del self.live[key], self.recorded[key]
        return draft

    def read_in(self, api_version):
        for key in self.live:
            if api_version.startswith(f"{key.group}/"):
                found = self.cluster.get(api_version, key.kind, key.name, key.namespace)
                self.live[key] = Manifest(found)


def values(manifest):
    return {format_path(at): value for at, value in flatten_fields(manifest).items() if value != []}


def differing(before, after):
    """The paths that differ, less the empty maps that only lost or gained their contents."""
    was, now = values(before), values(after)
    paths = {path for path in was | now if was.get(path) != now.get(path)}
    return {p for p in paths if not any(other.startswith(f"{p}.") for other in paths)}


def drawn(random):
    """A machine's settings and labels, from so few values that two draws have much in common."""

    def some(value):
        return {name: value() for name in ("size", "zone") if random.random() < 0.4}

    def scalar():
        return random.choice(["a", "b", "", 0, 7])

    optional = {
        "flag": random.random() < 0.5,
        "market": some(scalar),
        "network": some(lambda: some(scalar)),
        "disks": [{"lun": 0} | some(scalar) for _ in range(random.randrange(3))],
        "tags": random.sample("xy", random.randrange(3)),
    }
    given = {name: value for name, value in optional.items() if random.random() < 0.6}
    return {"image": "one"} | given, some(lambda: random.choice("ab"))


def edited(random, settings):
    """With one or two settings drawn anew, since a large edit would hide a small one."""
    other, labels = drawn(random)
    names = random.sample(["flag", "market", "network", "disks", "tags"], random.randint(1, 2))
    return compact(settings | {name: other.get(name) for name in names}), labels


def template(namespace, spec, labels):
    return lambda: Template("work", namespace=namespace, **AWS, spec=spec, labels=labels)


def machine_class(namespace, spec, labels):
    return lambda: gardener.MachineClass(
        "work",
        namespace=namespace,
        provider="Other",
        provider_spec=spec,
        secret_ref={"name": "boot"},
        labels=labels,
    )


@pytest.mark.parametrize("declared", [template, machine_class])
def test_the_plan_shows_what_differs_afterwards(sandbox, namespace, declared):
    random, world = Random(22), Served(sandbox)
    settings, labels = drawn(random)
    world.apply(declared(namespace, settings, labels))
    for _ in range(60):
        (old,) = world.live.values()
        if random.random() < 0.3:
            world.recorded.clear()
        settings, labels = edited(random, settings)
        program = declared(namespace, settings, labels)
        plan = world.plan(program)
        shown = {field.path for change in plan.changes for field in change.fields}
        while world.apply(program).unfinished:
            pass
        (new,) = world.live.values()
        changed = differing(old, new)
        assert not plan.failed
        assert all(path.startswith(tuple(shown)) for path in changed), (shown, changed)
        assert all(any(path.startswith(each) for path in changed) for each in shown), shown
        assert world.plan(program).changes == ()
        stored = new.get(SPEC if declared is template else "providerSpec")
        assert {k: v for k, v in stored.items() if v != []} == {
            k: v for k, v in settings.items() if v != []
        }


def test_a_field_dropped_with_a_change_of_api_version_is_shown(sandbox, namespace):
    def program(version, **more):
        named = {"infrastructure": AWS | {"name": "a"}, "bootstrap": KUBEADM | {"name": "a"}}
        usual = {"namespace": namespace, "cluster": "weu", "version": "v1.33.2", "size": 0}
        return lambda: MachineDeployment("work", **usual, **named, api_version=version, **more)

    kept = {"min_ready_seconds": 5, "node_deletion_timeout": "1m"}
    world = Served(sandbox)
    world.apply(program("v1beta1", node_drain_timeout="90s", **kept))
    world.read_in("cluster.x-k8s.io/v1beta2")
    unedited = world.plan(program("v1beta2", node_drain_timeout="90s", **kept))
    assert not any(change.fields for change in unedited.changes)
    (change,) = world.plan(program("v1beta2", **kept)).changes
    drain = f"{SPEC}.deletion.nodeDrainTimeoutSeconds"
    assert [(each.path, each.before, each.after) for each in change.fields] == [(drain, 90, None)]
    world.apply(program("v1beta2", **kept))
    (live,) = world.live.values()
    assert live.get(f"{SPEC}.deletion") == {"nodeDeletionTimeoutSeconds": 60}


class Webhooked(World):
    """A simulated provider whose webhook rewrites templates in the ways that CAPZ's does."""

    def __init__(self, manager="nodeplan"):
        self.config, self.live, self.recorded, self.keys = None, {}, {}, 0
        self.manager = manager

    def apply(self, program):
        draft = self.draft(program)[2]
        for write in (
            write
            for write_set in draft.write_sets
            for write in write_set.writes
            if not write.frozen
        ):
            self.store(write.manifest)
            key = write.manifest.key
            self.recorded[key] = Recorded(str(key), write.manifest, None)
        for write in (write for write_set in draft.deletions for write in write_set.writes):
            del self.live[write.manifest.key], self.recorded[write.manifest.key]
        return self

    def store(self, sent, manager=None):
        old, stored = self.live.get(sent.key), sent
        if sent.key.kind == AWS["kind"]:
            spec = self.admitted((old.get(SPEC) if old else {}) | copy.deepcopy(sent.get(SPEC)))
            assert old is None or spec == old.get(SPEC), "The webhook refuses a change."
            stored = sent.set(SPEC, spec)
        entry = {"manager": manager or self.manager, "fieldsV1": claims({"spec": sent.get("spec")})}
        self.live[sent.key] = stored.set("metadata.managedFields", [entry])

    def admitted(self, spec):
        if not spec.get("sshPublicKey"):
            self.keys += 1
            spec["sshPublicKey"] = f"generated {self.keys}"
        if "subnetName" in spec and "interfaces" not in spec:
            spec["interfaces"] = [{"subnetName": spec.pop("subnetName")}]
        if "spot" in spec:
            spec["spot"].setdefault("eviction", "Deallocate")
        for disk in spec.get("disks", ()):
            disk.setdefault("caching", "ReadWrite")
        spec["instanceType"] = spec["instanceType"].lower()
        return {name: value for name, value in spec.items() if name != "retired"}


def claims(value):
    return {f"f:{k}": claims(v) for k, v in value.items()} if isinstance(value, dict) else {}


STOCK = {"instanceType": "m5.large", "sshPublicKey": "", "subnetName": "a", "spot": {}}
STOCK |= {"disks": [{"lun": 0, "size": 8}]}
ODD = STOCK | {"instanceType": "M5.large", "retired": True}
ROTATED = {"create AWSMachineTemplate", "delete AWSMachineTemplate", "update MachineDeployment"}


def pool(spec, **more):
    def program():
        machine = Template("work", **AWS, spec=spec, **more)
        boot = KUBEADM | {"name": "boot"}
        usual = {"cluster": "weu", "version": "v1.33.2", "size": 4}
        MachineDeployment("work", **usual, infrastructure=machine, bootstrap=boot)

    return program


def labelled(world):
    return world.apply(pool(ODD, labels={"team": "a"})).apply(pool(ODD))


def without_state(world):
    world.recorded.clear()
    return world


HISTORIES = {
    "created": lambda: Webhooked().apply(pool(ODD)),
    "created by a newer plugin": lambda: Webhooked("pulumi-kubernetes").apply(pool(ODD)),
    "labelled": lambda: labelled(Webhooked().apply(pool(ODD))),
    "lost": lambda: without_state(Webhooked().apply(pool(ODD))),
    "lost and found": lambda: without_state(Webhooked().apply(pool(ODD))).apply(pool(ODD)),
    "labelled and lost": lambda: without_state(labelled(Webhooked().apply(pool(ODD)))),
}


@pytest.mark.parametrize("history", HISTORIES)
class TestATemplateThatAWebhookRewrote:
    def test_is_not_edited(self, history):
        world = HISTORIES[history]()
        names, plan = set(world.live), world.plan(pool(ODD))
        assert not any(change.fields for change in plan.changes)
        assert set(labelled(world).live) == names and world.plan(pool(ODD)).changes == ()

    @pytest.mark.parametrize(
        "edit",
        [
            {"subnetName": "b"},
            {"subnetName": None},
            {"spot": None},
            {"sshPublicKey": "ssh-rsa A"},
            {"disks": [{"lun": 0}]},
            {"market": {}},
        ],
        ids=str,
    )
    def test_gets_a_successor_for_every_edit(self, history, edit):
        after = {name: value for name, value in (ODD | edit).items() if value is not None}
        plan = HISTORIES[history]().plan(pool(after))
        assert "create AWSMachineTemplate" in actions(plan) and plan.pools[0].impact == "roll"


def test_a_field_may_be_declared_where_the_webhook_has_put_it():
    moved = {k: v for k, v in STOCK.items() if k != "subnetName"}
    world = Webhooked().apply(pool(STOCK))
    assert world.plan(pool(moved | {"interfaces": [{"subnetName": "a"}]})).changes == ()


def test_a_providers_stock_template_survives_adoption_and_a_label():
    world = Webhooked()
    body = {"spec": {"template": {"spec": STOCK}}}
    world.store(Manifest.new(AWS["api_version"], AWS["kind"], "default", "work", **body), "helm")
    assert not world.plan(pool(STOCK, adopt=True)).failed
    world.apply(pool(STOCK, adopt=True)).apply(pool(STOCK, labels={"team": "a"}))
    assert world.plan(pool(STOCK, labels={"team": "a"})).changes == () and world.keys == 1
    assert set(actions(world.plan(pool(STOCK | {"subnetName": "b"})))) == ROTATED


def test_a_field_that_someone_removed_is_drift():
    world = Webhooked().apply(pool(STOCK))
    (key,) = (key for key in world.live if key.kind == AWS["kind"])
    edited = world.live[key].set(f"{SPEC}.disks", None)
    held = ("metadata", "managedFields", 0, "fieldsV1", "f:spec", "f:template", "f:spec", "f:disks")
    world.live[key] = edited.set(held, None)
    assert set(actions(world.plan(pool(STOCK)))) == ROTATED


def test_no_secret_is_written_into_the_note():
    def spec():
        return STOCK | {"retired": pulumi.Output.secret("hunter2")}

    world = Webhooked().apply(lambda: pool(spec())())
    world.apply(lambda: pool(spec(), labels={"team": "a"})())
    notes = [manifest.annotation(marks.DECLARED_AS) or "" for manifest in world.live.values()]
    assert "subnetName" in "".join(notes) and "hunter2" not in "".join(notes)


@pytest.mark.parametrize("pattern", ["g-*", "*-rolls-for-ever", "ok-capi-azure-filled-in"])
def test_the_shared_cases_hold(pattern):
    run = runpy.run_path(str(shared("cases/run_cases.py")))["run"]
    results = {case.name: run(case) for case in shared("cases/controllers").glob(pattern)}
    assert results and not any(results.values()), results
