"""Twins share a label, and never a consent, a target or a digest."""

from pathlib import Path

import pytest

from nodeplan import capi_legacy, gardener, gcp
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.fingerprint import check_staleness, drop_unknown, take_fingerprint
from nodeplan.plan.inputs import Options
from nodeplan.testing import UNKNOWN, plan_between
from nodeplan_cli.operations import saved
from tests.plan.test_policy import errors
from tests.plan.worlds import World, classes

GARDENER = "MachineDeployment.machine.sapcloud.io/fleet/web"
LEGACY = "MachineDeployment.cluster.k8s.io/fleet/web"
HOSTS = "ComputeNodeGroup.compute.cnrm.cloud.google.com/fleet/web"
CONSENT = "nodeplan:allowDestroy"


def twins(first=4, second=4, hosts=2):
    def program():
        classes()
        here = {"namespace": "fleet"}
        gardener.MachineDeployment("web", **here, machine_class="large", size=first)
        versions = {"kubelet": "v1.14.4"}
        capi_legacy.MachineDeployment(
            "web", **here, machine_class="old", size=second, versions=versions
        )
        gcp.ComputeNodeGroup("web", **here, zone="us-central1-a", template="n2", size=hosts)

    return program


@pytest.mark.parametrize("text", [GARDENER, "ServerClass.metal.sidero.dev/a.b", f"{HOSTS}@eu/1"])
def test_an_address_reads_back(text):
    assert str(Address.parse(text)) == text


def test_a_label_is_consent_only_where_one_pool_needs_it():
    def plan(after, *allowed):
        return plan_between(twins(), after, config={CONSENT: list(allowed)})

    one = plan(twins(hosts=3), "fleet/web")
    assert (errors(one), one.missing_consent) == ([], ())
    both = twins(first=0, hosts=3)
    (problem,) = (d for d in plan(both, "fleet/web").diagnostics if d.severity == "error")
    assert (
        problem.code == "ambiguous-pool" and GARDENER in problem.detail and HOSTS in problem.detail
    )
    assert plan(both, HOSTS).missing_consent == (GARDENER,)
    assert plan(both, HOSTS, GARDENER).missing_consent == ()


@pytest.mark.parametrize("name", ["web", "fleet/web", "MachineDeployment/fleet/web"])
def test_a_short_target_that_names_twins_is_refused(name):
    world = World(twins())
    assert errors(world.plan(twins(5, 5), Options(targets=(name,)))) == ["ambiguous-pool"]


def test_an_address_picks_one_twin():
    world = World(twins())
    for options in (Options(targets=(LEGACY,)), Options(excludes=(GARDENER,))):
        assert [each.address for each in world.plan(twins(5, 5), options).changes] == [LEGACY]


def digests(world, program):
    built, inputs, draft = world.draft(program)
    return take_fingerprint("", built, inputs, draft)


def test_an_edit_of_either_twin_makes_a_plan_stale():
    world = World(twins())
    reviewed = digests(world, twins(5, 5))
    assert not check_staleness(reviewed, digests(world, twins(5, 5)))
    for address, edited in ((GARDENER, twins(1, 5)), (LEGACY, twins(5, 1))):
        assert address in check_staleness(reviewed, digests(world, edited))[0].detail


def test_a_setting_that_only_the_apply_knows_does_not_make_its_plan_stale():
    def limited(limit):
        args = {"zone": "us-central1-a", "template": "n2", "size": 1, "max_capacity_loss": limit}
        return lambda: (classes(), gcp.ComputeNodeGroup("g", namespace="fleet", **args))

    world = World(limited(10))
    reviewed, known, edited = (digests(world, limited(each)) for each in (UNKNOWN, 20, 30))
    assert not check_staleness(*drop_unknown(reviewed, known))
    assert check_staleness(*drop_unknown(known, edited))


def test_a_saved_plan_of_the_first_format_cannot_tell_twins_apart():
    old = saved.load(Path(__file__).parents[1] / "releases/0.1.0/plan.json")
    with pytest.raises(NodeplanError, match="cannot tell"):
        old.staleness(digests(World(twins()), twins(5, 5)))
