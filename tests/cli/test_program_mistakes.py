import pulumi
import pytest

from nodeplan.testing import declare
from tests.support.projects import Project


def said(config):
    found = declare(lambda: pulumi.Config().get("batchMax"), config=config).diagnostics
    return [(each.severity, each.detail, each.fix) for each in found]


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("project:batchMaxx", "project:batchMax"),
        ("projct:batchMax", "project:batchMax"),
    ],
)
def test_a_mistyped_key_is_named_with_the_one_that_was_meant(key, meant):
    assert said({key: 1}) == [("warning", f"{key} has no effect.", f"Did you mean {meant}?")]


def test_a_key_that_the_program_or_a_provider_reads_is_left_alone():
    assert said({"batchMax": 1, "aws:region": "x", "kubernetes:context": "y"}) == []


def test_a_module_that_stacks_share_is_not_taken_for_an_empty_stack(tmp_path):
    project = Project(tmp_path / "fleet")
    project.write("def pools(): ...", stack="common")
    assert "[unknown-stack]" in project.nodeplan("validate", "-s", "common", code=1).out


def test_a_fault_in_a_shared_helper_names_the_stacks_own_line_too(tmp_path):
    project = Project(tmp_path / "fleet")
    (project.root / "helper.py").write_text(
        "from nodeplan.gcp import ComputeNodeGroup\n"
        "def hosts(size):\n"
        "    ComputeNodeGroup('g', zone='us-central1-a', template='t', size=size)\n"
    )
    (project.root / "stacks/dev.py").write_text("import helper\nhelper.hosts(-1)\n")
    assert "helper.py:3 (from stacks/dev.py:2)" in project.nodeplan("validate", code=1).out


@pytest.mark.parametrize(
    "output",
    [
        "pulumi.Output.from_input(1).apply(lambda _: 1 / 0)",
        "t.urn.apply(lambda _: {}['key'])",
        "pulumi.Output.from_input([]).apply(lambda none: next(iter(none)))",
    ],
)
def test_an_output_that_raises_is_an_error_at_its_line(tmp_path, output):
    project = Project(tmp_path / "fleet")
    (project.root / "stacks/dev.py").write_text(
        "import pulumi, nodeplan.gcp as gcp\n"
        "t = gcp.ComputeNodeTemplate('t', region='us-central1', node_type='n2-node-80-640')\n"
        f"pulumi.export('size', size := {output})\n"
        "gcp.ComputeNodeGroup('g', zone='us-central1-a', template=t, size=size)\n"
    )
    said = project.nodeplan("validate", code=1)
    assert "[program-failed]\n  stacks/dev.py:3\n" in said.out and not said.err
