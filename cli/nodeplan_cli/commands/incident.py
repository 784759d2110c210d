"""`nodeplan hold`, `forget`, `history` and `unlock`, which work whatever the program says."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import click

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.values import asdict
from nodeplan.plan.removal import check_protection
from nodeplan.report.plain import printable
from nodeplan_cli.commands import console, options
from nodeplan_cli.commands.several import Stacks
from nodeplan_cli.engine.backend import Backend
from nodeplan_cli.engine.events import shorten_urn
from nodeplan_cli.engine.locks import report_lock
from nodeplan_cli.operations import pools
from nodeplan_cli.operations.history import Apply, History, read_history
from nodeplan_cli.operations.journal import SOFTWARE
from nodeplan_cli.operations.stored import StoredStack
from nodeplan_cli.project.stack import Stack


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
    for pool in (found := pools.find(StoredStack.enter(stack, console.progress), name)):
        if reason and not lift:
            said = [f"{pool.address.key} is {pools.hold(pool, reason.strip())}"]
            said += [f"That replaces an earlier hold. It was {pool.hold}"] if pool.hold else []
        elif pool.hold:
            pools.lift(pool)
            said = [f"{pool.address.key} was {pool.hold}"]
        else:
            said = [f"{pool.address.key} is not held."]
        console.show_lines(map(printable, said))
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
    stored = StoredStack.enter(stack, console.progress)
    pool = pools.find_one(stored, name)
    objects = pools.list_to_forget(pool)
    if marked := list(check_protection(objects, pool.inputs)):
        raise NodeplanError(*marked)
    console.show_lines(printable(f"forget {each}") for each in objects)
    if not yes:
        console.confirm("Release these from the stack?", "Nothing was forgotten.")
    pools.forget(stored, pool, objects)
    click.echo("They keep running. Remove their declarations here, and adopt them elsewhere.")


@click.command()
@click.argument("name", metavar="[POOL]", required=False)
@options.stacks
@options.all_stacks
@options.formats("text", "json")
def history(name: str | None, stacks: tuple[str, ...], all_stacks: bool, form: str) -> int:
    """List applies, newest first.

    With each pool's result, and its old and new version, type and image. With a POOL, it leaves
    out those known not to concern it.
    """
    chosen = Stacks.of(stacks, all_stacks)
    found = chosen.run(partial(read_history, pool=name), form)
    histories = [each for each in found if isinstance(each, History)]
    if form == "json":
        console.show_json(**({"stacks": found} if chosen.are_several else asdict(found[0])))
    else:
        labels = {h.stack: f"{h.stack}  " if chosen.are_several else "" for h in histories}
        every = [(each, labels[h.stack]) for h in histories for each in h.applies]
        every.sort(key=lambda pair: pair[0].started[:19], reverse=True)
        console.show_lines(printable(line) for pair in every for line in _describe_apply(*pair))
        console.show_lines([] if every else ["There are no applies."])
        console.complain([note for each in histories for note in each.diagnostics])
    console.complain_of(each for each in found if not isinstance(each, History))
    return int(len(histories) < len(found))


def _describe_apply(each: Apply, stack: str) -> Iterator[str]:
    by = f" by {each.by}" if each.by else ""
    commit = f", commit {each.commit[:7]}" if each.commit else ""
    edited = " with uncommitted changes" if each.uncommitted_changes else ""
    yield f"{each.started[:19]}Z  {stack}{each.result}  {each.command}{by}{commit}{edited}"
    for event in each.pools or ():
        key = Address.parse(event.address).key
        yield f"    {event.result or 'planned'}: {key} {event.headline}"
        for name in SOFTWARE:
            old, new = event.before.get(name), event.after.get(name)
            if new and new != old:
                yield f"        {name.replace('_', ' ')}  {f'{old} -> ' if old else ''}{new}"
    if each.pools is None:
        counts = ", ".join(f"{count} {name}" for name, count in each.resources.items())
        yield f"    resources: {counts or 'no change'}"


@click.command()
@options.stack
@options.yes
def unlock(stack: str | None, yes: bool) -> None:
    """Clear the lock that a dead run left.

    It shows the holder, refuses one that it can see is alive, and also clears the operations that
    the run left pending. The next apply finds their objects by the owner annotation.
    """
    backend = Backend(Stack.enter(stack), console.progress)
    deployment = backend.export_state()
    holders = [] if deployment is None else backend.list_lock_holders()
    pending = (deployment or {}).get("pending_operations") or []
    if any(holder.is_alive for holder in holders):
        raise NodeplanError(report_lock(holders))
    if not holders and not pending:
        lock = "is not locked"
        if backend.stack.project.may_use_cloud:
            lock = "shows no lock (on Pulumi Cloud, use `pulumi cancel`)"
        click.echo(f"The stack {lock}, and has no pending operations.")
        return
    for holder in holders:
        seen = "It is no longer running." if holder.is_local else "Make sure that it has ended."
        click.echo(printable(f"Locked by {holder}. {seen}"))
    for each in pending:
        click.echo(printable(f"Pending: {each['type']} {shorten_urn(each['resource']['urn'])}"))
    if not yes:
        console.confirm("Clear this?", "Nothing was cleared.")
    if holders:
        if (now := backend.list_lock_holders()) and now != holders:
            raise NodeplanError(report_lock(now))
        backend.break_lock()
    if pending:
        backend.clear_pending_operations()
    if holders:
        from nodeplan_cli.operations import recording  # It imports Pulumi.

        stored = StoredStack(backend.stack, console.progress)
        recording.record_killed(stored, holders, console.progress)
    click.echo("Cleared. `nodeplan apply` goes on from here.")
