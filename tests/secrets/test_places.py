"""Which fields are secret, and what is left to see of them."""

import json

import pytest

from nodeplan.declare.redaction import Redactor, mask_change, mask_value
from nodeplan.declare.secrets import find, find_in_object
from nodeplan.model.manifest import format_path, leaves
from nodeplan_cli.engine.events import ResourceEvent
from tests.secrets.canaries import BOOT, CANARY, PROVIDER, TALOS, encoded

REFERENCE = {"secretKeyRef": {"namespace": "a", "name": "login", "key": "token"}}


def shown(value):
    return mask_value(value, (), list(find(value)))


@pytest.mark.parametrize("settings", [BOOT, PROVIDER, TALOS], ids=["boot", "provider", "talos"])
def test_no_canary_is_shown(settings):
    texts = [(steps, str(leaf)) for steps, leaf in leaves(shown(settings))]
    assert [steps for steps, text in texts if CANARY in text or text.startswith("eyJ")] == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"token": REFERENCE}, []),
        ({"token": {"valueFrom": REFERENCE}}, []),
        ({"token": {"value": "t", **REFERENCE}}, ["token.value"]),
        ({"token": {"secretKeyRef": {"name": "a", "value": "t"}}}, ["token.secretKeyRef"]),
        ({"env": [{"name": "PASSWORD", "valueFrom": REFERENCE}]}, []),
        ({"files": [{"path": "/a", "contentFrom": {"secret": {"name": "a", "key": "b"}}}]}, []),
        ({"userDataSecret": {"name": "boot"}, "dataSecretName": "a", "keyName": "ops"}, []),
        ({"a": {"value": encoded("#cloud-config\nusers: []")}}, ["a.value"]),
        ({"rhelActivationKey": "k", "password": 1234}, ["rhelActivationKey", "password"]),
        ({"r": [{"kind": "Secret", "data": {"a": "b"}}, {"data": {"a": "b"}}]}, ["r[0].data"]),
        ({"serviceAccount": "nodes@example.com", "policy": '{"zone": "a"}', "é": "é"}, []),
        ({"httpTokens": "required", "disablePassword": True, "bypass": "a", "userData": ""}, []),
        ({"subscriptionID": "a", "description": "two\nlong lines", "sshKey": "ssh-rsa A\n"}, []),
        ({"ignition": {"version": "3.4"}, "cloudInit": {"secureSecretsBackend": "ssm"}}, []),
        ({"taints": [{"key": "a"}], "nodeLabels": {"token": "a"}, "sudo": "ALL NOPASSWD:ALL"}, []),
        ({"tags": [{"key": "team", "value": "web"}], "image": "oci://a/b@sha256:0"}, []),
        ({"tags": {"env": "prod"}, "image": "agent:1.2@sha256:0", "a": "c7i.metal-24xl"}, []),
        ({"guestinfo.userdata.encoding": "base64"}, []),
    ],
)
def test_values_are_secret_and_references_and_options_are_not(settings, expected):
    assert [format_path(steps) for steps in find(settings)] == expected


def test_the_copies_of_an_object_in_its_annotations_are_secret():
    copies = [
        "cluster.x-k8s.io/conversion-data",
        "kubectl.kubernetes.io/last-applied-configuration",
    ]
    notes = dict.fromkeys([*copies, "nodeplan/secret-fields", "team"], "a")
    assert [steps[-1] for steps in find_in_object({"metadata": {"annotations": notes}})] == copies


def test_each_commands_program_and_each_files_path_are_left():
    boot = shown(BOOT)
    programs = [command.removesuffix(" [secret]") for command in boot["preKubeadmCommands"]]
    assert programs == ["swapoff", "kubeadm", "docker", "curl", "echo", "enrol", "[secret]"]
    assert boot["files"] == [{"path": "/etc/agent/pin", "content": "[secret]"}]
    assert all(path in json.dumps(shown(TALOS)) for path in ("/var/pin", "/var/other"))


def test_the_command_that_changed_is_marked():
    before, after = ["curl a", "curl b", "reboot"], ["curl a", "curl c", "sudo ls /", "reboot"]
    assert mask_change(before, after, ("runcmd",), [("runcmd",)])[1] == [
        "curl [secret]",
        "curl [secret] (changed)",
        "sudo ls [secret]",
        "reboot",
    ]


def test_a_command_that_was_given_as_a_secret_shows_no_program():
    assert mask_value(["hunter2"], ("runcmd",), [("runcmd",), ("runcmd", 0)]) == ["[secret]"]


def test_prose_loses_one_line_of_a_script_and_gos_spelling():
    redactor = Redactor(frozenset({"set -e\n  login hunter2\n", "a > b"}))
    assert redactor.redact("login hunter2 failed: a \\u003e b") == "[secret] failed: [secret]"


def test_another_resources_password_and_script_are_masked():
    before = {"size": "small", "password": f"{CANARY}a", "userData": f"{CANARY}b"}
    after = {"size": "large", "password": f"{CANARY}c", "userData": f"{CANARY}d"}
    step = ResourceEvent("update", "urn:pulumi:dev::fleet::cloud:index:Server::db", before, after)
    assert {field.path: field.after for field in step.change.fields} == {
        "size": "large",
        "password": "[secret]",
        "userData": "[secret]",
    }
