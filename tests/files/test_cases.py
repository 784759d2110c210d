"""Inputs about variables, overlays and secrets, each with its model-labelled expectation."""

import os
import runpy

import pytest

from nodeplan_cli import toolchain
from tests.support.shared import shared

CASES = sorted(file.parent for file in shared("cases/files").glob("*/expect.yaml"))
run = runpy.run_path(str(shared("cases/run_cases.py")))["run"]


def needs_kustomize(case):
    return any(case.rglob("kustomization.yaml"))


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=[pytest.mark.toolchain] if needs_kustomize(c) else []) for c in CASES],
    ids=lambda case: case.name,
)
def test_the_case_holds(case, monkeypatch):
    if needs_kustomize(case):
        monkeypatch.setenv("PATH", os.fspath(toolchain.servers(print)), prepend=os.pathsep)
    assert run(case) == []
