"""What the engine's own process shows, and the engine tells no program."""

from __future__ import annotations

import json
import re
import subprocess
from contextlib import suppress

import psutil

from nodeplan.cluster.engine import find_inline_processes
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.runtime.sdk import STATE_UNREADABLE, qualify_stack

_FLAG = "PULUMI_OPTION_"


def is_targeted() -> bool:
    """Whether the engine was told to leave some resources alone."""
    return any(re.match(r"-[a-z]*t|--target|--exclude", word) for word in _read_command_line())


def is_whole_update() -> bool:
    """Whether the engine is seen to run an `up` of the whole stack."""
    words = set(_read_command_line())
    is_other = words & {"refresh", "destroy", "down", "dn"}
    return bool(words & {"up", "update"}) and not is_other and not is_targeted()


def read(*arguments: str) -> str:
    """Runs another `pulumi` command as the engine was run, and gives what it prints."""
    complaint = "The engine's process cannot be made out."
    with suppress(psutil.Error, OSError):
        if len(engines := _find_processes()) == 1:
            (engine,) = engines
            command = [engine.exe(), "--non-interactive", *arguments]
            done = subprocess.run(
                command, cwd=engine.cwd(), env=engine.environ(), input=b"", capture_output=True
            )
            if done.returncode == 0:
                return done.stdout.decode()
            complaint = done.stderr.decode(errors="replace").strip()
    raise NodeplanError(STATE_UNREADABLE(complaint, "Run `nodeplan apply`."))


def find_failed_writes() -> set[str] | None:
    """Finds the URNs whose last write failed, which the engine sends again. None if unknown."""
    with suppress(NodeplanError, ValueError, KeyError):
        export = json.loads(read("stack", "export", f"--stack={qualify_stack()}"))
        return {each["urn"] for each in export["deployment"]["resources"] if each.get("initErrors")}
    return None


def _read_command_line() -> list[str]:
    """Gives the engine's arguments, and the flags that a newer one takes from its variables."""
    words: list[str] = []
    for engine in _find_processes():
        given = (name for name, value in engine.environ().items() if value)
        flags = (name.replace(_FLAG, "--").lower() for name in given if name.startswith(_FLAG))
        words += (*engine.cmdline(), *flags)
    return words


def _find_processes() -> list[psutil.Process]:
    """Finds the program's nearest ancestor that is an engine or, if it is inline, such children.

    Inline programs that run side by side cannot tell their engines apart.
    """
    inline, me = find_inline_processes(), psutil.Process()
    return inline or [each for each in me.parents() if each.name() == "pulumi"][:1]
