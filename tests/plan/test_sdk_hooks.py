"""What nodeplan relies on in Pulumi's SDK beyond its documented surface, hook by hook."""

import asyncio
import gc
import tomllib
from importlib.metadata import version

import pulumi
import pytest
from packaging.specifiers import SpecifierSet
from pulumi.runtime import resource, rpc, settings, stack

from nodeplan.runtime import other_resources, sdk
from nodeplan.runtime.collection import collect
from nodeplan.runtime.run import Run
from nodeplan.stack.state import ENGINE_UNKNOWN
from tests.plan.test_policy import pools
from tests.support.shared import REPOSITORY


def run(program, values=None):
    collected = collect(program, project="p", stack_name="s", config=values or {})
    if collected.failure:
        raise collected.failure


def component(name, **options):
    return pulumi.ComponentResource(
        "test:index:Thing", name, None, pulumi.ResourceOptions(**options)
    )


def test_the_message_names_the_range_that_the_package_asks_for():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert f"pulumi{sdk.SUPPORTED}" in project["dependencies"]
    assert version("pulumi") in SpecifierSet(sdk.SUPPORTED)


def test_a_missing_hook_is_named_with_the_supported_versions(monkeypatch):
    monkeypatch.delattr(resource, "_get_stack_trace")
    monkeypatch.setattr(stack.Stack, "_finish", lambda self: None)
    with pytest.raises(pulumi.RunError) as refusal:
        sdk.check_hooks()
    for part in (
        "unsupported-sdk",
        "resource._get_stack_trace",
        "Stack._outputs_registered",
        sdk.SUPPORTED,
    ):
        assert part in str(refusal.value)


def test_stack_finish_and_outputs_registered_mark_the_end_of_the_top_level():
    seen = []

    def program():
        sdk.call_at_program_end(lambda raised: seen.append((raised, sdk.has_program_ended())), str)
        seen.append(sdk.has_program_ended())

    run(program)
    assert seen == [False, (False, True)]


def test_settings_outputs_awaits_an_output_that_nothing_uses_before_wait_for_shutdown(monkeypatch):
    seen = []

    async def late():
        await asyncio.sleep(0.05)
        seen.append("output")

    def program():
        sdk.make_output(late())
        settings.get_monitor().SignalAndWaitForShutdown = lambda _: seen.append("shutdown")

    run(program)
    assert seen == ["output", "shutdown"]


def test_resource_child_resources_and_protect_follow_the_options():
    def program():
        parent = component("parent", protect=True)
        child = component("child", parent=parent)
        assert list(sdk.list_descendants(parent)) == [child]
        assert sdk.is_protected(child) and not sdk.is_protected(component("other"))

    run(program)


def test_output_data_finds_what_was_made_before_the_import():
    def program():
        made = component("early")
        assert list(other_resources._find_made_earlier(sdk.find_root())) == [made]

    run(program)
    run(program)


def test_a_resource_that_nothing_refers_to_is_still_seen():
    def program():
        seen = other_resources.watch_constructions()
        pulumi.runtime.sync_await._sync_await(component("gone").urn.future())
        gc.collect()
        assert [each.pulumi_resource_name for each in seen] == ["gone"]

    run(program)


def test_config_and_get_config_env_show_all_config(monkeypatch):
    monkeypatch.setenv("PULUMI_CONFIG", '{"p:a": "1"}')

    def program():
        assert sdk.is_mocked() and sdk.read_all_config() == {"p:a": "1", "p:b": "2"}

    run(program, {"p:b": "2"})


def test_rpc_unknown_is_the_engines_sentinel_and_get_stack_trace_takes_no_argument():
    assert rpc.UNKNOWN == ENGINE_UNKNOWN
    assert type(resource._get_stack_trace()).__name__ == "StackTrace"


class Unexportable:
    @property
    def __dict__(self):
        raise ZeroDivisionError


@pytest.mark.parametrize(
    "value", [lambda: pulumi.Output.from_input(1).apply(lambda n: n / 0), Unexportable]
)
def test_an_export_that_raises_ends_the_run(value):
    def program():
        Run.current()
        pulumi.export("broken", value())

    with pytest.raises(ZeroDivisionError):
        run(program)


def test_a_pool_that_is_declared_inside_an_apply_ends_the_run():
    def program():
        Run.current()
        late = sdk.make_output(asyncio.sleep(0.01))
        pulumi.export("late", late.apply(lambda _: pools(a=1)()))

    with pytest.raises(Exception, match="declared-late"):
        run(program)
