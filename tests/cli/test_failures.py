"""What Pulumi says of faults that a test cannot cause."""

import pytest

from nodeplan_cli.engine.failures import explain_complaint
from nodeplan_cli.project import layout
from nodeplan_cli.project.stack import Stack


@pytest.mark.parametrize(
    ("said", "code", "fix"),
    [
        ("[409] Conflict: Another update is currently in progress.", "stack-locked", "cancel"),
        ('blob (key "a") (code=Unknown): write a: no space left on device', "disk-full", "room"),
        ("unsupported toolchain option: uv", "engine-lacks-uv", "NODEPLAN_ENGINE"),
        ("getting stack configuration: incorrect passphrase", "bad-passphrase", "If it is lost"),
        ("something new", "engine-failed", "Mend the cause"),
    ],
)
def test_each_fault_gets_its_own_advice(tmp_path, said, code, fix):
    stack = Stack(layout.Project(tmp_path / "Pulumi.yaml", {"name": "fleet"}), "dev")
    found = explain_complaint(f"error: {said}", stack)
    assert found.code == code and fix in found.fix
