"""Checks of Karpenter's objects, and of changes to its pools."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import get_args

from nodeplan.karpenter import budgets, objects
from nodeplan.karpenter.aws_models import AmiFamily
from nodeplan.karpenter.objects import AKS, BUDGETS, CLASS_REF, EC2, POOL, REQUIREMENTS, name_class
from nodeplan.karpenter.rollouts import PoolUpdate
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, error, warning
from nodeplan.model.durations import parse_go_seconds
from nodeplan.model.labels import validate_labels
from nodeplan.model.manifest import Manifest, dig
from nodeplan.model.mismatches import INVALID_VALUE, MISSING_FIELD
from nodeplan.model.objects import Scope
from nodeplan.model.words import format_count, format_list, suggest_nearest

MISSING_CLASS = error("karpenter-missing-class", "The pool's node class does not exist")
NO_BUDGET = warning("karpenter-no-budget", "No budget limits the replacement of drifted nodes")
FLOATING_IMAGE = warning("karpenter-floating-image", "Nodes can be replaced with no edit")
NEVER_ENDS = warning("karpenter-never-ends", "Something keeps the rollout from ending")
BUDGET_TOO_LATE = warning("karpenter-budget-too-late", "A class is written before a new budget")
CONSOLIDATES = warning("karpenter-consolidates", "Nodes may be removed to save cost")
AT_LIMIT = warning("karpenter-at-limit", "The pool has reached its new limit")
DRAINS_AT_ONCE = warning("karpenter-drains-at-once", "All of a pool's nodes are drained together")

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_POLICIES = ("WhenEmpty", "Balanced", "WhenEmptyOrUnderutilized")


def check_template(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    pool, path = unit.primary, ("spec", "template", "metadata", "labels")
    yield from validate_labels(pool.get(path, dict) or {}, at=pool, path=path)
    for index, test in enumerate(pool.get(REQUIREMENTS, list) or ()):
        operator, values = dig(test, "operator", str), dig(test, "values", list) or []
        texts = " ".join(dig(values, (n,), str) or "" for n in range(len(values)))
        least = max(dig(test, "minValues", int) or 1, 1)
        if operator == "In" and len(values) < least:
            detail = f"In needs at least {format_count(least, 'value')} here."
        elif operator in ("Gt", "Lt", "Gte", "Lte") and not re.fullmatch(r"[0-9]+", texts):
            detail = f"{operator} takes one whole number."
        else:
            continue
        field = f"{REQUIREMENTS}[{index}].values"
        yield INVALID_VALUE(detail, "Correct its values.", at=pool, field=field)


def check_static(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    pool = unit.primary
    if pool.get("spec.replicas") is not None:
        others = {*(pool.get("spec.limits", dict) or ())} - {"nodes"}
        for field, is_set in (("spec.limits", others), ("spec.weight", pool.get("spec.weight"))):
            if is_set:
                detail = "A static pool takes no weight, and no limit but nodes."
                yield INVALID_VALUE(detail, "Remove it, or the count.", at=pool, field=field)


def check_budgets(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    pool = unit.primary
    for index, budget in enumerate(pool.get(BUDGETS, list) or ()):
        schedule, field = dig(budget, "schedule", str), f"{BUDGETS}[{index}]"
        if (schedule is None) != (dig(budget, "duration") is None):
            detail = "A schedule and a duration go together."
            yield MISSING_FIELD(detail, "Give both, or neither.", at=pool, field=field)
            return
        try:
            budgets.find_last_hit("@daily" if schedule is None else schedule, scope.now)
        except ValueError:
            detail = "Karpenter cannot follow this schedule, and would then disrupt no node at all."
            fix = "Write five fields of cron in UTC, such as 0 9 * * mon-fri."
            yield INVALID_VALUE(detail, fix, at=pool, field=f"{field}.schedule")
    widest = budgets.forecast_limits(pool, None, scope.now)[-1]
    if widest.nodes == math.inf:
        is_always = not any(dig(each, "schedule") for each in pool.get(BUDGETS, list) or ())
        when = "" if is_always else "Outside its budgets' windows, "
        detail = f"{when}Karpenter may replace every drifted node at once, whatever drifted it."
        fix = 'Add a budget with no schedule and no reasons, such as nodes: "10%".'
        yield NO_BUDGET(detail, fix, at=pool, field=BUDGETS)


def check_ec2_class(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    made = unit.primary
    if (made.get("spec.role") is None) == (made.get("spec.instanceProfile") is None):
        detail = "It needs exactly one of role and instanceProfile."
        yield INVALID_VALUE(detail, "Give one of them.", at=made, field="spec.role")
    terms = made.get("spec.amiSelectorTerms", list) or ()
    if not terms and made.get("spec.amiSelectorTerms") is not None:
        field = "spec.amiSelectorTerms"
        yield INVALID_VALUE("It selects no image.", "Give a term.", at=made, field=field)
    if not made.get("spec.amiFamily") and not any(dig(term, "alias") for term in terms):
        detail = "Without an alias, nothing says how the image boots."
        fix = f"Set ami_family (amiFamily in YAML) to one of {', '.join(get_args(AmiFamily))}."
        yield MISSING_FIELD(detail, fix, at=made, field="spec.amiFamily")
    for index, term in enumerate(terms):
        alias, name = dig(term, "alias", str) or "", dig(term, "name", str) or ""
        looks_up = dig(term, "tags") or dig(term, "ssmParameter") or "*" in name
        if alias.endswith("@latest") or looks_up:
            yield FLOATING_IMAGE(
                f"Whenever {alias or 'this term'} comes to mean a newer image, Karpenter replaces "
                "every node, with no edit and no plan.",
                "Pin a version, such as al2023@v20250807, or an id.",
                at=made,
                field=f"spec.amiSelectorTerms[{index}]",
            )


def check_repeats(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    """Refuses a value that stands twice in a list which the API server takes for a set."""
    made, lists = unit.primary, {}
    for index, budget in enumerate(made.get(BUDGETS, list) or ()):
        lists[f"{BUDGETS}[{index}].reasons"] = dig(budget, "reasons", list) or []
    for field in ("spec.localDNS.kubeDNSOverrides", "spec.localDNS.vnetDNSOverrides"):
        lists[field] = [dig(each, "zone", str) for each in made.get(field, list) or ()]
    for field, values in lists.items():
        if twice := [each for each in values if isinstance(each, str) and values.count(each) > 1]:
            yield INVALID_VALUE(f"It has {twice[0]} twice.", "Remove one.", at=made, field=field)


def check_class_exists(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.after is None or change.mode == "none":
        return
    key, after = name_class(change.after.primary), scope.after
    name, found = (key.group, key.kind), after.get(key)
    if change.mode == "update" and change.before and name_class(change.before.primary) == key:
        return
    live = scope.before.get(key)
    is_unserved = name in (EC2, AKS) and POOL in after.served and name not in after.served
    is_absent = not found and (name in after.listed or is_unserved)
    if is_absent or (live and objects.is_deleting(live)):
        yield MISSING_CLASS(
            f"There is no {key.kind} {key.name}, or it is being deleted. The pool would launch "
            "nothing, and any nodes that it has would drift.",
            suggest_nearest(key.name, (m.key.name for m in after.of(*name)), "Declare it first."),
            at=change.after.key,
            field=f"{CLASS_REF}.name",
        )
    elif not found and name not in (EC2, AKS):
        detail = f"nodeplan does not read {key.kind}, so it cannot tell that {key.name} exists."
        yield UNCHECKED(detail, "Make sure that it does.", at=change.after.key)


def check_rollout(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.before is None or change.mode not in ("none", "update"):
        return
    roll, key = PoolUpdate(change.before.primary, scope), change.before.key
    left = objects.measure_room(roll.new, roll.old)
    is_static = roll.new.get("spec.replicas") is not None
    full = format_list(name for name, room in left.items() if room <= 0 and not is_static)
    if not roll.begins or roll.claims == ():
        if full and roll.new.get("spec.limits") != roll.old.get("spec.limits"):
            detail = f"No node is removed, but with no {full} left it launches none, for any pod."
            yield AT_LIMIT(detail, "Raise the limit if it must grow or roll.", at=key)
        return
    if roll.is_overtaken:
        detail = (
            "Its nodes drift, and start to go under the old budgets, before the new ones apply."
        )
        yield BUDGET_TOO_LATE(detail, "Apply the budgets first, by themselves.", at=key)
    if not (widest := roll.course[-1]).nodes:
        detail = f"The budget is {widest.text}. The drift builds up until that is lifted."
        yield NEVER_ENDS(detail, "Lift it when the nodes may go.", at=key)
    if full:
        detail = f"Its limit leaves no {full} for a replacement, which is launched first."
        yield NEVER_ENDS(detail, "Raise the limit by at least one node.", at=key)
    pinned = [c.key.name for c in roll.going if c.annotation(_DO_NOT_DISRUPT) == "true"]
    if pinned:
        detail = (
            f"{_DO_NOT_DISRUPT} keeps {format_list(pinned)} from ever being replaced for drift."
        )
        yield NEVER_ENDS(detail, "Remove that annotation from their Nodes.", at=key)


def check_consolidation(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.before is None or change.mode != "update":
        return
    old = change.before.primary
    policy, wait = _rank_consolidation(old)
    new_policy, new_wait = _rank_consolidation(objects.apply_edits(old, scope))
    is_looser = new_wait < wait or (new_policy > policy and new_wait < math.inf)
    if is_looser and old.get("spec.replicas") is None:
        detail = "No node drifts, but some may be drained and removed at once, within the budgets."
        yield CONSOLIDATES(detail, "Set a budget for Underutilized to slow that.", at=old)


def _rank_consolidation(pool: Manifest) -> tuple[int, float]:
    """How many nodes consolidation considers, as a rank, and how long it waits."""
    policy = pool.get("spec.disruption.consolidationPolicy", str)
    wait = parse_go_seconds(pool.get("spec.disruption.consolidateAfter", str) or "0s")
    rank = _POLICIES.index(policy) if policy in _POLICIES else len(_POLICIES) - 1
    return rank, math.inf if wait is None else float(wait)


def check_deletion(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    old = change.before if change.mode in ("delete", "replace") else None
    if old and objects.list_claims(old.key, scope.before) != ():
        yield DRAINS_AT_ONCE(
            "Its budgets do not apply, and no replacement is awaited.",
            "To move the pods gradually, keep the pool, give it a taint that no pod tolerates, "
            "and delete it once it is empty.",
            at=old.key,
        )
