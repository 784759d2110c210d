"""Each kubeconfig is given to kubectl and to nodeplan, and a server says who came, and how."""

import base64
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx2
import pytest
import trustme
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from nodeplan.cluster import credentials, transport
from nodeplan.cluster.client import Client
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli import toolchain
from tests.cluster.servers import REMOTE, Echo, Tunnel, jwt, serving

V1 = "client.authentication.k8s.io/v1"
PLUGIN = """\
import base64, json, os, sys
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
print("Enter the code ABCD", file=sys.stderr)
told = json.dumps([info, os.environ.get("EXTRA")], sort_keys=True)
status = json.loads(sys.argv[1]) or {"token": base64.b64encode(told.encode()).decode()}
print(json.dumps({"apiVersion": info["apiVersion"], "kind": "ExecCredential", "status": status}))
"""


def data(blob):
    return base64.b64encode(blob.bytes()).decode()


def plugin(status=None, **settings):
    arguments = ["-IS", "-c", PLUGIN, json.dumps(status)]
    given = {"apiVersion": V1, "command": sys.executable, "args": arguments}
    return {"exec": given | {"interactiveMode": "IfAvailable"} | settings}


def without_key_identifiers(authority):
    old = x509.load_pem_x509_certificate(authority.cert_pem.bytes())
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    dates = datetime(2020, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
    new = x509.CertificateBuilder(old.subject, old.subject, key.public_key(), 1, *dates)
    new = new.add_extension(x509.BasicConstraints(True, None), False).sign(key, hashes.SHA256())
    return base64.b64encode(new.public_bytes(serialization.Encoding.PEM)).decode()


@pytest.fixture(scope="module")
def world():
    root, clients = trustme.CA(), trustme.CA()
    middle = root.create_child_ca()
    with ExitStack() as stack:
        server, named, clear, tunnel = (
            stack.enter_context(serving(each))
            for each in (
                Echo(middle.issue_cert("127.0.0.1", REMOTE), clients),
                Echo(root.issue_cert("kubernetes")),
                Echo(),
                Tunnel(),
            )
        )
        yield SimpleNamespace(**locals(), user=clients.issue_cert("me@example.com"))


def table(w):
    """For each name: the cluster's settings, the user's, and the environment."""
    chain, key = w.user.cert_chain_pems[0], w.user.private_key_pem
    pair = {"client-certificate-data": data(chain), "client-key-data": data(key)}
    issued = {
        "clientCertificateData": chain.bytes().decode(),
        "clientKeyData": key.bytes().decode(),
    }
    token, untrusting = {"token": "t"}, {"certificate-authority-data": None}
    remote = {"server": w.server.url.replace("127.0.0.1", REMOTE)}
    named = {"server": w.named.url, "tls-server-name": "kubernetes"}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    everyone = {"as": "ada", "as-uid": "7", "as-groups": ["b", "a"]}

    def oidc(id_token, refresh_token="good"):
        config = {"idp-issuer-url": w.server.url, "client-id": "fleet", "id-token": id_token}
        config |= {"idp-certificate-authority-data": data(w.root.cert_pem)}
        config |= {"refresh-token": refresh_token}
        return {"auth-provider": {"name": "oidc", "config": config}}

    return {
        "token": ({}, token, {}),
        "token file": ({}, {"tokenFile": "token"}, {}),
        "token and token file": ({}, token | {"tokenFile": "token"}, {}),
        "password": ({}, {"username": "a", "password": "b"}, {}),
        "certificate": ({}, pair, {}),
        "certificate files": ({}, {"client-certificate": "me.pem", "client-key": "me.pem"}, {}),
        "certificate and token": ({}, pair | token, {}),
        "impersonation": ({}, token | everyone | {"as-user-extra": {"a.io/b": ["c", "d"]}}, {}),
        "plugin": ({}, plugin(env=[{"name": "EXTRA", "value": "1"}]), {}),
        "plugin in v1beta1": ({}, plugin(apiVersion=f"{V1}beta1"), {}),
        "plugin with a certificate": ({}, plugin(issued), {}),
        "plugin with cluster info": (
            named | {"extensions": [extension]},
            plugin(provideClusterInfo=True),
            {},
        ),
        "plugin beside a token": ({}, plugin() | token, {}),
        "plugin beside a certificate": ({}, plugin() | pair, {}),
        "oidc": ({}, oidc(jwt("held", 1)), {}),
        "oidc expired": ({}, oidc(jwt("held", -1)), {}),
        "path in the server": ({"server": f"{w.server.url}/k8s/clusters/c1"}, token, {}),
        "no scheme": ({"server": w.clear.url.removeprefix("http://")}, token, {}),
        "no TLS": ({"server": w.clear.url}, token | {"as": "ada"}, {}),
        "intermediate authority": (
            {"certificate-authority-data": data(w.middle.cert_pem)},
            token,
            {},
        ),
        "no key identifiers": (
            named | {"certificate-authority-data": without_key_identifiers(w.root)},
            token,
            {},
        ),
        "authority file with notes": (untrusting | {"certificate-authority": "ca.pem"}, token, {}),
        "system authorities": (untrusting, pair, {"SSL_CERT_FILE": "config/ca.pem"}),
        "unverified": (untrusting | {"insecure-skip-tls-verify": True}, pair, {}),
        "loopback despite a proxy": ({}, token, {"HTTPS_PROXY": f"http://{w.tunnel.address}"}),
        "proxy variable": (remote, token, {"https_proxy": w.tunnel.address}),
        "socks variable": (remote, token, {"HTTPS_PROXY": f"socks5://{w.tunnel.address}"}),
        "ALL_PROXY": ({}, token, {"ALL_PROXY": f"socks5://{w.tunnel.address}"}),
        "proxy-url": (
            named | {"proxy-url": f"http://{w.tunnel.address}"},
            token,
            {"NO_PROXY": "*"},
        ),
        "socks proxy-url": (remote | {"proxy-url": f"socks5://{w.tunnel.address}"}, pair, {}),
        "refused: authority": ({"certificate-authority-data": data(w.clients.cert_pem)}, token, {}),
        "refused: server name": ({"server": w.named.url}, token, {}),
        "refused: authority twice": ({"certificate-authority": "ca.pem"}, token, {}),
        "refused: unverified with authority": ({"insecure-skip-tls-verify": True}, token, {}),
        "refused: proxy scheme": ({"proxy-url": f"ftp://{w.tunnel.address}"}, token, {}),
        "refused: groups alone": ({}, token | {"as-groups": ["a"]}, {}),
        "refused: token and password": ({}, token | {"username": "a", "password": "b"}, {}),
        "refused: no key": ({}, {"client-certificate-data": data(chain)}, {}),
        "refused: no plugin": ({}, plugin(command="./absent"), {}),
        "refused: plugin fails": ({}, plugin(args=["-IS", "-c", "1/0"]), {}),
        "refused: plugin gives nothing": ({}, plugin({"token": ""}), {}),
        "refused: plugin needs a terminal": ({}, plugin(interactiveMode="Always"), {}),
        "refused: plugin in v1alpha1": ({}, plugin(apiVersion=f"{V1}alpha1"), {}),
        "refused: oidc revoked": ({}, oidc(jwt("held", -1), "spent"), {}),
        "refused: azure provider": ({}, {"auth-provider": {"name": "azure"}}, {}),
    }


@pytest.fixture
def configure(world, tmp_path, monkeypatch):
    """Writes a kubeconfig in two files, outside the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nodeplan.cluster.client._FIRST_PAUSE_SECONDS", 0)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (folder := tmp_path / "config").mkdir()
    (folder / "token").write_text("from-file\n")
    (folder / "ca.pem").write_bytes("# Zürich\n".encode() + world.root.cert_pem.bytes())
    world.user.private_key_and_cert_chain_pem.write_to_path(folder / "me.pem")
    monkeypatch.setenv("KUBECONFIG", f"{folder}/places:{folder}/absent:{folder}/users")

    def write(cluster, user):
        usual = {
            "server": world.server.url,
            "certificate-authority-data": data(world.root.cert_pem),
        }
        places = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": usual | cluster}],
        }
        (folder / "places").write_text(yaml.safe_dump(places))
        (folder / "users").write_text(yaml.safe_dump({"users": [{"name": "u", "user": user}]}))
        credentials._LOGINS.clear()
        world.tunnel.targets.clear()
        return folder / "users"

    return write


def by_kubectl():
    command = [toolchain.servers(print) / "kubectl", "get", "--raw", "/echo"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=60)
    return None if done.returncode else json.loads(done.stdout)


def by_nodeplan():
    try:
        return Client(Connection()).request("GET", "/echo")
    except NodeplanError as failure:
        print(failure)
        return None


@pytest.mark.toolchain
def test_both_come_as_the_same_user_by_the_same_way(world, configure, monkeypatch, capfd):
    seen = {by_kubectl: {}, by_nodeplan: {}}
    for name, (cluster, user, variables) in table(world).items():
        for ask, results in seen.items():
            with monkeypatch.context() as patch:
                for variable in variables.items():
                    patch.setenv(*variable)
                file = configure(cluster, user)
                echo = ask()
            saved = yaml.safe_load(file.read_text())["users"][0]["user"].get("auth-provider", {})
            prompted = "Enter the code ABCD" in capfd.readouterr().err
            results[name] = echo and (echo, bool(world.tunnel.targets), prompted, saved)
    assert seen[by_nodeplan] == seen[by_kubectl]
    for name, result in seen[by_nodeplan].items():
        assert (result is None) == name.startswith("refused"), name


def test_a_plugin_runs_once_for_all_clients_and_again_once_it_has_expired(configure, capfd):
    for expiry, runs in (("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00:00Z", 2)):
        configure({}, plugin({"token": "t", "expirationTimestamp": expiry}))
        assert by_nodeplan() and by_nodeplan()
        assert capfd.readouterr().err.count("Enter the code") == runs


def test_a_token_is_never_quoted(configure, capfd):
    configure({}, {"token": "hunter2\nmore"})
    assert by_nodeplan() is None
    said = capfd.readouterr().out
    assert "line break" in said and "hunter2" not in said


def test_a_provider_outlives_a_file_that_was_there_only_for_the_engine(world, configure, tmp_path):
    users = configure({}, {"token": "t"})
    (file := tmp_path / "esc").write_text(users.read_text() + users.with_name("places").read_text())
    connection = Connection.of("management", {"kubeconfig": str(file)})
    file.unlink()
    assert Client(connection).request("GET", "/echo")["headers"] == [["authorization", "Bearer t"]]


def test_a_list_of_files_that_the_provider_cannot_read_is_refused(configure):
    with pytest.raises(NodeplanError, match="list them in KUBECONFIG"):
        Client(Connection(kubeconfig=os.environ["KUBECONFIG"]))


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost", "127.0.0.2", "[::1]"], ["a.test", "10.0.0.1"]),
        ("a.test", ["a.test", "b.A.test:6443"], ["ba.test"]),
        (".a.test, *.b.test", ["x.a.test", "x.b.test"], ["a.test", "b.test"]),
        ("a.test:443", ["a.test"], ["a.test:6443"]),
        ("10.0.0.0/8,192.0.2.1:6443", ["10.1.2.3", "192.0.2.1:6443"], ["11.0.0.1", "192.0.2.1"]),
        ("*", ["a.test"], []),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    hosts = [*direct, *proxied]
    assert [h for h in hosts if transport.find_proxy(httpx2.URL(f"https://{h}"))] == proxied
