"""The check that every diagnostic code is produced, on a small suite of its own."""

import os
import subprocess
import sys

import pytest

from tests.support import every_code
from tests.support.shared import REPOSITORY

pytestmark = pytest.mark.slow

CONFTEST = """\
from pathlib import Path
from scripts import codes
from tests.support import every_code

every_code.SHARED = Path({shared!r})
codes.definitions = lambda: {{n: codes.Definition(n, "error", "", Path("f.py")) for n in {names}}}
pytest_configure = every_code.start
"""
TEST = """\
import subprocess, sys

def test_one():
    give = "from nodeplan.model.diagnostics import UNCHECKED; UNCHECKED('', '')"
    subprocess.run([sys.executable, "-c", give], check=True)
"""


@pytest.mark.parametrize(
    ("names", "shared", "arguments", "status", "is_listed"),
    [
        (["unchecked"], ".", ["-n1"], 0, False),
        (["unchecked", "never"], ".", ["-m", "not thorough"], 1, True),
        (["never"], "absent", [], 0, True),
        (["never"], ".", ["-k", "one"], 0, False),
    ],
)
def test_only_a_whole_run_fails_for_a_code(tmp_path, names, shared, arguments, status, is_listed):
    (tmp_path / "pytest.ini").write_text("[pytest]\ntestpaths = suite\n")
    (tmp_path / "conftest.py").write_text(CONFTEST.format(names=names, shared=shared))
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/test_a.py").write_text(TEST)
    env = {name: value for name, value in os.environ.items() if name != every_code.VARIABLE}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments],
        cwd=tmp_path,
        env=env | {"PYTHONPATH": str(REPOSITORY)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "f.py: never" in done.stdout) == (status, is_listed), done.stdout
    assert "1 passed" in done.stdout and "f.py: unchecked" not in done.stdout
