"""Arguments and annotations that no type checker stopped: each gets a message or its meaning."""

import pulumi
import pytest

from nodeplan import gcp, sidero
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest
from nodeplan.testing import UNKNOWN, declare, plan_between

TEMPLATE = "projects/p/regions/us-central1/nodeTemplates/t"


def group(**args):
    return gcp.ComputeNodeGroup("a", zone="us-central1-a", template=TEMPLATE, size=2, **args)


def find_errors(**args):
    return [(each.code, each.field) for each in declare(lambda: group(**args)).errors]


@pytest.mark.parametrize(
    ("args", "field"),
    [
        ({"labels": {1: "a"}}, "labels"),
        ({"labels": {None: 2}}, "labels"),
        ({"maintenance_window": {None: 1}}, "maintenance_window"),
        ({"extra": {1: 2}}, "extra"),
        ({"extra": {"spec.ports": [{80: "http"}]}}, 'extra["spec.ports"][0]'),
    ],
)
def test_a_key_must_be_text(args, field):
    assert find_errors(**args) == [("wrong-type", field)]


@pytest.mark.parametrize("path", ["[0]", "metadata[0]", "metadata.name.x", "metadata.namespace[0]"])
def test_extra_cannot_break_an_objects_identity(path):
    assert find_errors(extra={path: 1}) == [("invalid-value", "extra")]


def test_extra_cannot_set_a_status():
    assert find_errors(extra={"status.ready": True}) == [("invalid-value", "extra")]


def test_a_slip_in_a_stated_size_is_named():
    size = {marks.NODE_SIZE: '{"vcpus": 8, "memory": 32}'}
    [problem] = declare(lambda: group(annotations=size)).diagnostics
    assert (problem.code, problem.fix) == ("unknown-measure", "Did you mean memory_gib?")


def test_extra_must_say_which_fields_it_sets():
    assert find_errors(extra=UNKNOWN) == [("wrong-type", "extra")]


def test_an_api_version_must_be_known_and_may_be_a_secret():
    def declare_class(version):
        return declare(lambda: sidero.ServerClass("a", api_version=version()))

    [problem] = declare_class(lambda: UNKNOWN).errors
    assert (problem.code, problem.field) == ("wrong-type", "api_version")
    assert not declare_class(lambda: pulumi.Output.secret("metal.sidero.dev/v1alpha2")).errors


def test_extra_may_be_a_secret_as_a_whole():
    plan = plan_between(None, lambda: group(extra=pulumi.Output.secret({"spec.x": "canary-1"})))
    [field] = [each for each in plan.changes[0].fields if each.path == "spec.x"]
    assert field.sensitive and not plan.failed and "canary-1" not in repr(plan)


@pytest.mark.parametrize("vcpus", ["NaN", "1e999", "-8", "true"])
def test_a_size_in_an_annotation_is_an_amount(vcpus):
    size = {marks.NODE_SIZE: f'{{"vcpus": {vcpus}}}'}
    assert [code for code, _ in find_errors(annotations=size)] == ["invalid-value"]


@pytest.mark.parametrize("text", ["spec.a, spec.b,", "spec.a,\nspec.b\n", '["spec.a", "spec.b"]'])
def test_a_list_of_paths_is_read_as_people_type_it(text):
    manifest = Manifest.new("a/v1", "A", None, "a").annotated({marks.EXTRA_FIELDS: text})
    assert marks.read_paths(manifest, marks.EXTRA_FIELDS) == [("spec", "a"), ("spec", "b")]


def test_a_list_of_other_things_names_no_field_of_the_spec():
    manifest = Manifest.new("a/v1", "A", None, "a").annotated({marks.EXTRA_FIELDS: "[1]"})
    assert marks.read_paths(manifest, marks.EXTRA_FIELDS) == [("1",)]


@pytest.mark.parametrize("notes", [UNKNOWN, "text"])
def test_annotations_that_are_no_map_are_left_for_the_checks(notes):
    manifest = Manifest.new("a/v1", "A", None, "a").set("metadata.annotations", notes)
    assert manifest.annotated({marks.OWNER: "p/s"}) == manifest
