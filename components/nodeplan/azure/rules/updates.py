"""What an in-place change does that its fields do not show."""

from __future__ import annotations

from collections.abc import Callable

from nodeplan.azure import changes
from nodeplan.azure.fields import MAY_BE_REFUSED
from nodeplan.azure.outcomes import find_deleted_resources
from nodeplan.azure.view import AksPool, Found, list_sides
from nodeplan.kinds.nodes import warn_of_evictions
from nodeplan.kinds.protocol import Change, ChangeRule, Mode
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import peek
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.versions import count_minors_between, is_older

DOWNGRADE = error("aks-downgrade", "AKS does not downgrade a pool")
OVERTAKEN = warning("aks-version-overtaken", "The pool runs a later version than it asks for")
NOT_IN_EFFECT = warning("aks-not-in-effect", "Azure has not taken an immutable setting")
NEW_PRIORITY = warning("aks-new-priority", "Azure may refuse a priority on a running pool")
SKIPS_MINOR = warning("aks-skips-minor", "The upgrade skips a minor version")
SPOT_ROLL = warning("aks-spot-roll", "A Spot pool is upgraded without draining")
UNCONFIRMED = warning("aks-unconfirmed-change", "AKS may not make this change in place")
MAY_STAY = warning("aks-setting-may-stay", "Azure may keep a setting that is left out")
DELETES_RESOURCE = warning("aks-deletes-resource", "A removed entry is deleted in Azure")

_STICKY = ("upgradeSettings", "scaleDownMode", "osSKU", "enableFIPS", "securityProfile")


def check_version(old: AksPool, new: AksPool, live: Objects) -> Found:
    # Going back to what the nodes still run is how a failed upgrade is undone.
    running = old.read_version(live) or old.version
    if not running or not new.version or new.version == old.version:
        return
    detail = f"It runs {running}, and asks for {new.version}."
    if is_older(new.version, running):
        fix = "Keep the version, or get new nodes with rotate=True and rotate_on_version=True."
        if is_older(old.version, running):
            detail += f" An upgrade outside nodeplan has overtaken {old.version}."
        yield new.report_version(DOWNGRADE, detail, fix)
    elif count_minors_between(running, new.version) > 1:
        detail += " Whether AKS allows that for a pool is unconfirmed."
        yield new.report_version(SKIPS_MINOR, detail, "Go one minor version at a time.")


def check_overtaken(old: AksPool, new: AksPool, live: Objects) -> Found:
    running = old.read_version(live)
    if new.version == old.version and is_older(new.version, running):
        yield new.report_version(
            OVERTAKEN,
            f"It asks for {new.version}, but auto-upgrade or a person has taken it to {running}. "
            "Each request to Azure now asks for a downgrade, which AKS does not make.",
            f"Write {running}, which rolls nothing, or leave the version out.",
        )


def check_refused(old: AksPool, new: AksPool, live: Objects) -> Found:
    for field, reported in changes.find_refused_settings(new, live):
        yield new.report(
            NOT_IN_EFFECT,
            field,
            f"Azure reports {reported}, and does not change this on a pool that exists.",
            "Write what Azure reports and apply, which replaces nothing. Then make the change "
            "again, with rotate=True.",
        )


def check_priority(old: AksPool, new: AksPool, live: Objects) -> Found:
    field = "scaleSetPriority"
    is_spelled_out = old.get(field) is None and new.get(field) == "Regular"
    if is_spelled_out and old.read_status(live, field, str) is None:
        detail = "A pool that was made without a priority has none, and Azure takes even Regular "
        detail += "for a change to an immutable field."
        yield new.report(NEW_PRIORITY, field, detail, "Leave it out, which means Regular.")


def check_spot_roll(old: AksPool, new: AksPool, live: Objects) -> Found:
    if new.is_spot and changes.upgrades(old, new, live):
        detail = "Its nodes get an eviction notice, and no spare ones come first."
        yield new.report_version(SPOT_ROLL, detail, "Move what must not be interrupted.")


def check_uncertain(old: AksPool, new: AksPool, live: Objects) -> Found:
    for field in changes.find_changed_fields(old, new, live):
        if field[0] in MAY_BE_REFUSED:
            detail = "If Azure refuses, the nodes stay, and the pool fails until this is undone."
            yield new.report(UNCONFIRMED, field, detail, "A new pool is the safe way.")
        elif field[0] in _STICKY and peek(new.embedded, ("spec", *field)) is None:
            detail = "Removing the field is not known to bring back the default."
            yield new.report(MAY_STAY, field, detail, "Set the value that you want.")


def check_dropped(old: AksPool, new: AksPool, live: Objects) -> Found:
    for key in find_deleted_resources(old, new):
        detail = f"The controller deletes {key}, and the operator its Azure resource."
        fix = "To keep that, first apply keep_cloud_resource=True, or the entry's own policy."
        yield DELETES_RESOURCE(detail, fix, at=new.infra, field="spec.resources")


def _make_rule(check: Callable[[AksPool, AksPool, Objects], Found], *also: Mode) -> ChangeRule:
    """Runs a check on the two sides of an update, or of a change in one of the other modes."""

    def rule(change: Change, scope: Scope) -> Found:
        old, new = list_sides(change)
        if old and new and change.mode in ("update", *also):
            yield from check(old, new, scope.before)

    return rule


RULES = (
    warn_of_evictions,
    *(_make_rule(check, "none") for check in (check_overtaken, check_refused)),
    *map(_make_rule, (check_version, check_priority, check_spot_roll)),
    *map(_make_rule, (check_uncertain, check_dropped)),
)
