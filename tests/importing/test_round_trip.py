"""Objects to code to objects loses nothing, and the code passes the linters."""

import ast
import re
from functools import cache

import pytest

from nodeplan.files import declarable
from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.testing import declare
from nodeplan_cli.importing import generate
from nodeplan_cli.importing.translation import translate
from tests.importing import roundtrip
from tests.models import samples, upstream
from tests.support.shared import REPOSITORY

WITHOUT_ARGUMENT = (
    # Drawn at random, these contradict the size or the cluster.
    r"\.(count|minCount|maxCount|clusterName)$",
    # Cluster API refuses these on a MachinePool.
    r"^MachinePool:.*\.taints$",
    # The arguments are in whole seconds, as in v1beta2.
    r"^MachinePool:.*Timeout$",
    # Parts of a reference that do not say which object is meant.
    r"\.providerSpec($|\.valueFrom)",
    r"Ref\.namespace$",
)


@pytest.mark.parametrize("kind", registry.list_kinds(), ids=samples.kind_name)
def test_what_a_component_built_is_built_again_from_its_arguments(kind):
    for manifests in samples.built(kind):
        served = roundtrip.served_by(manifests)
        unit = Unit(kind, tuple(declarable(manifest)[0] for manifest in manifests))
        again = translate(unit, served, lambda key: False).build(served).unit.objects
        assert roundtrip.meaning(again) == roundtrip.meaning(manifests)


@cache
def fleet(variant_name):
    """A variant's examples as the objects of one cluster, and their code."""
    (variant,) = (each for each in samples.VARIANTS if str(each) == variant_name)
    manifests = [
        manifest.set("metadata.namespace" if manifest.key.namespace else "metadata.name", f"n{i}")
        for i, unit in enumerate(variant.written)
        for manifest in unit
    ]
    return manifests, generate(Objects(manifests, served=roundtrip.served_by(manifests)))


@pytest.mark.parametrize("variant", [str(variant) for variant in samples.VARIANTS])
def test_generated_objects_come_back_from_their_code_or_are_skipped_by_name(variant):
    manifests, result = fleet(variant)
    notes = [note for note in result.diagnostics if note.summary.startswith("Skipped")]
    skipped = {note.object.split("/")[1] for note in notes}
    kept = [m for m in manifests if (m.key.namespace or m.key.name) not in skipped]
    assert result.count >= len(skipped) / 2, "\n".join(map(str, notes))
    assert roundtrip.meaning(roundtrip.declared(result, manifests)) == roundtrip.meaning(kept)


@pytest.mark.parametrize("variant", [str(variant) for variant in samples.VARIANTS])
def test_only_odd_fields_need_extra(variant):
    extras = (
        ast.literal_eval(node.value)
        for node in ast.walk(ast.parse(fleet(variant)[1].code))
        if isinstance(node, ast.keyword) and node.arg == "extra"
    )
    paths = {path for extra in extras for path, value in extra.items() if value}
    assert [path for path in paths if not re.search("|".join(WITHOUT_ARGUMENT), path)] == []


@pytest.mark.parametrize("name", [name for name in upstream.FILES if name != upstream.INVALID])
def test_upstream_examples_come_back_from_their_code_with_no_extra(name):
    loaded = upstream.loaded(name)
    manifests = [manifest for item in loaded.declarations for manifest in item.manifests]
    result = generate(loaded.objects)
    assert (result.count, result.diagnostics) == (len(loaded.declarations), [])
    assert "extra=" not in result.code
    assert roundtrip.meaning(roundtrip.declared(result, manifests)) == roundtrip.meaning(manifests)
    offline = declare(roundtrip.program(result))
    assert offline.errors == []
    assert {Manifest(body).key for body in offline.manifests} == {m.key for m in manifests}


@pytest.mark.slow
def test_all_of_that_code_passes_ruff_and_strict_mypy(tmp_path):
    examples = [upstream.loaded(name).objects for name in upstream.FILES]
    results = [
        *(fleet(str(variant))[1] for variant in samples.VARIANTS),
        *map(generate, examples),
        generate(Objects(manifest for objects in examples for manifest in objects)),
    ]
    for index, result in enumerate(results):
        (tmp_path / f"stack_{index}.py").write_text(result.code, encoding="utf-8")
    assert not (found := roundtrip.ruff_complaints(tmp_path)), found
    cache_option = f"--cache-dir={REPOSITORY / '.mypy_cache' / 'imported'}"
    assert not (found := roundtrip.complaints(tmp_path, "mypy", "--strict", cache_option)), found
