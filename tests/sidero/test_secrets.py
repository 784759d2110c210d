import pytest

from nodeplan.declare.redaction import mask_value
from nodeplan.declare.secrets import find
from tests.sidero.racks import plan

SECRET = "s3cr3t-value"
PEM = f"-----BEGIN EC PRIVATE KEY-----\n{SECRET}\n-----END EC PRIVATE KEY-----"


def patch(path, value):
    return {"op": "add", "path": path, "value": value}


def shown(**spec):
    return mask_value(spec, (), list(find(spec)))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/cluster/secret", SECRET),
        ("/machine/token", SECRET),
        ("/machine/ca/key", SECRET),
        ("/cluster/secretboxEncryptionSecret", SECRET),
        ("/cluster/serviceAccount", {"key": SECRET}),
        ("", {"cluster": {"etcd": {"ca": {"key": SECRET}}}}),
        ("/machine/registries/config/ghcr.io/auth", {"password": SECRET}),
        ("/machine/registries/config/ghcr.io/auth/auth", SECRET),
        ("/machine/network/interfaces/-", {"wireguard": {"privateKey": SECRET}}),
        ("/machine/systemDiskEncryption/state/keys/0", {"static": {"passphrase": SECRET}}),
        ("/machine/env/https_proxy", f"http://user:{SECRET}@proxy:3128"),
        ("/machine/files/-", {"path": "/var/tls", "content": PEM}),
        ("/machine/install/extraKernelArgs", [f"siderolink.api=grpc://omni?jointoken={SECRET}"]),
        ("/machine/pods/0/spec/containers/0/env", [{"name": "API_TOKEN", "value": SECRET}]),
        ("/machine/headers", [{"key": "Authorization", "value": SECRET}]),
        ("/cluster/inlineManifests/-", {"contents": f"kind: Secret\ndata:\n  a: {SECRET}"}),
    ],
)
def test_keys_tokens_secrets_and_passwords_are_masked(path, value):
    (found,) = shown(configPatches=[patch(path, value)])["configPatches"]
    assert SECRET not in repr(found)
    assert found["path"] == path


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/machine/install/disk", "/dev/sda"),
        ("/machine/ca/crt", "LS0tLS1CRUdJTg=="),
        ("/machine/network/interfaces/0/wireguard/peers/0", {"publicKey": "abc"}),
        ("/machine/install/extraKernelArgs", ["console=ttyS0"]),
        ("/machine/registries/mirrors/docker.io/endpoints", ["https://mirror:5000"]),
        ("/machine/kubelet/extraConfig/registerWithTaints", [{"key": "a", "effect": "NoSchedule"}]),
    ],
)
def test_other_values_are_shown(path, value):
    assert shown(configPatches=[patch(path, value)]) == {"configPatches": [patch(path, value)]}


def test_a_strategic_patch_is_shown_without_its_secrets():
    documents = [f"machine:\n  token: {SECRET}", "machine:\n  install:\n    disk: /dev/sda"]
    assert shown(strategicPatches=documents[1:]) == {"strategicPatches": documents[1:]}
    assert shown(strategicPatches=documents)["strategicPatches"] == [
        '{"machine": {"token": "[secret]"}}',
        '{"machine": {"install": {"disk": "/dev/sda"}}}',
    ]


TOKEN, DISK = patch("/machine/token", SECRET), patch("/machine/install/disk", "/dev/sda")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, {"config_patches": [TOKEN, DISK]}),
        ({"config_patches": [TOKEN]}, {"config_patches": [patch("/machine/token", f"{SECRET}2")]}),
        ({"config_patches": [TOKEN]}, {"config_patches": [DISK, TOKEN]}),
        ({"config_patches": [TOKEN]}, {}),
        ({"config_patches": [patch("/machine/ca", {"key": SECRET})]}, {"config_patches": [DISK]}),
        ({"strategic_patches": [f"token: {SECRET}"]}, {"strategic_patches": ["a: 1", "b: 2"]}),
    ],
    ids=["created", "edited", "moved", "removed", "reshaped", "strategic"],
)
def test_a_plan_shows_that_a_secret_changes_but_not_its_value(before, after):
    result = plan({"storage": before} if before else {}, {"storage": after})
    assert any(field.sensitive for field in result.changes[0].fields)
    assert SECRET not in repr(result)


def test_a_broken_patch_is_not_quoted():
    result = plan({}, {"storage": {"strategic_patches": [f"a: [{SECRET}"]}})
    assert result.failed
    assert SECRET not in repr(result.diagnostics)
