"""A secret stays one where the program, a variable, a note or the cluster repeats it."""

import json
from urllib.parse import quote_plus

import pytest
import yaml

from nodeplan import from_yaml
from nodeplan.declare.redaction import secret_fields
from nodeplan.gardener import MachineClass
from nodeplan.kinds.registry import registered
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest
from nodeplan.plan.steps import Write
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
        found = secret_fields(registered(manifest.key)[0], manifest)
        assert (("metadata", "annotations", note) in found) == is_secret


def test_the_live_copy_is_encrypted_and_its_metadata_too_if_it_has_a_secret():
    declared = machine_class(zone="a")
    content = ["providerSpec", "spec", "status"]
    assert Write(manifest=declared, recorded=None).secret_blocks() == content
    live = machine_class(zone="a", userData="pin")
    blocks = Write(manifest=declared, recorded=None, live=live).secret_blocks()
    assert blocks == ["metadata", *content]
