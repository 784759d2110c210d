"""The generated pages are current, and leave nothing out."""

import re
import subprocess
import sys

import pytest

from nodeplan.kinds import registry
from nodeplan.model.schema import read_shape
from nodeplan_cli.main import cli
from scripts import codes, reference
from tests.support.shared import REPOSITORY

PAGES = REPOSITORY / "docs" / "reference"


def page(name):
    return (PAGES / name).read_text(encoding="utf-8")


def test_the_pages_are_what_the_code_gives(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "scripts.reference", tmp_path], cwd=REPOSITORY, check=True
    )
    written = {file.relative_to(tmp_path): file.read_bytes() for file in tmp_path.rglob("*.*")}
    assert {"diagnostics.md", "plan.schema.json"} < {path.name for path in written}
    stale = [name for name, text in written.items() if (REPOSITORY / name).read_bytes() != text]
    assert not stale, "Run `make docs`."


@pytest.mark.parametrize(
    "kind", registry.list_kinds(), ids=lambda kind: f"{kind.family}.{kind.name}"
)
def test_every_field_is_documented_and_every_model_can_be_imported(kind):
    models = [model for model, _ in reference.models_in(read_shape(kind.args))]
    undocumented = [
        f"{model.__name__}.{name}"
        for model in models
        for name in read_shape(model).fields
        if not reference.field_docs(model).get(name)
    ]
    assert undocumented == []
    assert [
        model.__name__ for model in models[1:] if not reference.find_exporter(kind, model)
    ] == []


def test_every_link_among_the_fields_has_one_heading():
    text = page("fields.md")
    anchors = [title.replace(".", "").lower() for title in re.findall(r"^### (.*)", text, re.M)]
    assert sorted(anchors) == sorted(set(re.findall(r"\]\(#(\w+)\)", text)))


def test_every_command_and_code_is_listed():
    commands = re.findall(r"^## nodeplan (\w+)$", page("commands.md"), re.M)
    assert commands == cli.list_commands(None)
    sources = (
        file for root in ("components", "cli") for file in REPOSITORY.glob(f"{root}/**/*.py")
    )
    definition = re.compile(r'= (?:error|warning)\(\s*"([^"]+)"')
    defined = [code for file in sources for code in definition.findall(file.read_text("utf-8"))]
    assert re.findall(r"^\| `(.*?)`", page("diagnostics.md"), re.M) == sorted(defined)


@pytest.mark.slow
def test_a_codes_causes_and_fixes_are_read_from_where_it_is_given():
    found = codes.definitions()
    unknown = found["unknown-field"].causes  # It is given through a helper.
    assert any("Did you mean …?" in fixes for fixes in unknown)
    assert any("There is no field … here." in causes for causes in unknown.values())
    assert found["plan-format-too-new"].causes == {
        ("Upgrade nodeplan, or plan again with this one.",): [
            "Its format is …, and this nodeplan reads …."
        ]
    }


@pytest.mark.slow
def test_every_code_has_a_cause_and_a_fix():
    found = codes.definitions()
    blank = [n for n, code in found.items() if not all(map(all, reference.causes_and_fixes(code)))]
    assert blank == [], "Explain them in scripts/explanations.toml."
    assert reference.explanations().keys() <= found.keys()
