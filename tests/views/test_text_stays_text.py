import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nodeplan.plan.document import to_json
from nodeplan.report.plain import dump_json, printable
from nodeplan_cli.views.markup import quote_code
from tests.views.readers import Page, render_plan, shown, workflow_commands
from tests.views.samples import saying

PIECES = [
    *("\n", "\r", "\t", " ", "\x1b[2J", "\x9b", "\x7f", "\u202e", "\u2028", "\u200b", "\ud800"),
    *("::error::x", ":", "##[error]", "#", "[", "[bold]", "[/]", "long " * 15),
    *("`", "```", "|", "\\", "*a*", "_a_", "~~a~~", "<b>", "</details>", "<!--", "&amp;", "$x$"),
    *("@team", "#1", "!1", "GH-1", ":tada:", "/close", "[a](b)", "![a](b)", "www.example.com"),
    *("https://example.com", "é", "a"),
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map(lambda p: "".join(p) + "z")
HARMLESS = Page(render_plan(saying("z")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("naïve 节点 fd00::1 C:\\x", "naïve 节点 fd00::1 C:\\x"),
        ("a\x1b[31m\r\nb\u202e", r"a\x1b[31m\r\nb\u202e"),
        ("  ::error::x", r"  \x3a:error::x"),
        ("a ###[b]", r"a ###\x5bb]"),
    ],
)
def test_printable_shows_what_would_act(text, expected):
    assert printable(text) == expected
    assert printable(expected) == expected


@given(texts)
@example("long " * 14 + "::error::x")
def test_no_format_holds_a_control_character_or_a_workflow_command(text):
    plan = saying(text)
    outputs = shown(plan), shown(plan, terminal=True), render_plan(plan), dump_json(to_json(plan))
    for output in outputs:
        assert output.replace("\n", "").isprintable()
        assert workflow_commands(output) == []


@given(texts)
def test_json_keeps_the_exact_text(text):
    assert json.loads(dump_json({text: text})) == {text: text}


def test_rich_markup_and_emoji_codes_are_shown_as_typed():
    text = "[bold]a[/] :tada:"
    assert f"  {text}\n" in shown(saying(text), terminal=True)


@given(texts)
def test_text_cannot_change_the_structure_of_markdown_or_link_to_anything(text):
    markdown = render_plan(saying(text))
    page = Page(markdown)
    assert page.structure == HARMLESS.structure
    assert page.links == []
    assert not any(line.startswith("/") for line in markdown.splitlines())


@given(texts)
def test_code_renders_as_its_text_in_and_out_of_tables(text):
    assert Page(f"a {quote_code(text)}").code == printable(text)
    assert Page(f"| h |\n| - |\n| {quote_code(text)} |").code == printable(text)
