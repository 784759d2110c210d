"""Fails a run of the whole suite in which some diagnostic code was never produced.

Every process that a test starts, workers and Pulumi's included, inherits a folder in which
`Code.__call__` leaves a file for each code. `python -m scripts.codes` is a quick estimate.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.shared import SHARED

VARIABLE = "NODEPLAN_TEST_CODE_LOG"


def start(config):
    if is_whole_suite(config) and not hasattr(config, "workerinput"):
        os.environ[VARIABLE] = folder = tempfile.mkdtemp(prefix="nodeplan-codes-")
        config.add_cleanup(lambda: shutil.rmtree(folder))
        config.pluginmanager.register(Check(Path(folder), enforced=SHARED.exists()))


def is_whole_suite(config):
    """As `make test` and `make test-all` run it."""
    narrowing = ("keyword", "deselect", "ignore", "ignore_glob", "lf", "stepwise", "collectonly")
    return (
        config.args_source is pytest.Config.ArgsSource.TESTPATHS
        and config.option.markexpr in ("", "not thorough")
        and not any(getattr(config.option, name, None) for name in narrowing)
    )


class Check:
    def __init__(self, folder, *, enforced):
        self.folder, self.enforced, self.missing = folder, enforced, []

    def pytest_sessionfinish(self, session):
        from scripts.codes import definitions

        # A run that was cut short has not had the chance to produce them.
        if session.shouldstop or session.shouldfail or session.exitstatus > 1:
            return
        self.missing = [c for name, c in definitions().items() if not (self.folder / name).exists()]
        if self.missing and self.enforced:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.missing:
            title = f"{len(self.missing)} diagnostic codes that no test produced"
            terminalreporter.section(title, red=self.enforced, yellow=not self.enforced)
            for code in self.missing:
                terminalreporter.line(f"{code.file}: {code.name}")
