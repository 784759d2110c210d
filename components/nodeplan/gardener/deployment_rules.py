"""Checks of a Gardener MachineDeployment. Its controller only logs what it finds wrong."""

from collections.abc import Iterator, Sequence
from functools import partial

from nodeplan.gardener.layout import CLASS_REF, LAYOUT, NODE_TEMPLATE, REFERENCE, TAINTS
from nodeplan.kinds.autoscalers import is_scaled
from nodeplan.kinds.deployments.class_deployment import check_class_exists
from nodeplan.kinds.deployments.classes import CLASS
from nodeplan.kinds.deployments.layout import PACE_BLOCKS, REPLICAS, SAFE_PACE, Deployment
from nodeplan.kinds.deployments.rules import (
    check_pace_block,
    check_taints,
    is_quoted_number,
    on_update,
)
from nodeplan.kinds.deployments.selectors import check_template_metadata
from nodeplan.kinds.deployments.updates import Update
from nodeplan.kinds.protocol import Rule, Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest, format_path, peek
from nodeplan.model.objects import Scope

INCOMPLETE_STRATEGY = error("gardener-incomplete-strategy", "Strategy is incomplete")
QUOTED_NUMBER = error("gardener-quoted-number", "Number of machines is in quotes")
UNUSED_PACE = warning("gardener-unused-pace", "Settings belong to another strategy")
NO_CLASS = error("gardener-no-class", "Reference to the class is incomplete")
CLASS_KIND = warning("gardener-class-kind", "Class is not of the kind MachineClass")
CLASS_NAMESPACE = warning("gardener-class-namespace", "Reference to a class has no namespace")
NO_REPLICAS = warning("gardener-no-replicas", "Deployment asks for no machines")
POD_CIDRS = error("gardener-duplicate-pod-cidr", "Pod range is listed twice")
ROLLBACK = warning("gardener-rollback", "rollbackTo works against the declaration")
SCALE_FROM_ZERO = warning("gardener-scale-from-zero", "Pool may be unable to grow from zero")
MANUAL_UPDATE = warning("gardener-manual-update", "Update waits for a person")
IN_PLACE_RESIZE = warning("gardener-in-place-resize", "In-place update keeps the VMs")

STRATEGY = "spec.strategy"
_IGNORED = "The controller would ignore the deployment, with no status and no event."


def check_strategy(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    chosen = unit.primary.get("spec.strategy.type", str)
    if chosen is None:
        yield INCOMPLETE_STRATEGY(
            f"There is no strategy type, and no default. {_IGNORED}",
            "Write {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}.",
            at=unit.key,
            field=STRATEGY,
        )
    elif chosen in PACE_BLOCKS:
        field = f"{STRATEGY}.{PACE_BLOCKS[chosen]}"
        block = unit.primary.get(field, dict) or {}
        needed = [*SAFE_PACE, *(["orchestrationType"] if chosen == "InPlaceUpdate" else [])]
        if missing := " and ".join(name for name in needed if block.get(name) is None):
            detail = f"{chosen} needs {missing}. {_IGNORED}"
            yield INCOMPLETE_STRATEGY(detail, f"Set {missing}.", at=unit.key, field=field)


def check_pace(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    chosen = unit.primary.get("spec.strategy.type", str)
    for owner, name in PACE_BLOCKS.items():
        block = unit.primary.get(field := f"{STRATEGY}.{name}", dict)
        if chosen and block and owner != chosen:
            detail = f"The strategy is {chosen}, so {name} has no effect."
            fix = f"Remove it, or set the type to {owner}."
            yield UNUSED_PACE(detail, fix, at=unit.key, field=field)
        elif block:
            yield from check_pace_block(unit.primary, field)
            for limit in SAFE_PACE:
                if is_quoted_number(value := block.get(limit)):
                    yield QUOTED_NUMBER(
                        f'Text must be a percentage here, and "{value}" is not. {_IGNORED}',
                        f'Write {value} without quotes, or "{value}%".',
                        at=unit.key,
                        field=f"{field}.{limit}",
                    )


def check_class_reference(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    reference = unit.primary.get(CLASS_REF, dict) or {}
    if missing := [name for name in ("kind", "name") if not reference.get(name)]:
        yield NO_CLASS(
            f"It lacks {' and '.join(missing)}. {_IGNORED}",
            "Give the kind MachineClass and the name of a class.",
            at=unit.key,
            field=format_path(CLASS_REF),
        )
    elif (kind := unit.primary.get((*CLASS_REF, "kind"), str)) != CLASS:
        yield CLASS_KIND(
            f"Since v0.49 the controller has MachineClass alone. A machine that names {kind} "
            "does not put the finalizer on its class, and is not looked after without it.",
            "Write MachineClass.",
            at=unit.key,
            field=format_path((*CLASS_REF, "kind")),
        )
    else:
        yield from check_class_exists(REFERENCE, unit, scope)


def check_pod_ranges(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    path = (*NODE_TEMPLATE, "spec", "podCIDRs")
    ranges = [cidr for cidr in unit.primary.get(path, list) or () if isinstance(cidr, str)]
    if len(set(ranges)) < len(ranges):
        detail = "The API server takes each range once."
        yield POD_CIDRS(detail, "Remove the repeat.", at=unit.key, field=format_path(path))


def check_rollback(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    if unit.primary.get("spec.rollbackTo") is not None:
        yield ROLLBACK(
            "The controller restores an earlier template and clears the field. Every apply "
            "would then put both back, and may roll the machines again.",
            "Remove it, and declare the earlier class instead.",
            at=unit.key,
            field="spec.rollbackTo",
        )


def check_growth_from_zero(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    limits = Deployment(LAYOUT, unit.primary).range
    machine_class = REFERENCE.find_class(unit.primary, scope.after)
    if limits and limits["min"] == 0 and machine_class and not machine_class.get("nodeTemplate"):
        yield SCALE_FROM_ZERO(
            f"With no node to look at, the autoscaler goes by the class's nodeTemplate, and "
            f"{machine_class.key.label} has none.",
            "Give the class a nodeTemplate, or raise the minimum to 1.",
            at=unit.key,
        )


def check_file(manifest: Manifest) -> list[Diagnostic]:
    """Finds what a file says that does not mean what it seems to."""
    notes = []
    if peek(manifest.body, path := (*CLASS_REF, "namespace")) is not None:
        detail = "There is no such field: the class is looked up in the deployment's namespace."
        notes.append(CLASS_NAMESPACE(detail, "Remove it.", at=manifest, field=format_path(path)))
    if peek(manifest.body, REPLICAS) is None and not is_scaled(manifest):
        detail = "Without replicas a new deployment has no machines. A running one keeps its count."
        fix = f'Set replicas or, under an autoscaler, the annotation {marks.AUTOSCALE}: "2-20".'
        notes.append(NO_REPLICAS(detail, fix, at=manifest, field=REPLICAS))
    return notes


@on_update
def check_in_place_update(update: Update) -> Iterator[Diagnostic]:
    new = update.new
    if not (update.replaced and new.strategy == "InPlaceUpdate"):
        return
    if new.is_manual:
        yield MANUAL_UPDATE(
            "The controller updates only the nodes that someone selects, so the lowest capacity "
            "is unknown and the apply waits until all are done.",
            "Select the nodes while the apply runs.",
            flag="--no-wait",
            at=new.key,
            field=STRATEGY,
        )
    was, will = (each.type and each.type.name for each in update.specs)
    if was and will and was != will:
        yield IN_PLACE_RESIZE(
            f"The machine type goes from {was} to {will}, but the machines are not made again. "
            "They may stay as they are, whatever this plan's figures say.",
            "Use RollingUpdate for this change.",
            at=new.key,
            field=STRATEGY,
        )


RULES: Sequence[Rule] = (
    check_strategy,
    check_pace,
    check_class_reference,
    partial(check_template_metadata, (*NODE_TEMPLATE, "metadata")),
    check_pod_ranges,
    partial(check_taints, TAINTS),
    check_rollback,
    check_growth_from_zero,
)
