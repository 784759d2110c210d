"""Fields, versions and names."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeplan.azure import agent_pool_models, apis
from nodeplan.azure.view import AksPool
from nodeplan.model.manifest import UNKNOWN
from nodeplan.model.schema import read_shape
from nodeplan.plan.lineage import render_offline
from tests.azure.pools import (
    AUTO,
    IDENTITY,
    KIND,
    MACHINE,
    SUBNET,
    pool,
    problems,
    unit,
)
from tests.support.shared import shared
from tests.support.upstream import find_schema_gaps, read_crd_versions

AGENT_POOL_CRD = "managedclustersagentpools.aso-v2.16.1"
AGENT_POOL_VERSIONS = [v for v in apis.AGENT_POOL_VERSIONS if v.startswith("v1api")]
PLAIN = {"namespace", "extra", "node_size", *(n for n in KIND.args.__annotations__ if "api_v" in n)}


def upstream(name):
    return read_crd_versions(shared(f"upstream/crds/azure/{name}.yaml"))


@pytest.mark.parametrize(
    ("api", "crd"),
    [
        (apis.INFRA, "azureasomanagedmachinepools.capz-v1.17.0"),
        (apis.INFRA, "azureasomanagedmachinepools.capz-v1.26.0"),
        (apis.MACHINE_POOL, "machinepools.capi-v1.14.0"),
    ],
)
def test_the_models_have_the_upstream_fields(api, crd):
    for version, schema in upstream(crd).items():
        # For v1beta2 a rule requires the group, since v1beta1 has no such field.
        gaps = find_schema_gaps(api.versions[version], schema, version)
        assert [gap for gap in gaps if not re.match(r"does not require .*\.apiGroup", gap)] == []


def test_every_upstream_agent_pool_version_is_known():
    served = {name for name in upstream(AGENT_POOL_CRD) if not name.endswith("storage")}
    assert served == set(AGENT_POOL_VERSIONS)


@pytest.mark.parametrize("version", AGENT_POOL_VERSIONS)
def test_the_agent_pool_has_the_upstream_fields_and_choices(version):
    schema = upstream(AGENT_POOL_CRD)[version]
    assert find_schema_gaps(agent_pool_models.AgentPool, schema, version) == []

    def compare(shape, theirs, name):
        ours = {c for c in shape.choices if not any(apis.find_missing_values(version, {name: c}))}
        assert ours == set(theirs.get("enum", ())), name
        if "minimum" in theirs or "maximum" in theirs:
            assert (shape.range.low, shape.range.high) == (
                theirs.get("minimum"),
                theirs.get("maximum"),
            )
        for wire, field in shape.index_fields(wire=True, version=version).items():
            compare(field.shape, theirs["properties"][wire], wire)
        if "items" in theirs:
            compare(shape.item, theirs["items"], name)

    compare(read_shape(agent_pool_models.AgentPoolSpec), schema["properties"]["spec"], "spec")


@pytest.mark.parametrize(
    ("args", "served", "expected"),
    [
        ({}, [], "v1api20240901"),
        ({}, ["v1api20231001", "v1api20230201"], "v1api20231001"),
        ({}, ["v20260301", "v20250801"], "v20250801"),
        ({}, ["v20260301", "v20251002preview"], "v20260301"),
        ({"os_sku": "AzureLinux3"}, [], "v1api20250801"),
        ({"upgrade_settings": {"max_unavailable": "1"}}, [], "v1api20250801"),
        ({"agent_pool_api_version": "v1api20231001"}, ["v1api20240901"], "v1api20231001"),
    ],
)
def test_the_agent_pool_takes_a_served_version_that_fits(args, served, expected):
    built = pool(**args).build({apis.AGENT_POOL: served})
    assert AksPool.of(built.unit).agent_pool_version == expected


def test_one_declaration_gives_either_machine_pool():
    declaration = pool(machine_pool={"node_drain_timeout_seconds": 90, "min_ready_seconds": 5})
    served = {
        apis.MACHINE_POOL.group_kind: ["v1beta1", "v1beta2"],
        apis.INFRA.group_kind: ["v1alpha1"],
    }
    old, (infra, new) = unit(declaration).objects[1], declaration.build(served).unit.objects
    assert (infra.version, old.version, new.version) == ("v1alpha1", "v1beta1", "v1beta2")
    assert (old.get(f"{MACHINE}.nodeDrainTimeout"), old.get("spec.minReadySeconds")) == ("1m30s", 5)
    assert new.get(MACHINE) == {
        "clusterName": "weu",
        "version": "v1.33.2",
        "bootstrap": {"dataSecretName": ""},
        "infrastructureRef": {"apiGroup": infra.key.group, "kind": KIND.name, "name": "batch"},
        "minReadySeconds": 5,
        "deletion": {"nodeDrainTimeoutSeconds": 90},
    }


@pytest.mark.parametrize(
    "args",
    [
        {},
        {"size": AUTO, "mode": "System", "azure_name": "sys", "owner": {"name": "aks"}},
        {"credential_from": "azure", "keep_cloud_resource": True},
        {"vnet_subnet_reference": {"arm_id": SUBNET}, "kubelet_config": {"pod_max_pids": 99}},
        {"other_resources": [IDENTITY], "agent_pool": {"name": "inner", "index": 1}},
        {"api_version": "v1alpha1", "agent_pool_api_version": "v1api20231001"},
        {"machine_pool": {"name": "outer", "node_drain_timeout_seconds": 3700}},
        {"machine_pool_api_version": "v1beta2", "machine_pool": {"min_ready_seconds": 5}},
    ],
)
def test_import_finds_the_arguments_that_were_written(args):
    assert KIND.to_args(unit(pool(**args))) == pool(**args).args


@given(st.text("az09-.", max_size=62).map(lambda start: f"{start}x".lstrip("-.")), st.booleans())
def test_names_fit_aks_before_and_after_a_rotation(name, windows):
    first = unit(pool(name, os_type="Windows" if windows else None))
    rotated = KIND.renamed(first, "0a1b2")
    for each in (first, rotated):
        azure_name = AksPool.of(each).azure_name
        assert re.fullmatch(r"[a-z][a-z0-9]*", azure_name)
        assert len(azure_name) <= (6 if windows else 12)
    assert AksPool.of(rotated).azure_name.endswith("0a1b2")
    assert KIND.primary_of(rotated.objects[1]) == rotated.key
    assert all(len(manifest.key.name) <= 63 for manifest in rotated.objects)


def test_names_that_running_pools_depend_on_never_change():
    declarations = [
        pool("batch", cluster="prod-weu", rotate=True),
        pool("general-purpose-1"),
        pool("general-purpose-2"),
    ]
    names = [AksPool.of(each).azure_name for _, each in render_offline(declarations)[0]]
    assert names == ["batch113ce", "generalp3658", "generalp60fe"]


def test_an_unknown_argument_raises_no_alarm():
    for name in read_shape(KIND.args).fields.keys() - PLAIN:
        assert {each.code for each in problems(pool(**{name: UNKNOWN}))} <= {"unchecked"}, name


def test_an_argument_of_the_wrong_type_is_reported_once():
    for name in read_shape(KIND.args).fields:
        found = problems(pool(**{name: object()}))
        assert [(each.code, each.field) for each in found] == [("wrong-type", name)]
