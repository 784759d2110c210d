"""Which edits of the default provider's settings make the plugin ask for a replacement."""

import json

import pytest

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest
from nodeplan.plan.inputs import Recorded
from nodeplan.plan.steps import Step, frozen
from nodeplan.stack import providers
from nodeplan.stack.state import State


def kubeconfig(server, token="t"):
    return json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "u", "user": {"token": token}}],
        }
    )


HERE, THERE = ({"kubeconfig": kubeconfig(f"https://{name}.invalid")} for name in ("a", "b"))
PINNED = {"clusterIdentifier": "x"}
RENDERS = {"renderYamlToDirectory": "out"}


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [
        (HERE, THERE, True),
        (HERE, THERE | PINNED, True),
        (HERE | PINNED, THERE | PINNED, False),
        (HERE, HERE | PINNED, False),
        (HERE, {"kubeconfig": kubeconfig("https://a.invalid", "renewed")}, False),
        ({}, THERE, False),
        (PINNED, {"clusterIdentifier": "y"}, True),
        ({}, RENDERS, True),
        (PINNED, PINNED | RENDERS, False),
    ],
)
def test_an_edit_is_refused_if_it_would_recreate_objects(old, new, refused):
    metadata = {"name": "n2", "namespace": "a", "annotations": {marks.CLUSTER: "uid"}}
    body = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": metadata}
    entry = Recorded("urn:pulumi:dev::p::t::a/n2", Manifest(body), "1")
    step = Step(writes=(frozen(entry),), base=entry.manifest.key)
    state = State(connections={"": Connection.of("", old)})
    found = providers.replacements([step], "", [Connection.of("", new)], state)
    assert [each.code for each in found] == ["provider-replaced"] * refused
