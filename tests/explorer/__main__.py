"""`make faults`: plays one seed after another, and prints what they came to."""

import argparse
import contextlib
import itertools
import os
import signal
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.explorer import script as steps
from tests.explorer.catalogue import HOLDERS, POOLS
from tests.explorer.drawing import Drawer
from tests.explorer.playing import Tally, play, player
from tests.explorer.shrinking import shrunk
from tests.support import clusters
from tests.support.projects import NODEPLAN

_COLUMNS = {
    "applies": "Applies",
    "failed": "Refused, failed or killed",
    "faults": "Faults and acts of others",
    "lost": "Machines removed or replaced",
    "converged": "Scripts that converged",
    "unconverged, as refused": "Ended on a refusal",
    "races": "Races",
    "violations": "Violations",
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.explorer", description=__doc__)
    add = parser.add_argument
    add("--applies", type=int, default=100, help="go on until there have been this many")
    add("--seed", type=int, default=1, help="the first seed")
    add("--rounds", type=int, default=7, help="of edits, in each seed's script")
    add("--engines", nargs="+", default=[""], help="values of NODEPLAN_ENGINE, taken in turn")
    add("--nodeplan", default=NODEPLAN, help="the command to test, such as another release's")
    add("--kinds", nargs="+", choices=HOLDERS, default=HOLDERS, help="draw only these pools")
    add("--only-pools", action="store_true", help="draw no other resources, which are slow")
    add("--shrink", type=int, default=20, metavar="N", help="replays to spend on each failure")
    add("--replay", type=Path, metavar="FILE", help="play the script in this file instead")
    add("--logs", type=Path, help="a folder for each seed's log and failing scripts")
    return parser.parse_args()


def explore(cluster, given, tallies):
    for turn in itertools.count():
        if sum(each.counts["applies"] for each in tallies.values()) >= given.applies:
            return
        seed = given.seed + turn
        # By the seed, so that a seed is played on the same engine whichever came first.
        # The kinds take turns too, so the order shifts each time that they come round.
        if engine := given.engines[(seed + seed // len(given.kinds)) % len(given.engines)]:
            os.environ["NODEPLAN_ENGINE"] = engine
        with (given.logs / f"{seed}.log").open("w", buffering=1) as log:
            options = {"nodeplan": given.nodeplan, "log": lambda line: print(line, file=log)}
            with player(cluster, **options) as playing:
                playing.tally = tallies[playing.engine]
                script = Drawer(seed, playing, given.kinds, only_pools=given.only_pools).script(
                    given.rounds
                )
                for step in read(given.replay) if given.replay else script:
                    playing.play(step)
            so_far = sum(each.counts["applies"] for each in tallies.values())
            found = f"{len(playing.violations)} violations"
            print(f"Seed {seed} on {playing.engine}: {found}; {so_far} applies so far")
            first = {each.rule: (end, each) for end, each in reversed(playing.violations)}
            for end, violation in playing.violations:
                print(f"  {violation}")
                if first[violation.rule] == (end, violation):
                    short = shrink(cluster, playing.played[:end], violation, given.shrink, options)
                    file = given.logs / f"{seed}-{violation.rule}.py"
                    file.write_text(f"# {violation}\n{steps.printed(short)}\n")
                    print(f"    {len(short)} steps in {file}")
        if given.replay:
            return


def read(file):
    return eval(file.read_text(), dict(vars(steps)))


def shrink(cluster, script, violation, budget, options):
    def fails(candidate):
        found = play(cluster, candidate, **options)
        return any((each.rule, each.name) == (violation.rule, violation.name) for each in found)

    return shrunk(script, violation.name, fails, budget)


def render_table(tallies):
    rows = [["Pulumi", *_COLUMNS.values()], ["---"] * (len(_COLUMNS) + 1)]
    rows += [[name, *(str(t.counts[c]) for c in _COLUMNS)] for name, t in sorted(tallies.items())]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    given, tallies = parse_arguments(), defaultdict(Tally)
    given.logs = given.logs or Path(tempfile.mkdtemp(prefix="nodeplan-faults-"))
    given.logs.mkdir(parents=True, exist_ok=True)
    print(f"The logs are in {given.logs}. Ctrl-C stops early, and prints the figures so far.")
    os.environ |= {"GOGC": "800", "GOMEMLIMIT": "1GiB"}
    for name in (signal.SIGINT, signal.SIGTERM):
        signal.signal(name, signal.default_int_handler)
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory() as folder,
            clusters.running(Path(folder)) as cluster,
        ):
            explore(cluster, given, tallies)
    finally:
        print(f"\n{render_table(tallies)}")
    made = {kind for each in tallies.values() for kind in each.machines}
    if (unexplored := {*given.kinds} & {*POOLS} - made) and not given.replay:
        raise SystemExit(f"No machine was ever made for {', '.join(sorted(unexplored))}.")
    raise SystemExit(any(each.counts["violations"] for each in tallies.values()))


main()
