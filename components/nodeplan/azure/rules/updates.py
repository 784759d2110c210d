"""What an in-place change does that its fields do not show."""

from __future__ import annotations

from nodeplan.azure import changes
from nodeplan.azure.fields import MAY_BE_REFUSED
from nodeplan.azure.outcomes import deleted_resources
from nodeplan.azure.rules.adapters import Found, of_lasting, of_update
from nodeplan.azure.view import AksPool
from nodeplan.kinds.nodes import warn_of_evictions
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import peek
from nodeplan.model.objects import Objects
from nodeplan.model.versions import is_older, version_numbers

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


def version(old: AksPool, new: AksPool, live: Objects) -> Found:
    # Going back to what the nodes still run is how a failed upgrade is undone.
    running = old.running_version(live) or old.version
    if not running or not new.version or new.version == old.version:
        return
    detail = f"It runs {running}, and asks for {new.version}."
    ours, theirs = version_numbers(new.version), version_numbers(running)
    if is_older(new.version, running):
        fix = "Keep the version, or get new nodes with rotate=True and rotate_on_version=True."
        if is_older(old.version, running):
            detail += f" An upgrade outside nodeplan has overtaken {old.version}."
        yield new.version_problem(DOWNGRADE, detail, fix)
    elif ours and theirs and ours[1] - theirs[1] > 1:
        detail += " Whether AKS allows that for a pool is unconfirmed."
        yield new.version_problem(SKIPS_MINOR, detail, "Go one minor version at a time.")


def overtaken(old: AksPool, new: AksPool, live: Objects) -> Found:
    running = old.running_version(live)
    if new.version == old.version and is_older(new.version, running):
        yield new.version_problem(
            OVERTAKEN,
            f"It asks for {new.version}, but auto-upgrade or a person has taken it to {running}. "
            "Each request to Azure now asks for a downgrade, which AKS does not make.",
            f"Write {running}, which rolls nothing, or leave the version out.",
        )


def not_in_effect(old: AksPool, new: AksPool, live: Objects) -> Found:
    for field, reported in changes.refused_settings(new, live):
        yield new.problem(
            NOT_IN_EFFECT,
            field,
            f"Azure reports {reported}, and does not change this on a pool that exists.",
            "Write what Azure reports and apply, which replaces nothing. Then make the change "
            "again, with rotate=True.",
        )


def spelled_out_priority(old: AksPool, new: AksPool, live: Objects) -> Found:
    field = "scaleSetPriority"
    if (old.get(field), new.get(field), old.reported(live, field, str)) == (None, "Regular", None):
        detail = "A pool that was made without a priority has none, and Azure takes even Regular "
        detail += "for a change to an immutable field."
        yield new.problem(NEW_PRIORITY, field, detail, "Leave it out, which means Regular.")


def spot_roll(old: AksPool, new: AksPool, live: Objects) -> Found:
    if new.spot and changes.upgrades(old, new, live):
        detail = "Its nodes get an eviction notice, and no spare ones come first."
        yield new.version_problem(SPOT_ROLL, detail, "Move what must not be interrupted.")


def uncertain_fields(old: AksPool, new: AksPool, live: Objects) -> Found:
    for field in changes.changed_fields(old, new, live):
        if field[0] in MAY_BE_REFUSED:
            detail = "If Azure refuses, the nodes stay, and the pool fails until this is undone."
            yield new.problem(UNCONFIRMED, field, detail, "A new pool is the safe way.")
        elif field[0] in _STICKY and peek(new.embedded, ("spec", *field)) is None:
            detail = "Removing the field is not known to bring back the default."
            yield new.problem(MAY_STAY, field, detail, "Set the value that you want.")


def dropped(old: AksPool, new: AksPool, live: Objects) -> Found:
    for key in deleted_resources(old, new):
        detail = f"The controller deletes {key}, and the operator its Azure resource."
        fix = "To keep that, first apply keep_cloud_resource=True, or the entry's own policy."
        yield DELETES_RESOURCE(detail, fix, at=new.infra, field="spec.resources")


RULES = (
    warn_of_evictions,
    *map(of_lasting, (overtaken, not_in_effect)),
    *map(of_update, (version, spelled_out_priority, spot_roll)),
    *map(of_update, (uncertain_fields, dropped)),
)
