"""Kubernetes quantities, and the size of a machine that they describe."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

from nodeplan.kinds.deployments.models import QUANTITY
from nodeplan.model.args import NodeSize
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Manifest

MEMORY_UNIT = warning("machine-class-memory-unit", "Memory is less than 1 MiB")

_MIB, _GIB = 2**20, 2**30
_PREFERRED = ("Ti", "Gi", "Mi", "T", "G", "M", "", "m", "u", "n")


def parse_quantity(quantity: object) -> Fraction | None:
    """The number that a quantity stands for, to 15 digits; None for anything else."""
    return _parse(str(quantity))


@lru_cache(maxsize=4096)
def _parse(text: str) -> Fraction | None:
    # The parser also takes what Kubernetes refuses, such as "8 GB".
    if not re.fullmatch(QUANTITY.regex, text, re.ASCII):
        return None
    # Most runs meet no quantity, and the import takes 30 ms.
    from quantiphy import Quantity

    value = float(Quantity(text, binary=True))
    return Fraction(value if value.is_integer() else repr(value))


def respell_quantity(quantity: object) -> object:
    """One spelling for each amount, so that 8192Mi equals 8Gi and 2 equals "2"."""
    value = parse_quantity(quantity)
    if not value:
        return quantity if value is None else "0"
    counts = ((value / (parse_quantity(f"1{unit}") or 1), unit) for unit in _PREFERRED)
    return next((f"{count}{unit}" for count, unit in counts if count.denominator == 1), quantity)


def parse_size(capacity: Mapping[str, Any] | None) -> NodeSize | None:
    amounts = {name: parse_quantity(quantity) for name, quantity in (capacity or {}).items()}
    known = {name: value for name, value in amounts.items() if value is not None}
    if "cpu" not in known:
        return None
    size = NodeSize(vcpus=_simplify(known["cpu"]))
    if "memory" in known:
        size["memory_gib"] = _simplify(known["memory"] / _GIB)
    # `gpu` and a vendor's `nvidia.com/gpu` count the same cards.
    if gpus := [value for name, value in known.items() if name.rpartition("/")[2] == "gpu"]:
        size["gpus"] = _simplify(max(gpus))
    return size


def _simplify(value: Fraction) -> float:
    return int(value) if value.denominator == 1 else float(value)


def check_memory(capacity: Mapping[str, Any], at: Manifest, field: str) -> Iterator[Diagnostic]:
    if 0 < (parse_quantity(capacity.get("memory")) or 0) < _MIB:
        yield MEMORY_UNIT(
            f"Memory is {capacity['memory']}. A bare number is bytes, and m is thousandths.",
            "Write it with a unit such as Gi or Mi.",
            at=at,
            field=field,
        )
