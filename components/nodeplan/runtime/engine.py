"""What the engine's own process shows, and the engine tells no program."""

from __future__ import annotations

import json
import re
import subprocess
from contextlib import suppress

import psutil

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.runtime.sdk import STATE_UNREADABLE, qualify_stack


def is_targeted() -> bool:
    """Whether the engine was told to leave some resources alone."""
    return any(re.match(r"-[a-z]*t|--target|--exclude", word) for word in _command_line())


def is_whole_update() -> bool:
    """Whether the engine is seen to run an `up` of the whole stack."""
    words = set(_command_line())
    is_other = words & {"refresh", "destroy", "down", "dn"}
    return bool(words & {"up", "update"}) and not is_other and not is_targeted()


def read(*arguments: str) -> str:
    """What another `pulumi` command prints, run as the engine was. Raises if it fails."""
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
    """The URNs whose last write failed, and which the engine will send again. None if unknown."""
    with suppress(NodeplanError, ValueError, KeyError):
        export = json.loads(read("stack", "export", f"--stack={qualify_stack()}"))
        return {each["urn"] for each in export["deployment"]["resources"] if each.get("initErrors")}
    return None


def _command_line() -> list[str]:
    return [word for engine in _find_processes() for word in engine.cmdline()]


def _find_processes() -> list[psutil.Process]:
    """The program's nearest ancestor that is an engine or, if it is inline, its children that are.

    Inline programs that run side by side cannot tell their engines apart.
    """
    me, inline = psutil.Process(), []
    for child in me.children():
        with suppress(psutil.Error):
            inline += [child] if "auto.inline" in child.cmdline() else []
    return inline or [each for each in me.parents() if each.name() == "pulumi"][:1]
