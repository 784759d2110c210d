"""Not knowing one input never makes a plan milder in silence."""

import itertools
from typing import get_args

import pulumi
import pytest

from nodeplan import Autoscale, capi_legacy, gardener, gcp, sidero
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.model.manifest import assoc, leaves
from nodeplan.model.plan import Impact
from nodeplan.plan.document import to_json
from nodeplan.testing import UNKNOWN, plan_between
from tests.plan.test_policy import errors, pools
from tests.plan.worlds import World, classes

HERE = {"namespace": "fleet"}
AKS = HERE | {"cluster": "weu", "version": "v1.32.6", "vm_size": "Standard_D4s_v5", "size": 4}
WEB = HERE | {"machine_class": "large", "size": 4}
OLD = WEB | {"machine_class": "old", "versions": {"kubelet": "v1.14.4"}}
HOSTS = HERE | {"zone": "us-central1-a", "template": "n2", "size": 4}
EDITS = [
    (AzureASOManagedMachinePool, AKS, {"size": 1}),
    (AzureASOManagedMachinePool, AKS, {"version": "v1.33.2"}),
    (AzureASOManagedMachinePool, AKS, {"vm_size": "Standard_D8s_v5"}),
    (AzureASOManagedMachinePool, AKS | {"size": Autoscale(min=4, max=9)}, {"size": 1}),
    (gardener.MachineDeployment, WEB, {"size": 0}),
    (gardener.MachineDeployment, WEB, {"machine_class": "small"}),
    (gardener.MachineDeployment, WEB, {"machine_class": "small", "strategy": {"type": "Recreate"}}),
    (capi_legacy.MachineDeployment, OLD, {"size": 2}),
    (capi_legacy.MachineDeployment, OLD, {"versions": {"kubelet": "v1.15.0"}}),
    (gcp.ComputeNodeGroup, HOSTS, {"size": 5}),
    (gcp.ComputeNodeGroup, HOSTS, {"zone": "us-central1-b"}),
]
LIMIT = {"nodeplan:maxCapacityLoss": 10}


def declaring(component, args):
    return lambda: (classes(), component("web", **args))


def severity(plan):
    return get_args(Impact).index(plan.pools[0].impact)


def codes(plan):
    return {each.code for each in plan.diagnostics}


def paths(value):
    return {steps[:n] for steps, _ in leaves(value) for n in range(1, len(steps) + 1)}


@pytest.mark.parametrize(("component", "args", "edit"), EDITS)
def test_any_one_argument_unknown(component, args, edit):
    world = World(declaring(component, args), LIMIT)
    known = world.plan(declaring(component, args | edit))
    assert set(errors(known)) <= {"capacity-loss"}
    for path in paths(args | edit) - {("namespace",)}:
        blind = assoc(args | edit, path, UNKNOWN)
        plan = world.plan(declaring(component, blind))
        assert "unchecked" in codes(plan), path
        assert plan.pools[0].impact not in ("none", "grow", "new-only"), path
        assert "capacity-loss" in codes(plan) or "capacity-loss" not in codes(known), path


@pytest.mark.parametrize(("component", "args", "edit"), EDITS)
def test_any_one_live_field_unreadable(component, args, edit):
    world = World(declaring(component, args), LIMIT)
    built, inputs, _ = world.draft(declaring(component, args | edit))
    known, healthy = world.replan(built, inputs.settings), dict(world.live)
    for key, live in healthy.items():
        for path in (p for p in paths(live.body) if p[0] == "spec" and p[1:]):
            world.live = healthy | {key: live.set(path, [["junk"]])}
            plan = world.replan(built, inputs.settings)
            spoke = plan.failed or "unchecked" in codes(plan)
            assert spoke or severity(plan) >= severity(known), path


def test_a_class_whose_servers_cannot_be_listed_does_not_escape_the_limit():
    def program(role):
        return lambda: sidero.ServerClass("metal", match_labels={"role": role})

    for after in (program("compute"), None):
        assert errors(plan_between(program("storage"), after, config=LIMIT)) == ["capacity-loss"]
    assert errors(plan_between(program("storage"), program("storage"), config=LIMIT)) == []


def test_a_secret_count_shows_nowhere_and_still_meets_the_limit():
    def program(size):
        return lambda: pools(a=pulumi.Output.secret(size), b=2)()

    plan = plan_between(program(731), program(619), config=LIMIT)
    shown = str(to_json(plan))
    assert not any(str(n * each) in shown for n, each in itertools.product((731, 619, 112), (1, 4)))
    assert plan.pools[0].secret_count and errors(plan) == ["capacity-loss"]
    assert (plan.capacity.before.nodes, plan.capacity.unknown_pools) == (2, 1)
