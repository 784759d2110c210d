"""What in a providerSpec is a secret."""

import base64
import json

import pytest

from nodeplan.kinds.deployments.secrets import secrets_in
from nodeplan.model.manifest import path_text

KEY_FILE = json.dumps({"type": "service_account", "private_key": "made up ???>>>"})
REFERENCE = {"secretKeyRef": {"namespace": "a", "name": "login", "key": "token"}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"token": REFERENCE}, []),
        ({"token": {"valueFrom": REFERENCE}}, []),
        ({"token": {"value": "t", **REFERENCE}}, ["token.value"]),
        ({"token": {"secretKeyRef": {"name": "a", "value": "t"}}}, ["token.secretKeyRef"]),
        ({"env": [{"name": "PASSWORD", "valueFrom": REFERENCE}]}, []),
        ({"serviceAccount": KEY_FILE}, ["serviceAccount"]),
        ({"a": base64.b64encode(KEY_FILE.encode()).decode()}, ["a"]),
        ({"a": {"value": base64.encodebytes(KEY_FILE.encode()).decode()}}, ["a.value"]),
        ({"files": ["-----BEGIN EC PRIVATE KEY-----\nmade up"]}, ["files[0]"]),
        ({"rhelActivationKey": "k", "licenseKey": "k"}, ["rhelActivationKey", "licenseKey"]),
        ({"serviceAccount": "nodes@example.com", "policy": '{"zone": "a"}', "é": "é"}, []),
    ],
)
def test_values_are_secret_and_references_are_not(settings, expected):
    assert [path_text(steps) for steps in secrets_in(settings, ())] == expected
