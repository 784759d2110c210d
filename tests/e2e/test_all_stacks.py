"""Several stacks in one command: one row each, one comment, and the worst exit code."""

import pytest

from tests.e2e.fleets import GROUP, group, template
from tests.support.plans import checked
from tests.support.projects import Project


@pytest.mark.thorough
def test_one_stacks_failure_does_not_hide_the_others(tmp_path, sandbox, namespace):
    project = Project(tmp_path / "fleet", sandbox, namespace, stacks=("dev", "prod"))
    project.write(template(), group())
    project.apply("-s", "dev", "--no-wait")
    project.write(template(), group(size=3))
    project.write("raise KeyError('oops')", stack="prod")

    planned = project.nodeplan("plan", "--all-stacks", "--format=json", code=1)
    dev, prod = map(checked, planned.json["stacks"])
    assert (dev["stack"], dev["pools"][0]["impact"]) == ("dev", "recreate")
    assert "oops" in prod["diagnostics"][0]["detail"] and "prod: " in planned.err
    (project.root / "plans.json").write_text(planned.out)
    comment = project.nodeplan("comment", "--dry-run", "plans.json").out
    assert "DESTROYS 2 hosts" in comment and "Stack `prod`: plan failed" in comment

    sandbox.delete(*GROUP, "hosts", namespace)
    rows = project.nodeplan("drift", "-s", "dev", "-s", "prod", code=2).out.splitlines()[-2:]
    assert "drift found" in rows[0] and rows[1].split() == ["prod", "No", "drift."]

    rows = project.nodeplan("status", "-s", "dev", "-s", "typo", code=1).out.splitlines()[-2:]
    assert "of 2 components ready" in rows[0] and "could not be read" in rows[1]
