"""From a component's arguments to its object, and back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.gcp.hosts import MIGRATE
from nodeplan.gcp.identity import DELETION_POLICY, PROJECT, is_kept, template_key
from nodeplan.gcp.models import ComputeNodeGroupArgs, ComputeNodeTemplateArgs, GroupFields
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import UNKNOWN, Key, Manifest, assoc, compact, peek
from nodeplan.model.schema import from_wire, to_wire

Either = ComputeNodeGroupArgs | ComputeNodeTemplateArgs

CONFLICTING_ARGUMENTS = error("gcp-conflicting-arguments", "Two arguments set the same field")


def annotations_for(args: Either) -> dict[str, Any]:
    keep = peek(args, "keep_cloud_resource")
    policy = UNKNOWN if keep is UNKNOWN else "abandon" if keep else None
    return compact({PROJECT: args.get("project"), DELETION_POLICY: policy})


def common(manifest: Manifest) -> dict[str, Any]:
    return compact(
        {
            "namespace": manifest.key.namespace,
            "project": manifest.annotation(PROJECT),
            "keep_cloud_resource": is_kept(manifest) or None,
        }
    )


def group_spec(args: ComputeNodeGroupArgs) -> dict[str, Any]:
    spec: dict[str, Any] = to_wire(GroupFields, args)
    size, policy = args.get("size"), spec.get("autoscalingPolicy", {})
    if isinstance(size, Mapping):
        spec.setdefault("initialSize", size.get("min"))
        if policy is not UNKNOWN:
            limits = {"minNodes": size.get("min"), "maxNodes": size.get("max")}
            mode = policy.get("mode", _default_mode(args.get("maintenance_policy")))
            spec["autoscalingPolicy"] = {"mode": mode, **limits}
    else:
        spec["size"] = size
    ref = _template_ref(args.get("template"), args["namespace"])
    return compact({"zone": spec.get("zone"), "nodeTemplateRef": ref, **spec})


def _default_mode(maintenance_policy: Any) -> Any:
    if maintenance_policy is UNKNOWN:
        return UNKNOWN
    return "ONLY_SCALE_OUT" if maintenance_policy == MIGRATE else "ON"


def _template_ref(template: Any, namespace: str) -> Any:
    if isinstance(template, Key):
        elsewhere = template.namespace if template.namespace != namespace else None
        return compact({"name": template.name, "namespace": elsewhere})
    if isinstance(template, str):
        return {"external" if "/" in template else "name": template}
    return compact(template) if isinstance(template, Mapping) else template


def of_group(group: Manifest) -> dict[str, Any]:
    """Explicit defaults stay, since admission compares the stored fields literally."""
    args: dict[str, Any] = from_wire(GroupFields, group.get("spec") or {})
    size, policy = group.get("spec.size"), args.get("autoscaling_policy", {})
    is_range = policy.get("mode") in ("ON", "ONLY_SCALE_OUT") and len(policy) == 3
    if is_range and size is None and "initial_size" in args:
        size = {"min": policy["min_nodes"], "max": policy["max_nodes"]}
        is_usual = policy["mode"] == _default_mode(args.get("maintenance_policy"))
        args["autoscaling_policy"] = None if is_usual else {"mode": policy["mode"]}
        if args["initial_size"] == size["min"]:
            args = assoc(args, "initial_size", None)
    template = _template_argument(group)
    return compact({"zone": args.get("zone"), "template": template, "size": size, **args})


def _template_argument(group: Manifest) -> Any:
    """The shortest spelling that gives the same reference back."""
    ref = group.get("spec.nodeTemplateRef")
    short = template_key(group) or peek(ref, "external")
    return short if _template_ref(short, group.key.namespace or "") == ref else ref


def conflicts(key: Key, args: Either) -> Iterator[Diagnostic]:
    def conflict(field: str, detail: str, fix: str) -> Diagnostic:
        return CONFLICTING_ARGUMENTS(detail, fix, at=key, field=field)

    built = annotations_for(args)
    for argument, name in (("project", PROJECT), ("keep_cloud_resource", DELETION_POLICY)):
        given, wanted = peek(args, ("annotations", name)), built.get(name)
        if argument in args and given not in (None, UNKNOWN, wanted) and wanted is not UNKNOWN:
            detail = (
                f"{argument} is {peek(args, argument)!r}, but the annotation {name} is {given!r}."
            )
            yield conflict(argument, detail, "Remove the annotation.")
    policy = args.get("autoscaling_policy")
    if isinstance(args.get("size"), Mapping) and isinstance(policy, Mapping):
        for limit in ("min_nodes", "max_nodes"):
            if policy.get(limit) is not None:
                detail = f"size=Autoscale(...) already sets {limit}."
                yield conflict(f"autoscaling_policy.{limit}", detail, f"Remove {limit}.")
        if policy.get("mode") == "OFF":
            detail = "size is Autoscale(...), but the mode is OFF."
            yield conflict("autoscaling_policy.mode", detail, "Remove the mode, or fix the size.")
