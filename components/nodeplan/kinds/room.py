"""How a kind that makes Nodes to suit the pods describes the room that it can still make."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from nodeplan.kinds.nodes import HasNodes, NewNode, Taint
from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.model.args import NodeSize
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, field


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
    """For a pool that lives in the cluster which it serves, and makes Nodes to suit the pods.

    The forecast reads these from each workload cluster, whoever owns them.
    """

    @abstractmethod
    def room(self, unit: Unit, live: Objects) -> Room:
        """What a declared or live unit may add to what `live` says that it has."""

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        return NewNode()


def as_room_maker(kind: Kind) -> MakesRoom | None:
    return kind if isinstance(kind, MakesRoom) else None
