"""From a component's arguments to its object, and back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.gcp.hosts import MIGRATE
from nodeplan.gcp.identity import DELETION_POLICY, GROUP, PROJECT, is_kept, read_template_key
from nodeplan.gcp.models import GroupFields, TemplateSpec
from nodeplan.kinds.protocol import Api
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import UNKNOWN, Key, Manifest, assoc, compact, peek
from nodeplan.model.objects import Served
from nodeplan.model.schema import from_wire, to_wire

CONFLICT = error("gcp-conflicting-arguments", "Two arguments set the same field")


def _derive_annotations(args: Mapping[str, Any]) -> dict[str, Any]:
    keep = peek(args, "keep_cloud_resource")
    policy = UNKNOWN if keep is UNKNOWN else "abandon" if keep else None
    return compact({PROJECT: args.get("project"), DELETION_POLICY: policy})


def build(api: Api, name: str, args: Mapping[str, Any], served: Served) -> Manifest:
    spec = _build_group_spec(args) if api.kind == GROUP else to_wire(TemplateSpec, args)
    manifest = Manifest.new(api.api_version(served), api.kind, args["namespace"], name, spec=spec)
    return manifest.annotated(_derive_annotations(args))


def to_args(manifest: Manifest) -> dict[str, Any]:
    common = {
        "namespace": manifest.key.namespace,
        "project": manifest.annotation(PROJECT),
        "keep_cloud_resource": is_kept(manifest) or None,
    }
    if manifest.key.kind == GROUP:
        return compact(common | _read_group_args(manifest))
    return compact(common | from_wire(TemplateSpec, manifest.get("spec") or {}))


def _build_group_spec(args: Mapping[str, Any]) -> dict[str, Any]:
    spec: dict[str, Any] = to_wire(GroupFields, args)
    size, policy = args.get("size"), spec.get("autoscalingPolicy", {})
    if isinstance(size, Mapping):
        spec.setdefault("initialSize", size.get("min"))
        if policy is not UNKNOWN:
            limits = {"minNodes": size.get("min"), "maxNodes": size.get("max")}
            mode = policy.get("mode", _choose_mode(args.get("maintenance_policy")))
            spec["autoscalingPolicy"] = {"mode": mode, **limits}
    else:
        spec["size"] = size
    ref = _build_template_ref(args.get("template"), args["namespace"])
    return compact({"zone": spec.get("zone"), "nodeTemplateRef": ref, **spec})


def _choose_mode(maintenance_policy: Any) -> Any:
    if maintenance_policy is UNKNOWN:
        return UNKNOWN
    return "ONLY_SCALE_OUT" if maintenance_policy == MIGRATE else "ON"


def _build_template_ref(template: Any, namespace: str) -> Any:
    if isinstance(template, Key):
        elsewhere = template.namespace if template.namespace != namespace else None
        return compact({"name": template.name, "namespace": elsewhere})
    if isinstance(template, str):
        return {"external" if "/" in template else "name": template}
    return compact(template) if isinstance(template, Mapping) else template


def _read_group_args(group: Manifest) -> dict[str, Any]:
    """A group's arguments. Explicit defaults stay, since admission compares fields literally."""
    args: dict[str, Any] = from_wire(GroupFields, group.get("spec") or {})
    size, policy = group.get("spec.size"), args.get("autoscaling_policy", {})
    is_range = policy.get("mode") in ("ON", "ONLY_SCALE_OUT") and len(policy) == 3
    if is_range and size is None and "initial_size" in args:
        size = {"min": policy["min_nodes"], "max": policy["max_nodes"]}
        is_usual = policy["mode"] == _choose_mode(args.get("maintenance_policy"))
        args["autoscaling_policy"] = None if is_usual else {"mode": policy["mode"]}
        if args["initial_size"] == size["min"]:
            args = assoc(args, "initial_size", None)
    template = _spell_template(group)
    return compact({"zone": args.get("zone"), "template": template, "size": size, **args})


def _spell_template(group: Manifest) -> Any:
    """The shortest spelling that gives the same reference back."""
    ref = group.get("spec.nodeTemplateRef")
    short = read_template_key(group) or peek(ref, "external")
    return short if _build_template_ref(short, group.key.namespace or "") == ref else ref


def find_conflicts(key: Key, args: Mapping[str, Any]) -> Iterator[Diagnostic]:
    built = _derive_annotations(args)
    for argument, name in (("project", PROJECT), ("keep_cloud_resource", DELETION_POLICY)):
        given, wanted = peek(args, ("annotations", name)), built.get(name)
        if argument in args and given not in (None, UNKNOWN, wanted) and wanted is not UNKNOWN:
            value = peek(args, argument)
            detail = f"{argument} is {value!r}, but the annotation {name} is {given!r}."
            yield CONFLICT(detail, "Remove the annotation.", at=key, field=argument)
    policy = args.get("autoscaling_policy")
    if isinstance(args.get("size"), Mapping) and isinstance(policy, Mapping):
        for limit in ("min_nodes", "max_nodes"):
            if policy.get(limit) is not None:
                detail = f"size=Autoscale(...) already sets {limit}."
                yield CONFLICT(
                    detail, f"Remove {limit}.", at=key, field=f"autoscaling_policy.{limit}"
                )
        if policy.get("mode") == "OFF":
            detail, field = (
                "size is Autoscale(...), but the mode is OFF.",
                "autoscaling_policy.mode",
            )
            yield CONFLICT(detail, "Remove the mode, or fix the size.", at=key, field=field)
