"""Runs the contenders one after another on one API server, and holds nodeplan to its targets."""

from __future__ import annotations

import argparse
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks import everyday, matching, reviews
from benchmarks.contenders import CONTENDERS, GROUPS, NODEPLAN
from benchmarks.measuring import Measured, Shell, arena
from nodeplan_cli.sandbox.client import Client

Table = dict[tuple[str, int], Measured]

_PREVIEW = "pulumi preview --refresh"
_RATIOS = [
    (("nodeplan plan", 1000), (_PREVIEW, 1000), 1 / 3),
    (("nodeplan plan, one changed", 1000), (_PREVIEW, 1000), 1 / 3),
    (("nodeplan plan", 1000), ("kubectl diff --server-side", 1000), 1),
    (("nodeplan plan, one changed", 1000), ("kubectl diff --server-side", 1000), 1),
    (("nodeplan plan", 100), (_PREVIEW, 100), 1),
    (("nodeplan plan", 100), ("tofu plan", 100), 1 / 5),
    (("nodeplan plan", 10), (_PREVIEW, 10), 1.25),
    (("nodeplan apply, one changed", 1000), ("pulumi up --refresh, one changed", 1000), 1 / 2),
    (("nodeplan apply, all new", 1000), ("nodeplan apply, all new", 100), 12),
]


def race(tools: Sequence[str], sizes: Sequence[int], cutoff: float) -> None:
    table: Table = {}
    with arena(cutoff) as (sandbox, shell):
        for size in sizes:
            for tool in tools:
                for work, measured in CONTENDERS[tool](shell(f"{tool}-{size}"), size):
                    print(f"{size:>5}  {work:40} {measured!s:>11} {measured.megabytes:6.0f} MB")
                    table[work, size] = measured
                with closing(Client(sandbox.directory)) as client:
                    client.request("DELETE", GROUPS)
    print()
    for label, figure, limit in verdicts(table):
        print(f"{'met   ' if figure <= limit else 'MISSED'} {figure:5.2f} <= {limit:5.2f}  {label}")


def loop(sizes: everyday.Sizes, cutoff: float) -> None:
    """Prints the everyday figures and their targets, as Markdown."""
    table = {}
    with arena(cutoff) as (sandbox, shell):
        print("\n| Work | Time | CPU | Memory |\n|---|---|---|---|")
        for work, each in everyday.run(sandbox, shell, sizes):
            label = re.sub("small|medium|large|huge", lambda n: f"{getattr(sizes, n[0]):,}", work)
            print(f"| {label} | {each} | {each.cpu:.2f} s | {each.megabytes:.0f} MB |", flush=True)
            table[work] = each
    _print_targets(everyday.ratios(table, sizes))


def review(cutoff: float) -> None:
    """Prints the figures of reviews and their targets, as Markdown."""
    with arena(cutoff) as (_, shell):
        table = dict(reviews.beside_kubectl(shell("reviews")))
    with tempfile.TemporaryDirectory() as folder:
        table.update(reviews.at_scale(Shell(Path(folder), os.environ, cutoff)))
    print("\n| Work | Time | CPU | Memory |\n|---|---|---|---|")
    for work, each in table.items():
        print(f"| {work} | {each} | {each.cpu:.2f} s | {each.megabytes:.0f} MB |")
    _print_targets(reviews.ratios(table))


def _print_targets(ratios: Iterator[tuple[str, float, float]]) -> None:
    print("\n| Target | At most | Measured |\n|---|---|---|")
    for label, figure, limit in ratios:
        print(f"| {label} | {limit:g} | {figure:.2f}{'' if figure <= limit else ', missed'} |")


def verdicts(table: Table) -> Iterator[tuple[str, float, float]]:
    """What is compared, the figure, and the most that it may be."""
    for ours, theirs, limit in _RATIOS:
        if ours in table and theirs in table:
            cut = " (cut off)" if table[theirs].cut_off else ""
            label = f"{ours[0]} at {ours[1]} / {theirs[0]} at {theirs[1]}{cut}"
            yield label, table[ours].seconds / table[theirs].seconds, limit
    largest = (m for (work, size), m in table.items() if size == 1000 and "nodeplan" in work)
    if peak := max((measured.megabytes for measured in largest), default=None):
        yield "nodeplan's peak memory at 1000, in GB", peak / 1000, 1
    yield "200 classes against 5,000 servers, in seconds", matching.measure(), 2
    shell = Shell(Path.cwd(), os.environ, 10)
    yield "nodeplan --help, in seconds", shell.median(NODEPLAN, "--help").seconds, 0.2


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=("peers", "everyday", "reviews"), help="one part")
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 100, 1000])
    parser.add_argument("--tools", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--cutoff", type=float, default=120, help="seconds for one command")
    given = parser.parse_args()
    if given.only in (None, "everyday") and len(given.sizes) != 3:
        parser.error("the everyday loop takes three sizes; or add --only peers")
    if given.only in (None, "peers"):
        race(given.tools, given.sizes, given.cutoff)
    if given.only in (None, "everyday"):
        loop(everyday.Sizes(*given.sizes), given.cutoff)
    if given.only in (None, "reviews"):
        review(given.cutoff)


main()
