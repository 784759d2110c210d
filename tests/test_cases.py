"""Inputs made after bug reports and controllers' source, each with a model-labelled expectation."""

import runpy

import pytest

from tests.support.shared import shared

FOLDERS = ("reports", "controllers")
CASES = [file.parent for each in FOLDERS for file in shared(f"cases/{each}").glob("*/expect.yaml")]
run = runpy.run_path(str(shared("cases/run_cases.py")))["run"]


@pytest.mark.parametrize("case", sorted(CASES), ids=lambda case: f"{case.parent.name}-{case.name}")
def test_the_case_holds(case):
    assert run(case) == []
