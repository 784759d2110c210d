import json
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest
import yaml

from nodeplan.model import diagnostics
from nodeplan_cli import toolchain
from nodeplan_cli.sandbox import CONTEXT, Sandbox, commands, settings
from tests.sandbox.manifests import address, node_group, node_template
from tests.support import clusters


def trusting(sandbox):
    context = ssl.create_default_context(
        cafile=settings.locate_credential(sandbox.directory, "server-ca.crt")
    )
    return httpx2.Client(verify=context, trust_env=False)


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_everything_listens_on_loopback_and_wants_credentials(sandbox):
    box = sandbox.sandbox
    listening = {
        connection.laddr.ip
        for pid in box.status().processes.values()
        for connection in psutil.Process(pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}
    assert box.kubeconfig.stat().st_mode & 0o077 == 0
    assert yaml.safe_load(box.kubeconfig.read_text())["current-context"] == CONTEXT
    with trusting(box) as http:
        assert http.get(f"{box.status().server}/api").status_code == 401
    for name in commands.ETCD_SOCKETS:
        assert (box.directory / name).is_socket()
        assert (box.directory / name).stat().st_mode & 0o077 == 0


def test_a_service_account_gets_only_what_its_role_allows(sandbox, tmp_path):
    rules = [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]
    kubeconfig = yaml.safe_load(sandbox.restricted_kubeconfig(tmp_path / "k", rules).read_text())
    with trusting(sandbox.sandbox) as http:
        http.base_url = sandbox.sandbox.status().server
        http.headers["Authorization"] = f"Bearer {kubeconfig['users'][0]['user']['token']}"
        clusters.eventually(lambda: http.get("/api/v1/namespaces").status_code == 200)
        assert http.get("/api/v1/secrets").status_code == 403


def test_up_starts_only_what_died_and_a_restart_keeps_everything(sandbox, namespace):
    box = sandbox.sandbox
    sandbox.apply(node_template(namespace))
    group = sandbox.apply(node_group(namespace, size=2))
    sandbox.wait_for(**address(group), condition=lambda o: o["status"]["selfLink"])
    before, kubeconfig = box.status().processes, box.kubeconfig.read_text()

    box.stop("simulated-controllers")
    assert not box.status().running
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: Sandbox(box.directory).up(print), range(2)))
    after = box.status().processes
    assert [name for name in after if after[name] != before[name]] == ["simulated-controllers"]

    box.down()
    assert box.exists and box.status().stopped and all(map(is_gone, after.values()))
    # Another program takes one of its ports meanwhile.
    with socket.create_server(
        ("127.0.0.1", settings.Settings.load(box.directory).ports["webhooks"])
    ):
        box.up(print)
    assert box.kubeconfig.read_text() == kubeconfig
    assert sandbox.get(**address(group))["metadata"]["uid"] == group["metadata"]["uid"]
    sandbox.dry_run(node_group(namespace, "admitted", size=1))
    sandbox.delete(**address(group), policy="Foreground")
    events = [entry.event for entry in sandbox.cloud.ledger(namespace)]
    assert events == ["created", "created", "lost", "lost"]


def test_a_reused_process_id_is_left_alone(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "run").mkdir()
        record = {"pid": stranger.pid, "arguments": [f"--data-dir={tmp_path}/etcd"]}
        (tmp_path / "run" / "etcd.json").write_text(json.dumps(record))
        assert Sandbox(tmp_path).status().stopped
        Sandbox(tmp_path).down()
        stranger.communicate(b"\n")
    assert stranger.returncode == 0


@pytest.mark.toolchain
def test_a_failed_start_explains_itself_and_leaves_no_process(tmp_path, monkeypatch):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "etcd").symlink_to(toolchain.servers(print) / "etcd")
    (programs / "kube-apiserver").write_text("#!/bin/sh\necho no such flag; exit 1\n")
    (programs / "kube-apiserver").chmod(0o755)
    monkeypatch.setattr(toolchain, "servers", lambda _: programs)
    with clusters.stopped_afterwards(tmp_path / "box") as box:
        with pytest.raises(
            diagnostics.NodeplanError,
            match=r"(?s)sandbox-start-failed.*kube-apiserver ended.*no such flag",
        ):
            box.up(print, controllers=False, crds=[])
        assert box.status().stopped

        (box.directory / "notes.txt").write_text("mine")
        box.down(wipe=True)
        assert not box.exists
        assert {path.name for path in box.directory.iterdir()} <= {"notes.txt", "sandbox.lock"}
        assert (box.directory / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("text", ["{", "", '{"tokens": {}, "ports": null}'])
def test_damaged_settings_say_how_to_start_again(tmp_path, text):
    (tmp_path / "sandbox.json").write_text(text)
    with pytest.raises(diagnostics.NodeplanError, match=r"(?s)sandbox-damaged.*--wipe"):
        Sandbox(tmp_path).status()
    Sandbox(tmp_path).down(wipe=True)
    assert Sandbox(tmp_path).status().server is None


def test_a_directory_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "servers", lambda _: tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(diagnostics.NodeplanError, match=r"(?s)sandbox-not-writable.*file/box"):
        Sandbox(tmp_path / "file/box").up(print)


@pytest.mark.parametrize("text", ["", "{}", "null"])
def test_a_damaged_record_of_a_process_does_not_stop_a_wipe(tmp_path, text):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "etcd.json").write_text(text)
    assert Sandbox(tmp_path).status().stopped
    Sandbox(tmp_path).down(wipe=True)
    assert not (tmp_path / "run").exists()


def test_a_sandbox_that_cannot_be_locked_is_named_on_the_way_down(tmp_path):
    (tmp_path / "sandbox.lock").mkdir()
    with pytest.raises(diagnostics.NodeplanError, match=r"(?s)sandbox-not-writable.*sandbox.lock"):
        Sandbox(tmp_path).down()
