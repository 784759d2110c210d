import pytest

from nodeplan import Autoscale
from nodeplan.declare.declaration import Declaration
from nodeplan.files import declarable, load
from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate
from nodeplan.kinds.protocol import Unit
from nodeplan.testing import declare
from tests.gcp.hosts import (
    CNRM,
    GROUP,
    MIGRATE,
    TEMPLATE,
    annotated,
    built,
    group,
    reconciled,
    shared_with,
    template,
)
from tests.support.shared import shared
from tests.support.upstream import find_schema_gaps, read_crd_versions

PATH = "projects/p/regions/us-central1/nodeTemplates/n2"
RANGE = Autoscale(min=2, max=5)


def rebuilt(kind, manifest):
    args = kind.to_args(Unit(kind, (manifest,)))
    result = Declaration(kind=kind, name=manifest.key.name, args=args).build({})
    assert result.problems == ()
    return result.unit.primary


@pytest.mark.parametrize("api", [*GROUP.apis, *TEMPLATE.apis], ids=lambda api: api.kind)
def test_the_models_have_the_upstream_fields(api):
    upstream = read_crd_versions(shared(f"upstream/crds/gcp/{api.plural}.{api.group}.yaml"))
    assert list(api.versions) == list(upstream)
    for version, model in api.versions.items():
        assert find_schema_gaps(model, upstream[version], version) == []


@pytest.mark.parametrize(
    "name",
    [
        "basic-nodegroup",
        "basic-nodetemplate",
        "flexible-nodetemplate",
        "gke-nodegroup",
        "gke-nodetemplate",
    ],
)
def test_upstream_samples_can_be_written_in_python(name):
    (declaration,) = load([shared(f"upstream/manifests/gcp/{name}.yaml")]).declarations
    sample = built(declaration).set("metadata.labels", None)
    assert rebuilt(declaration.kind, sample) == sample


@pytest.mark.parametrize(
    "declaration",
    [
        group(size=RANGE),
        group(size=RANGE, initial_size=4, autoscaling_policy={"mode": "ONLY_SCALE_OUT"}),
        group(size=RANGE, maintenance_policy=MIGRATE),
        group(size=None, initial_size=1, autoscaling_policy={"mode": "ON", "max_nodes": 3}),
        group(size=0, maintenance_policy="DEFAULT", autoscaling_policy={"mode": "OFF"}),
        group(template=PATH, resource_id="old", project="p", keep_cloud_resource=True),
        group(template={"external": "n2"}, maintenance_window={"start_time": "13:00-5"}),
        group(template={"name": "n2", "namespace": "fleet"}, **shared_with("b", "a")),
        group(template={"name": "n2", "namespace": "other"}),
        template(node_type=None, node_type_flexibility={"cpus": "96", "memory": "any"}),
    ],
)
def test_a_manifest_gives_arguments_that_give_it_back(declaration):
    assert rebuilt(declaration.kind, built(declaration)) == built(declaration)


@pytest.mark.parametrize(
    ("args", "mode", "start"),
    [
        ({}, "ON", 2),
        ({"initial_size": 4}, "ON", 4),
        ({"maintenance_policy": MIGRATE}, "ONLY_SCALE_OUT", 2),
        ({"autoscaling_policy": {"mode": "ONLY_SCALE_OUT"}}, "ONLY_SCALE_OUT", 2),
    ],
)
def test_a_range_never_pins_the_size(args, mode, start):
    spec = built(group(size=RANGE, **args)).get("spec")
    assert spec["autoscalingPolicy"] == {"mode": mode, "minNodes": 2, "maxNodes": 5}
    assert (spec["initialSize"], spec.get("size")) == (start, None)


def test_a_template_is_named_by_component_name_or_path():
    def program():
        ours = ComputeNodeTemplate("n2", **template().args)
        for name, namespace, source in [
            ("near", "fleet", ours),
            ("far", "team", ours),
            ("named", "fleet", "n2"),
            ("outside", "fleet", PATH),
        ]:
            ComputeNodeGroup(name, **group(namespace=namespace, template=source).args)

    declared = declare(program)
    assert declared.diagnostics == []
    assert [manifest["spec"]["nodeTemplateRef"] for manifest in declared.manifests[1:]] == [
        {"name": "n2"},
        {"name": "n2", "namespace": "fleet"},
        {"name": "n2"},
        {"external": PATH},
    ]


def test_project_and_keeping_become_annotations():
    assert built(group(project="p", keep_cloud_resource=True)).get("metadata.annotations") == {
        f"{CNRM}/project-id": "p",
        f"{CNRM}/deletion-policy": "abandon",
    }


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("make", [template, group, lambda **args: group(size=RANGE, **args)])
def test_a_copy_of_a_live_object_loses_its_write_backs(make, merge):
    mode = annotated("state-into-spec", "merge") if merge else {}
    copied, _ = declarable(reconciled(make(), merge=merge, count=4))
    assert copied == built(make(project="fleet", **mode))


def test_a_manifest_that_was_never_applied_keeps_its_annotations():
    written = built(group(**annotated("state-into-spec", "absent")))
    assert declarable(written.set("spec.resourceID", "licensed")) == (written, [])
