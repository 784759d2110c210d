"""Pools that an edit to their class reaches."""

from tests.karpenter.pools import REFERENCE, claims, head, planned, program


def test_the_totals_leave_out_anothers_pool():
    spec = {"template": {"spec": {"nodeClassRef": REFERENCE, "requirements": []}}}
    theirs, running = head("NodePool", "theirs") | {"spec": spec}, claims() + claims(4, "theirs")
    newer = program({"ami_selector_terms": [{"alias": "al2023@v20250901"}]})
    plan = planned(program(), newer, running, more=[theirs])
    assert {pool.name: pool.outside for pool in plan.pools} == {"general": False, "theirs": True}
    assert plan.capacity.unknown_pools == 1  # Karpenter chooses the new nodes of both.
