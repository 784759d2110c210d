"""`nodeplan comment`."""

from __future__ import annotations

import json
import os
from pathlib import Path

import click

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import peek
from nodeplan.model.plan import Plan
from nodeplan.model.values import replace
from nodeplan.plan.document import from_json
from nodeplan_cli import forges
from nodeplan_cli.commands import console
from nodeplan_cli.forges import api
from nodeplan_cli.views.comment import render_comment

NO_PLAN = error("plan-missing", "No plan was produced")

_LOG_LIMIT = 1_000_000


@click.command()
@click.argument(
    "files",
    metavar="PLAN_JSON...",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path, readable=False),
)
@click.option(
    "--number",
    type=click.IntRange(min=1),
    metavar="N",
    help="The pull or merge request, if not the one that the job runs for.",
)
@click.option(
    "--key",
    metavar="TEXT",
    help="Keeps this comment apart from others. Default: this directory's path in the repository.",
)
@click.option("--dry-run", is_flag=True, help="Print the comment, and contact no forge.")
def comment(files: tuple[Path, ...], number: int | None, key: str | None, dry_run: bool) -> None:
    """Show plans in one comment on a pull or merge request.

    Each PLAN_JSON is the output of `nodeplan plan --format json` or `nodeplan review --format
    json`; one that is missing or empty is shown as a failed plan. Later runs update the same
    comment. The token is GITHUB_TOKEN or GITLAB_TOKEN.
    """
    plans = [plan for file in dict.fromkeys(files) for plan in _read(file)]
    if dry_run:
        click.echo(render_comment(plans, limit=_LOG_LIMIT), nl=False)
        return
    if problems := _publish(forges.detect(os.environ), plans, number, key):
        click.echo(render_comment(plans, limit=_LOG_LIMIT), nl=False)
        raise NodeplanError(*problems)


def _publish(
    forge: forges.Forge, plans: list[Plan], number: int | None, key: str | None
) -> list[Diagnostic]:
    """Shows the plans in each way that the forge has, whatever becomes of the other ways."""
    problems: list[Diagnostic] = []
    summarized = False
    try:
        forge.annotate(plans, click.echo)
        summarized = forge.summarize(plans)
    except NodeplanError as failure:
        problems += failure.diagnostics
    try:
        console.progress(
            forge.post(plans, number=number, key=key, clock=api.Clock(), progress=console.progress)
        )
    except NodeplanError as failure:
        if summarized and isinstance(failure, api.Forbidden):
            console.progress(failure.diagnostics[0].detail)
            console.progress(
                "The token cannot comment, as on a fork, so the plan is in the step summary."
            )
        else:
            problems += failure.diagnostics
    return problems


def _read(file: Path) -> list[Plan]:
    """Reads a file's plans. One that holds none stands for a failed plan, named after it."""
    try:
        content = file.read_bytes()
        if content.strip():
            document = json.loads(content)
            several = peek(document, "stacks")
            plans = map(from_json, several if several and isinstance(several, list) else [document])
            return [replace(plan, stack=plan.stack or file.stem) for plan in plans]
        detail = f"{file} is empty."
    except OSError as failure:
        detail = f"{file} cannot be read: {failure.strerror}."
    except (ValueError, RecursionError) as failure:
        detail = f"{file} is not JSON: {failure}."
    except NodeplanError as failure:
        found = (replace(d, detail=f"{file}: {d.detail}") for d in failure.diagnostics)
        return [Plan(stack=file.stem, diagnostics=tuple(found))]
    fix = "The log of the step that ran `nodeplan plan` has the cause."
    return [Plan(stack=file.stem, diagnostics=(NO_PLAN(detail, fix),))]
