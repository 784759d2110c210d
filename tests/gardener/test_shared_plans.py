"""What a change does to machines, where both API groups agree."""

import pytest

from nodeplan.model.capacity import Capacity
from tests.gardener.fleets import both, built, pace, plan, pool, readiness, running


def said(result):
    """Less the warning that v1alpha1 alone gives of any loss, which its own tests hold."""
    return [each.code for each in result.diagnostics if each.code != "deployment-not-drained"]


SMALL = {"machine_class": "small"}
NEW_IMAGE = {"provider_spec": {"image": "two"}}


@both
def test_another_class_rolls_every_machine(family):
    result = family.update(after=SMALL)
    web = pool(result)
    assert (web.impact, web.nodes_replaced, web.consent_cause.code) == ("roll", 6, "loses-capacity")
    assert web.headline == "rolls 6 machines, 1 at a time"
    assert (web.before, web.after) == (Capacity(6, 48, 192, 0), Capacity(6, 12, 48, 0))
    assert web.lowest == web.after
    assert said(result) == []


@both
@pytest.mark.parametrize(
    ("strategy", "size", "lowest"),
    [
        (pace(2, 0), 6, 6),
        (pace(1, 2), 6, 4),
        (pace(0, "50%"), 6, 3),
        (pace(0, "10%"), 6, 5),
        (pace(0, 1), 4, 3),
        (pace(0, 2), 10, 6),
    ],
)
def test_the_lowest_point_follows_the_new_strategy_and_size(family, strategy, size, lowest):
    result = family.update(after={**SMALL, "strategy": strategy, "size": size})
    assert pool(result).lowest.nodes == lowest


@both
def test_a_rollout_that_may_stop_everything_is_warned_about(family):
    result = family.update(after={**SMALL, "strategy": pace(0, "100%")})
    assert (pool(result).lowest.nodes, said(result)) == (0, ["deployment-full-outage"])


@both
@pytest.mark.parametrize(
    ("after", "impact"),
    [
        ({"size": 8}, "grow"),
        ({"size": 2}, "shrink"),
        ({"strategy": pace(3, 3)}, "none"),
        ({"labels": {"team": "web"}}, "none"),
        ({"template_metadata": {"annotations": {"a": "b"}}}, "roll"),
        ({"template_metadata": {"labels": {"machine-template-hash": "1"}}}, "none"),
    ],
)
def test_only_the_template_rolls(family, after, impact):
    assert pool(family.update(after=after)).impact == impact


@both
def test_an_autoscaled_pool_rolls_at_its_live_count(family):
    auto = {"size": {"min": 2, "max": 20}, "strategy": pace(0, "25%")}
    live = running(family.deployment(**auto), 12, 12, 12).set("spec.replicas", 12)
    result = family.update(auto, auto | SMALL, [live])
    assert (pool(result).before.nodes, pool(result).lowest.nodes) == (12, 9)
    assert all(field.path != "spec.replicas" for field in result.changes[0].fields)


@both
def test_a_count_outside_a_new_range_is_left_alone_with_a_warning(family):
    result = family.update(after={"size": {"min": 1, "max": 3}})
    assert (pool(result).after.nodes, said(result)) == (6, ["deployment-out-of-range"])


@both
def test_surge_machines_are_not_planned_as_a_shrink(family):
    web = pool(family.update(live=[running(family.deployment(), total=7, updated=2)]))
    assert (web.impact, web.before.nodes) == ("none", 6)


def edit_class(family, before=None, after=None, size=6, live=()):
    users = [family.deployment(), family.deployment("api", size=size)]
    old, new = family.machine_class(**before or {}), family.machine_class(**after or {})
    return plan([old, *users], [new, *users], live)


@both
def test_an_edited_class_replaces_nothing_and_mixes_each_pool_that_has_machines(family):
    result = edit_class(family, after={**NEW_IMAGE, "cpu": 16}, size=0)
    web = pool(result)
    assert (web.impact, web.nodes_replaced, web.after.vcpus) == ("new-only", 0, 48)
    assert [(d.code, d.object) for d in result.diagnostics] == [
        ("deployment-mixed-pool", "MachineDeployment/fleet/web")
    ]


@both
def test_a_setting_removed_from_a_class_is_an_edit(family):
    result = edit_class(family, before={"provider_spec": {"image": "one", "disk": 50}})
    assert pool(result).impact == "new-only"


@both
def test_another_writers_setting_on_a_class_is_no_edit(family):
    claim = {"manager": "tagger", "fieldsV1": {"f:providerSpec": {"f:owner": {}}}}
    live = built(family.machine_class()).set("providerSpec.owner", "x")
    result = edit_class(family, live=[live.set("metadata.managedFields", [claim])])
    assert (pool(result).impact, result.changes) == ("none", ())


@both
@pytest.mark.parametrize("rotate", [False, True])
def test_restating_capacity_changes_no_machine(family, rotate):
    result = edit_class(family, {"rotate": rotate}, {"rotate": rotate, "cpu": 16, "gpu": 2})
    web = pool(result)
    assert [change.action for change in result.changes] == ["update"]
    assert (web.impact, web.before, web.after.gpus, said(result)) == ("none", web.after, 12, [])


@both
def test_a_rotated_class_rolls_all_its_deployments_and_then_goes(family):
    result = edit_class(family, {"rotate": True}, {"rotate": True, **NEW_IMAGE})
    actions = sorted((change.kind, change.action) for change in result.changes)
    assert actions == [
        ("MachineClass", "create"),
        ("MachineClass", "delete"),
        *[("MachineDeployment", "update")] * 2,
    ]
    assert [each.impact for each in result.pools] == ["roll", "roll"]
    assert said(result) == ["several-at-once"]


@both
def test_editing_a_class_names_its_users_outside_the_stack(family):
    result = edit_class(family, after=NEW_IMAGE, live=[family.child("Machine", "solo")])
    (shared,) = (d for d in result.diagnostics if d.code == "machine-class-shared-edit")
    assert "Machine/fleet/solo" in shared.detail
    assert "web" not in shared.detail


@both
def test_user_data_appears_nowhere_in_a_plan(family):
    old, new = ({"provider_spec": {"userData": text}} for text in ("first-boot", "second-boot"))
    result = edit_class(family, old, new)
    assert result.changes[0].fields[0].sensitive
    assert "-boot" not in repr(result)


def children(family, machine_class="large", replicas=1):
    owner = ("MachineDeployment", "web")
    machine = family.child("Machine", "web-1-a", machine_class, ("MachineSet", "web-1"))
    return [family.child("MachineSet", "web-1", machine_class, owner, replicas), machine][
        : 1 + replicas
    ]


def drop_large(family, before, after, live):
    small = family.machine_class("small")
    return plan([family.machine_class(), small, *before], [small, *after], live)


@both
def test_a_class_goes_with_the_deployment_that_is_repointed_or_deleted(family):
    for after in ([family.deployment(**SMALL)], []):
        assert "in-use" not in said(
            drop_large(family, [family.deployment()], after, children(family))
        )


@both
def test_a_class_stays_while_a_deployment_names_it_even_at_zero(family):
    idle = [family.deployment(size=0)]
    assert {*said(drop_large(family, idle, idle, []))} == {"in-use", "deployment-class-missing"}


@both
def test_an_unfinished_rollout_needs_the_old_class_but_its_history_does_not(family):
    moved = [family.deployment(**SMALL)]
    assert said(drop_large(family, moved, moved, children(family))) == ["in-use"]
    assert said(drop_large(family, moved, moved, children(family, replicas=0))) == []


@both
@pytest.mark.parametrize("kind", ["Machine", "MachineSet"])
def test_a_class_stays_for_what_belongs_to_no_deployment(family, kind):
    (problem,) = drop_large(family, [], [], [family.child(kind, "solo", replicas=0)]).diagnostics
    assert (problem.code, f"{kind}/fleet/solo" in problem.detail) == ("in-use", True)


@both
@pytest.mark.parametrize(
    ("before", "after", "refused"),
    [
        ({"paused": True}, {"paused": True, **SMALL}, True),
        ({"paused": True}, {"paused": True, "size": 8}, False),
        ({}, {"paused": True, **SMALL}, True),
        ({}, {"paused": True}, False),
        ({"paused": True}, {"paused": True, "labels": {"a": "b"}}, False),
        ({"paused": True}, {"paused": False, **SMALL}, False),
        ({"paused": True}, SMALL, False),
    ],
)
def test_a_paused_pool_does_not_roll_but_can_be_paused_and_unpaused(family, before, after, refused):
    assert said(family.update(before, after)) == (["deployment-paused"] if refused else [])


@both
def test_a_pause_by_hand_is_respected_and_not_undone(family):
    live = [running(family.deployment()).set("spec.paused", True)]
    assert family.update(live=live).changes == ()
    assert said(family.update(after=SMALL, live=live)) == ["deployment-paused"]
    assert said(family.update(after={"paused": False, **SMALL}, live=live)) == []


@both
def test_unpausing_shows_the_rollout_that_was_held(family):
    live = running(family.deployment(paused=True), updated=2)
    assert pool(family.update({"paused": True}, {}, [live])).impact == "roll"


def midway(family, old, new, **args):
    """A rollout from `small` to `large`. Each set's counts are its machines and the available."""
    owner = ("MachineDeployment", "web")
    sets = [
        family.child("MachineSet", f"web-{name}", name, owner)
        .set("spec.template.metadata.labels.machine-template-hash", name)
        .set("status", {"replicas": machines, "availableReplicas": available})
        for name, (machines, available) in {"small": old, "large": new}.items()
    ]
    web = family.deployment(size=3, **args)
    return [running(web, old[0] + new[0], new[0], old[1] + new[1]), *sets]


@both
@pytest.mark.parametrize(
    ("old", "new", "size", "headline", "replaced", "lowest"),
    [
        ((3, 3), (1, 0), 3, "rolls 1 machine, 1 at a time", 1, 3),
        ((2, 2), (2, 1), 3, "rolls 2 machines, 2 at a time", 2, 2),
        ((0, 0), (3, 3), 3, "rolls 3 machines, 2 at a time", 3, 2),
        ((3, 3), (0, 0), 3, "", 0, 3),
        ((3, 3), (1, 0), 5, "rolls 1 machine, 1 at a time; adds 2 machines", 1, 3),
        ((2, 2), (1, 0), 2, "removes 1 machine", 0, 2),
    ],
)
def test_a_revert_replaces_only_what_the_rollout_made(
    family, old, new, size, headline, replaced, lowest
):
    usual = {"size": 3, "strategy": pace(1, 1)}
    live = midway(family, old, new, strategy=pace(1, 1))
    web = pool(family.update(usual, usual | SMALL | {"size": size}, live))
    assert (web.headline, web.nodes_replaced, web.lowest.nodes) == (headline, replaced, lowest)


@both
def test_a_revert_loses_none_of_the_capacity_that_never_came(family):
    live = midway(family, (3, 3), (1, 0))
    web = pool(family.update({"size": 3}, {"size": 3} | SMALL, live))
    assert (web.before.vcpus, web.lowest.vcpus, web.after.vcpus) == (6, 6, 6)


@both
def test_a_third_template_replaces_every_machine(family):
    third = {"size": 3, "template_metadata": {"labels": {"a": "b"}}} | SMALL
    web = pool(family.update({"size": 3}, third, midway(family, (3, 3), (1, 0))))
    assert web.nodes_replaced == 3


@both
def test_a_pool_that_is_created_paused_is_warned_about(family):
    result = plan([], [family.machine_class(), family.deployment(paused=True)])
    assert said(result) == ["deployment-created-paused"]


@both
def test_a_selector_may_change_only_to_one_that_keeps_the_machines(family):
    by_a, by_b = ({"selector": {"match_labels": {key: "1"}}} for key in "ab")
    labelled = {"template_metadata": {"labels": {"a": "1", "b": "1"}}}
    assert said(family.update(by_a, by_b)) == ["deployment-selector-change"]
    assert said(family.update(by_a | {"size": 0}, by_b)) == []
    kept = family.update(by_a | labelled, by_b | labelled)
    assert (said(kept), pool(kept).impact) == ([], "none")


@both
@pytest.mark.parametrize(
    ("counts", "state"),
    [
        ((6, 6, 6), "ready"),
        ((7, 6, 6), "waiting"),
        ((6, 5, 6), "waiting"),
        ((6, 6, 5), "waiting"),
        ((0, 0, 0), "waiting"),
    ],
)
def test_ready_needs_all_three_counts(family, counts, state):
    assert readiness(family, running(family.deployment(), *counts)).state == state


@both
def test_a_status_from_before_the_change_is_not_ready(family):
    web = family.deployment()
    assert readiness(family, running(web, observedGeneration=1)).state == "waiting"
    assert readiness(family, built(web)).state == "waiting"
    assert readiness(family, running(family.deployment(size=0), 0, 0, 0)).state == "ready"


@both
def test_waiting_cannot_finish_a_paused_rollout(family):
    paused = family.deployment(paused=True)
    assert readiness(family, running(paused, updated=2)).state == "failed"
    assert readiness(family, running(paused, 0, 0, 0)).state == "failed"
    assert readiness(family, running(paused, available=5)).state == "waiting"
    assert readiness(family, running(paused)).state == "ready"


@both
def test_an_autoscaled_pool_at_zero_rolls_what_it_has_by_then(family):
    idle = {"size": {"min": 0, "max": 9}}
    assert pool(family.update(idle, idle | SMALL)).impact == "roll"
