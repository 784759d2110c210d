import io
import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan import from_yaml
from nodeplan.declare.checks import check_offline
from nodeplan.files import declarable, dump, faults, load, parsing
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest
from nodeplan.testing import declare
from tests.support.shared import REPOSITORY

TEMPLATE = """\
apiVersion: compute.cnrm.cloud.google.com/v1beta1
kind: ComputeNodeTemplate
metadata:
  name: n2
spec:
  region: us-central1
  nodeType: n2-node-80-640
  description: Büro
"""
GROUP = """\
apiVersion: compute.cnrm.cloud.google.com/v1beta1
kind: ComputeNodeGroup
metadata:
  name: licensed
spec:
  zone: us-central1-a
  size: 2
  nodeTemplateRef:
    name: n2
  maintenanceWindow:
    startTime: 12:00
"""
CLASS = """\
apiVersion: metal.sidero.dev/v1alpha2
kind: ServerClass
metadata:
  name: storage
spec:
  selector:
    matchLabels:
      role: storage
"""
POOL = """\
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureASOManagedMachinePool
metadata: {name: batch}
spec: {resources: []}
"""
COMPANION = """\
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata: {name: batch}
spec:
  template:
    spec:
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: AzureASOManagedMachinePool
        name: batch
"""
BOTH = f"{TEMPLATE}---\n{GROUP}"
BODIES = list(yaml.safe_load_all(BOTH.replace("12:00", "'12:00'")))


def loaded(data, **options):
    return load(
        ["-"], stdin=io.BytesIO(data if isinstance(data, bytes) else data.encode()), **options
    )


def bodies(result):
    return [manifest.body for item in result.declarations for manifest in item.manifests]


def verdict(text):
    result = loaded(text)
    return result.diagnostics + check_offline(result.declarations, result.others)[1]


def codes(diagnostics):
    return [(problem.code, problem.line) for problem in diagnostics]


@pytest.mark.parametrize(
    "data",
    [
        BOTH,
        BOTH.replace("\n", "\r\n"),
        BOTH.encode("utf-8-sig"),
        BOTH.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + BOTH).encode("utf-16-be"),
        b"# caf\xe9\n" + BOTH.encode(),
        f"%YAML 1.1\n---\n{TEMPLATE}...\n--- # next\n\n---\n# nothing\n---\n{GROUP}---",
        f"\ufeff{TEMPLATE}---\n\ufeff{GROUP}",
        json.dumps({"apiVersion": "v1", "kind": "List", "items": BODIES}, indent="\t"),
        "\n".join(map(json.dumps, BODIES)),
        dump([{"apiVersion": "v1", "kind": "List", "items": BODIES, "metadata": {}}]),
        BOTH.replace("  size: 2\n", "  <<: {size: 2.0}\n  description:\n"),
    ],
    ids=range(12),
)
def test_every_way_of_saving_gives_the_same_objects(data):
    result = loaded(data, namespace="fleet")
    assert bodies(result) == [Manifest(b).set("metadata.namespace", "fleet").body for b in BODIES]
    assert result.diagnostics == []


def test_items_of_a_typed_list_take_its_kind_and_keep_their_lines():
    text = """\
apiVersion: compute.cnrm.cloud.google.com/v1beta1
kind: ComputeNodeTemplateList
items:
- metadata: {name: a}
  spec:
    region: us-central1
    nodeType: n2-node-80-640
    regoin: x
"""
    (problem,) = verdict(text)
    assert (problem.object, problem.line) == ("ComputeNodeTemplate/default/a", 8)


def test_a_folder_gives_its_manifests_once_under_the_name_that_was_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m/old").mkdir(parents=True)
    files = {"a.yml": TEMPLATE, "b.yaml": GROUP, "notes.md": "[", ".#b.yaml": "[", "old/c.yaml": ""}
    for name, text in files.items():
        (tmp_path / "m" / name).write_text(text)
    result = load(["./m", "m/a.yml"])
    assert [item.sources[0].file for item in result.declarations] == ["./m/a.yml", "./m/b.yaml"]
    assert [(d.code, d.file) for d in result.diagnostics] == [("subfolder-not-read", "./m")]
    assert load(["m", "m/old"]).diagnostics == []


@pytest.mark.parametrize("name", ["missing.yaml", "", "a\0b"])
def test_a_file_that_cannot_be_read_is_an_error(name):
    assert [(d.code, d.file) for d in load([name]).diagnostics] == [("unreadable-file", name)]


def test_a_file_past_the_size_limit_is_refused_unread():
    stream = io.BytesIO(b"#" * (parsing.MAX_BYTES + 100))
    assert [problem.code for problem in load(["-"], stdin=stream).diagnostics] == ["file-limit"]
    assert stream.tell() == parsing.MAX_BYTES + 1


@pytest.mark.parametrize(
    ("old", "new", "code", "line", "says"),
    [
        ("  name: n2\nspec", "  labels: {}\nspec", "missing-field", 3, "no name"),
        ("  name: n2\nspec", "  generateName: n2-\nspec", "missing-field", 3, "generateName"),
        ("  name: n2\nspec", "  name: 2\nspec", "wrong-type", 4, "quotes"),
        ("  name: n2\nspec", "  name: n2\n  namespace: no\nspec", "wrong-type", 5, "quotes"),
        ("metadata:\n  name: n2", "metadata: n2", "wrong-type", 3, "map"),
        ("Büro", "ON", "wrong-type", 8, "bare on"),
        ("Büro", "a\n  nodetype: b", "unknown-field", 9, "nodeType"),
        ("name: n2", "name: ${NAME}", "unsubstituted-variable", 4, "${NAME}"),
        ("kind: ComputeNodeTemplate", "kind: ${KIND}", "unsubstituted-variable", 2, "${KIND}"),
        ("apiVersion", "apiversion", "not-a-manifest", 1, "apiversion"),
        ("ComputeNodeTemplate", "ComputeNodeTempalte", "misspelt-kind", 2, "ComputeNodeTemplate"),
        ("ComputeNodeTemplate", "computenodetemplates", "misspelt-kind", 2, "ComputeNodeTemplate"),
        ("Template", "\uff34\uff45\uff4dplate", "misspelt-kind", 2, "ComputeNodeTemplate"),
        ("apiVersion: ", "apiVersion:\u00a0", "invalid-yaml", 1, "no-break"),
        ("apiVersion", "// Ours\napiVersion", "invalid-yaml", 1, "comments"),
        ("cnrm", "crnm", "misspelt-kind", 1, "compute.cnrm.cloud.google.com/v1beta1"),
        (".com/v1beta1", ".com", "misspelt-kind", 1, "compute.cnrm.cloud.google.com/v1beta1"),
        ("v1beta1", "v9", "unknown-api-version", 1, "v1beta1"),
    ],
)
def test_a_mistake_is_one_error_on_its_line(old, new, code, line, says):
    (problem,) = (d for d in verdict(TEMPLATE.replace(old, new)) if d.severity == "error")
    assert (problem.code, problem.file, problem.line) == (code, "<stdin>", line)
    assert says in f"{problem.detail} {problem.fix}"


@pytest.mark.parametrize("text", ["- a", "just words", "kind: [A]\napiVersion: v1", "a: 1"])
def test_a_document_that_is_no_object_is_an_error(text):
    assert codes(loaded(text).diagnostics) == [("not-a-manifest", 1)]


def test_an_object_written_twice_names_both_places():
    (problem,) = verdict(f"{TEMPLATE}---\n{TEMPLATE}")
    assert (problem.code, problem.line) == ("duplicate-object", 10)
    assert "<stdin>:1" in problem.detail


def test_a_namespace_on_a_cluster_scoped_kind_is_dropped_with_a_warning():
    result = loaded(CLASS.replace("metadata:\n", "metadata:\n  namespace: fleet\n"))
    assert bodies(result)[0]["metadata"] == {"name": "storage"}
    assert codes(result.diagnostics) == [("needless-namespace", 4)]


def test_other_kinds_are_counted_and_kept_for_cross_checks():
    result = loaded(
        f"{TEMPLATE}---\napiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\ndata: {{y: a}}\n"
        "---\napiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
        "---\napiVersion: metal.sidero.dev/v1alpha2\nkind: Server\nmetadata: {name: s}\n"
        f"---\n{COMPANION.replace('AzureASOManaged', 'AWS')}"
    )
    assert result.skipped == {"Secret": 1, "Kustomization": 1, "Server": 1, "MachinePool": 1}
    assert list(map(str, result.others)) == [
        "Secret/default/a",
        "Server/s",
        "MachinePool/default/batch",
    ]
    assert result.diagnostics == []


def test_our_kind_in_another_real_group_is_skipped_with_a_warning():
    text = "apiVersion: machine.example.com/v1\nkind: MachineDeployment\nmetadata: {name: a}\n"
    assert codes(loaded(f"{text}---\n{TEMPLATE}").diagnostics) == [("kind-in-other-group", 1)]


@pytest.mark.parametrize("text", ["", "# nothing\n", "apiVersion: v1\nkind: List\nitems: []"])
def test_finding_nothing_is_said(text):
    assert codes(loaded(text).diagnostics) == [("no-known-objects", None)]


def test_a_pair_is_one_declaration_with_a_source_for_each_object():
    (item,) = loaded(f"{COMPANION}---\n{POOL}").declarations
    assert [m.key.kind for m in item.manifests] == ["AzureASOManagedMachinePool", "MachinePool"]
    assert [source.line for source in item.sources] == [12, 1]
    assert item.args == {}


def test_a_companion_needs_a_primary_of_its_own():
    assert codes(loaded(f"{COMPANION}---\n{TEMPLATE}").diagnostics) == [("lone-companion", 1)]
    second = COMPANION.replace("{name: batch}", "{name: other}")
    problems = loaded(f"{POOL}---\n{COMPANION}---\n{second}").diagnostics
    assert codes(problems) == [("second-companion", 17)]


def test_what_the_server_and_tools_wrote_is_not_declared():
    kept = {"team": "a", marks.EXTRA_FIELDS: '["spec.new"]'}
    written = [marks.OWNER, marks.PROTECT, "kubectl.kubernetes.io/last-applied-configuration"]
    metadata = {
        "name": "n2",
        "namespace": "default",
        "labels": {},
        "annotations": kept | dict.fromkeys(written, "x"),
        **dict.fromkeys(("uid", "resourceVersion", "creationTimestamp"), "1"),
        **{name: [] for name in ("finalizers", "ownerReferences", "managedFields")},
    }
    live = BODIES[0] | {"metadata": metadata, "status": {"selfLink": "x"}}
    expected = BODIES[0] | {"metadata": {"name": "n2", "namespace": "default", "annotations": kept}}
    assert declarable(Manifest(live)) == (Manifest(expected), [])
    result = loaded(dump([live]))
    assert bodies(result) == [expected]
    assert [manifest.body for manifest in result.objects] == [live]


@settings(max_examples=100)
@given(st.data())
def test_damaged_files_never_raise(data):
    text = "---\n".join((TEMPLATE, GROUP, CLASS, POOL, COMPANION))
    damage = st.sampled_from([*"\t\n\r\0:-[]{}&*!|>'\"#%\x85", "", "1", " []\n", "<<", "List"])
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(damage) + text[at + data.draw(st.integers(0, 12)) :]
    assert all(problem.file or problem.code == "no-known-objects" for problem in verdict(text))


def test_checking_a_file_does_not_import_pulumi():
    program = (
        "import sys; from nodeplan import files; from nodeplan.declare import checks\n"
        "found = files.load(['-']); checks.check_offline(found.declarations)\n"
        "print(len(found.declarations), 'pulumi' in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], input=BOTH.encode(), capture_output=True, check=True
    )
    assert result.stdout.split() == [b"2", b"False"]


def test_the_manual_states_the_limits():
    limits = (REPOSITORY / "docs/files.md").read_text(encoding="utf-8").partition("## Limits")[2]
    assert f"{parsing.MAX_BYTES >> 20} MiB" in limits
    assert f"{faults.MAX_DEPTH} levels" in limits
    assert f"{parsing.MAX_ALIASED_VALUES:,} values" in limits
    assert f"{parsing.MAX_GROWTH} times" in limits
    assert f"{parsing.FREE_EXPANSION >> 20} MiB to {parsing.MAX_EXPANSION >> 20} MiB" in limits
    assert f"{parsing.CHARACTERS_PER_VALUE} characters" in limits


def test_a_field_that_is_listed_as_new_is_sent_unchecked():
    listed = f"  annotations:\n    {marks.EXTRA_FIELDS}: spec.one, spec.two\nspec:\n  one: 1\n"
    text = TEMPLATE.replace("spec:\n", f"{listed}  two: 2\n  three: 3\n")
    assert [problem.field for problem in verdict(text)] == ["spec.three"]
    assert bodies(loaded(text))[0]["spec"]["one"] == 1


def test_from_yaml_declares_the_objects_and_names_what_it_leaves_out(tmp_path):
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
    (tmp_path / "pools.yaml").write_text(f"{BOTH}---\n{secret}", encoding="utf-8")
    found = declare(lambda: from_yaml(tmp_path / "pools.yaml", namespace="fleet"))
    assert found.manifests == [Manifest(b).set("metadata.namespace", "fleet").body for b in BODIES]
    (note,) = found.diagnostics
    assert (note.code, "1 Secret" in note.detail) == ("kinds-left-out", True)
