"""Server classes behind the kind protocol."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nodeplan.kinds.facts import Adoption
from nodeplan.kinds.machines import Machines
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import Selecting
from nodeplan.kinds.protocol import READY, Api, Change, Read, Readiness, Unit
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key, Manifest, leaves, peek
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.words import format_list
from nodeplan.sidero import arguments, changes, matching, membership, rules
from nodeplan.sidero.dialects import (
    ARGES,
    CLASS,
    CONVERSION_DATA,
    ENTRY_FIELDS,
    INFRASTRUCTURE,
    MACHINE_TEMPLATE,
    SERVER,
    SIDERO,
    drop_blanks,
)
from nodeplan.sidero.models import ArgesObject, ClassObject, ServerClassArgs
from nodeplan.sidero.templates import MetalMachineTemplateKind

# Sidero's conversion drops these when they are empty, and adds the last two.
_EMPTY_IS_ABSENT = (
    *(f"spec.qualifiers.{name}" for name in ("hardware", "labelSelectors", *ENTRY_FIELDS)),
    "spec.selector.matchLabels",
    "spec.selector.matchExpressions",
    "spec.configPatches",
    "spec.strategicPatches",
    "spec.qualifiers",
    "spec.selector",
)


def _make_api(group: str, versions: Mapping[str, Any], controller: str) -> Api:
    return Api(
        group=group,
        kind=CLASS,
        plural="serverclasses",
        namespaced=False,
        versions=versions,
        controller=controller,
    )


class ServerClassKind(Selecting):
    name = CLASS
    family = "sidero"
    args = ServerClassArgs
    apis = (
        _make_api(SIDERO, {"v1alpha2": ClassObject, "v1alpha1": ClassObject}, "Sidero Metal"),
        _make_api(ARGES, {"v1alpha1": ArgesObject}, "metal-controller-manager"),
    )
    reads = (
        Read(SIDERO, SERVER, "which servers a class holds", everywhere=True, for_readiness=True),
        Read(ARGES, SERVER, "which servers a class holds", everywhere=True, for_readiness=True),
        Read(SIDERO, rules.ENVIRONMENT, "that an environment exists", everywhere=True),
        Read(INFRASTRUCTURE, membership.BINDING, "which servers need a class", everywhere=True),
        Read(INFRASTRUCTURE, MACHINE_TEMPLATE, "what names a class", everywhere=True),
    )
    timeout_seconds = 2 * 60
    rules = rules.RULES
    change_rules = changes.RULES

    def build(self, name: str, args: ServerClassArgs, served: Served) -> Sequence[Manifest]:
        return [arguments.build(name, args, served)]

    def check_args(self, key: Key, args: ServerClassArgs, served: Served) -> Iterable[Diagnostic]:
        return arguments.find_refusals(key, args, served)

    def to_args(self, unit: Unit) -> dict[str, Any]:
        return arguments.to_args(unit.primary)

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        return manifest.annotated({CONVERSION_DATA: None}), ()

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        spec = peek(unit.primary.body, "spec")
        is_built_in = rules.is_any(unit.key) and not any(leaf for _, leaf in leaves(spec))
        return Adoption(built_in="Sidero creates it" if is_built_in else None)

    def comparable(self, manifest: Manifest) -> Manifest:
        for name in ("hardware", *ENTRY_FIELDS):
            path = ("spec", "qualifiers", name)
            manifest = manifest.set(path, drop_blanks(peek(manifest.body, path)))
        for field in _EMPTY_IS_ABSENT:
            if peek(manifest.body, field) in ([], {}):
                manifest = manifest.set(field, None)
        return manifest

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        """Keeps a field in the spec: an apply that empties it makes it null, which is refused."""
        if peek(declared.primary.body, "spec") or not peek(live.primary.body, "spec"):
            return declared
        return declared.with_object(declared.primary.set("spec.qualifiers", {}))

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        return membership.work_out(change, scope)

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        fleet = matching.find_fleet(unit.primary, live)
        members = matching.match_if_known(unit.primary, fleet)
        if fleet is None or members is None:
            return super().machines(unit, live)
        return list(fleet.select(members, fleet.servers))

    def explain(self, unit: Unit, live: Objects) -> Mapping[str, str | None] | None:
        fleet = matching.find_fleet(unit.primary, live)
        return matching.explain_servers(unit.primary, fleet) if fleet else None

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        """Compares the class's lists with the ones computed here, as it has no conditions."""
        found = live.get(unit.key) or unit.primary
        available, in_use = self.outputs(unit, live).values()
        if available is None or in_use is None:
            return Readiness("waiting", "Sidero has not listed its servers")
        fleet = matching.find_fleet(found, live)
        members = matching.match_if_known(found, fleet)
        if fleet is None or members is None:
            return Readiness("ready", "its members are unchecked")
        stale = set(available).symmetric_difference(fleet.list_names(members & ~fleet.in_use))
        stale |= set(in_use).symmetric_difference(fleet.list_names(members & fleet.in_use))
        if stale:
            names = format_list(sorted(stale), 5)
            return Readiness("waiting", f"Sidero's lists are not yet right about {names}")
        return READY

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        found = live.get(unit.key) or unit.primary
        return {
            "servers_available": found.get("status.serversAvailable", list),
            "servers_in_use": found.get("status.serversInUse", list),
        }


KINDS = (ServerClassKind(), MetalMachineTemplateKind())
