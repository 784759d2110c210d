"""A secret stays one where the program, a variable, a note or the cluster repeats it."""

import json
from urllib.parse import quote_plus

import pulumi
import pytest
import yaml

from nodeplan import from_yaml
from nodeplan.declare.redaction import MASK, Redactor, find_secret_fields
from nodeplan.gardener import MachineClass
from nodeplan.kinds.registry import require_api
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest
from nodeplan.model.plan import FieldChange, ObjectChange
from nodeplan.plan.writes import Write
from nodeplan.runtime.collection import collect
from tests.secrets.canaries import encoded

PASSWORD = 'Hun"ter 2\\é'
CONFIG = {"fleet:password": PASSWORD, "fleet:pin": "4711"}


def secret_settings(program, config=CONFIG):
    made = collect(program, project="fleet", stack_name="dev", config=config, secret_keys=[*config])
    (declaration,) = made.evaluation.declarations
    return {steps[-1] for steps in declaration.build({}).secret_fields.get("MachineClass", ())}


def machine_class(notes=None, **settings):
    made = Manifest.new("machine.sapcloud.io/v1alpha1", "MachineClass", "fleet", "a")
    return made.set("providerSpec", settings).annotated(notes or {})


@pytest.mark.parametrize(
    "copy",
    [
        json.dumps({"a": PASSWORD}),
        encoded(f"ops:{PASSWORD}"),
        f"a/{quote_plus(PASSWORD)}",
        PASSWORD.lower(),
        "4711",
        4711,
    ],
)
def test_secret_config_is_known_however_the_program_spelt_it(copy):
    settings = {"copy": copy, "disk": 47110, "image": "ami-4711"}

    def program():
        MachineClass("a", provider="X", provider_spec=settings, secret_ref={"name": "s"})

    assert secret_settings(program) == {"copy"}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${V}", "4711"),
        ("${V:1:3}", "Hunter2"),
        ("${V//t/-}", "Hunter2"),
        ('"${V}"', r"Hun\tter2"),
        ("${V}", "0x1f2e"),
        ("${V}", "Hunter2 # more"),
        ("'${V}'", "!?!?"),
    ],
)
def test_what_a_file_makes_of_a_secret_variable_is_secret(tmp_path, written, value):
    text = yaml.safe_dump(machine_class(copy="HERE", zone="${ZONE}").body)
    (file := tmp_path / "class.yaml").write_text(text.replace("HERE", written))
    variables = {"V": value, "ZONE": "a"}
    assert secret_settings(lambda: from_yaml(file, variables=variables), {"a:v": value}) == {"copy"}


@pytest.mark.parametrize("note", [marks.DECLARED_AS, marks.EARLIER_SETTINGS])
def test_a_note_that_is_made_from_an_objects_fields_is_as_secret_as_they_are(note):
    for settings, is_secret in (({"password": "1234"}, True), ({"zone": "a"}, False)):
        manifest = machine_class({note: "[]"}, **settings)
        found = find_secret_fields(require_api(manifest.key)[0], manifest)
        assert (("metadata", "annotations", note) in found) == is_secret


def run(program, secret):
    """Runs a program that is given a secret as a plain getter reads it."""
    return collect(
        lambda: program(pulumi.Config().require("it")),
        project="fleet",
        stack_name="dev",
        config={"fleet:it": secret},
        secret_keys=["fleet:it"],
    )


def declare_class(name="big", **args):
    usual = {"provider": "X", "provider_spec": {"zone": "north"}, "secret_ref": {"name": "s"}}
    MachineClass(name, **usual | args)


def later(value):
    return pulumi.Output.from_input(0).apply(lambda _: value)


@pytest.mark.parametrize(
    ("secret", "program", "place"),
    [
        ("hunter22", lambda it: declare_class(provider_spec={"tags": {it: "a"}}), "key of a map"),
        ("hunter22", lambda it: declare_class(provider_spec=later({it: "a"})), "key of a map"),
        ("hunter22", lambda it: declare_class(f"for-{it}"), "a name"),
        ("hunter22", lambda it: declare_class(namespace=it), "a name"),
        ("q7", lambda it: declare_class(provider_spec={"pin": it}), "too short"),
        ("471", lambda it: declare_class(provider_spec={"pin": int(it)}), "too short"),
        ("4711", lambda it: declare_class(provider_spec={"a": f"pin{it}"}), "too short"),
    ],
)
def test_a_plainly_read_secret_is_refused_where_it_cannot_be_masked(secret, program, place):
    made = run(program, secret)
    (problem,) = made.failure.diagnostics
    assert problem.code == "secret-exposed" and place in problem.detail
    assert problem.file.endswith("test_copies.py") and secret not in problem.detail + problem.fix


def test_a_short_secret_is_no_obstacle_if_it_is_unused_or_keeps_its_mark():
    assert run(lambda it: declare_class(), "q7").failure is None

    def program():
        declare_class(provider_spec={"pin": pulumi.Config().require_secret("it"), "a": "q7"})

    assert secret_settings(program, {"fleet:it": "q7"}) == {"pin"}


def test_a_short_secret_is_masked_as_a_files_variable(tmp_path):
    (file := tmp_path / "class.yaml").write_text(yaml.safe_dump(machine_class(copy="x${V}").body))

    def program():
        from_yaml(file, variables={"V": pulumi.Config().require("it")})

    assert secret_settings(program, {"fleet:it": "q7"}) == {"copy"}


@pytest.mark.parametrize("secret", ["hunter22", "q7"])
def test_a_stack_output_that_repeats_it_becomes_secret(secret):
    def program(it):
        declare_class()
        outputs = {"text": f"as {it}", "key": {it: 1}, "late": later([it]), "other": "plain"}
        for name, value in outputs.items():
            pulumi.export(name, value)

    stored = run(program, secret).registrations.resources.values()
    (shown,) = (each.masked for each in stored if "other" in each.masked)
    assert shown == {"text": MASK, "key": MASK, "late": MASK, "other": "plain"}


def test_the_plan_of_another_resource_hides_it():
    fields = (
        FieldChange(path="data.url", before="none", after="pw is hunter22"),
        FieldChange(path="data.hunter22", before=None, after="a"),
    )
    change = ObjectChange(
        api_version=None, kind="ConfigMap", namespace=None, name="a", action="update", fields=fields
    )
    shown = Redactor(frozenset({"hunter22"})).redact_change(change)
    assert "hunter22" not in repr(shown) and shown.fields[0].before == "none"


def test_the_live_copy_is_encrypted_and_its_metadata_too_if_it_has_a_secret():
    declared = machine_class(zone="a")
    content = ["providerSpec", "spec", "status"]
    assert Write(manifest=declared, recorded=None).secret_blocks() == content
    live = machine_class(zone="a", userData="pin")
    blocks = Write(manifest=declared, recorded=None, live=live).secret_blocks()
    assert blocks == ["metadata", *content]
