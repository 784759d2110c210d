"""Karpenter's files under another applier, and in `from_yaml`."""

import yaml

from nodeplan import from_yaml
from nodeplan.testing import declare
from tests.karpenter.pools import claims, program
from tests.review.fleet import changed, codes, pool, rendered, reviewed, text_of

MADE, POOL = rendered(program())


def test_one_tag_rolls_every_pool_of_the_class():
    old, new = (rendered(program(ec2, names=("a", "b"))) for ec2 in ({}, {"tags": {"team": "a"}}))
    plan = reviewed(old, new)
    headline = "rolls all its nodes, 10% at a time: spec.tags of EC2NodeClass standard"
    assert [each.headline for each in plan.pools] == [headline] * 2
    assert not plan.failed and "None" not in text_of(plan).replace("EC2NodeClass", "")
    assert not reviewed(old, new, max_capacity_loss=25).failed
    assert reviewed(old, new, max_capacity_loss=5).failed


def test_an_empty_list_that_an_applier_writes_does_drift():
    plan = reviewed([MADE, POOL], [MADE, changed(POOL, "spec.template.spec.taints", [])])
    assert pool(plan, "general").impact == "roll"
    respelled = changed(POOL, "spec.template.spec.expireAfter", "720h")
    assert pool(reviewed([MADE, POOL], [MADE, respelled]), "general").impact == "none"


def test_a_rename_destroys_the_pool():
    plan = reviewed([MADE, POOL], [MADE, changed(POOL, "metadata.name", "other")])
    assert pool(plan, "general").headline == "DESTROYS an unknown number of nodes"
    assert {"destroyed-first", "karpenter-drains-at-once"} <= codes(plan)


def test_a_class_that_leaves_while_a_pool_names_it_is_refused():
    assert "in-use" in codes(reviewed([MADE, POOL], [POOL]))
    assert not codes(reviewed([POOL], [changed(POOL, "spec.weight", 3)]))


def test_a_pool_cannot_become_static():
    assert "sync-refused" in codes(reviewed([POOL], [changed(POOL, "spec.replicas", 3)]))
    assert "sync-refused" in codes(reviewed([changed(POOL, "spec.replicas", 3)], [POOL]))


def test_from_yaml_declares_them_unless_told_to_skip(tmp_path):
    (file := tmp_path / "pools.yaml").write_text(yaml.safe_dump_all([MADE, POOL, *claims(1)]))
    assert declare(lambda: from_yaml(file)).manifests == [MADE, POOL]
    assert declare(lambda: from_yaml(file, skip=["karpenter"])).manifests == []
