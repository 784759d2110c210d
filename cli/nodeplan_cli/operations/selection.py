"""Which machines the classes of a cluster select, and why."""

from __future__ import annotations

from typing import cast

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import AlsoCreated, Cluster
from nodeplan.kinds.pools import Selecting
from nodeplan.kinds.protocol import Change, Kind
from nodeplan.kinds.registry import assemble, list_kinds, list_kinds_with
from nodeplan.model.diagnostics import NodeplanError, error, has_errors
from nodeplan.model.manifest import or_unknown
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.words import suggest_nearest
from nodeplan.plan.machines import predict_outcome
from nodeplan.stack.planning import Evaluation
from nodeplan_cli.views.servers import Selection

UNKNOWN_CLASS = error("unknown-class", "No such server class")
UNREADABLE_CLASS = error("class-unreadable", "The servers of a class cannot be worked out")


def explain_classes(
    evaluation: Evaluation, default: Connection, name: str | None
) -> list[Selection]:
    """Explains the program's classes as declared, applied or not, and the cluster's other ones.

    `default` is the config's, which holds even if the program could not be run to its end.
    """
    connections = {each.provider: each for each in (default, *evaluation.connections)}
    providers = sorted({each.provider for each in evaluation.declarations} or {""})
    known = [each for each in providers if connections[each].known]
    needed = {each.provider for each in evaluation.declarations if _is_selecting(each.kind)}
    if not known or needed - {*known}:
        detail = "Only the engine can tell which cluster the program's provider reaches."
        fix = "Run it outside the project, with KUBECONFIG set to that cluster."
        raise NodeplanError(UNREADABLE_CLASS(detail, fix))
    found = [
        each
        for provider in known
        for each in _explain_in_cluster(evaluation, connections[provider])
    ]
    named = [each for each in found if name in (None, each.name, each.name.rpartition("/")[2])]
    if name and not named:
        fix = suggest_nearest(name, (each.name for each in found), "`nodeplan servers` lists them.")
        raise NodeplanError(UNKNOWN_CLASS(f"Neither the stack nor the cluster has {name}.", fix))
    return named


def _is_selecting(kind: Kind) -> bool:
    return kind in list_kinds_with(Selecting)


def _explain_in_cluster(evaluation: Evaluation, connection: Connection) -> list[Selection]:
    cluster = Cluster(connection)
    ours = (each for each in evaluation.declarations if each.provider == connection.provider)
    built = [each.build(cluster.served) for each in ours if _is_selecting(each.kind)]
    declared = {item.unit.key: item.unit for item in built}
    classes = cluster.list_everything((), [kind for kind in list_kinds() if _is_selecting(kind)])
    existing = {unit.key: unit for unit in assemble(classes)[0]}
    snapshot = cluster.take_snapshot(
        [unit.primary for unit in declared.values()],
        [unit.primary for unit in existing.values()],
        AlsoCreated(),
    )
    problems = [*snapshot.diagnostics, *(problem for item in built for problem in item.problems)]
    if has_errors(problems):
        raise NodeplanError(*problems)
    live, found = snapshot.objects, []
    after = live.changed(unit.primary for unit in declared.values())
    scope = Scope(declared=Objects(), before=live, after=after)
    for key, unit in sorted((existing | declared).items(), key=lambda pair: pair[0].label):
        outcome = predict_outcome(Change(mode="create", before=None, after=unit), scope)
        reasons = or_unknown(cast(Selecting, unit.kind).explain, unit, live)
        if reasons is None or outcome.servers is None:
            detail = "The servers may not be listed, or the class holds a value that is unknown."
            raise NodeplanError(UNREADABLE_CLASS(detail, "`nodeplan plan` says which.", at=key))
        found.append(
            Selection(
                name=key.label,
                declared=key in declared,
                members=outcome.servers.members,
                allocatable=outcome.servers.allocatable,
                excluded={server: why for server, why in reasons.items() if why},
            )
        )
    return found
