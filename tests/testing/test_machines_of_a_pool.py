"""Plans, costs and status come from the machines that a kind reports, whatever its spec says."""

import importlib
import random
from datetime import UTC, datetime, timedelta

import pulumi
import pytest

from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import Machines, MachineSpec, Pace, Rollout
from nodeplan.kinds.outcomes import PoolChange, work_out
from nodeplan.model.manifest import parse_path
from nodeplan.model.plan import UnjudgedField
from nodeplan.model.values import replace
from nodeplan.report.contents import report
from nodeplan.testing import HolderContract
from nodeplan_cli.operations.status import list_own_rows
from nodeplan_cli.views.markdown import render
from nodeplan_cli.views.status import StackStatus, build_status_document
from tests.plan.worlds import World
from tests.views.readers import status_lines

HERDS = '''
"""A pool whose simulated controller lists its machines in the status. A type is `c<vCPUs>`."""
from datetime import datetime
from typing import TypedDict
from nodeplan.extending import *

class Spec(TypedDict, total=False):
    count: int
    most: int
    type: str
    image: str
    strategy: str
    unavailable: int
    note: str
    tuning: str
    after: str
    rack: str

class Args(Spec, CommonArgs, PoolArgs, total=False):
    namespace: str

def spec_of(of):
    rack = Key("example.com", "Herd", "default", of["rack"]) if "rack" in of else None
    size, kind = {"vcpus": int(of["type"][1:])}, MachineType(of["type"])
    return MachineSpec(size=size, type=kind, version="v1", image=of.get("image"), drawn_from=rack)

class HerdKind(Pool):
    name, family, args = "Herd", "herds", Args
    apis = (Api(group="example.com", kind="Herd", plural="herds", controller="none",
                versions={"v1": TypedDict("Body", {"spec": Spec})}),)
    fields = Fields(
        harmless=("spec.count", "spec.most", "spec.note", "spec.unavailable"),
        judged=("spec.type", "spec.image", "spec.strategy", "spec.after", "spec.rack"),
        unconfirmed=("spec.tuning",),
    )

    def declared_count(self, unit):
        return None if unit.primary.get("spec.most") == 0 else unit.primary.get("spec.count")

    def scaling(self, unit):
        most = unit.primary.get("spec.most")
        return Scaling(range=most and {"min": 0, "max": most}, external=most == 0)

    def new_machine(self, unit, objects):
        return spec_of(unit.primary.get("spec"))

    def machines(self, unit, live):
        if (listed := unit.primary.get("status.machines")) is None:
            return super().machines(unit, live)
        made, rolls = self.new_machine(unit, live), unit.primary.get("spec.strategy") != "OnDelete"
        return [
            Machines(
                name=f"m{n}", spec=spec_of(each), in_service=each["up"], phase=each["phase"],
                outdated=spec_of(each) != made, replacing=rolls and spec_of(each) != made,
                created=datetime.fromisoformat(each["born"]),
            )
            for n, each in enumerate(listed)
        ]

    def rollout(self, change, scope):
        changed, spec = {d.steps[-1] for d in change.differences}, change.after.primary.get("spec")
        if "after" in changed:
            return Rollout(starts=datetime.fromisoformat(spec["after"]))
        if not changed & {"type", "image", "strategy"}:
            return None
        machines = self.machines(change.before, scope.before)
        return Rollout(
            impact="new-only" if spec.get("strategy") == "OnDelete" else "roll",
            spared=[each.name for each in machines if each.spec == spec_of(spec)],
            one_for_one=spec.get("strategy") != "Cheapest",
        )

    def pace(self, change, scope, count):
        return Pace(1, change.after.primary.get("spec.unavailable") or 0)

    def readiness(self, unit, live, *, rotating):
        listed = live.get(unit.key).get("status.machines") or ()
        return READY if all(each["up"] for each in listed) else Readiness("waiting", "starting")

class Herd(Component):
    kind = HerdKind()

    def __init__(self, name, *, opts=None, **args):
        super().__init__(name, args, opts)

KINDS = (HerdKind(),)
'''


@pytest.fixture(autouse=True)
def _herds(install):
    install("herds = herds:KINDS", herds=HERDS)


def herd(name="web", **args):
    return importlib.import_module("herds").Herd(name, namespace="default", **{"count": 4} | args)


def some(count, kind, up=True, **more):
    born = (datetime.now(UTC) - timedelta(hours=3, seconds=10)).isoformat()
    phase = "Running" if up else "Pending"
    return [{"type": kind, "up": up, "born": born, "phase": phase, **more}] * count


def world_of(machines, config=None, **args):
    world = World(lambda: herd(**args), config)
    world.edit("Herd", "web", "status.machines", machines)
    return world


def planned(world, **args):
    return world.draft(lambda: herd(**args))[2].pools[0]


def course(pool, measure="vcpus"):
    return tuple(getattr(each, measure) for each in (pool.before, pool.lowest, pool.after))


def errors(plan):
    return [each.code for each in plan.diagnostics if each.severity == "error"]


LIMIT = {"nodeplan:maxCapacityLoss": 25}


def test_a_fix_to_a_stuck_rollout_is_measured_from_the_machines_that_serve():
    world = world_of(some(4, "c16") + some(1, "c2", up=False), LIMIT, type="c2")
    plan = world.plan(lambda: herd(type="c4"))
    assert course(plan.pools[0]) == (64, 16, 16) and errors(plan) == ["capacity-loss"]


@pytest.mark.parametrize("down", [0, 1])
def test_the_revert_of_a_stuck_rollout_loses_nothing(down):
    machines = some(4 - down, "c2") + some(1 + down, "c16", up=False)
    world = world_of(machines, {"nodeplan:maxCapacityLoss": 0}, type="c16", unavailable=down)
    plan = world.plan(lambda: herd(type="c2", unavailable=down))
    assert course(plan.pools[0]) == (8 - 2 * down, 8 - 2 * down, 8) and not errors(plan)
    assert planned(world, type="c2", unavailable=down).lost == 0


def test_a_stuck_rollout_takes_its_share_out_of_a_smaller_count_too():
    machines = some(7, "c2") + some(4, "c4", up=False)
    world = world_of(machines, type="c4", count=10, unavailable=3)
    pool = planned(world, type="c4", count=5, unavailable=3)
    assert (course(pool.plan, "nodes"), pool.plan.needs_consent) == ((7, 2, 5), True)


def test_machines_may_be_yielded(monkeypatch):
    world = world_of(some(4, "c2"), type="c2", unavailable=4)
    kind = importlib.import_module("herds").HerdKind
    listed = kind.machines
    monkeypatch.setattr(kind, "machines", lambda *args: iter(listed(*args)))
    pool = planned(world, type="c4", unavailable=4)
    assert (pool.plan.impact, course(pool.plan, "nodes")) == ("roll", (4, 0, 4))


def test_a_pool_that_rolls_by_itself_is_rolling_and_no_change():
    pool = planned(world_of(some(4, "c2") + some(1, "c4", up=False), type="c4"), type="c4")
    assert (pool.rolling, pool.out_of_service, pool.plan.impact) == (True, 1, "none")
    assert (pool.lost, pool.replaced, course(pool.plan)) == (0, 0, (8, 8, 8))
    waiting = world_of(some(4, "c2"), type="c4", strategy="OnDelete")
    pool = planned(waiting, type="c4", strategy="OnDelete")
    assert not pool.rolling and pool.plan.nodes_outdated == 4


def test_deleting_a_pool_counts_the_machines_that_are_spare_or_out_of_service():
    world = world_of(some(4, "c2", up=False) + some(1, "c4", up=False), type="c4")
    (pool,) = world.draft(lambda: None)[2].pools
    assert (pool.lost, pool.plan.headline) == (5, "DESTROYS 5 machines")


def test_a_roll_counts_what_it_replaces_apart_from_what_it_loses():
    pool = planned(world_of(some(6, "c2"), type="c2", count=6), type="c4", unavailable=1)
    assert (pool.lost, pool.replaced, course(pool.plan, "nodes")) == (2, 4, (6, 3, 4))
    assert pool.plan.headline == "rolls 4 machines, 2 at a time; removes 2 machines"


@pytest.mark.parametrize(("wanted", "impact"), [(None, "shrink"), (5, "shrink"), (2, "none")])
def test_a_count_that_is_set_on_an_unknown_number_of_machines_may_remove_some(wanted, impact):
    machines = [Machines(count=None)]
    change = PoolChange(mode="update", noun="node", machines=machines, wanted=wanted, will=2)
    outcome = work_out(change)
    assert (outcome.impact, outcome.uncertain) == (impact, impact == "shrink")


def test_an_autoscaled_pool_at_zero_still_rolls():
    pool = planned(world_of([], type="c2", most=10), type="c4", most=10)
    assert (pool.plan.impact, pool.replaced, pool.plan.autoscale["max"]) == ("roll", 0, 10)


def test_machines_are_billed_as_what_they_are_until_they_are_replaced(tmp_path):
    (file := tmp_path / "prices.csv").write_text("type,hourly\nc2,0.25\nc96,12\n")
    config = {"nodeplan:prices": str(file), "nodeplan:maxMonthlyIncrease": 100}
    world = world_of(some(4, "c2"), config, type="c96", strategy="OnDelete")
    plan = world.plan(lambda: herd(type="c96", strategy="RollingUpdate"))
    assert course(plan.pools[0], "monthly_cost") == (730, 730, 35040)
    assert errors(plan) == ["cost-increase"]
    plan = world.plan(lambda: herd(type="c96", strategy="OnDelete", count=5))
    assert course(plan.pools[0], "monthly_cost") == (730, 730, 9490)


def test_servers_that_roll_are_out_of_service_although_their_class_keeps_them():
    def program(**args):
        herd("rack", type="c8", count=5)
        herd(type="c8", count=5, rack="rack", unavailable=5, **args)

    plan = World(program, LIMIT).plan(lambda: program(image="new"))
    assert course(plan.capacity, "nodes") == (5, 0, 5) and errors(plan) == ["capacity-loss"]


def test_a_rollout_for_later_replaces_none_yet_and_then_all_at_once():
    def program(**args):
        for name in "abc":
            herd(name, type="c2", unavailable=1, **args)

    world = World(program, {"nodeplan:maxPoolsAtOnce": 1})
    plan = world.plan(lambda: program(after="2999-01-01T00:00:00Z"))
    assert [(pool.nodes_replaced, pool.step) for pool in plan.pools] == [(0, None)] * 3
    assert course(plan.capacity, "nodes") == (12, 9, 12)
    assert plan.pools[0].headline.startswith("replaces none yet; from 2999-01-01 00:00 UTC it")
    assert report(plan).summary == "3 pools set to roll later"


def test_where_the_controller_picks_the_replacements_only_the_end_is_unknown():
    args = {"type": "c2", "most": 0, "strategy": "Cheapest", "unavailable": 1}
    world = world_of(some(9, "c4") + some(1, "c8"), LIMIT, **args)
    plan = world.plan(lambda: herd(**args, image="new"))
    assert course(plan.pools[0]) == (44, 36, None) and not errors(plan)


@pytest.mark.parametrize(
    ("edit", "unjudged"),
    [
        ({"note": "x", "labels": {"team": "a"}}, ()),
        ({"extra": {"spec.brandNew": 1}}, (UnjudgedField("spec.brandNew", "unknown"),)),
        ({"tuning": "x"}, (UnjudgedField("spec.tuning", "unconfirmed"),)),
        ({"tuning": "x", "strategy": "OnDelete"}, (UnjudgedField("spec.tuning", "unconfirmed"),)),
    ],
)
def test_a_field_that_is_not_known_to_be_harmless_may_replace_machines(edit, unjudged):
    pool = planned(world_of(some(4, "c2"), type="c2"), type="c2", **edit)
    assert pool.plan.unjudged == unjudged
    assert (pool.plan.impact, pool.replaced) == (("roll", 4) if unjudged else ("none", 0))
    for each in unjudged:
        assert pool.plan.headline == f"may replace 4 machines, 1 at a time: {each}"


@pytest.mark.parametrize(
    ("kind", "path", "effect"),
    [
        ("A", "spec.pace.surge", "harmless"),
        ("A", "spec.pace.newer", "unknown"),
        ("A", "spec.pace.surge.below", "unknown"),
        ("A", "spec.taints[2].key", "harmless"),
        ("A", "spec.template.image", "judged"),
        ("A", 'spec.template.labels["a.io/b"]', "harmless"),
        ("A", "spec.replicas", "unknown"),
        ("B", "spec.replicas", "harmless"),
    ],
)
def test_a_pattern_covers_what_it_names_and_no_more(kind, path, effect):
    harmless = ("spec.pace.surge", "spec.taints.*", "spec.template.labels.**", "B:spec.replicas")
    fields = Fields(harmless=harmless, judged=("spec.template.**",))
    assert fields.find_effect(kind, parse_path(path)) == effect


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_replacement_goes_below_the_lowest_point(seed):
    """Plays a controller that keeps to the pace, and picks its victims at random."""
    pick = random.Random(seed)
    for _ in range(125):
        sizes = [pick.choice((2, 8, 32)) for _ in range(pick.randint(1, 8))]
        new, will = pick.choice((2, 8, 32)), pick.randint(1, 8)
        pace = Pace(1, pick.randint(0, 3))
        change = PoolChange(
            mode="update",
            noun="machine",
            machines=[Machines(group=str(n), spec=MachineSpec(size={"vcpus": n})) for n in sizes],
            wanted=len(sizes),
            will=will,
            made=MachineSpec(size={"vcpus": new}),
            rollout=Rollout(spared=[str(new)]),
            pace=pace,
        )
        outcome, lowest, gone = work_out(change), sum(sizes), 0
        while sizes != [new] * will:
            old = [n for n in sizes if n != new] or sizes[will:]
            if old and len(sizes) > will - pace.unavailable:
                sizes.remove(pick.choice(old))
                gone += 1
            else:
                sizes.append(new)
            lowest = min(lowest, sum(sizes))
        assert outcome.lowest.vcpus <= lowest and outcome.after.vcpus == sum(sizes), change
        assert gone == outcome.nodes_replaced + (outcome.nodes_removed or 0), change


@pytest.mark.parametrize(
    ("fields", "test"),
    [
        (Fields(harmless=("spec.count",)), "test_every_field_of_its_models_is_classified"),
        (Fields(judged=("spec.**",)), "test_a_field_that_it_has_never_heard_of_is_not_harmless"),
    ],
)
def test_the_contract_finds_a_list_of_fields_that_is_too_short_or_too_wide(fields, test):
    suite = HolderContract()
    suite.component, suite.args = importlib.import_module("herds").Herd, {"count": 2, "type": "c2"}
    getattr(suite, test)()
    type(suite.component.kind).fields = fields
    with pytest.raises(AssertionError, match=r"spec\.(type|unheardOf)"):
        getattr(suite, test)()


def status_of(world, *, each_machine=False):
    rows = list_own_rows(world.draft(lambda: None)[1], each_machine)
    components = tuple(row for row, _ in rows)
    capacity = components[0].capacity
    return StackStatus(
        stack="test", components=components, capacity=capacity, unknown_pools=0, diagnostics=()
    )


def test_status_says_what_the_machines_run_and_not_what_the_pool_asks_for():
    machines = some(3, "c2", image="old") + some(1, "c2", image="new")
    world = world_of(machines, type="c2", image="new", strategy="OnDelete")
    status = status_of(world)
    (web,) = status.components
    assert (web.state, web.image, web.outdated, status.is_ready) == ("outdated", "old", 3, False)
    assert [(each.count, each.image) for each in web.machines] == [(3, "old"), (1, "new")]
    assert "    3 machines outdated: v1, c2, old" in status_lines(status)

    status = status_of(world, each_machine=True)
    lines = [" ".join(line.split()) for line in status_lines(status, each_machine=True)]
    assert "test default/web m0 ? in service, outdated c2 v1 old 3 h 0 min" in lines
    assert "test default/web m3 ? in service c2 v1 new 3 h 0 min" in lines
    assert "| `test` | `default/web` | `m3` |" in render(
        build_status_document(status, each_machine=True)
    )

    theirs = replace(status, components=(), others=(replace(status.components[0], owner="p/prod"),))
    rows = [line.split()[:3] for line in status_lines(theirs, each_machine=True)]
    assert ["p/prod", "default/web", "m3"] in rows


def test_status_heads_a_pool_with_what_serves():
    (web,) = status_of(world_of(some(4, "c16") + some(5, "c2", up=False), type="c2")).components
    assert web.machine_type == "c16"


def test_status_names_the_machine_that_is_stuck():
    (web,) = status_of(world_of(some(3, "c2") + some(1, "c2", up=False), type="c2")).components
    assert web.message == "starting\nMachine m3 is Pending, and 3 h 0 min old"


def test_status_hides_an_older_value_of_what_is_secret():
    world = World(lambda: herd(type="c2", image=pulumi.Output.secret("private-two")))
    world.edit("Herd", "web", "status.machines", some(4, "c2", image="private-one"))
    assert "private" not in repr(status_of(world, each_machine=True))
