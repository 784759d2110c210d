"""Scripts on which the explorer found a fault, cut down to what that needs."""

import json

import pytest

from tests.explorer.playing import Tally, play, player
from tests.explorer.script import Converge, Declare, Fault, Ref, Remove, Run, Set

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
CLASS = {
    "provider": "AWS",
    "provider_spec": {"machineType": "m5.large"},
    "secret_ref": {"name": "a"},
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_every_apply_succeeds_and_leaves_an_empty_plan(sandbox, name):
    tally = Tally()
    assert play(sandbox, [*SCRIPTS[name], Converge()], tally=tally) == []
    assert (tally.counts["applies"], tally.counts["failed"], tally.counts["converged"]) == (2, 0, 1)


def test_a_write_whose_reply_is_lost_is_not_undone_and_a_pool_goes_before_its_class(sandbox):
    """Pulumi sends an entry again after its write has failed, even if nothing in it changes."""
    pool = {"size": 2, "machine_class": Ref("t01")}
    script = [
        Set("config", "nodeplan:maxPoolsAtOnce", 1),
        Declare("t01", "gardener.MachineClass", CLASS),
        Declare("p01", "gardener.MachineDeployment", pool),
        Declare("p02", "gardener.MachineDeployment", pool),
        Run("apply"),
        Set("p02", "size", 4),
        Fault("lose", "write", "p02"),
        Run("up"),
        Run("up"),
    ]
    with player(sandbox) as playing:
        for step in script:
            playing.play(step)
        assert playing.tally.counts["faults"] == 1 and not playing.tally.counts["lost"]
        assert sandbox.cloud.ready(playing.namespace) == {"p01": 2, "p02": 4}
        for step in (*map(Remove, ("p01", "p02", "t01")), Run("up")):
            playing.play(Set("config", "nodeplan:allowDestroy", ["p01", "p02"]))
            playing.play(step)
        state = playing.root / ".nodeplan/state/.pulumi/stacks/fleet/dev.json"
        *_, last = json.loads(state.read_text())["checkpoint"]["latest"]["resources"]
        assert last["urn"].endswith("/p02") and last["dependencies"][0].endswith("/t01")
        assert not playing.violations
