"""Saved plans: the plan's JSON, with the options and the digests that it rests on."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.document import NOT_A_PLAN, from_json, json_value, to_json
from nodeplan.plan.fingerprint import SUBJECTS, Fingerprint
from nodeplan.plan.inputs import Options
from nodeplan_cli.operations.planning import Planned
from nodeplan_cli.views.plain import json_text

_FLAGS = ("allow_destroy", "override_policy", "wait")
_LISTS = ("targets", "excludes")


@dataclass(frozen=True)
class SavedPlan:
    stack: str
    options: Options
    fingerprint: Fingerprint


def save(planned: Planned, file: Path) -> None:
    saved = {
        "stack": planned.stored.stack.reference,
        "options": {name: json_value(getattr(planned.options, name)) for name in _FLAGS + _LISTS},
        "fingerprint": planned.fingerprint,
    }
    file.write_text(json_text(to_json(planned.plan) | {"saved": saved}) + "\n")


def load(file: Path) -> SavedPlan:
    try:
        document = json.loads(file.read_bytes())
        from_json(document)
        saved, given = document["saved"], document["saved"]["options"]
        options = Options(
            allow_destroy=given["allow_destroy"] is True,
            override_policy=given["override_policy"] is True,
            wait=given["wait"] is not False,
            targets=tuple(map(str, given["targets"])),
            excludes=tuple(map(str, given["excludes"])),
            refreshes=True,
        )
        digests = {
            subject: {name: str(digest) for name, digest in saved["fingerprint"][subject].items()}
            for subject in SUBJECTS
        }
        return SavedPlan(str(saved["stack"]), options, digests)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        fix = "Give a file that `nodeplan plan --out` wrote."
        raise NodeplanError(NOT_A_PLAN(f"{file} is not a saved plan.", fix)) from None
