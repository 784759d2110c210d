"""Autoscalers and GitOps tools that write the same objects as the stack."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from nodeplan.kinds import autoscalers
from nodeplan.kinds.deployers import DEPLOYERS
from nodeplan.kinds.pools import read_scaling
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import (
    FieldPath,
    Manifest,
    format_path,
    or_unknown,
    parse_path,
    until_unreadable,
)
from nodeplan.plan.inputs import PlanInputs

ALSO_DEPLOYED = warning("also-deployed", "Flux or Argo CD manages this object too")
COUNT_TAKEN = warning("count-taken", "An autoscaler has taken over the count")


def _find_count_holder(
    unit: Unit, inputs: PlanInputs
) -> tuple[Manifest, Manifest, FieldPath] | None:
    """The declared and the live object that hold a pool's count, and its field."""
    if found := read_scaling(unit).field:
        declared, live = unit.find(found[0].kind), inputs.live.get(found[0])
        return (declared, live, found[1]) if declared and live else None
    return None


def _find_undeclared_claims(declared: Manifest, live: Manifest, inputs: PlanInputs) -> list[str]:
    if autoscalers.is_scaled(declared):
        return []
    return autoscalers.find_lasting_claims(live, inputs.applied(live.key))


def leave_to_autoscaler(unit: Unit, inputs: PlanInputs) -> Unit:
    """The unit with the live count, if it or the live object gives that to an autoscaler."""
    return or_unknown(_take_live_count, unit, inputs) or unit


def _take_live_count(unit: Unit, inputs: PlanInputs) -> Unit:
    if found := _find_count_holder(unit, inputs):
        declared, live, field = found
        if _find_undeclared_claims(declared, live, inputs):
            declared = declared.set(autoscalers.RANGE_FIELD, autoscalers.EXTERNAL)
        if autoscalers.is_scaled(declared):
            return unit.with_object(declared.set(field, live.get(field, int) or 0))
    return unit


def check_other_writers(unit: Unit, inputs: PlanInputs) -> Iterator[Diagnostic]:
    """Reports other tools that write a declared unit, which has its final names."""
    yield from islice(_check_deployers(unit, inputs), 1)
    yield from until_unreadable(_check_count_taken, unit, inputs)


def _check_count_taken(unit: Unit, inputs: PlanInputs) -> Iterator[Diagnostic]:
    counter = _find_count_holder(unit, inputs)
    if counter and (claims := _find_undeclared_claims(*counter[:2], inputs)):
        yield COUNT_TAKEN(
            f"The live object is annotated with {' and '.join(claims)}, so the declared "
            "count is not applied.",
            "Declare that too. To set the count here instead, remove it from the live object.",
            at=counter[0],
            field=format_path(parse_path(counter[2])),
        )


def _check_deployers(unit: Unit, inputs: PlanInputs) -> Iterator[Diagnostic]:
    for live in filter(None, (inputs.live.get(each.key) for each in unit.objects)):
        for tool in (each for each in DEPLOYERS if each.find_tracking_marks(live)):
            tracking = " and ".join(tool.find_tracking_marks(live))
            yield ALSO_DEPLOYED(
                f"{tool.name} deploys it from the {tool.name_source(live)}. Each undoes the "
                "other's changes, and that tool may delete the object once it is gone from its "
                "source.",
                f"{tool.handover}, and take {tracking} off the live object.",
                at=live,
            )
