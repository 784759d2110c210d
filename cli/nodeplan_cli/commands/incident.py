"""`nodeplan hold`, `forget` and `history`: for one pool, whatever the program says."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import click

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.removal import protection
from nodeplan.report.plain import printable
from nodeplan_cli.commands import console, options
from nodeplan_cli.commands.apply import CANNOT_ASK, DECLINED
from nodeplan_cli.operations import pools
from nodeplan_cli.operations.history import Apply, applies
from nodeplan_cli.operations.stored import Stored


@click.command()
@click.argument("name", metavar="POOL|CLUSTER")
@click.option("--reason", metavar="TEXT", help="Why, for everyone whose apply leaves it out.")
@click.option("--lift", is_flag=True, help="End the hold.")
@options.stack
def hold(name: str, reason: str | None, lift: bool, stack: str | None) -> None:
    """Keep every apply away from a pool, or from all pools of a cluster.

    It marks the live objects and takes no lock, so it also reaches an apply that is waiting. A
    held pool cannot be deleted. Its autoscaler and its controller carry on.
    """
    if lift == bool(reason and reason.strip()):
        raise click.UsageError("Give either --reason or --lift.")
    for pool in (found := pools.find(Stored.enter(stack, console.progress), name)):
        if reason and not lift:
            said = [f"{pool.address.key} is {pools.hold(pool, reason.strip())}"]
            said += [f"That replaces an earlier hold. It was {pool.hold}"] if pool.hold else []
        elif pool.hold:
            pools.lift(pool)
            said = [f"{pool.address.key} was {pool.hold}"]
        else:
            said = [f"{pool.address.key} is not held."]
        console.lines(map(printable, said))
    if lift and any(pool.hold for pool in found):
        click.echo("The next apply undoes any hand edit.")


@click.command()
@click.argument("name", metavar="POOL")
@options.stack
@options.yes
def forget(name: str, stack: str | None, yes: bool) -> None:
    """Release a pool, so that another stack can adopt it.

    The class or template that only it uses goes with it. Nothing is deleted: the objects lose
    their owner and leave the state. Remove their declarations afterwards. A protected object
    stops it.
    """
    stored = Stored.enter(stack, console.progress)
    pool = pools.find_one(stored, name)
    objects = pools.with_what_only_it_uses(pool)
    if marked := list(protection(objects, pool.inputs)):
        raise NodeplanError(*marked)
    console.lines(printable(f"forget {each}") for each in objects)
    if not yes and not sys.stdin.isatty():
        raise NodeplanError(CANNOT_ASK("Nothing was forgotten.", "Pass --yes to go ahead."))
    if not yes and not click.confirm("Release these from the stack?", err=True):
        raise NodeplanError(DECLINED("Nothing was forgotten.", ""))
    pools.forget(stored, pool, objects)
    click.echo("They keep running. Remove their declarations here, and adopt them elsewhere.")


@click.command()
@click.argument("name", metavar="[POOL]", required=False)
@options.stack
@options.formats("text", "json")
def history(name: str | None, stack: str | None, form: str) -> None:
    """List a stack's applies, newest first.

    It reads Pulumi's update history. With a POOL, it leaves out those known not to concern it.
    """
    found = applies(Stored.enter(stack, console.progress), name)
    if form == "json":
        console.show_json(applies=found)
    else:
        console.lines(printable(line) for each in found for line in _lines(each))
        console.lines([] if found else ["There are no applies."])


def _lines(each: Apply) -> Iterator[str]:
    by = f" by {each.by}" if each.by else ""
    commit = f", commit {each.commit[:7]}" if each.commit else ""
    edited = " with uncommitted changes" if each.uncommitted_changes else ""
    yield f"{each.started[:19]}Z  {each.result}  {each.command}{by}{commit}{edited}"
    planned = "" if each.result == "succeeded" else "planned: "
    for event in each.pools or ():
        yield f"    {planned}{Address.parse(event.address).key} {event.headline}"
    if each.pools is None:
        counts = ", ".join(f"{count} {name}" for name, count in each.resources.items())
        yield f"    resources: {counts or 'no change'}"
