import pytest

from nodeplan.capi_legacy import models
from nodeplan.declare.checks import check, check_offline
from nodeplan.files import declarable, load
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects, Scope
from tests.gardener.fleets import CAPI, built, codes, pace, rebuilt
from tests.support.shared import shared
from tests.support.upstream import find_schema_gaps, read_crd_versions

SPEC = "spec.template.spec"
REFERENCE = f"{SPEC}.providerSpec.valueFrom.machineClass"
AWS = {"kind": "AWSMachineProviderSpec"}
LARGE = built(CAPI.machine_class()).key


@pytest.mark.parametrize(
    ("plural", "model"),
    [("classes", models.MachineClassBody), ("deployments", models.MachineDeploymentBody)],
)
def test_the_models_have_the_upstream_fields(plural, model):
    crd = shared(f"upstream/crds/machine-class/cluster.k8s.io_machine{plural}.yaml")
    # This CRD prunes nothing, and does not describe the types that it takes from Kubernetes.
    embedded = ("metadata", "taints[]", "configSource", "providerSpec.valueFrom.machineClass")
    undescribed = ("spec.selector", "spec.template.metadata", *(f"{SPEC}.{n}" for n in embedded))
    allowed = tuple(f"invents {path}." for path in undescribed)
    gaps = find_schema_gaps(model, read_crd_versions(crd)["v1alpha1"])
    assert [gap for gap in gaps if not gap.startswith(allowed)] == []


@pytest.mark.parametrize("name", ["machineclass-and-machine", "machinedeployment-inline"])
def test_upstream_samples_pass_and_can_be_rebuilt(name):
    file = shared(f"upstream/manifests/machine-class/capi-{name}.yaml")
    loaded = load([file], variables={"GCLOUD_PROJECT": "demo"})
    (item,), found = check_offline(loaded.declarations, loaded.others)
    assert found == []
    assert rebuilt(item.unit.kind, item.unit.primary) == item.unit.primary


@pytest.mark.parametrize(
    ("allocatable", "expected"),
    [
        ({"cpu": "7500m", "memory": "32768Mi", "pods": 110}, []),
        ({"cpu": "8001m"}, ["capi-above-capacity"]),
        ({"memory": "35G"}, ["capi-above-capacity"]),
        ({"cpu": "many"}, ["invalid-value"]),
    ],
)
def test_allocatable_is_never_above_capacity(allocatable, expected):
    assert codes(CAPI.machine_class(allocatable=allocatable)) == expected


@pytest.mark.parametrize("text", ["cpu=8", "[8]", "null", '{"cpu": "many"}', '{"cpu": true}'])
def test_a_malformed_capacity_annotation_is_refused(text):
    declared = CAPI.machine_class(capacity=None, annotations={"nodeplan/capacity": text})
    assert codes(declared) == ["capi-invalid-resources"]


def test_capacity_written_as_a_field_moves_to_the_annotation():
    stated = CAPI.machine_class()
    as_field = built(CAPI.machine_class(capacity=None)).set("capacity", stated.args["capacity"])
    manifest, notes = declarable(as_field)
    assert (manifest, [note.code for note in notes]) == (built(stated), ["capi-capacity-field"])


def test_a_reference_carries_the_namespace_of_its_class():
    elsewhere = CAPI.machine_class(namespace="catalogue")
    web = CAPI.deployment(machine_class=built(elsewhere).key)
    assert built(web).get(REFERENCE) == {"name": "large", "namespace": "catalogue"}
    assert codes(elsewhere, web) == []


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({"machine_class": None, "provider_spec": AWS, "cluster": "prod"}, None),
        ({"machine_class": None}, "capi-no-class"),
        ({"provider_spec": {"a": 1}}, "capi-two-sources"),
        ({"machine_class": None, "provider_spec": AWS}, "capi-no-cluster"),
        ({"machine_class_provider": "aws"}, "capi-no-cluster"),
        ({"machine_class_namespace": ""}, "capi-class-reference"),
        ({"strategy": pace("1", 0)}, "capi-quoted-number"),
        ({"strategy": {"type": "Recreate"}}, "invalid-value"),
        ({"versions": {"control_plane": "1.14.0"}}, "missing-field"),
        ({"node_metadata": {"labels": {"a": "b c"}}}, "invalid-label"),
        ({"taints": [{"key": "a", "effect": "NoExecute"}] * 2}, "deployment-duplicate-taint"),
        (
            {"machine_class": None, "provider_spec": {"a": 1}, "machine_class_provider": "gcp"},
            "capi-conflicting-arguments",
        ),
        (
            {"cluster": "a", "template_metadata": {"labels": {"cluster.k8s.io/cluster-name": "b"}}},
            "capi-conflicting-arguments",
        ),
    ],
)
def test_deployment_rules(args, code):
    assert CAPI.codes(**args) == ([code] if code else [])


def test_a_reference_for_another_provider_than_the_class_is_questioned():
    web = CAPI.deployment(cluster="prod", machine_class_provider="AWS")
    assert codes(CAPI.machine_class(provider_spec=AWS), web) == ["capi-class-reference"]


def test_a_manifest_may_leave_out_what_the_controller_defaults_but_not_its_settings():
    assert CAPI.edited_codes({"spec.strategy": None, "spec.replicas": None}) == []
    assert CAPI.edited_codes({f"{SPEC}.providerSpec": {}}) == ["capi-no-settings"]


@pytest.mark.parametrize(("name", "expected"), [("prod", []), ("pord", ["capi-cluster-missing"])])
def test_a_missing_cluster_is_a_warning_once_clusters_are_listed(name, expected):
    item = CAPI.deployment(cluster=name).build({})
    cluster = Manifest.new("cluster.k8s.io/v1alpha1", "Cluster", "fleet", "prod")
    live = Objects([cluster, built(CAPI.machine_class())], listed=[("cluster.k8s.io", "Cluster")])
    scope = Scope(declared=Objects(item.unit.objects), before=live, after=live)
    assert [problem.code for problem in check([item], scope)] == expected


@pytest.mark.parametrize(
    "declaration",
    [
        CAPI.machine_class(allocatable={"cpu": "7500m"}),
        CAPI.deployment(machine_class=LARGE),
        CAPI.deployment(machine_class=LARGE, size={"min": 1, "max": 2}, strategy=pace(0, 1)),
        CAPI.deployment(machine_class=LARGE, machine_class_namespace="", strategy={}),
        CAPI.deployment(machine_class=LARGE, machine_class_provider="aws", cluster="prod"),
        CAPI.deployment(
            machine_class=LARGE,
            versions={"kubelet": "1.14.0"},
            node_metadata={"labels": {"a": "b"}},
        ),
    ],
)
def test_import_gives_back_the_arguments_as_they_were_written(declaration):
    assert declaration.kind.to_args(declaration.build({}).unit) == declaration.args
