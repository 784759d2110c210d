"""Which losses need consent, for every family, and whether it has been given.

An entry in nodeplan:allowDestroy covers one loss. The write that begins the loss notes the entry on
the pool's objects, so it is spent under plain `pulumi up` too, and a lost state does not renew it.
"""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from nodeplan.kinds.pools import count_held
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest
from nodeplan.model.plan import (
    EXCEEDS_LIMIT,
    LOSES_CAPACITY,
    LOSES_GPUS,
    LOSES_VOLUMES,
    MAY_LOSE_CAPACITY,
    Cause,
    Plan,
    PoolPlan,
)
from nodeplan.model.values import Struct, asdict, replace
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.inputs import PlanInputs, Settings
from nodeplan.plan.lineage import Lineage, has_unknowns, is_retiring

NEEDS_CONSENT = error("needs-consent", "Losing machines needs consent")
SPENT_CONSENT = warning("spent-consent", "A consent in the stack's config is spent")
UNUSED_CONSENT = warning("unused-consent", "A consent is left in the stack's config")
AMBIGUOUS_POOL = error("ambiguous-pool", "A name stands for several pools")

_MOST_PERCENT = 50
_FEW_MACHINES = 2


def add_consent_need(pool: PlannedPool) -> PlannedPool:
    """The pool, needing consent also if it loses most of its capacity or a local volume."""
    plan = pool.plan
    loses_volumes = plan.workloads and plan.workloads.volumes_lost
    cause = LOSES_VOLUMES if loses_volumes else _find_capacity_cause(pool)
    if plan.needs_consent or cause is None or not _begins_loss(pool):
        return pool
    return replace(pool, plan=replace(plan, needs_consent=True, consent_cause=cause))


def _begins_loss(pool: PlannedPool) -> bool:
    """Whether this apply starts the loss, and does not only await one that is under way."""
    if pool.change is None or pool.change.mode != "none" or pool.outcome.outlasts_apply:
        return pool.disrupts
    is_under_way = all(map(is_retiring, pool.outgoing)) if pool.outgoing else pool.rolling
    return pool.disrupts and not is_under_way


def _find_capacity_cause(pool: PlannedPool) -> Cause | None:
    plan, outcome = pool.plan, pool.outcome
    # A server that leaves a class runs on, and the apply judges what depends on an Output.
    is_open = outcome.uncertain or any(each.why == "unreadable" for each in plan.unjudged)
    awaits_values = is_open and pool.change and has_unknowns(pool.change.after)
    if outcome.machines_before is not None or awaits_values:
        return None
    before = outcome.needed or plan.before
    counts = (before.nodes,) if outcome.deferred else (pool.lost, pool.replaced)
    limit = _MOST_PERCENT if pool.loss_limit is None else pool.loss_limit
    most = before.nodes if None in counts else sum(filter(None, counts))
    if (most is not None and most <= _FEW_MACHINES) or limit >= 100:
        return None
    if outcome.most_percent_out is not None:
        exceeds = LOSES_CAPACITY if pool.loss_limit is None else EXCEEDS_LIMIT
        return exceeds if outcome.most_percent_out > limit else None
    cause = None
    # An end that the controller chooses is no loss, if every machine that goes is replaced.
    is_chosen = pool.lost == 0 and plan.after.nodes is None
    picks_types = outcome.made.type is None and plan.lowest.vcpus is not None
    for moment in (plan.lowest,) if is_chosen else (plan.lowest, plan.after):
        vcpus = _measure_loss(before.vcpus or None, moment.vcpus)
        nodes = _measure_loss(before.nodes, moment.nodes)
        shares = [(nodes if vcpus is None else vcpus, LOSES_CAPACITY)]
        # Nodes stand in for vCPUs that never were known, and not for those that cease to be.
        shares += [(vcpus, LOSES_CAPACITY)] if before.vcpus and not picks_types else []
        shares += [(_measure_loss(before.gpus, moment.gpus), LOSES_GPUS)] if before.gpus else []
        for share, known_cause in shares:
            if share is None:
                cause = MAY_LOSE_CAPACITY
            elif share > limit:
                return known_cause if pool.loss_limit is None else EXCEEDS_LIMIT
    return cause


def _measure_loss(was: float | None, left: float | None) -> float | None:
    if was is None or left is None:
        return None
    return 100 * (was - left) / was if was else 0


class _CoveredLoss(Struct, frozen=True):
    """The loss that an entry was spent on. None stands for a number that is unknown or secret."""

    lost: int | None = 0
    replaced: int | None = 0
    left: int | None = None
    retires: Sequence[str] = ()
    """The units that it drains or deletes, at the end of a run or in a later one."""

    def holds(self, other: _CoveredLoss) -> bool:
        no_more = _is_within(other.lost, self.lost) and _is_within(other.replaced, self.replaced)
        return no_more and (other.left or 0) >= (self.left or 0)


def _is_within(count: int | None, most: int | None) -> bool:
    return most is None or (count is not None and count <= most)


def _record_loss(pool: PlannedPool) -> _CoveredLoss:
    retires = sorted(map(_identify, pool.outgoing))
    if pool.plan.secret_count:
        return _CoveredLoss(pool.lost and None, None, retires=retires)
    return _CoveredLoss(pool.lost, pool.replaced, pool.plan.after.nodes, retires)


def _identify(unit: Unit) -> str:
    return unit.primary.get("metadata.uid", str) or unit.key.name


def _read_uses(manifest: Manifest) -> dict[str, _CoveredLoss]:
    with suppress(ValueError, TypeError, AttributeError):
        noted = json.loads(manifest.annotation(marks.CONSENTS) or "{}")
        return {entry: _CoveredLoss(**use) for entry, use in noted.items()}
    return {}


def _is_for(entry: str, names: Collection[str]) -> bool:
    """Whether the entry names the pool. Whatever follows `#` only makes it another entry."""
    return entry in names or entry.rpartition("#")[0] in names


class Consents:
    """What the command line and the stack's config allow one pool to lose."""

    def __init__(self, lineage: Lineage, inputs: PlanInputs) -> None:
        self._lineage, self._inputs = lineage, inputs
        self._names, self._options = lineage.names(inputs), inputs.settings.options
        self._allowance = self._options.find_allowance(inputs.address(lineage.base))
        self._entries = [each for each in inputs.settings.allowed if _is_for(each, self._names)]
        self._owned = [m for unit in lineage.members for m in unit.objects if inputs.owns(m)]
        self._uses = {entry: use for m in self._owned for entry, use in _read_uses(m).items()}

    def judge(self, pool: PlannedPool) -> PlannedPool:
        """The pool, with whether its loss needs consent and whether that is covered."""
        is_begun = any(use.holds(_record_loss(pool)) for use in self._find_begun())
        was_reviewed = self._allowance is not None and self._allowance.has_consent
        consented = was_reviewed or self._are_open() or is_begun
        return replace(
            add_consent_need(pool), consented=consented, unspent_suffix=self.find_unspent_suffix()
        )

    def allows_deleting(self, old: Unit) -> bool:
        """Whether a pool that a rotation has replaced may go, neither drained nor awaited.

        A class or template never may: a rollout that nobody awaits still needs it.
        """
        if not old.kind.holds_machines:
            return False
        count = count_held(old, self._inputs.live)
        if allowed := self._allowance:
            if old.key.name not in allowed.deletes:
                return False
            if allowed.has_consent or count == 0:
                return True
        return self._are_open() or any(_is_within(count, use.lost) for use in self._find_begun())

    def _are_open(self) -> bool:
        """Whether any one loss would be covered."""
        is_unspent = any(entry not in self._uses for entry in self._entries)
        return self._options.allow_destroy or self._options.destroy or is_unspent

    def _find_begun(self) -> list[_CoveredLoss]:
        spent = (entry for entry in self._entries if entry in self._uses)
        return [self._uses[entry] for entry in spent if self._is_unfinished(entry)]

    def _is_unfinished(self, entry: str) -> bool:
        """Whether only some of the loss's writes have landed, or its old units are still there."""
        current, outgoing = self._lineage.current, set(map(_identify, self._lineage.outgoing))
        if outgoing:
            return current is not None and outgoing <= set(self._uses[entry].retires)
        return current is not None and not all(entry in _read_uses(m) for m in current.objects)

    def find_unspent_suffix(self) -> str:
        """What makes the pool's name an entry that has not been used yet."""
        suffixes = itertools.chain([""], (f"#{number}" for number in itertools.count(2)))
        return next(s for s in suffixes if not any(name + s in self._uses for name in self._names))

    def note_spent(self, pool: PlannedPool) -> str | None:
        """The annotation that the declared unit is written with. It forgets a removed entry."""
        # Whether a local volume goes is known only later, from the forecast.
        may_need = pool.disrupts and self._inputs.settings.workload_contexts
        # An entry that is older than the pool may have destroyed its namesake.
        spends = pool.plan.needs_consent or may_need or not self._owned
        spends = spends and not pool.outcome.interim  # The loss comes with the next pass.
        uses = dict.fromkeys(self._entries if spends else (), _record_loss(pool)) | self._uses
        noted = {entry: asdict(use) for entry, use in uses.items() if entry in self._entries}
        return json.dumps(noted, sort_keys=True) if noted else None


def add_consent_entries(clusters: Sequence[Sequence[PlannedPool]]) -> list[list[PlannedPool]]:
    """Each cluster's pools, where one that lacks consent says what to add to the config."""
    labels = Counter(p.plan.label for pools in clusters for p in pools if p.plan.needs_consent)

    def with_entry(pool: PlannedPool) -> PlannedPool:
        if pool.consented or not pool.plan.needs_consent:
            return pool
        name = pool.plan.label if labels[pool.plan.label] == 1 else pool.plan.address
        return replace(pool, plan=replace(pool.plan, consent_entry=name + pool.unspent_suffix))

    return [[with_entry(pool) for pool in pools] for pools in clusters]


def check_consent_entries(
    pools: Sequence[PlannedPool], settings: Settings, *, unused_too: bool
) -> Iterator[Diagnostic]:
    """Reports the entries of nodeplan:allowDestroy that are ambiguous, spent or of no use."""
    for entry in settings.allowed:
        meant = [pool for pool in pools if pool.plan.needs_consent and _is_for(entry, pool.names)]
        if len(meant) > 1:
            yield report_ambiguous(entry, "nodeplan:allowDestroy", [pool.address for pool in meant])
        elif meant and not meant[0].consented:
            yield SPENT_CONSENT(
                f"nodeplan:allowDestroy lists {entry}, but that covered an earlier or a smaller "
                "loss, or was there before the pool.",
                f"To consent to this loss, write {meant[0].plan.consent_entry} in its place.",
                at=meant[0].address,
            )
        elif unused_too and not meant:
            detail = f"nodeplan:allowDestroy lists {entry}, which this plan does not need."
            yield UNUSED_CONSENT(detail, "Remove it.")


def report_ambiguous(name: str, where: str, addresses: Collection[Address]) -> Diagnostic:
    listed = " and ".join(sorted(map(str, addresses)))
    return AMBIGUOUS_POOL(f"{name}, in {where}, stands for {listed}.", "Give the address instead.")


def refuse_unconsented(plan: Plan) -> list[Diagnostic]:
    """The errors with which an apply answers a plan that lacks consent."""
    return [
        NEEDS_CONSENT(
            f"This change {_describe_loss(pool)}. It was not applied.",
            _advise(pool),
            flag="--allow-destroy",
            at=Address.parse(pool.address),
        )
        for pool in plan.pools
        if pool.consent_entry
    ]


def _advise(pool: PoolPlan) -> str:
    entry = f"{pool.consent_entry} to the stack config nodeplan:allowDestroy."
    lacks_size = pool.consent_cause == MAY_LOSE_CAPACITY and pool.after.nodes is not None
    return f"State its new node_size, or add {entry}" if lacks_size else f"Add {entry}"


def _describe_loss(pool: PoolPlan) -> str:
    return f"{pool.headline}, and {pool.consent_cause}" if pool.consent_cause else pool.headline
