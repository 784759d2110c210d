"""The roles name what a kind reads as the API server does."""

from types import SimpleNamespace

import pytest

from nodeplan.kinds.protocol import Read
from nodeplan_cli import rbac


@pytest.mark.parametrize(
    ("kind", "resource"),
    [
        ("RackIdentity", "rackidentities"),
        ("Gateway", "gateways"),
        ("Switch", "switches"),
        ("RackClass", "rackclasses"),
    ],
)
def test_a_role_may_list_what_an_outside_kind_reads(monkeypatch, kind, resource):
    outside = SimpleNamespace(reads=[Read("example.com", kind, "its racks")])
    monkeypatch.setattr(rbac, "list_kinds", lambda: [outside])
    rule = {"apiGroups": ["example.com"], "resources": [resource], "verbs": ["list"]}
    assert rule in rbac.make_plan_role()["rules"]
