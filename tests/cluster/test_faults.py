"""What proxies and broken connections give in place of an answer."""

import json
from types import SimpleNamespace

import pytest

from nodeplan.cluster.client import Client, Refused, Resource
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import Cluster
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.model.diagnostics import NodeplanError
from tests.cluster.servers import Echo, serving

THINGS = Resource("example.com", "Thing", "things", True, ("v1",))
PAGE = "<html><head><title>Sign in</title></head></html>"


def raw(status, body, *headers):
    body = body if isinstance(body, str) else json.dumps(body)
    return "\r\n".join((f"HTTP/1.1 {status} X", "Connection: close", *headers, "", body)).encode()


def refusal(status):
    return raw(status, {"kind": "Status", "message": f"it says {status}"})


LISTED = raw(200, {"kind": "ThingList", "metadata": {}, "items": [{"metadata": {"name": "a"}}]})
FAULTS = {
    'HTTP 200 X with an HTML page titled "Sign in"': raw(200, PAGE),
    "HTTP 403 X with an HTML page": raw(403, PAGE),
    "HTTP 502 X with an HTML page": raw(502, PAGE),
    "wants a login": raw(302, "", "Location: /login?state=1"),
    "answer was cut off": raw(200, '{"kind": "ThingList", "ite'),
    "connection was cut off (peer closed": raw(200, "{", "Content-Length: 99"),
    "connection was cut off (Server disconnected": b"",
    "connection was cut off (Error -3": raw(200, "not gzip", "Content-Encoding: gzip"),
    "no answer of the Kubernetes API": raw(403, {"message": "Forbidden"}),
    "things is not served there: it says 404": refusal(404),
    "things is not served there: HTTP 404": raw(404, "404 page not found"),
    "it says 429": refusal(429),
    "it says 500": refusal(500),
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("nodeplan.cluster.client._FIRST_PAUSE_SECONDS", 0)
    with serving(Echo()) as server:
        config = {
            "contexts": [{"name": "it", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.url}}],
        }
        server.connection = Connection(kubeconfig=json.dumps(config), context="it")
        server.client = Client(server.connection)
        yield server


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_ridden_out_or_named(server, cause):
    server.script += [FAULTS[cause], LISTED, *[FAULTS[cause]] * 7]
    assert [each.key.name for each in server.client.list(THINGS, "v1", None)] == ["a"]
    with pytest.raises(NodeplanError) as failure:
        server.client.list(THINGS, "v1", None)
    (problem,) = failure.value.diagnostics
    # This is the code that a wait outlasts.
    assert problem.code == "cluster-unreachable" and cause in problem.detail


@pytest.mark.parametrize("status", [403, 404, 409, 422])
def test_the_api_servers_own_refusal_is_final(server, status):
    server.script.append(refusal(status))
    with pytest.raises(Refused) as failure:
        server.client.request("GET", "/api/v1/namespaces/fleet")
    assert (failure.value.status, len(server.paths)) == (status, 1)


def test_a_server_that_is_not_kubernetes_is_not_a_missing_permission(server):
    server.script += [raw(404, "404 page not found")] * 3
    with pytest.raises(NodeplanError, match="kube-system is not served there"):
        assert Cluster(server.connection).uid


def test_a_connection_is_used_again(server):
    for _ in range(3):
        server.client.request("GET", "/echo")
    assert server.connections == 1


def test_discovery_takes_one_request_and_more_only_from_an_older_server(server):
    thing = {"resource": "things", "responseKind": {"kind": "Thing"}, "scope": "Namespaced"}
    version = {"version": "v1", "freshness": "Current", "resources": [thing]}
    group = {"metadata": {"name": "example.com"}, "versions": [version]}
    older = {"name": "example.com", "versions": [{"version": "v1"}]}
    listing = [{"name": n, "kind": "Thing", "namespaced": True} for n in ("things", "things/scale")]
    server.script += [
        raw(200, {"kind": "APIGroupDiscoveryList", "items": [group]}),
        raw(200, {"kind": "APIGroupList", "groups": [older]}),
        raw(200, {"kind": "APIResourceList", "resources": listing}),
    ]
    for _ in range(2):
        assert server.client.discover(["example.com"]) == {("example.com", "Thing"): THINGS}
    assert server.paths == ["/apis", "/apis", "/apis/example.com/v1"]


def test_a_list_that_is_refused_is_never_taken_for_an_empty_one(server):
    server.script += [refusal(400), refusal(403), refusal(403)]
    cluster, name = Cluster(server.connection), ("machine.sapcloud.io", "MachineClass")
    cluster.resources = {name: Resource(*name, "machineclasses", True, ("v1alpha1",))}
    with pytest.raises(NodeplanError, match="cluster-list-failed"):
        cluster.list_everything(["fleet"])
    with pytest.raises(NodeplanError, match="cluster-forbidden"):
        cluster.list_everything(["fleet"])
    with pytest.raises(NodeplanError, match="workloads-unreadable"):
        WorkloadClusters(server.connection.kubeconfig).read("it")


def test_credentials_that_the_server_rejects_are_named(server):
    server.script += [refusal(401)] * 8
    with pytest.raises(NodeplanError, match="cluster-unauthorized"):
        server.client.request("GET", "/echo")


def test_a_write_that_keeps_getting_a_500_is_refused_and_a_passing_one_is_not(server):
    server.script += [*[refusal(500)] * 3, LISTED, *[refusal(500)] * 4]
    assert server.client.request("DELETE", "/things/a")["kind"] == "ThingList"
    with pytest.raises(Refused, match="it says 500"):
        server.client.request("DELETE", "/things/a")
    assert len(server.paths) == 8


def test_pauses_double_unless_the_server_asks_for_its_own(server, monkeypatch):
    monkeypatch.setattr("nodeplan.cluster.client._FIRST_PAUSE_SECONDS", 1)
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(pauses := []).append))
    asking = (raw(429, {"kind": "Status"}, f"Retry-After: {each}") for each in (3, 0, 3600))
    server.script += [*asking, refusal(503), refusal(503), LISTED]
    assert server.client.list(THINGS, "v1", None)
    assert pauses == [3, 0, 10, 8, 16]


def page(*names, cursor=""):
    items = [{"metadata": {"name": name}} for name in names]
    return raw(200, {"kind": "List", "metadata": {"continue": cursor}, "items": items})


def test_what_an_expired_list_gave_is_forgotten(server):
    expired = [page("gone", cursor="more"), refusal(410), page("stays")]
    server.script += expired
    assert [each.key.name for each in server.client.list(THINGS, "v1", None)] == ["stays"]
    server.script += [*expired, *[page()] * 7]
    assert [*WorkloadClusters(server.connection.kubeconfig).read("it").nodes] == ["stays"]


def test_a_list_that_always_expires_is_given_up(server):
    server.script += [page("a", cursor="more"), refusal(410)] * 4
    with pytest.raises(Refused, match="it says 410"):
        server.client.list(THINGS, "v1", None)


def test_a_kubeconfig_without_contexts_is_not_asked_to_choose_one():
    with pytest.raises(NodeplanError, match="a file that has a context"):
        Client(Connection(kubeconfig="{}"))
