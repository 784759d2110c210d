"""The time and the peak memory of a command, with all of its processes."""

from __future__ import annotations

import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from nodeplan_cli.engine.janitor import end_session

_LONG_RUN_SECONDS = 15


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
                    peak.append(_resident(process, cpu))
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
        seconds = statistics.median(run.seconds for run in runs)
        return Measured(seconds, max(run.megabytes for run in runs), min(run.cpu for run in runs))


def _resident(process: psutil.Process, cpu: dict[int, float]) -> int:
    """Also notes the CPU time of each process."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_info().rss
                cpu[each.pid] = sum(each.cpu_times()[:2])
    return total
