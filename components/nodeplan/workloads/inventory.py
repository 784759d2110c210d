"""A workload cluster at one moment, cut down to what the forecast needs."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from nodeplan.kinds.nodes import (
    HOSTNAME,
    REGION,
    ZONE,
    Nodes,
    Room,
    Taint,
    as_room_maker,
    read_taints,
)
from nodeplan.kinds.protocol import Api, Unit
from nodeplan.kinds.registry import find_kind, list_kinds
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.labels import Requirement
from nodeplan.model.manifest import Key, Manifest, Unreadable, peek
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, field
from nodeplan.workloads.pods import (
    Owner,
    Pod,
    Wire,
    find_owner,
    is_pinned,
    is_ready,
    read_needs,
    read_pod,
)
from nodeplan.workloads.resources import Amounts, read_amounts
from nodeplan.workloads.selectors import (
    NODE_NAME,
    Choice,
    Peers,
    read_label_selector,
    read_node_choice,
)

INVALID_WORKLOAD = error("invalid-workload", "An object of a workload cluster cannot be read")

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
OLDER_NAMES = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}
_NAMES_A_NODE = re.compile(r"(node|host)[-_]?(name|id)?$", re.IGNORECASE)


class Source(NamedTuple):
    group: str
    kind: str
    plural: str


SOURCES = (
    Source("", "Node", "nodes"),
    Source("", "Namespace", "namespaces"),
    Source("", "PersistentVolume", "persistentvolumes"),
    Source("", "PersistentVolumeClaim", "persistentvolumeclaims"),
    Source("", "Pod", "pods"),
    Source("apps", "DaemonSet", "daemonsets"),
    Source("policy", "PodDisruptionBudget", "poddisruptionbudgets"),
)
"""Every kind that an inventory takes in. All are served at v1."""


def list_room_makers() -> list[Api]:
    """Lists the kinds of pools that an inventory takes in too, where a cluster serves them."""
    return [kind.apis[0] for kind in list_kinds() if as_room_maker(kind)]


class Node(Struct, frozen=True, eq=False):
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    allocatable: Amounts
    provider_id: str = ""
    ready: bool = True
    pinned: bool = False
    """It asks not to be disrupted."""
    capacity: Amounts = field(default_factory=dict)
    unsure: Mapping[str, tuple[str, ...] | None] = field(default_factory=dict)
    """For a Node yet to be made: the values that a label could have, or None for anything."""
    is_new: bool = False
    on_demand: bool = False
    """An autoscaler makes it only if a pod fits nowhere else."""
    quota: Amounts | None = None
    """What it and the other Nodes with this same object may take between them."""


class Volume(NamedTuple):
    reach: tuple[Choice, ...]
    """What a node must satisfy to use it."""
    on_disk: bool
    """Its source is a path on a node. A driver's volume may be local too."""


class Share(NamedTuple):
    """A number of pods, or a percentage of them."""

    amount: int
    is_percentage: bool

    @classmethod
    def of(cls, wire: int | str) -> Share:
        return cls(int(str(wire).removesuffix("%")), str(wire).endswith("%"))

    def count_among(self, pods: int) -> int:
        return math.ceil(self.amount * pods / 100) if self.is_percentage else self.amount


class Budget(NamedTuple):
    owner: Owner
    peers: Peers
    allowed: int | None
    """None if no controller has worked it out."""
    min_available: Share
    max_unavailable: Share | None
    lets_unready_go: bool


class Inventory:
    def __init__(self, manifests: Iterable[Wire] = ()) -> None:
        self.nodes: dict[str, Node] = {}
        self.pods: dict[tuple[str, str], Pod] = {}
        self.unplaced: dict[tuple[str, str], Owner] = {}
        """The pods that have no node."""
        self.daemon_sets: dict[Owner, Pod] = {}
        """The pod that each would put on a new node."""
        self.budgets: dict[Owner, Budget] = {}
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.rooms: dict[Key, Room] = {}
        """What each pool of the cluster's own can still add."""
        self._volumes: dict[str, Volume] = {}
        self._claims: dict[tuple[str, str], str] = {}
        self._shared: dict[Any, Any] = {}
        for manifest in manifests:
            self.add(manifest)

    def add(self, manifest: Wire) -> None:
        """Takes in an object. Other kinds are ignored, and one that comes twice counts once."""
        try:
            self._add(manifest)
        except (AttributeError, LookupError, TypeError, ValueError, Unreadable) as problem:
            what = f"{peek(manifest, 'kind') or 'An object'} {peek(manifest, 'metadata.name')}"
            fault = f"it lacks {problem}" if isinstance(problem, KeyError) else problem
            fix = "Give it as `kubectl get -o json` prints it."
            raise NodeplanError(INVALID_WORKLOAD(f"{what} is not valid: {fault}.", fix)) from None

    def _add(self, manifest: Wire) -> None:
        kind, metadata, spec = manifest["kind"], manifest["metadata"], manifest.get("spec") or {}
        namespace, name = metadata.get("namespace") or "default", metadata["name"]
        owner = Owner(namespace, kind, name)
        match kind:
            case "Pod":
                finished = (manifest.get("status") or {}).get("phase") in ("Succeeded", "Failed")
                if spec.get("nodeName") and not finished:
                    self.pods[namespace, name] = read_pod(manifest, self._shared)
                elif not finished:
                    self.unplaced[namespace, name] = find_owner(metadata)
            case "Node":
                self.nodes[name] = _read_node(manifest)
            case "Namespace":
                self.namespaces[name] = metadata.get("labels") or {}
            case "PersistentVolume":
                self._volumes[name] = _read_volume(metadata.get("labels") or {}, spec)
            case "PersistentVolumeClaim":
                self._claims[namespace, name] = spec.get("volumeName") or ""
            case "DaemonSet":
                labels = peek(spec, "template.metadata.labels") or {}
                needs = read_needs(spec["template"]["spec"], namespace, labels)
                self.daemon_sets[owner] = Pod(owner, "", labels, needs, bound_to_node=True)
            case "PodDisruptionBudget":
                self.budgets[owner] = _read_budget(owner, manifest)
            case _ if "apiVersion" in manifest:
                pool = Manifest(dict(manifest))
                if (owner_kind := find_kind(pool.key)) and (maker := as_room_maker(owner_kind)):
                    self.rooms[pool.key] = maker.room(Unit(owner_kind, (pool,)), Objects([pool]))

    def find_volume(self, pod: Pod, claim: str) -> Volume | None:
        return self._volumes.get(self._claims.get((pod.owner.namespace, claim), ""))

    def list_local_claims(self) -> Iterator[tuple[Owner, frozenset[str]]]:
        """Yields each claim that is bound to a local volume, with the nodes that hold its data.

        There are none for a path that any node may have.
        """
        holders = _index_by_label(self.nodes.values()) if self._volumes else {}
        for (namespace, name), bound in self._claims.items():
            if volume := self._volumes.get(bound):
                homes = frozenset(_find_homes(volume, holders))
                if homes or volume.on_disk:
                    yield Owner(namespace, "PersistentVolumeClaim", name), homes

    def find(self, wanted: Nodes) -> list[Node]:
        names, labels = set(wanted.names), wanted.labels.items()
        # Azure's controllers disagree about the case of a resource group.
        ids = {each.lower() for each in wanted.provider_ids if each}
        return [
            node
            for node in self.nodes.values()
            if node.name in names
            or not labels.isdisjoint(node.labels.items())
            or (ids and node.provider_id.lower() in ids)
        ]


def _index_by_label(nodes: Iterable[Node]) -> dict[tuple[str, str], list[Node]]:
    found: dict[tuple[str, str], list[Node]] = {}
    for node in nodes:
        for pair in node.labels.items():
            found.setdefault(pair, []).append(node)
    return found


def _find_homes(volume: Volume, holders: Mapping[tuple[str, str], list[Node]]) -> Iterator[str]:
    """Finds the nodes that a volume is tied to one by one, under whichever key its driver uses."""
    tests = (test for choice in volume.reach for term in choice for test in term)
    for key, value in ((t.key, v) for t in tests if t.operator == "In" for v in t.values):
        match holders.get((key, value)):
            # A zone may have a single node too, so the key or the value must say "this node".
            case [node] if (
                volume.on_disk
                or _NAMES_A_NODE.search(key)
                or value in (node.name, node.labels.get(HOSTNAME))
            ):
                yield node.name


def _read_node(manifest: Wire) -> Node:
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    taints = read_taints(spec.get("taints")) + ((CORDON,) if spec.get("unschedulable") else ())
    return Node(
        name=metadata["name"],
        labels={**(metadata.get("labels") or {}), NODE_NAME: metadata["name"]},
        taints=taints,
        allocatable=read_amounts(peek(manifest, "status.allocatable")),
        provider_id=spec.get("providerID") or "",
        ready=is_ready(manifest),
        pinned=is_pinned(metadata),
        capacity=read_amounts(peek(manifest, "status.capacity")),
    )


def _read_volume(labels: Mapping[str, str], spec: Wire) -> Volume:
    required = peek(spec, "nodeAffinity.required")
    reach = [read_node_choice(required)] if required else []
    # The older way to tie a volume to zones, which does not bind a node without such labels.
    topology = (*OLDER_NAMES, *OLDER_NAMES.values())
    unlabelled = tuple(Requirement(key, "DoesNotExist") for key in topology)
    for key in (key for key in topology if labels.get(key)):
        values = tuple(labels[key].split("__"))
        names = dict.fromkeys((OLDER_NAMES.get(key, key), key))
        reach.append((*((Requirement(name, "In", values),) for name in names), unlabelled))
    return Volume(tuple(reach), "local" in spec or "hostPath" in spec)


def _read_budget(owner: Owner, manifest: Wire) -> Budget:
    spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
    # The API server starts a budget with a status of zeros, which says nothing.
    observed = any(status.values()) or "generation" not in manifest["metadata"]
    return Budget(
        owner=owner,
        peers=Peers(read_label_selector(spec.get("selector")), (owner.namespace,)),
        allowed=status.get("disruptionsAllowed") if observed else None,
        min_available=Share.of(spec.get("minAvailable") or 0),
        max_unavailable=None if (most := spec.get("maxUnavailable")) is None else Share.of(most),
        lets_unready_go=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
    )
