"""`nodeplan validate` and `render`, which need no cluster, engine or toolchain."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import click
from rich.console import Console

from nodeplan import files
from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import BuiltComponent
from nodeplan.declare.redaction import find_secret_fields, mask_value
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, has_errors
from nodeplan.model.words import format_count
from nodeplan.plan.lineage import render_offline
from nodeplan.report.plain import printable
from nodeplan_cli.commands import console, options
from nodeplan_cli.views.text import show_diagnostics


@click.command()
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@options.stack
@options.variables
@options.formats("text", "json")
def validate(
    paths: tuple[str, ...],
    stack: str | None,
    variables: dict[str, str] | None,
    form: str,
) -> int:
    """Check manifests or a stack, with no cluster.

    Each FILE is a file, a folder, or `-` for standard input. With none, the stack is checked.
    """
    if paths and stack:
        raise click.UsageError("Give files or --stack, not both.")
    if variables and not paths:
        raise click.UsageError("--var is for files; a stack gives `variables` to from_yaml.")
    skipped: dict[str, int] = {}
    try:
        if paths:
            loaded = files.load(paths, stdin=sys.stdin.buffer, variables=variables)
            built, found = check_offline(loaded.declarations, loaded.others)
            units, skipped = [item.unit for item in built], dict(loaded.skipped)
            found = [*loaded.diagnostics, *found]
        else:
            pairs, found = _render_stack(stack)
            units = [unit for _, unit in pairs]
    except NodeplanError as failure:
        units, found = [], list(failure.diagnostics)
    objects = sum(len(unit.objects) for unit in units)
    if form == "json":
        console.show_json(diagnostics=found, objects=objects, skipped=skipped)
    else:
        show_diagnostics(found, Console())
        console.show_lines([*([""] if found else []), _sum_up(objects, skipped, found)])
    return int(has_errors(found))


def _sum_up(objects: int, skipped: dict[str, int], found: Sequence[Diagnostic]) -> str:
    errors = sum(each.severity == "error" for each in found)
    counts = f"{format_count(errors, 'error')}, {format_count(len(found) - errors, 'warning')}"
    others = ", ".join(f"{count} {kind}" for kind, count in sorted(skipped.items()))
    verdict = f"Checked {format_count(objects, 'object')}: {counts if found else 'no problems'}."
    return printable(f"{verdict} Skipped {others}." if others else verdict)


@click.command()
@options.stack
def render(stack: str | None) -> int:
    """Print a stack's manifests, with no cluster.

    They are as an empty cluster would get them, with secrets masked.
    """
    pairs, found = _render_stack(stack)
    console.complain(found)
    if has_errors(found):
        return 1
    bodies = (
        mask_value(
            m.body, (), [*find_secret_fields(unit.kind, m), *item.secret_fields.get(m.key.kind, ())]
        )
        for item, unit in pairs
        if not unit.kind.is_view
        for m in unit.objects
    )
    click.echo(files.dump(bodies), nl=False)
    return 0


def _render_stack(name: str | None) -> tuple[list[tuple[BuiltComponent, Unit]], list[Diagnostic]]:
    # Checking files need not wait for these imports.
    from nodeplan.stack.config_files import read_config
    from nodeplan_cli.operations.program import evaluate_offline
    from nodeplan_cli.project.stack import Stack

    stack = Stack.enter(name)
    evaluation = evaluate_offline(stack, read_config(stack.project, stack.name), console.progress)
    pairs, found = render_offline(list(evaluation.declarations))
    return pairs, [*evaluation.diagnostics, *found]
