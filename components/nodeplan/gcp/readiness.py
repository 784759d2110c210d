"""What Config Connector's Ready condition says about an object."""

from __future__ import annotations

import re
from typing import Any

from nodeplan.gcp.identity import GROUP, read_template_key
from nodeplan.kinds.protocol import READY, Readiness
from nodeplan.model.manifest import Manifest, dig
from nodeplan.model.objects import Objects

_FINALIZER = "cnrm.cloud.google.com/finalizer"
_DEPENDENCY = ("DependencyNotReady", "DependencyNotFound")

# The controller retries everything for ever, so only its message tells what a retry can mend.
_FINAL = re.compile(r"cannot make changes to immutable field|Error 40[03]\b|quota", re.I)
_PASSING = re.compile(r"rate ?limit|per minute|resourceNotReady|Error (?:409|429|5\d\d)\b", re.I)
_CREATION_REFUSED = re.compile(
    r"Error (?:creating|waiting to create) NodeGroup"
    r".*(?:Error 40[034]\b|quota|enough resources|RESOURCE_POOL_EXHAUSTED)",
    re.I | re.S,
)
_OUTCOME_UNSEEN = re.compile(r"timeout|retrieving operation", re.I)


def _find_condition(manifest: Manifest) -> Any:
    conditions = manifest.get("status.conditions", list) or ()
    return next((item for item in conditions if dig(item, "type") == "Ready"), None)


def _is_current(manifest: Manifest) -> bool:
    observed = manifest.get("status.observedGeneration", int)
    return observed is not None and observed == manifest.get("metadata.generation", int)


def is_ready(manifest: Manifest) -> bool:
    return _is_current(manifest) and dig(_find_condition(manifest), "status") == "True"


def judge_readiness(manifest: Manifest, live: Objects) -> Readiness:
    condition = _find_condition(manifest)
    if condition is None:
        return Readiness("waiting", "Config Connector has not reported on it")
    if is_ready(manifest):
        return READY
    reason, message = dig(condition, "reason", str), dig(condition, "message", str) or ""
    said = ": ".join(filter(None, (reason, message)))
    if reason in _DEPENDENCY:
        # An unchanged message does not refresh observedGeneration, so ask the template itself.
        key = read_template_key(manifest) if manifest.key.kind == GROUP else None
        template = live.get(key) if key else None
        cause = judge_readiness(template, live) if template else READY
        if cause.state == "failed":
            return Readiness("failed", f"{said}; {key} says {cause.message}")
        return Readiness("waiting", said)
    if not _is_current(manifest):
        return Readiness("waiting", f"Config Connector has not seen this change; before it, {said}")
    is_final = reason == "UpdateFailed" and _FINAL.search(message) and not _PASSING.search(message)
    return Readiness("failed" if is_final or reason == "Unmanaged" else "waiting", said)


def has_never_existed(group: Manifest) -> bool:
    """Whether the status proves that the object has no hosts in GCP.

    A missing link is no proof: a creation may have timed out, or an acquisition failed.
    """
    condition = _find_condition(group)
    if group.get("status.selfLink") or group.get("status.creationTimestamp"):
        return False
    reason, message = dig(condition, "reason", str), dig(condition, "message", str) or ""
    if reason in (*_DEPENDENCY, "Unmanaged"):
        # The finalizer is added before the first write to GCP.
        return _FINALIZER not in (group.get("metadata.finalizers", list) or ())
    refused = _CREATION_REFUSED.search(message) and not _OUTCOME_UNSEEN.search(message)
    return reason == "UpdateFailed" and bool(refused)
