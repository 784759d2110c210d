"""What a release has stored keeps its meaning, so that an upgrade replaces no machine.

Each folder holds a program, and what its release made of it: the manifests, the first plan, the
state after that (less each object's outputs), and the plan of an edit on top of that state. Never
edit one. `python -m tests.releases` writes them.
"""

import json
import runpy
from pathlib import Path

import pytest

from nodeplan.plan.document import from_json
from nodeplan.testing import declare
from nodeplan_cli.operations import saved
from tests.releases.restoring import edit, restored
from tests.support.clusters import eventually
from tests.support.plans import check_schema

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/program.py"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_names_hashes_and_defaults_are_the_same(release):
    declared = declare(lambda: runpy.run_path(str(release / "program.py")))
    assert declared.manifests == json.loads((release / "manifests.json").read_text())


@pytest.mark.parametrize("file", ["plan.json", "edit-plan.json"])
def test_its_saved_plans_open_whole(release, file):
    document = check_schema(json.loads((release / file).read_text()))
    assert len(from_json(document).changes) == len(document["changes"]) > 0
    assert len(saved.load(release / file).options.accepted) == len(document["pools"]) > 0


def test_its_saved_plan_is_applied_to_its_state_and_nothing_else_changes(
    release, sandbox, tmp_path
):
    def read(objects):
        found = {}
        for each in objects:
            kind, name = each["kind"], each["metadata"]["name"]
            live = sandbox.get(each["apiVersion"], kind, name, each["metadata"].get("namespace"))
            found[kind, name] = {"uid": live["metadata"]["uid"], **live}
            for bookkeeping in ("metadata", "status"):
                found[kind, name].pop(bookkeeping, None)
        return found

    def is_ready(project):
        return project.nodeplan("status", "--detailed-exitcode", code=None).code == 0

    with restored(release, sandbox, tmp_path) as (project, objects):
        assert project.plan("--detailed-exitcode")["changes"] == []
        eventually(lambda: is_ready(project), timeout=120)
        expected = read(objects)
        expected["MachineDeployment", "web"]["spec"]["replicas"] += 1

        stale = project.apply(release / "edit-plan.json", code=1)
        assert "[stale-plan]" in stale.text and "The declarations have changed" in stale.text
        edit(project)
        project.apply(release / "edit-plan.json")

        assert read(objects) == expected
        assert sandbox.cloud.ledger(project.namespace, event="lost") == []
        # Only now: the first apply after an upgrade may write annotations of its own.
        project.pulumi("preview", "--expect-no-changes")
