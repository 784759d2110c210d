"""Runs generated code, and compares what it declares with the objects that it came from."""

import subprocess
import sys

from nodeplan.files import declarable
from nodeplan.kinds import registry
from nodeplan.kinds.comparison import find_foreign_fields, make_comparable
from nodeplan.model import marks
from nodeplan.model.manifest import leaves
from nodeplan.runtime.collection import collect


def served_by(manifests):
    """A cluster that serves these objects' versions, and no others."""
    return {(m.key.group, m.key.kind): [m.version] for m in manifests}


def program(result):
    return lambda: exec(result.code, {})


def declared(result, manifests):
    """What the generated program would send to the cluster that holds the manifests."""
    config = {f"project:{secret.key}": secret.text for secret in result.secrets}
    collected = collect(program(result), project="project", stack_name="test", config=config)
    assert collected.failure is None
    built = [item.build(served_by(manifests)) for item in collected.evaluation.declarations]
    assert all(item.args["adopt"] for item in built)
    return [manifest for item in built for manifest in item.unit.objects]


def meaning(manifests):
    """Every field that a plan compares."""
    found = {}
    for unit in registry.assemble(declarable(manifest)[0] for manifest in manifests)[0]:
        for manifest in unit.objects:
            for steps in find_foreign_fields(unit).get(manifest.key, ()):
                manifest = manifest.set(steps, None)
            manifest = declarable(manifest.annotated({marks.EXTRA_FIELDS: None}))[0]
            body = make_comparable(unit.kind, manifest).body
            found |= {(str(manifest), steps): value for steps, value in leaves(body)}
    return found


def complaints(directory, *command):
    """What a linter says about the files in a folder."""
    arguments = [sys.executable, "-m", *command, "."]
    result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode else ""


def ruff_complaints(directory):
    checks = (("check", "--extend-select=B,C4,I,SIM,UP,W"), ("format", "--diff"))
    return "".join(complaints(directory, "ruff", *check, "--isolated") for check in checks)
