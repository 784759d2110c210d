"""nodeplan.testing on a real project."""

import os
import sys
from pathlib import Path

import pytest

from nodeplan.diagnostics import NodeplanError
from nodeplan.testing import Stack, declare, plan_between
from tests.support.shared import REPOSITORY

FILES = {
    "Pulumi.yaml": "name: shop\nruntime: python\nconfig:\n  zone: {value: us-central1-a}\n",
    "Pulumi.dev.yaml": "config:\n  shop:hosts: 1\n",
    "Pulumi.prod.yaml": "config:\n  shop:hosts: 4\n  nodeplan:allowDestroy: [default/prod]\n",
    "__main__.py": "from shop_parts import hosts",
    "template.txt": "n2",
    # A folder with no __init__.py, whose module declares as it is imported.
    "shop_parts/hosts.py": """
import pathlib, pulumi
from nodeplan.gcp import ComputeNodeGroup
config, template = pulumi.Config("shop"), pathlib.Path("template.txt").read_text()
size = config.require_int("hosts")
ComputeNodeGroup(pulumi.get_stack(), zone=config.require("zone"), template=template, size=size)
""",
}


@pytest.fixture
def root(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_each_stack_gets_its_own_config_and_the_process_is_left_as_it_was(root):
    was = (Path.cwd(), sys.path[:], dict(os.environ), sys.modules["tests.support.shared"])
    for name, size in (("dev", 1), ("prod", 4), ("dev", 1)):
        spec = declare(Stack(name, root=root)).find("ComputeNodeGroup", name)["spec"]
        assert (spec["size"], spec["zone"]) == (size, "us-central1-a")
    assert was == (Path.cwd(), sys.path, dict(os.environ), sys.modules["tests.support.shared"])
    assert "shop_parts" not in sys.modules


def test_each_side_has_its_own_config_and_the_second_gives_the_consent(root):
    def plan(**config):
        return plan_between(Stack("prod", root=root), Stack("prod", root=root, config=config))

    assert plan().changes == ()
    (pool,) = plan(hosts=5).pools
    assert (pool.before.nodes, pool.after.nodes, pool.impact) == (4, 5, "recreate")
    assert not plan(hosts=5).missing_consent
    assert plan(hosts=5, **{"nodeplan:allowDestroy": None}).missing_consent


def test_the_example_project_renders_dev_and_prod_apart():
    sizes = {
        name: declare(Stack(name, root=REPOSITORY)).find("ComputeNodeGroup")["spec"]["size"]
        for name in ("dev", "prod")
    }
    assert sizes["dev"] == 1 < sizes["prod"]


def test_mistakes_are_named_as_the_command_line_names_them(root):
    with pytest.raises(NodeplanError, match="Did you mean prod"):
        declare(Stack("prd", root=root))
    declared = declare(Stack("dev", root=root, config={"nodeplan:maxCapacityLoss": 200}))
    assert [each.code for each in declared.errors] == ["invalid-config"]
