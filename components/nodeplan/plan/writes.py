"""What the engine is asked to do, so that it does what the plan says and nothing else.

Pulumi compares inputs with its state, never with the cluster. Two counters in annotations carry
the plan's verdict to it: a new `revision` makes it update, a new `incarnation` makes it replace.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import takewhile

from nodeplan.declare.declaration import BuiltComponent
from nodeplan.declare.redaction import find_secret_fields
from nodeplan.kinds.comparison import (
    compare,
    find_foreign_fields,
    flatten_fields,
    prepare_update,
    restate_live,
)
from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.kinds.registry import require_api
from nodeplan.kinds.views import is_view
from nodeplan.model import marks
from nodeplan.model.manifest import Key, Manifest, Steps, peek
from nodeplan.model.marks import read_paths
from nodeplan.model.values import Struct, replace
from nodeplan.plan.inputs import PlanInputs, Recorded
from nodeplan.plan.lineage import carry_over

_SET_ON_WRITE = (
    marks.REVISION,
    marks.INCARNATION,
    marks.CARRIED_FIELDS,
    marks.DECLARED_AS,
    marks.PROVIDER,
    marks.LAST_APPLY,
    marks.SECRET_FACTS,
    marks.ORGANIZATION,
)


class Write(Struct, frozen=True, kw_only=True):
    manifest: Manifest
    recorded: Recorded | None
    frozen: bool = False
    """Stays in the state as it is; nothing is sent."""
    is_current: bool = False
    """It is frozen, and would change nothing if it were sent with `ignored` as they are live."""
    replaces: bool = False
    ignored: tuple[Steps, ...] = ()
    """Fields that keep their live value, whatever the manifest says."""
    disowned: bool = False
    """The live object is no longer ours, so the next pass must drop it without deleting."""
    live: Manifest | None = None

    def secret_blocks(self) -> list[str]:
        """The top-level fields to encrypt in the state's copy of the live object.

        That copy has what webhooks and other managers write after the plan, so its content is
        encrypted whatever it holds. Plans read the UID from `metadata`, and would all have to
        decrypt the state, so that is encrypted only where the object is known to have a secret.
        """
        if is_view(self.manifest.key):
            return []  # The state has no copy of it.
        kind, copies = (
            require_api(self.manifest.key)[0],
            [*filter(None, (self.manifest, self.live))],
        )
        blocks = {"spec", "status", *(name for each in copies for name in each.body)}
        if not any(find_secret_fields(kind, each) for each in copies):
            blocks.remove("metadata")
        return sorted(blocks - {"apiVersion", "kind"})

    def through(self, provider_id: str | None) -> Write:
        """Notes an explicit provider's ID, which a later run cannot read from the state itself."""
        if self.frozen or not provider_id:
            return self
        return replace(self, manifest=self.manifest.annotated({marks.PROVIDER: provider_id}))


class WriteSet(Struct, frozen=True, kw_only=True):
    """One unit's writes. An object of the state that is in no write set is deleted, last of all."""

    writes: tuple[Write, ...]
    base: Key
    """The name that the unit was declared under."""
    unit: Unit | None = None
    """What to await, as it was declared; None if nothing is awaited."""
    item: BuiltComponent | None = None
    """The component that the objects belong to."""
    retires: bool = False
    """It starts when the component's own write set is ready."""
    rotating: bool = False
    before: Unit | None = None
    """The live unit that goes on serving if the write set is put off."""
    needs: tuple[Key, ...] = ()

    @property
    def key(self) -> Key:
        return self.writes[0].manifest.key

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(write.manifest.key for write in self.writes)

    @property
    def sends(self) -> bool:
        return not all(write.frozen for write in self.writes)


def freeze(recorded: Recorded, *, disowned: bool = False) -> Write:
    return Write(manifest=recorded.manifest, recorded=recorded, frozen=True, disowned=disowned)


def strip_carried(recorded: Recorded) -> Manifest:
    """What was last applied, less the fields that were only carried along."""
    manifest = recorded.manifest
    for steps in read_paths(manifest, marks.CARRIED_FIELDS):
        manifest = manifest.set(steps, None)
    return manifest


def leave_as_it_is(recorded: Recorded, inputs: PlanInputs, *, has_failed: bool = False) -> Write:
    """A write that keeps an entry in the state, and leaves its live object as it is.

    Pulumi sends again an entry whose last write failed, even if told to ignore all changes, so
    that must do nothing either. Telling which entries those are takes an export of the state:
    `has_failed` is needed only for a write that is frozen and not `is_current` without it.
    """
    applied, kind = recorded.manifest, require_api(recorded.manifest.key)[0]
    live = inputs.live.get(applied.key)
    if live is None or not inputs.owns(live):
        return freeze(recorded)
    moved = (at for at, sent in flatten_fields(applied).items() if peek(live.body, at) != sent)
    # The plugin keeps no live value within a list. It splits a path at each dot, also in quotes.
    outer = dict.fromkeys(tuple(takewhile(lambda step: isinstance(step, str), at)) for at in moved)
    plain = tuple(at for at in outer if all(str(step).isidentifier() for step in at))
    # It would also put back a field that someone has removed.
    is_removed = any(peek(applied.body, at) and peek(live.body, at) is None for at in plain)
    is_current = len(plain) == len(outer) and not is_removed
    never_landed = read_revision(applied) > read_revision(live) > 0
    if never_landed or (has_failed and not is_current):
        revision = {marks.REVISION: _count_on((applied, live), marks.REVISION)}
        manifest = restate_live(kind, live, applied).annotated(revision)
        return Write(manifest=manifest, recorded=recorded, live=live)
    return replace(freeze(recorded), ignored=plain, is_current=is_current, live=live)


def can_be_deleted(live: Manifest, inputs: PlanInputs) -> bool:
    """Whether the state holds the object, with the stamps that tell Pulumi how to delete it."""
    applied, stamps = inputs.applied(live.key), require_api(live.key)[0].deletion.stamps
    return applied is not None and all(applied.annotation(k) == v for k, v in stamps.items())


def read_revision(manifest: Manifest) -> int:
    return _read_counter(manifest, marks.REVISION)


def is_unrecorded(live: Manifest, inputs: PlanInputs) -> bool:
    """Whether an apply wrote it, and ended before its state was saved."""
    applied = inputs.applied(live.key)
    if applied is None or not inputs.owns(live):
        return False
    if is_view(live.key):  # It has no counter.
        last, known = (each.annotation(marks.LAST_APPLY) for each in (live, applied))
        return bool(last and known and last != known)
    return read_revision(live) > read_revision(applied) > 0


def plan_writes(
    unit: Unit,
    inputs: PlanInputs,
    bookkeeping: Mapping[str, str | None],
    *,
    anew: bool = False,
) -> tuple[Write, ...]:
    """The writes that make the cluster hold this unit; `anew` deletes what is there first."""
    foreign = find_foreign_fields(unit)
    stamp = {
        marks.OWNER: inputs.settings.owner,
        marks.CLUSTER: inputs.snapshot.uid,
        marks.PATCH_FORCE: "true",
        marks.PATCH_MANAGER: marks.FIELD_MANAGER,
        **dict.fromkeys(_SET_ON_WRITE),
        marks.ORGANIZATION: inputs.settings.organization,
        **bookkeeping,
    }
    sent = _refresh_applied(unit, inputs)
    found = (
        _plan_write(
            unit.kind, m.annotated(stamp), sent, inputs, tuple(foreign.get(m.key, ())), anew
        )
        for m in unit.objects
    )
    return tuple(replace(each, live=inputs.live.get(each.manifest.key)) for each in found)


def _refresh_applied(unit: Unit, inputs: PlanInputs) -> Unit | None:
    """What was last applied, with what has to be carried over since: no reason to write again."""
    applied, live = (
        tuple(filter(None, (find(manifest.key) for manifest in unit.objects)))
        for find in (inputs.applied, inputs.live.get)
    )
    if not len(applied) == len(live) == len(unit.objects):
        return None
    return carry_over(replace(unit, objects=applied), replace(unit, objects=live))


def _plan_write(
    kind: Kind,
    manifest: Manifest,
    sent: Unit | None,
    inputs: PlanInputs,
    foreign: tuple[Steps, ...],
    anew: bool,
) -> Write:
    recorded, live = inputs.recorded.get(manifest.key), inputs.live.get(manifest.key)
    applied = recorded.manifest if recorded else None
    known = [each for each in (applied, live) if each]
    revision = {marks.REVISION: _count_on(known, marks.REVISION), **kind.deletion.stamps}
    if live is None or anew:
        turn = {marks.INCARNATION: _count_on(known, marks.INCARNATION)}
        manifest = manifest.annotated(revision | turn)
        return Write(manifest=manifest, recorded=recorded, replaces=recorded is not None)
    last = sent.find(manifest.key.kind) if sent else applied
    settled = all(each and _holds(kind, manifest, each, applied, foreign) for each in (last, live))
    settled = (
        settled and can_be_deleted(live, inputs) and read_revision(known[0]) <= read_revision(live)
    )
    is_sound = recorded and not recorded.exposes_secrets
    if recorded and is_sound and settled and manifest.api_version == recorded.manifest.api_version:
        return freeze(recorded)
    manifest = prepare_update(kind, manifest, live, applied)
    kept = {marks.INCARNATION: known[0].annotation(marks.INCARNATION)}
    # ignore_changes resends the state's value, so it cannot help where the state has none.
    ignored = tuple(s for s in foreign if applied and peek(applied.body, s) is not None)
    return Write(manifest=manifest.annotated(revision | kept), recorded=recorded, ignored=ignored)


def _holds(
    kind: Kind,
    wanted: Manifest,
    found: Manifest,
    applied: Manifest | None,
    foreign: Iterable[Steps],
) -> bool:
    return not compare(kind, wanted, found, applied, tuple(foreign)).differences and all(
        peek(wanted.body, ("metadata", "annotations", name)) == found.annotation(name)
        for name in marks.BOOKKEEPING.difference(_SET_ON_WRITE)
    )


def _count_on(known: Iterable[Manifest], name: str) -> str:
    """The next value of a counter."""
    return str(max((_read_counter(each, name) for each in known), default=0) + 1)


def _read_counter(manifest: Manifest, name: str) -> int:
    text = peek(manifest.body, ("metadata", "annotations", name))
    return int(text) if isinstance(text, str) and text.isdecimal() else 0
