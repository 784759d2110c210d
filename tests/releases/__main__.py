"""Writes the files that a release's folder lacks, and never changes one that is there.

    python -m tests.releases 0.3.0

A new folder starts from the newest one's program; to add to that, write program.py first. For an
earlier release, --nodeplan names its own command, and only edit-plan.json can be missing.
"""

import argparse
import json
import runpy
import tempfile
from pathlib import Path

from nodeplan.testing import declare
from tests.releases.restoring import CLUSTER_UID, edit, new_project, objects_in, restored
from tests.support import clusters
from tests.support.projects import NODEPLAN, run

HERE = Path(__file__).resolve().parent


def write_json(file, value):
    with file.open("x") as stream:
        print(json.dumps(value, indent=2), file=stream)


def copy_newest_program(release):
    folders = (file.parent for file in HERE.glob("*/program.py"))
    newest = max(folders, key=lambda folder: [*map(int, folder.name.split("."))])
    old, new = (f"release-{each.name.replace('.', '-')}" for each in (newest, release))
    release.mkdir(exist_ok=True)
    (release / "program.py").write_text((newest / "program.py").read_text().replace(old, new))


def record_first_apply(release, root):
    manifests = declare(lambda: runpy.run_path(str(release / "program.py"))).manifests
    with clusters.running(root / "sandbox") as sandbox:
        project = new_project(release, sandbox, root)
        project.nodeplan("plan", "--out", root / "plan.json")
        project.apply(root / "plan.json")
        uid = sandbox.get("v1", "Namespace", "kube-system")["metadata"]["uid"]
        exported = project.pulumi("stack", "export").out
    state = json.loads(exported.replace(uid, CLUSTER_UID))
    state["deployment"].pop("secrets_providers", None)
    for resource in objects_in(state):
        del resource["outputs"]
    for resource in state["deployment"]["resources"]:
        for place_on_this_machine in ("sourcePosition", "stackTrace"):
            resource.pop(place_on_this_machine, None)
    assert "ciphertext" not in str(state), "The program must hold no secret: its key is not kept."
    write_json(release / "manifests.json", manifests)
    write_json(release / "plan.json", json.loads((root / "plan.json").read_text()))
    write_json(release / "state.json", state)


def record_edit(release, root, nodeplan):
    with (
        clusters.running(root / "sandbox") as sandbox,
        restored(release, sandbox, root) as (project, _),
    ):
        edit(project)
        command = [nodeplan, "plan", "--out", release / "edit-plan.json"]
        print(run(command, cwd=project.root, env=project.env).text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("--nodeplan", type=Path, default=Path(NODEPLAN))
    given = parser.parse_args()
    release, nodeplan = HERE / given.version, given.nodeplan.absolute()
    installed = run([nodeplan, "--version"], cwd=HERE, env=None).out.split()[1]
    if installed != given.version:
        parser.error(f"{nodeplan} is {installed}. Set the version and install it first.")
    if not (release / "program.py").exists():
        copy_newest_program(release)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        if not (release / "state.json").exists():
            if nodeplan != Path(NODEPLAN):
                parser.error("Only the release in this checkout can start a folder.")
            record_first_apply(release, Path(first))
        if not (release / "edit-plan.json").exists():
            record_edit(release, Path(second), nodeplan)


if __name__ == "__main__":
    main()
