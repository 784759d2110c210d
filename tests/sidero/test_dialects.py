"""A class written in Python has the same members on every dialect, or is refused."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan.files import declarable, load
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import UNKNOWN, compact
from nodeplan.model.schema import to_wire
from nodeplan.sidero.models import SystemInformation
from tests.sidero.racks import (
    CURRENT,
    FIRST,
    KIND,
    LEGACY,
    SERVED,
    declaration,
    manifest,
    members,
    reasons,
    recorded,
    verdict,
)
from tests.support.shared import shared
from tests.support.upstream import find_schema_gaps, read_crd_versions

REST = dict.fromkeys(("product_name", "version", "serial_number", "sku_number", "family"), "x")
SYSTEMS = [{"manufacturer": maker, **REST} for maker in ("Dell", "HPE")]
CPUS = [{"manufacturer": "Intel", "version": model} for model in ("Gold", "Silver")]
LABELS = [{}, {"zone": "east"}, {"zone": "west", "tier": "gold"}]
MACHINES = dict(enumerate(product(LABELS, [*CPUS, None], [*SYSTEMS, None])))
RACKS = {
    version: [
        recorded(version, f"{n:02}", labels, cpu, system and to_wire(SystemInformation, system))
        for n, (labels, cpu, system) in MACHINES.items()
    ]
    for version in SERVED
}
IN_EAST = {"key": "zone", "operator": "In", "values": ["east", "north"]}
NOT_EAST = IN_EAST | {"operator": "NotIn"}


def entry(system=None, cpu=None):
    processor = cpu and {"manufacturer": cpu["manufacturer"], "product_name": cpu.get("version")}
    return compact({"system": system, "compute": cpu and {"processors": [compact(processor)]}})


def some(items):
    return st.lists(st.sampled_from(items), min_size=1, max_size=3)


systems, cpus = [*SYSTEMS, {"manufacturer": "Dell"}], [*CPUS, {"manufacturer": "Intel"}]
pairs = [pair for pair in product([*systems, None], [*cpus, None]) if any(pair)]


def passes(machine, lists, alternatives, any_label, selector):
    """What the arguments say, read as a person would."""
    labels, cpu, system = machine

    def fits(wanted, actual):
        return wanted is None or wanted.items() <= (actual or {}).items()

    tests = [
        any(fits(each, cpu) for each in lists.get("cpu", [None])),
        any(fits(each, system) for each in lists.get("system_information", [None])),
        any(fits(s, system) and fits(c, cpu) for s, c in alternatives or [(None, None)]),
        any(fits(each, labels) for each in any_label or [None]),
        fits(selector.get("match_labels"), labels),
    ]
    for test in selector.get("match_expressions", ()):
        tests.append((labels.get("zone") in test["values"]) == (test["operator"] == "In"))
    return all(tests)


@settings(max_examples=80)
@given(
    lists=st.fixed_dictionaries(
        {}, optional={"cpu": some(cpus), "system_information": some(systems)}
    ),
    alternatives=st.none() | some(pairs),
    any_label=st.none() | some([{"zone": "east"}, {"tier": "gold"}]),
    selector=st.sampled_from(
        [
            {},
            *({"match_labels": labels} for labels in LABELS),
            *({"match_expressions": [test]} for test in (IN_EAST, NOT_EAST)),
        ]
    ),
)
def test_a_class_means_the_same_or_is_refused(lists, alternatives, any_label, selector):
    lists = {} if alternatives else lists
    hardware = alternatives and [entry(*pair) for pair in alternatives]
    qualifiers = compact({**lists, "hardware": hardware, "label_selectors": any_label})
    expected = [
        f"{n:02}"
        for n, machine in MACHINES.items()
        if passes(machine, lists, alternatives, any_label, selector)
    ]
    for version, served in SERVED.items():
        built = declaration(qualifiers=qualifiers, selector=selector).build(served)
        if built.problems:
            assert version == FIRST or (version == LEGACY and alternatives)
            assert {problem.code for problem in built.problems} == {"sidero-inexpressible"}
        else:
            assert members(built.unit.primary, RACKS[version]) == expected


@pytest.mark.parametrize("version", SERVED)
@pytest.mark.parametrize(
    "qualifiers",
    [
        {"cpu": CPUS, "system_information": SYSTEMS[:1]},
        {"hardware": [entry(SYSTEMS[0], cpu) for cpu in CPUS]},
    ],
)
def test_what_every_dialect_can_say_is_refused_by_none(version, qualifiers):
    built = declaration(qualifiers=qualifiers, match_labels={"zone": "east"}).build(SERVED[version])
    assert (built.problems, built.unit.primary.api_version) == ((), version)
    assert members(built.unit.primary, RACKS[version]) == ["09", "12"]


@pytest.mark.parametrize(
    ("cluster", "args", "field"),
    [
        (CURRENT, {"qualifiers": {"cpu": CPUS, "hardware": [{}]}}, "qualifiers.hardware"),
        (
            CURRENT,
            {"api_version": "v1alpha1", "qualifiers": {"cpu": CPUS, "system_information": SYSTEMS}},
            "api_version",
        ),
        (LEGACY, {"strategic_patches": ["machine: {}"]}, "strategic_patches"),
        *(
            (LEGACY, {"qualifiers": {"hardware": [untestable]}}, "qualifiers.hardware[0]")
            for untestable in (
                {},
                {"memory": {"total_size": "64 GB"}},
                {"system": {"uuid": "1"}},
                {"compute": {"total_core_count": 8}},
                {"compute": {"processors": [{}, {"manufacturer": "AMD"}]}},
            )
        ),
        (LEGACY, {"qualifiers": {"hardware": [*map(entry, SYSTEMS, CPUS)]}}, "qualifiers.hardware"),
        (FIRST, {"qualifiers": {"cpu": [{"manufacturer": "Intel"}]}}, "qualifiers"),
        (FIRST, {"qualifiers": {"cpu": [{"manufacturer": "Intel", "version": ""}]}}, "qualifiers"),
        (FIRST, {"match_labels": LABELS[2]}, "match_labels"),
        (FIRST, {"selector": {"match_expressions": [NOT_EAST]}}, "selector"),
        (FIRST, {"environment_ref": {"name": "default"}}, "environment_ref"),
        (FIRST, {"config_patches": [{"op": "remove", "path": "/a"}]}, "config_patches"),
        (FIRST, {"boot_from_disk_method": "http-404"}, "boot_from_disk_method"),
    ],
)
def test_a_refusal_names_the_argument(cluster, args, field):
    assert verdict(declaration(**args), SERVED[cluster]) == [f"error sidero-inexpressible {field}"]


@pytest.mark.parametrize("version", SERVED)
@pytest.mark.parametrize(
    "args",
    [
        {"match_labels": UNKNOWN},
        {"match_labels": {"zone": UNKNOWN}},
        {"selector": UNKNOWN},
        {"selector": {"match_expressions": [UNKNOWN]}},
        {"qualifiers": UNKNOWN},
        {"qualifiers": {"hardware": UNKNOWN}},
        {"qualifiers": {"hardware": [{"system": UNKNOWN}]}},
        {"qualifiers": {"cpu": UNKNOWN}},
        {"qualifiers": {"cpu": [CPUS[0] | {"version": UNKNOWN}]}},
        {"qualifiers": {"label_selectors": [UNKNOWN]}},
    ],
)
def test_an_output_is_not_refused_and_does_not_widen_the_class(version, args):
    (said,) = verdict(declaration(**args), SERVED[version])
    assert "unchecked" in said
    unit = declaration(**args).build(SERVED[version]).unit
    assert reasons(unit.primary, RACKS[version]) is None


@pytest.mark.parametrize(
    ("pin", "served", "version"),
    [
        (None, {}, CURRENT),
        (None, SERVED[FIRST] | SERVED[LEGACY], LEGACY),
        ("v1alpha1", SERVED[CURRENT], LEGACY),
        ("v1alpha1", SERVED[FIRST], FIRST),
        ("v1alpha2", SERVED[FIRST], CURRENT),
        (FIRST, SERVED[CURRENT], FIRST),
    ],
)
def test_the_version_is_the_pinned_one_or_the_newest_served(pin, served, version):
    assert declaration(api_version=pin).build(served).unit.primary.api_version == version


@pytest.mark.parametrize(
    "crd",
    ["metal.sidero.dev", "v0.5.8_metal.sidero.dev", "metal.arges.dev"],
)
def test_the_models_have_the_upstream_fields(crd):
    api = next(api for api in KIND.apis if crd.endswith(api.group))
    upstream = read_crd_versions(shared(f"upstream/crds/sidero/{crd}_serverclasses.yaml"))
    gaps = {v: find_schema_gaps(api.versions[v], schema, v) for v, schema in upstream.items()}
    assert gaps == {version: [] for version in upstream}


@pytest.mark.parametrize(
    "name",
    [
        "arges-v1alpha1",
        "v1alpha1-pi-masters",
        "v1alpha1-sample",
        "v1alpha1-storage-workers",
        "v1alpha2-docs",
    ],
)
def test_upstream_samples_can_be_written_in_python(name):
    (loaded,) = load([shared(f"upstream/manifests/sidero/serverclass-{name}.yaml")]).declarations
    (sample,) = loaded.manifests
    built = declaration(loaded.name, **KIND.to_args(Unit(KIND, (sample,)))).build({})
    assert (built.problems, built.unit.primary) == ((), sample)


def test_a_partial_entry_of_the_first_dialect_keeps_its_meaning_in_python():
    partial = manifest(FIRST, qualifiers={"cpu": [{"manufacturer": "Intel"}]})
    args = KIND.to_args(Unit(KIND, (partial,)))
    assert args["qualifiers"] == {"cpu": [{"manufacturer": "Intel", "version": ""}]}
    assert declaration(**args).build({}).unit.primary == partial


def test_a_copy_of_a_live_class_loses_the_conversion_annotation():
    read = manifest(LEGACY).annotated({"cluster.x-k8s.io/conversion-data": "{}"})
    assert declarable(read) == (manifest(LEGACY), [])
