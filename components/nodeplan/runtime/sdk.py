"""Everything that nodeplan needs of Pulumi's SDK beyond its documented surface.

`HOOKS` is checked at import, so a newer SDK that lacks one is refused before anything is written.
"""

from __future__ import annotations

import asyncio
import atexit
import gc
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from types import CodeType
from typing import Any, TypeVar

import grpc  # type: ignore[import-untyped]
import pulumi
from google.protobuf import json_format, struct_pb2
from pulumi.resource import DependencyProviderResource, DependencyResource
from pulumi.runtime import _callbacks, config, mocks, resource, settings, stack
from pulumi.runtime.proto import resource_pb2, source_pb2

from nodeplan.cluster.retrying import retry
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import UNKNOWN
from nodeplan.stack.configuration import NO_ORGANIZATION
from nodeplan.stack.state import ENGINE_UNKNOWN, HELM_RELEASE, State, reveal

T = TypeVar("T")

STATE_UNREADABLE = error("state-unreadable", "The preflight cannot read the stack's state")
UNSUPPORTED_SDK = error("unsupported-sdk", "This version of Pulumi's SDK is not supported")

_NAMED_ONLY = (DependencyResource, DependencyProviderResource)

SUPPORTED = ">=3.272,<4"
HOOKS: Mapping[str, Callable[[], object]] = {
    # To start the preflight when the program's top level has run. `pulumi.run` has one slot.
    "Stack._finish": lambda: _uses(stack.run_in_stack, "_finish"),
    # To refuse a component inside `apply`, also where nodeplan is first imported there.
    "Stack._outputs_registered": lambda: _uses(stack.Stack._finish, "_outputs_registered"),
    # To keep the engine from deleting if the preflight did not finish.
    "stack._wait_for_shutdown": lambda: _uses(stack.run_pulumi_func, "_wait_for_shutdown"),
    # To make `depends_on` wait for objects that are registered after the preflight.
    "Resource._childResources": lambda: _uses(pulumi.Resource.__init__, "_childResources"),
    # To inherit `protect` from a parent, which may be older than nodeplan's import.
    "Resource._protect": lambda: _uses(pulumi.Resource.__init__, "_protect"),
    # To see a program's transformations, and put our check behind them.
    "Resource._transformations": lambda: _uses(pulumi.Resource.__init__, "_transformations"),
    # The same for the transforms that the engine calls.
    "_CallbackServicer": lambda: all(
        _uses(_callbacks._CallbackServicer.__init__, name)
        for name in ("_transforms", "_servicers", "_monitor")
    ),
    # To tell this program's resources from an earlier one's in the same process.
    "Output._data": lambda: _uses(pulumi.Output.__init__, "_data"),
    # To list the config of an inline program, which is not in the environment.
    "config.CONFIG": lambda: config.CONFIG,
    # To spare a large stack the source position of each resource.
    "resource._get_stack_trace": lambda: resource._get_stack_trace,
}


def _uses(function: Callable[..., object], name: str) -> bool:
    """Whether the function's code still uses that name."""
    inner = (each for each in function.__code__.co_consts if isinstance(each, CodeType))
    return any(name in code.co_names for code in (function.__code__, *inner))


def check_hooks() -> None:
    """Raises if the installed SDK lacks one of `HOOKS`."""

    def is_there(name: str) -> bool:
        with suppress(AttributeError):
            return bool(HOOKS[name]())
        return False

    if missing := [name for name in HOOKS if not is_there(name)]:
        detail = f"Pulumi's Python SDK {version('pulumi')} has no {', '.join(missing)}."
        problem = UNSUPPORTED_SDK(detail, f"Install pulumi{SUPPORTED}, or a newer nodeplan.")
        raise pulumi.RunError(problem)


check_hooks()


def fail_unless(is_done: Callable[[], bool]) -> None:
    """Keeps the program from ending well before `is_done`, or the engine would delete every pool.

    The engine starts to delete on the SDK's last call or, if it is older, on exit status 0.
    """
    monitor: Any = settings.get_monitor()
    signal = monitor.SignalAndWaitForShutdown
    message = f"nodeplan did not finish, so nothing is deleted. It needs pulumi{SUPPORTED}."

    def signal_if_done(*arguments: Any) -> Any:
        if not is_done():
            raise pulumi.RunError(message)
        return signal(*arguments)

    def exit_if_not_done() -> None:
        host = getattr(sys.modules["__main__"], "__file__", "")
        if not is_done() and host.endswith("pulumi-language-python-exec"):
            print(message, file=sys.stderr, flush=True)
            os._exit(1)

    monitor.SignalAndWaitForShutdown = signal_if_done
    atexit.register(exit_if_not_done)


def find_root() -> pulumi.Resource:
    found = pulumi.runtime.get_root_resource()
    if found is None:
        raise pulumi.RunError(
            "nodeplan's components need a Pulumi program. Run it with `nodeplan plan` or "
            "`pulumi preview`, or use nodeplan.testing in a test."
        )
    return found


def is_mocked() -> bool:
    return isinstance(settings.get_monitor(), mocks.MockMonitor)


def has_hooks() -> bool:
    """Whether the engine can ask the program before it deletes."""
    question = resource_pb2.SupportsFeatureRequest(id="resourceHooks")
    return bool(_ask_engine("SupportsFeature", question).hasSupport)


def list_transformations(parent: pulumi.Resource) -> list[pulumi.ResourceTransformation]:
    """Lists the transformations that a new child would pass through in this process."""
    return parent._transformations or []


def transform_last(parent: pulumi.Resource, last: pulumi.ResourceTransformation) -> None:
    parent._transformations = [*list_transformations(parent), last]


def _find_transforming_servers() -> list[_callbacks._CallbackServicer]:
    """Finds the SDK's servers with transforms. It starts one in each task that first needs one."""
    servers = _callbacks._CallbackServicer._servicers
    return [s for s in servers if s._transforms and s._monitor is settings.get_monitor()]


def has_transforms() -> bool:
    """Whether the program has given the engine any transform to call."""
    return bool(_find_transforming_servers())


def transform_last_in_engine(last: pulumi.ResourceTransform) -> None:
    """Adds a transform at once: the SDK's function would wait for resources that wait for ours."""
    _find_transforming_servers()[0].register_stack_transform(last)


def has_program_ended() -> bool:
    return bool(find_root()._outputs_registered)  # type: ignore[attr-defined]


def call_at_program_end(callback: Callable[[bool], None], export: Callable[[Any], Any]) -> None:
    """Calls back, with whether the program raised, once its top level has run.

    The event loop alone cannot tell, as a blocking invoke spins it halfway through the program.
    Each of the stack's outputs first passes through `export`.
    """
    program: Any = find_root()
    finish = program._finish

    def finish_and_tell() -> None:
        raised = sys.exception()
        try:
            program.outputs = {name: export(each) for name, each in program.outputs.items()}
            finish()
        except Exception as failure:  # Over something that was exported.
            raised = failure
            raise
        finally:
            callback(raised is not None)
        if isinstance(raised, SystemExit) and not raised.code and not is_mocked():
            # Pulumi would take this for success, and delete all that is not registered yet.
            raise pulumi.RunError("The program called exit(), so nodeplan applied nothing.")

    program._finish = finish_and_tell


def read_all_config() -> dict[str, str]:
    """Reads every key of the stack's config, with its value."""
    return {**pulumi.runtime.get_config_env(), **config.CONFIG.get()}


def drop_overheads() -> None:
    """Switches off debug logs and source positions, and most garbage collection, for the CLI.

    At 1,000 objects, the SDK spends a third of a run on sending those to the engine.
    """
    pulumi.log.debug = lambda *_, **__: None
    resource._get_stack_trace = source_pb2.StackTrace
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def list_descendants(parent: pulumi.Resource) -> Iterator[pulumi.Resource]:
    """Lists a resource's children, and theirs."""
    for child in parent._childResources:
        if not isinstance(child, _StandIn):
            yield child
            yield from list_descendants(child)


async def is_being_created(source: pulumi.Resource) -> bool:
    """Whether a preview creates the resource, whose outputs are then at best a sample."""
    return isinstance(source, pulumi.CustomResource) and not await source.id.is_known()


def find_loop(made: pulumi.Resource) -> asyncio.AbstractEventLoop | None:
    """Finds the event loop that a resource was constructed in. Each program has its own."""
    urn = vars(made).get("urn")
    return urn._data.get_loop() if urn is not None and not isinstance(made, _NAMED_ONLY) else None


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


def _ask_engine(method: str, request: object) -> Any:
    """Calls the engine. One that is ending, over a failure of its own, gives no traceback."""
    try:
        return getattr(settings.get_monitor(), method)(request)
    except grpc.RpcError as failure:
        if failure.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            raise pulumi.RunError("Resource monitor has terminated, shutting down") from None
        raise


def _invoke(function: str, **arguments: str) -> Any:
    """Calls one of the engine's functions. Pulumi's own `invoke` would drop `__inputs`."""
    request = resource_pb2.ResourceInvokeRequest(
        tok=f"pulumi:pulumi:{function}", args=json_format.ParseDict(arguments, struct_pb2.Struct())
    )
    return getattr(_ask_engine("Invoke", request), "return").fields


async def _fetch_resource(urn: str) -> Any:
    return await asyncio.to_thread(_invoke, "getResource", urn=urn)


async def has_run_before() -> bool:
    """Whether the stack has a state. Engine 3.125 crashes when asked for one that it lacks.

    Asking leaves the engine's built-in provider in the state, and a preview knows the ID of a
    provider only if it is there. An update always knows it, and has saved the state by now.
    """
    where = f"{pulumi.get_stack()}::{pulumi.get_project()}"
    urn = f"urn:pulumi:{where}::pulumi:providers:pulumi::default"
    return (await _fetch_resource(urn))["id"].string_value not in ("", ENGINE_UNKNOWN)


async def find_id_in_this_run(urn: str) -> str | None:
    """Finds the ID of a resource that this run has registered, by whatever means; else None."""
    with suppress(grpc.RpcError):
        found = await _fetch_resource(urn)
        return str(found["id"].string_value) if "id" in found else None
    return None


async def read_provider_settings(provider: pulumi.ProviderResource) -> dict[str, Any]:
    """Reads a provider's settings, with UNKNOWN for what has no value yet.

    A preview's Outputs say that of unset ones too.
    """
    urn = await provider.urn.future()
    assert urn is not None
    if is_mocked():
        monitor: Any = settings.get_monitor()
        return dict(reveal(monitor.resources[urn].state))
    state = json_format.MessageToDict((await _fetch_resource(urn))["state"])
    return {key: UNKNOWN if it == ENGINE_UNKNOWN else it for key, it in reveal(state).items()}


def qualify_stack() -> str:
    """Gives the name by which the backend knows this stack."""
    parts = pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack()
    return parts[-1] if parts[0] == NO_ORGANIZATION else "/".join(parts)


async def read_own_state() -> State:
    """Reads the stack's Kubernetes resources, as the engine last saved them."""
    found = (await asyncio.to_thread(_read_stack, qualify_stack()))["outputs"].struct_value.fields
    resources = []
    for urn, entry in found.items():
        token, outputs = (entry.struct_value.fields[each] for each in ("type", "outputs"))
        if "kubernetes" in token.string_value:
            converted = _convert_outputs(token.string_value, outputs)
            resources.append({"urn": urn, "type": token.string_value, "outputs": converted})
    return State.of(resources)


def _read_stack(name: str) -> Any:
    """Reads a stack's resources, with retries: a file backend fails during a checkpoint."""

    def read() -> Any:
        try:
            return _invoke("readStackResourceOutputs", stackName=name)
        except grpc.RpcError as failure:
            return failure

    def choose_pause(answer: object, tries: int) -> float | None:
        return 0.05 * 2 ** (tries - 1) if isinstance(answer, grpc.RpcError) and tries < 7 else None

    if isinstance(answer := retry(read(), read, choose_pause), grpc.RpcError):
        fix = "Check the backend, and run the command again."
        raise NodeplanError(STATE_UNREADABLE(answer.details(), fix))
    return answer


def _convert_outputs(token: str, outputs: struct_pb2.Value) -> Any:
    """Converts what `State` reads of the outputs. All of each live copy would triple the cost."""
    fields = outputs.struct_value.fields
    if "__inputs" not in fields or token == HELM_RELEASE:
        return json_format.MessageToDict(outputs)
    metadata = fields["metadata"].struct_value.fields
    if "value" in metadata:  # It is a secret, which wraps the map.
        metadata = metadata["value"].struct_value.fields
    uid = metadata["uid"].string_value if "uid" in metadata else None
    return {"__inputs": json_format.MessageToDict(fields["__inputs"]), "metadata": {"uid": uid}}


def make_output(
    value: Awaitable[T], dependencies: set[pulumi.Resource] | None = None
) -> pulumi.Output[T]:
    """Makes an Output that is unknown if the value turns out to be UNKNOWN."""
    future = asyncio.ensure_future(value)

    async def known_value() -> Any:
        return None if await future is UNKNOWN else await future

    async def is_known() -> bool:
        return await future is not UNKNOWN

    # As tasks, so that neither is left unawaited if the program fails.
    parts = asyncio.ensure_future(known_value()), asyncio.ensure_future(is_known())
    return pulumi.Output(dependencies or set(), *parts)


async def make_awaitable(value: T) -> T:
    return value
