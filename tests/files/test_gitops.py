"""Variables, kustomizations and SOPS."""

import io
import os

import pytest
import yaml
from click.testing import CliRunner

from nodeplan import from_yaml
from nodeplan.files import kustomizations, load
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.testing import plan_between
from nodeplan_cli import toolchain
from nodeplan_cli.commands.import_ import import_
from nodeplan_cli.commands.offline import validate
from tests.support.shared import REPOSITORY

CLASS = """\
apiVersion: metal.sidero.dev/v1alpha2
kind: ServerClass
metadata:
  name: storage
spec:
  selector:
    matchLabels:
      role: storage
  configPatches:
  - op: add
    path: /cluster/secret
    value: VALUE
"""
CIPHERTEXT = "ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]"


def holding(value):
    return CLASS.replace("VALUE", value)


def read(text, **options):
    return load(["-"], stdin=io.BytesIO(text.encode()), **options)


def patch_of(loaded):
    return loaded.declarations[0].manifests[0].get("spec.configPatches[0].value")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${N}", 3),
        ("'${N}'", "3"),
        ("a-${N}-${N} # ${OTHER}", "a-3-3"),
        ("${EMPTY:=small}", "small"),
        ("${ABSENT:-1.5}", 1.5),
        ("${N:=4}", 3),
        ("${EMPTY}", None),
        ("$${N} $N $$", "${N} $N $"),
        ("${LIST}", ["a", "b"]),
        ("[${N}, ${ N }]", [3, 3]),
        ("{'k${N}': ['${N}']}", {"k3": ["3"]}),
        ('${ABSENT:=""}', ""),
        ("${QUOTE}${N}${QUOTE}", "3"),
        ("${ABSENT:=a-${N}-${EMPTY=b}}", "a-3-b"),
        ("${N:=${ABSENT}}", 3),
        ("${AGAIN}", "${N}"),
        ("${#FILE} ${FILE^} ${FILE^^} ${FILE:2} ${FILE:2:1}", "7 A/b.c.d A/B.C.D b.c.d b"),
        ("${FILE#*.} ${FILE##*.} ${FILE%.*} ${FILE%%.*}", "c.d d a/b.c a/b"),
        ("${FILE/./} ${FILE//./-} ${FILE/#a/x} ${FILE/\\//-}", "a/bc.d a/b-c-d x/b.c.d a-b.c.d"),
    ],
)
def test_variables_are_filled_in(written, value):
    variables = {"N": "3", "EMPTY": "", "LIST": "[a, b]", "QUOTE": '"', "AGAIN": "${N}"}
    loaded = read(holding(written), variables=variables | {"FILE": "a/b.c.d"})
    assert (patch_of(loaded), loaded.diagnostics) == (value, [])


@pytest.mark.parametrize(
    ("written", "line", "says"),
    [
        ("${SIZ}", 12, "mean SIZE?"),
        ("[${SIZE/1/${OTHER}}]", 12, "OTHER"),
        ("${items[0]}", 12, "Write $${"),
        ("${SIZE:=hunter2", 12, "never closed"),
        ("a\n${FIELDS}\nstatus: {}", 13, "FIELDS"),
        ("${LINES}\n    more: ${OTHER}", 13, "OTHER"),
    ],
)
def test_a_variable_that_cannot_be_filled_in_is_named_on_its_line(written, line, says):
    (problem,) = read(holding(written), variables={"SIZE": "1", "LINES": "a\n\n\n"}).diagnostics
    assert (problem.code, problem.line) == ("unsubstituted-variable", line)
    assert says in str(problem) and "hunter2" not in str(problem)


def test_a_field_keeps_its_line_after_a_value_of_several_lines():
    text = f"{holding('${LINES}')}---\n{CLASS.replace('name: storage', 'name: 7')}"
    (problem,) = read(text, variables={"LINES": "a\n\n\n"}).diagnostics
    assert (problem.code, problem.line) == ("wrong-type", 17)


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("${" * 30_000, "unsubstituted-variable"),
        ("${A:=" * 12_000, "file-limit"),
        ("${BIG}" * 10_000, "file-limit"),
        ("${BIG//a/${BIG}}", "file-limit"),
        ("${BIG##*b}", "file-limit"),
    ],
    ids=range(5),
)
def test_an_expansion_past_the_limits_is_one_refusal(written, code):
    loaded = read(holding(written), variables={"BIG": "a" * 2**20})
    assert [problem.code for problem in loaded.diagnostics] == [code]


def test_a_required_variable_does_not_take_its_complaint_for_a_value():
    text = holding("${N:?must be set}")
    assert patch_of(read(text, variables={"N": "3"})) == 3
    assert [each.code for each in read(text, variables={}).diagnostics] == [
        "unsubstituted-variable"
    ]


def test_a_password_that_yaml_takes_for_an_alias_is_not_quoted():
    (problem,) = read(holding("*hunter2")).diagnostics
    assert problem.code == "invalid-yaml" and "hunter2" not in str(problem)


def test_an_object_that_is_local_config_is_not_declared():
    for value, count in (("true", 0), ("false", 1)):
        mark = f"  annotations: {{config.kubernetes.io/local-config: '{value}'}}\nspec:"
        assert len(read(CLASS.replace("spec:", mark)).declarations) == count


@pytest.mark.parametrize("variables", [None, {}])
def test_a_variable_with_no_value_does_not_make_an_object_local_config(tmp_path, variables):
    mark = "  annotations: {config.kubernetes.io/local-config: '${LOCAL}'}\nspec:"
    (file := tmp_path / "class.yaml").write_text(CLASS.replace("spec:", mark))
    result = plan_between(None, lambda: from_yaml(file, variables=variables))
    assert result.failed and "unsubstituted-variable" in {each.code for each in result.diagnostics}


def test_skip_leaves_a_family_or_a_kind_alone_and_refuses_a_slip():
    fleet = (REPOSITORY / "tests/capi/fleet.yaml").read_text()

    def declared(*skip):
        loaded = read(f"{CLASS}---\n{fleet}", skip=skip)
        errors = [each.fix for each in loaded.diagnostics if each.severity == "error"]
        return errors or {item.kind.name for item in loaded.declarations}

    assert declared() > {"ServerClass", "MachineDeployment"}
    assert "ServerClass" not in declared("ServerClass")
    assert declared("capi") == declared("MachineDeployment.cluster.x-k8s.io") == {"ServerClass"}
    assert declared("cappi") == ["Did you mean capi?"]


def test_other_kinds_and_exempt_objects_need_no_values():
    switch = "  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}\nspec:"
    other = "apiVersion: argoproj.io/v1\nkind: WorkflowTemplate\nmetadata: {name: a}\na: [${A}]\n"
    loaded = read(f"{holding('${A}').replace('spec:', switch)}---\n{other}", variables={})
    assert (patch_of(loaded), loaded.diagnostics) == ("${A}", [])


SCRIPT = '"#!/bin/sh\\njoin --token %s\\n"'


@pytest.mark.parametrize(
    ("before", "after", "variables", "codes"),
    [
        (None, "${TOKEN}", None, ["unsubstituted-variable"]),
        ("hunter2", "${TOKEN:=hunter3}", None, ["unsubstituted-variable"]),
        ("hunter2", "{'${TOKEN}': a}", None, ["unsubstituted-variable"]),
        ("hunter2", "${TOKEN}", {"TOKEN": "hunter2"}, []),
        ("echo $${TOKEN}", "echo ${TOKEN} again", None, []),
        (None, SCRIPT % "${TOKEN}", None, []),
        (SCRIPT % "hunter2", SCRIPT % "${TOKEN}", None, ["unsubstituted-variable"]),
        (SCRIPT % "$${TOKEN}", SCRIPT % "$${TOKEN}", None, ["unsubstituted-variable"]),
        (None, '"a: 1\\nb: ${TOKEN}"', None, ["possible-variable"]),
        (None, "{content: '${TOKEN}'}", None, []),
        (None, "a", {"TOKEN": 1.30}, ["wrong-type"]),
    ],
)
def test_a_variable_is_never_planned_over_a_value(tmp_path, before, after, variables, codes):
    (tmp_path / "before.yaml").write_text(holding(before or ""))
    (tmp_path / "after.yaml").write_text(holding(after))
    plan = plan_between(
        before and (lambda: from_yaml(tmp_path / "before.yaml", variables={})),
        lambda: from_yaml(tmp_path / "after.yaml", variables=variables),
    )
    found = [each for each in plan.diagnostics if each.code in codes or each.severity == "error"]
    assert [each.code for each in found] == codes
    assert all("TOKEN" in str(each) and "hunter" not in str(each) for each in found)


def test_the_commands_take_values_and_refuse_a_file_that_lacks_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, runner = CLASS.replace("role: storage", "role: ${ROLE}"), CliRunner()
    assert "ROLE has no value" in runner.invoke(validate, ["-"], text).output
    assert "no problems" in runner.invoke(validate, ["-", "--var", "ROLE=a"], text).output
    assert "has no value" in str(runner.invoke(import_, ["-"], holding("${A}")).exception)
    assert '"edge"' in runner.invoke(import_, ["-", "--var", "ROLE=edge"], text).output
    assert "NAME=VALUE" in runner.invoke(validate, ["-", "--var", "ROLE"], text).output


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (holding(CIPHERTEXT), ["encrypted-file"]),
        (f"apiVersion: {CIPHERTEXT}\nkind: {CIPHERTEXT}\nspec: {{}}", ["encrypted-file"]),
        (f"token: {CIPHERTEXT}", ["encrypted-file"]),
        (f"{CLASS}---\napiVersion: {CIPHERTEXT}\nkind: {CIPHERTEXT}\ndata: {{}}", []),
        (f"{CLASS}---\napiVersion: v1\nkind: Secret\ndata:\n  a: {CIPHERTEXT}", []),
    ],
    ids=range(5),
)
def test_ciphertext_is_refused_unless_it_is_a_secrets(text, codes):
    assert [problem.code for problem in read(text).diagnostics] == codes


@pytest.fixture
def overlay(tmp_path):
    (tmp_path / "class.yaml").write_text(holding("${N}"))
    (tmp_path / "unlisted.yaml").write_text(CLASS.replace("name: storage", "name: off-duty"))
    (file := tmp_path / "kustomization.yaml").write_text("resources: [class.yaml]\n")
    return file


def test_a_kustomization_that_only_lists_files_needs_no_program(overlay, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for paths in ([overlay.parent], sorted(overlay.parent.iterdir())):
        (item,) = load(paths).declarations
        assert item.sources[0].file == str(overlay.with_name("class.yaml"))
    overlay.write_text("resources: [class.yaml]\nnamePrefix: a-\n")
    (problem,) = load([overlay.parent]).diagnostics
    assert problem.code == "kustomize-failed" and "kubectl kustomize" in problem.fix


@pytest.mark.toolchain
def test_any_other_kustomization_is_built(overlay, monkeypatch):
    monkeypatch.setenv("PATH", os.fspath(toolchain.servers(print)))
    overlay.write_text(yaml.safe_dump({"resources": ["class.yaml"], "namePrefix": "a-"}))
    loaded = load([overlay.parent], variables={"N": "3"})
    assert ([item.name for item in loaded.declarations], patch_of(loaded)) == (["a-storage"], 3)
    overlay.write_text("resources: [absent.yaml]\n")
    (problem,) = load([overlay.parent]).diagnostics
    assert problem.code == "kustomize-failed" and "absent.yaml" in problem.detail


def test_a_kustomization_in_utf_16_is_confined_like_any_other(overlay):
    overlay.write_text("namePrefix: a-\nresources: [../elsewhere.yaml]\n", "utf-16")
    with pytest.raises(NodeplanError, match="outside-repository"):
        kustomizations.build(str(overlay), overlay.parent.resolve())
