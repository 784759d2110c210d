import pytest

from nodeplan import Autoscale
from nodeplan.kinds.protocol import Unit
from nodeplan.model.capacity import Capacity
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from tests.gcp.hosts import (
    CNRM,
    GROUP,
    MIGRATE,
    actions,
    annotated,
    built,
    failing,
    figures,
    group,
    plan,
    reconciled,
    said,
    shared_with,
    template,
    update,
    user,
)

RANGE = Autoscale(min=2, max=5)
KEEP = {"keep_cloud_resource": True}
PATH = "projects/fleet/regions/us-central1/nodeTemplates/n2"
AFFINITY = {
    "key": "compute.googleapis.com/node-group-name",
    "operator": "IN",
    "values": ["licensed"],
}


def vm(affinity=AFFINITY, zone="us-central1-a"):
    spec = {"zone": zone, "scheduling": {"nodeAffinities": [{"value": affinity}]}}
    return user("ComputeInstance", spec)


@pytest.mark.parametrize(
    ("node_type", "size"),
    [
        ("n2-node-80-640", {"vcpus": 80, "memory_gib": 640}),
        ("c3-node-176-704-lssd", {"vcpus": 176, "memory_gib": 704}),
        ("a3-megagpu-node-208-1872-nolssd", {"vcpus": 208, "memory_gib": 1872}),
        ("n2-standard-8", None),
        (None, None),
    ],
)
def test_a_host_is_as_large_as_its_node_type_says(node_type, size):
    templates = Objects([built(template(node_type=node_type))])
    assert GROUP.new_machine(Unit(GROUP, (built(group()),)), templates).size == size


def test_a_new_group_starts_at_its_minimum_and_shows_its_range():
    (pool,) = plan([], [template(), group(size=RANGE, initial_size=1)]).pools
    assert (pool.impact, pool.after, pool.autoscale) == ("grow", Capacity(2, 160, 1280), RANGE)


def test_a_template_outside_the_cluster_has_no_size_unless_one_is_stated():
    stated = group("stated", template=PATH, node_size={"vcpus": 96})
    result = plan([], [group(template=PATH), stated])
    assert [pool.after for pool in result.pools] == [
        Capacity(2, None, None),
        Capacity(2, 192, None),
    ]


def test_migration_within_the_group_holds_back_one_host_in_twenty():
    (warning,) = plan([], [template(), group(size=21, maintenance_policy=MIGRATE)]).diagnostics
    assert "holds back 2 of these 21" in warning.detail


@pytest.mark.parametrize("merge", [False, True])
def test_write_backs_and_the_autoscaler_make_no_difference(merge):
    stack = [template(), group(), group("elastic", size=RANGE)]
    result = plan(stack, stack, [reconciled(each, merge=merge, count=4) for each in stack])
    assert (result.changes, result.diagnostics) == ((), ())
    hosts = 4 if merge else None
    assert (result.pools[1].impact, figures(result.pools[1])) == ("none", (hosts,) * 3)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"project": "fleet", "resource_id": "licensed"}),
        ({"project": "fleet", "resource_id": "licensed"}, {}),
        (annotated("state-into-spec", "absent"), {}),
        (shared_with("a", "b"), shared_with("b", "a")),
    ],
)
def test_another_spelling_of_what_is_stored_changes_nothing(before, after):
    result = update(before, after)
    assert (result.changes, result.diagnostics) == ((), ())


@pytest.mark.parametrize(("manager", "sent"), [("cnrm-controller-manager", None), ("kubectl", 4)])
def test_the_count_that_merge_writes_back_is_sent_only_if_it_is_already_pinned(manager, sent):
    declared = group(size=RANGE)
    owner = {"manager": manager, "fieldsV1": {"f:spec": {"f:size": {}}}}
    live = reconciled(declared, merge=True, count=4).set("metadata.managedFields", [owner])
    unit = GROUP.carry_over(declared.build({}).unit, Unit(GROUP, (live,)))
    assert unit.primary.get("spec") == live.set("spec.size", sent).get("spec")


def test_a_resize_destroys_the_hosts_and_names_the_way_to_keep_them():
    result = update({}, {"size": 3})
    (pool,), (change,) = result.pools, result.changes
    assert [(f.path, f.before, f.after) for f in change.fields] == [("spec.size", 2, 3)]
    assert (pool.impact, pool.nodes_replaced) == ("recreate", 2)
    assert pool.headline == "DESTROYS 2 hosts, then creates 3"
    assert (figures(pool, "vcpus"), figures(pool, "memory_gib")) == ((160, 0, 240), (1280, 0, 1920))
    assert said(result) == ["gcp-move-vms-first", "gcp-resize-keeps-hosts"]


@pytest.mark.parametrize(
    ("before", "after", "advice"),
    [
        ({}, {"zone": "us-central1-b"}, None),
        ({}, {"description": "For the database"}, None),
        ({}, {"maintenance_window": {"start_time": "04:00"}}, None),
        ({}, {"project": "other"}, None),
        ({}, annotated("state-into-spec", "merge"), "gcp-state-merged"),
        ({}, {"resource_id": "other"}, "gcp-strands-vms"),
        ({}, {"maintenance_policy": "DEFAULT"}, "gcp-only-a-default"),
        ({"maintenance_policy": "DEFAULT"}, {}, "gcp-only-a-default"),
        ({}, {"size": RANGE}, "gcp-resize-keeps-hosts"),
        ({"size": RANGE}, {"size": Autoscale(min=2, max=6)}, "gcp-resize-keeps-hosts"),
        (shared_with("a"), shared_with("a", "b"), "gcp-resize-keeps-hosts"),
        ({"project": "other"}, {"zone": "us-central1-b"}, "gcp-project-moves"),
        ({}, {"zone": "us-central1-b", **KEEP}, "gcp-not-yet-kept"),
    ],
)
def test_an_immutable_change_is_a_replacement_that_needs_consent(before, after, advice):
    result = update(before, after, Manifest.new("v1", "Namespace", None, "fleet"))
    assert actions(result) == [("replace", "licensed")]
    assert any(field.forces_replacement for field in result.changes[0].fields)
    assert result.missing_consent == ("fleet/licensed",)
    assert set(said(result)) == {"gcp-move-vms-first", advice} - {None}


@pytest.mark.parametrize(
    "after",
    [
        {"labels": {"team": "db"}},
        KEEP,
        annotated("reconcile-interval-in-seconds", "60"),
        {"template": PATH},
    ],
)
def test_a_mutable_change_touches_no_host(after):
    result = update({}, after)
    assert (actions(result), said(result)) == ([("update", "licensed")], [])
    assert (result.pools[0].impact, figures(result.pools[0])) == ("none", (2, 2, 2))


def test_another_template_reaches_only_later_hosts():
    large = template("large", node_type="n2-node-128-864")
    result = plan([template(), group()], [large, group(template="large")])
    assert actions(result) == [("create", "large"), ("update", "licensed"), ("delete", "n2")]
    assert (result.pools[0].impact, figures(result.pools[0], "vcpus")) == ("new-only", (160,) * 3)
    assert (said(result), result.missing_consent) == (["gcp-template-switch"], ())


DIRECT = {"annotations": {f"alpha.{CNRM}/reconciler": "direct"}}
FLEXIBLE = {"node_type": None, "node_type_flexibility": {"cpus": "96"}}


@pytest.mark.parametrize(
    ("before", "after", "action"),
    [
        ({}, {"node_type": "n2-node-128-864"}, "replace"),
        ({}, {"labels": {"workload": "db"}}, "replace"),
        ({"labels": {"workload": "db"}}, {}, "replace"),
        ({}, {"labels": {"example.com/team": "db"}}, "update"),
        (DIRECT, {"labels": {"workload": "db"}, **DIRECT}, "update"),
        (
            FLEXIBLE,
            FLEXIBLE | {"node_type_flexibility": {"cpus": "96", "local_ssd": "1"}},
            "update",
        ),
    ],
)
def test_what_a_template_can_change_in_place(before, after, action):
    assert actions(plan([template(**before)], [template(**after)])) == [(action, "n2")]


@pytest.mark.parametrize("source", ["n2", PATH])
@pytest.mark.parametrize("after", [[], [template(description="Edited")]], ids=["gone", "replaced"])
def test_a_template_in_use_cannot_go(source, after):
    theirs = reconciled(group("theirs", template=source))
    (refusal,) = plan([template()], after, [theirs]).diagnostics
    assert (refusal.code, refusal.severity) == ("in-use", "error")
    assert "ComputeNodeGroup/fleet/theirs" in refusal.detail


def test_a_template_goes_with_its_last_group():
    result = plan([template(), group()], [])
    assert (said(result), result.missing_consent) == (["gcp-move-vms-first"], ("fleet/licensed",))
    assert (result.pools[0].impact, figures(result.pools[0])) == ("destroy", (2, 0, 0))


def test_a_template_that_the_cluster_lacks_is_an_error():
    assert said(update({}, {"template": "typo"}))[0] == "gcp-missing-template"


@pytest.mark.parametrize(
    ("other", "blocks"),
    [
        (vm(), True),
        (vm(zone="us-central1-b"), False),
        (vm(AFFINITY | {"operator": "NOT_IN"}), False),
        (vm(AFFINITY | {"key": "workload"}), False),
        (user("ComputeInstanceTemplate", vm(zone=None).get("spec")), True),
        (user("ContainerNodePool", {"nodeConfig": {"nodeGroupRef": {"name": "licensed"}}}), True),
        (user("ContainerNodePool", {"nodeConfig": {"nodeGroupRef": {"name": "other"}}}), False),
        (
            user(
                "ContainerCluster",
                {
                    "location": "us-central1",
                    "nodeConfig": {"soleTenantConfig": {"nodeAffinity": [AFFINITY]}},
                },
            ),
            True,
        ),
    ],
)
def test_a_group_that_vms_or_node_pools_name_cannot_go(other, blocks):
    result = plan([group(template=PATH)], [], [other], allow_destroy=True)
    assert ("in-use" in said(result), result.failed) == (blocks, blocks)


def test_a_group_in_use_cannot_be_recreated_either():
    assert "in-use" in said(update({}, {"size": 3}, vm()))


def test_a_kept_group_is_resized_in_gcp_and_acquired_again_under_its_vms():
    result = update(KEEP, {"size": 3, **KEEP}, vm())
    (pool,) = result.pools
    assert (actions(result), said(result)) == ([("replace", "licensed")], ["gcp-acquires-old"])
    assert (pool.impact, pool.nodes_replaced, figures(pool)) == ("none", 0, (2, 2, 3))
    assert result.missing_consent == ()


def test_a_kept_group_cannot_be_acquired_with_what_gcp_cannot_change():
    before, after = ({"maintenance_policy": p, **KEEP} for p in ("DEFAULT", "RESTART_IN_PLACE"))
    (refusal,) = update(before, after).diagnostics
    assert (refusal.code, refusal.field) == ("gcp-cannot-acquire", "spec.maintenancePolicy")


@pytest.mark.parametrize("after", [[], [group(zone="us-central1-b", **KEEP)]])
def test_a_kept_group_that_is_left_behind_is_still_billed(after):
    result = plan([template(), group(**KEEP)], [template(), *after], [vm()])
    assert (said(result), result.missing_consent) == (["gcp-left-in-gcp"], ())
    assert result.pools[0].headline.startswith("leaves 2 hosts running in GCP")


def test_a_renamed_object_may_not_take_the_gcp_name_of_the_old_one():
    result = plan([template(), group()], [template(), group("new", resource_id="licensed")])
    assert "cloud-name-taken" in said(result)


def test_the_namespace_gives_the_project_of_a_gcp_name():
    theirs = reconciled(group("theirs", namespace="team", project="p", resource_id="licensed"))
    namespace = Manifest.new("v1", "Namespace", None, "fleet")
    for project, expected in [("p", ["cloud-name-taken"]), ("q", [])]:
        live = [theirs, namespace.annotated({f"{CNRM}/project-id": project})]
        assert said(plan([], [template(), group()], live)) == expected


@pytest.mark.parametrize(
    ("reason", "message", "hosts"),
    [
        ("UpdateFailed", "Error creating NodeGroup: googleapi: Error 400: Invalid value", 0),
        ("DependencyNotFound", "reference ComputeNodeTemplate fleet/n2 is not found", 0),
        ("UpdateFailed", "Error waiting to create NodeGroup: timeout while waiting", 2),
        ("UpdateFailed", "error fetching live state: googleapi: Error 403", 2),
    ],
)
def test_a_group_has_no_hosts_only_if_its_creation_was_refused(reason, message, hosts):
    result = plan([template(), group()], [template()], [failing(group(), reason, message)])
    assert result.pools[0].before.nodes == hosts
    assert ("gcp-move-vms-first" in said(result)) == bool(hosts)


def test_a_group_that_started_empty_is_not_taken_for_empty():
    elastic = {"size": Autoscale(min=0, max=5)}
    (pool,) = update(elastic, elastic).pools
    assert (pool.impact, pool.needs_consent, figures(pool)) == ("none", False, (None,) * 3)


def test_an_unchanged_group_that_fails_is_a_warning_in_the_controllers_words():
    stack = [template(), group()]
    (warning,) = plan(stack, stack, [failing(group(), "UpdateFailed", "Got: 2")]).diagnostics
    assert (warning.code, warning.detail) == ("unhealthy", "UpdateFailed: Got: 2")


def test_a_held_deletion_names_the_way_out():
    held = failing(group(), "DeleteFailed", "Delete call failed: in use")
    held = held.set("metadata.deletionTimestamp", "2026-01-01T00:00:00Z")
    result = plan([template(), group()], [template()], [held])
    warning = next(each for each in result.diagnostics if each.code == "deletion-held")
    assert "Delete call failed" in warning.detail
    assert "deletion-policy=abandon" in warning.fix


@pytest.mark.parametrize(("size", "lost"), [(2, 2), ({"min": 1, "max": 4}, None)])
def test_a_deletion_names_only_a_count_that_gcp_has_confirmed(size, lost):
    old = [template(), group(size=size)]
    (pool,) = plan(old, [template()], map(reconciled, old)).pools
    assert (pool.before.nodes, pool.needs_consent) == (lost, True)


def test_migration_within_a_group_holds_hosts_back():
    result = plan([], [template(), group(size=21, maintenance_policy=MIGRATE)])
    (spare,) = (each for each in result.diagnostics if each.code == "gcp-spare-hosts")
    assert "holds back 2 of these 21 hosts" in spare.detail


def test_a_group_is_not_deleted_for_one_with_no_size():
    assert "gcp-not-created" in said(update({}, {"size": None, "zone": "us-central1-b"}))
    kept = {"keep_cloud_resource": True}
    assert "gcp-not-created" not in said(update(kept, kept | {"size": None}))
