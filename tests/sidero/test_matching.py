import json

import pytest
import yaml

from nodeplan.model.manifest import UNKNOWN, Manifest
from tests.sidero.racks import (
    CURRENT,
    FIRST,
    LEGACY,
    manifest,
    members,
    reasons,
    recorded,
    server,
)
from tests.support.shared import shared


def hardware(maker, cpus, cores, memory=None, disks=()):
    compute = {"totalCoreCount": cores, "processors": [{"manufacturer": cpu} for cpu in cpus]}
    found = {"system": {"manufacturer": maker}, "compute": compute}
    if memory:
        found["memory"] = {"totalSize": memory}
        found["storage"] = {"devices": [{"type": disk} for disk in disks]}
    return found


RACK = [
    server(
        "a",
        {"zone": "east", "tier": "gold"},
        hardware=hardware("Dell", ["Intel", "Intel"], 16, "64 GB", ["HDD", "NVMe"]),
    ),
    server(
        "b",
        {"zone": "west", "tier": "gold"},
        hardware=hardware("Dell", ["AMD"], 32, "128 GB", ["NVMe"]),
    ),
    server("c", {"zone": "east"}, hardware=hardware("HPE", ["Intel"], 8)),
    server("d"),
]
XEON = {"manufacturer": "Intel", "version": "Xeon"}
EPYC = {"manufacturer": "AMD", "version": "EPYC"}


def older_rack(version):
    return [
        recorded(version, "a", {"zone": "east"}, XEON, {"manufacturer": "Dell"}),
        recorded(version, "b", {"zone": "west"}, EPYC, {"manufacturer": "Dell"}),
        recorded(version, "c", {"zone": "east"}, XEON, {"manufacturer": "HPE", "family": "DL"}),
        recorded(version, "d"),
        recorded(version, "e", system={}),
    ]


def selecting(operator, *values, key="tier"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def test_every_class_has_the_members_that_sidero_computed():
    cases = json.loads(shared("cases/server-matching.json").read_text())
    servers = [Manifest(body) for body in cases["servers"]]
    found = {c["metadata"]["name"]: members(Manifest(c), servers) for c in cases["classes"]}
    assert len(found) == 200
    assert found == cases["members"]


@pytest.mark.parametrize(
    ("qualifiers", "expected"),
    [
        ("", "abcd"),
        ("hardware: [], labelSelectors: []", "abcd"),
        ("hardware: [{}]", "abc"),
        ("hardware: [{memory: {}}]", "abc"),
        ("hardware: [{compute: {totalCoreCount: 0}}]", "abc"),
        ("hardware: [{memory: {modules: []}}]", "ab"),
        ("hardware: [{compute: {totalCoreCount: 16}}]", "a"),
        ("hardware: [{compute: {processors: [{}, {}]}}]", "a"),
        ("hardware: [{system: {manufacturer: dell}}]", ""),
        ("hardware: [{memory: {totalSize: 64GB}}]", ""),
        ("hardware: [{storage: {devices: [{type: NVMe}]}}]", "b"),
        ("hardware: [{storage: {devices: [{}, {type: NVMe}]}}]", "a"),
        (
            "hardware: [{system: {manufacturer: Dell},"
            " compute: {processors: [{manufacturer: Intel}]}}]",
            "a",
        ),
        (
            "hardware: [{system: {manufacturer: HPE}}, {memory: {totalSize: 128 GB}}],"
            " labelSelectors: [{zone: east}]",
            "c",
        ),
        ("labelSelectors: [{zone: east, tier: gold}]", "abc"),
        ("labelSelectors: [{}]", ""),
        ('labelSelectors: [{tier: ""}]', ""),
        ("labelSelectors: [{}, {zone: west}]", "b"),
    ],
)
def test_qualifiers_on_the_current_dialect(qualifiers, expected):
    found = members(manifest(qualifiers=yaml.safe_load(f"{{{qualifiers}}}")), RACK)
    assert found == list(expected)


@pytest.mark.parametrize(
    ("qualifiers", "first", "legacy", "current"),
    [
        ("cpu: [{manufacturer: Intel}], systemInformation: [{manufacturer: Dell}]", "", "a", "abc"),
        (
            "cpu: [{manufacturer: Intel, version: Xeon}],"
            " systemInformation: [{manufacturer: Dell}]",
            "a",
            "a",
            "abc",
        ),
        ("cpu: [{version: Xeon}, {manufacturer: AMD, version: EPYC}]", "b", "abc", "abc"),
        ("systemInformation: [{manufacturer: HPE}]", "", "c", "c"),
        ("systemInformation: [{}]", "e", "abce", "abce"),
        ("labelSelectors: [{zone: west, rack: r1}]", "b", "b", "b"),
    ],
)
def test_the_cluster_decides_what_a_v1alpha1_class_means(qualifiers, first, legacy, current):
    spec = {"qualifiers": yaml.safe_load(f"{{{qualifiers}}}")}
    assert members(manifest(FIRST, **spec), older_rack(FIRST)) == list(first)
    assert members(manifest(LEGACY, **spec), older_rack(LEGACY)) == list(legacy)
    assert members(manifest(LEGACY, **spec), older_rack(CURRENT)) == list(current)


def test_servers_read_as_v1alpha1_are_converted_for_a_v1alpha2_class():
    entry = {"compute": {"processors": [{"productName": "EPYC"}]}}
    assert members(manifest(qualifiers={"hardware": [entry]}), older_rack(LEGACY)) == ["b"]


def test_a_class_read_as_v1alpha1_keeps_the_tests_that_it_cannot_show():
    whole = {"spec": {"qualifiers": {"hardware": [{"memory": {"totalSize": "64 GB"}}]}}}
    read = manifest(LEGACY).annotated({"cluster.x-k8s.io/conversion-data": json.dumps(whole)})
    assert members(read, RACK) == ["a"]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({}, "abcd"),
        ({"matchLabels": {"zone": "east", "tier": "gold"}}, "a"),
        (selecting("In", "gold", "silver"), "ab"),
        (selecting("NotIn", "gold"), "cd"),
        (selecting("Exists"), "ab"),
        (selecting("DoesNotExist") | {"matchLabels": {"zone": "east"}}, "c"),
    ],
)
def test_selectors(selector, expected):
    assert members(manifest(selector=selector), RACK) == list(expected)


@pytest.mark.parametrize("version", [CURRENT, LEGACY])
def test_only_accepted_uncordoned_servers_are_members(version):
    rack = [
        server("new", version=version, accepted=False),
        server("cordoned", version=version, cordoned=True, in_use=True),
        server("busy", version=version, in_use=True),
    ]
    assert reasons(manifest(version), rack) == {
        "busy": None,
        "cordoned": "cordoned",
        "new": "not accepted",
    }


def test_an_invalid_selector_leaves_the_old_lists_in_force():
    broken = manifest(selector=selecting("In"))
    assert reasons(broken, RACK) is None
    listed = broken.set("status", {"serversAvailable": ["b"], "serversInUse": ["d", "gone"]})
    assert members(listed, RACK) == ["b", "d"]
    assert "selector is invalid" in reasons(listed, RACK)["a"]


def test_nothing_is_claimed_without_the_servers_or_the_tests():
    assert reasons(manifest(), []) is None
    assert reasons(manifest(selector={"matchLabels": {"zone": UNKNOWN}}), RACK) is None


def test_each_server_is_told_the_first_test_that_it_fails():
    entries = [{"memory": {"totalSize": "64 GB"}}, {"compute": {"processors": [{}, {}]}}]
    found = reasons(
        manifest(selector=selecting("Exists", key="zone"), qualifiers={"hardware": entries}), RACK
    )
    second = "hardware[1]: the server has no compute.processors[1]"
    assert found == {
        "a": None,
        "b": f'hardware[0]: memory.totalSize is "128 GB", and must be "64 GB"; {second}',
        "c": f'hardware[0]: memory.totalSize is not recorded, and must be "64 GB"; {second}',
        "d": "selector: needs zone",
    }


@pytest.mark.parametrize(
    ("version", "spec", "name", "why"),
    [
        (
            CURRENT,
            {"selector": {"matchLabels": {"zone": "west"}}},
            "a",
            "selector: needs zone=west",
        ),
        (
            CURRENT,
            {"selector": selecting("NotIn", "east", "north", key="zone")},
            "a",
            "selector: needs zone notin (east,north)",
        ),
        (
            CURRENT,
            {"qualifiers": {"labelSelectors": [{"zone": "west"}, {"tier": "gold"}]}},
            "a",
            "labelSelectors: needs zone=west or tier=gold",
        ),
        (
            CURRENT,
            {"qualifiers": {"hardware": [{}]}},
            "d",
            "hardware[0]: the server has no hardware",
        ),
        (LEGACY, {"qualifiers": {"cpu": [XEON]}}, "d", "cpu[0]: the server has no cpu"),
        (
            LEGACY,
            {"qualifiers": {"cpu": [XEON]}},
            "b",
            'cpu[0]: manufacturer is "AMD", and must be "Intel"',
        ),
        (
            FIRST,
            {"qualifiers": {"systemInformation": [{"manufacturer": "HPE"}]}},
            "c",
            'systemInformation[0]: family is "DL", and must be ""',
        ),
    ],
)
def test_reasons_use_the_words_of_the_dialect(version, spec, name, why):
    assert reasons(manifest(version, **spec), older_rack(version))[name] == why


def test_a_label_with_no_value_is_not_sent_and_so_tests_nothing():
    assert members(manifest(selector={"matchLabels": {"tier": None}}), RACK) == [*"abcd"]
    either = {"labelSelectors": [{"tier": None}, {"zone": "west"}]}
    assert members(manifest(qualifiers=either), RACK) == ["b"]
