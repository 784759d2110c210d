"""A seeded walk through edits, under the guard and among hazards: the plan names every loss."""

import itertools
import random
from collections import Counter
from dataclasses import replace

from tests.e2e import hazards, model
from tests.e2e.fleets import GROUP
from tests.e2e.model import AUTO, AUTO_SIZES, Fleet, Pool

HAZARDS = ("none", "moved context", "autoscaler", "second stack", "unknown values")


def consent(project):
    """To the losses of the plan, by address. Gives that plan, and saves it."""
    needed = [
        each["address"]
        for each in project.plan("--allow-destroy")["pools"]
        if each["needs_consent"]
    ]
    project.configure({"nodeplan:allowDestroy": needed})
    return project.plan("--out=plan")


def apply_among(hazard, project, fleet, dice):
    if hazard == "autoscaler":
        (old,) = (name for name in hazards.pools(project) if name.startswith(AUTO))
        count = dice.randint(1, 6)
        with hazards.stalled(project, fleet.auto, "apply", "plan", awaited=AUTO):
            hazards.scale(project, old, count)
            mark = project.cluster.cloud.mark()
        model.assert_autoscaled_kept(project, mark, count)
    elif hazard == "second stack":
        with hazards.stalled(project, fleet.auto, "apply", "plan", awaited=AUTO, code=1):
            theirs = hazards.take_over(project, "gcp3")
        project.apply()
        found = project.cluster.get(*GROUP, "gcp3", project.namespace)
        assert found["metadata"]["uid"] == theirs["metadata"]["uid"]
        disowned = {"metadata": {"annotations": {"nodeplan/owner": None}}}
        project.cluster.patch(*GROUP, "gcp3", disowned, project.namespace)
        project.cluster.delete(*GROUP, "gcp3", project.namespace)
    else:
        project.nodeplan("apply", "plan")


def test_the_machines_lost_are_those_that_the_plan_named(project, guarded, elsewhere):
    dice, totals = random.Random(model.SEED), Counter()
    fleet = Fleet(
        {name: Pool(rotate=name.endswith("2")) for name in model.NAMES}, auto=AUTO_SIZES[0]
    )
    hazards.use_context(project, elsewhere, "ours")
    project.write(*fleet.program)
    project.apply()
    spec = project.cluster.get(*GROUP, "gcp1", project.namespace)["spec"]
    elsewhere.new_namespace(project.namespace)
    strangers = [hazards.namesake(elsewhere, project.namespace, n, spec) for n in ("gcp1", "mcm1")]

    for number, hazard in zip(range(1, model.rounds(in_ci=2) + 1), itertools.cycle(HAZARDS)):
        for _ in range(dice.randint(2, 5)):
            fleet = fleet.edited(dice)
        fleet = replace(fleet, unknown=number if hazard == "unknown values" else 0)
        pools = {name: pool for name, pool in fleet.pools.items() if name != "gcp3"}
        fleet = replace(fleet, pools=pools | ({"gcp3": Pool()} if hazard == "autoscaler" else {}))
        if hazard in ("autoscaler", "second stack"):
            fleet = replace(fleet, auto=dice.choice([s for s in AUTO_SIZES if s != fleet.auto]))
        hazards.use_context(project, elsewhere, "theirs" if hazard == "moved context" else "ours")
        project.write(*fleet.program)
        plan, mark = consent(project), project.cluster.cloud.mark()
        if hazard == "none":
            assert project.plan(env={"NODEPLAN_PLAN": "engine"}) == plan
        apply_among(hazard, project, fleet, dice)
        lost, named = model.losses_since(project, mark), model.named_losses(plan)
        assert lost <= named if fleet.unknown else lost == named, plan["pools"]
        assert model.running(project) == fleet.machines
        assert project.plan("--detailed-exitcode")["changes"] == []
        totals.update({"applies": 1, "lost": lost.total()})
    assert totals["lost"] and elsewhere.list(*GROUP, project.namespace) == strangers
    print(f"\n{totals['applies']} applies lost {totals['lost']} machines, each named by its plan")
