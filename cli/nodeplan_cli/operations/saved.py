"""Saved plans: the plan's JSON, with the options and the digests that it rests on."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.values import Struct
from nodeplan.plan.allowances import count_losses, find_allowances
from nodeplan.plan.document import NOT_A_PLAN, from_json, to_json, to_json_value
from nodeplan.plan.fingerprint import STALE_PLAN, SUBJECTS, Fingerprint, check_staleness
from nodeplan.plan.inputs import Options
from nodeplan.report.plain import dump_json
from nodeplan_cli.engine.events import shorten_urn
from nodeplan_cli.operations.planning import PreparedPlan

_FLAGS = ("allow_destroy", "override_policy", "wait")
_LISTS = ("targets", "excludes")


class SavedPlan(Struct, frozen=True):
    stack: str
    options: Options
    fingerprint: Fingerprint
    is_old: bool
    """Format 1.0 kept its digests under names that twins share."""

    def staleness(self, now: Fingerprint) -> list[Diagnostic]:
        return check_staleness(self.fingerprint, _rename_as_old(now) if self.is_old else now)


def save(planned: PreparedPlan, file: Path) -> None:
    saved = {
        "stack": planned.stored.stack.reference,
        "options": {
            name: to_json_value(getattr(planned.options, name)) for name in _FLAGS + _LISTS
        },
        "fingerprint": planned.fingerprint,
        "losses": count_losses(planned.review.drafts),
    }
    file.write_text(dump_json(to_json(planned.plan) | {"saved": saved}) + "\n")


def load(file: Path) -> SavedPlan:
    try:
        document = json.loads(file.read_bytes())
        plan = from_json(document)
        saved, given = document["saved"], document["saved"]["options"]
        options = Options(
            allow_destroy=given["allow_destroy"] is True,
            override_policy=given["override_policy"] is True,
            wait=given["wait"] is not False,
            targets=tuple(map(str, given["targets"])),
            excludes=tuple(map(str, given["excludes"])),
            refreshes=True,
            accepted=find_allowances(plan.pools, plan.changes, _read_losses(saved)),
        )
        digests = {
            subject: {name: str(digest) for name, digest in saved["fingerprint"][subject].items()}
            for subject in SUBJECTS
        }
        return SavedPlan(str(saved["stack"]), options, digests, document["format_version"] == "1.0")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        fix = "Give a file that `nodeplan plan --out` wrote."
        raise NodeplanError(NOT_A_PLAN(f"{file} is not a saved plan.", fix)) from None


def _read_losses(saved: Any) -> dict[str, int | None] | None:
    if "losses" not in saved:
        return None
    return {name: None if lost is None else int(lost) for name, lost in saved["losses"].items()}


def _rename_as_old(fingerprint: Fingerprint) -> Fingerprint:
    renamed: Fingerprint = {subject: {} for subject in fingerprint}
    for subject, digests in fingerprint.items():
        seen: dict[str, str] = {}
        for name, digest in digests.items():
            old = name if subject == "cluster" else _spell_old_name(name)
            if seen.setdefault(old, name) != name:
                detail = f"It is in format 1.0, which cannot tell {seen[old]} from {name}."
                raise NodeplanError(STALE_PLAN(detail, "Plan again, and review that."))
            renamed[subject][old] = digest
    return renamed


def _spell_old_name(name: str) -> str:
    if name.startswith("urn:"):
        return shorten_urn(name)
    address = Address.parse(name)
    return f"{address.key} ({address.provider})" if address.provider else str(address.key)
