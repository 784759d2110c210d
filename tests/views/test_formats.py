import io
import re

import pytest
from rich.console import Console

from nodeplan.model.capacity import Capacity
from nodeplan.model.values import replace
from nodeplan.report.fields import spell_value
from nodeplan.report.sections import Column, Grid, GridRow
from nodeplan_cli.views.markdown import render
from nodeplan_cli.views.servers import Selection, list_servers
from nodeplan_cli.views.status import StackStatus
from nodeplan_cli.views.text import show_diagnostics
from tests.views import samples
from tests.views.readers import Page, printed, render_plan, shown, status_lines, workflow_commands
from tests.views.samples import AKS, FAILED, PLANS, REVIEW, change, field, plan, pool


@pytest.mark.parametrize("name", PLANS)
def test_text_matches_its_snapshot(name, snapshot):
    assert shown(PLANS[name], terminal=True, drift=name == "drift") == snapshot


@pytest.mark.parametrize("name", PLANS)
def test_markdown_matches_its_snapshot(name, snapshot):
    assert render_plan(PLANS[name], drift=name == "drift") == snapshot


@pytest.mark.parametrize("name", PLANS)
def test_a_terminal_gets_the_words_of_a_pipe_within_its_width(name):
    narrow = shown(PLANS[name], terminal=True)
    assert max(map(len, narrow.splitlines())) <= 80
    # Only the pools' rows in the capacity table may lose a column.
    words = (
        re.sub(r"(?s)Capacity,.*Whole stack", "", each).split()
        for each in (narrow, shown(PLANS[name]))
    )
    assert next(words) == next(words)


def test_a_pipe_gets_whole_lines_and_no_colour():
    long = "word " * 80 + "end"
    text = shown(plan(changes=[change("update", "K", "n", field("spec.a", "b", long))]))
    assert f"      a  b -> {long}\n" in text
    assert "\x1b" not in text


def test_a_terminal_shows_a_loss_in_red():
    assert "\x1b[1;31mDESTROYS 2 hosts" in shown(REVIEW, terminal=True, colour="standard")


def test_a_headline_that_does_not_fit_goes_on_the_next_line():
    long = replace(samples.licensed, name="a-pool-with-a-name-that-is-quite-long")
    assert "-long\n      DESTROYS 2 hosts" in shown(plan([long]), terminal=True)


@pytest.mark.parametrize("view", [shown, render_plan])
@pytest.mark.parametrize(("drift", "clean"), [(False, "No changes."), (True, "No drift.")])
def test_only_a_plan_that_worked_is_called_clean(view, drift, clean):
    assert clean in view(plan(), drift=drift)
    assert clean not in view(FAILED, drift=drift)
    assert "failed with 1 error" in view(FAILED, drift=drift)


def test_shrinking_to_zero_comes_before_everything_that_keeps_machines():
    emptied = pool("Z", "z", "shrink", (2, 0, 0), headline="DESTROYS 2 nodes", needs_consent=True)
    text = shown(plan([samples.batch, emptied], [change("delete", "A", "a")]))
    assert text.index("Z fleet/z") < text.index("fleet/batch") < text.index("A fleet/a")


def test_the_end_of_a_rotation_is_not_shown_as_the_end_of_the_pool():
    kept = pool(AKS, "batch", "none", (3, 3, 3))
    text = shown(plan([kept], [change("delete", AKS, "batch-0b9f4", pool=kept)]))
    assert "1 pool changed" in text
    assert "- delete batch-0b9f4" in text


def test_a_field_that_both_objects_of_a_pool_change_is_shown_once():
    rolled = pool(AKS, "a", "roll", (3, 3, 3))
    changes = [
        change("update", AKS, "a", field("spec.resources[0].spec.version", "x", "y"), pool=rolled),
        change("update", "Other", "a", field("spec.version", "x", "y"), pool=rolled),
    ]
    assert shown(plan([rolled], changes)).count("version  x -> y") == 1


def test_paths_that_would_shorten_alike_stay_whole():
    fields = field("spec.size", 1, 2), field("spec.template.spec.size", 1, 2)
    text = shown(plan(changes=[change("update", "K", "n", *fields)]))
    assert " spec.size " in text
    assert " spec.template.spec.size " in text


def test_an_error_about_an_entry_is_shown_in_full():
    error = replace(REVIEW.diagnostics[0], severity="error")
    assert "stacks/prod.py:14" in shown(replace(REVIEW, diagnostics=(error,)))


def test_values_that_differ_never_look_the_same():
    values = [None, "(none)", "", " ", 1, "1", True, "true", "a", "a ", "a\n", "a\\n", [], "[]"]
    assert len({spell_value(value) for value in values}) == len(values)


def test_every_pool_of_a_large_plan_is_shown():
    pools = [replace(samples.web, name=f"web-{n}") for n in range(1000)]
    text = shown(plan(pools), terminal=True)
    assert len(set(re.findall(r"fleet/web-\d+", text))) == 1000
    assert "Stack prod: 1000 pools rolled" in text.splitlines()[-3:]


def test_diagnostics_alone_put_errors_first():
    console = Console(file=io.StringIO())
    show_diagnostics(FAILED.diagnostics, console)
    assert console.file.getvalue().startswith("Error: Version downgrade [version-downgrade]\n")
    assert console.file.getvalue().endswith("  Secrets in fleet cannot be listed.\n")


def test_the_status_of_a_first_apply_says_that_it_is_running():
    status = StackStatus(
        stack="dev",
        components=(),
        capacity=Capacity(nodes=0, vcpus=0, memory_gib=0),
        unknown_pools=0,
        diagnostics=(),
        running_apply="ann, since noon",
    )
    assert "An apply is running: ann, since noon" in status_lines(status)


def grid_of(*rows):
    columns = Column("a", "name"), Column("b", "words"), Column("c", "words")
    return Grid(columns, tuple(GridRow(row, notes=row[2:]) for row in rows), "Rows")


def test_a_table_keeps_its_cells_as_text():
    lines = printed(grid_of(("1.30", "007", "a\nb"), ("\x1b[31m", "", "1e3"))).splitlines()
    assert lines[1::2] == ["  1.30       007   a\\nb", "  \\x1b[31m         1e3"]


@pytest.mark.parametrize("text", ["::error::x", "a | b", "@ann #1 <b>", "x\n::y"])
def test_a_tables_cells_and_notes_act_on_no_runner_and_no_forge(text):
    grid = grid_of((text, text, text))
    assert not workflow_commands(printed(grid))
    page = Page(render(grid))
    assert page.structure == Page(render(grid_of(("z", "z", "z")))).structure and not page.links


def test_a_class_lists_its_servers_and_why_the_others_are_out():
    selection = Selection(
        name="big", declared=True, members=["a", "b"], allocatable=["a"], excluded={"c": "env=prod"}
    )
    assert printed(list_servers(selection, why=True)).splitlines() == [
        "ServerClass big, as declared: 2 servers, 1 allocatable",
        "  a   in    allocatable",
        "  b   in    not allocatable now",
        "  c   out   env=prod",
    ]
