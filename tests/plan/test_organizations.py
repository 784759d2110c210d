"""Stacks that differ only in their organization are different stacks."""

import pytest

from nodeplan.gcp import ComputeNodeTemplate
from nodeplan.model import marks
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options, Recorded
from nodeplan.testing.plans import _plan_draft
from nodeplan.testing.programs import evaluate


def draft(organization, live=(), *, in_state=False):
    def program():
        ComputeNodeTemplate("n2", namespace="a", region="us-central1", node_type="n2-node-80-640")

    evaluation, settings = evaluate(program, None, "prod", Options())
    recorded = {each.key: Recorded("urn", each, None) for each in live if in_state}
    return _plan_draft(evaluation, recorded, live, replace(settings, organization=organization))


def applied(organization):
    return [
        write.manifest for write_set in draft(organization).write_sets for write in write_set.writes
    ]


@pytest.mark.parametrize(
    ("maker", "asker", "refused"),
    [("acme", "acme", False), ("acme", "other", True), ("acme", None, True), (None, "acme", False)],
)
def test_a_namesake_in_another_organization_cannot_take_the_objects(maker, asker, refused):
    errors = [d for d in draft(asker, applied(maker)).diagnostics if d.severity == "error"]
    assert [each.code for each in errors] == ["owned-by-another-stack"] * refused


@pytest.mark.parametrize("maker", [None, "former"])
def test_an_upgrade_or_a_transfer_writes_nothing(maker):
    objects = applied(maker)
    assert objects[0].annotation(marks.ORGANIZATION) == maker
    (write_set,) = draft("acme", objects, in_state=True).write_sets
    assert not write_set.sends
