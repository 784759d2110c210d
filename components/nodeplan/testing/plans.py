"""What a program declares, and the plan from one program to another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from nodeplan.kinds.registry import index_apis, list_kinds
from nodeplan.kinds.views import add_views
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects
from nodeplan.model.plan import Plan
from nodeplan.model.values import Struct, replace
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import Options, PlanInputs, Recorded, Settings, Snapshot
from nodeplan.plan.lineage import render_offline
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.stack import join_drafts
from nodeplan.plan.workloads import ANY_POOL, foresee
from nodeplan.stack.planning import Evaluation
from nodeplan.testing.programs import Program, evaluate
from nodeplan.workloads.inventory import Inventory


class Declared(Struct, frozen=True):
    manifests: list[dict[str, Any]]
    """As an empty cluster would get them, less nodeplan's bookkeeping."""
    diagnostics: list[Diagnostic]

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]

    def find(self, kind: str, name: str | None = None) -> dict[str, Any]:
        """The one manifest of this kind, or of this kind and name."""
        found = [
            manifest
            for manifest in self.manifests
            if manifest["kind"] == kind and name in (None, manifest["metadata"]["name"])
        ]
        if len(found) != 1:
            have = ", ".join(str(Manifest(manifest)) for manifest in self.manifests)
            raise LookupError(f"{len(found)} manifests match, among: {have}")
        return found[0]


def declare(
    program: Program, *, config: Mapping[str, Any] | None = None, stack: str = "test"
) -> Declared:
    """Runs a `Stack`, or a function that creates components.

    A config key with no ":" is the project's.
    """
    evaluation, _ = evaluate(program, config, stack, Options())
    units, problems = render_offline(list(evaluation.declarations))
    manifests = [manifest.body for _, unit in units for manifest in unit.objects]
    return Declared(manifests, [*evaluation.diagnostics, *problems])


def plan_between(
    before: Program | None,
    after: Program | None,
    *,
    live: Iterable[Mapping[str, Any]] = (),
    workloads: Iterable[Mapping[str, Any]] | None = None,
    allow_destroy: bool = False,
    config: Mapping[str, Any] | None = None,
    stack: str = "test",
) -> Plan:
    """The plan for `after`, once `before` has been applied to one cluster. None is no program.

    `live` adds objects to that cluster, such as Servers. One with the name of an applied object
    is merged into it, to give it a status or a change made by hand.

    `workloads` are the Nodes, Pods, DaemonSets, volumes, claims, budgets and Namespaces of the
    cluster that all the pools serve. Without them no forecast is made, whatever the config says.
    """
    options = Options(allow_destroy=allow_destroy)
    extra = {manifest.key: manifest for manifest in (Manifest(dict(body)) for body in live)}
    evaluation, settings = evaluate(before, config, stack, options)
    first = _plan_draft(evaluation, {}, (), replace(settings, allowed=()))
    if errors := [each for each in first.diagnostics if each.severity == "error"]:
        raise NodeplanError(*errors)
    applied = {
        w.manifest.key: w.manifest for write_set in first.write_sets for w in write_set.writes
    }
    objects = applied | {
        key: Manifest(_merge(applied[key].body, manifest.body)) if key in applied else manifest
        for key, manifest in extra.items()
    }
    recorded = {key: Recorded(str(key), manifest, None) for key, manifest in applied.items()}
    evaluation, settings = evaluate(after, config, stack, options)
    draft = _plan_draft(evaluation, recorded, objects.values(), settings)
    found = list(evaluation.diagnostics)
    if workloads is not None:
        inventory = Inventory(workloads)
        found += foresee(
            [draft], replace(settings, workload_contexts={ANY_POOL: "test"}), lambda _: inventory
        )
    return join_drafts([draft], settings, found)


def _plan_draft(
    evaluation: Evaluation,
    recorded: Mapping[Key, Recorded],
    live: Iterable[Manifest],
    settings: Settings,
) -> DraftPlan:
    manifests = list(live)
    given = {(m.key.group, m.key.kind): [m.version] for m in reversed(manifests)}
    served = {kind: versions for kind, versions in given.items() if kind not in index_apis()}
    objects = Objects(
        manifests, served=served, listed={*given, *(index_apis() if recorded else ())}
    )
    objects = add_views(objects, list_kinds(), (each.manifest for each in recorded.values()))
    snapshot = Snapshot(uid="test", description="the test cluster", objects=objects)
    built = [declaration.build({}) for declaration in evaluation.declarations]
    return plan_cluster(built, PlanInputs(recorded, snapshot, settings))


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: _merge(base.get(name), value) for name, value in over.items()}
    return over
