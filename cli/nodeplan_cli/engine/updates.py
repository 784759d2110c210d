"""One run of the engine, through the Automation API, with its news and a clean way to stop."""

from __future__ import annotations

import json
import os
import re
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, BinaryIO, Literal

from pulumi import automation
from semver import VersionInfo

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import peek
from nodeplan.model.values import Struct, field
from nodeplan.stack import handoff
from nodeplan.stack.handoff import (
    Failed,
    Handoff,
    Note,
    Replanned,
    Request,
    Unaffected,
    Unfinished,
    Waiting,
)
from nodeplan.stack.planning import Evaluation
from nodeplan.stack.state import HOOK_NAME
from nodeplan_cli import toolchain
from nodeplan_cli.engine import locks
from nodeplan_cli.engine.backend import Backend
from nodeplan_cli.engine.events import Prompts, ResourceEvent, shorten_urn
from nodeplan_cli.engine.failures import explain_complaint
from nodeplan_cli.engine.process import Pulumi

Operation = Literal["preview", "up", "refresh", "destroy"]

_EVENTS = "events"
_GRACE_SECONDS = 30
_RATE_LIMITS = {"PULUMI_K8S_CLIENT_QPS": "200", "PULUMI_K8S_CLIENT_BURST": "400"}
_AFTERTHOUGHT = re.compile(
    r"(error: )?((update|preview) (failed|canceled)|an unhandled error.*"
    r"|Resource monitor has terminated.*)"
    # The SDK gives a traceback if the engine has ended before a hook could be registered.
    r"|(?s:.*)rpcs\.pop\(\)\s+\S+RpcError.*\s+status = StatusCode\.UNAVAILABLE(?s:.*)"
)


class Outcome(Struct):
    """How a run of the engine ended, and what its program told us."""

    succeeded: bool = False
    interrupted: bool = False
    problems: list[Diagnostic] = field(default_factory=list)
    lock_holders: list[locks.LockOwner] = field(default_factory=list)
    events: list[ResourceEvent] = field(default_factory=list)
    evaluation: Evaluation | None = None
    unfinished: tuple[str, ...] = ()
    left: tuple[Diagnostic, ...] = ()
    unaffected: tuple[str, ...] = ()


class Listener:
    """Hears of a run as it goes, on the main thread."""

    def on_begin(self, event: ResourceEvent) -> None: ...
    def on_end(self, event: ResourceEvent) -> None: ...
    def hear(self, news: Waiting | Note | Replanned) -> None: ...
    def on_stop(self) -> None: ...

    def has_given_up(self) -> bool:
        return False


class _Command(automation.PulumiCommand):
    """Starts the engine our way. Its version has been checked already."""

    def __init__(self, pulumi: Pulumi, scratch: Path) -> None:
        self.command = str(pulumi.program)
        self.version = VersionInfo(*toolchain.version_of(pulumi.program) or (3,))
        self._pulumi, self._scratch = pulumi, scratch
        self.finished = CompletedProcess((), 1, "", "")

    def run(
        self,
        args: list[str],
        cwd: str,
        additional_env: Mapping[str, str],
        on_output: automation.OnOutput | None = None,
        on_error: automation.OnOutput | None = None,
    ) -> automation.CommandResult:
        # The API's own reader of events drops those that it has not reached after five seconds.
        log = f"--event-log={self._scratch / _EVENTS}"
        variables = {**additional_env, "PULUMI_DEBUG_COMMANDS": "true"}
        self.finished = self._pulumi.run(*args, log, variables=variables, scratch=self._scratch)
        return automation.CommandResult("", "", self.finished.returncode)


class _Stack(automation.Stack):
    """Leaves out the engine starts with which the API selects a stack and sums up a run."""

    def __init__(self, name: str, workspace: automation.Workspace) -> None:
        self.name, self.workspace = name, workspace

    def outputs(self) -> Any:
        return {}

    def info(self, show_secrets: bool = True) -> Any:
        return ()


def run_engine(
    backend: Backend,
    operation: Operation,
    request: Request,
    *,
    listener: Listener | None = None,
    targets: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    message: str | None = None,
    program: Callable[[Handoff], None] | None = None,
) -> Outcome:
    """Runs the engine to its end. A destroy may have a `program`, which runs in this process."""
    with tempfile.TemporaryDirectory(prefix="nodeplan-") as folder:
        limits = {name: os.environ.get(name, value) for name, value in _RATE_LIMITS.items()}
        plugin = backend.pulumi.install_plugin()
        variables = {**limits, **plugin, **(variables or {}), handoff.VARIABLE: folder}
        command = _Command(backend.pulumi, Path(folder))
        root, name = str(backend.stack.project.root), backend.stack.reference
        shared = Handoff(Path(folder))

        def start() -> None:
            if operation == "preview":
                only = (f"--target={target}" for target in targets)
                command.run(["preview", f"--stack={name}", *only], root, variables)
            else:
                space = automation.LocalWorkspace(root, env_vars=variables, pulumi_command=command)
                run = getattr(_Stack(name, space), operation)
                if program:
                    run = partial(run, program=lambda: program(shared), run_program=True)
                run(target=list(targets) or None, message=message)

        with Path(folder, _EVENTS).open("a+b") as log:
            run = _Run(backend, shared, log, listener or Listener())
            shared.ask(request)
            run.follow(start)
        return run.conclude(command.finished)


class _Run:
    """Follows one run: its events, its program's news, and our signals."""

    def __init__(
        self, backend: Backend, handoff: Handoff, log: BinaryIO, listener: Listener
    ) -> None:
        self.handoff, self._backend, self._listener = handoff, backend, listener
        self._log, self._unfinished_line = log, b""
        self._outcome, self._prompts = Outcome(), Prompts()
        self._errors: list[tuple[str | None, str]] = []

    def follow(self, start: Callable[[], None]) -> None:
        deadline = None
        with _counting_signals() as signals, ThreadPoolExecutor(1) as pool:
            running = pool.submit(start)
            try:
                while not wait([running], timeout=0.05).done:
                    self._catch_up()
                    if deadline is None and (signals or self._listener.has_given_up()):
                        self.handoff.stop()
                        if self._backend.pulumi.interrupt():
                            deadline = time.monotonic() + _GRACE_SECONDS
                            self._listener.on_stop()
                    if deadline and (len(signals) > 1 or time.monotonic() > deadline):
                        self._backend.pulumi.kill()
            finally:
                self._backend.pulumi.kill()
        running.result()
        self._catch_up()
        self._outcome.interrupted = bool(signals)

    def _catch_up(self) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._log.read()).split(b"\n")
        for record in map(json.loads, lines):
            self._prompts.hear(record)
            if event := ResourceEvent.read(peek(record, "resourcePreEvent.metadata")):
                self._outcome.events.append(event)
                self._listener.on_begin(event)
            elif event := ResourceEvent.read(peek(record, "resOutputsEvent.metadata")):
                self._listener.on_end(event)
            elif (said := record.get("diagnosticEvent")) and said["severity"] == "error":
                self._errors.append((said.get("urn"), said["message"]))
        self._prompts.show()
        for news in self.handoff.read_news():
            if isinstance(news, Waiting | Note | Replanned):
                self._listener.hear(news)
            elif isinstance(news, Failed):
                self._outcome.problems += news.diagnostics
            elif isinstance(news, Unfinished):
                self._outcome.unfinished, self._outcome.left = news.addresses, news.left
            elif isinstance(news, Unaffected):
                self._outcome.unaffected = news.urns
            else:
                self._outcome.evaluation = news

    def conclude(self, engine: CompletedProcess[str]) -> Outcome:
        outcome, stack = self._outcome, self._backend.stack
        outcome.succeeded = engine.returncode == 0
        if outcome.succeeded:
            return outcome
        outcome.lock_holders = locks.parse_holders(engine.stderr)
        told = bool(outcome.problems)
        for urn, message in self._errors:
            is_general = not urn or "::pulumi:pulumi:Stack::" in urn
            # The program has told us of its own failures, in full.
            is_repeat = told and (is_general or HOOK_NAME in message)
            if not is_repeat and not _AFTERTHOUGHT.fullmatch(message.strip()):
                at = shorten_urn(urn) if urn and not is_general else None
                outcome.problems.append(explain_complaint(message, stack, at))
        outcome.problems = list(dict.fromkeys(outcome.problems))
        outcome.problems = outcome.problems or [explain_complaint(engine.stderr, stack)]
        return outcome


@contextmanager
def _counting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
