"""One cluster's share of a plan, while it is being worked out."""

from __future__ import annotations

from dataclasses import dataclass, field

from nodeplan.kinds.pools import Outcome
from nodeplan.kinds.protocol import Change
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key
from nodeplan.model.plan import ObjectChange, PoolPlan
from nodeplan.plan.steps import Step


@dataclass(frozen=True)
class PlannedPool:
    address: Address
    plan: PoolPlan
    outcome: Outcome
    names: tuple[str, ...]
    """The labels under which consent counts: the declared one, and the live objects'."""
    loss_limit: float | None = None


@dataclass
class Draft:
    changes: list[ObjectChange] = field(default_factory=list)
    pools: list[PlannedPool] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    units: list[Change] = field(default_factory=list)
    """What happens to each selected unit."""
    selectors_used: set[str] = field(default_factory=set)
    unfinished: list[Key] = field(default_factory=list)
    """Units that need another pass of the engine."""
    to_refresh: list[str] = field(default_factory=list)
    """The URNs of protected objects that no longer exist."""
