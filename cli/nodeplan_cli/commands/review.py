"""`nodeplan review`, which needs no project, engine or toolchain."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import get_args

import click

from nodeplan.declare.declaration import DEFAULT_NAMESPACE
from nodeplan.files.loading import Loader
from nodeplan.model.plan import Impact, Plan, Review
from nodeplan.plan import prices
from nodeplan.plan.appliers import APPLIERS, Applier
from nodeplan.plan.workloads import ANY_POOL, Reader
from nodeplan.review import Request
from nodeplan.review import review as review_pair
from nodeplan_cli.commands import console, options
from nodeplan_cli.operations import reviewing


def _parse_percent(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) <= 100:
            return number
    raise click.BadParameter(f"{text!r} is not a percentage from 0 to 100.")


@click.command()
@click.argument("paths", metavar="OLD NEW | --base REF PATH...", nargs=-1, required=True)
@click.option("--base", metavar="REF", help="Take the old side from the merge base with REF.")
@click.option(
    "--applier",
    type=click.Choice(list(APPLIERS)),
    help="Who applies the files. Default: as the objects' marks say.",
)
@click.option("--no-prune", is_flag=True, help="The applier keeps what leaves the files.")
@click.option("--force", is_flag=True, help="The applier recreates what it cannot update.")
@options.variables
@click.option(
    "-n",
    "--namespace",
    default=DEFAULT_NAMESPACE,
    metavar="NAME",
    help="That of the objects that name none.",
)
@click.option("--context", metavar="NAME", help="Also read the cluster of this kubeconfig context.")
@click.option(
    "--workload-context",
    "workload_contexts",
    multiple=True,
    metavar="[NAMESPACE/CLUSTER=]NAME",
    help="Forecast the pods of this context. May be repeated.",
)
@click.option(
    "--prices",
    "price_list",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A price list, for monthly costs.",
)
@click.option(
    "--fail-on",
    type=click.Choice(get_args(Impact)[1:]),
    help="Fail if a pool has this impact or a later one, or a change is not judged.",
)
@click.option(
    "--max-capacity-loss",
    metavar="PERCENT",
    callback=_parse_percent,
    help="Fail if more than this of a path's capacity is gone at the lowest point.",
)
@options.formats("text", "markdown", "json")
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 if anything would change.")
@options.verbose
def review(
    paths: tuple[str, ...],
    base: str | None,
    applier: str | None,
    no_prune: bool,
    force: bool,
    variables: dict[str, str] | None,
    namespace: str,
    context: str | None,
    workload_contexts: tuple[str, ...],
    price_list: Path | None,
    fail_on: Impact | None,
    max_capacity_loss: float | None,
    form: str,
    detailed_exitcode: bool,
    verbose: bool,
) -> int:
    """Show what a change to manifests does to the machines.

    Predicts what Flux, Argo CD, Helm or kubectl would do with the files. It writes nothing, and
    runs none of the repository's code.

    OLD and NEW are each a file, a folder, a kustomization, or `-` for standard input. With --base,
    each PATH stands for one cluster, and is compared with what git has.
    """
    if base is None and len(paths) != 2:
        raise click.UsageError("Name the old and the new side, or give --base and the paths.")
    if paths.count("-") > (base is None):
        raise click.UsageError("Standard input can be only one side, and not with --base.")
    if workload_contexts and context is None:
        raise click.UsageError("--workload-context needs --context, to find each pool's Nodes.")
    if "" in (base, context, *paths):
        raise click.UsageError("A path, --base or --context is empty. Is a variable not set?")
    new_loader = partial(Loader, namespace, variables)
    with console.failing_as(Plan(stack=paths[-1], review=Review(applier=Applier.name)), form):
        request = Request(
            applier=applier,
            prune=not no_prune,
            force=force,
            fail_on=fail_on,
            max_capacity_loss=max_capacity_loss,
            prices=prices.parse(price_list.read_bytes(), str(price_list)) if price_list else None,
            survey=reviewing.make_survey(context) if context else None,
            workload_contexts=dict(map(_parse_workload_context, workload_contexts)),
            read_workloads=_make_workload_reader() if workload_contexts else None,
        )
        if base is None:
            pairs = reviewing.read_pair(paths[0], paths[1], new_loader, applier)
        else:
            pairs = reviewing.read_since(base, paths, new_loader, applier)
        plans = [review_pair(pair, request) for pair in pairs]
    console.show_plans(plans, form, together=len(plans) != 1, verbose=verbose)
    return console.choose_exit_code(plans, detailed=detailed_exitcode)


def _parse_workload_context(given: str) -> tuple[str, str]:
    pools, _, name = given.rpartition("=")
    return pools or ANY_POOL, name


def _make_workload_reader() -> Reader:
    from nodeplan.cluster.workloads import WorkloadClusters

    return WorkloadClusters(None).read
