import json

import pytest

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.protocol import Change, Difference, Unit
from nodeplan.model.capacity import Capacity
from nodeplan.model.manifest import UNKNOWN, Manifest
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import Servers
from nodeplan.sidero.kinds import KINDS
from nodeplan.sidero.templates import check_source
from tests.sidero.racks import FIRST, KIND, LEGACY, binding, manifest, plan, said, server

SIZE = {"compute": {"totalThreadCount": 32}, "memory": {"totalSize": "128 GB"}}
RACK = [
    server("a", {"rack": "1", "role": "storage"}, hardware=SIZE),
    server("b", {"rack": "1"}, hardware=SIZE, clean=False),
    server("c", {"rack": "1"}, hardware=SIZE, bmc={"pass": "bmc-password"}),
    server("d", {"rack": "2", "role": "storage"}, hardware=SIZE, in_use=True),
]
BY_ROLE, BY_RACK = {"match_labels": {"role": "storage"}}, {"match_labels": {"rack": "1"}}
LISTED = manifest().set("status", {"serversAvailable": ["a"], "serversInUse": ["d"]})


def update(before, after, live=RACK, **options):
    return plan({"storage": before}, {"storage": after}, live, **options)


def removal(live):
    return plan({"storage": BY_ROLE}, {}, live)


def test_a_plan_says_who_enters_who_leaves_and_who_is_allocatable():
    result = update(BY_ROLE, BY_RACK)
    (pool,) = result.pools
    assert pool.servers == Servers(
        members=("a", "b", "c"), allocatable=("a", "c"), enter=("b", "c"), leave=("d",)
    )
    assert (pool.impact, pool.headline) == ("none", "+2 servers, -1 (d is in use)")
    assert (pool.before, pool.after) == (Capacity(2, 64, 256), Capacity(3, 96, 384))
    assert (said(result), result.missing_consent) == (["sidero-leaver-in-use"], ())
    assert "bmc-password" not in repr(result)


def test_a_free_server_leaves_without_a_warning():
    result = update(BY_RACK, {"match_labels": {"rack": "1", "role": "storage"}})
    assert (result.pools[0].headline, said(result)) == ("-2 servers", [])


@pytest.mark.parametrize(("through", "is_ours"), [("storage", True), ("other", False)])
def test_a_leaver_that_is_bound_through_the_class_is_named(through, is_ours):
    (warning,) = update(BY_ROLE, BY_RACK, [*RACK, binding("d", through)]).diagnostics
    assert ("still using its settings: d" in warning.detail) == is_ours


def test_an_unchanged_class_lists_its_members():
    result = update(BY_ROLE, BY_ROLE, [*RACK, LISTED])
    assert (result.changes, result.diagnostics) == ((), ())
    assert result.pools[0].servers == Servers(members=("a", "d"), allocatable=("a",))


@pytest.mark.parametrize(
    ("version", "allocatable"), [(LEGACY, ("clean",)), (FIRST, ("clean", "dirty"))]
)
def test_older_dialects_record_no_size_and_the_first_wipes_nothing(version, allocatable):
    rack = [server(n, {"rack": "1"}, version, clean=n == "clean") for n in ("clean", "dirty")]
    (pool,) = plan({}, {"storage": BY_RACK | {"api_version": version}}, rack).pools
    assert (pool.after, pool.servers.allocatable) == (Capacity(2, None, None), allocatable)


def test_one_server_of_unknown_size_makes_the_class_unknown():
    old = server("old", {"rack": "1"}, hardware={"compute": {"totalThreadCount": 8}})
    assert plan({}, {"storage": BY_RACK}, [*RACK, old]).pools[0].after == Capacity(4, 104, None)


def test_an_empty_class_is_a_warning():
    (warning,) = plan({}, {"storage": {"match_labels": {"rack": "9"}}}, RACK).diagnostics
    assert (warning.code, warning.severity) == ("sidero-empty-class", "warning")
    assert "nodeplan servers storage --why" in warning.fix


def test_overlaps_are_named_and_totals_count_a_server_once():
    theirs = manifest(name="theirs", selector={"matchLabels": {"rack": "2"}})
    live = [*RACK, theirs, manifest(name="any")]
    result = plan({"rack": BY_RACK}, {"rack": BY_RACK, "storage": BY_ROLE}, live)
    (warning,) = result.diagnostics
    assert warning.object == "ServerClass/storage"
    assert warning.detail.startswith("It overlaps rack (1 server), theirs (1 server).")
    assert (result.capacity.before.vcpus, result.capacity.after.vcpus) == (96, 128)


@pytest.mark.parametrize(
    "settings",
    [
        {"config_patches": [{"op": "remove", "path": "/a"}]},
        {"strategic_patches": ["machine: {}"]},
        {"environment_ref": {"name": "next"}},
        {"boot_from_disk_method": "http-404"},
    ],
)
def test_settings_reach_only_servers_that_are_set_up_later(settings):
    result = update(BY_ROLE, BY_ROLE | settings)
    (pool,) = result.pools
    assert (result.changes[0].action, pool.impact, pool.nodes_replaced) == ("update", "new-only", 0)
    assert pool.before == pool.lowest == pool.after


@pytest.mark.parametrize(("name", "expected"), [("next", []), ("nxt", ["sidero-no-environment"])])
def test_the_environment_must_exist(name, expected):
    live = [*RACK, Manifest.new("metal.sidero.dev/v1alpha2", "Environment", None, "next")]
    assert said(plan({}, {"storage": {"environment_ref": {"name": name}}}, live)) == expected


@pytest.mark.parametrize(
    ("others", "stranded"),
    [
        ([binding("d", "storage")], "d"),
        ([binding("d", "other"), binding("b", "storage")], "b"),
        ([binding("d", "other")], None),
        ([binding("d", None)], None),
        ([], "d"),
    ],
    ids=["bound", "no-longer-a-member", "through-another", "by-name", "bindings-not-read"],
)
def test_deleting_a_class_needs_consent_if_servers_are_bound_through_it(others, stranded):
    result = removal([*RACK, *others])
    (pool,) = result.pools
    assert pool.servers.leave == ("a", "d")
    if stranded:
        assert (pool.impact, pool.headline) == ("destroy", f"STRANDS 1 server in use ({stranded})")
        assert (said(result), result.missing_consent) == (["sidero-strands-servers"], ("storage",))
    else:
        assert (pool.impact, said(result), result.missing_consent) == ("none", [], ())


def test_deleting_a_class_that_owns_servers_needs_consent():
    owner = {"kind": "ServerClass", "name": "storage"}
    result = removal([RACK[0].set("metadata.ownerReferences", [owner])])
    assert "sidero-deletes-servers" in said(result)
    assert result.missing_consent == ("storage",)


def test_deleting_a_class_warns_of_the_templates_that_name_it():
    reference = {"serverClassRef": {"name": "storage", "namespace": "default"}}
    version, spec = binding("a", None).api_version, {"template": {"spec": reference}}
    template = Manifest.new(version, "MetalMachineTemplate", "fleet", "workers", spec=spec)
    (warning,) = removal([RACK[0], template]).diagnostics
    assert warning.code == "sidero-still-named"
    assert "MetalMachineTemplate/fleet/workers" in warning.detail


def test_without_the_servers_only_sideros_own_lists_are_used():
    (same,) = update(BY_ROLE, BY_ROLE, [LISTED]).pools
    assert (same.before, same.after, same.servers) == (*[Capacity(2, None, None)] * 2, None)
    (changed,) = update(BY_ROLE, BY_RACK, [LISTED]).pools
    assert (changed.after.nodes, changed.headline) == (None, "members are unknown")
    assert removal([LISTED]).missing_consent == ("storage",)


def test_members_that_depend_on_an_output_are_unknown():
    result = update(BY_ROLE, {"match_labels": {"rack": UNKNOWN}})
    (pool,) = result.pools
    assert (pool.before.nodes, pool.after.nodes, pool.servers) == (2, None, None)
    assert said(result) == ["unchecked"]


def test_a_test_that_someone_else_added_still_narrows_the_class():
    by_hand = manifest(qualifiers={"labelSelectors": [{"role": "storage"}]})
    assert update(BY_ROLE, BY_RACK, [*RACK, by_hand]).pools[0].servers.members == ("a",)


def test_a_test_that_is_removed_widens_the_class():
    narrow = BY_RACK | {"qualifiers": {"label_selectors": [{"role": "storage"}]}}
    assert update(narrow, BY_RACK).pools[0].servers.enter == ("b", "c")
    assert update(BY_RACK, {}).pools[0].servers.enter == ("d",)


def test_what_sidero_takes_for_absent_makes_no_difference():
    entry = {"compute": {"total_thread_count": 32}}
    before = {"qualifiers": {"hardware": [entry]}}
    blank = {"compute": entry["compute"] | {"processor_count": 0}}
    after = {"qualifiers": {"hardware": [blank], "label_selectors": []}, "selector": {}}
    assert update(before, after).changes == ()


@pytest.mark.parametrize(
    ("stored", "is_lossy"),
    [
        ({"qualifiers": {"hardware": [{"system": {"family": "R"}}]}}, False),
        ({"qualifiers": {"hardware": [SIZE]}}, True),
        ({"strategicPatches": ["machine: {}"]}, True),
    ],
)
def test_a_write_through_v1alpha1_may_not_erase_what_it_cannot_hold(stored, is_lossy):
    whole = {"cluster.x-k8s.io/conversion-data": json.dumps({"spec": stored})}
    pin = {"api_version": "v1alpha1"}
    result = update(BY_ROLE | pin, BY_RACK | pin, [*RACK, manifest(LEGACY).annotated(whole)])
    assert ("sidero-lossy-write" in said(result), result.failed) == (is_lossy, is_lossy)


def test_the_loss_limit_covers_servers_that_leave():
    narrower = {"match_labels": {"rack": "1", "role": "storage"}}
    assert said(update(BY_RACK, narrower | {"max_capacity_loss": 50})) == ["capacity-loss"]


def test_the_class_any_can_be_adopted_to_give_it_settings():
    declared = {"any": {"adopt": True, "boot_from_disk_method": "http-404"}}
    result = plan({}, declared, [*RACK, manifest(name="any", qualifiers={})])
    assert ([change.action for change in result.changes], said(result)) == (["adopt"], [])


def test_a_class_lists_its_members_as_machines():
    hardware = {"system": {"productName": "R640"}, "compute": {"totalThreadCount": 32}}
    servers = [
        server("a", hardware=hardware, in_use=True),
        server("b"),
        server("c", clean=False),
        server("d", accepted=False),
    ]
    found = KIND.machines(Unit(KIND, (manifest(),)), Objects(servers))
    phases = {each.name: each.phase for each in found}
    assert phases == {"a": "in use", "b": "free", "c": "not wiped"}
    assert (found[0].spec.size, found[0].spec.type.name) == ({"vcpus": 32}, "R640")


def test_an_unknown_field_of_a_class_is_not_called_harmless():
    old, new = (Unit(KIND, (manifest(**spec),)) for spec in ({}, {"wipe": True}))
    differences = [Difference(old.key, ("spec", "wipe"), None, True)]
    change = Change(mode="update", before=old, after=new, differences=differences)
    outcome = KIND.outcome(change, Scope.offline(new.objects))
    assert outcome.uncertain and "does not know the field spec.wipe" in outcome.headline


@pytest.mark.parametrize(
    ("listed", "code"),
    [
        ((), "sidero-class-undeclared"),
        ([("metal.sidero.dev", "ServerClass")], "sidero-class-missing"),
    ],
)
def test_a_template_needs_its_class(listed, code):
    args = {"namespace": "fleet", "server_class": "storage"}
    unit = Declaration(kind=KINDS[1], name="storage", args=args).build({}).unit
    live = Objects(listed=listed)
    scope = Scope(declared=Objects(unit.objects), before=live, after=live)
    assert [each.code for each in check_source(unit, scope)] == [code]


def test_a_new_class_says_which_others_it_shares_servers_with():
    result = plan({"storage": BY_ROLE}, {"storage": BY_ROLE, "first": BY_RACK}, RACK)
    (overlap,) = (each for each in result.diagnostics if each.code == "sidero-overlap")
    assert overlap.detail.startswith("It overlaps storage (1 server).")
