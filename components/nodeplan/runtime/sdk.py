"""Everything that nodeplan needs of Pulumi's SDK beyond its documented surface."""

from __future__ import annotations

import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import grpc  # type: ignore[import-untyped]
import pulumi
from google.protobuf import json_format, struct_pb2
from pulumi.runtime import config, resource, rpc, settings
from pulumi.runtime.proto import resource_pb2, source_pb2

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import UNKNOWN
from nodeplan.stack.state import State, plain

T = TypeVar("T")

STATE_UNREADABLE = error("state-unreadable", "The preflight cannot read the stack's state")


def root() -> pulumi.Resource:
    found = pulumi.runtime.get_root_resource()
    if found is None:
        raise pulumi.RunError(
            "nodeplan's components need a Pulumi program. Run it with `nodeplan plan` or "
            "`pulumi preview`, or use nodeplan.testing in a test."
        )
    return found


def is_mocked() -> bool:
    return type(settings.SETTINGS.engine).__name__ == "MockEngine"


def program_has_ended() -> bool:
    return bool(root()._outputs_registered)  # type: ignore[attr-defined]


def on_program_end(callback: Callable[[bool], None]) -> None:
    """Calls back, with whether the program raised, once its top level has run.

    The event loop alone cannot tell, as a blocking invoke spins it halfway through the program.
    """
    stack = root()
    register = stack.register_outputs  # type: ignore[attr-defined]

    def register_outputs(outputs: Any) -> None:
        raised = sys.exception()
        callback(raised is not None)
        register(outputs)
        if isinstance(raised, SystemExit) and not raised.code and not is_mocked():
            # Pulumi would take this for success, and delete all that is not registered yet.
            raise pulumi.RunError("The program called exit(), so nodeplan applied nothing.")

    stack.register_outputs = register_outputs  # type: ignore[attr-defined]


def all_config() -> dict[str, str]:
    return {**config.get_config_env(), **config.CONFIG.get()}


def secret_config() -> list[str]:
    return [value for key, value in all_config().items() if config.is_config_secret(key)]


def drop_overheads() -> None:
    """For a process of the CLI's own, which shows neither debug logs nor source positions.

    At 1,000 objects, the SDK spends a third of a run on sending those to the engine.
    """
    pulumi.log.debug = lambda *_, **__: None
    resource._get_stack_trace = source_pb2.StackTrace
    gc.set_threshold(200_000)


def resources() -> list[pulumi.Resource]:
    """Every resource that the program has constructed.

    The SDK keeps no list of those that have no parent, and some are made before nodeplan is even
    imported, so the heap is searched. Each program has an event loop of its own.
    """
    loop = asyncio.get_running_loop()
    return [
        each
        for each in gc.get_objects()
        if issubclass(type(each), pulumi.Resource) and "_type" in vars(each)
        if "urn" in vars(each) and vars(each)["urn"]._data.get_loop() is loop
    ]


def descendants(parent: pulumi.Resource) -> Iterator[pulumi.Resource]:
    for child in parent._childResources:
        if not isinstance(child, _StandIn):
            yield child
            yield from descendants(child)


async def is_being_created(source: pulumi.Resource) -> bool:
    """In a preview, where such a resource's outputs are at best a sample of the real ones."""
    return isinstance(source, pulumi.CustomResource) and not await source.id.is_known()


def is_protected(parent: pulumi.Resource) -> bool:
    return bool(parent._protect)


class _StandIn(pulumi.Resource):
    def __init__(self, last_urn: Callable[[], Awaitable[str | None]]) -> None:
        self._last_urn = last_urn
        self._type, self._name = "nodeplan", "objects"

    @property
    def urn(self) -> pulumi.Output[Any]:
        return pulumi.Output.from_input(self._last_urn())


def stand_in_for_children(
    component: pulumi.Resource, last_urn: Callable[[], Awaitable[str | None]]
) -> None:
    """Makes `depends_on=component` wait for children that are registered after the preflight."""
    component._childResources.add(_StandIn(last_urn))


async def _invoke(function: str, **arguments: str) -> Any:
    """Pulumi's own `invoke` would drop `__inputs` from the answer."""
    request = resource_pb2.ResourceInvokeRequest(
        tok=f"pulumi:pulumi:{function}", args=json_format.ParseDict(arguments, struct_pb2.Struct())
    )
    monitor: Any = settings.get_monitor()
    return getattr(await asyncio.to_thread(monitor.Invoke, request), "return").fields


async def has_run_before() -> bool:
    """Engine 3.125 crashes when asked for the state of a stack that was never updated.

    Asking leaves the engine's built-in provider in the state, and a preview knows the ID of a
    provider only if it is there. An update always knows it, and has saved the state by now.
    """
    urn = (
        f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::pulumi:providers:pulumi::default"
    )
    return (await _invoke("getResource", urn=urn))["id"].string_value not in ("", rpc.UNKNOWN)


async def provider_settings(provider: pulumi.ProviderResource) -> dict[str, Any]:
    """With UNKNOWN for what has no value yet. A preview's Outputs say that of unset ones too."""
    urn = await provider.urn.future()
    assert urn is not None
    if is_mocked():
        monitor: Any = settings.get_monitor()
        return dict(plain(monitor.resources[urn].state))
    state = json_format.MessageToDict((await _invoke("getResource", urn=urn))["state"])
    return {key: UNKNOWN if it == rpc.UNKNOWN else it for key, it in plain(state).items()}


async def own_state() -> State:
    name = pulumi.get_stack()
    if pulumi.get_organization() != "organization":
        name = f"{pulumi.get_organization()}/{pulumi.get_project()}/{name}"
    found = (await _stack_resources(name))["outputs"].struct_value.fields
    return State.of(
        {"urn": urn, "type": token, "outputs": _wanted(entry.struct_value.fields["outputs"])}
        for urn, entry in found.items()
        for token in [entry.struct_value.fields["type"].string_value]
        if "kubernetes" in token
    )


async def _stack_resources(name: str) -> Any:
    """A read of the file backend fails if the engine is saving a checkpoint just then."""
    for pause in (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 0):
        try:
            return await _invoke("readStackResourceOutputs", stackName=name)
        except grpc.RpcError as failure:
            detail = failure.details()
        await asyncio.sleep(pause)
    raise NodeplanError(STATE_UNREADABLE(detail, "Check the backend, and run the command again."))


def _wanted(outputs: struct_pb2.Value) -> Any:
    # Converting the live copy of each object as well would triple the cost.
    fields = outputs.struct_value.fields
    if "__inputs" not in fields:
        return json_format.MessageToDict(outputs)
    metadata = fields["metadata"].struct_value.fields
    uid = metadata["uid"].string_value if "uid" in metadata else None
    return {"__inputs": json_format.MessageToDict(fields["__inputs"]), "metadata": {"uid": uid}}


def output(
    value: Awaitable[T], dependencies: set[pulumi.Resource] | None = None
) -> pulumi.Output[T]:
    """An Output that is unknown if the value turns out to be UNKNOWN."""
    future = asyncio.ensure_future(value)

    async def known_value() -> Any:
        return None if await future is UNKNOWN else await future

    async def is_known() -> bool:
        return await future is not UNKNOWN

    return pulumi.Output(dependencies or set(), known_value(), is_known())


async def ready_value(value: T) -> T:
    return value
