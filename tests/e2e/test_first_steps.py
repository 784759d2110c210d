"""What a newcomer does first: the README, the tutorial, the demo and the example stacks."""

import os
import shutil
import sys
from pathlib import Path

import click
import pytest

from tests.support import clusters
from tests.support.docs import CHECKOUT, find_blocks
from tests.support.projects import Project, clean_environment, run

WITH_NODEPLAN = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}


def example(tmp_path):
    root = tmp_path / "checkout"
    for name in ("stacks", "scripts", "examples/gitops"):
        shutil.copytree(CHECKOUT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(CHECKOUT / name, root)
    return root


def tracked(root):
    files = (file for file in root.rglob("*") if file.is_file())
    return {f: f.read_bytes() for f in files if not {".nodeplan", "__pycache__"} & set(f.parts)}


def test_the_readmes_plan_is_that_of_its_program(tmp_path, sandbox):
    first = dict(reversed(find_blocks(CHECKOUT / "README.md")))
    project = Project(tmp_path / "fleet", sandbox, stacks=["prod"])
    program = project.root / "stacks/prod.py"
    program.write_text(first["python"].replace("D8s", "D4s").replace("size=3", "size=2"))
    project.apply()
    program.write_text(first["python"])
    terminal = {"COLUMNS": "80", "TTY_COMPATIBLE": "1", "TERM": "xterm"}
    assert (
        click.unstyle(project.nodeplan("plan", env=terminal).out).split() == first["text"].split()
    )


@pytest.mark.thorough
def test_the_example_stacks_live_side_by_side(tmp_path, sandbox):
    project = Project(example(tmp_path), sandbox)
    before = tracked(project.root)
    assert project.plan("--stack=dev")["diagnostics"] == []
    assert tracked(project.root) == before
    project.up(stack="prod")
    project.apply("--stack=staging")
    plan = project.plan("--stack=prod", "--detailed-exitcode")
    assert plan["diagnostics"] == [] and plan["capacity"]["before"]["nodes"] == 26

    said = project.nodeplan("servers", "prod-storage", "--why", "--stack=prod").out
    rows = {line.split()[0]: line for line in said.splitlines()[1:]}
    assert "not allocatable" in rows["srv-009"] and "env" in rows["srv-001"]


@pytest.mark.thorough
def test_the_demo_can_be_run_again_and_after_a_wipe(tmp_path):
    root, env = example(tmp_path), clean_environment() | WITH_NODEPLAN
    before = tracked(root)
    with clusters.stopped_afterwards(root / ".nodeplan/sandbox") as sandbox:
        for wipe in (False, True, False):
            said = run(["scripts/demo.sh"], cwd=root, env=env).text
            assert "rotates 2 nodes" in said and "[needs-consent]" in said and "7 of 7" in said
            sandbox.down(wipe)
    assert tracked(root) == before
