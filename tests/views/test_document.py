import json
import math
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.manifest import UNKNOWN, assoc, leaves, peek
from nodeplan.plan.document import diagnostic_json, from_json, to_json
from nodeplan_cli.views.plain import json_text
from tests.support.plans import SCHEMA, checked
from tests.views.samples import FAILED, MIXED, PLANS, REVIEW, change, field, plan


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_survives_json(name):
    assert from_json(checked(json.loads(json_text(to_json(PLANS[name]))))) == PLANS[name]


def test_json_matches_its_snapshot(snapshot):
    assert json_text(to_json(REVIEW)) == snapshot


def test_the_schema_names_every_key_that_is_printed():
    def closed(node):
        if not isinstance(node, dict):
            return node
        extra = {"additionalProperties": False} if "properties" in node else {}
        return {**{key: closed(value) for key, value in node.items()}, **extra}

    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for sample in PLANS.values():
        jsonschema.validate(to_json(sample), closed(SCHEMA))


def test_the_schema_refuses_a_wrong_plan():
    with pytest.raises(jsonschema.ValidationError):
        checked(assoc(to_json(REVIEW), "pools[0].impact", "explode"))


def test_whole_numbers_print_without_a_fraction():
    assert ".0" not in json_text(to_json(REVIEW)).replace('"1.1"', "")


def test_values_that_json_lacks_become_text():
    odd = plan(changes=[change("update", "K", "n", field("a", math.inf, {"b": [UNKNOWN, 0.5]}))])
    printed = json.loads(json_text(to_json(odd)))["changes"][0]["fields"][0]
    assert (printed["before"], printed["after"]) == ("inf", {"b": ["(known after apply)", 0.5]})


def test_a_diagnostic_prints_as_it_does_in_a_plan():
    assert diagnostic_json(FAILED.diagnostics[1]) == to_json(FAILED)["diagnostics"][1]


def test_a_later_minor_version_may_add_keys_anywhere():
    document = {**to_json(MIXED), "format_version": "1.7", "cost": 3}
    for path in ("changes[3].fields[0]", "changes[0]", "pools[0].autoscale", "capacity.after"):
        peek(document, path)["cost"] = 3
    assert from_json(checked(document)) == MIXED


def test_a_newer_major_version_is_refused_by_name():
    with pytest.raises(NodeplanError, match=r"Its format is 2\.0"):
        from_json({"format_version": "2.0"})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "The document should be an object"),
        ({"kind": "Pod"}, "format_version should be text"),
        ({"format_version": "one"}, "format_version should be a version"),
        ({"format_version": "1.0", "diagnostics": []}, "stack should be present"),
        ({"format_version": "1.0", "stack": "dev"}, "changes should be present"),
        (assoc(to_json(REVIEW), "pools[1].after.nodes", "3"), "pools[1].after.nodes should be a"),
        (assoc(to_json(REVIEW), "pools[1].after.vcpus", math.nan), "vcpus should be a number"),
        (assoc(to_json(REVIEW), "changes[0].action", "melt"), "changes[0].action should be one"),
    ],
)
def test_what_is_not_a_plan_is_refused_with_the_place(document, message):
    with pytest.raises(NodeplanError) as raised:
        from_json(document)
    assert message in str(raised.value)


@given(
    steps=st.sampled_from([steps for steps, _ in leaves(to_json(REVIEW))]),
    depth=st.integers(1, 5),
    value=st.sampled_from([None, True, 1, 1.5, "x", [], [1], {}, {"a": 1}]),
)
def test_a_damaged_plan_is_read_or_refused_but_never_crashes(steps, depth, value):
    try:
        read = from_json(assoc(to_json(REVIEW), steps[:depth], value))
    except NodeplanError as refusal:
        assert refusal.diagnostics[0].code == "not-a-plan"
    else:
        assert from_json(checked(to_json(read))) == read


def test_the_reference_names_every_key_and_choice_of_the_schema():
    def names(node):
        if isinstance(node, dict):
            yield from (*node.get("properties", ()), *node.get("enum", ()))
            for child in node.values():
                yield from names(child)

    page = (Path(__file__).parents[2] / "docs/reference/plan-json.md").read_text("utf-8")
    assert {name for name in names(SCHEMA) if f"`{name}`" not in page} == set()
