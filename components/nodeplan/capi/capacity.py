"""The size of a deployment's machines, and the servers that they can run on."""

from __future__ import annotations

from nodeplan.kinds import registry
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.cluster_api.template import Stock, TemplateKind
from nodeplan.kinds.deployments.quantities import size_of
from nodeplan.model import marks
from nodeplan.model.args import NodeSize
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects, Scope

_HINTS = {"cpu": "cpu", "memory": "memory", "gpu": "gpu-count"}


def _template(deployment: Manifest, objects: Objects) -> tuple[TemplateKind, Manifest] | None:
    key = capi.named_at(deployment, capi.INFRASTRUCTURE_REF)
    kind, template = (registry.kind_of(key), objects.get(key)) if key else (None, None)
    return (kind, template) if template and isinstance(kind, TemplateKind) else None


def node_size(deployment: Manifest, objects: Objects) -> NodeSize | None:
    if found := _template(deployment, objects):
        kind, template = found
        reported = size_of(template.get("status.capacity", dict))
        if size := reported or kind.node_size(template, objects):
            return size
    # These come last, since they stay the same when the template changes.
    prefix = "capacity.cluster-autoscaler.kubernetes.io"
    return size_of({name: deployment.annotation(f"{prefix}/{_HINTS[name]}") for name in _HINTS})


def with_reported_sizes(after: Objects, before: Objects) -> Objects:
    """A template that stays keeps what its provider reports. Call it through `derive`."""
    return after.changed(
        declared.set("status", live.get("status"))
        for live in before
        if isinstance(registry.kind_of(live.key), TemplateKind)
        and (declared := after.get(live.key))
    )


def stock_of(deployment: Manifest, objects: Objects) -> Stock | None:
    found = _template(deployment, objects)
    return found[0].stock(found[1], objects) if found else None


def is_counted_by_class(deployment: Manifest, scope: Scope) -> bool:
    """Whether the stack's totals already hold its servers, as those of a class in the stack."""
    stock = stock_of(deployment, scope.after) or stock_of(deployment, scope.before)
    if stock is None:
        return False
    source, live = scope.before.get(stock.source), scope.before.get(deployment.key)
    owner = live.annotation(marks.OWNER) if live else None
    is_ours = source is not None and owner is not None and source.annotation(marks.OWNER) == owner
    return is_ours or scope.declared.get(stock.source) is not None
