"""The checks that hold for the MachineDeployment of every API."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

from nodeplan.kinds import autoscalers
from nodeplan.kinds.deployments import selectors
from nodeplan.kinds.deployments.deployment import DeploymentKind
from nodeplan.kinds.deployments.layout import PAUSED, SAFE_PACE, SHARE, TEMPLATE, Deployment
from nodeplan.kinds.deployments.models import LARGEST_COUNT
from nodeplan.kinds.deployments.provider_spec import infer_architecture
from nodeplan.kinds.deployments.updates import Update, apply_change
from nodeplan.kinds.nodes import warn_of_evictions
from nodeplan.kinds.protocol import Change, ChangeRule, Rule, Unit
from nodeplan.model.diagnostics import Code, Diagnostic, error, warning
from nodeplan.model.labels import validate_labels
from nodeplan.model.manifest import Key, Manifest, Steps, dig, format_path, peek
from nodeplan.model.objects import Scope
from nodeplan.model.words import format_list

INVALID_RANGE = error("deployment-autoscale-range", "Autoscaling range is not valid")
TWO_RANGES = warning("deployment-two-ranges", "The autoscaler reads another range")
OUT_OF_RANGE = warning("deployment-out-of-range", "Count is outside the autoscaling range")
INVALID_PACE = error("deployment-invalid-pace", "Surge or unavailability is not valid")
NO_PACE = warning("deployment-no-pace", "Surge and unavailability are both zero")
DUPLICATE_TAINT = error("deployment-duplicate-taint", "Taint is listed twice")
PAUSED_CHANGE = error("deployment-paused", "The change would not take effect while paused")
CREATED_PAUSED = warning("deployment-created-paused", "New pool is paused")
FULL_OUTAGE = warning("deployment-full-outage", "Rollout may stop every machine at once")
NOT_DRAINED = warning("deployment-not-drained", "Machines go without being drained")
ARCHITECTURE = warning("deployment-architecture", "The image is for another CPU architecture")


def _cast_kind(unit: Unit) -> DeploymentKind:
    """Gives the kind of a unit that a deployment's rule was called with."""
    return cast(DeploymentKind, unit.kind)


def on_update(check: Callable[[Update], Iterator[Diagnostic]]) -> ChangeRule:
    """Makes a change rule of a check that needs both a live and a declared deployment."""

    def rule(change: Change, scope: Scope) -> Iterator[Diagnostic]:
        if update := _cast_kind(change.unit).read_update(change, scope):
            yield from check(update)

    return rule


def check_exists(
    target: Key, unit: Unit, field: str, scope: Scope, missing: Code, undeclared: Code
) -> Iterator[Diagnostic]:
    """Checks a class or template that a deployment names."""
    if scope.after.get(target):
        return
    if (target.group, target.kind) in scope.after.listed:
        detail = f"After this change there is no {target}, so no machine could be made."
        yield missing(detail, "Declare it, or correct the name.", at=unit.key, field=field)
    else:
        detail = f"No machine can be made unless {target} is in the cluster."
        yield undeclared(detail, "Declare it too, or check the name.", at=unit.key, field=field)


def check_pace_block(manifest: Manifest, path: str) -> Iterator[Diagnostic]:
    """Checks a `rollingUpdate` block. The controllers differ over quoted numbers."""
    block = manifest.get(path, dict) or {}
    for name in SAFE_PACE:
        yield from check_limit(manifest, f"{path}.{name}", may_be_quoted=True)
    if all(block.get(name) in (0, "0%") for name in SAFE_PACE):
        yield NO_PACE(
            "No rollout could proceed like that, so the controller takes one machine away anyway.",
            "Set maxSurge to 1 to keep the pool whole, or maxUnavailable to 1 to accept the gap.",
            at=manifest,
            field=path,
        )


def check_limit(manifest: Manifest, field: str, *, may_be_quoted: bool) -> Iterator[Diagnostic]:
    limit = manifest.get(field)
    if isinstance(limit, str):
        is_valid = SHARE.fullmatch(limit) and (may_be_quoted or not is_quoted_number(limit))
    else:
        is_valid = not isinstance(limit, int) or 0 <= limit <= LARGEST_COUNT
    if not is_valid:
        detail = f"{limit!r} is neither a number of machines nor a percentage."
        fix = 'Write a whole number without quotes, or a percentage such as "25%".'
        yield INVALID_PACE(detail, fix, at=manifest, field=field)


def is_quoted_number(limit: object) -> bool:
    return isinstance(limit, str) and bool(SHARE.fullmatch(limit)) and not limit.endswith("%")


def check_taints(path: Steps, unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    manifest, seen = unit.primary, set()
    for index, taint in enumerate(manifest.get(path, list) or ()):
        key, effect = dig(taint, "key", str), dig(taint, "effect", str)
        yield from validate_labels({key: ""}, at=manifest, path=(*path, index))
        yield from validate_labels(
            {"value": peek(taint, "value")}, at=manifest, path=(*path, index)
        )
        if key and (key, effect) in seen:
            detail = f"A Node can have only one taint {key} with the effect {effect}."
            field = format_path((*path, index))
            yield DUPLICATE_TAINT(detail, "Remove one of them.", at=manifest, field=field)
        seen.add((key, effect))


def check_range(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    deployment = _cast_kind(unit).read(unit.primary)
    limits, fields = deployment.bounds, deployment.layout.range_fields
    texts, field = [unit.primary.get(path, str) for path in fields], format_path(fields[0])
    if limits is None and {*texts} <= {None, autoscalers.EXTERNAL}:
        return
    if limits is None:
        detail = f"{' to '.join(repr(text or '') for text in texts)} is not a range."
        fix = "Use size=Autoscale(min=..., max=...), or write both bounds as whole numbers"
        fix += "." if len(fields) > 1 else ', as in "2-20".'
    elif limits[0] > limits[1]:
        detail = f"The minimum, {limits[0]}, is above the maximum, {limits[1]}."
        fix = "Lower the minimum or raise the maximum."
    elif limits[1] > LARGEST_COUNT:
        detail, fix = f"A deployment holds at most {LARGEST_COUNT} machines.", "Lower the maximum."
    else:
        theirs = autoscalers.read_annotated_range(unit.primary)
        if theirs and theirs != limits:
            detail = f"The size is {limits[0]} to {limits[1]}, but the cluster autoscaler's "
            detail += f"annotations say {theirs[0]} to {theirs[1]}, and it goes by those."
            yield TWO_RANGES(detail, "Make them equal.", at=unit.key, field=field)
        return
    yield INVALID_RANGE(detail, fix, at=unit.key, field=field)


@on_update
def check_count_in_range(update: Update) -> Iterator[Diagnostic]:
    new, layout = update.after.primary, update.new.layout
    if (limits := Deployment(layout, new).bounds) is None:
        return
    count = update.old.replicas
    theirs = autoscalers.read_annotated_range(new)
    # Any other scaler that annotates the object has bounds that are not known here.
    if theirs is None and autoscalers.find_claims(new):
        return
    low, high = theirs or limits
    if not low <= count <= high:
        fails_to = "hurry to bring it inside" if theirs else "read this range"
        yield OUT_OF_RANGE(
            f"The count is {count}, and the range is {low} to {high}. The count is left to "
            f"the autoscaler, which does not {fails_to}.",
            "Apply a fixed size within the range first, or widen the range."
            if theirs
            else "Give the autoscaler the same bounds in its own settings.",
            at=new,
            field=format_path(layout.range_fields[0]),
        )


def check_pause(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    kind, is_new = _cast_kind(change.unit), change.before is None
    new = kind.read(apply_change(change))
    why, fix = new.explain_suspension(scope.after), "End the pause with this change or before it."
    if change.after is None:
        if why:
            detail = f"The controller would not release it, because {why}."
            yield PAUSED_CHANGE(detail, "End the pause first.", at=new.key)
    elif why and (is_new or any(each.steps[0] == "spec" for each in change.differences)):
        detail = f"The controller does not look at it, because {why}."
        yield PAUSED_CHANGE(detail, fix, flag="--exclude", at=new.key)
    elif new.is_paused and is_new and new.replicas:
        detail = "The controller makes no machines for it, so it cannot become ready."
        yield CREATED_PAUSED(detail, "Create it unpaused.", at=new.key, field=PAUSED)
    elif new.is_paused and (update := kind.read_update(change, scope)) and update.is_started:
        detail = "A paused deployment makes no new MachineSet, so the change cannot roll out."
        yield PAUSED_CHANGE(detail, fix, at=new.key, field=PAUSED)


@on_update
def check_full_outage(update: Update) -> Iterator[Diagnostic]:
    if not update.rolls:
        return
    outcome = update.kind.outcome(update.change, update.scope)
    if outcome.impact == "roll" and outcome.lowest.nodes == 0 and outcome.before.nodes:
        yield FULL_OUTAGE(
            "The strategy lets all of the pool's machines be unavailable together.",
            "Set max_unavailable below the pool's size, and allow a surge.",
            at=update.new.key,
            field=format_path((*update.new.pace_path, "maxUnavailable")),
        )


def check_drain(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.before is None or change.mode == "none":
        return
    kind = _cast_kind(change.before)
    drain, mark = kind.drain(change, scope), kind.read(change.before.primary).layout.skip_drain
    if drain.happens and not drain.skipped_nodes.names:
        return
    if kind.outcome(change, scope).impact in ("none", "grow", "new-only"):
        return
    why, fix = "Their provider drains no Node", "Move the workloads off them first."
    if drain.happens is None:
        why = "Their provider is not known to drain a Node"
    elif mark:
        whose = f"Those of {format_list(drain.skipped_nodes.names)}" if drain.happens else "They"
        why = f"{whose} have {mark[-1]}"
        fix = f"To have them drained, take {mark[-1]} off the running Machines first."
    die = "may die" if drain.happens is None else "die"
    detail = f"Machines go in this change. {why}, so their pods {die} past any disruption budget."
    yield NOT_DRAINED(detail, fix, at=change.before.key)


@on_update
def check_architecture(update: Update) -> Iterator[Diagnostic]:
    if not update.kind.rollout(update.change, update.scope):
        return
    old, new = update.specs
    if not (old.type and new.type and new.image and new.image == old.image):
        return
    was, will = infer_architecture(old.type.name), infer_architecture(new.type.name)
    if was and will and was != will:
        yield ARCHITECTURE(
            f"{old.type.name} is {was} and {new.type.name} is {will}, but the image stays the "
            "same. One image rarely boots on both.",
            f"Name an image for {will}, and check that the pods' own images have it too.",
            at=update.new.key,
        )


RULES: Sequence[Rule] = (
    check_range,
    selectors.check_syntax,
    selectors.check_own_machines,
    selectors.check_overlap,
    partial(selectors.check_template_metadata, (*TEMPLATE, "metadata")),
)
CHANGE_RULES: Sequence[ChangeRule] = (
    check_pause,
    check_full_outage,
    check_count_in_range,
    check_drain,
    check_architecture,
    warn_of_evictions,
)
