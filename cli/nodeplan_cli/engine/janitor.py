"""Ends what an engine leaves behind. It is run as a program once nodeplan has died.

Pulumi's plugins outlive the engine and have process groups of their own, so the engine gets a
session, and that is what is ended.
"""

from __future__ import annotations

import os
import shutil
import signal
import sys
from contextlib import suppress


def end_session(session: int) -> None:
    import psutil  # A plan runs no update, and need not wait for it.

    # The engine goes first: it must not see its program end, and take that for "delete the rest".
    for pid in (session, *psutil.pids()):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    end_session(int(sys.argv[1]))
    shutil.rmtree(sys.argv[2], ignore_errors=True)
