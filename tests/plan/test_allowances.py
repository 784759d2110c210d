"""A later plan, of the gate, a retry or a saved plan, is held to the one that was reviewed."""

import json

import pulumi
import pytest

from nodeplan import Autoscale, capi, from_yaml
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.values import replace
from nodeplan.plan.allowances import hold_to_drafts
from nodeplan.plan.containers import OtherDeletion, add_losses
from nodeplan.plan.gate import Gate
from nodeplan.plan.inputs import Options
from nodeplan.plan.stack import join_drafts
from nodeplan.plan.writes import leave_as_it_is
from nodeplan.stack.state import HELM_RELEASE, State
from nodeplan.testing import declare
from tests.plan.test_policy import pools
from tests.plan.worlds import World

KIND, VERSION = "MachineDeployment", "spec.template.spec.version"


def workers(version="v1.33.2", size=4, **more):
    template = {"api_version": "infrastructure.cluster.x-k8s.io/v1beta2", "name": "machines"}
    return lambda: capi.MachineDeployment(
        "web",
        namespace="fleet",
        cluster="weu",
        version=version,
        size=size,
        bootstrap_secret="boot",
        infrastructure=template | {"kind": "OtherMachineTemplate"},
        **more,
    )


def scale(world, count):
    world.edit(KIND, "web", "spec.replicas", count)
    world.edit(KIND, "web", "status.replicas", count)


def later(world, program, meanwhile):
    """The errors of a plan that is made after the world has moved on from a reviewed one."""
    built, inputs, draft = world.draft(program)
    meanwhile(draft)
    plan = world.replan(built, hold_to_drafts(inputs.settings, [draft]))
    return [each.detail for each in plan.diagnostics if each.severity == "error"]


def test_a_label_does_not_become_a_roll():
    world = World(workers())
    (said,) = later(
        world, workers(labels={"a": "b"}), lambda _: world.edit(KIND, "web", VERSION, "v1.33.1")
    )
    assert "Its impact would be roll, and not none." in said


@pytest.mark.parametrize(("start", "then"), [(0, 10), (2, 10), (8, 1)])
def test_the_roll_of_an_autoscaled_pool_covers_its_range(start, then):
    world = World(workers(size=Autoscale(min=0, max=10)))
    scale(world, start)
    upgrade = workers("v1.33.3", Autoscale(min=0, max=10))
    assert later(world, upgrade, lambda _: scale(world, then)) == []


def test_the_roll_of_an_autoscaled_pool_does_not_cover_more_than_its_maximum():
    world = World(workers(size=Autoscale(min=1, max=10)))
    (said,) = later(world, workers("v1.33.3", Autoscale(min=1, max=10)), lambda _: scale(world, 11))
    assert "replaced would be 11, and not 10" in said


def test_a_change_that_has_landed_is_not_made_a_second_time():
    world = World(workers(size=6))

    def land_and_undo(draft):
        for write in draft.write_sets[0].writes:
            key = write.manifest.key
            world.live[key] = write.manifest.set("metadata.uid", f"uid of {key}")
            world.recorded[key] = replace(world.recorded[key], manifest=write.manifest)
        scale(world, 6)

    (said,) = later(world, workers(size=4), land_and_undo)
    assert said.startswith("The planned change was made")


def test_the_gate_gives_the_write_of_the_fresh_plan():
    world = World(workers(size=Autoscale(min=1, max=10)))
    built, then, draft = world.draft(workers(size=Autoscale(min=1, max=10), labels={"a": "b"}))
    scale(world, 9)
    verdict = Gate(built, draft, then, world.inputs(then.settings)).judge(draft.write_sets[0])
    assert verdict.write_set.writes[0].manifest.get("spec.replicas") == 9


def test_a_pool_that_is_being_adopted_keeps_the_count_that_it_has_at_the_gate():
    program = workers(size=Autoscale(min=1, max=20), adopt=True)
    world = World(program)
    world.recorded.clear()
    world.edit(KIND, "web", "metadata.annotations", None)
    built, then, draft = world.draft(program)
    scale(world, 11)
    verdict = Gate(built, draft, then, world.inputs(then.settings)).judge(draft.write_sets[0])
    assert verdict.write_set.writes[0].manifest.get("spec.replicas") == 11


def test_a_deployment_with_no_replicas_keeps_the_count_that_it_has_at_the_gate(tmp_path):
    body = declare(workers()).find(KIND)
    del body["spec"]["replicas"]
    (file := tmp_path / "web.json").write_text(json.dumps(body))
    world = World(lambda: from_yaml(file))
    scale(world, 2)
    body["metadata"]["labels"] = {**body["metadata"].get("labels", {}), "a": "b"}
    file.write_text(json.dumps(body))
    built, then, draft = world.draft(lambda: from_yaml(file))
    scale(world, 11)
    verdict = Gate(built, draft, then, world.inputs(then.settings)).judge(draft.write_sets[0])
    assert verdict.write_set.writes[0].manifest.get("spec.replicas") == 11


def test_keeping_an_entry_sends_nothing_that_the_cluster_does_not_have():
    world = World(workers())
    ((key, entry),) = world.recorded.items()
    scale(world, 9)
    inputs = world.draft(workers())[1]
    assert leave_as_it_is(entry, inputs).ignored == (("spec", "replicas"),)
    failed = entry.manifest.set(VERSION, "v1.34.0").annotated({"nodeplan/revision": "2"})
    write = leave_as_it_is(replace(entry, manifest=failed), inputs)
    assert not write.frozen and write.manifest.get("spec") == world.live[key].get("spec")


@pytest.mark.parametrize(
    ("key", "value"), [("example.com/tier", "tin"), ("a-b", "tin"), ("tier", None)]
)
def test_a_failed_entry_sends_the_live_values_where_the_plugin_cannot_keep_them(key, value):
    program, label = workers(labels={key: "gold"}), ("metadata", "labels", key)
    world = World(program)
    (entry,) = world.recorded.values()
    world.edit(KIND, "web", label, value)
    inputs = world.draft(program)[1]
    kept, sent = (leave_as_it_is(entry, inputs, has_failed=each) for each in (False, True))
    assert kept.frozen and not kept.is_current
    assert not sent.frozen and sent.manifest.get(label) == value


@pytest.mark.parametrize(
    ("going", "takes"),
    [
        (Key("", "Namespace", None, "fleet"), True),
        (Key("", "Namespace", None, "other"), False),
        (Key("cluster.x-k8s.io", "Cluster", "fleet", "weu"), True),
        (Key("cluster.x-k8s.io", "Cluster", "fleet", "neu"), False),
        (Key("cluster.x-k8s.io", "Cluster", "other", "weu"), False),
        (Key("", "CustomResourceDefinition", None, "machines.cluster.x-k8s.io"), True),
        (Key("", "CustomResourceDefinition", None, "issuers.cert-manager.io"), False),
        (Key("", "ConfigMap", "fleet", "weu"), False),
    ],
)
def test_what_takes_a_pool_with_it_is_its_loss(going, takes):
    _, inputs, draft = World(pools(a=3)).draft(pools(a=3))
    draft = add_losses(draft, inputs, [OtherDeletion("urn", going, None)])
    plan = join_drafts([draft], inputs.settings)
    assert (plan.capacity.after.nodes, plan.failed) == ((0, True) if takes else (3, False))


def without(token, outputs, options=None):
    """The errors of a plan that keeps a pool in `fleet`, and deletes another resource."""
    resource = {"urn": f"urn:pulumi:dev::p::{token}::it", "type": token, "outputs": outputs}
    _, inputs, draft = World(pools(a=3)).draft(pools(a=3), options)
    draft = add_losses(draft, inputs, [*State.of([resource]).other_objects.values()])
    return [each.code for each in draft.diagnostics if each.severity == "error"]


@pytest.mark.parametrize(
    ("namespace", "api", "name", "said"),
    [
        ("x", "Namespace/v1", "fleet", ["takes-a-pool"]),
        ("x", "Namespace/v1", "other", []),
        ("fleet", "Cluster.cluster.x-k8s.io/cluster.x-k8s.io/v1beta2", "weu", ["takes-a-pool"]),
        ("x", "Cluster.cluster.x-k8s.io/cluster.x-k8s.io/v1beta2", "weu", []),
        ("x", "MachinePool.cluster.x-k8s.io/cluster.x-k8s.io/v1beta2", "fleet/a", ["takes-a-pool"]),
        ("fleet", "Deployment.apps/apps/v1", "a", []),
        ("x", "Application.argoproj.io/argoproj.io/v1alpha1", "apps", ["may-take-pools"]),
    ],
)
def test_a_helm_release_is_judged_by_its_objects(namespace, api, name, said):
    outputs = {"namespace": namespace, "name": "base", "resourceNames": {api: [name]}}
    assert without(HELM_RELEASE, outputs) == said


def test_what_flux_installed_is_unseen_until_its_user_says_that_it_is_no_pool():
    made = Manifest.new("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux", "base")
    token = f"kubernetes:{made.api_version}:Kustomization"
    assert without(token, {"__inputs": made.body}) == ["may-take-pools"]
    assert without(token, {"__inputs": made.body}, Options(destroy=True)) == []
    marked = made.annotated({"nodeplan/holds-no-pools": "true"})
    assert without(token, {"__inputs": marked.body}) == []


def test_another_stacks_pool_in_a_deleted_namespace_needs_consent():
    world = World(pools(a=3))
    world.recorded.clear()
    for kind in ("AzureASOManagedMachinePool", "MachinePool"):
        world.edit(kind, "a", ("metadata", "annotations", "nodeplan/owner"), "other/prod")
    _, inputs, draft = world.draft(lambda: None, Options())
    going = OtherDeletion("urn", Key("", "Namespace", None, "fleet"), None)
    plan = join_drafts([add_losses(draft, inputs, [going])], inputs.settings)
    assert plan.missing_consent == ("fleet/a",) and not plan.failed
    assert plan.pools[0].outside and plan.capacity.before.nodes == 0


@pytest.mark.parametrize(
    "option", [{"ignore_changes": ["spec.replicas"]}, {"replace_on_changes": ["*"]}]
)
def test_an_option_that_no_plan_takes_in_is_refused(option):
    (problem,) = declare(workers(opts=pulumi.ResourceOptions(**option))).errors
    assert problem.code == "unsupported-option" and next(iter(option)) in problem.detail
