"""`--also`, which brings in the kinds that are left out by default."""

from __future__ import annotations

import click

from nodeplan.files import Loaded
from nodeplan.kinds import registry
from nodeplan.model.diagnostics import Diagnostic, warning

OPT_IN = warning("kinds-opt-in", "Some kinds are left out unless you ask for them")


def offers(loaded: Loaded) -> list[Diagnostic]:
    detail = "The files hold objects that nodeplan can manage, and skips by default."
    return [OPT_IN(detail, f"Pass --also {word} to include them.") for word in loaded.offered]


def _known(ctx: click.Context, param: click.Parameter, words: tuple[str, ...]) -> tuple[str, ...]:
    for word in words:
        if word not in registry.opt_ins():
            raise click.BadParameter(f"{word!r} is not one of {', '.join(registry.opt_ins())}.")
    return words


also = click.option(
    "--also",
    multiple=True,
    metavar="KINDS",
    callback=_known,
    help="Include kinds that are left out by default: `capi` for Cluster API's MachineDeployments "
    "and their templates.",
)
