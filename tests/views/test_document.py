import json
import math
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.manifest import UNKNOWN, assoc, leaves, peek
from nodeplan.model.plan import CAUSES, FORMAT_VERSION, Cause
from nodeplan.plan.document import from_json, to_json
from nodeplan.report.plain import dump_json
from tests.support.plans import SCHEMA, check_schema
from tests.views.samples import MIXED, PLANS, REVIEW, change, field, plan


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_survives_json(name):
    assert from_json(check_schema(json.loads(dump_json(to_json(PLANS[name]))))) == PLANS[name]


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("releases/*/plan.json")))
def test_every_key_of_a_released_format_is_still_read_and_printed(path):
    stored = json.loads(path.read_text("utf-8"))
    printed = check_schema(to_json(from_json(check_schema(stored))))
    for steps, value in leaves(stored):
        if steps[0] not in ("saved", "format_version"):
            assert peek(printed, steps) == value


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
        check_schema(assoc(to_json(REVIEW), "pools[0].impact", "explode"))


def test_whole_numbers_print_without_a_fraction():
    assert ".0" not in dump_json(to_json(REVIEW)).replace(FORMAT_VERSION, "")


def test_values_that_json_lacks_become_text():
    odd = plan(changes=[change("update", "K", "n", field("a", math.inf, {"b": [UNKNOWN, 0.5]}))])
    printed = json.loads(dump_json(to_json(odd)))["changes"][0]["fields"][0]
    assert (printed["before"], printed["after"]) == ("inf", {"b": ["(known after apply)", 0.5]})


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_an_older_format_gets_its_causes_from_its_words(version):
    causes = [Cause(code, "a-1" if "{" in words else None) for code, words in CAUSES.items()][:9]
    today = plan(changes=[change("update", "K", "n", cause=cause) for cause in (*causes, None)])
    older = {**to_json(today), "format_version": version}
    for each in older["changes"]:
        del each["cause"]
    assert from_json(older) == today


def test_a_later_minor_version_may_add_keys_anywhere():
    document = {**to_json(MIXED), "format_version": "1.7", "cost": 3}
    for path in ("changes[3].fields[0]", "changes[0]", "pools[0]", "capacity.after"):
        peek(document, path)["cost"] = 3
    assert from_json(check_schema(document)) == MIXED


def test_a_newer_major_version_is_refused_by_name():
    with pytest.raises(NodeplanError, match=r"Its format is 2\.0"):
        from_json({"format_version": "2.0"})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "Expected `object`, got `array`"),
        ({"kind": "Pod"}, "missing required field `format_version`"),
        ({"format_version": "one"}, "format_version should be a version"),
        ({"format_version": "1.0", "diagnostics": []}, "missing required field `stack`"),
        ({"format_version": "1.0", "stack": "dev"}, "missing required field `changes`"),
        (
            assoc(to_json(REVIEW), "pools[1].after.nodes", "3"),
            "got `str` - at `$.pools[1].after.nodes`",
        ),
        (assoc(to_json(REVIEW), "pools[1].after.vcpus", math.nan), "not JSON compliant"),
        (assoc(to_json(REVIEW), "changes[0].action", "melt"), "'melt' - at `$.changes[0].action`"),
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
        assert from_json(check_schema(to_json(read))) == read
