"""Whatever the models accept, the upstream CRDs accept on a real API server, or a rule refuses."""

import re

import pytest

from nodeplan.azure import apis as aks
from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.files import declarable
from nodeplan.kinds import registry
from nodeplan.model.manifest import Manifest, parse_path, within
from tests.models import samples
from tests.support.clusters import ApiError

RESOURCES = ("spec", "resources")
REFUSED_FIELD = re.compile(
    r"(?:: \[?|, )([a-z][\w.\[\]]*): (?:Invalid|Required|Unsupported|Duplicate|Too)"
    r'|"([\w.\[\]]+)" must'
    r"|\.(spec[\w.\[\]]*): (?:duplicate|field not declared)"
)


@pytest.fixture
def unforeseen(bare):
    """What the server says about a unit, where no error of ours names the same field."""

    def refusal(manifest, foreseen, at=()):
        if (*at, "metadata", "name") in foreseen:
            manifest = manifest.set("metadata.name", "fit-for-a-url")
        try:
            bare.dry_run(manifest.body)
        except ApiError as refused:
            found = REFUSED_FIELD.findall(refused.message)
            fields = {(*at, *parse_path("".join(groups))) for groups in found}
            missed = [
                field
                for field in fields
                if not any(within(field, error) or within(error, field) for error in foreseen)
            ]
            if missed or not fields:
                yield f"{missed} {manifest.api_version} {refused.message}"

    def refusals(unit):
        manifests = tuple(declarable(manifest)[0] for manifest in unit)
        kind = registry.find_kind(unit[0].key)
        problems = check_offline([Declaration(kind=kind, name="", args={}, manifests=manifests)])[1]
        errors = [
            (p.object, parse_path(p.field)) for p in problems if p.severity == "error" and p.field
        ]
        for manifest in manifests:
            foreseen = [steps for at, steps in errors if at == str(manifest) and steps != ("spec",)]
            yield from refusal(manifest, foreseen)
            for index, body in enumerate(manifest.get(RESOURCES) or ()):
                if body.get("kind") == aks.AGENT_POOL[1]:
                    pool = Manifest(body).set("metadata.namespace", "default")
                    yield from refusal(pool, foreseen, (*RESOURCES, index))

    return refusals


@pytest.mark.parametrize("variant", samples.VARIANTS, ids=str)
def test_a_real_server_accepts_what_nodeplan_accepts(unforeseen, variant):
    found = sorted({text for unit in variant.written for text in unforeseen(unit)}, key=len)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("kind", samples.TYPED_KINDS, ids=samples.kind_name)
def test_a_real_server_accepts_what_a_component_builds(unforeseen, kind):
    found = sorted({text for unit in samples.built(kind) for text in unforeseen(unit)}, key=len)
    assert not found, "\n".join(found)


def test_the_server_would_notice_a_field_that_the_crd_lacks(bare):
    (manifest, *_), *_ = samples.VARIANTS[0].written
    with pytest.raises(ApiError, match="invented"):
        bare.dry_run(manifest.set("spec.invented", 1).body)
