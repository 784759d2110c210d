"""nodeplan's own keys in a stack's config, and the default provider's."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error, nearest
from nodeplan.plan import prices
from nodeplan.plan.inputs import Options, Settings
from nodeplan.stack.project import ProjectFiles

INVALID_CONFIG = error("invalid-config", "A stack config value is not valid")

NO_ORGANIZATION = "organization"
"""What Pulumi calls it in every backend but Pulumi Cloud."""

PROJECT_ID = "nodeplan:projectId"
ALLOW_DESTROY = "nodeplan:allowDestroy"
MAX_CAPACITY_LOSS = "nodeplan:maxCapacityLoss"
MAX_POOLS_AT_ONCE = "nodeplan:maxPoolsAtOnce"
WORKLOAD_CONTEXTS = "nodeplan:workloadContexts"
WORKLOAD_POLICY = "nodeplan:workloadPolicy"
PRICES = "nodeplan:prices"
MAX_MONTHLY_INCREASE = "nodeplan:maxMonthlyIncrease"
_KEYS = (
    PRICES,
    MAX_MONTHLY_INCREASE,
    PROJECT_ID,
    ALLOW_DESTROY,
    MAX_CAPACITY_LOSS,
    MAX_POOLS_AT_ONCE,
    WORKLOAD_CONTEXTS,
    WORKLOAD_POLICY,
)


def settings_of(
    project: str,
    stack: str,
    config: Mapping[str, str],
    options: Options,
    organization: str = NO_ORGANIZATION,
) -> tuple[Settings, list[Diagnostic]]:
    """`config` is as a program sees it: every value is text, and a list is JSON."""
    problems = [
        INVALID_CONFIG(f"{key} is not a setting of nodeplan.", f"Did you mean {guess}?")
        for key in config
        if key.startswith("nodeplan:") and key not in _KEYS and project != "nodeplan"
        for guess in [nearest(key, _KEYS)]
    ]
    allowed = _names(config.get(ALLOW_DESTROY, "[]"))
    if allowed is None:
        detail = f"{ALLOW_DESTROY} must be a list of pools."
        problems.append(INVALID_CONFIG(detail, 'Write it as ["namespace/name"].'))
    limit = _percentage(config[MAX_CAPACITY_LOSS]) if MAX_CAPACITY_LOSS in config else None
    if limit is not None and not 0 <= limit <= 100:
        detail = f"{MAX_CAPACITY_LOSS} must be a percentage from 0 to 100."
        problems.append(INVALID_CONFIG(detail, "Write a number such as 25."))
    at_once = config.get(MAX_POOLS_AT_ONCE, "").strip()
    if MAX_POOLS_AT_ONCE in config and not re.fullmatch("0*[1-9][0-9]{0,8}", at_once):
        detail, at_once = f"{MAX_POOLS_AT_ONCE} must be a whole number from 1 up.", ""
        problems.append(INVALID_CONFIG(detail, "Write a number such as 1, or remove the key."))
    contexts = _contexts(config.get(WORKLOAD_CONTEXTS, "{}"))
    if contexts is None:
        detail = f"{WORKLOAD_CONTEXTS} must map namespace/cluster, or namespace, to a context."
        problems.append(INVALID_CONFIG(detail, 'Write it as {"fleet/prod-weu": "prod-weu"}.'))
    policy = config.get(WORKLOAD_POLICY, "warn").strip()
    if policy not in ("warn", "enforce"):
        problems.append(
            INVALID_CONFIG(f"{WORKLOAD_POLICY} is {policy!r}.", "Write warn or enforce.")
        )
    settings = Settings(
        project=project,
        stack=stack,
        project_id=config.get(PROJECT_ID),
        organization=None if organization == NO_ORGANIZATION else organization,
        allowed=allowed or (),
        max_capacity_loss=limit,
        max_pools_at_once=int(at_once) if at_once else None,
        workload_contexts=contexts or {},
        enforces_workloads=policy == "enforce",
        prices=_prices(config[PRICES], problems) if PRICES in config else None,
        max_monthly_increase=_increase(config, problems),
        options=options,
    )
    return settings, problems


def _prices(name: str, problems: list[Diagnostic]) -> prices.Prices | None:
    project = ProjectFiles.around()
    try:
        with Path(project.root if project else "", name).open("rb") as file:
            return prices.parse(file.read(prices.LARGEST_FILE + 1), name)
    except OSError as failure:
        detail = f"{PRICES} names {name}, which cannot be read: {failure.strerror}."
        problems.append(INVALID_CONFIG(detail, "Give a CSV file's path, from Pulumi.yaml."))
    except NodeplanError as failure:
        problems += failure.diagnostics
    return None


def _increase(config: Mapping[str, str], problems: list[Diagnostic]) -> prices.Increase | None:
    if (text := config.get(MAX_MONTHLY_INCREASE)) is None:
        return None
    if not 0 <= (amount := _percentage(text)) < math.inf:
        detail = f"{MAX_MONTHLY_INCREASE} must be an amount or a percentage, from 0 up."
        problems.append(INVALID_CONFIG(detail, "Write it as 500, or as 10%."))
        return None
    if PRICES not in config:
        detail = f"{MAX_MONTHLY_INCREASE} cannot be checked without prices."
        problems.append(INVALID_CONFIG(detail, f"Name a CSV file in {PRICES}."))
    return prices.Increase(amount, is_percentage="%" in text)


def _names(text: str) -> tuple[str, ...] | None:
    try:
        names = json.loads(text)
    except ValueError:
        # `pulumi config set nodeplan:allowDestroy fleet/a` stores plain text.
        return tuple(text.replace(",", " ").split()) if text[:1] not in "[{" else None
    is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return tuple(names) if is_list else None


def _contexts(text: str) -> dict[str, str] | None:
    try:
        contexts = json.loads(text)
    except ValueError:
        return None
    is_map = isinstance(contexts, dict) and all(c and isinstance(c, str) for c in contexts.values())
    return contexts if is_map else None


def _percentage(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%"))
    except ValueError:
        return math.nan


def default_connection(config: Mapping[str, str]) -> Connection:
    prefix = "kubernetes:"
    settings = {key.removeprefix(prefix): config[key] for key in config if key.startswith(prefix)}
    return Connection.of("", settings)
