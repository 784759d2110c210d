"""Digests of what a plan rests on, to tell later whether it still holds, and if not, why."""

from __future__ import annotations

import hmac
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodeplan.declare.declaration import BuiltComponent, Declaration
from nodeplan.kinds.comparison import compare, find_foreign_fields
from nodeplan.kinds.protocol import Change
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import UNKNOWN, Manifest, assoc, is_known
from nodeplan.model.values import replace
from nodeplan.model.words import format_list
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import has_unknowns

STALE_PLAN = error("stale-plan", "The plan no longer holds, so it is not applied")

Fingerprint = dict[str, dict[str, str]]
"""For each thing that can change, a digest under each object's address."""

UNKNOWN_PREFIX = "?"
SUBJECTS = {
    "cluster": "It was made for another cluster",
    "declarations": "The declarations have changed",
    "state": "The state has changed",
    "live": "Live objects have changed",
    "resources": "Other resources of the program have changed",
    "actions": "It would now do something else",
}


def take_fingerprint(
    provider: str, built: Sequence[BuiltComponent], inputs: PlanInputs, draft: DraftPlan
) -> Fingerprint:
    """Digests one cluster's share. Status and autoscaled counts never make a plan stale."""

    def digest(*values: Any) -> str:
        # Keyed with what a saved plan does not hold, so that secrets cannot be guessed from it.
        text = json.dumps(values, sort_keys=True, default=str).encode()
        return hmac.new(inputs.snapshot.uid.encode(), text, "sha256").hexdigest()[:32]

    where = f" ({provider})" if provider else ""
    found: Fingerprint = {subject: {} for subject in SUBJECTS}
    found["cluster"][f"the cluster{where}"] = digest(inputs.settings.owner)
    for item in built:
        declaration = _blank_tentative(item.declaration)
        certain = declaration.build(inputs.live.served) if declaration.tentative else item
        bodies = [manifest.body for manifest in certain.unit.objects]
        options = [certain.args.get(name) for name in ("adopt", "rotate", "max_capacity_loss")]
        value = digest(bodies, options, declaration.protect, declaration.retain)
        prefix = "" if is_known([bodies, options]) else UNKNOWN_PREFIX
        found["declarations"][str(Address(item.unit.key, provider))] = prefix + value
    for key, entry in inputs.recorded.items():
        found["state"][str(Address(key, provider))] = digest(entry.uid, entry.manifest.body)
    for change in draft.units:
        prefix = UNKNOWN_PREFIX if has_unknowns(change.after) else ""
        for live, seen in _find_live_values(change, inputs):
            value = digest(live.get("metadata.uid"), seen)
            found["live"][str(Address(live.key, provider))] = prefix + value
    found["actions"] = {
        str(Address(Address.parse(change.address).key, provider)): change.action
        for change in draft.changes
        if change.address
    }
    return found


def _find_live_values(change: Change, inputs: PlanInputs) -> Iterator[tuple[Manifest, object]]:
    """Each live object, with its values where they are not as last applied or as declared."""
    if (unit := change.before) is None:
        return
    foreign = find_foreign_fields(unit)
    for live in unit.objects:
        # Against what was last applied, if it was: that holds while Outputs are unknown too.
        basis, skipped = inputs.applied(live.key), foreign.get(live.key, ())
        moved = compare(unit.kind, basis, live, basis, skipped).differences if basis else ()
        own = (each for each in (*moved, *change.differences) if each.key.kind == live.key.kind)
        yield live, [(each.steps, each.before) for each in own if each.steps not in skipped]


def _blank_tentative(declaration: Declaration) -> Declaration:
    for steps in declaration.tentative:
        declaration = replace(declaration, args=assoc(declaration.args, steps, UNKNOWN))
    return declaration


def merge_fingerprints(fingerprints: Sequence[Fingerprint]) -> Fingerprint:
    return {s: {k: v for each in fingerprints for k, v in each[s].items()} for s in SUBJECTS}


def mark_unknown(digests: Fingerprint) -> Fingerprint:
    """The digests of a cluster that could not be read, marked so that no apply is held to them."""
    return {
        subject: {name: UNKNOWN_PREFIX + value for name, value in each.items()}
        for subject, each in digests.items()
    }


def drop_unknown(reviewed: Fingerprint, now: Fingerprint) -> tuple[Fingerprint, Fingerprint]:
    """Both, less what was or is unknown: an apply fills in values that no preview had."""

    def bare(name: str) -> str:
        # Once its settings are known, a provider may turn out to share another's cluster.
        return re.split(r"@| \(", name)[0]

    open_ = {
        bare(name)
        for each in (reviewed, now)
        for digests in each.values()
        for name, value in digests.items()
        if value.startswith(UNKNOWN_PREFIX)
    }

    def rest(each: Fingerprint) -> Fingerprint:
        kept = {s: {k: v for k, v in each[s].items() if bare(k) not in open_} for s in each}
        return kept | {"resources": {}}

    return rest(reviewed), rest(now)


def check_staleness(
    reviewed: Mapping[str, Mapping[str, str]], now: Fingerprint
) -> list[Diagnostic]:
    """Judges the subjects that `reviewed` has."""
    problems: list[Diagnostic] = []
    for subject, sentence in SUBJECTS.items():
        if subject not in reviewed:
            continue
        was, has = reviewed[subject], now[subject]
        names = sorted(name for name in {*was, *has} if was.get(name) != has.get(name))
        if not names or (subject == "actions" and problems):
            continue
        which = "" if subject == "cluster" else f": {format_list(names, 5)}"
        fix = "Plan again, and review that."
        problems.append(STALE_PLAN(f"{sentence}{which}.", fix))
        if subject == "cluster":
            break
    return problems
