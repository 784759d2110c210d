"""The checks that both kinds of class and deployment share."""

from collections.abc import Iterator, Sequence
from typing import cast

from nodeplan.kinds import autoscalers
from nodeplan.kinds.deployments import selectors, size
from nodeplan.kinds.deployments.deployment import PAUSED, STRATEGY, DeploymentKind, differs, settled
from nodeplan.kinds.deployments.flavour import CLASS, DEPLOYMENT, TEMPLATE
from nodeplan.kinds.deployments.machine_class import ClassKind
from nodeplan.kinds.pools import machine_count
from nodeplan.kinds.protocol import Change, ChangeRule, Rule, Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.labels import failed_requirement
from nodeplan.model.manifest import Key, path_text
from nodeplan.model.objects import Scope

CLASS_MISSING = error("deployment-class-missing", "Machine class does not exist")
CLASS_UNDECLARED = warning("deployment-class-undeclared", "Machine class is not declared here")
PAUSED_CHANGE = error("deployment-paused", "Pool is paused")
CREATED_PAUSED = warning("deployment-created-paused", "New pool is paused")
STRANDED = error("deployment-selector-change", "New selector would strand running machines")
MIXED_POOL = warning("deployment-mixed-pool", "Edited class replaces no machine")
FULL_OUTAGE = warning("deployment-full-outage", "Rollout may stop every machine at once")
OUT_OF_RANGE = warning("deployment-out-of-range", "Count is outside the autoscaling range")
SHARED_EDIT = warning("machine-class-shared-edit", "Edited class has users outside this stack")

_ROTATE = "Give the class rotate=True, or a new name, to replace the machines."


def _kind(unit: Unit) -> DeploymentKind:
    return cast(DeploymentKind, unit.kind)


def listing(keys: Sequence[Key]) -> str:
    more = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
    return ", ".join(map(str, keys[:3])) + more


def template_metadata(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    yield from selectors.metadata_problems(unit.primary, (*TEMPLATE, "metadata"))


def class_exists(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    flavour = _kind(unit).flavour
    target = flavour.class_of(unit.primary)
    if target is None or scope.after.get(target):
        return
    field = path_text(flavour.name_path)
    if (flavour.group, CLASS) in scope.after.listed:
        detail = f"After this apply there is no {target}, so no machine could be made."
        yield CLASS_MISSING(detail, "Declare it, or correct the name.", at=unit.key, field=field)
    else:
        detail = f"No machine can be made unless {target} is in the cluster."
        fix = "Declare it too, or check the name."
        yield CLASS_UNDECLARED(detail, fix, at=unit.key, field=field)


def not_paused(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.after is None or settled(change, PAUSED) is not True:
        return
    key, kind = change.after.key, _kind(change.after)
    if change.before is None:
        if kind.declared_count(change.after):
            detail = "The controller makes no machines for it, so it cannot become ready."
            yield CREATED_PAUSED(detail, "Create it unpaused.", at=key, field=PAUSED)
        return
    changed = [d.steps for d in change.differences if d.steps[0] == "spec"]
    if differs(change, PAUSED):
        held = [steps for steps in changed if kind.rolls_on(steps)]
        detail = "This apply pauses the pool, which would hold back the rollout that it starts."
        fix = "Apply the change first, and pause the pool afterwards."
    else:
        held = changed
        detail = "A paused pool rolls nothing out, and nodeplan leaves its spec as it is."
        fix = "Set paused to false with this change, or leave the pool out with --exclude."
    if held:
        yield PAUSED_CHANGE(detail, fix, at=key, field=path_text(held[0]))


def keeps_its_machines(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if not (change.before and change.after and differs(change, selectors.SELECTOR)):
        return
    kind, labels = _kind(change.before), selectors.template_labels(change.before.primary)
    count = machine_count(change.before, scope.before)
    failed = failed_requirement(change.after.primary.get(selectors.SELECTOR), labels)
    if failed and count != 0:
        yield STRANDED(
            f"The running machines fail the test {failed}. The deployment would let go of "
            f"{kind.counted(count)} without deleting any, and start a second set.",
            "Keep the live selector. To change it, add the new labels to the template, apply, "
            "and change the selector once that rollout is over.",
            at=change.after.key,
            field=selectors.SELECTOR,
        )


def mixed_pool(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if not (change.before and change.after):
        return
    kind = _kind(change.after)
    if kind.starts_rollout(change) or not kind.class_is_edited(change.after, scope):
        return
    if (count := machine_count(change.before, scope.before)) != 0:
        yield MIXED_POOL(
            f"{kind.flavour.class_of(change.after.primary)} changes in place, which leaves "
            f"{kind.counted(count)} with the old settings. Later machines get the new ones, "
            "so the pool becomes mixed while it reports itself up to date.",
            _ROTATE,
            at=change.after.key,
        )


def full_outage(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if not (change.before and change.after):
        return
    kind = _kind(change.after)
    rollout = kind.rollout(change, scope)
    if not rollout or rollout.lowest_nodes != 0 or not machine_count(change.before, scope.before):
        return
    if kind.autoscale(change.after) or kind.declared_count(change.after):
        yield FULL_OUTAGE(
            "The strategy lets all of the pool's machines be unavailable together.",
            "Set maxUnavailable below the pool's size, with a maxSurge of at least 1.",
            at=change.after.key,
            field=STRATEGY,
        )


def within_range(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if not (change.after and (limits := size.bounds(change.after.primary))):
        return
    count = _kind(change.after).declared_count(change.before or change.after)
    # An autoscaler that annotates the object has bounds of its own.
    if not limits[0] <= count <= limits[1] and not autoscalers.claims(change.after.primary):
        yield OUT_OF_RANGE(
            f"The count is {count}, and the range is {limits[0]} to {limits[1]}. "
            "nodeplan leaves the count to the autoscaler, which does not read this range.",
            "Give the autoscaler the same bounds in its own settings.",
            at=change.after.key,
            field=path_text(autoscalers.RANGE_FIELD),
        )


def edit_reaches_others(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.mode != "update" or change.after is None:
        return
    kind, key = cast(ClassKind, change.after.kind), change.after.key
    if not any(kind.rotates_on(difference, change) for difference in change.differences):
        return
    users = kind.flavour.users(key, scope)
    if others := [u for u in users if u.kind != DEPLOYMENT or not scope.declared.get(u)]:
        yield SHARED_EDIT(
            f"It is used by {listing(others)}. Running machines keep the old settings, and "
            "later ones get the new.",
            "Tell their owners, or declare the new settings as a class of another name.",
            at=key,
        )


DEPLOYMENT_RULES: Sequence[Rule] = (
    size.valid_range,
    size.one_range,
    selectors.selector_syntax,
    selectors.selects_own_machines,
    selectors.selects_no_others,
    template_metadata,
)
DEPLOYMENT_CHANGE_RULES: Sequence[ChangeRule] = (
    not_paused,
    keeps_its_machines,
    mixed_pool,
    full_outage,
    within_range,
)
