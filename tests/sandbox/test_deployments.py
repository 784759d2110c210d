import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeplan_cli.sandbox.simulated import rollout
from tests.sandbox import manifests
from tests.sandbox.manifests import (
    GARDENER,
    LEGACY,
    address,
    gardener_class,
    gardener_deployment,
    rolling,
)
from tests.support.clusters import eventually

FLAVOURS = {
    "gardener": (gardener_class, gardener_deployment),
    "legacy": (manifests.legacy_class, manifests.legacy_deployment),
}


def completes(sandbox, deployment):
    def complete(live):
        status = live["status"]
        counts = {status.get(k, 0) for k in ("replicas", "updatedReplicas", "availableReplicas")}
        current = status["observedGeneration"] == live["metadata"]["generation"]
        return current and counts == {live["spec"].get("replicas", 0)}

    return sandbox.wait_for(**address(sandbox.apply(deployment)), condition=complete)


@pytest.mark.parametrize(
    ("flavour", "strategy", "lowest", "highest"),
    [
        ("gardener", rolling(1, 0), 3, 4),
        ("gardener", rolling(0, "70%"), 1, 3),
        ("gardener", {"type": "Recreate"}, 0, 3),
        ("legacy", rolling(0, 1), 2, 3),
    ],
)
def test_a_rollout_keeps_to_its_limits(sandbox, namespace, flavour, strategy, lowest, highest):
    machine_class, deployment = FLAVOURS[flavour]
    sandbox.apply(machine_class(namespace))
    sandbox.apply(machine_class(namespace, "larger", "m5.2xlarge"))
    completes(sandbox, deployment(namespace, replicas=3, strategy=strategy))
    mark = sandbox.cloud.mark()

    live = completes(sandbox, deployment(namespace, "larger", replicas=3, strategy=strategy))
    eventually(lambda: len(sandbox.list(live["apiVersion"], "Machine", namespace)) == 3)
    totals = [ready.total() for ready in sandbox.cloud.ready_history(namespace, since=mark)]
    assert (min(totals), max(totals)) == (lowest, highest)
    lost = sandbox.cloud.ledger(namespace, event="lost")
    drained = flavour == "gardener"
    assert [(e.pool, e.size, e.drained) for e in lost] == [("web", "m5.xlarge", drained)] * 3

    sandbox.delete(**address(live), policy="Foreground")
    assert sandbox.cloud.ready(namespace) == {}


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 4), st.integers(0, 4))
def test_any_rollout_ends_and_stays_within_its_budget(before, desired, surge, unavailable):
    budget = rollout.Budget.of(surge, unavailable, desired)
    old, current = list(range(before)), []
    for _ in range(30):
        booting = rollout.count_to_create(len(current), len(old), desired, budget)
        waiting = [-1] * booting
        assert len(old + current + waiting) <= max(before, desired + surge)
        gone = rollout.choose_to_remove(
            current + waiting, old, desired, budget, lambda each: each >= 0
        )
        old = [machine for machine in old if machine not in gone]
        assert len(old + current) >= min(before, desired - budget.unavailable)
        current += [99] * booting
    assert (len(old), len(current)) == (0, desired)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_an_edited_class_leaves_a_mixed_pool(sandbox, namespace, flavour):
    machine_class, deployment = FLAVOURS[flavour]
    sandbox.apply(machine_class(namespace))
    live = completes(sandbox, deployment(namespace, replicas=1))
    sandbox.apply(machine_class(namespace, size="m5.2xlarge"))
    sandbox.autoscale(namespace, "web", 2)
    sandbox.wait_for(**address(live), condition=lambda o: o["status"]["availableReplicas"] == 2)
    assert [e.size for e in sandbox.cloud.ledger(namespace)] == ["m5.xlarge", "m5.2xlarge"]


def test_legacy_defaults_are_written_back(sandbox, namespace):
    sandbox.apply(manifests.legacy_class(namespace))
    live = completes(sandbox, manifests.legacy_deployment(namespace))
    assert (live["spec"]["replicas"], live["spec"]["strategy"]) == (1, rolling(1, 0))
    sandbox.delete(**address(live))
    eventually(lambda: sandbox.list(LEGACY, "Machine", namespace) == [])


def test_gardener_ignores_an_invalid_deployment_in_silence(sandbox, namespace):
    deployment = sandbox.apply(gardener_deployment(namespace, replicas=1, strategy=rolling("1", 0)))
    log = sandbox.sandbox.status().logs / "simulated-controllers.log"
    eventually(lambda: f"{namespace}/web: ignored, because maxSurge" in log.read_text())
    assert sandbox.get(**address(deployment)) == deployment


def test_gardener_drops_a_count_of_zero(sandbox, namespace):
    assert "replicas" not in completes(sandbox, gardener_deployment(namespace, replicas=0))["spec"]


def test_a_failing_class_keeps_the_old_machines_and_can_be_rolled_back(sandbox, namespace):
    missing = {"name": "absent", "namespace": namespace}
    sandbox.apply(gardener_class(namespace))
    sandbox.apply(gardener_class(namespace, "broken", secretRef=missing))
    completes(sandbox, gardener_deployment(namespace, replicas=2))
    live = sandbox.apply(gardener_deployment(namespace, "broken", replicas=2))
    live = sandbox.wait_for(**address(live), condition=lambda o: o["status"]["failedMachines"])
    assert "no Secret" in live["status"]["failedMachines"][0]["lastOperation"]["description"]
    completes(sandbox, gardener_deployment(namespace, replicas=2))
    assert sandbox.cloud.ledger(namespace, event="lost") == []


def test_a_class_stays_until_its_last_machine_is_gone(sandbox, namespace):
    machine_class = sandbox.apply(gardener_class(namespace))
    live = completes(sandbox, gardener_deployment(namespace, replicas=1))
    sandbox.delete(**address(machine_class), wait=False)
    completes(sandbox, gardener_deployment(namespace, replicas=2))
    assert sandbox.get(**address(machine_class))["metadata"]["deletionTimestamp"]
    sandbox.delete(**address(live))
    sandbox.wait_gone(**address(machine_class))


def test_gardener_counts_a_machine_until_it_is_gone(sandbox, namespace):
    sandbox.apply(gardener_class(namespace))
    live = completes(sandbox, gardener_deployment(namespace, replicas=2))
    for machine in sandbox.list(live["apiVersion"], "Machine", namespace):
        held = [*machine["metadata"]["finalizers"], "example.com/draining"]
        sandbox.patch(**address(machine), patch={"metadata": {"finalizers": held}})
    sandbox.apply(gardener_deployment(namespace, replicas=1))
    live = sandbox.wait_for(
        **address(live), condition=lambda o: o["status"]["availableReplicas"] == 1
    )
    assert live["status"]["replicas"] == 2


def test_a_paused_deployment_scales_but_does_not_roll(sandbox, namespace):
    sandbox.apply(gardener_class(namespace))
    completes(sandbox, gardener_deployment(namespace, replicas=1))
    live = sandbox.apply(gardener_deployment(namespace, "next", replicas=2, paused=True))
    sandbox.wait_for(**address(live), condition=lambda o: o["status"]["availableReplicas"] == 2)
    assert [entry.image for entry in sandbox.cloud.ledger(namespace)] == ["large", "large"]


def test_an_in_place_update_keeps_the_machines(sandbox, namespace):
    limits = {"maxSurge": 0, "maxUnavailable": 1, "orchestrationType": "Auto"}
    strategy = {"type": "InPlaceUpdate", "inPlaceUpdate": limits}
    for name in ("large", "next"):
        sandbox.apply(gardener_class(namespace, name))
        completes(sandbox, gardener_deployment(namespace, name, replicas=2, strategy=strategy))
    machines = sandbox.list(GARDENER, "Machine", namespace)
    assert [machine["spec"]["class"]["name"] for machine in machines] == ["next", "next"]
    assert [entry.event for entry in sandbox.cloud.ledger(namespace)] == ["created", "created"]


def test_machines_that_never_boot_exceed_the_progress_deadline(sandbox, namespace):
    sandbox.simulate(namespace, unready="web")
    sandbox.apply(gardener_class(namespace))
    live = sandbox.apply(gardener_deployment(namespace, replicas=1, progressDeadlineSeconds=0))
    sandbox.wait_for(
        **address(live),
        condition=lambda o: o["status"]["conditions"][1]["reason"] == "ProgressDeadlineExceeded",
    )
