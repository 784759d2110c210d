"""What is declared and checked alike in both API groups."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan.files import declarable
from nodeplan.kinds.deployments.layout import resolve_pace
from nodeplan.kinds.deployments.quantities import parse_quantity, parse_size, respell_quantity
from nodeplan.kinds.machines import Pace
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.manifest import UNKNOWN, Unreadable, leaves
from nodeplan.model.manifest import assoc as with_value
from tests.gardener.fleets import CAPI, GARDENER, both, built, codes, edited, pace

RANGE = ("metadata", "annotations", marks.AUTOSCALE)


@both
def test_the_everyday_deployment_selects_its_own_machines_and_surges(family):
    spec = built(family.deployment()).get("spec")
    assert family.codes() == []
    assert spec["replicas"] == 6
    assert spec["selector"]["matchLabels"] == spec["template"]["metadata"]["labels"]
    assert list(spec["selector"]["matchLabels"].values()) == ["web"]
    assert spec["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}


@both
def test_a_given_selector_labels_the_template(family):
    args = {"selector": {"match_labels": {"a": "1"}}, "template_metadata": {"labels": {"b": "2"}}}
    labels = built(family.deployment(**args)).get("spec.template.metadata.labels")
    assert labels == {"a": "1", "b": "2"}


@both
def test_long_names_that_differ_at_the_end_get_valid_selectors_of_their_own(family):
    twins = [family.deployment("a" * 80 + end) for end in "xy"]
    assert codes(family.machine_class(), *twins) == []


@both
def test_an_autoscaled_pool_starts_at_its_minimum_and_records_its_range(family):
    manifest = built(family.deployment(size={"min": 2, "max": 20}))
    assert (manifest.get("spec.replicas"), manifest.get(RANGE)) == (2, "2-20")


@both
@pytest.mark.parametrize(("written", "kept"), [(None, 2), (7, 7)])
def test_an_autoscaled_manifest_is_seeded_only_where_it_has_no_count(family, written, kept):
    manifest = edited(built(family.deployment()), {RANGE: "2-20", "spec.replicas": written})
    tidied, notes = declarable(manifest)
    assert (tidied.get("spec.replicas"), notes) == (kept, [])


@both
@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({"size": -1}, "invalid-value"),
        ({"size": {"min": 5, "max": 2}}, "deployment-autoscale-range"),
        ({"size": {"min": 5}}, "missing-field"),
        ({"strategy": pace("lots", 0)}, "deployment-invalid-pace"),
        ({"strategy": pace(1, -1)}, "deployment-invalid-pace"),
        ({"strategy": pace(0, "0%")}, "deployment-no-pace"),
        ({"selector": {}}, "deployment-empty-selector"),
        (
            {"selector": {"match_expressions": [{"key": "a", "operator": "Exists"}]}},
            "deployment-selector-mismatch",
        ),
        (
            {"selector": {"match_labels": {"a": "1"}}, "template_metadata": {"labels": {"a": "2"}}},
            "deployment-selector-mismatch",
        ),
        (
            {"selector": {"match_expressions": [{"key": "a", "operator": "NotIn"}]}},
            "invalid-selector",
        ),
        ({"template_metadata": {"labels": {"a": "not valid"}}}, "invalid-label"),
        ({"template_metadata": {"annotations": {"not valid": "a"}}}, "invalid-label"),
        ({"machine_class": "lrage"}, "deployment-class-undeclared"),
    ],
)
def test_a_faulty_deployment_gets_one_diagnostic(family, args, code):
    assert family.codes(**args) == [code]


@both
@pytest.mark.parametrize("text", ["2", "2..20", "20-2", "-1-4", "", "0-9999999999"])
def test_a_malformed_range_in_a_manifest_is_refused(family, text):
    assert family.edited_codes({RANGE: text}) == ["deployment-autoscale-range"]


@both
def test_selectors_overlap_only_within_a_namespace(family):
    shared = {"selector": {"match_labels": {"tier": "app"}}}
    web = [family.machine_class(), family.deployment(**shared)]
    assert codes(*web, family.deployment("api", **shared)) == ["deployment-selector-overlap"] * 2
    elsewhere = family.machine_class(namespace="b"), family.deployment(namespace="b", **shared)
    assert codes(*web, *elsewhere) == []


@pytest.mark.parametrize(("family", "other"), [(GARDENER, CAPI), (CAPI, GARDENER)])
def test_a_class_of_the_other_group_is_refused(family, other):
    assert family.codes(machine_class=built(other.machine_class()).key) == [
        "deployment-wrong-class"
    ]


@both
def test_any_argument_may_be_unknown(family):
    full = family.deployment(
        size={"min": 1, "max": 3},
        selector={"match_labels": {"a": "1"}},
        template_metadata={"labels": {"b": "2"}},
        strategy={"type": "RollingUpdate", **pace(1, 0)},
    )
    for declaration in (full, family.machine_class()):
        paths = {
            steps[:n] for steps, _ in leaves(declaration.args) for n in range(1, len(steps) + 1)
        }
        for path in paths - {("namespace",)}:
            args = with_value(declaration.args, path, UNKNOWN)
            if declaration is full:
                assert family.codes(**args) == ["unchecked"], path
            else:
                assert codes(family.machine_class(**args)) == ["unchecked"], path


@both
@pytest.mark.parametrize("junk", ["x y", [1]])
def test_a_field_of_the_wrong_type_is_reported_and_crashes_nothing(family, junk):
    kind, manifest = family.kinds[1], built(family.deployment())
    fields = [steps for steps, _ in leaves(manifest.body) if steps[0] == "spec"]
    for path in {steps[:n] for steps in fields for n in range(1, len(steps) + 1)}:
        assert family.edited_codes({path: junk}), path
        with suppress(Unreadable):
            kind.to_args(Unit(kind, (manifest.set(path, junk),)))


@both
def test_a_rotated_name_fits_and_keeps_long_names_apart(family):
    kind = family.kinds[0]
    units = [Unit(kind, (built(family.machine_class(n)),)) for n in ("a" * 80 + "x", "b" * 253)]
    names = [kind.renamed(unit, "1a2b3").key.name for unit in units]
    assert names == ["a" * 80 + "x-1a2b3", "b" * 247 + "-1a2b3"]


@both
def test_memory_without_a_unit_is_questioned(family):
    assert codes(family.machine_class(memory=32)) == ["machine-class-memory-unit"]


@pytest.mark.parametrize(
    ("surge", "unavailable", "replicas", "expected"),
    [
        ("25%", "25%", 10, (3, 2)),
        ("25%", "25%", 4, (1, 1)),
        (0, "10%", 6, (0, 1)),
        (0, 0, 6, (0, 1)),
        (1, 9, 6, (1, 6)),
        (None, None, 6, (1, 0)),
    ],
)
def test_surge_rounds_up_and_unavailability_down(surge, unavailable, replicas, expected):
    assert resolve_pace({"maxSurge": surge, "maxUnavailable": unavailable}, replicas) == Pace(
        *expected
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [("8192Mi", "8Gi"), (2, "2"), ("0.5", "500m"), ("1e3", "1000"), ("1E", "1000000T"), (0, "0")],
)
def test_equal_quantities_have_one_spelling(text, expected):
    assert respell_quantity(text) == expected


@settings(max_examples=60)
@given(st.decimals(0, 10**6, places=3), st.sampled_from(["", "m", "k", "Ki", "Gi", "G", "e2"]))
def test_respelling_keeps_the_amount(number, unit):
    assert (
        parse_quantity(respell_quantity(f"{number}{unit}"))
        == parse_quantity(f"{number}{unit}")
        is not None
    )


def test_a_size_counts_each_gpu_once_and_leaves_out_what_is_not_stated():
    capacity = {"cpu": "7500m", "memory": "1536Mi", "gpu": 2, "nvidia.com/gpu": "2"}
    assert parse_size(capacity) == {"vcpus": 7.5, "memory_gib": 1.5, "gpus": 2}
    assert parse_size({"cpu": 4}) == {"vcpus": 4}
    assert parse_size({"memory": "8Gi"}) is None
