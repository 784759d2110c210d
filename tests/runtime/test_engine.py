"""What a run makes of an engine that is targeted, that fails, or that has ended."""

import asyncio
from unittest import mock

import grpc
import pulumi
import pytest

from nodeplan.cluster.client import Refused
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.inputs import Options
from nodeplan.runtime import engine, sdk, update
from nodeplan.runtime.settling import Settling
from nodeplan.stack import gate_check
from nodeplan.stack.state import State
from nodeplan_cli.engine import updates

HOOK_TOO_LATE = """\
Traceback (most recent call last):
  File "/venv/site-packages/pulumi/runtime/stack.py", line 173, in wait_for_rpcs
    await rpc_manager.rpcs.pop()
grpc._channel._InactiveRpcError: <_InactiveRpcError of RPC that terminated with:
\tstatus = StatusCode.UNAVAILABLE
\tdetails = "failed to connect to all addresses"
>
"""


@pytest.mark.parametrize(
    ("arguments", "variables", "is_whole"),
    [
        ([], {"PULUMI_OPTION_REFRESH": "true", "PULUMI_OPTION_TARGET": ""}, True),
        (["--target=urn"], {}, False),
        ([], {"PULUMI_OPTION_TARGET": "urn"}, False),
        ([], {"PULUMI_OPTION_EXCLUDE": "urn"}, False),
    ],
)
def test_a_target_counts_as_a_flag_or_a_variable(monkeypatch, arguments, variables, is_whole):
    process = mock.Mock(cmdline=lambda: ["pulumi", "up", *arguments], environ=lambda: variables)
    monkeypatch.setattr(engine, "_find_processes", lambda: [process])
    assert (engine.is_whole_update(), engine.is_targeted()) == (is_whole, not is_whole)


def test_a_provider_that_the_engine_refuses_ends_the_run():
    refused = mock.AsyncMock(side_effect=pulumi.RunError("refused"))
    others = mock.Mock(namespaces=[], secrets=[], resolve_provider=refused)
    others.providers = {"own": mock.Mock(urn=mock.Mock(future=refused))}

    async def settle():
        await Settling([], others, None, Options(), []).wait(awaits_components=False)

    with pytest.raises(pulumi.RunError, match="refused"):
        asyncio.run(settle())


def test_an_engine_that_has_ended_is_not_taken_for_an_unreadable_state(monkeypatch):
    gone = grpc.RpcError()
    gone.code = lambda: grpc.StatusCode.UNAVAILABLE
    monitor = mock.Mock(Invoke=mock.Mock(side_effect=gone))
    monkeypatch.setattr(sdk.settings, "get_monitor", lambda: monitor)
    with pytest.raises(pulumi.RunError) as failure:
        sdk._read_stack("dev")
    assert updates._AFTERTHOUGHT.fullmatch(str(failure.value))


def test_only_the_sdks_own_call_to_an_engine_that_has_ended_is_an_afterthought():
    assert updates._AFTERTHOUGHT.fullmatch(HOOK_TOO_LATE)
    programs_own = HOOK_TOO_LATE.replace("await rpc_manager.rpcs.pop()", "stub.Get()")
    assert not updates._AFTERTHOUGHT.fullmatch(programs_own)


def test_old_releases_are_revoked_once_in_each_cluster_whichever_round_reaches_it(monkeypatch):
    monkeypatch.setattr(update, "Execution", mock.Mock())
    monkeypatch.setattr(update, "revoke_releases", (revoked := []).append)
    near, far, unknown = mock.Mock(), mock.Mock(), mock.Mock(target=mock.Mock(cluster=None))
    run = update.Update(mock.Mock(), State(), None, None)
    for plans in ([near, unknown], [near, far]):
        run._guard_again(mock.Mock(cluster_plans=plans))
    assert revoked == [near, far]


def test_a_replacement_is_refused_if_the_right_to_patch_cannot_be_asked_about(monkeypatch):
    monkeypatch.setattr(gate_check.direct, "try_create", mock.Mock())
    monkeypatch.setattr(gate_check.direct, "may_patch", mock.Mock(side_effect=Refused(403, "no")))
    write_set = mock.Mock(writes=[mock.Mock(manifest="Thing/fleet/a")])
    problems = gate_check.GateCheck._check_recreation(mock.Mock(), write_set)
    with pytest.raises(NodeplanError, match="could not be created again: no"):
        gate_check._refuse(problems)
