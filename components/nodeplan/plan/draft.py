"""One cluster's share of a plan, while it is being worked out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from nodeplan.kinds.machines import Machines, count_machines, is_rolling
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key
from nodeplan.model.objects import Scope
from nodeplan.model.plan import ObjectChange, PoolPlan
from nodeplan.model.values import Struct, field
from nodeplan.plan.inputs import PodCounts
from nodeplan.plan.writes import WriteSet

HARMLESS = ("none", "grow", "new-only")
"""The impacts that neither lose nor replace a machine."""


class PlannedPool(Struct, frozen=True, kw_only=True):
    address: Address
    plan: PoolPlan
    outcome: Outcome
    names: frozenset[str]
    """What consent may call it."""
    consented: bool = False
    """Whether its loss is covered, should it need consent."""
    unspent_suffix: str = ""
    """What a new entry in nodeplan:allowDestroy must end in."""
    change: Change | None = None
    """That of the declared unit."""
    outgoing: tuple[Unit, ...] = ()
    """The live units that the plan drains, deletes or leaves retiring."""
    lost: int | None = 0
    """The machines that go with none to take their place; None if that is unknown."""
    machines: Sequence[Machines] = ()
    """All that its live units have now."""
    secret_facts: frozenset[tuple[str, str]] = frozenset()
    """The versions, types, images and sizes of its old and new machines that are secrets."""
    borrowed: bool = False
    """Its machines are servers that a class of the same stack counts already."""
    reached_by: tuple[Key, ...] = ()
    """The classes whose edit disrupts it. That write takes no turn, so it starts at once."""
    loss_limit: float | None = None
    rank: tuple[int, int] | None = (0, 0)
    """0 if it leads its cluster, then its place in the program. None if it is not declared."""
    cluster: Address | None = None
    left_out: bool = False
    """It is held or not selected, so nothing is sent to it and nothing waits for it."""
    led_by: Key | None = None
    """The view after whose change a controller changes this pool, which has no write set."""
    goes_with: Key | None = None
    """Another resource that holds it, and that the engine deletes in the run that deletes it."""
    track: int | None = None
    phase: int = 0
    """The pools of one track change phase by phase. All others change side by side."""

    @property
    def replaced(self) -> int | None:
        """The machines that give way to new ones during the apply; None if that is unknown."""
        return self.outcome.nodes_replaced

    @property
    def rolling(self) -> bool:
        """Whether its controller is replacing machines now, whoever started that."""
        return is_rolling(self.machines)

    @property
    def out_of_service(self) -> int | None:
        """How many of its machines are starting, have failed or are being drained."""
        return count_machines(each for each in self.machines if each.in_service is False)

    @property
    def disrupts(self) -> bool:
        """Whether it loses or replaces machines."""
        return self.plan.impact not in HARMLESS


class DraftPlan(Struct, dict=True):
    """One cluster's plan while it is made: what to show, and the write sets to take."""

    changes: list[ObjectChange] = field(default_factory=list)
    pools: list[PlannedPool] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    write_sets: list[WriteSet] = field(default_factory=list)
    deletions: list[WriteSet] = field(default_factory=list)
    """What Pulumi deletes because it is in no write set, as the write sets that would keep it."""
    units: list[Change] = field(default_factory=list)
    """What happens to each selected unit."""
    scope: Scope | None = None
    waits_for: dict[Address, set[Address]] = field(default_factory=dict)
    """What each declared unit refers to or depends on."""
    selected_by: dict[str, set[Address]] = field(default_factory=dict)
    """The pools and clusters that each name in --target and --exclude stands for."""
    excluded: set[Address] = field(default_factory=set)
    """What --exclude names."""
    pod_counts: dict[str, PodCounts] = field(default_factory=dict)
    """By context, the pods of the workload clusters that were read."""
    unfinished: list[Key] = field(default_factory=list)
    """Units that need another pass of the engine."""
    to_refresh: list[str] = field(default_factory=list)
    """The URNs of protected objects that no longer exist."""

    # These are for a draft that is finished.

    def pool(self, address: Address) -> PlannedPool | None:
        return self._pools.get(address)

    def write_set(self, key: Key) -> WriteSet | None:
        return self._write_sets.get(key)

    def successor(self, base: Key) -> WriteSet | None:
        """The write set of the unit that is declared under this name."""
        return self._declared.get(base)

    @cached_property
    def _pools(self) -> dict[Address, PlannedPool]:
        return {pool.address: pool for pool in self.pools}

    @cached_property
    def _write_sets(self) -> dict[Key, WriteSet]:
        return {write_set.key: write_set for write_set in self.write_sets}

    @cached_property
    def _declared(self) -> dict[Key, WriteSet]:
        return {
            write_set.base: write_set
            for write_set in self.write_sets
            if write_set.unit and not write_set.retires
        }
