"""The everyday loop as real stacks have it: over a network, mixed, with a provider, and large."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import contenders, mixed_fleet, reading
from benchmarks.contenders import GROUPS, NODEPLAN, NODEPLAN_PROGRAM, Command, Results, declare
from benchmarks.latency import distant
from benchmarks.measuring import Measured, Shell, arena, take_turns
from nodeplan.model.marks import FIELD_MANAGER
from nodeplan_cli import toolchain
from nodeplan_cli.sandbox import Sandbox
from nodeplan_cli.sandbox.client import Client

ROUND_TRIP = 0.05

_PLAN = (NODEPLAN, "plan", "--detailed-exitcode")
_APPLY = (NODEPLAN, "apply", "--yes", "--no-wait")
_WITH_PROVIDER = (
    "import pulumi\nimport pulumi_kubernetes as k8s\n"
    f"pinned = pulumi.ResourceOptions(version={toolchain.PLUGIN_VERSION!r})\n"
    "provider = k8s.Provider('east', opts=pinned)\n"
    "opts = pulumi.ResourceOptions(provider=provider)\n"
) + NODEPLAN_PROGRAM.replace("size=2,", "size=2, opts=opts,")
_OTHERS = """
k8s.core.v1.Namespace("tools", opts=opts)
k8s.core.v1.ConfigMap("settings", data={"a": "b"}, opts=opts)
k8s.core.v1.Secret("token", string_data={"a": "b"}, opts=opts)
"""


@dataclass(frozen=True)
class Sizes:
    small: int = 10
    medium: int = 100
    large: int = 1000

    @property
    def huge(self) -> int:
        return 10 * self.large


@dataclass(frozen=True)
class _Bench:
    sandbox: Sandbox
    shell: Callable[[str], Shell]
    """A new folder of that name."""
    far: Path

    def project(self, name: str, program: str, count: int) -> Shell:
        shell = self.shell(name)
        shell.once(NODEPLAN, "init")
        (shell.folder / "stacks/dev.py").write_text(program)
        declare(shell, count)
        shell.once(*_APPLY)
        return shell

    def afar(self, shell: Shell) -> Shell:
        return replace(shell, env={**shell.env, "KUBECONFIG": str(self.far)})

    def clear(self) -> None:
        with closing(Client(self.sandbox.directory)) as client:
            client.request("DELETE", GROUPS)


def run(sandbox: Sandbox, shell: Callable[[str], Shell], sizes: Sizes) -> Results:
    with distant(sandbox.kubeconfig, ROUND_TRIP) as far:
        bench = _Bench(sandbox, shell, far)
        yield "import pulumi", shell("floor").median(sys.executable, "-c", "import pulumi")
        for work in (_small, _medium, _with_provider, _large):
            yield from work(bench, sizes)


def _changing(shell: Shell, count: int, command: Command, times: int) -> Measured:
    """The median of runs that each change one object."""
    runs = []
    for number in range(times):
        declare(shell, count, changed=number % 2 == 0)
        runs.append(shell.once(*command))
    return sorted(runs, key=lambda each: each.seconds)[times // 2]


def _pulumi_up(bench: _Bench, count: int, times: int) -> Measured:
    shell, up = contenders.pulumi_stack(bench.shell(f"pulumi-{count}-{times}"), count)
    measured = _changing(shell, count, (*up, "--refresh"), times)
    bench.clear()
    return measured


def _small(bench: _Bench, sizes: Sizes) -> Results:
    yield "pulumi up --refresh, small", _pulumi_up(bench, sizes.small, 3)
    shell = bench.project("small", NODEPLAN_PROGRAM, sizes.small)
    yield "plan, small", shell.median(*_PLAN)
    yield "apply of one change, small", _changing(shell, sizes.small, _APPLY, 3)
    bench.clear()


def _medium(bench: _Bench, sizes: Sizes) -> Results:
    shell = bench.project("medium", NODEPLAN_PROGRAM, sizes.medium)
    # A plan lists all namespaces, so kubectl's objects are on a server of their own.
    with arena(shell.cutoff) as (server, make_shell), distant(server.kubeconfig, ROUND_TRIP) as far:
        near = make_shell("kubectl")
        diff = contenders.kubectl_diff(near, sizes.medium)
        ours, theirs = take_turns((shell, _PLAN), (near, diff))
        yield "kubectl diff, medium", theirs
        yield "plan, medium", ours
        afar = replace(near, env={**near.env, "KUBECONFIG": str(far)})
        afar.once(diff[0], "api-resources", diff[-1])  # Fills its cache.
        yield "kubectl diff, medium, at 50 ms", afar.once(*diff)
    yield "plan, medium, at 50 ms", bench.afar(shell).median(*_PLAN)
    bench.clear()
    sets = max(sizes.medium // mixed_fleet.OBJECTS_IN_A_SET, 1)
    shell = bench.project(
        "mixed", f"{Path(mixed_fleet.__file__).read_text()}\nprogram({sets})\n", 0
    )
    yield "plan of a mixed fleet, medium", shell.median(*_PLAN)
    yield "plan of a mixed fleet, medium, at 50 ms", bench.afar(shell).median(*_PLAN)
    shell.once(NODEPLAN, "destroy", "--yes")


def _with_provider(bench: _Bench, sizes: Sizes) -> Results:
    shell = bench.project("provider", _WITH_PROVIDER, sizes.large)
    yield "plan with a provider, large", shell.median(*_PLAN)
    (shell.folder / "stacks/dev.py").write_text(_WITH_PROVIDER + _OTHERS)
    yield "plan with a provider and 3 other resources, large", shell.once(*_PLAN, codes=[2])
    bench.clear()


def _large(bench: _Bench, sizes: Sizes) -> Results:
    yield "pulumi up --refresh, large", _pulumi_up(bench, sizes.large, 1)
    shell = bench.project("large", NODEPLAN_PROGRAM, sizes.large)
    yield "plan, large", shell.median(*_PLAN)
    yield "apply of nothing, large", shell.median(*_APPLY)
    yield "apply of one change, large", _changing(shell, sizes.large, _APPLY, 1)
    _multiply(bench, shell, sizes)
    yield "plan, huge", shell.once(*_PLAN)


def _multiply(bench: _Bench, shell: Shell, sizes: Sizes) -> None:
    """Copies one applied group in the cluster and the state, in far less time than an apply."""
    (file,) = shell.folder.glob(".nodeplan/state/.pulumi/stacks/*/dev.json")
    state = json.loads(file.read_text())
    resources = state["checkpoint"]["latest"]["resources"]
    model = json.dumps([each for each in resources if each["urn"].endswith("/group-1")])
    with closing(Client(bench.sandbox.directory)) as client, ThreadPoolExecutor(8) as pool:

        def copy(number: int) -> list[object]:
            component, child = json.loads(model.replace("group-1", f"group-{number}"))
            live = client.apply(f"{GROUPS}/group-{number}", child["inputs"], FIELD_MANAGER)
            return [component, child | {"outputs": child["outputs"] | live}]

        resources += (e for pair in pool.map(copy, range(sizes.large, sizes.huge)) for e in pair)
    file.write_text(json.dumps(state))
    file.with_suffix(".json.attrs").unlink(missing_ok=True)  # It holds the old file's digest.
    declare(shell, sizes.huge, changed=True)


def ratios(table: dict[str, Measured], sizes: Sizes) -> Iterator[tuple[str, float, float]]:
    """What is compared, the figure, and the most that it may be."""
    small, medium, large, huge = (f"{n:,}" for n in (*vars(sizes).values(), sizes.huge))
    diff, up = "`kubectl diff`", "`pulumi up --refresh`"
    rows = [
        (
            f"Plan of {medium}, at 50 ms, over {diff}",
            "plan, medium, at 50 ms",
            "kubectl diff, medium, at 50 ms",
            0.25,
        ),
        (
            f"Plan of {medium}, at no latency, over {diff}",
            "plan, medium",
            "kubectl diff, medium",
            1,
        ),
        (
            f"Plan of {large} with an explicit provider, over the same without",
            "plan with a provider, large",
            "plan, large",
            1.5,
        ),
        (
            f"Apply of one change in {large}, over {up}",
            "apply of one change, large",
            "pulumi up --refresh, large",
            0.15,
        ),
        (
            f"Apply with nothing to change in {large}, over its plan",
            "apply of nothing, large",
            "plan, large",
            1.5,
        ),
        (
            f"Apply of one change in {small}, over {up}",
            "apply of one change, small",
            "pulumi up --refresh, small",
            1,
        ),
        (f"Plan of {huge} over plan of {large}, time", "plan, huge", "plan, large", 11),
    ]
    for label, ours, theirs, limit in rows:
        cut = " (cut off)" if table[ours].cut_off or table[theirs].cut_off else ""
        yield label + cut, table[ours].seconds / table[theirs].seconds, limit
    yield "The same, memory", table["plan, huge"].megabytes / table["plan, large"].megabytes, 11
    read, loaded = reading.measure()
    yield "Reading manifests, over PyYAML's C loader alone", read / loaded, 2
