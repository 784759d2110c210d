"""`--also`, which brings in the kinds that are left out by default."""

from __future__ import annotations

import click

from nodeplan.kinds import registry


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
