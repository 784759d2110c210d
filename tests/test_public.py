"""The public imports are those that docs/reference/imports.md lists, and each one works."""

import re
import subprocess
import sys
from importlib import import_module, resources

import pytest

from nodeplan.kinds import registry
from tests.support.shared import REPOSITORY

PAGE = (REPOSITORY / "docs/reference/imports.md").read_text()
PUBLIC = {
    module: re.findall(r"`(\w+)`", names)
    for module, names in re.findall(r"^\| `(nodeplan[\w.]*)` \|.*\| (.*) \|$", PAGE, re.MULTILINE)
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_exports_what_the_page_says(name):
    module = import_module(name)
    assert sorted(getattr(module, "__all__", PUBLIC[name])) == sorted(PUBLIC[name])
    assert [each for each in PUBLIC[name] if not hasattr(module, each)] == []


def test_every_family_and_the_schema_are_there():
    assert {registry.find_package(kind) for kind in registry.list_kinds()} <= PUBLIC.keys()
    assert (resources.files("nodeplan.plan") / "plan.schema.json").is_file()


def test_loading_the_kinds_does_not_import_pulumi():
    code = "import sys, nodeplan.extending, nodeplan.kinds.registry as r; r.list_kinds()"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'pulumi' not in sys.modules"], check=True
    )
