"""Finds the folder and variables that Pulumi's provider runs with, so that we read as it writes.

A program inherits them from the engine, unless it is inline: then the Automation API starts the
engine as its child, and gives the workspace's variables to that alone.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nodeplan.model.diagnostics import NodeplanError, error

if TYPE_CHECKING:
    import psutil

SEVERAL_ENGINES = error("several-inline-runs", "Inline programs run side by side")

_ENGINES_OWN = re.compile("PULUMI_(?!K8S_)")


class Engine(NamedTuple):
    folder: Path
    variables: dict[str, str]


def find_engine() -> Engine:
    inline = []
    for child in find_inline_processes():
        import psutil

        with suppress(psutil.Error):
            ours = {k: v for k, v in child.environ().items() if not _ENGINES_OWN.match(k)}
            inline.append(Engine(Path(child.cwd()), ours))
    if any(each.variables != inline[0].variables for each in inline):
        detail = "Their workspaces have different variables, so the cluster of each is unknown."
        raise NodeplanError(SEVERAL_ENGINES(detail, "Run each in a process of its own."))
    return inline[0] if inline else Engine(Path(), dict(os.environ))


def _may_have_children() -> bool:
    """Spares most runs a search of all processes."""
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def find_inline_processes() -> list[psutil.Process]:
    """Finds the engines that the Automation API has started for this process's programs."""
    if not _may_have_children():
        return []
    import psutil  # Slow to load, and most runs have no use for it.

    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [child] if "auto.inline" in child.cmdline() else []
    return found
