"""The preflight reads the state while the engine may be saving it."""

from unittest import mock

import grpc
import pytest

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.runtime import sdk
from nodeplan.stack.state import State


class HalfWritten(grpc.RpcError):
    def details(self):
        return "failed to load checkpoint: EOF"


def read_after(failures, monkeypatch):
    left = [HalfWritten() for _ in range(failures)]

    def invoke(function, **arguments):
        if left:
            raise left.pop()
        return arguments

    monkeypatch.setattr(sdk, "_invoke", invoke)
    monkeypatch.setattr("tenacity.nap.time", mock.Mock())
    return sdk._read_stack("dev")


def test_a_read_that_meets_a_checkpoint_is_tried_again(monkeypatch):
    assert read_after(3, monkeypatch) == {"stackName": "dev"}


def test_a_read_that_keeps_failing_says_why(monkeypatch):
    with pytest.raises(NodeplanError) as failure:
        read_after(100, monkeypatch)
    (problem,) = failure.value.diagnostics
    assert (problem.code, problem.detail) == ("state-unreadable", "failed to load checkpoint: EOF")


def test_a_state_with_a_kind_that_is_not_installed_is_refused():
    token = "kubernetes:example.com/v1:Rack"
    urn = f"urn:pulumi:dev::fleet::nodeplan:racks:Rack${token}::fleet/a"
    with pytest.raises(NodeplanError, match="family-missing"):
        State.of([{"urn": urn, "type": token, "outputs": {}}])
