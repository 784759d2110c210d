"""What a release has stored keeps its meaning, so that an upgrade replaces no machine.

Each folder holds a program, and what its release made of it. Never edit one. In the state, each
object's outputs are left out, and the cluster's UID reads CLUSTER-UID.
"""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest

from nodeplan.plan.document import from_json
from nodeplan.testing import declare
from nodeplan_cli.operations import saved
from tests.support.plans import checked
from tests.support.projects import Project

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/program.py"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_names_hashes_and_defaults_are_the_same(release):
    declared = declare(lambda: runpy.run_path(str(release / "program.py")))
    assert declared.manifests == json.loads((release / "manifests.json").read_text())


def test_its_saved_plan_opens_whole(release):
    document = checked(json.loads((release / "plan.json").read_text()))
    assert len(from_json(document).changes) == len(document["changes"]) > 0
    assert saved.load(release / "plan.json").fingerprint == document["saved"]["fingerprint"]


def test_its_state_and_its_objects_need_no_change(release, sandbox, tmp_path):
    project = Project(tmp_path / "fleet", sandbox)
    settings = project.root / "Pulumi.yaml"
    identity = settings.read_text().split("value: ")[1].split()[0]
    owner = re.search(r'"nodeplan/owner": "(.+)/dev"', (release / "state.json").read_text())[1]
    settings.write_text(settings.read_text().replace(identity, owner))
    shutil.copy(release / "program.py", project.root / "stacks/dev.py")
    sandbox.add_cluster(sandbox.new_namespace(f"release-{release.name.replace('.', '-')}"), "weu")

    uid = sandbox.get("v1", "Namespace", "kube-system")["metadata"]["uid"]
    state = json.loads((release / "state.json").read_text().replace("CLUSTER-UID", uid))
    for resource in state["deployment"]["resources"]:
        if resource["type"].startswith("kubernetes:"):
            live = sandbox.apply(resource["inputs"], manager="nodeplan")
            resource["outputs"] = live | {"__inputs": resource["inputs"]}
    (tmp_path / "state.json").write_text(json.dumps(state))
    project.pulumi("stack", "import", "--file", tmp_path / "state.json")

    assert project.plan("--detailed-exitcode")["changes"] == []
    project.pulumi("preview", "--expect-no-changes")
