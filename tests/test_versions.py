"""Every place that names a version of nodeplan agrees with this release."""

import re
import subprocess
import tomllib

from packaging.specifiers import SpecifierSet

from nodeplan import __version__
from tests.support.shared import REPOSITORY

CLAUSE = r"(?:[=~!]=|[<>]=?) ?\d+(?:\.[\d*]+)*"
REQUIRED = re.compile(rf"\bnodeplan(?:\[[\w,]+\])? ?({CLAUSE}(?:, ?{CLAUSE})*)")
# An action's tag, a Git URL's, a wheel's name, and what --version prints.
NAMED = re.compile(r"\bnodeplan(?:(?:\.git)?@v?|-| v?)(\d+\.\d+\.\d+)")


def read_shipped():
    listed = subprocess.check_output(["git", "grep", "-Il", "nodeplan"], cwd=REPOSITORY, text=True)
    for name in listed.splitlines():
        if not name.startswith(("tests/", "CHANGELOG.md")):
            yield name, (REPOSITORY / name).read_text()


def test_the_package_the_changelog_and_the_stored_releases_have_this_version():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    newest = re.search(r"^## (\d\S*)", (REPOSITORY / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert project["version"] == newest[1] == __version__
    assert (REPOSITORY / "tests/releases" / __version__).is_dir()


def test_examples_templates_workflows_and_docs_accept_this_version():
    wanted = []
    for name, text in read_shipped():
        wanted += ((name, each) for each in REQUIRED.findall(text))
        wanted += ((name, f"=={each}") for each in NAMED.findall(text))
    assert "examples/gke/pyproject.toml" in dict(wanted)
    assert [(name, each) for name, each in wanted if __version__ not in SpecifierSet(each)] == []
