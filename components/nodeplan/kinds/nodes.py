"""How a kind describes its machines as Kubernetes Nodes, for the forecast of its workloads."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from nodeplan.kinds.protocol import Change, Kind, Unit
from nodeplan.model.args import NodeSize
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Unreadable, compact, dig, is_known
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct, field

EVICTS_PODS = warning("taint-evicts-pods", "A new NoExecute taint evicts pods")

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"

    @classmethod
    def parse(cls, text: str) -> Taint:
        """Reads `key=value:Effect` or `key:Effect`."""
        pair, _, effect = text.strip().rpartition(":")
        key, _, value = pair.partition("=")
        return cls(key, value, effect)


class Nodes(Struct, frozen=True, kw_only=True):
    """Which Nodes are a pool's: those that any one of the three tests finds."""

    labels: Mapping[str, str] = field(default_factory=dict)
    """Any one of them marks a Node as the pool's."""
    names: Collection[str] = ()
    provider_ids: Collection[str] = ()


class NewNode(Struct, frozen=True, kw_only=True):
    """What is known of a Node that a pool would make. Its live Nodes fill in the rest."""

    labels: Mapping[str, str] = field(default_factory=dict)
    """Those declared, and those that the provider is known to derive from the declaration."""
    taints: Sequence[Taint] = ()
    """Those that its controller keeps on it."""
    join_taints: Sequence[Taint] = ()
    """Those that it only starts with. They reach no running Node, and a CNI may remove them."""
    zones: Sequence[str] | None = None
    """The values of the zone label over which Nodes are spread; None if that is not declared."""
    zones_follow_region: bool = False
    """The label reads `REGION-ZONE`, with the region of the cluster's other Nodes."""
    machine: str | None = None
    """A `fingerprint` of all that a Node's allocatable rests on; None if that is unknown."""
    capacity: Mapping[str, Any] = field(default_factory=dict)
    """Quantities, before the system takes its share. The pool's node size need not be repeated."""
    allocatable: Mapping[str, Any] = field(default_factory=dict)
    """Quantities that are known exactly, such as `pods`."""
    relabels: bool = False
    """A change of `labels` or `taints` also reaches the Nodes that the pool already has."""


class Drain(Struct, frozen=True, kw_only=True):
    """What a controller does with a Node's pods before the machine goes."""

    happens: bool | None = True
    """False if the pods die with their machine; None if the vendor does not say."""
    skipped_nodes: Nodes = field(default_factory=Nodes)
    """Single Nodes that opt out."""
    skipped_pods: Mapping[str, str] = field(default_factory=dict)
    """Any one of these labels opts a pod out."""
    may_force: str = ""
    """Why a budget may not hold the machine, as in "the drain gives up after 10m"."""
    held_by: Collection[Literal["Pod", "Node"]] = ()
    """What holds a machine if it has the annotation `do-not-disrupt`."""


class HasNodes(ABC):
    """Mixed into a `Pool` whose machines are Nodes. The pods of any other pool are `unchecked`."""

    @abstractmethod
    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        """How to find the Nodes of a live unit."""

    @abstractmethod
    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        """A Node as a declared or live unit would make it."""

    def drain(self, change: Change, scope: Scope) -> Drain:
        """How the Nodes of `change.before` are drained, if this change takes any.

        A unit that a rotation empties comes as an update to its emptied self.
        """
        return Drain()


class Room(Struct, frozen=True, kw_only=True):
    """The Nodes that a pool may still make, for whichever pods need them."""

    own: tuple[str, str]
    """The label that marks a Node as the pool's."""
    labels: Mapping[str, str] = field(default_factory=dict)
    requirements: Sequence[tuple[str, str, tuple[str, ...]]] = ()
    """The key, operator and values of each test that a new Node's labels pass."""
    chosen: tuple[str, ...] = ()
    """The labels, or their prefixes, that it sets as a pod asks, within those tests."""
    taints: Sequence[Taint] = ()
    largest: NodeSize | None = None
    """The largest machine, where the tests bound it."""
    left: Mapping[str, Any] = field(default_factory=dict)
    """Its limits less what it has, as numbers. `nodes` counts machines."""
    is_ready: bool = True


class MakesRoom(HasNodes):
    """Mixed into a pool that lives in the cluster which it serves, and makes Nodes to suit pods.

    The forecast reads these from each workload cluster, whoever owns them.
    """

    @abstractmethod
    def room(self, unit: Unit, live: Objects) -> Room:
        """What a declared or live unit may add to what `live` says that it has."""

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        return NewNode()


def as_room_maker(kind: Kind) -> MakesRoom | None:
    return kind if isinstance(kind, MakesRoom) else None


def as_nodes(unit: Unit | None) -> HasNodes | None:
    """The kind of a unit whose machines are Nodes."""
    return unit.kind if unit and isinstance(unit.kind, HasNodes) else None


def find_evicting_taints(change: Change, scope: Scope) -> list[Taint]:
    """The NoExecute taints that an update puts on the Nodes that already run."""
    old, new = change.before, change.after
    if not (old and new and (kind := as_nodes(new)) and change.mode == "update"):
        return []
    node = kind.new_node(new, scope.after)
    evicting = [taint for taint in node.taints if taint.effect == "NoExecute" and node.relabels]
    had = kind.new_node(old, scope.before).taints if evicting else ()
    return [taint for taint in evicting if taint not in had]


def warn_of_evictions(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    """Warns of each new NoExecute taint. It is a change rule for every kind that `HasNodes`."""
    for taint in find_evicting_taints(change, scope):
        yield EVICTS_PODS(
            f"Every pod that does not tolerate {taint} leaves the pool at once, past any "
            "disruption budget.",
            "Add the tolerations first, or use NoSchedule.",
            at=change.after.key if change.after else None,
        )


def fingerprint(values: Any) -> str | None:
    """A text that is equal for equal values; None if one of them is unknown."""
    return json.dumps(values, sort_keys=True, default=str) if is_known(values) else None


def read_labels(labels: Mapping[str, Any] | None) -> dict[str, str]:
    """The labels that are set, as text. Raises Unreadable if a value is not known yet."""
    if not is_known(labels):
        raise Unreadable("labels")
    return {key: str(value) for key, value in compact(labels or {}).items()}


def read_taints(taints: Iterable[Any] | None) -> tuple[Taint, ...]:
    """Reads taints in their wire spelling. Raises Unreadable if one is not known yet."""
    return tuple(
        Taint(*(dig(taint, part, str) or "" for part in Taint._fields)) for taint in taints or ()
    )
