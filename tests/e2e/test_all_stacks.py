"""Several stacks in one command: one row each, one comment, and the worst exit code."""

import pytest

from tests.e2e.fleets import GROUP, Code, deployment, group, machine_class, template
from tests.support.plans import check_schema
from tests.support.projects import Project


@pytest.mark.thorough
def test_one_stacks_failure_does_not_hide_the_others(tmp_path, sandbox, namespace):
    project = Project(tmp_path / "fleet", sandbox, namespace, stacks=("dev", "prod"))
    project.write(template(), group())
    project.apply("-s", "dev", "--no-wait")
    project.write(template(), group(size=3))
    project.write("raise KeyError('oops')", stack="prod")

    planned = project.nodeplan("plan", "--all-stacks", "--format=json", code=1)
    dev, prod = map(check_schema, planned.json["stacks"])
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


@pytest.mark.thorough
def test_status_lists_the_machines_of_several_stacks(project, namespace):
    project.nodeplan("init", "--stack", "prod")
    for stack, size in (("dev", 1), ("prod", 2)):
        uses = Code(stack)
        project.write(
            machine_class(stack),
            deployment(f"{stack}-web", machine_class=uses, size=size),
            stack=stack,
        )
        project.apply("-s", stack)

    named = ("-s", "dev", "-s", "prod", "-s", "typo")
    said = project.nodeplan("status", *named, "--machines", "--format=json", code=1)
    *read, typo = said.json["stacks"]
    assert (typo["stack"], typo["diagnostics"][0]["severity"]) == ("typo", "error")
    machines = {
        each["stack"]: [machine for row in each["components"] for machine in row["machines"]]
        for each in read
    }
    assert {stack: len(found) for stack, found in machines.items()} == {"dev": 1, "prod": 2}

    lines = project.nodeplan("status", "--all-stacks", "--machines").out.splitlines()
    for stack, found in machines.items():
        for machine in found:
            assert machine["name"].startswith(f"{stack}-web-") and machine["outdated"] is False
            assert machine["machine_type"] == "c4" and machine["age_seconds"] >= 0
            (row,) = (line.split() for line in lines if machine["name"] in line)
            assert row[:3] == [stack, f"{namespace}/{stack}-web", machine["name"]] and "c4" in row
