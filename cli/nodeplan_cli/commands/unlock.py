"""`nodeplan unlock`."""

from __future__ import annotations

import sys

import click

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.report.plain import printable
from nodeplan_cli.commands import console, options
from nodeplan_cli.commands.apply import CANNOT_ASK, DECLINED
from nodeplan_cli.engine.backend import Backend
from nodeplan_cli.engine.locks import locked_by
from nodeplan_cli.engine.steps import address_of
from nodeplan_cli.operations.stored import Stored
from nodeplan_cli.project.stack import Stack


@click.command()
@options.stack
@options.yes
def unlock(stack: str | None, yes: bool) -> None:
    """Clear the lock that a dead run left.

    It shows the holder, refuses one that it can see is alive, and also clears the operations that
    the run left pending. The next apply finds their objects by the owner annotation.
    """
    backend = Backend(Stack.enter(stack), console.progress)
    deployment = backend.deployment()
    holders = [] if deployment is None else backend.lock_holders()
    pending = (deployment or {}).get("pending_operations") or []
    if any(holder.is_alive for holder in holders):
        raise NodeplanError(locked_by(holders))
    if not holders and not pending:
        url = backend.stack.project.backend
        is_visible = url is not None and not url.startswith("http")
        lock = (
            "is not locked"
            if is_visible
            else "shows no lock (on Pulumi Cloud, use `pulumi cancel`)"
        )
        click.echo(f"The stack {lock}, and has no pending operations.")
        return
    for holder in holders:
        seen = "It is no longer running." if holder.is_local else "Make sure that it has ended."
        click.echo(printable(f"Locked by {holder}. {seen}"))
    for each in pending:
        click.echo(printable(f"Pending: {each['type']} {address_of(each['resource']['urn'])}"))
    if not yes and not sys.stdin.isatty():
        raise NodeplanError(CANNOT_ASK("Nothing was cleared.", "Pass --yes to go ahead."))
    if not yes and not click.confirm("Clear this?", err=True):
        raise NodeplanError(DECLINED("Nothing was cleared.", ""))
    if holders:
        if (now := backend.lock_holders()) and now != holders:
            raise NodeplanError(locked_by(now))
        backend.break_lock()
    if pending:
        backend.clear_pending_operations()
    if holders:
        from nodeplan_cli.operations import recording  # It imports the whole planner.

        recording.record_killed(Stored(backend.stack, console.progress), holders, console.progress)
    click.echo("Cleared. `nodeplan apply` goes on from here.")
