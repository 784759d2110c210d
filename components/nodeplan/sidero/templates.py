"""MetalMachineTemplate, through which a Cluster API deployment takes servers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.cluster_api.template import Stock, TemplateKind
from nodeplan.kinds.facts import Links, Reference
from nodeplan.kinds.machines import Machines, sum_smallest
from nodeplan.kinds.protocol import Api, Read, Unit
from nodeplan.model.args import NodeSize
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest, compact, format_path
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.sidero import matching, models
from nodeplan.sidero.dialects import (
    CLASS,
    CURRENT,
    INFRASTRUCTURE,
    MACHINE_TEMPLATE,
    SERVER,
    SIDERO,
)
from nodeplan.sidero.fleet import Fleet, Mask, index_servers

NO_SERVERS = error("sidero-template-source", "A template needs one class or one server")
CLASS_MISSING = error("sidero-class-missing", "The template's class does not exist")
CLASS_UNDECLARED = warning("sidero-class-undeclared", "The template's class is not declared here")

CLASS_REF = (*capi.MACHINE_SPEC, "serverClassRef")
SERVER_REF = (*capi.MACHINE_SPEC, "serverRef")
_PURPOSE = "whether a deployment has servers enough"


def read_class_key(template: Manifest) -> Key | None:
    name = template.get((*CLASS_REF, "name"), str)
    return Key(SIDERO, CLASS, None, name) if name else None


def check_source(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    key, field = read_class_key(unit.primary), format_path((*CLASS_REF, "name"))
    if unit.primary.get((*SERVER_REF, "name"), str):
        return
    if key is None:
        detail = "Its machines could never be given a server."
        yield NO_SERVERS(detail, "Set server_class or server.", at=unit.key, field=field)
    elif scope.after.get(key) is None:
        code = CLASS_MISSING if (SIDERO, CLASS) in scope.after.listed else CLASS_UNDECLARED
        detail = f"No machine gets a server unless {key} is in the cluster."
        yield code(detail, "Declare it, or correct the name.", at=unit.key, field=field)


class MetalMachineTemplateKind(TemplateKind):
    name = MACHINE_TEMPLATE
    family = "sidero"
    args = models.MetalMachineTemplateArgs
    apis = (
        Api(
            group=INFRASTRUCTURE,
            kind=MACHINE_TEMPLATE,
            plural="metalmachinetemplates",
            versions={"v1alpha3": models.TemplateObject},
            controller="Sidero's Cluster API provider",
        ),
    )
    reads = (*capi.READS, *(Read(SIDERO, kind, _PURPOSE, True) for kind in (SERVER, CLASS)))
    rules = (check_source,)

    def build(
        self, name: str, args: models.MetalMachineTemplateArgs, served: Served
    ) -> Sequence[Manifest]:
        spec = {
            "serverClassRef": _build_reference(CLASS, args.get("server_class")),
            "serverRef": _build_reference(SERVER, args.get("server")),
            "providerID": args.get("provider_id"),
        }
        version, body = self.apis[0].api_version(served), {"template": {"spec": compact(spec)}}
        return [Manifest.new(version, self.name, args["namespace"], name, spec=body)]

    def check_args(
        self, key: Key, args: models.MetalMachineTemplateArgs, served: Served
    ) -> Iterator[Diagnostic]:
        given = args.get("server_class")
        if isinstance(given, Key) and (given.group, given.kind) != (SIDERO, CLASS):
            detail = f"{given} is not a ServerClass of {SIDERO}."
            yield NO_SERVERS(detail, "Pass one that is.", at=key, field="server_class")
        elif given is not None and "server" in args:
            detail = "Sidero would ignore the class."
            yield NO_SERVERS(detail, "Remove one of them.", at=key, field="server")

    def links(self, unit: Unit) -> Links:
        return Links(references=lambda: _list_references(unit.primary))

    def to_args(self, unit: Unit) -> dict[str, Any]:
        args = {
            "namespace": unit.key.namespace,
            "server_class": read_class_key(unit.primary),
            "server": unit.primary.get((*SERVER_REF, "name")),
            "provider_id": unit.primary.get((*capi.MACHINE_SPEC, "providerID")),
        }
        return compact(args)

    def comparable(self, manifest: Manifest) -> Manifest:
        """Cuts each reference down to its name, which is all that Sidero reads."""
        for path in (CLASS_REF, SERVER_REF):
            if reference := manifest.get(path, dict):
                manifest = manifest.set(path, compact({"name": reference.get("name")}))
        return manifest

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        """Sends the stored spec if it means the same, since the webhook refuses any change."""
        new, old = declared.primary, live.primary
        is_same = self.comparable(new).get("spec") == self.comparable(old).get("spec")
        return declared.with_object(new.set("spec", old.get("spec"))) if is_same else declared

    def stock(self, template: Manifest, objects: Objects) -> Stock | None:
        if server := template.get((*SERVER_REF, "name"), str):
            return objects.derive(_take_stock, Key(SIDERO, SERVER, None, server))
        key = read_class_key(template)
        return objects.derive(_take_stock, key) if key else None

    def servers(self, objects: Objects) -> Mapping[str, Machines] | None:
        return objects.derive(_index_all_servers)

    def node_size(self, template: Manifest, objects: Objects) -> NodeSize | None:
        """The size of the smallest server, since a new machine may land on any."""
        stock = self.stock(template, objects)
        least = sum_smallest([*stock.servers.values()], 1) if stock and stock.servers else None
        if least is None or least.vcpus is None:
            return None
        size = NodeSize(vcpus=least.vcpus)
        return size if least.memory_gib is None else size | {"memory_gib": least.memory_gib}


def _list_references(template: Manifest) -> Iterator[Reference]:
    if target := read_class_key(template):
        yield Reference(template.key, (*CLASS_REF, "name"), target)


def _build_reference(kind: str, given: Any) -> dict[str, Any] | None:
    name = given.name if isinstance(given, Key) else given
    return None if given is None else {"apiVersion": CURRENT, "kind": kind, "name": name}


def _take_stock(objects: Objects, source: Key) -> Stock | None:
    if source.kind == SERVER:
        fleet = objects.derive(index_servers, "current")
        members = fleet.find_named([source.name]) if fleet else 0
    elif server_class := objects.get(source):
        fleet = matching.find_fleet(server_class, objects)
        members = matching.match_members(server_class, fleet) if fleet else 0
    else:
        return None
    if fleet is None:
        return None
    # One that is still being wiped will be free without anyone's help.
    return Stock(
        source=source,
        servers=_index_by_provider_id(fleet, members),
        free=frozenset(_index_by_provider_id(fleet, members & ~fleet.in_use)),
    )


def _index_all_servers(objects: Objects) -> dict[str, Machines] | None:
    fleet = objects.derive(index_servers, "current")
    return _index_by_provider_id(fleet, fleet.everyone) if fleet else None


def _index_by_provider_id(fleet: Fleet, mask: Mask) -> dict[str, Machines]:
    return {f"sidero://{each.name}": each for each in fleet.select(mask, fleet.servers)}
