"""Inputs made after public bug reports, each with its model-labelled expectation."""

import runpy

import pytest

from tests.support.shared import shared

CASES = sorted(file.parent for file in shared("cases/reports").glob("*/expect.yaml"))
run = runpy.run_path(str(shared("cases/run_cases.py")))["run"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_case_holds(case):
    assert run(case) == []
