"""Plays scenarios through `nodeplan`, and holds each plan to what the machines then did.

Several scenarios can share one stack, each in a namespace of its own, so that one plan and one
apply serve a stage of each.
"""

import contextlib
import copy
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tests.support.clusters import eventually
from tests.support.projects import codes

# Longer than an apply takes between two looks at its pools, so that one which calls a pool ready
# too early is caught with machines still to come. It looks less often at a larger stack.
_BOOT_SECONDS, _BOOT_SECONDS_SIDE_BY_SIDE = 2, 3
_PATIENCE_SECONDS = 240
_PROGRESS = re.compile(r" *\d+:\d\d  (\w+) +(\w+)/([\w-]+)/([\w-]+)")


@dataclass(frozen=True)
class Stage:
    title: str
    program: Sequence[str] | Callable[[], Sequence[str]]
    impacts: Mapping[str, str]
    """What the plan must say of each pool, unless that is `none`."""
    knobs: Mapping[str, object] = field(default_factory=dict)
    """Those of docs/sandbox.md. They stay set."""
    first: Callable[..., object] = lambda project: None
    """What happens in the cluster before the plan."""
    autoscaled: Mapping[str, int] = field(default_factory=dict)
    """The counts that an autoscaler gives pools before the plan, which must start from them."""
    vcpus: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """What the plan must give a pool before and after."""
    refused: str | None = None
    """The error that the plan must end with. Nothing is applied."""
    then: Callable[..., object] = lambda project: None
    """What must hold afterwards, or what happens to one who goes past the refusal."""
    fails: str | None = None
    """What the apply must say as it fails."""
    stuck_at: Mapping[str, int] | None = None
    """The machines that each pool is left with, in service or not, by an apply that times out."""
    serving: Mapping[str, int] = field(default_factory=dict)
    """How many of those end up in service."""
    undrained: Collection[str] = ()
    """The pools that lose machines with no drain. Every other machine that served is drained."""


class Scenario:
    """One list of stages on its way through a namespace."""

    def __init__(self, name, stages, project, namespace):
        self.name, self.namespace, self.left = name, namespace, list(stages)
        self.project = copy.copy(project)
        self.project.namespace = namespace
        self.stage, self.program = None, []

    def advance(self):
        self.stage = stage = self.left.pop(0)
        print(f"{self.name}: {stage.title}")
        with self.named_in_failures():
            if stage.knobs:
                self.project.cluster.simulate(self.namespace, **stage.knobs)
            stage.first(self.project)
            for name, count in stage.autoscaled.items():
                self._autoscale(name, count)
        parts = stage.program() if callable(stage.program) else stage.program
        self.program = [f"NS = {self.namespace!r}", *parts]

    def _autoscale(self, name, count):
        cluster, namespace = self.project.cluster, self.namespace
        (pool,) = (each for each in cluster.cloud.ready(namespace) if _is_of(each, name))
        cluster.autoscale(namespace, pool, count)
        eventually(lambda: cluster.cloud.ready(namespace)[pool] == count, _PATIENCE_SECONDS)

    def rest(self):
        self.stage = Stage("stay as it is, while other scenarios go on", [], {})

    def pools_in(self, plan):
        return [pool for pool in plan["pools"] if pool["namespace"] == self.namespace]

    def is_as_autoscaled_in(self, plan):
        counts = {pool["name"]: pool["before"]["nodes"] for pool in self.pools_in(plan)}
        return self.stage.autoscaled.items() <= counts.items()

    @contextlib.contextmanager
    def named_in_failures(self):
        try:
            yield self.stage
        except AssertionError as failure:
            failure.add_note(f"In the scenario {self.name}, at: {self.stage.title}")
            raise


def play(project, scenarios):
    delay = _BOOT_SECONDS_SIDE_BY_SIDE if len(scenarios) > 1 else _BOOT_SECONDS
    for each in scenarios:
        print(f"{each.name} is in the namespace {each.namespace}")
        project.cluster.simulate(each.namespace, delay=delay)
    while moving := _choose_next([each for each in scenarios if each.left]):
        print()
        for each in scenarios:
            each.rest()
        for each in moving:
            each.advance()
        project.write(*(part for each in scenarios for part in each.program))
        if refused := moving[0].stage.refused:
            with moving[0].named_in_failures():
                assert codes(project.plan(code=1), "error") == [refused]
        else:
            _plan_and_apply(project, scenarios)
        for each in moving:
            with each.named_in_failures() as stage:
                stage.then(each.project)


def _choose_next(scenarios):
    """Those whose next stages can share an apply.

    A failure ends the wait for every pool, so only stages that time out can fail together. One
    that is never mended would fail each later apply too, so it comes last.
    """
    smooth = [each for each in scenarios if not (each.left[0].fails or each.left[0].refused)]
    mended = [each for each in scenarios if len(each.left) > 1]
    stuck = [each for each in mended if each.left[0].stuck_at]
    return smooth or stuck or mended[:1] or scenarios[:1]


def _plan_and_apply(project, scenarios):
    stages = [each.stage for each in scenarios]
    impacts = {impact for stage in stages for impact in stage.impacts.values()}
    consent = ["--allow-destroy"] if {"recreate", "destroy"} & impacts else []

    def plan_as_autoscaled():
        """A controller learns of the autoscaler's machines a moment after they are there."""
        plan = project.plan(*consent)
        return all(each.is_as_autoscaled_in(plan) for each in scenarios) and plan

    plan = eventually(plan_as_autoscaled, _PATIENCE_SECONDS)
    if any(pool["needs_consent"] for pool in plan["pools"]):
        consent = ["--allow-destroy"]
    for each in scenarios:
        with each.named_in_failures() as stage:
            _check_the_plan(stage, each.pools_in(plan))

    began = project.cluster.cloud.mark()
    timeout = 10 if any(stage.stuck_at for stage in stages) else _PATIENCE_SECONDS
    applied = Applied(project, f"--timeout={timeout}s", *consent)
    fails = any(stage.fails for stage in stages)
    assert applied.code == int(fails), applied.said()
    for each in scenarios:
        record, pools = Record(each.project, began), each.pools_in(plan)
        with each.named_in_failures() as stage:
            if stage.fails:
                _check_the_failure(each, applied, record)
            else:
                for pool in pools:
                    _check_the_end(pool, record, Record(each.project, applied.finished(pool)))
    if not fails:
        following = project.plan()
        assert following["changes"] == [] and "state-incomplete" not in codes(following)
    for each in scenarios:
        with each.named_in_failures():
            for pool in each.pools_in(plan):
                _check_the_way(each, pool, Record(each.project, began))


def _check_the_plan(stage, pools):
    assert {p["name"]: p["impact"] for p in pools if p["impact"] != "none"} == stage.impacts
    planned = {p["name"]: (p["before"]["vcpus"], p["after"]["vcpus"]) for p in pools}
    assert stage.vcpus.items() <= planned.items()


def _check_the_failure(scenario, applied, record):
    stage = scenario.stage
    assert stage.fails in applied.said(scenario.namespace)
    eventually(
        lambda: all(record.in_service(name)[-1] == n for name, n in stage.serving.items()),
        _PATIENCE_SECONDS,
    )
    for name, count in (stage.stuck_at or {}).items():
        assert not applied.called_ready(scenario.namespace, name), f"{name} was called ready"
        record.wait_until_stuck(name, count)


def _check_the_end(pool, record, ended):
    name, was, will = pool["name"], pool["before"]["nodes"], pool["after"]["nodes"]
    record.wait_for(name, will)
    assert ended.in_service(name) == [will], f"{name} was called ready too early"
    all_go = pool["impact"] in ("recreate", "rotate")
    removed = 0 if all_go else max(was - will, 0)
    # The spare machine of a stuck rollout goes too, and is no loss.
    lost = record.lost(name)
    assert sum(map(record.has_served, lost)) <= pool["nodes_replaced"] + removed <= len(lost), name


def _check_the_way(scenario, pool, record):
    name, lowest = pool["name"], pool["lowest"]["nodes"]
    seen, headline = record.in_service(name), pool["headline"] or "no change"
    print(f"  {scenario.name}, {name}: {headline}; lowest {lowest}; in service {seen}")
    assert lowest is None or lowest <= min(seen), name
    drains = {entry.drained for entry in record.lost(name) if record.has_served(entry)}
    assert drains <= {name not in scenario.stage.undrained}, f"{name}: drained is {drains}"


class Applied:
    """Runs an apply, and notes the cloud's moment at each line of its progress.

    The apply lasts as long as its slowest pool, so its end would hide that another pool was
    called ready too early.
    """

    def __init__(self, project, *options):
        cloud, self._lines, self._events = project.cluster.cloud, [], []
        with project.start("apply", "--yes", *options) as run:
            for line in run.stdout:
                self._lines.append(line)
                if event := _PROGRESS.match(line):
                    self._events.append((*event.groups(), cloud.mark()))
        self.code, self._ended = run.returncode, cloud.mark()
        assert "Traceback" not in self.said() and "internal-error" not in self.said(), self.said()

    def said(self, namespace=""):
        """Its output, less the progress of other namespaces."""
        own = (s for s in self._lines if not _PROGRESS.match(s) or namespace in s)
        return " ".join("".join(own).split()) if namespace else "".join(own)

    def called_ready(self, namespace, name):
        return any(("ready", namespace, name) == (e[0], e[2], e[3]) for e in self._events)

    def finished(self, pool):
        """The moment of its last word on a pool."""
        moments = [
            moment
            for _, kind, namespace, name, moment in self._events
            if (kind, namespace) == (pool["kind"], pool["namespace"]) and _is_of(name, pool["name"])
        ]
        assert moments or pool["impact"] in ("none", "new-only"), self.said()
        return max(moments, default=self._ended)


def _is_of(pool, name):
    """A rotated pool's name ends in a hash."""
    return name in (pool, pool.rpartition("-")[0])


class Record:
    """What becomes of the machines from a moment on, by default this one."""

    def __init__(self, project, since=None):
        self._cloud, self._namespace = project.cluster.cloud, project.namespace
        self._since = self._cloud.mark() if since is None else since

    def in_service(self, name):
        history = self._cloud.ready_history(self._namespace, since=self._since)
        counts = (sum(n for pool, n in moment.items() if _is_of(pool, name)) for moment in history)
        return [count for count, _ in groupby(counts)]

    def lost(self, name):
        return self._entries(name, "lost", self._since)

    def has_served(self, entry):
        """A machine that never joined has no Node to drain."""
        joined = {each.machine for each in self._cloud.ledger(self._namespace, event="ready")}
        return entry.kind != "MachineDeployment" or entry.machine in joined

    def wait_for(self, name, count):
        """Machines that are out of service may still be on their way out."""

        def existing():
            return len(self._entries(name, "created")) - len(self._entries(name, "lost"))

        eventually(lambda: existing() == count, _PATIENCE_SECONDS, lambda: f"{name}: {existing()}")

    def wait_until_stuck(self, name, count):
        """The count is also passed on the way, while a machine is out of service but not gone."""
        gone = max(self.in_service(name)[0] - self.in_service(name)[-1], 0)
        eventually(lambda: len(self.lost(name)) >= gone, _PATIENCE_SECONDS)
        self.wait_for(name, count)

    def _entries(self, name, event, since=0):
        entries = self._cloud.ledger(self._namespace, since=since, event=event)
        return [entry for entry in entries if _is_of(entry.pool, name)]
