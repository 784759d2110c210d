"""What can be declared: every registered kind, its contract's sample, and values for its model."""

import re
from collections import Counter

from nodeplan.kinds import registry
from nodeplan.kinds.pools import Holder, Pool
from nodeplan.model.manifest import Key
from nodeplan.model.schema import read_shape
from nodeplan.model.values import replace
from tests.models.samples import Draw, kind_name
from tests.testing import test_contract

KINDS = {kind_name(kind): kind for kind in registry.list_kinds()}
HOLDERS = [name for name, kind in KINDS.items() if isinstance(kind, Holder)]
POOLS = [name for name, kind in KINDS.items() if isinstance(kind, Pool)]

_NOT_DRAWN = ("namespace", "timeout", "extra")
"""The first two are the player's, and the last has no model."""
_TEXTS = ("1", "2", "25%", "50%", "100%", "30s", "5m", "v1.33.1", "v1.34.1", "a", "b", "c1")


class CannotDraw(Exception):
    """A registered kind would go unexplored."""


class _Version:
    """It makes no object, so the contracts do not fit it."""

    args = {"version": "v1.33.2"}  # noqa: RUF012
    replacing = {"version": "v1.34.1"}  # noqa: RUF012


def contract_of(name):
    if name == "capi.ClusterVersion":
        return _Version
    suites = (each for title, each in vars(test_contract).items() if title.startswith("Test"))
    if found := next((each for each in suites if each.component.kind == KINDS[name]), None):
        return found
    raise CannotDraw(f"{name} has no suite in tests/testing/test_contract.py to start from.")


def fields_of(name):
    return {
        n: each for n, each in read_shape(KINDS[name].args).fields.items() if n not in _NOT_DRAWN
    }


def has_namespace(kind):
    return "namespace" in read_shape(kind.args).fields


def takes_component(shape):
    return any(each.type is Key for each in (shape, *shape.options))


SHARED_BY = Counter(field for name in KINDS for field in fields_of(name))
"""How many kinds have a field of each name."""


class Values(Draw):
    """Values of the size that people write, so that most of them get past the checks."""

    def value(self, shape, version=None):
        if shape.pattern and not shape.choices:
            fitting = [text for text in _TEXTS if re.fullmatch(shape.pattern.regex, text)]
            shape = replace(shape, choices=tuple(fitting))
        drawn = super().value(shape, version)
        if isinstance(drawn, dict) and drawn.keys() == {"min", "max"}:
            return {"min": min(*drawn.values(), 3), "max": max(drawn.values()) + 4}
        return drawn

    def number(self, shape):
        low, high = (shape.range.low, shape.range.high) if shape.range else (None, None)
        number = self.random.choice((0, 1, 1, 2, 3, 4, 5, 6, 8))
        number = number if low is None or number >= low else low + number
        return number if high is None else min(number, high)

    def text(self):
        return self.random.choice(_TEXTS)

    def anything(self):
        return self.text()


def nudged(value, dice):
    """The value with one number changed, even in a text or deep in a map. None if it has none."""
    if isinstance(value, dict | list):
        places = list(value) if isinstance(value, dict) else list(range(len(value)))
        for place in dice.sample(places, len(places)):
            if (new := nudged(value[place], dice)) is not None:
                changed = value.copy()
                changed[place] = new
                return changed
    elif isinstance(value, str) and (numbers := list(re.finditer(r"\d+", value))):
        found = dice.choice(numbers)
        return f"{value[: found.start()]}{nudged(int(found[0]), dice)}{value[found.end() :]}"
    elif type(value) is int:
        near = {value + 1, value + 2, value * 2, value // 2, max(value - 1, 0)} - {value}
        return dice.choice(sorted(each for each in near if each <= max(value + 2, 8)))
    return None
