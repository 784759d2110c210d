"""A run is cut short at a seeded point, and the next one puts everything right."""

import itertools
import random
import signal
import time
import uuid
from dataclasses import replace

import psutil
import pytest

from tests.e2e import fleets, hazards, model
from tests.e2e.model import Fleet, Pool
from tests.support.clusters import eventually

START = Fleet({"aks1": Pool(rotate=True), "aks2": Pool(), "gcp1": Pool(), "mcm1": Pool()})
EDITED = START.changed("gcp1", size=3).changed("aks2", size=3).changed("mcm1", size=1)
AUTOSCALED = Fleet(auto=model.AUTO_SIZES[0])
WORK = {
    "rotate": (START, replace(START.changed("aks1", vm_size="Standard_D8s_v5"), cpus=8)),
    "create": (None, START),
    "update": (START, EDITED),
    "destroy": (START, None),
    "revert": (AUTOSCALED, replace(AUTOSCALED, auto=model.AUTO_SIZES[1])),
}
# Every fifteen rounds have each kind of work under each signal.
CASES = zip(itertools.cycle(WORK), itertools.cycle(("SIGKILL", "SIGINT", "SIGTERM")))


def processes(mark):
    everything = psutil.process_iter(["environ", "status"])
    return [
        each
        for each in everything
        if (each.info["environ"] or {}).get("TEST_RUN") == mark and each.info["status"] != "zombie"
    ]


def cut_short(project, command, number, dice, lines):
    """Signals the run just after a seeded line of its progress. False if it ended first."""
    project.env["TEST_RUN"] = mark = uuid.uuid4().hex
    with project.start(
        *command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as run:
        progress = (line for line in run.stdout if line.startswith(" 0:"))
        said = "".join(itertools.islice(progress, dice.randint(1, lines)))
        time.sleep(dice.random() * 0.2)
        run.send_signal(number)
        said += run.stdout.read()
    if number == signal.SIGKILL:
        eventually(lambda: not processes(mark))
    else:
        assert not processes(mark) and "Traceback" not in said, said
        assert run.returncode == 0 or "nterrupted" in said, said
    return run.returncode != 0


@pytest.mark.parametrize(
    ("round_", "work", "signal_name"),
    [(n, *case) for n, case in zip(range(model.rounds(in_ci=2)), CASES, strict=False)],
)
def test_the_next_apply_converges(project, guarded, round_, work, signal_name):
    dice = random.Random(f"{model.SEED}/{round_}")
    before, wanted = WORK[work]
    if before:
        project.write(*before.program)
        project.apply()
    if work == "revert":
        hazards.scale(project, *hazards.pools(project), 5)
    project.cluster.simulate(project.namespace, delay=0.4)
    project.write(*(wanted.program if wanted else [""]))
    named = model.named_losses(project.plan("--allow-destroy"))
    mark = project.cluster.cloud.mark()
    command = ("apply", "--yes", "--allow-destroy") if wanted else ("destroy", "--yes")
    hit = cut_short(
        project, command, signal.Signals[signal_name], dice, 14 if work == "revert" else 7
    )
    project.cluster.simulate(project.namespace, delay=None)

    # The program may have changed since: back to what it was, or to something else.
    final = dice.choice([wanted, before or Fleet(), (wanted or START).edited(dice).edited(dice)])
    final = before if work == "revert" else final
    project.write(*(final.program if final else [""]))
    named += model.named_losses(project.plan("--allow-destroy"))
    project.apply("--allow-destroy")

    unnamed = model.losses_since(project, mark) - named
    print(f"\nround {round_}: {work}, {signal_name}, hit={hit}, unnamed losses={unnamed.total()}")
    assert not unnamed
    if work == "revert":
        model.assert_autoscaled_kept(project, mark, 5)
    assert not any(
        "nodeplan/released" in str(o["metadata"]["annotations"])
        for o in fleets.objects(project).values()
    )
    assert model.running(project) == (final.machines if final else {})
    parts = sum(2 if name.startswith("aks") else 1 for name in final.pools) + 2 if final else 0
    listed = (project.cluster.list(*kind, project.namespace) for kind in fleets.NAMESPACED)
    assert sum(map(len, listed)) == parts + 2 * bool(final and final.auto)
    assert project.plan("--detailed-exitcode")["changes"] == []
