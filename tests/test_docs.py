"""The docs' programs run, their commands exist, and their links lead somewhere."""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import click
import pytest
import yaml

from nodeplan.plan.inputs import Options
from nodeplan.stack.config_files import read_config
from nodeplan.stack.configuration import read_stack_settings
from nodeplan.testing import declare
from nodeplan_cli.main import cli
from nodeplan_cli.project.layout import Project
from nodeplan_cli.sandbox.simulated.cloud import Cloud, CloudResource
from tests.support.docs import CHECKOUT, PAGES, find_blocks


def each_block(language):
    found = [(page, text) for page in PAGES for kind, text in find_blocks(page) if kind == language]
    return [pytest.param(text, id=f"{page.stem}-{n}") for n, (page, text) in enumerate(found)]


@pytest.mark.parametrize("code", each_block("python"))
def test_a_program_runs_and_is_sound(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = next(
        text for kind, text in find_blocks(CHECKOUT / "docs/kinds/gcp.md") if kind == "yaml"
    )
    Path("pools.yaml").write_text(sample)
    names = {}
    declared = declare(lambda: exec(code, names))
    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert declared.errors == [] and (declared.manifests or tests)
    for test in tests:
        test()


@pytest.mark.parametrize("page", sorted(CHECKOUT.glob("docs/kinds/*.md")), ids=lambda p: p.stem)
def test_a_familys_program_gives_the_yaml_beside_it(page):
    first = dict(reversed(find_blocks(page)))
    declared = declare(lambda: exec(first["python"], {}))
    assert declared.manifests == list(yaml.safe_load_all(first["yaml"]))


@pytest.mark.parametrize(
    "text", [each for each in each_block("yaml") if "config:" in each.values[0][:7]]
)
def test_a_config_is_valid(text, tmp_path):
    (tmp_path / "Pulumi.dev.yaml").write_text(text)
    config = read_config(Project(tmp_path / "Pulumi.yaml", {"name": "fleet"}), "dev")
    assert config.values and read_stack_settings("fleet", "dev", config.values, Options())[1] == []


def test_every_command_line_parses():
    script = "\n".join(each.values[0] for each in each_block("sh")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\| |\$\()nodeplan ([^|#)>\n]+)", script, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        command, words = cli, shlex.split(line)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        command.make_parser(click.Context(command)).parse_args(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_the_query_of_the_sandboxs_ledger_works(tmp_path):
    (text,) = (t for _, t in find_blocks(CHECKOUT / "docs/sandbox.md") if t.startswith("sqlite3"))
    *_, file, query = shlex.split(text.replace("\\\n", ""))
    (folder := tmp_path / ".nodeplan/sandbox").mkdir(parents=True)
    cloud = Cloud(folder)
    cloud.save(CloudResource.of_pool("id", "Pool", "dev", "web"))
    cloud.launch("id", "large", "one", ready=True, name="web-0")
    with closing(sqlite3.connect(tmp_path / file)) as ledger:
        assert ledger.execute(query).fetchall() == [("created", "web", "web-0", "large", 0)]
