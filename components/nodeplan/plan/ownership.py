"""Whether a stack may write the objects that it declares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from nodeplan.kinds.protocol import Change, Kind, Unit
from nodeplan.kinds.registry import assemble, find_kind
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest, or_unknown
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.words import format_list
from nodeplan.plan.inputs import PlanInputs, is_terminating
from nodeplan.plan.writes import is_unrecorded

WRONG_CLUSTER = error("wrong-cluster", "This is not the stack's cluster")
ALREADY_EXISTS = error("already-exists", "Object exists and is not this stack's")
OWNED_ELSEWHERE = error("owned-by-another-stack", "Object belongs to another stack")
NOT_ADOPTABLE = error("not-adoptable", "Object cannot be adopted")
CLOUD_NAME_TAKEN = error("cloud-name-taken", "A live object already has this cloud name")
PAIR_BROKEN = error("companion-changed", "A pool's objects cannot be paired anew")
STILL_TERMINATING = error("still-terminating", "Object is still being deleted")
STATE_INCOMPLETE = warning("state-incomplete", "The state lacks objects that this stack owns")


def check_cluster(inputs: PlanInputs) -> Diagnostic | None:
    snapshot = inputs.snapshot
    others = {entry.cluster for entry in inputs.recorded.values()} - {None, snapshot.uid}
    if not others or inputs.settings.options.rebind:
        return None
    return WRONG_CLUSTER(
        f"The stack's objects are in the cluster whose kube-system has the UID {others.pop()}, "
        f"but {snapshot.description} has {snapshot.uid}.",
        "Check KUBECONFIG and kubernetes:context. If the objects have moved to this cluster, "
        "run `nodeplan rebind`; if the old one is lost, add --recreate.",
    )


def find_unrecorded(inputs: PlanInputs) -> list[Manifest]:
    """The live objects that have this stack's mark and are not in its state."""
    marked = (live for live in inputs.live if inputs.settings.has_marked(live))
    # Controllers copy a deployment's annotations to its MachineSets.
    return [live for live in marked if live.key not in inputs.recorded and find_kind(live.key)]


def check_state(inputs: PlanInputs) -> Iterator[Diagnostic]:
    if lost := [str(live) for live in find_unrecorded(inputs) if inputs.owns(live)]:
        yield STATE_INCOMPLETE(
            f"{len(lost)} live objects, such as {lost[0]}, carry this stack's mark but are not "
            "in its state. A run was cut short, the state was lost, this is the wrong backend, "
            "or a stack of this name was renamed.",
            "If the backend is right, apply: it takes them back without recreating them.",
        )
    if ahead := [str(live) for live in inputs.live if is_unrecorded(live, inputs)]:
        names = format_list(ahead)
        detail = f"An apply wrote {names}, and has not saved that: it was killed, or still runs."
        yield STATE_INCOMPLETE(detail, "`nodeplan history` says which. The next apply saves it.")


def check_claim(unit: Unit, adopt: bool, inputs: PlanInputs) -> Iterator[Diagnostic]:
    for manifest in unit.objects:
        live = inputs.live.get(manifest.key)
        if live is None:
            continue
        if stack := inputs.renamed_owner(live):
            detail = f"It is in the state of {stack}, which had this stack's name before."
            yield OWNED_ELSEWHERE(detail, "Declare it there, or give it another name.", at=live)
        elif not inputs.owns(live):
            yield from _refuse_foreign(live, adopt)
        if is_terminating(live) and manifest.key not in inputs.recorded:
            held = ", ".join(live.get("metadata.finalizers", list) or ())
            detail = f"It cannot be declared until it has gone. Its finalizers are: {held}."
            yield STILL_TERMINATING(detail, "Let its controller finish, and run again.", at=live)
    yield from _check_pairing(unit, inputs)


def _refuse_foreign(live: Manifest, adopt: bool) -> Iterator[Diagnostic]:
    if owner := live.annotation(marks.OWNER):
        if organization := live.annotation(marks.ORGANIZATION):
            owner += f", in the organization {organization}"
        yield OWNED_ELSEWHERE(
            f"Its {marks.OWNER} annotation is {owner}.",
            "Run `nodeplan forget` in that stack, and adopt it here. "
            "If that stack no longer exists, remove the annotation.",
            at=live,
        )
    elif not adopt:
        detail = "Applying would overwrite it, and removing the declaration would delete it."
        fix = (
            "To take it over, pass adopt=True. To leave it alone, remove or rename the "
            f'declaration, or give from_yaml skip=["{live.key.kind}.{live.key.group}"].'
        )
        yield ALREADY_EXISTS(detail, fix, at=live)


def check_takeover(change: Change, adopt: bool, inputs: PlanInputs) -> Iterator[Diagnostic]:
    """Refuses a new object that would take over running machines, unless it adopts them."""
    unit = change.unit
    if change.mode != "create" or adopt or unit.key in inputs.recorded:
        return
    if running := unit.adoption(inputs.live).running:
        yield ALREADY_EXISTS(
            f"{running.group} was last seen with {unit.kind.counted(running.count)} in the cloud. "
            "Applying would give it the declared size and settings, and removing the declaration "
            "would delete it.",
            "Pass adopt=True to take it over, or choose another name in the cloud.",
            at=unit.key,
        )


def check_adoption(live: Unit, inputs: PlanInputs) -> Iterator[Diagnostic]:
    if not inputs.owns(live.primary) and (reason := live.adoption(inputs.live).refusal):
        fix = "Change it where it is defined, and remove the declaration."
        yield NOT_ADOPTABLE(f"It is managed elsewhere: {reason}.", fix, at=live.key)


def _check_pairing(unit: Unit, inputs: PlanInputs) -> Iterator[Diagnostic]:
    """Refuses to delete or repoint a companion, which would take the machines with it."""
    fix = "Keep the names that the live objects have, or give all of the pool's objects new ones."
    declared = {manifest.key for manifest in unit.objects}
    live_unit = inputs.live.derive(index_units).get(unit.key)
    for old in live_unit.objects[1:] if live_unit else ():
        if old.key not in declared and (inputs.owns(old) or unit.find(old.key.kind)):
            detail = f"The live {old} belongs to it, and deleting that destroys the pool."
            yield PAIR_BROKEN(detail, fix, at=unit.key)
    for manifest in unit.objects[1:]:
        live = inputs.live.get(manifest.key)
        if live and unit.kind.primary_of(live) != unit.key:
            yield PAIR_BROKEN("The live object belongs to another pool.", fix, at=manifest)


def index_units(live: Objects) -> dict[Hashable, Unit]:
    """Assembles the objects into units. Call it through `derive`."""
    return {unit.key: unit for unit in assemble(live)[0]}


def _index_cloud_names(live: Objects, kind: Kind) -> dict[Hashable, list[Unit]]:
    found: dict[Hashable, list[Unit]] = defaultdict(list)
    for unit in live.derive(index_units).values():
        if unit.kind == kind:
            found[or_unknown(kind.cloud_name, unit, live)].append(unit)
    return dict(found)


def check_cloud_name(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    """Refuses a new unit whose name in the cloud a live one holds."""
    if name := or_unknown(unit.kind.cloud_name, unit, scope.after):
        for holder in scope.before.derive(_index_cloud_names, unit.kind).get(name, ()):
            if holder.key != unit.key:
                yield CLOUD_NAME_TAKEN(
                    f"{holder.key} is called {name[-1]} in the cloud. The new object would take "
                    "over its machines, and deleting the old one would destroy them.",
                    "Choose another cloud name, or keep the old object's name.",
                    at=unit.key,
                )
