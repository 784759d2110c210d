"""An apply's progress: a line for each event and, on a terminal, what is still going on."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan, PoolPlan
from nodeplan.model.values import Struct, replace
from nodeplan.model.words import format_count, format_list
from nodeplan.report.contents import summarize_applied
from nodeplan.report.entries import affects_machines
from nodeplan.report.plain import clip, printable

_LONGEST_MESSAGE = 400
_DOING = {"roll": "rolling", "grow": "growing", "shrink": "shrinking"}


class StackCount(Struct, frozen=True, kw_only=True):
    """The machines that the cluster shows after an apply. None stands for an unknown number."""

    nodes: int | None
    """In service, less those that are retiring."""
    retiring: Mapping[str, int | None]
    """By the name of each old pool that still has any."""
    outdated: Mapping[str, int | None]
    """By the pool's address, those that nothing is replacing."""


class ApplyProgress:
    def __init__(self, console: Console, plan: Plan) -> None:
        self._plan = plan
        self._pools = {f"{pool.kind}/{pool.label}": pool for pool in plan.pools}
        # What is awaited of a pool on its way out is that it has no machines.
        self._outgoing = {
            f"{change.kind}/{change.label}"
            for change in plan.changes
            if change.pool and change.action == "delete"
        }
        self._announced: set[str] = set()
        self._replanned: dict[str, PoolPlan] = {}
        self._console, self._started = console, time.monotonic()
        self._busy: dict[str, str] = {}
        self._spinner = Spinner("dots")
        self._live = Live(console=console, transient=True, get_renderable=self._draw_status)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    @property
    def elapsed(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return f"{minutes}:{seconds:02}"

    def busy(self, address: str, doing: str, detail: str = "") -> None:
        pool = self._pools.get(address)
        if doing == "waiting" and address in self._outgoing:
            doing = "draining"
        elif doing == "waiting" and pool:
            is_new = pool.before.nodes == 0
            doing = doing if is_new else _DOING.get(pool.impact, doing)
            if pool.headline and address not in self._announced:
                self._announced.add(address)
                detail = f"{detail} (plan: {pool.headline})"
        self._busy[address] = doing
        # A deletion is the one step that can take long with nothing to say.
        if detail or doing == "deleting":
            said = f": {clip(detail, _LONGEST_MESSAGE)}" if detail else ""
            self._print(f"{doing:9} {address}{said}", "dim")

    def done(self, address: str, did: str) -> None:
        self._busy.pop(address, None)
        pool = self._pools.get(address)
        if did == "ready" and address in self._outgoing:
            did = "drained"
        elif did == "ready" and pool and pool.impact == "shrink" and pool.after.nodes == 0:
            did = "emptied"
        self._print(f"{did:9} {address}", "green" if did == "ready" else "")

    def note(self, text: str) -> None:
        self._print(text, "yellow")

    def replanned(self, pool: PoolPlan) -> None:
        """Notes a later plan of a pool, unless that only deletes what a rotation has emptied."""
        if pool.nodes_replaced or pool.address not in self._replanned:
            self._replanned[pool.address] = pool

    def closing(
        self,
        left: Sequence[Diagnostic],
        ending: str,
        count: Callable[[], StackCount | None],
        *,
        awaited: bool = True,
    ) -> Iterator[str]:
        """Says what was done, which is the plan less the pools that were `left`, and what runs.

        `count` reads the cluster, so it is called only if machines were moved or are outdated.
        """
        plan, undone = self._plan, {each.address for each in left}
        pools = tuple(p for p in plan.pools if p.address not in undone and not p.held)
        changes = tuple(
            c for c in plan.changes if (c.pool_address or c.address) not in undone - {None}
        )
        done = replace(plan, pools=pools, changes=changes, diagnostics=())
        moved = any(map(affects_machines, pools))
        did = summarize_applied(done, awaited=awaited) if changes or moved else "nothing changed"
        yield printable(f"Done in {self.elapsed}: {did}.{ending}")
        tells_machines = moved or any(pool.nodes_outdated != 0 for pool in pools)
        counted = count() if tells_machines else None
        if tells_machines and counted is None:
            yield "The machines could not be counted afterwards. Run `nodeplan status`."
        if rolling := [f"{p.kind} {p.label}" for p in pools if p.outlasts_apply]:
            yield printable(
                f"The controller goes on replacing the machines of {format_list(rolling)} by "
                "itself. `nodeplan status` counts any that are left."
            )
        elif moved and not awaited:
            yield "The controllers go on by themselves. `nodeplan status` shows how far they are."
        elif moved and counted and not left:
            yield from _count_what_runs(plan, pools, self._replanned, counted)
        outdated = counted.outdated if counted else {}
        for pool in (pool for pool in pools if outdated.get(pool.address, 0) != 0):
            some = f"{kept} of its" if (kept := outdated[pool.address]) else "its"
            yield printable(
                f"{pool.kind} {pool.label} keeps {some} machines as they were made, and outdated. "
                "`nodeplan status --machines` lists them."
            )

    def _print(self, text: str, style: str) -> None:
        self._console.out(f"{self.elapsed:>5}  {printable(text)}", style=style, highlight=False)

    def _draw_status(self) -> Spinner:
        busy = [f"{doing} {address}" for address, doing in list(self._busy.items())]
        text = f"{self.elapsed}  {format_list(busy, 1) or 'running Pulumi'}"
        self._spinner.text = Text(printable(text), no_wrap=True, overflow="ellipsis")
        return self._spinner


def _count_what_runs(
    plan: Plan, pools: Sequence[PoolPlan], replanned: Mapping[str, PoolPlan], counted: StackCount
) -> Iterator[str]:
    """Gives the stack's count. A retiring pool is no part of a plan's capacity, but it runs."""
    before, after, retiring = plan.capacity.before.nodes, counted.nodes, counted.retiring
    if after is None or plan.capacity.unknown_pools or None in retiring.values():
        return
    found = [replanned.get(pool.address, pool) if pool.autoscale else pool for pool in pools]
    waiting = sum(filter(None, retiring.values()))
    was = "" if before == after else f" (was {before})"
    if retiring:
        was = f" ({waiting} in the retiring {format_list(retiring)})"
    replaced = sum(pool.nodes_replaced or 0 for pool in found if not pool.outside)
    new = f", with {replaced} replaced" if replaced else ""
    yield printable(f"That takes the stack to {format_count(after + waiting, 'node')}{was}{new}.")
