import ast
import io
import re

import pytest
from hypothesis import strategies as st

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.files import load
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.testing import declare
from nodeplan_cli.importing import generate
from tests.importing import roundtrip
from tests.models.samples import examples
from tests.support.shared import REPOSITORY

GCP = "compute.cnrm.cloud.google.com/v1beta1"
GARDENER = "machine.sapcloud.io/v1alpha1"


def template(name="n2", namespace="fleet", **spec):
    spec = {"region": "us-central1", "nodeType": "n2-node-80-640", **spec}
    return Manifest.new(GCP, "ComputeNodeTemplate", namespace, name, spec=spec)


def group(name="licensed", **reference):
    spec = {"zone": "us-central1-a", "size": 2, "nodeTemplateRef": {"name": "n2", **reference}}
    return Manifest.new(GCP, "ComputeNodeGroup", "fleet", name, spec=spec)


def machine_class(provider_spec, name="large"):
    fields = {"provider": "Other", "providerSpec": provider_spec, "secretRef": {"name": "cloud"}}
    return Manifest.new(GARDENER, "MachineClass", "fleet", name, **fields)


def server_class(**spec):
    return Manifest.new("metal.sidero.dev/v1alpha2", "ServerClass", None, "storage", spec=spec)


def aks_pool(**args):
    given = {"namespace": "fleet", "cluster": "prod", "vm_size": "Standard_D8s_v5", "size": 2}
    found = declare(lambda: AzureASOManagedMachinePool("batch", **given | args))
    return [Manifest(body) for body in found.manifests]


def imported(*manifests, **options):
    return generate(Objects(manifests, served=roundtrip.served_by(manifests)), **options)


def codes(result):
    return [note.code for note in result.diagnostics]


def comes_back(result, *manifests):
    return roundtrip.meaning(roundtrip.declared(result, manifests)) == roundtrip.meaning(manifests)


def test_a_live_fleet_reads_as_if_written_by_hand():
    infra, companion = aks_pool(size={"min": 2, "max": 20}, upgrade_settings={"max_surge": "33%"})
    owners = [{"kind": "MachinePool", "name": "batch", "controller": True}]
    infra = infra.set("metadata.ownerReferences", owners).set("spec.providerIDList", ["azure://a"])
    companion = companion.set("spec.replicas", 7).set("status", {"replicas": 7})
    companion = companion.set("metadata.labels", {"cluster.x-k8s.io/cluster-name": "prod"})
    sized = group().annotated({marks.NODE_SIZE: '{"vcpus": 80}', "team": "db"})
    sized = sized.annotated({"cnrm.cloud.google.com/management-conflict-prevention-policy": "none"})
    result = imported(sized.set("spec.resourceID", "licensed"), template(), infra, companion)
    assert (result.count, result.diagnostics) == (3, [])
    assert result.code.partition("\n\n")[2] == (
        """\
from nodeplan import Autoscale, NodeSize
from nodeplan.azure import AzureASOManagedMachinePool, UpgradeSettings
from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate

AzureASOManagedMachinePool(
    "batch",
    namespace="fleet",
    cluster="prod",
    size=Autoscale(min=2, max=20),
    vm_size="Standard_D8s_v5",
    upgrade_settings=UpgradeSettings(max_surge="33%"),
    adopt=True,
)

n2 = ComputeNodeTemplate(
    "n2",
    namespace="fleet",
    region="us-central1",
    node_type="n2-node-80-640",
    adopt=True,
)

ComputeNodeGroup(
    "licensed",
    namespace="fleet",
    zone="us-central1-a",
    template=n2,
    size=2,
    annotations={"team": "db"},
    node_size=NodeSize(vcpus=80),
    adopt=True,
)
"""
    )


def test_what_is_not_imported_is_referred_to_by_name():
    result = imported(group(), template().annotated({marks.OWNER: "id/other"}))
    assert 'template="n2"' in result.code
    elsewhere = group(namespace="shared")
    result = imported(elsewhere, template(namespace="shared"), namespaces=["fleet"])
    assert result.count == 1
    assert comes_back(result, elsewhere)


def test_a_namespace_filter_says_that_it_leaves_cluster_wide_objects_out():
    result = imported(template(), server_class(), namespaces=["fleet"])
    assert (result.count, codes(result)) == (1, ["import-no-namespace"])


def test_an_object_keeps_its_name_if_its_rotation_marks_do_not_fit_it():
    copied = template("other-1a2b3").annotated({marks.POOL: "n2", marks.ROTATION: "1a2b3"})
    code = imported(copied).code
    assert '"other-1a2b3"' in code
    assert "nodeplan/" not in code
    assert "rotate" not in code


@pytest.mark.parametrize(
    ("path", "value", "code", "says"),
    [
        ("metadata.annotations", {marks.OWNER: "id/prod"}, "import-already-managed", "declares"),
        ("metadata.annotations", {marks.OWNER: "id/dev"}, "import-other-stack", "id/dev"),
        ("metadata.deletionTimestamp", "2030-01-01T00:00:00Z", "import-being-deleted", "2030"),
        (
            "metadata.labels",
            {"topology.cluster.x-k8s.io/owned": ""},
            "import-controlled",
            "ClusterClass",
        ),
        (
            "metadata.ownerReferences",
            [{"kind": "Worker", "name": "batch", "controller": True}],
            "import-controlled",
            "Worker batch",
        ),
        ("spec.replicas", "two", "import-not-expressible", "whole number"),
    ],
)
def test_an_object_is_skipped_with_the_reason(path, value, code, says):
    infra, companion = aks_pool()
    result = imported(infra, companion.set(path, value), owner="id/prod")
    assert (result.count, codes(result)) == (0, [code])
    assert says in result.diagnostics[0].detail
    assert ("`nodeplan forget`" in result.diagnostics[0].fix) is (code == "import-other-stack")


def test_sideros_own_class_is_skipped_until_someone_has_edited_it():
    built_in = server_class(qualifiers={}).set("metadata.name", "any")
    assert codes(imported(built_in)) == ["import-controlled"]
    assert imported(built_in.set("spec.selector.matchLabels.rack", "r1")).count == 1


def test_an_owner_that_is_no_controller_does_not_stop_an_import():
    infra, companion = aks_pool()
    owners = [{"kind": "Cluster", "name": "prod"}]
    assert imported(infra, companion.set("metadata.ownerReferences", owners)).count == 1


@pytest.mark.parametrize(
    ("tool", "metadata"),
    [
        ("Argo CD", {"annotations": {"argocd.argoproj.io/tracking-id": "x"}}),
        (
            "Argo CD",
            {
                "labels": {"app.kubernetes.io/instance": "x"},
                "managedFields": [{"manager": "argocd-controller"}],
            },
        ),
        ("Flux", {"labels": {"kustomize.toolkit.fluxcd.io/name": "x"}}),
        (
            "Helm",
            {
                "labels": {"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "x"},
                "annotations": {"meta.helm.sh/release-name": "x"},
            },
        ),
    ],
)
def test_another_tool_is_warned_about_and_its_marks_are_left_out(tool, metadata):
    plain = template()
    result = imported(plain.set("metadata", plain.get("metadata") | metadata))
    assert result.code == imported(plain).code
    assert codes(result) == ["import-other-tool"]
    assert result.diagnostics[0].detail.startswith(tool)


def test_labels_that_people_also_write_are_kept():
    labels = {"app.kubernetes.io/instance": "x", "app.kubernetes.io/managed-by": "us"}
    labelled = template().set("metadata.labels", labels)
    result = imported(labelled)
    assert result.diagnostics == []
    assert comes_back(result, labelled)


def test_a_field_newer_than_nodeplan_goes_into_extra():
    infra, companion = aks_pool()
    companion = companion.set("spec.novelty", {"a.b/c": [1]})
    result = imported(infra, companion)
    assert """extra={'MachinePool:spec.novelty["a.b/c"]': [1]}""" in result.code
    assert codes(result) == ["import-unchecked-field"]
    assert comes_back(result, infra, companion)


def test_a_value_that_the_types_refuse_goes_into_extra_and_is_reported():
    odd = template(cpuOvercommitType="SOMETIMES")
    result = imported(odd)
    assert 'extra={"spec.cpuOvercommitType": "SOMETIMES"}' in result.code
    assert codes(result) == ["import-faulty"]


def test_a_version_is_pinned_only_where_the_meaning_needs_it():
    old = aks_pool(api_version="v1alpha1", machine_pool_api_version="v1beta2")
    assert "api_version" not in generate(Objects(old)).code
    old[1] = old[1].set("spec.novelty", 1)
    assert 'machine_pool_api_version="v1beta2"' in generate(Objects(old)).code


def test_an_embedded_version_stays_where_the_cluster_would_choose_another():
    served = {("containerservice.azure.com", "ManagedClustersAgentPool"): ["v1api20250801"]}
    code = generate(Objects(aks_pool(), served=served)).code
    assert 'agent_pool_api_version="v1api20240901"' in code


@pytest.mark.parametrize(
    "manifest",
    [
        machine_class({"userData": "hunter2", "nested": [{"password": "hunter2"}]}),
        server_class(configPatches=[{"op": "add", "path": "/machine/token", "value": "hunter2"}]),
        server_class(
            configPatches=[{"op": "add", "path": "/machine", "value": {"token": "hunter2"}}]
        ),
        server_class(configPatches=[{"op": "odd", "path": "/machine/token", "value": "hunter2"}]),
        server_class(strategicPatches=["cluster:\n  secret: hunter2\n"]),
        template(description="hunter2").annotated({marks.SECRET_FIELDS: '["spec.description"]'}),
        template(novelty="hunter2").annotated({marks.SECRET_FIELDS: '["spec.novelty"]'}),
        template().annotated({"a": "hunter2", marks.SECRET_FIELDS: '["metadata.annotations.a"]'}),
    ],
    ids=range(8),
)
def test_a_secret_becomes_a_config_lookup_and_is_never_shown(manifest):
    result = imported(manifest)
    assert "hunter2" not in result.code + "".join(map(str, result.diagnostics))
    assert result.secrets and all(f'"{each.key}"' in result.code for each in result.secrets)
    assert comes_back(result, manifest)


def test_commands_are_one_secret_and_a_key_with_another_value_is_not_reused():
    manifest = machine_class({"runcmd": ["swapoff -a", "login hunter2"], "userData": "b"})
    result = imported(manifest, config={"large_runcmd": "other", "large_user_data": "b"})
    assert {each.key: each.text for each in result.secrets} == {
        "secret_large_runcmd": "swapoff -a\nlogin hunter2",
        "large_user_data": "b",
    }
    assert comes_back(result, manifest)


def test_variables_avoid_keywords_builtins_digits_and_each_other():
    names = ["class", "list", "config", "gcp", "l", "9", "a-b", "a.b", "---", "x" * 200, "é"]
    manifests = [template(name) for name in names]
    manifests += [group(f"g{i}").set("spec.nodeTemplateRef.name", n) for i, n in enumerate(names)]
    result = imported(*manifests)
    assigned = [n.targets[0].id for n in ast.parse(result.code).body if isinstance(n, ast.Assign)]
    assert assigned[:2] == ["class_template", "list_template"]
    assert len(set(assigned)) == len(names)
    assert comes_back(result, *manifests)


def test_two_families_with_one_name_are_told_apart():
    legacy = Manifest.new("cluster.k8s.io/v1alpha1", "MachineClass", "old", "a", providerSpec={})
    result = imported(machine_class({}), legacy)
    assert "from nodeplan import capi_legacy, gardener\n" in result.code
    assert comes_back(result, machine_class({}), legacy)


def test_any_text_gives_valid_and_formatted_python(tmp_path):
    pieces = st.sampled_from([*"\"'\\\n\r\t\0 {}#é界😀\u202e\u200b\u0301\x85", "word ", "x" * 39])
    texts = st.text() | st.lists(pieces, max_size=60).map("".join)
    drawn = examples(texts, 150) + [letter * size for letter in 'a"界' for size in range(30, 90)]
    manifest = machine_class({"list": drawn, "map": {text: text for text in drawn}})
    result = imported(manifest, machine_class({"n": [1e21, 1e-7, -1, None]}, name='");\n#'))
    (tmp_path / "stack.py").write_text(result.code, encoding="utf-8")
    assert not (found := roundtrip.ruff_complaints(tmp_path)), found
    assert manifest.get("providerSpec") in [
        each.get("providerSpec") for each in roundtrip.declared(result, [manifest])
    ]


def test_the_how_to_shows_what_its_manifests_give():
    page = (REPOSITORY / "docs/how-to/adopt.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"^```(yaml|python)\n(.*?)^```", page, re.M | re.S))
    loaded = load(["-"], stdin=io.BytesIO(blocks["yaml"].encode()))
    assert generate(loaded.objects).code == blocks["python"]


def test_a_pool_that_makes_no_sense_is_skipped_with_the_field_at_fault():
    infra, companion = aks_pool(size={"min": 2, "max": 20})
    result = imported(infra.set("spec.resources[0].spec.minCount", None), companion)
    assert (result.count, codes(result)) == (0, ["import-not-expressible"])
    assert "minCount" in result.diagnostics[0].detail
