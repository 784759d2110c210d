"""Which of a provider's settings are safe, and which edits of them ask for a replacement."""

import json

import pytest

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model import marks
from nodeplan.model.manifest import UNKNOWN, Manifest
from nodeplan.plan.inputs import Recorded
from nodeplan.plan.writes import WriteSet, freeze
from nodeplan.stack import providers
from nodeplan.stack.provider_settings import check_settings
from nodeplan.stack.routes import Clusters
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


def test_providers_share_a_client_only_if_server_and_login_are_the_same():
    clusters, as_another = Clusters(), {"kubeconfig": kubeconfig("https://a.invalid", "another")}
    here, again, there, another = (
        clusters.reach(Connection.of(str(number), settings))
        for number, settings in enumerate((HERE, HERE, THERE, as_another))
    )
    assert here is again and len({id(here), id(there), id(another)}) == 3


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
    write_set = WriteSet(writes=(freeze(entry),), base=entry.manifest.key)
    state = State(connections={"": Connection.of("", old)})
    found = providers.check_replacements([write_set], "", [Connection.of("", new)], state)
    assert [each.code for each in found] == ["provider-replaced"] * refused


@pytest.mark.parametrize(
    ("settings", "variables", "named"),
    [
        (HERE | PINNED | {"enablePatchForce": "true"}, {"CLIENT_QPS": "9"}, None),
        ({"deleteUnreachable": "true"}, {}, "deleteUnreachable of the default provider is on"),
        ({"deleteUnreachable": "false"}, {"DELETE_UNREACHABLE": "true"}, None),
        ({"deleteUnreachable": UNKNOWN}, {}, None),
        ({}, {"SKIP_UPDATE_UNREACHABLE": "true"}, "PULUMI_K8S_SKIP_UPDATE_UNREACHABLE is on"),
        ({"enableServerSideApply": "true"}, {}, None),
        ({"enableServerSideApply": "false"}, {}, "is off"),
        ({}, {"ENABLE_SERVER_SIDE_APPLY": "1"}, "is off"),
        ({}, {"AWAIT_ALL": "true"}, "PULUMI_K8S_AWAIT_ALL"),
        (RENDERS, {}, "renderYamlToDirectory"),
        ({"ofNextYear": "x"}, {}, "ofNextYear"),
        ({}, {"OF_NEXT_YEAR": "x"}, "PULUMI_K8S_OF_NEXT_YEAR"),
    ],
)
def test_a_setting_that_is_not_known_to_be_safe_is_refused(settings, variables, named):
    variables = {f"PULUMI_K8S_{name}": value for name, value in variables.items()}
    found = list(check_settings(Connection.of("", settings), variables))
    assert [named in each.detail for each in found] == ([True] if named else [])
    assert all(each.code == "unsafe-provider-setting" for each in found)
