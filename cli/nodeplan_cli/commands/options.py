"""Options that several commands share.

Those from `target` on give the field of `Options` that has their name.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from nodeplan.model.args import DURATION
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.durations import parse_seconds

Command = TypeVar("Command", bound=Callable[..., Any])


def _complete_stack(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    from nodeplan_cli.project.layout import Project  # A review has none, and need not wait.

    with suppress(NodeplanError):
        return [name for name in Project.find().stacks if name.startswith(start)]
    return []


def _parse_duration(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is not None and not (re.fullmatch(DURATION.regex, text) and parse_seconds(text)):
        raise click.BadParameter(f"{text!r} is not {DURATION.meaning}.")
    return float(parse_seconds(text)) if text else None


def _parse_variables(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, str] | None:
    if not all(re.match(r"[A-Za-z_]\w*=", each) for each in given):
        raise click.BadParameter("Write it as NAME=VALUE.")
    return dict(each.split("=", 1) for each in given) or None


def formats(*names: str) -> Callable[[Command], Command]:
    choice = click.Choice(names)
    return click.option("--format", "form", type=choice, default=names[0], help="How to print.")


stack = click.option(
    "-s",
    "--stack",
    metavar="NAME",
    shell_complete=_complete_stack,
    help="The stack, unless there is only one.",
)
verbose = click.option(
    "-v", "--verbose", is_flag=True, help="Fold nothing: show every field, pool and warning."
)
stacks = click.option(
    "-s",
    "--stack",
    "stacks",
    multiple=True,
    metavar="NAME",
    shell_complete=_complete_stack,
    help="The stack, unless there is only one. May be repeated.",
)
all_stacks = click.option("--all-stacks", is_flag=True, help="Every stack that has a config file.")
variables = click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_variables,
    help="The value of ${NAME} in the files. May be repeated.",
)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
target = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="POOL|CLUSTER",
    help="Only this, as namespace/name, and what it refers to. May be repeated.",
)
exclude = click.option(
    "--exclude",
    "excludes",
    multiple=True,
    metavar="POOL|CLUSTER",
    help="Neither change nor await this. May be repeated.",
)
allow_destroy = click.option(
    "--allow-destroy", is_flag=True, help="Consent to the losses of machines that the plan shows."
)
override_policy = click.option(
    "--override-policy", is_flag=True, help="Go past the limits that the stack sets."
)
no_wait = click.option(
    "--no-wait",
    "wait",
    is_flag=True,
    callback=lambda ctx, param, given: not given,
    help="Do not wait for readiness.",
)
timeout = click.option(
    "--timeout",
    metavar="DURATION",
    callback=_parse_duration,
    help="How long to wait for each object, such as 90s or 20m. Default: that of its kind.",
)
