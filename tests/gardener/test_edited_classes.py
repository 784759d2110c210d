"""A class that is edited in place leaves its machines as they were, and later plans know that."""

from importlib import import_module

import pytest

from nodeplan.kinds.pools import list_machines
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.objects import Objects
from tests.gardener.fleets import both, built, plan, pool
from tests.plan.worlds import World

MADE, EDITED, GROWN, LABELLED = (f"2030-01-0{day}T00:00:00Z" for day in (1, 2, 3, 4))


def with_image(family, image, **args):
    return family.machine_class(provider_spec={"image": image}, **args)


def applied(family, live, declaration, time):
    """The class as the API server has it once nodeplan has written the declaration over it."""
    kind = family.kinds[0]
    sent = kind.carry_over(Unit(kind, (built(declaration),)), Unit(kind, (live,))).primary
    return sent.set("metadata.managedFields", [{"manager": marks.FIELD_MANAGER, "time": time}])


def patched(family, **args):
    first = built(with_image(family, "one"))
    return applied(family, first, with_image(family, "two", **args), EDITED)


def fleet(family, *times):
    owner = ("MachineDeployment", "web")
    machines = [
        family.child("Machine", f"web-1-{n}", owner=("MachineSet", "web-1"))
        .set("metadata.creationTimestamp", time)
        .set("status.phase", "Running")
        for n, time in enumerate(times)
    ]
    return [family.child("MachineSet", "web-1", owner=owner, replicas=len(times)), *machines]


def images(family, machine_class, *times):
    web = built(family.deployment(size=len(times)))
    live = Objects([web, machine_class, *fleet(family, *times)])
    return [(m.spec.image, m.outdated) for m in list_machines(Unit(family.kinds[1], (web,)), live)]


@both
def test_only_machines_from_after_the_edit_have_the_new_image(family):
    assert images(family, patched(family), MADE, GROWN) == [("one", True), ("two", False)]


@both
def test_a_later_write_keeps_the_time_of_the_edit(family):
    labelled = applied(
        family, patched(family), with_image(family, "two", labels={"a": "b"}), LABELLED
    )
    assert images(family, labelled, MADE, GROWN) == [("one", True), ("two", False)]


@both
def test_a_revert_makes_the_first_machines_current_again(family):
    reverted = applied(family, patched(family), with_image(family, "one"), LABELLED)
    assert images(family, reverted, MADE, GROWN) == [("one", False), ("two", True)]


@both
@pytest.mark.parametrize(
    ("image", "times", "outdated"),
    [("one", (MADE, MADE), 0), ("one", (MADE, GROWN), 1), ("three", (MADE, GROWN), 2)],
)
def test_the_plan_of_a_revert_counts_what_status_will(family, image, times, outdated):
    web, live, declared = family.deployment(size=2), patched(family), with_image(family, image)
    result = plan([with_image(family, "two"), web], [declared, web], [live, *fleet(family, *times)])
    later = images(family, applied(family, live, declared, LABELLED), *times)
    assert pool(result).nodes_outdated == sum(is_old for _, is_old in later) == outdated
    warned = [each.detail for each in result.diagnostics if each.code == "deployment-mixed-pool"]
    assert [f"leaves {outdated} machine" in each for each in warned] == [True] * bool(outdated)
    assert ("goes back" in pool(result).headline) is (outdated == 0)


@both
def test_a_class_in_mid_rollout_waits_for_machines_and_not_for_a_repointing(family):
    web = family.deployment(size=2, machine_class="small")
    program = [family.machine_class(), family.machine_class("small"), web]
    (refusal,) = plan(program, program[1:], fleet(family, MADE, MADE)).diagnostics
    assert "older machines of MachineDeployment/fleet/web still need it" in refusal.detail
    assert refusal.code == "in-use" and "Repoint" not in refusal.fix


@both
def test_a_secret_setting_is_not_repeated_in_the_annotation(family):
    first = built(with_image(family, "hunter2")).annotated(
        {marks.SECRET_FIELDS: '["providerSpec"]'}
    )
    edited = applied(family, first, with_image(family, "two"), EDITED)
    assert "hunter2" not in repr(edited) and images(family, edited, MADE) == [(None, True)]


@both
def test_later_plans_count_the_machines_at_the_size_that_they_have(family):
    program = [with_image(family, "two", cpu=16), family.deployment(size=2)]
    result = plan(program, program, [patched(family, cpu=16), *fleet(family, MADE, GROWN)])
    assert (pool(result).before.vcpus, result.changes) == (8 + 16, ())


@both
@pytest.mark.parametrize(("time", "impact"), [(MADE, "roll"), (GROWN, "none")])
def test_a_later_rotate_replaces_the_machines_if_any_is_from_before(family, time, impact):
    web = family.deployment(size=2)
    before, after = (with_image(family, "two", rotate=each) for each in (False, True))
    result = plan([before, web], [after, web], [patched(family), *fleet(family, time, GROWN)])
    assert pool(result).impact == impact


@both
def test_the_edited_class_goes_once_its_successor_has_the_machines(family):
    def program(rotate):
        def declare():
            for each in (with_image(family, "two", rotate=rotate), family.deployment()):
                module = import_module(f"nodeplan.{family.name}")
                getattr(module, each.kind.name)(each.name, **each.args)

        return declare

    world, before = World(program(True)), World(program(False))
    (key,) = (each for each in before.live if each.kind == "MachineClass")
    noted = {marks.EARLIER_SETTINGS: patched(family).annotation(marks.EARLIER_SETTINGS)}
    world.live = {key: before.live[key].annotated(noted), **world.live}
    world.recorded[key] = before.recorded[key]
    changes = world.plan(program(True)).changes
    assert [(each.action, each.name) for each in changes] == [("delete", "large")]
