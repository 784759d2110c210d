"""Manifest to model to manifest loses nothing."""

import io
import re

import pytest

from nodeplan.azure import apis as aks
from nodeplan.azure.agent_pool_models import AgentPoolSpec
from nodeplan.files import dump, load
from nodeplan.kinds import registry
from nodeplan.model.manifest import leaves
from nodeplan.model.schema import from_wire, to_wire
from tests.models import samples

HEAD = ("apiVersion", "kind", "metadata")
WRITTEN_BY_CONTROLLERS = "providerIDList"
MACHINE = ("spec", "template", "spec")
SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}

each_variant = pytest.mark.parametrize("variant", samples.VARIANTS, ids=str)


def meaning(steps, value):
    """Cluster API respells versions and durations, and nodeplan sends them in its spelling."""
    if steps[:-1] == MACHINE and re.fullmatch(r"node\w+Timeout", steps[-1]):
        parts = re.findall(r"([\d.]+)([^\d.]+)", value)
        return round(sum(float(count) * SECONDS[unit] for count, unit in parts), 3)
    return value.removeprefix("v") if steps == (*MACHINE, "version") else value


def fields(manifest):
    """Without zeros and empty values, which a server may drop too."""
    found = ((steps, meaning(steps, value)) for steps, value in leaves(manifest.body))
    return {
        steps: value
        for steps, value in found
        if (value or value is False) and WRITTEN_BY_CONTROLLERS not in steps
    }


@each_variant
def test_python_spelling_holds_every_field(variant):
    for manifest in (manifest for unit in variant.written for manifest in unit):
        model = registry.require_api(manifest.key)[1].versions[manifest.version]
        body = {name: value for name, value in manifest.body.items() if name not in HEAD}
        assert to_wire(model, from_wire(model, body)) == body
        if manifest.key.kind == aks.INFRA.kind:
            spec = manifest.get("spec.resources[0].spec")
            assert to_wire(AgentPoolSpec, from_wire(AgentPoolSpec, spec)) == spec


@each_variant
def test_a_file_declares_every_field_that_it_sets(variant):
    for unit in variant.written:
        text = dump(manifest.body for manifest in unit)
        loaded = load(["-"], stdin=io.BytesIO(text.encode()))
        (declaration,) = loaded.declarations
        for written, sent in zip(unit, declaration.build({}).unit.objects, strict=True):
            kept = fields(sent)
            assert {s: v for s, v in fields(written).items() if kept.get(s) != v} == {}
