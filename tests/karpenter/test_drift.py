"""Which nodes an edit replaces, and why."""

import pytest

from nodeplan.karpenter import EC2NodeClass, NodePool
from tests.karpenter.pools import (
    EC2,
    REFERENCE,
    SORT,
    TYPE,
    ZONE,
    claim,
    claims,
    codes,
    general,
    head,
    needs,
    planned,
    program,
    stamp,
)

A, B = ({"key": key, "effect": "NoSchedule"} for key in "ab")
CPU = "karpenter.k8s.aws/instance-cpu"
RESERVATION = "karpenter.k8s.aws/capacity-reservation-id"


def disk(size, **more):
    return {"block_device_mappings": [{"device_name": "a", "ebs": {"volume_size": size}, **more}]}


def ids(field, *names):
    family = {"ami_family": "AL2023"} if field == "ami" else {}
    return {f"{field}_selector_terms": [{"id": name} for name in names], **family}


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        ({"node_labels": {"team": "a"}}, "spec.template.metadata.labels"),
        ({"node_annotations": {"team": "a"}}, "spec.template.metadata.annotations"),
        ({"taints": [A]}, "spec.template.spec.taints"),
        ({"startup_taints": [A]}, "spec.template.spec.startupTaints"),
        ({"expire_after": "Never"}, "spec.template.spec.expireAfter"),
        ({"termination_grace_period": "1h"}, "spec.template.spec.terminationGracePeriod"),
        ({"ec2": {"tags": {"team": "a"}}}, "spec.tags of EC2NodeClass standard"),
        ({"ec2": {"user_data": "echo"}}, "spec.userData of EC2NodeClass standard"),
        (
            {"ec2": {"detailed_monitoring": False}},
            "spec.detailedMonitoring of EC2NodeClass standard",
        ),
        ({"ec2": {"ami_family": "Custom"}}, "spec.amiFamily of EC2NodeClass standard"),
    ],
)
def test_an_edit_replaces_every_node_and_names_its_field(edit, field):
    for before, after in ((program(), program(**edit)), (program(**edit), program())):
        pool = general(before, after)
        assert (pool.impact, pool.headline) == ("roll", f"rolls 10 nodes, 1 at a time: {field}")
    pool = general(program(), program(**edit), False)
    assert pool.headline == f"rolls all its nodes, 10% at a time: {field}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"expire_after": "720h"}),
        ({"expire_after": "720h"}, {"expire_after": "43200m"}),
        ({"taints": [A, B]}, {"taints": [B, A]}),
        ({}, {"taints": [], "node_labels": {}, "weight": 3}),
        ({"taints": []}, {"weight": 3}),
        ({}, {"limits": {"cpu": 100}, "labels": {"a": "b"}, "budgets": [{"nodes": "2"}]}),
        ({"requirements": [needs(SORT, "In", "on-demand")]}, {}),
        ({}, {"requirements": [needs("kubernetes.io/arch", "Exists")]}),
        ({"requirements": [needs(CPU, "Gt", "3")]}, {"requirements": [needs(CPU, "Gte", "4")]}),
        ({}, {"ec2": {"ami_family": "AL2023"}}),
        ({}, {"ec2": {"metadata_options": {"http_tokens": "required"}}}),
        ({"ec2": disk("1024Gi")}, {"ec2": disk("1Ti", root_volume=False)}),
        ({"ec2": ids("subnet", "subnet-a")}, {"ec2": ids("subnet", "subnet-b", "subnet-a")}),
        (
            {"ec2": ids("security_group", "sg-a", "sg-b")},
            {"ec2": ids("security_group", "sg-b", "sg-a")},
        ),
        ({"aks": {}}, {"aks": {"tags": {"team": "a"}}}),
        ({"aks": {}}, {"aks": {"os_disk_size_gb": 128, "image_family": "Ubuntu"}}),
        (
            {"aks": {"kubelet": {"pod_pids_limit": 9}}},
            {"aks": {"kubelet": {"pod_pids_limit": 9, "cpu_cfs_quota": True}}},
        ),
    ],
)
def test_another_spelling_or_a_default_or_a_wider_test_drifts_nothing(before, after):
    for running in (None, False):
        plan = planned(program(**before), program(**after), running)
        assert plan.changes and [(p.impact, p.needs_consent) for p in plan.pools] == [
            ("none", False)
        ]


def test_a_block_of_defaults_is_not_the_same_as_none():
    filled = program(aks={"kubelet": {"cpu_cfs_quota": True}})
    assert (
        general(program(aks={}), filled).impact == general(filled, program(aks={})).impact == "roll"
    )


def test_a_field_that_someone_else_set_is_left_and_drifts_nothing():
    theirs = head("EC2NodeClass", "standard") | {"spec": {"tags": {"cost": "a"}}}
    assert general(program(), program({"labels": {"a": "b"}}), more=[theirs]).impact == "none"


def test_undoing_a_hand_edit_to_a_default_rolls():
    edited = head("NodePool", "general") | {"spec": {"template": {"spec": {"expireAfter": "1h"}}}}
    pool = general(*[program(expire_after="720h")] * 2, more=[edited])
    assert pool.impact == "roll" and pool.undoes_edit


def test_a_narrower_requirement_replaces_only_the_claims_that_no_longer_fit():
    running = [
        *claims(8),
        *(claim(name, labels={SORT: "spot", TYPE: "m5.2xlarge"}) for name in "xy"),
    ]
    after = program(requirements=[needs(SORT, "NotIn", "spot")])
    pool = general(program(), after, running)
    assert pool.headline == f"rolls 2 of 10 nodes, 1 at a time: the requirement {SORT}!=spot"
    assert (pool.replaced.names, pool.replaced.capacity.vcpus) == (("x", "y"), 16)
    assert (pool.before.vcpus, pool.lowest.vcpus, pool.nodes_replaced) == (48, 40, 2)
    assert general(program(), after).impact == "none"
    assert general(program(), after, False).headline.startswith(
        "rolls the nodes that no longer fit"
    )


@pytest.mark.parametrize(
    ("test", "drifts"),
    [
        (needs("team", "In", "a"), True),
        (needs("team", "Exists"), True),
        (needs("team", "NotIn", "a"), False),
        (needs("team", "DoesNotExist"), False),
        (needs(CPU, "Lte", "4"), False),
        (needs(CPU, "Lt", "4"), True),
        (needs("failure-domain.beta.kubernetes.io/zone", "In", "a"), False),
    ],
)
def test_a_claim_is_held_to_each_operator(test, drifts):
    pool = general(program(), program(requirements=[test]), claims(labels={CPU: "4"}))
    assert pool.nodes_replaced == (10 if drifts else 0)


def test_files_alone_show_that_no_node_fits():
    before, after = (program(requirements=[needs(ZONE, "In", zone)]) for zone in "ab")
    assert general(before, after, False).headline.startswith("rolls all its nodes")


@pytest.mark.parametrize(
    ("before", "after", "start"),
    [
        ({}, {"ami_selector_terms": [{"alias": "al2023@v20250901"}]}, "may roll 3 nodes"),
        ({}, {"ami_selector_terms": [{"alias": "bottlerocket@v1.40.0"}]}, "rolls 3 nodes"),
        (ids("ami", "ami-a"), ids("ami", "ami-b"), "rolls 2 of 3 nodes"),
        (
            ids("ami", "ami-a"),
            ids("ami", "ami-a", "ami-c"),
            "rolls 1 of 3 nodes and may roll 2 more",
        ),
        ({}, {"subnet_selector_terms": [{"tags": {"a": "b"}}]}, "may roll 3 nodes"),
        (ids("subnet", "subnet-a", "subnet-b"), ids("subnet", "subnet-a"), "may roll 3 nodes"),
        (ids("subnet", "subnet-a"), ids("subnet", "subnet-b"), "rolls 3 nodes"),
        ({}, ids("security_group", "sg-a"), "may roll 3 nodes"),
        (ids("security_group", "sg-a"), ids("security_group", "sg-a", "sg-b"), "rolls 3 nodes"),
        (ids("capacity_reservation", "cr-a"), {}, "rolls 1 of 3 nodes"),
        ({}, {"extra": {"spec.unheardOf": False}}, "may roll 3 nodes"),
        ({}, {"ip_prefix_count": 2}, "only new nodes get the change"),
    ],
)
def test_a_selector_is_certain_only_by_id(before, after, start):
    running = [
        *claims(2, imageID="ami-a"),
        claim("x", labels={RESERVATION: "cr-a"}, imageID="ami-b"),
    ]
    assert general(program(before), program(after), running).headline.startswith(start)


def test_the_ids_that_the_class_has_resolved_count():
    found = head("EC2NodeClass", "standard") | {"status": {"securityGroups": [{"id": "sg-a"}]}}
    assert general(program(), program(ids("security_group", "sg-a")), more=[found]).impact == "none"


def test_a_class_reaches_every_pool_that_uses_it_and_those_of_others_too():
    spec = {"template": {"spec": {"nodeClassRef": REFERENCE, "requirements": []}}}
    theirs = head("NodePool", "theirs") | {"spec": spec | {"disruption": {"budgets": []}}}
    running = [*claims(), *claims(4, "batch"), *claims(2, "theirs")]
    before, after = (
        program(each, names=("general", "batch")) for each in ({}, {"tags": {"a": "b"}})
    )
    plan = planned(before, after, running, more=[theirs])
    assert {p.name: p.nodes_replaced for p in plan.pools} == {
        "general": 10,
        "batch": 4,
        "theirs": 2,
    }
    assert plan.missing_consent == ("theirs",)
    assert not planned(before, after, running, more=[theirs], allow_destroy=True).missing_consent
    assert len(planned(before, before, running, more=[theirs]).pools) == 2


def test_a_class_may_not_roll_a_held_pool():
    held = head("NodePool", "general", annotations={"nodeplan/held": "an incident"})
    plan = planned(program(), program({"tags": {"a": "b"}}), more=[held])
    assert plan.failed and "reaches-held" in codes(plan)
    assert not planned(program(), program({"labels": {"a": "b"}}), more=[held]).failed


def test_an_exact_copy_of_the_class_replaces_every_node():
    def repointed():
        EC2NodeClass("standard", **EC2)
        NodePool("general", node_class=EC2NodeClass("copy", **EC2), requirements=[])

    assert general(program(), repointed).headline.endswith("spec.template.spec.nodeClassRef")


def test_a_revert_clears_the_old_nodes_and_drifts_those_that_were_replaced():
    made = {
        "labels": {"added-by-the-cloud": "a"},
        "spec": {"requirements": [needs(SORT, "Exists")]},
    }
    old = claims(7, notes=stamp("earlier"), drifted="NodePoolDrifted", **made)
    new = [claim(name, labels={"team": "a"}) for name in "xyz"]
    pool = general(program(node_labels={"team": "a"}), program(), [*old, *new])
    assert pool.replaced.names == ("x", "y", "z")
    older = claims(7, notes=stamp("earlier"), labels={"tier": "b"})
    assert (
        general(program(node_labels={"team": "a"}), program(), [*older, *new]).nodes_replaced == 10
    )


def test_a_rollout_under_way_is_no_change():
    plan = planned(program(), program(), claims(drifted="AMIDrift"))
    assert not plan.changes and [(p.impact, p.needs_consent) for p in plan.pools] == [
        ("none", False)
    ]


def test_rollout_after_replaces_the_nodes_from_before_it():
    running = claims()
    for each in running:
        each["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    pool = general(program(), program(rollout_after="2021-01-01T00:00:00Z"), running)
    assert (pool.impact, pool.nodes_replaced) == ("roll", 10)


def test_the_pools_of_an_edited_class_cannot_take_turns():
    def plan(at_once, *ec2, **edit):
        names, config = ("general", "batch"), {"nodeplan:maxPoolsAtOnce": at_once}
        after = program(*ec2, names=names, **edit)
        return planned(program(names=names), after, [*claims(), *claims(4, "batch")], config=config)

    assert "no-free-step" in codes(plan(1, {"tags": {"a": "b"}}))
    assert [pool.step for pool in plan(2, {"tags": {"a": "b"}}).pools] == [1, 1]
    assert [pool.step for pool in plan(1, expire_after="Never").pools] == [1, 2]


def test_a_revert_leaves_no_node_outdated_where_a_budget_held_them_all():
    frozen, running = {"budgets": [{"nodes": "0"}]}, claims(notes=stamp("earlier"))
    edited = program(node_labels={"team": "a"}, **frozen)
    assert general(edited, program(**frozen), running).nodes_outdated == 0
    assert general(program(), program(**frozen), running).nodes_outdated == 10


def test_raising_a_limit_that_was_reached_releases_the_drift():
    used = head("NodePool", "general") | {"status": {"resources": {"cpu": "40"}}}
    before, after = (program(limits={"cpu": cpu}) for cpu in (40, 400))
    pool = general(before, after, claims(drifted="AMIDrift"), more=[used])
    assert pool.headline.startswith("rolls 10 nodes, 1 at a time: a higher limit releases")


def test_a_declared_hash_may_replace_every_node():
    pool = general(program(), program(annotations={"karpenter.sh/nodepool-hash": "1"}))
    assert (pool.impact, pool.nodes_replaced) == ("roll", 10)
