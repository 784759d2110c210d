"""Scripts on which the explorer found a fault, cut down to what that needs."""

import json

import pytest

from tests.explorer.playing import Tally, play, player
from tests.explorer.script import Act, Converge, Declare, Fault, Ref, Remove, Run, Set

DEPLOYMENT = ("machine.sapcloud.io/v1alpha1", "MachineDeployment")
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


def test_a_lost_reply_undoes_neither_its_write_nor_an_edit_under_a_dotted_key(sandbox):
    """The plugin cannot be told to keep the live value of such a key."""
    tier = "example.com/tier"
    pool = {"size": 2, "machine_class": Ref("t01"), "labels": {tier: "gold"}}
    script = [
        Declare("t01", "gardener.MachineClass", CLASS),
        Declare("p01", "gardener.MachineDeployment", pool),
        Declare("p02", "gardener.MachineDeployment", pool),
        Run("apply"),
        Set("p02", "size", 4),
        Fault("lose", "write", "p02"),
        Run("up"),
        Act("hold", "p01"),
        Act("hold", "p02"),
    ]
    with player(sandbox) as playing:

        def read(name):
            return sandbox.get(*DEPLOYMENT, name, playing.namespace)["metadata"]

        for step in script:
            playing.play(step)
        for name in ("p01", "p02"):
            edit = {"metadata": {"labels": {tier: "tin"}}}
            sandbox.patch(*DEPLOYMENT, name, edit, playing.namespace)
        untouched = read("p01")
        playing.play(Run("up"))
        assert not playing.has_failed
        assert playing.tally.counts["faults"] == 1 and not playing.violations
        assert sandbox.cloud.ready(playing.namespace) == {"p01": 2, "p02": 4}
        assert (
            read("p02")["labels"][tier] == "tin" and "nodeplan/held" in read("p02")["annotations"]
        )
        # A held pool whose last write did not fail gets no write at all.
        assert read("p01") == untouched


def test_a_refusal_halfway_does_not_say_that_nothing_was_applied(sandbox):
    aws = {"kind": "AWSMachineTemplate", "api_version": "infrastructure.cluster.x-k8s.io/v1beta2"}
    pool = {"cluster": "weu", "bootstrap_secret": "boot", "infrastructure": Ref("t01")}
    script = [
        Declare("t01", "capi.Template", aws | {"spec": {"instanceType": "m5.large"}}),
        Declare("p01", "capi.MachineDeployment", pool | {"size": 1}),
        Declare("p02", "capi.MachineDeployment", pool | {"size": {"min": 0, "max": 9}}),
        Run("apply"),
        Set("t01", "spec", {"instanceType": "unlisted"}),
        Set("p02", "opts.depends_on", Ref("p01")),
        Fault(Act("scale", "p02", 5), "write", "p01"),
        Run("saved", ("--allow-destroy",)),
    ]
    said = []
    with player(sandbox, log=said.append) as playing:
        for step in script:
            playing.play(step)
        assert playing.has_failed and not playing.violations
        assert "[needs-consent]" in "".join(said) and playing.tally.counts["lost"] == 1
