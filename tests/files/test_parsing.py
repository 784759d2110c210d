import json
import os
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan.files import dump, parsing
from nodeplan.model.manifest import UNKNOWN
from nodeplan_cli import toolchain

TEXT = [
    *("12:00", "2024-01-01", "2024-01-01T10:00:00Z", "=", "<<", "oN", "yES", "nULL", "_1", "1e"),
    *("1e400", "0x", "._5", "0x1p2", "1.2.3", "1,000", "13:00-5", "\u0663", "9" * 5000),
]
SCALARS = {
    **{text: text for text in TEXT},
    **dict.fromkeys(("ON", "y", "Yes", "TRUE", '!!bool "yes"'), True),
    **dict.fromkeys(("N", "off", "No"), False),
    "0755": 493,
    "0o17": 15,
    "089": 89,
    "0X1f": 31,
    "-0b11": -3,
    "1_000": 1000,
    "+1": 1,
    "1e3": 1000,
    "12e03": 12000,
    "1.0": 1,
    "1.": 1,
    "1.30": 1.3,
    "-.5": -0.5,
    "1e-7": 1e-7,
    "!!str 1": "1",
    '!!int "1"': 1,
    "!!binary aGk=": "hi",
    "!foo 12": "12",
    "'ON'": "ON",
}
STRUCTURES = {
    "{1: a, 1.5: b, on: c, 0x10: d}": {"1": "a", "1.5": "b", "true": "c", "16": "d"},
    "{<<: [{a: 2}, {a: 3, b: 1}], b: 2}": {"a": 2, "b": 2},
    "{a: 1, <<: {a: 2}}": {"a": 2},
    '{"<<": {a: 1}}': {"<<": {"a": 1}},
    "[&a 1, &a 2, *a, null]": [1, 2, 2, None],
}
CASES = SCALARS | STRUCTURES
HEAD = {"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "a"}}

tricky = st.sampled_from([*TEXT[:-1], "y", "~", "", "1_0", "0o7", ".5", "a\n---\nb", " a\n\n"])
texts = tricky | st.text() | st.text("\n\r\t \x85\u2028\ufeff#:-'\"%a")
values = st.recursive(
    texts | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e15, 1e15),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


def value_of(text):
    (document,), errors = parsing.parse(text, "f.yaml")
    assert errors == []
    return document.value


def read_by_kubectl(text, tmp_path):
    kubectl = toolchain.servers(print) / "kubectl"
    (tmp_path / "empty").touch()
    result = subprocess.run(
        [kubectl, "annotate", "--local", "-f", "-", "a=b", "-o", "json"],
        input=text.encode(),
        env=os.environ | {"KUBECONFIG": str(tmp_path / "empty")},
        capture_output=True,
        check=True,
    )
    return json.loads(result.stdout)["values"]


@pytest.mark.parametrize("written", CASES, ids=lambda text: text[:30])
def test_values_have_their_meaning(written):
    assert repr(value_of(f"v: {written}")["v"]) == repr(CASES[written])


@pytest.mark.toolchain
def test_kubectl_gives_those_values_the_same_meaning(tmp_path):
    text = dump([HEAD]) + "values:\n" + "".join(f"- {written}\n" for written in CASES)
    assert json.dumps(read_by_kubectl(text, tmp_path), sort_keys=True) == json.dumps(
        list(CASES.values()), sort_keys=True
    )


@pytest.mark.toolchain
def test_what_is_dumped_reads_back_the_same_everywhere(tmp_path):
    seen = []

    @settings(max_examples=150)
    @given(values)
    def collect(value):
        seen.append(value)

    collect()
    seen += [{text: text} for text in CASES]
    text = dump([HEAD | {"values": seen}])
    assert value_of(text)["values"] == seen
    assert yaml.load(text, yaml.CSafeLoader)["values"] == seen
    assert read_by_kubectl(text, tmp_path) == seen


def test_dump_writes_an_unknown_value_as_text_and_no_aliases():
    shared = {"a": UNKNOWN}
    expected = "one:\n  a: (known after apply)\ntwo:\n  a: (known after apply)\n---\nb: 1\n"
    assert dump([{"one": shared, "two": shared}, {"b": 1}]) == expected


@settings(max_examples=50)
@given(values, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_json_is_read_as_json(value, indent, ensure_ascii):
    text = json.dumps({"v": value}, indent=indent, ensure_ascii=ensure_ascii)
    assert value_of(text) == {"v": value}


def test_every_field_has_its_line_in_yaml_and_json():
    text = 'a: 1\n---\n# note\nb:\n  - c: 1\n    d: 2\n---\n{\n"e": [\n1]}\n{"f": 1}'
    assert [document.lines for document in parsing.parse(text, "f")[0]] == [
        {(): 1, ("a",): 1},
        {(): 4, ("b",): 4, ("b", 0): 5, ("b", 0, "c"): 5, ("b", 0, "d"): 6},
        {(): 8, ("e",): 9, ("e", 0): 10},
        {(): 11, ("f",): 11},
    ]


def test_null_fields_are_absent():
    assert value_of("a:\nb: {c: ~, d: null}\ne: ''") == {"b": {}, "e": ""}


@pytest.mark.parametrize(
    ("text", "code", "line", "says"),
    [
        ("a:\n  b: 1\n  b: 2\n", "duplicate-key", 3, "line 2"),
        ("kind: A\nb: 1\nkind: B\nb: 2\n", "duplicate-key", 3, "---"),
        ("a: 1\n---\nb:\n\tc: 1\n", "invalid-yaml", 4, "tab"),
        ("a:\n  b: 1\n\tc: 1\n", "invalid-yaml", 3, "tab"),
        ("a:\n  b: 1\n\u00a0 c\n", "invalid-yaml", 3, "no-break"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n", "invalid-yaml", 2, "merge conflict"),
        ("a: 1\nb: {{ .Values.b }}\n", "invalid-yaml", 2, "template"),
        ('// Ours\n{\n"a": 1\n}', "invalid-yaml", 1, "comments"),
        ("a: 1\nb: [${B}]\n", "invalid-yaml", 2, "--var"),
        ("a: 1\nb: 'open\nc: 1\n", "invalid-yaml", 3, "from line 2"),
        ("é: éééé\nb: \x00\n", "invalid-yaml", 2, "U+0000"),
        ("a: &x 1\n---\nb: *x\n", "invalid-yaml", 3, "same document"),
        ("a: &x [*x]\n", "invalid-yaml", 1, "An alias"),
        ("a: 1\n~: 1\n", "invalid-yaml", 2, "null"),
        ("<<: 1\n", "invalid-yaml", 1, "map"),
        ("a: !!int x\n", "invalid-yaml", 1, "!!int"),
        ("[" * 100_000, "file-limit", 1, "100 deep"),
        ('{"a":' * 100_000, "file-limit", 1, "100 deep"),
        (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", "file-limit", 2, "100 deep"),
        (
            "".join(f"- &{n + 1} [{f'*{n}, ' * 9 if n else 'x'}]\n" for n in range(30)),
            "file-limit",
            6,
            "in full",
        ),
        (f"- &a {'x' * 100_000}\n- [{'*a, ' * 1000}]", "file-limit", 2, "in full"),
        (f"#{' ' * 10**6}\n- &a [{'1,' * 999}]\n- [{'*a,' * 1001}]", "file-limit", 3, "1,000,000"),
        (f"- &a [{'1,' * 999}]\n- {'[' * 97}{'*a,' * 1000}{']' * 97}", "file-limit", 2, "in full"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fault_is_named_with_its_line(text, code, line, says):
    (problem,) = parsing.parse(text, "f.yaml")[1]
    assert (problem.code, problem.file, problem.line) == (code, "f.yaml", line)
    assert says in f"{problem.detail} {problem.fix}"


def test_a_broken_document_hides_neither_the_others_nor_their_faults():
    documents, errors = parsing.parse("a: [\n---\nb: 1\n---\nc: d: e\n", "f")
    assert [document.value for document in documents] == [{"b": 1}]
    assert [problem.line for problem in errors] == [1, 5]


def test_a_syntax_error_does_not_quote_the_file():
    (problem,) = parsing.parse("password: hunter2: x\n", "f")[1]
    assert "hunter2" not in str(problem)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("on: 1", "key-not-as-written"),
        ("1.10: a", "key-not-as-written"),
        ("{a: 1, <<: {a: 2}}", "merge-overrides-key"),
        ("a: caf\ufffd", "damaged-text"),
    ],
)
def test_what_kubectl_changes_in_silence_is_warned_about(text, code):
    (document,), _ = parsing.parse(text, "f")
    assert [problem.code for problem in document.warnings] == [code]
