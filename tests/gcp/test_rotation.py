import re

import pytest

from nodeplan.model.values import replace
from nodeplan.plan.lineage import assign_first_names
from tests.azure.pools import plan as plan_with_options
from tests.gcp.hosts import actions, figures, group, plan, said, template, update, user

ROTATE = {"rotate": True}


def rotated(declaration):
    return assign_first_names([replace(declaration.build({}), args={"rotate": True})])[0].primary


def name(declaration):
    return rotated(declaration).key.name


@pytest.mark.parametrize("base", ["a", "a" * 63, "a" * 56 + "-" + "b" * 6])
@pytest.mark.parametrize("make", [group, template])
def test_rotated_names_fit_gcp(make, base):
    named = rotated(make("object", resource_id=base))
    for found in (name(make(base)), named.get("spec.resourceID")):
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,55}[a-z0-9])?-[0-9a-f]{5}", found)
    assert named.key.name[-6:] == named.get("spec.resourceID")[-6:]


def test_a_name_follows_the_immutable_fields_alone():
    same = [group(), group(template="other", labels={"a": "b"}, keep_cloud_resource=True)]
    others = [group(size=3), group(zone="us-central1-b"), group(project="p")]
    assert len({*map(name, same)}) == 1
    assert len({*map(name, [*same, *others])}) == 4
    assert name(template(labels={"example.com/a": "b"})) == name(template())
    assert name(template(labels={"a": "b"})) != name(template())


def test_switching_rotation_on_or_off_changes_nothing():
    assert update({}, ROTATE).changes == ()
    assert plan([template(), group(**ROTATE)], [template(), group()]).changes == ()


def test_the_old_group_stays_until_there_is_consent():
    result = update({}, {"size": 3, **ROTATE})
    (pool,), new = result.pools, name(group(size=3))
    assert actions(result) == [("create", new)]
    assert [field.path for field in result.changes[0].fields] == ["spec.size"]
    assert (pool.impact, figures(pool), result.missing_consent) == ("rotate", (2, 2, 3), ())
    assert [(old.name, old.nodes) for old in pool.retiring] == [("licensed", 2)]
    assert "Stop each VM on licensed" in pool.retiring[0].steps[0]
    assert said(result) == ["retiring", "gcp-strands-vms"]

    result = update({}, {"size": 3, **ROTATE}, allow_destroy=True)
    assert actions(result) == [("create", new), ("delete", "licensed")]


def test_consent_does_not_delete_a_group_that_a_node_pool_names():
    pool = user("ContainerNodePool", {"nodeConfig": {"nodeGroupRef": {"name": "licensed"}}})
    result = update({}, {"size": 3, **ROTATE}, pool, allow_destroy=True)
    assert actions(result) == [("create", name(group(size=3)))]
    assert "ContainerNodePool/fleet/db" in result.diagnostics[0].detail


def test_a_group_follows_its_rotated_template():
    large = template(node_type="n2-node-128-864", **ROTATE)
    result = plan([template(**ROTATE), group()], [large, group()])
    old, new = name(template()), name(large)
    assert sorted(actions(result)) == [("create", new), ("delete", old), ("update", "licensed")]
    assert [(f.before, f.after) for f in result.changes[-1].fields] == [(old, new)]
    assert (result.pools[0].impact, result.failed) == ("new-only", False)


def test_an_old_template_stays_as_long_as_its_retiring_group():
    after = [template(node_type="n2-node-128-864", **ROTATE), group(size=3, **ROTATE)]
    result = plan([template(), group()], after)
    assert [action for action, _ in actions(result)] == ["create", "create"]
    assert figures(result.pools[0], "vcpus") == (160, 160, 384)
    assert not result.failed


def test_a_kept_group_also_goes_only_with_consent_and_the_plan_says_so():
    kept = {"keep_cloud_resource": True, **ROTATE}
    (staying,) = update(kept, kept | {"size": 3}).pools
    (going,) = update(kept, kept | {"size": 3}, allow_destroy=True).pools
    assert staying.retiring and not staying.needs_consent
    assert going.needs_consent and not going.retiring


def test_without_a_wait_an_old_template_stays_whatever_the_consent():
    """An apply knows only of consent for pools, so it could not carry out another plan."""
    old, new = template(**ROTATE), template(node_type="n1-node-96-624", **ROTATE)
    result = plan_with_options([old], [new], wait=False, allow_destroy=True)
    assert [action for action, _ in actions(result)] == ["create"]
