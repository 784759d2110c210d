"""Nothing that the engine started outlives a nodeplan that is killed."""

import signal
import subprocess
import sys

from tests.support.clusters import eventually

_WATCHING = """
import os, signal, sys
from pathlib import Path
from nodeplan_cli.engine.process import _watching

with _watching(int(sys.argv[1]), Path(sys.argv[2])):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_command_leaves_neither_its_engine_nor_its_folder(tmp_path):
    (scratch := tmp_path / "a folder's $name").mkdir()
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as engine:
        try:
            subprocess.run([sys.executable, "-c", _WATCHING, str(engine.pid), str(scratch)])
            eventually(lambda: not scratch.exists())
            assert engine.wait() == -signal.SIGKILL
        finally:
            engine.kill()
