"""All that a package imports to add a kind; see docs/how-to/add-a-kind.md.

Only `Component` imports Pulumi, and only once it is asked for.
"""

from typing import TYPE_CHECKING

from nodeplan.kinds.exports import lazily
from nodeplan.kinds.facts import Adoption, Links, Reference, Unfinished, Verdict
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machine_types import size_of_type
from nodeplan.kinds.machines import Machines, MachineSpec, Pace, Rollout, Scaling
from nodeplan.kinds.nodes import (
    Drain,
    HasNodes,
    MakesRoom,
    NewNode,
    Nodes,
    Room,
    Taint,
    warn_of_evictions,
)
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import Holder, Pool, Selecting
from nodeplan.kinds.protocol import (
    READY,
    Api,
    Change,
    Deletion,
    Difference,
    Kind,
    OpenSet,
    Read,
    Readiness,
    Unit,
    suffixed,
)
from nodeplan.model.args import CommonArgs, Count, PoolArgs, RotatingArgs
from nodeplan.model.capacity import Capacity, MachineType
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Manifest,
    Unreadable,
    dig,
    or_unknown,
    peek,
    within,
)
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.schema import Input, Only, Pattern, Range, Wire, from_wire, to_wire

__all__ = [
    "READY",
    "UNKNOWN",
    "Adoption",
    "Api",
    "Capacity",
    "Change",
    "CommonArgs",
    "Component",
    "Count",
    "Deletion",
    "Difference",
    "Drain",
    "Fields",
    "HasNodes",
    "Holder",
    "Input",
    "Key",
    "Kind",
    "Links",
    "MachineSpec",
    "MachineType",
    "Machines",
    "MakesRoom",
    "Manifest",
    "NewNode",
    "Nodes",
    "Objects",
    "Only",
    "OpenSet",
    "Outcome",
    "Pace",
    "Pattern",
    "Pool",
    "PoolArgs",
    "Range",
    "Read",
    "Readiness",
    "Reference",
    "Rollout",
    "Room",
    "RotatingArgs",
    "Scaling",
    "Scope",
    "Selecting",
    "Served",
    "Taint",
    "Unfinished",
    "Unit",
    "Unreadable",
    "Verdict",
    "Wire",
    "dig",
    "from_wire",
    "lazily",
    "or_unknown",
    "peek",
    "size_of_type",
    "suffixed",
    "to_wire",
    "warn_of_evictions",
    "within",
]  # fmt: skip

if TYPE_CHECKING:
    from nodeplan.runtime.component import Component
else:
    __getattr__ = lazily(__name__, "nodeplan.runtime.component")
