"""What a ClusterClass makes of one Cluster's pools, as far as that shows without its controller.

Patches with plain values are applied. Go templates and extensions are never run: of those, only
what goes into them is compared.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from nodeplan.capi import kubeadm
from nodeplan.capi.control_planes import KUBEADM, read_first
from nodeplan.capi.topologies import LISTS
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.model.manifest import Key, Manifest, Steps, Unreadable, assoc, dig, leaves, peek
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, field

CONTROL_PLANE = "ControlPlane"

_PARTS = ("", "machineInfrastructure.", "bootstrap.", "infrastructure.")
_REFERENCES = [
    f"{at}{part}{name}"
    for at in ("", "template.")
    for part in _PARTS
    for name in ("templateRef", "ref")
]
_WHOLE_CONTEXT = re.compile(r"[\s({][.$][\s)}|]")


def name_class(cluster: Manifest) -> Key:
    name = read_first(cluster, "spec.topology.classRef.name", "spec.topology.class")
    namespace = read_first(
        cluster, "spec.topology.classRef.namespace", "spec.topology.classNamespace"
    )
    return Key(capi.GROUP, "ClusterClass", namespace or cluster.key.namespace, str(name))


def _list_roles(cluster_class: Manifest) -> Iterator[tuple[str, Any]]:
    yield CONTROL_PLANE, cluster_class.get("spec.controlPlane")
    for kind, name in LISTS.items():
        for role in cluster_class.get(("spec", "workers", name), list) or ():
            yield kind, role


def _list_role_templates(cluster_class: Manifest, role: Any) -> Iterator[Key]:
    for reference in filter(None, (dig(role, path, dict) for path in _REFERENCES)):
        if key := capi.read_reference(cluster_class.set("reference", reference), "reference"):
            yield key


def list_templates(cluster_class: Manifest) -> set[Key]:
    """Lists the templates from which machines are made."""
    roles = (role for _, role in _list_roles(cluster_class))
    return {key for role in roles for key in _list_role_templates(cluster_class, role)}


class Recipe(Struct):
    """All that decides what the machines of one pool are."""

    role: Any = None
    """What the class says of it; None if the class is not at hand."""
    specs: dict[str, Any] = field(default_factory=dict)
    """Each template's `spec.template.spec` after the plain patches, by kind."""
    unseen: list[Key] = field(default_factory=list)
    """The templates that are not at hand."""
    opaque: list[Any] = field(default_factory=list)
    """What only the controller can evaluate, with what goes into it."""
    uncertain: set[str] = field(default_factory=set)
    """The kinds of template that it may change."""

    @property
    def is_hosted(self) -> bool:
        return self.role is not None and dig(self.role, "machineInfrastructure") is None

    def choose_verb(self, old: Recipe) -> str | None:
        """What becomes of machines that were made by the old recipe; None if they stay."""
        was, will = old._list_rolling(), self._list_rolling()
        changed = {at[0] for at in was | will if was.get(at) != will.get(at)}
        is_comparable = self.unseen == old.unseen and None not in (self.role, old.role)
        if changed - self.uncertain - old.uncertain and is_comparable:
            return "rolls"
        is_same = not changed and (self.opaque, self.unseen) == (old.opaque, old.unseen)
        return None if is_same else "may roll"

    def _list_rolling(self) -> dict[Steps, Any]:
        found = leaves(self.specs) if self.specs else ()
        return {at: value for at, value in found if not _is_harmless(at)}


def _is_harmless(at: Steps) -> bool:
    is_kubeadm = at[:1] == (f"{KUBEADM}Template",)
    return is_kubeadm and kubeadm.FIELDS.find_effect("", ("spec", *at[1:])) == "harmless"


def build_recipe(cluster: Manifest, kind: str, entry: Any, objects: Objects) -> Recipe:
    """Works out the recipe of the control plane or a worker, from its `entry` in the topology."""
    given = (cluster.get("spec.topology.variables", list), dig(entry, "variables.overrides", list))
    values = {
        dig(each, "name", str): dig(each, "value") for listed in given for each in listed or ()
    }
    found, name = objects.get(name_class(cluster)), dig(entry, "class", str)
    roles = _list_roles(found) if found else ()
    role = next((each for k, each in roles if k == kind and dig(each, "class") == name), None)
    zones = {
        zone: {"name": dig(entry, zone) or dig(role, zone)}
        for zone in ("failureDomain", "failureDomains")
    }
    if found is None or role is None:
        return Recipe(specs=zones, opaque=[name_class(cluster), name, values])
    schemas = found.get("spec.variables", list) or ()
    schema = {"properties": {dig(s, "name"): dig(s, "schema.openAPIV3Schema") for s in schemas}}
    builtin = {_lower_first(kind): {"replicas": dig(entry, "replicas")}}
    values = _fill_defaults(values, schema) | {"builtin": builtin}
    recipe = Recipe(role, zones)
    for key in _list_role_templates(found, role):
        template = objects.get(key)
        recipe.unseen += [] if template else [key]
        spec = template.get(capi.MACHINE_SPEC) if template else None
        for patch in found.get("spec.patches", list) or ():
            spec = _apply_patch(spec, patch, (key.kind, kind, name), values, recipe)
        recipe.specs[key.kind] = spec
    return recipe


def _lower_first(kind: str) -> str:
    return kind[0].lower() + kind[1:]


def _fill_defaults(value: Any, schema: Any) -> Any:
    value = dig(schema, "default") if value is None else value
    if not isinstance(value, dict):
        return value
    named = dig(schema, "properties", dict) or {}
    return value | {name: _fill_defaults(value.get(name), each) for name, each in named.items()}


def _selects(selector: Any, template: str, kind: str, name: str | None) -> bool:
    if dig(selector, "kind") != template:
        return False
    if kind == CONTROL_PLANE:
        return bool(dig(selector, "matchResources.controlPlane"))
    names = dig(selector, f"matchResources.{_lower_first(kind)}Class.names", list)
    return any(fnmatchcase(name or "", str(each)) for each in names or ())


def _apply_patch(
    spec: Any,
    patch: Any,
    target: tuple[str, str, str | None],
    values: Mapping[Any, Any],
    recipe: Recipe,
) -> Any:
    if dig(patch, "external"):
        recipe.opaque.append((dig(patch, "external"), dig(patch, "enabledIf"), values))
        recipe.uncertain.add(target[0])
    definitions = dig(patch, "definitions", list) or ()
    for definition in (each for each in definitions if _selects(dig(each, "selector"), *target)):
        for operation in dig(definition, "jsonPatches", list) or ():
            condition = dig(patch, "enabledIf")
            if condition or dig(operation, "valueFrom.template") or not _is_plain(operation):
                text = json.dumps([condition, operation], sort_keys=True)
                recipe.opaque.append((text, _pick_mentioned(text, values)))
                recipe.uncertain.add(target[0])
            else:
                spec = _apply_operation(spec, operation, values)
    return spec


def _pick_mentioned(text: str, values: Mapping[Any, Any]) -> dict[Any, Any]:
    words = set(re.findall(r"[\w-]+", text.replace("\\n", " ")))
    if "replicas" not in words:
        words.discard("builtin")
    return {k: v for k, v in values.items() if k in words or _WHOLE_CONTEXT.search(text)}


def _split_pointer(operation: Any) -> Sequence[str]:
    path = dig(operation, "path", str) or ""
    return [each.replace("~1", "/").replace("~0", "~") for each in path.split("/")[1:]]


def _is_plain(operation: Any) -> bool:
    """Whether a patch neither replaces the template's spec as a whole, nor inserts amid a list."""
    steps = _split_pointer(operation)
    return len(steps) > 3 and not (dig(operation, "op") == "add" and steps[-1].isdecimal())


def _apply_operation(spec: Any, operation: Any, values: Mapping[Any, Any]) -> Any:
    steps, name = _split_pointer(operation), dig(operation, "valueFrom.variable", str)
    if tuple(steps[:3]) != capi.MACHINE_SPEC:
        return spec  # Metadata changes in place.
    path: Steps = tuple(int(each) if each.isdecimal() else each for each in steps[3:])
    if path[-1] == "-":
        path = (*path[:-1], len(dig(spec, path[:-1], list) or ()))
    if not name:
        return assoc(spec, path, dig(operation, "value"))
    try:
        value = peek(values, name)
    except ValueError:
        raise Unreadable("valueFrom.variable") from None
    # A built-in value is not known, but is the same on both sides.
    return assoc(spec, path, name if value is None and name.startswith("builtin.") else value)
