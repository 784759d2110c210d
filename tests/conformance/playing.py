"""Plays a scenario through `nodeplan`, and holds each plan to what the machines then did."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tests.support.clusters import eventually
from tests.support.projects import codes

# Long enough that an apply which ends too early is caught with machines still to come.
_BOOT_SECONDS = 2
_PATIENCE_SECONDS = 240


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


def autoscaled(name, count):
    """A `first` that resizes a pool as its autoscaler would, and waits for the machines."""

    def resize(project):
        cloud = project.cluster.cloud
        (pool,) = (each for each in cloud.ready(project.namespace) if _is_of(each, name))
        project.cluster.autoscale(project.namespace, pool, count)
        eventually(lambda: cloud.ready(project.namespace)[pool] == count, _PATIENCE_SECONDS)
        eventually(lambda: _planned_count(project, name) == count, _PATIENCE_SECONDS)

    return resize


def play(project, steps):
    project.cluster.simulate(project.namespace, delay=_BOOT_SECONDS)
    for step in steps:
        print(f"\n{step.title}")
        if step.knobs:
            project.cluster.simulate(project.namespace, **step.knobs)
        step.first(project)
        project.write(*(step.program() if callable(step.program) else step.program))
        if step.refused:
            assert codes(project.plan(code=1), "error") == [step.refused]
        else:
            _take(project, step)
        step.then(project)


def _take(project, step):
    consent = ["--allow-destroy"] if {"recreate", "destroy"} & {*step.impacts.values()} else []
    pools = project.plan(*consent)["pools"]
    consent = ["--allow-destroy"] if any(pool["needs_consent"] for pool in pools) else consent
    assert {p["name"]: p["impact"] for p in pools if p["impact"] != "none"} == step.impacts
    planned = {p["name"]: (p["before"]["vcpus"], p["after"]["vcpus"]) for p in pools}
    assert step.vcpus.items() <= planned.items()

    record = Record(project)
    timeout = f"--timeout={10 if step.stuck_at else _PATIENCE_SECONDS}s"
    said = project.apply(timeout, *consent, code=int(bool(step.fails))).text
    ended = Record(project)
    if step.fails:
        assert step.fails in " ".join(said.split())
        eventually(
            lambda: all(record.in_service(name)[-1] == n for name, n in step.serving.items()),
            _PATIENCE_SECONDS,
        )
        for name, count in (step.stuck_at or {}).items():
            record.wait_until_stuck(name, count)
    else:
        for pool in pools:
            _check_the_end(pool, record, ended)
        following = project.plan()
        assert following["changes"] == [] and "state-incomplete" not in codes(following)

    for pool in pools:
        name, lowest = pool["name"], pool["lowest"]["nodes"]
        seen = record.in_service(name)
        print(f"  {name}: {pool['headline'] or 'no change'}; lowest {lowest}; in service {seen}")
        assert lowest is None or lowest <= min(seen), name
        drains = {entry.drained for entry in record.lost(name) if record.has_served(entry)}
        assert drains <= {name not in step.undrained}, f"{name}: drained is {drains}"


def _check_the_end(pool, record, ended):
    name, was, will = pool["name"], pool["before"]["nodes"], pool["after"]["nodes"]
    record.wait_for(name, will)
    assert ended.in_service(name) == [will], f"{name} was called ready too early"
    all_go = pool["impact"] in ("recreate", "rotate")
    removed = 0 if all_go else max(was - will, 0)
    # The spare machine of a stuck rollout goes too, and is no loss.
    lost = record.lost(name)
    assert sum(map(record.has_served, lost)) <= pool["nodes_replaced"] + removed <= len(lost), name


def _planned_count(project, name):
    return next(p["before"]["nodes"] for p in project.plan()["pools"] if p["name"] == name)


def _is_of(pool, name):
    """A rotated pool's name ends in a hash."""
    return name in (pool, pool.rpartition("-")[0])


class Record:
    """What becomes of the machines from now on."""

    def __init__(self, project):
        self._cloud, self._namespace = project.cluster.cloud, project.namespace
        self._since = self._cloud.mark()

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
