"""The table of `nodeplan:` config keys, from which settings, checks and the reference are made.

A new key is one entry in KEYS, and one field of `Settings`, which holds its default.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nodeplan.model.durations import parse_seconds
from nodeplan.model.values import Struct
from nodeplan.plan import prices
from nodeplan.stack.project import ProjectFiles


class ConfigKey(Struct, frozen=True, kw_only=True):
    field: str
    """Of `Settings`."""
    read: Callable[[str], Any]
    """From the text that a program sees. Raises ValueError if that is not what it `expects`."""
    expects: str
    example: str
    default: str
    meaning: str


def _match(pattern: str, text: str) -> str:
    if not re.fullmatch(pattern, text.strip()):
        raise ValueError(text)
    return text.strip()


def _read_amount(text: str) -> float:
    return float(_match(r"([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+) ?%?", text).removesuffix("%"))


def _read_percentage(text: str) -> float:
    if (amount := _read_amount(text)) > 100:
        raise ValueError(text)
    return amount


def _read_names(text: str) -> tuple[str, ...]:
    # `pulumi config set nodeplan:allowDestroy fleet/a` stores plain text.
    names = json.loads(text) if text[0] in "[{" else text.replace(",", " ").split()
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(text)
    return tuple(names)


def _read_contexts(text: str) -> dict[str, str]:
    found = json.loads(text)
    if not isinstance(found, dict) or not all(c and isinstance(c, str) for c in found.values()):
        raise ValueError(text)
    return found


def _read_prices(name: str) -> prices.Prices:
    project = ProjectFiles.containing()
    with Path(project.root if project else "", name).open("rb") as file:
        return prices.parse(file.read(prices.LARGEST_FILE + 1), name)


KEYS = {
    "nodeplan:projectId": ConfigKey(
        field="project_id",
        read=lambda text: _match(r"[^\[{].*", text) and text,
        expects="a word that no other project has",
        example="5f0c6f0e-3c1b-4a57-9d0a-6b1e2f7c8a94",
        default="The project's name",
        meaning="Marks this project's objects. `init` writes one in Pulumi.yaml; never change it",
    ),
    "nodeplan:allowDestroy": ConfigKey(
        field="allowed",
        read=_read_names,
        expects="a list of pools",
        example='["fleet/licensed"]',
        default="No pool",
        meaning="[Consents](../how-to/change-safely.md) to one loss of each of these pools",
    ),
    "nodeplan:maxCapacityLoss": ConfigKey(
        field="max_capacity_loss",
        read=_read_percentage,
        expects="a percentage from 0 to 100",
        example="25",
        default="No limit",
        meaning="How much of the stack's capacity a change may take away, at its lowest point",
    ),
    "nodeplan:maxPoolsAtOnce": ConfigKey(
        field="max_pools_at_once",
        read=lambda text: int(_match("0*[1-9][0-9]{0,8}", text)),
        expects="a whole number from 1 up",
        example="1",
        default="No limit",
        meaning="How many pools are [disrupted side by side](../how-to/upgrade-a-fleet.md)",
    ),
    "nodeplan:soak": ConfigKey(
        field="soak_seconds",
        read=lambda text: float(
            parse_seconds(_match(r"(?:[0-9]{1,6}(?:\.[0-9]+)?[hms]){1,3}|0", text))
        ),
        expects="a duration with its unit",
        example="10m",
        default="One check",
        meaning="How long all before a step must [stay healthy](../how-to/upgrade-a-fleet.md)",
    ),
    "nodeplan:workloadContexts": ConfigKey(
        field="workload_contexts",
        read=_read_contexts,
        expects="a map from namespace/cluster, or namespace, to a context",
        example='{"fleet/prod-weu": "prod-weu"}',
        default="No pods are checked",
        meaning="Where to read the [workloads](../workloads.md) that run on the pools",
    ),
    "nodeplan:workloadPolicy": ConfigKey(
        field="enforces_workloads",
        read=lambda text: _match("warn|enforce", text) == "enforce",
        expects="warn or enforce",
        example="enforce",
        default="`warn`",
        meaning="Whether harm to [workloads](../workloads.md) fails a plan",
    ),
    "nodeplan:prices": ConfigKey(
        field="prices",
        read=_read_prices,
        expects="the path of a CSV file, from Pulumi.yaml",
        example="prices.csv",
        default="No costs are shown",
        meaning="The [price list](../how-to/costs.md)",
    ),
    "nodeplan:maxMonthlyIncrease": ConfigKey(
        field="max_monthly_increase",
        read=lambda text: prices.Increase(_read_amount(text), is_percentage="%" in text),
        expects="an amount or a percentage, from 0 up",
        example="10%",
        default="No limit",
        meaning="How much a change may add to the monthly cost. Needs `nodeplan:prices`",
    ),
}
