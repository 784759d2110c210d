"""The time and the peak memory of a command, with all of its processes."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from nodeplan_cli.engine.janitor import end_session
from nodeplan_cli.sandbox import Sandbox

_LONG_RUN_SECONDS = 15
_TURNS = 21


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    cpu: float
    """Seconds, as last sampled from each of its processes."""
    cut_off: bool = False

    def __str__(self) -> str:
        return f"over {self.seconds:.0f} s" if self.cut_off else f"{self.seconds:.2f} s"


@dataclass(frozen=True)
class Shell:
    folder: Path
    env: Mapping[str, str]
    cutoff: float

    def once(self, *command: str | Path, codes: Sequence[int] = (0,)) -> Measured:
        with tempfile.TemporaryFile() as output:
            started, peak, ended = time.perf_counter(), [0], threading.Event()
            cpu: dict[int, float] = {}
            process = psutil.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

            def sample() -> None:
                while not ended.wait(0.05):
                    peak.append(_measure_memory(process, cpu))
                    if time.perf_counter() - started > self.cutoff:
                        end_session(process.pid)

            threading.Thread(target=sample).start()
            code = process.wait()
            seconds = time.perf_counter() - started
            ended.set()
            if seconds <= self.cutoff and code not in codes:
                output.seek(0)
                raise SystemExit(f"{command} gave {code}:\n{output.read().decode()[-2000:]}")
        return Measured(seconds, max(peak) / 1e6, sum(cpu.values()), seconds > self.cutoff)

    def median(self, *command: str | Path, codes: Sequence[int] = (0,)) -> Measured:
        """Of three runs, or one run if it is long."""
        runs = [self.once(*command, codes=codes)]
        if runs[0].seconds > _LONG_RUN_SECONDS:
            return runs[0]
        runs += (self.once(*command, codes=codes) for _ in range(2))
        return _summarize(runs)


@contextmanager
def arena(cutoff: float) -> Iterator[tuple[Sandbox, Callable[[str], Shell]]]:
    """An API server with no controllers, and a way to get a new folder that reaches it."""
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder, "sandbox"))
        ambient = ("PULUMI_BACKEND_URL", "PULUMI_CONFIG_", "PULUMI_K8S_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ambient)}
        env["KUBECONFIG"] = str(sandbox.kubeconfig)

        def shell(name: str) -> Shell:
            Path(folder, name).mkdir()
            return Shell(Path(folder, name), env, cutoff)

        try:
            sandbox.up(print, controllers=False)
            yield sandbox, shell
        finally:
            sandbox.down()


def take_turns(*contenders: tuple[Shell, Sequence[str | Path]]) -> list[Measured]:
    """Runs each command in turn, many times, so that a slow spell of the machine hits all alike."""
    rounds = [[shell.once(*command) for shell, command in contenders] for _ in range(_TURNS)]
    return [_summarize(runs) for runs in zip(*rounds, strict=True)]


def _summarize(runs: Sequence[Measured]) -> Measured:
    seconds = statistics.median(run.seconds for run in runs)
    return Measured(seconds, max(run.megabytes for run in runs), min(run.cpu for run in runs))


def _measure_memory(process: psutil.Process, cpu: dict[int, float]) -> int:
    """Adds up the resident sizes of a process and all below it, and notes each one's CPU time."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_info().rss
                cpu[each.pid] = sum(each.cpu_times()[:2])
    return total
