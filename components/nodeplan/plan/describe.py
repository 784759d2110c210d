"""Turns differences into the changes that a plan shows, with secrets masked."""

from __future__ import annotations

from collections.abc import Iterable

from nodeplan.declare.redaction import find_secret_fields, mask_change
from nodeplan.kinds.comparison import find_foreign_fields, make_comparable
from nodeplan.kinds.managers import find_managers
from nodeplan.kinds.pools import read_scaling
from nodeplan.kinds.protocol import Change, Difference, Kind
from nodeplan.model.manifest import Key, Manifest, format_path, is_known, parse_path, peek
from nodeplan.model.plan import Action, Cause, FieldChange, ObjectChange
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.writes import is_unrecorded


def describe_object(
    inputs: PlanInputs,
    kind: Kind,
    base: Key,
    manifest: Manifest,
    action: Action,
    fields: Iterable[FieldChange] = (),
    cause: Cause | None = None,
) -> ObjectChange:
    return ObjectChange(
        api_version=manifest.api_version,
        kind=manifest.key.kind,
        namespace=manifest.key.namespace,
        name=manifest.key.name,
        action=action,
        fields=tuple(fields),
        pool=str(base) if kind.holds_machines else None,
        address=str(inputs.address(manifest.key, base)),
        pool_address=str(inputs.address(base)) if kind.holds_machines else None,
        cause=cause,
    )


def describe_fields(
    kind: Kind,
    declared: Manifest,
    live: Manifest | None,
    differences: Iterable[Difference],
    inputs: PlanInputs,
    change: Change | None = None,
) -> list[FieldChange]:
    """The differences of one object. With `change`, those that force a replacement say so."""
    if not (own := [each for each in differences if each.key == declared.key]):
        return []
    applied = inputs.applied(live.key) if live else None
    views = (each for m in (declared, live, applied) if m for each in (m, make_comparable(kind, m)))
    secrets = {steps for manifest in views for steps in find_secret_fields(kind, manifest)}
    # An autoscaler's moves are no edit, even where the program now takes the count back.
    foreign = find_foreign_fields(change.before) if change and change.before else {}
    scaled = {steps for paths in foreign.values() for steps in paths}
    found = []
    for difference in own:
        steps, known = difference.steps, is_known(difference.after)
        wanted = difference.after if known else None
        before, after = mask_change(difference.before, wanted, steps, secrets)
        last = peek(make_comparable(kind, applied).body, steps) if applied else None
        others = find_managers(live, steps).others if live else ()
        is_our_write = live is not None and not others and is_unrecorded(live, inputs)
        found.append(
            FieldChange(
                path=format_path(steps),
                before=before,
                after=after,
                forces_replacement=bool(change and change.forces_replacement(difference)),
                sensitive=before != difference.before or (known and after != difference.after),
                unknown=not known,
                drifted=applied is not None
                and steps not in scaled
                and not is_our_write
                and last != difference.before
                and (last is not None or difference.after is None),
                managers=others,
            )
        )
    return found


def undoes_an_edit(change: Change, shown: Iterable[ObjectChange]) -> bool:
    """Whether it is drift, and not the program, that takes machines away."""
    fields, found = [f for each in shown for f in each.fields], read_scaling(change.unit).field
    count = format_path(parse_path(found[1])) if found else None
    decisive = [each for each in fields if each.path == count or each.forces_replacement]
    return any(each.drifted for each in decisive) or bool(fields and all(f.drifted for f in fields))
