import pytest

from nodeplan.declare.checks import check, check_offline
from nodeplan.files import load
from nodeplan.gardener import models
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects, Scope
from tests.gardener.fleets import GARDENER, built, codes, pace, rebuilt, without_labels
from tests.support.shared import shared
from tests.support.upstream import find_schema_gaps, read_crd_versions

AWS = {
    "ami": "ami-1",
    "region": "north",
    "machineType": "large",
    "iam": {"name": "nodes"},
    "tags": {"kubernetes.io/cluster/a": "1", "kubernetes.io/role/node": "1"},
}
ON_AWS = {"provider": "AWS", "provider_spec": AWS, "secret_ref": {"name": "boot"}}
TEMPLATE = GARDENER.machine_class().args["node_template"]
TAINT = {"key": "gpu", "effect": "NoSchedule"}
CLASS = "spec.template.spec.class"


@pytest.mark.parametrize(
    ("plural", "model"),
    [("classes", models.MachineClassBody), ("deployments", models.MachineDeploymentBody)],
)
def test_the_models_have_the_upstream_fields(plural, model):
    crd = shared(f"upstream/crds/machine-class/machine.sapcloud.io_machine{plural}.yaml")
    free_form = ("spec.template.metadata", "spec.template.spec.nodeTemplate.metadata")
    assert find_schema_gaps(model, read_crd_versions(crd)["v1alpha1"], ignore=free_form) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("machineclass-aws", []),
        ("machineclass-gcp", []),
        ("machineclass-openstack", []),
        ("machineclass-nodetemplate", ["gardener-aws-settings"]),
        ("machinedeployment-aws", ["gardener-class-namespace", "deployment-class-undeclared"]),
        ("machinedeployment-legacy-kind", ["gardener-class-kind"]),
    ],
)
def test_upstream_samples_pass_and_can_be_rebuilt(name, expected):
    loaded = load([shared(f"upstream/manifests/machine-class/gardener-{name}.yaml")])
    (item,), found = check_offline(loaded.declarations)
    found = [*loaded.diagnostics, *found]
    assert [(d.code, d.severity) for d in found] == [(code, "warning") for code in expected]
    assert rebuilt(item.unit.kind, item.unit.primary) == without_labels(item.unit.primary)


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (ON_AWS, None),
        ({"provider": None}, "gardener-no-provider"),
        ({"provider": "aws"}, "gardener-provider-spelling"),
        ({"gpu": None}, "gardener-node-template"),
        ({"memory": "32GB"}, "invalid-value"),
        ({"node_template": TEMPLATE | {"zone": ""}}, "gardener-node-template"),
        ({"provider_spec": {"machineType": "huge"}}, "gardener-node-template-mismatch"),
        ({"provider_spec": {"spec": {"region": "south"}}}, "gardener-node-template-mismatch"),
        (ON_AWS | {"provider_spec": AWS | {"tags": {}}}, "gardener-aws-settings"),
        (
            ON_AWS | {"provider_spec": AWS | {"iam": {"name": "a", "arn": "b"}}},
            "gardener-aws-settings",
        ),
        (ON_AWS | {"secret_ref": None}, "gardener-secret-reference"),
        ({"secret_ref": {"name": "boot", "namespace": ""}}, "gardener-secret-reference"),
    ],
)
def test_class_rules(args, code):
    assert codes(GARDENER.machine_class(**args)) == ([code] if code else [])


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ({"name": "boot"}, []),
        ({"name": "boto"}, ["gardener-secret-missing"]),
        ({"name": "boto", "namespace": "unread"}, []),
    ],
)
def test_a_secret_is_missing_only_where_secrets_were_listed(reference, expected):
    item = GARDENER.machine_class(secret_ref=reference).build({})
    live = Objects([Manifest.new("v1", "Secret", "fleet", "boot")], listed=[("", "Secret")])
    scope = Scope(declared=Objects(item.unit.objects), before=live, after=live)
    assert [problem.code for problem in check([item], scope)] == expected


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({"strategy": pace("25%", "25%")}, None),
        ({"strategy": {"type": "InPlaceUpdate"}}, None),
        ({"strategy": {"type": "Recreate"}}, None),
        ({"strategy": pace("1", 0)}, "gardener-quoted-number"),
        ({"strategy": {"in_place_update": {"max_surge": "1"}}}, "gardener-quoted-number"),
        ({"strategy": {"type": "Recreate", **pace(1, 0)}}, "gardener-unused-pace"),
        ({"drain_timeout": "2d"}, "invalid-value"),
        ({"rollback_to": {"revision": 0}}, "gardener-rollback"),
        ({"node_template": {"metadata": {"labels": {"a": "b c"}}}}, "invalid-label"),
        ({"node_template": {"spec": {"taints": [TAINT, TAINT]}}}, "deployment-duplicate-taint"),
        ({"node_template": {"spec": {"taints": [TAINT | {"key": "a b"}]}}}, "invalid-label"),
        ({"node_template": {"spec": {"pod_cidrs": ["::/64"] * 2}}}, "gardener-duplicate-pod-cidr"),
    ],
)
def test_deployment_rules(args, code):
    assert GARDENER.codes(**args) == ([code] if code else [])


@pytest.mark.parametrize(
    ("edits", "code"),
    [
        ({"spec.strategy": None}, "gardener-incomplete-strategy"),
        ({"spec.strategy.rollingUpdate.maxSurge": None}, "gardener-incomplete-strategy"),
        (
            {
                "spec.strategy": {
                    "type": "InPlaceUpdate",
                    "inPlaceUpdate": {"maxSurge": 0, "maxUnavailable": 1},
                }
            },
            "gardener-incomplete-strategy",
        ),
        ({"spec.selector": None}, "deployment-empty-selector"),
        ({"spec.replicas": None}, "gardener-no-replicas"),
        ({f"{CLASS}.kind": None}, "gardener-no-class"),
        ({f"{CLASS}.namespace": "other"}, "gardener-class-namespace"),
    ],
)
def test_a_manifest_gets_no_defaults(edits, code):
    assert GARDENER.edited_codes(edits) == [code]


def test_a_class_in_another_namespace_is_refused():
    elsewhere = built(GARDENER.machine_class(namespace="other")).key
    assert GARDENER.codes(machine_class=elsewhere) == ["deployment-wrong-class"]


def test_growing_from_zero_needs_a_node_template():
    web = GARDENER.deployment(size={"min": 0, "max": 4})
    assert codes(GARDENER.machine_class(), web) == []
    assert codes(GARDENER.machine_class(node_template=None), web) == ["gardener-scale-from-zero"]


@pytest.mark.parametrize(
    "args",
    [
        {},
        {"size": {"min": 0, "max": 4}},
        {"strategy": {"type": "Recreate"}},
        {"strategy": {"type": "InPlaceUpdate"}},
        {"strategy": pace("25%", 0), "paused": False, "drain_timeout": "5m"},
        {"selector": {"match_labels": {"a": "1"}}, "template_metadata": {"labels": {"b": "2"}}},
        {"machine_class_kind": "AWSMachineClass", "machine_class_api_group": "machine.sapcloud.io"},
        {"node_template": {"spec": {"taints": [TAINT]}}, "provider_id": "x"},
    ],
)
def test_import_gives_back_the_arguments_as_they_were_written(args):
    declaration = GARDENER.deployment(machine_class=built(GARDENER.machine_class()).key, **args)
    assert declaration.kind.to_args(declaration.build({}).unit) == declaration.args


@pytest.mark.parametrize("namespace", [{}, {"namespace": "other"}, {"namespace": ""}])
def test_import_keeps_a_secrets_namespace(namespace):
    declaration = GARDENER.machine_class(secret_ref={"name": "boot", **namespace})
    assert declaration.kind.to_args(declaration.build({}).unit) == declaration.args
