"""How a command's failures become diagnostics."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli.commands import console, several
from nodeplan_cli.commands.comment import comment


def test_a_failure_of_a_file_names_it_and_any_other_is_our_own(tmp_path):
    with pytest.raises(OSError) as raised:
        (tmp_path / "gone").read_text()
    (said,) = console.diagnose(raised.value)
    assert said.code == "file-failed" and "gone: No such file" in said.detail
    assert [each.code for each in console.diagnose(KeyError("a"))] == ["internal-error"]


def test_all_stacks_of_a_project_with_none_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text("name: fleet\nruntime: python\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NodeplanError, match="no-stacks"):
        several.Stacks.of([], every=True)


def test_a_plan_that_is_missing_is_commented_as_failed(tmp_path):
    said = CliRunner().invoke(comment, ["--dry-run", str(tmp_path / "prod.json")]).output
    assert "Stack `prod`: plan failed" in said and "plan-missing" in said


def test_a_text_plan_loads_nothing_that_it_does_not_use(tmp_path):
    script = """if True:
        import sys
        from nodeplan_cli.commands import plan
        from nodeplan_cli.project.environment import make_cluster_variables
        make_cluster_variables(None, ())
        print(*sys.modules)
        from nodeplan_cli.operations import planning
        print(*sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    before_export, loaded = (set(line.split()) for line in printed.splitlines())
    assert "nodeplan_cli.engine.backend" in before_export
    assert not {"pulumi", "nodeplan.plan.planner"} & before_export
    unused = ("sandbox.lifecycle", "views.markdown", "operations.saved", "toolchain.golang")
    assert not {"psutil", *(f"nodeplan_cli.{name}" for name in unused)} & loaded
