"""Whatever a model accepts, drawn from its Shape, so that a new field is covered at once.

The draws are seeded. NODEPLAN_EXAMPLES=200 searches harder than the default.
"""

import os
import re
import string
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import cycle
from random import Random

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from nodeplan.azure import apis as aks
from nodeplan.azure.agent_pool_models import AgentPool
from nodeplan.declare.declaration import Declaration
from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Api
from nodeplan.model.args import CommonArgs, PoolArgs, RotatingArgs
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.mismatches import find_variable
from nodeplan.model.schema import read_shape

NAMESPACE = "default"
INT32 = 2**31 - 1
EXAMPLES = int(os.environ.get("NODEPLAN_EXAMPLES", "8"))
AGENT_POOL_VERSIONS = [name for name in aks.AGENT_POOL_VERSIONS if name.startswith("v1api")]
ODD_TEXTS = ("", "12:00", "ON", "1", "50%", "a b", "a/b.c", "Büro 界😀", '"\\\n\t#', "x" * 300)


def examples(strategy, count):
    """Examples from hypothesis as a list, for checks that are cheaper in one batch."""
    found = []

    @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(strategy)
    def collect(value):
        found.append(value)

    collect()
    return found


@dataclass(frozen=True)
class Draw:
    """Whole objects are too big for hypothesis to draw quickly."""

    random: Random
    density: float
    """The chance that an optional field is set. At 1, no list or map is empty either."""
    wire: bool = True

    def value(self, shape, version=None):
        if shape.options:
            options = [option for option in shape.options if option.type is not Key]
            return self.value(self.random.choice(options), version)
        if shape.model:
            return {
                name: self.value(field.shape, version)
                for name, field in shape.index_fields(wire=self.wire, version=version).items()
                if field.required or self.random.random() < self.density
            }
        if shape.item:
            count = self.random.randint(self.density == 1, 2)
            items = [self.value(shape.item, version) for _ in range(count)]
            return items if shape.type is list else {self.word(): item for item in items}
        if shape.choices or shape.pattern:
            return self.random.choice(shape.choices or _matches(shape.pattern.regex))
        if shape.type in (int, float):
            return self.number(shape)
        return {str: self.text, bool: self.flag, object: self.anything}[shape.type]()

    def number(self, shape):
        low, high = (shape.range.low, shape.range.high) if shape.range else (None, None)
        low, high = -INT32 if low is None else low, INT32 if high is None else high
        small = min(max(self.random.randint(0, 5), low), high)
        between = self.random.randint if shape.type is int else self.random.uniform
        return self.random.choice([low, high, small, between(low, high)])

    def flag(self):
        return self.random.random() < 0.5

    def word(self):
        return "".join(self.random.choices(string.ascii_lowercase, k=self.random.randint(1, 6)))

    def text(self):
        return self.word() if self.flag() else self.random.choice(ODD_TEXTS)

    def anything(self):
        if self.flag():
            return self.random.choice([self.text(), self.flag(), -3, 0, 0.5, 1e-7])
        items = [self.anything() for _ in range(self.random.randint(0, 2))]
        return items if self.flag() else {self.text(): item for item in items}


def draws(seed, **options):
    densities = cycle((1, 0.5, 0.2, 0.8))
    return [Draw(Random(f"{seed} {i}"), next(densities), **options) for i in range(EXAMPLES)]


@cache
def _matches(regex):
    # Drawing from a pattern is slow, and hypothesis would take a look-ahead for text to write.
    bare = re.compile(re.sub(r"\(\?=[^()]*\)", "", regex), re.ASCII)
    alphabet = st.characters(min_codepoint=32, max_codepoint=126) | st.sampled_from(regex)
    drawn = examples(st.from_regex(bare, fullmatch=True, alphabet=alphabet), EXAMPLES)
    return [text for text in drawn if re.fullmatch(regex, text, re.A) and not find_variable(text)]


def _manifest(draw, api, version):
    fields = draw.value(read_shape(api.versions[version]), version)
    namespace = NAMESPACE if api.namespaced else None
    return Manifest.new(f"{api.group}/{version}", api.kind, namespace, "sample", **fields)


def _agent_pool(draw, version):
    spec = draw.value(read_shape(AgentPool).fields["spec"].shape, version)
    lacking = {field for field, _, _ in aks.find_missing_values(version, spec)}
    spec = {name: item for name, item in spec.items() if name not in lacking}
    group, kind = aks.AGENT_POOL
    return Manifest.new(f"{group}/{version}", kind, None, "embedded", spec=spec).body


@dataclass(frozen=True)
class Variant:
    """One version of a kind. An AKS pool has three that vary."""

    api: Api
    version: str
    machine_pool: str = ""
    agent_pool: str = ""

    def __str__(self):
        first = f"{self.api.kind}.{self.api.group}/{self.version}"
        return "+".join(filter(None, (first, self.machine_pool, self.agent_pool)))

    @cached_property
    def written(self):
        """For each example, the manifests of one component, as somebody could have written them."""
        return [self._unit(draw) for draw in draws(self)]

    def _unit(self, draw):
        primary = _manifest(draw, self.api, self.version)
        if not self.agent_pool:
            return [primary]
        reference = {"kind": primary.key.kind, "name": primary.key.name}
        if self.machine_pool == "v1beta1":
            reference["apiVersion"] = primary.api_version
        else:
            reference["apiGroup"] = primary.key.group
        companion = _manifest(draw, aks.MACHINE_POOL, self.machine_pool)
        return [
            primary.set("spec.resources", [_agent_pool(draw, self.agent_pool)]),
            companion.set("spec.template.spec.infrastructureRef", reference),
        ]


VARIANTS = [
    *(
        Variant(api, version)
        for kind, api in registry.index_apis().values()
        if api.kind == kind.name and not kind.always_rotates and api is not aks.INFRA
        for version in api.versions
    ),
    *(
        Variant(aks.INFRA, *versions)
        for versions in zip(
            cycle(aks.INFRA.versions),
            cycle(aks.MACHINE_POOL.versions),
            AGENT_POOL_VERSIONS,
        )
    ),
]


TYPED_KINDS = [
    kind for kind in registry.list_kinds() if kind.name != "Template" and not kind.is_view
]
"""A Template's spec is free-form, so only its provider's CRD can judge it."""


def kind_name(kind):
    return f"{kind.family}.{kind.name}"


@cache
def built(kind):
    """For each example, the manifests that a component makes of arguments that it accepts."""
    shared = (CommonArgs, PoolArgs, RotatingArgs)
    common = {"namespace", *(name for model in shared for name in read_shape(model).fields)}
    units = []
    for draw in draws(kind_name(kind), wire=False):
        args = {n: v for n, v in draw.value(read_shape(kind.args)).items() if n not in common}
        if "agent_pool_api_version" in args:  # Its pattern admits versions that do not exist yet.
            args["agent_pool_api_version"] = draw.random.choice(AGENT_POOL_VERSIONS)
        result = Declaration(kind=kind, name="sample", args=args).build({})
        if not result.problems:
            units.append(list(result.unit.objects))
    assert units, "No drawn arguments were accepted."
    return units
