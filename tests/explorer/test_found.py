"""Scripts on which the explorer found a fault, cut down to what that needs."""

import pytest

from tests.explorer.playing import Tally, play
from tests.explorer.script import Converge, Declare, Ref, Run, Set

TEMPLATE = {"region": "us-central1", "node_type": "n2-node-80-640"}
GROUP = {"zone": "us-central1-a", "size": 4, "template": Ref("t01")}

SCRIPTS = {
    "a kept group rotates": [
        Declare("t01", "gcp.ComputeNodeTemplate", TEMPLATE),
        Declare(
            "p01", "gcp.ComputeNodeGroup", GROUP | {"rotate": True, "keep_cloud_resource": True}
        ),
        Run("apply"),
        Set("p01", "size", 5),
        Run("saved", ("--allow-destroy",)),
    ],
    "a server class loses its last field": [
        Declare("p01", "sidero.ServerClass", {"match_labels": {"role": "storage"}}),
        Run("apply"),
        Set("p01", "match_labels", None),
        Run("apply"),
    ],
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_every_apply_succeeds_and_leaves_an_empty_plan(sandbox, name):
    tally = Tally()
    assert play(sandbox, [*SCRIPTS[name], Converge()], tally=tally) == []
    assert (tally.counts["applies"], tally.counts["failed"], tally.counts["converged"]) == (2, 0, 1)
