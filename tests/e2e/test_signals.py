"""A signal ends every process of a run, and the next run needs no help to put things right.

The explorer sends signals at any request, and judges only what becomes of the machines.
"""

import signal
import uuid

import psutil

from tests.e2e import hazards
from tests.e2e.fleets import Code, aks, lost, objects, ready
from tests.support.clusters import eventually


def batch(vm_size):
    return aks(vm_size=vm_size, size=Code("Autoscale(min=1, max=20)"), rotate=True)


def processes(mark):
    everything = psutil.process_iter(["environ", "status"])
    return [
        each
        for each in everything
        if (each.info["environ"] or {}).get("TEST_RUN") == mark and each.info["status"] != "zombie"
    ]


def cut_short(project, number):
    """Signals an apply once it waits for the cloud."""
    project.env["TEST_RUN"] = mark = uuid.uuid4().hex
    with project.start(
        "apply", "--yes", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as run:
        assert any(hazards.is_waiting(line) for line in run.stdout)
        run.send_signal(number)
        said = run.stdout.read()
    if number == signal.SIGKILL:
        eventually(lambda: not processes(mark))
    else:
        assert not processes(mark) and "Traceback" not in said and "nterrupted" in said, said
    assert run.returncode != 0


def test_a_rotation_that_signals_cut_short_can_be_taken_back(project, guarded):
    project.write(batch("Standard_E2s_v5"))
    project.apply()
    (old,) = hazards.pools(project)
    hazards.scale(project, old, 5)
    before, mark = objects(project).keys(), project.cluster.cloud.mark()

    project.cluster.simulate(project.namespace, delay=600, delay_for="Standard_E4s_v5")
    project.write(batch("Standard_E4s_v5"))
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        cut_short(project, number)
    project.cluster.simulate(project.namespace, delay=None, delay_for=None)

    project.write(batch("Standard_E2s_v5"))
    project.apply("--allow-destroy")
    assert ready(project) == {old: 5} and old not in {each.pool for each in lost(project, mark)}
    assert objects(project).keys() == before
    assert "nodeplan/released" not in str(
        [o["metadata"]["annotations"] for o in objects(project).values()]
    )
    assert project.plan("--detailed-exitcode")["changes"] == []
