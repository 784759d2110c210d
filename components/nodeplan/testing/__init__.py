"""Test your declarations in pytest, with no cluster and no engine.

def test_a_bigger_size_loses_nothing():
    plan = plan_between(lambda: batch("Standard_D4s_v5"), lambda: batch("Standard_D8s_v5"))
    assert plan.capacity.lowest.nodes == plan.capacity.before.nodes
"""

from nodeplan.model.manifest import UNKNOWN
from nodeplan.model.plan import Plan
from nodeplan.testing.contract import HolderContract, KindContract
from nodeplan.testing.plans import Declared, declare, plan_between
from nodeplan.testing.programs import Stack

__all__ = [
    "UNKNOWN",
    "Declared",
    "HolderContract",
    "KindContract",
    "Plan",
    "Stack",
    "declare",
    "plan_between",
]
