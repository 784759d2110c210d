from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan.model.values import replace
from nodeplan_cli.views.comment import render_comment
from tests.views import samples
from tests.views.readers import Page, render_plan, workflow_commands
from tests.views.samples import EMPTY, FAILED, MIXED, REVIEW, change, field, plan, saying
from tests.views.test_text_stays_text import texts

STACKS = [EMPTY, FAILED, MIXED, REVIEW]
WHOLE = render_comment(STACKS, limit=65_000)


def test_the_comment_matches_its_snapshot(snapshot):
    assert snapshot == WHOLE


def test_a_comment_is_the_markdown_of_its_plans():
    assert render_comment([REVIEW], limit=65_000) == f"## nodeplan\n\n{render_plan(REVIEW)}"
    assert all(render_plan(each) in WHOLE for each in (FAILED, MIXED, REVIEW))


@given(st.integers(1200, len(WHOLE.encode()) - 1))
def test_a_comment_that_is_too_long_loses_the_least_important_first(limit):
    body = render_comment(STACKS, limit=limit)
    assert len(body.encode()) <= limit
    assert body.split("\n\n")[1] == WHOLE.split("\n\n")[1]
    assert "Left out to fit" in body
    assert body.count("<details>") == body.count("</details>")
    by_worth = ["DESTROYS 2 hosts", "Version downgrade", "rolls 6 machines", "enter: srv-020"]
    kept = [text in body for text in by_worth]
    assert kept == sorted(kept, reverse=True)


def test_one_huge_value_or_error_costs_only_itself():
    huge = change("replace", "K", "huge", field("spec.a", "b", "c" * 100_000))
    error = samples.problem("error", "Program failed", f"{'trace ' * 50_000}KeyError")
    plans = [plan(changes=[huge], stack="a"), plan(diagnostics=(error,), stack="b"), REVIEW]
    body = render_comment(plans, limit=65_000)
    assert "**Left out to fit:** 1 detail block." in body
    assert "KeyError" in body


def test_harmful_changes_that_do_not_fit_are_counted():
    pools = [replace(samples.licensed, name=f"g{n}") for n in range(1000)]
    labels = tuple(pool.label for pool in pools)
    body = render_comment([plan(pools, missing_consent=labels)], limit=65_000)
    assert "1000 pools recreated" in body and "**Needs `--allow-destroy`**: `fleet/g0`" in body
    assert f"fit:** {1000 - body.count('DESTROYS')} harmful changes" in body


@settings(max_examples=40)
@given(texts)
def test_text_stays_text_in_a_comment(text):
    body = render_comment([saying(text)], limit=65_000)
    assert Page(body).structure == Page(render_comment([saying("z")], limit=65_000)).structure
    assert Page(body).links == workflow_commands(body) == []
    assert not any(line.startswith("/") for line in body.splitlines())
