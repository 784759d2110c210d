"""What the forecast keeps of a pod. Its environment, commands and annotations are not among it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from nodeplan.kinds.nodes import Taint
from nodeplan.model.labels import Requirement
from nodeplan.model.values import Struct
from nodeplan.workloads.resources import is_sidecar, sum_requests
from nodeplan.workloads.selectors import (
    Choice,
    Peers,
    Selector,
    read_label_selector,
    read_node_choice,
    require_labels,
)

ANY_ADDRESS = "0.0.0.0"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
Wire = Mapping[str, Any]


class Owner(NamedTuple):
    namespace: str
    kind: str
    name: str


class Toleration(NamedTuple):
    key: str
    value: str | None
    """None stands for any."""
    effect: str
    lasts: bool = True
    """False if it has `tolerationSeconds`."""

    def covers(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.value in (None, taint.value)
            and self.effect in ("", taint.effect)
        )


class Port(NamedTuple):
    number: int
    protocol: str
    address: str


class Term(NamedTuple):
    """Pods to be near to, or apart from, within the domains of a node label."""

    peers: Peers
    key: str


class Spread(NamedTuple):
    peers: Peers
    key: str
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool


class Needs(NamedTuple):
    """All that decides where a pod can run, but for its volumes."""

    requests: tuple[tuple[str, int], ...]
    selector: Selector
    node_affinity: Choice | None
    tolerations: tuple[Toleration, ...]
    ports: tuple[Port, ...]
    near: tuple[Term, ...]
    apart: tuple[Term, ...]
    spreads: tuple[Spread, ...]
    priority: int
    preempts: bool
    unmodelled: str
    """A reason why the forecast cannot place the pod, if there is one."""


class Pod(Struct, eq=False):
    owner: Owner
    """The pod itself, if it has no controller."""
    node: str
    labels: Mapping[str, str]
    needs: Needs
    claims: tuple[str, ...] = ()
    scratch: str = ""
    """A volume on the node's own disk, in words."""
    bound_to_node: bool = False
    """A DaemonSet's or a mirror pod, which no drain evicts."""
    pinned: bool = False
    """It asks not to be disrupted."""
    terminating: bool = False
    started: bool = True
    ready: bool = True


def read_pod(manifest: Wire, shared: dict[Any, Any]) -> Pod:
    """Reads a pod. Replicas get one copy of their equal parts from `shared`."""
    metadata, spec, status = manifest["metadata"], manifest["spec"], manifest.get("status") or {}
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    owner = find_owner(metadata)
    needs = read_needs(spec, owner.namespace, labels)
    volumes = spec.get("volumes") or ()
    claims = (volume.get("persistentVolumeClaim") for volume in volumes)
    return Pod(
        owner=shared.setdefault(owner, owner),
        node=spec.get("nodeName") or "",
        labels=shared.setdefault(frozenset(labels.items()), labels),
        needs=shared.setdefault(needs, needs),
        claims=tuple(claim["claimName"] for claim in claims if claim),
        scratch=next(_name_scratch_volumes(spec, annotations), "") if volumes else "",
        bound_to_node=owner.kind in ("DaemonSet", "Node")
        or "kubernetes.io/config.mirror" in annotations,
        pinned=is_pinned(metadata),
        terminating=bool(metadata.get("deletionTimestamp")),
        started=status.get("phase") != "Pending",
        ready=is_ready(manifest),
    )


def is_pinned(metadata: Wire) -> bool:
    """Whether a pod or Node asks not to be disrupted. A duration in its place runs out."""
    return (metadata.get("annotations") or {}).get(_DO_NOT_DISRUPT) == "true"


def is_ready(manifest: Wire) -> bool:
    """Whether no condition of a pod or Node says otherwise."""
    conditions = (manifest.get("status") or {}).get("conditions") or ()
    return all(each["status"] == "True" for each in conditions if each["type"] == "Ready")


def find_owner(metadata: Wire) -> Owner:
    namespace, labels = metadata.get("namespace") or "default", metadata.get("labels") or {}
    for reference in metadata.get("ownerReferences") or ():
        if reference.get("controller"):
            kind, name = reference["kind"], reference["name"]
            suffix = f"-{labels.get('pod-template-hash')}"
            if kind == "ReplicaSet" and name.endswith(suffix):
                return Owner(namespace, "Deployment", name.removesuffix(suffix))
            return Owner(namespace, kind, name)
    return Owner(namespace, "Pod", metadata["name"])


def read_needs(spec: Wire, namespace: str, labels: Wire) -> Needs:
    affinity = spec.get("affinity") or {}
    nodes = (affinity.get("nodeAffinity") or {}).get(_REQUIRED)
    return Needs(
        requests=tuple(sum_requests(spec).items()),
        selector=require_labels(spec.get("nodeSelector")),
        node_affinity=None if nodes is None else read_node_choice(nodes),
        tolerations=tuple(map(_read_toleration, spec.get("tolerations") or ())),
        ports=tuple(_read_ports(spec)),
        near=_read_terms(affinity.get("podAffinity"), namespace, labels),
        apart=_read_terms(affinity.get("podAntiAffinity"), namespace, labels),
        spreads=tuple(
            _read_spread(each, namespace, labels)
            for each in spec.get("topologySpreadConstraints") or ()
            if each.get("whenUnsatisfiable") != "ScheduleAnyway"
        ),
        priority=int(spec.get("priority") or 0),
        preempts=spec.get("preemptionPolicy") != "Never",
        unmodelled=_explain_unmodelled(spec),
    )


def _read_toleration(wire: Wire) -> Toleration:
    value = None if wire.get("operator") == "Exists" else wire.get("value") or ""
    lasts = wire.get("tolerationSeconds") is None
    return Toleration(wire.get("key") or "", value, wire.get("effect") or "", lasts)


def _read_ports(spec: Wire) -> Iterator[Port]:
    sidecars = filter(is_sidecar, spec.get("initContainers") or ())
    field = "containerPort" if spec.get("hostNetwork") else "hostPort"
    for container in (*sidecars, *(spec.get("containers") or ())):
        for port in container.get("ports") or ():
            if number := port.get(field):
                yield Port(number, port.get("protocol") or "TCP", port.get("hostIP") or ANY_ADDRESS)


def _read_selector(wire: Wire, labels: Wire) -> Selector | None:
    if (selector := read_label_selector(wire.get("labelSelector"))) is None:
        return None
    own = (
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in wire.get(field) or ()
        if key in labels
    )
    return tuple(dict.fromkeys((*selector, *own)))


def _read_terms(wire: Wire | None, namespace: str, labels: Wire) -> tuple[Term, ...]:
    terms = []
    for term in (wire or {}).get(_REQUIRED) or ():
        by_label = read_label_selector(term.get("namespaceSelector"))
        named = tuple(term.get("namespaces") or ([namespace] if by_label is None else ()))
        terms.append(
            Term(Peers(_read_selector(term, labels), named, by_label), term["topologyKey"])
        )
    return tuple(terms)


def _read_spread(wire: Wire, namespace: str, labels: Wire) -> Spread:
    return Spread(
        # The scheduler counts no pod for an empty selector.
        peers=Peers(_read_selector(wire, labels) or None, (namespace,)),
        key=wire["topologyKey"],
        max_skew=int(wire["maxSkew"]),
        min_domains=int(wire.get("minDomains") or 1),
        honours_affinity=wire.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=wire.get("nodeTaintsPolicy") == "Honor",
    )


def _explain_unmodelled(spec: Wire) -> str:
    if (scheduler := spec.get("schedulerName") or "default-scheduler") != "default-scheduler":
        return f"is placed by the scheduler {scheduler}, which is not modelled"
    return "claims devices, which are not modelled" if spec.get("resourceClaims") else ""


def _name_scratch_volumes(spec: Wire, annotations: Wire) -> Iterator[str]:
    """Names its volumes on the node's disk, but for those that the autoscaler may lose."""
    if annotations.get(_SAFE_TO_EVICT) == "true":
        return
    expendable = annotations.get(f"{_SAFE_TO_EVICT}-local-volumes", "").split(",")
    for volume in spec["volumes"]:
        name = volume.get("name")
        if name in expendable:
            continue
        if "emptyDir" in volume and not (volume["emptyDir"] or {}).get("medium"):
            yield f"the emptyDir volume {name}"
        elif (host := volume.get("hostPath")) and host.get("type") != "Socket":
            mounts = (m for each in spec["containers"] for m in each.get("volumeMounts") or ())
            uses = [mount.get("readOnly") for mount in mounts if mount["name"] == name]
            if not (uses and all(uses)):
                yield f"the hostPath volume {name}"
