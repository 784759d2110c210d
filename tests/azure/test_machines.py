"""A pool's nodes as Azure reports them: unknown fields, scale profiles, takeovers and lost data."""

import pytest

from nodeplan.kinds.pools import list_machines
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from tests.azure.pools import (
    AUTO,
    IDENTITY,
    KIND,
    PAUSED,
    POLICY,
    SPEC,
    agent_pool,
    codes,
    draft,
    plan,
    pool,
    problems,
    sent,
    unit,
    update,
    written,
)
from tests.azure.test_plans import BIGGER, KEPT, STOPPED, figures, sent_replicas

NEWEST = {"agent_pool_api_version": "v20260301"}
DEALLOCATES = {"scale_down_mode": "Deallocate"}


@pytest.mark.parametrize(
    ("spec", "impact", "unjudged"),
    [
        ({"localDNSProfile.mode": "Required"}, "roll", []),
        ({"artifactStreamingProfile.enabled": True}, "roll", []),
        ({"artifactStreamingProfile.enabled": False}, "none", []),
        ({"osSKU": "AzureContainerLinux"}, "roll", []),
        ({"securityProfile.sshAccess": "Disabled"}, "new-only", []),
        ({"upgradeSettings.maxSurge": "2", "tags.a": "b"}, "none", []),
        ({"networkProfile.allowedHostPorts": [{"portStart": 80}]}, "roll", ["unconfirmed"]),
        ({"somethingNew": 1}, "roll", ["unknown"]),
        ({"securityProfile.somethingNew": True}, "roll", ["unknown"]),
    ],
)
def test_only_a_field_that_is_known_to_be_harmless_leaves_the_nodes_alone(spec, impact, unjudged):
    (only,) = plan([written(**NEWEST)], [written(spec, **NEWEST)]).pools
    assert (only.impact, [each.why for each in only.unjudged]) == (impact, unjudged)


def test_editing_a_second_agent_pool_may_replace_nodes():
    def beside(**args):
        return {"other_resources": [unit(pool("second", **args)).primary.get("spec.resources[0]")]}

    assert figures(update(beside(), beside(os_sku="AzureLinux")))[0] == "roll"


def test_container_linux_still_counts_towards_a_rotated_name():
    def rotated(sku):
        after = pool(rotate=True, extra={f"{SPEC}.osSKU": sku}, **NEWEST)
        return draft([], [after])[0].write_sets[0].key.name

    assert rotated("Ubuntu") == rotated("AzureLinux") != rotated("AzureContainerLinux")


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"max_surge": "0"}, "aks-conflicting-settings"),
        ({"drain_timeout_in_minutes": 4}, "aks-short-drain-timeout"),
    ],
)
def test_upgrade_settings_that_azure_documents_as_invalid(settings, code):
    assert codes(problems(pool(upgrade_settings=settings))) == [code]


def test_lifting_a_pause_starts_the_upgrade_that_it_held_back():
    paused = {"annotations": {PAUSED: ""}, "version": "v1.34.0"}
    assert figures(update(paused, {"annotations": None}, [agent_pool(pool())]))[0] == "roll"


@pytest.mark.parametrize(("asked", "outdated"), [("v1.33.2", False), ("v1.34.0", True)])
def test_nodes_have_the_version_and_image_that_azure_reports(asked, outdated):
    live = Objects([agent_pool(pool(), count=7, nodeImageVersion="AKSUbuntu-202512.01.0")])
    (nodes,) = list_machines(unit(pool(version=asked)), live)
    assert (nodes.count, nodes.spec.version, nodes.outdated) == (7, "v1.33.2", outdated)
    assert (nodes.spec.image, nodes.spec.type.name) == ("AKSUbuntu-202512.01.0", "Standard_D8s_v5")


def vms(**counts):
    manual = [{"size": f"Standard_{size}_v5", "count": n} for size, n in counts.items()]
    profile = {"scale": {"manual": manual}}
    return {"type": "VirtualMachines", "vm_size": None, "virtual_machines_profile": profile}


@pytest.mark.parametrize(
    ("after", "expected", "vcpus", "replaced"),
    [
        (vms(D4s=3, D8s=2), ("none", 5, 5, 5, False), (28, 28, 28), 0),
        (vms(D4s=0, D8s=0), ("shrink", 5, 0, 0, True), (28, 0, 0), 0),
        (vms(D4s=3, D8s=1), ("shrink", 5, 4, 4, False), (28, 20, 20), 0),
        (vms(D4s=3, D8s=2, D2s=1), ("grow", 5, 5, 6, False), (28, 28, 30), 0),
        (vms(D4s=2, D8s=3), ("roll", 5, 4, 5, False), (28, 24, 32), 1),
        (vms(D16s=5), ("roll", 5, 0, 5, True), (28, 0, 80), 5),
    ],
)
def test_a_scale_profile_has_a_count_for_each_size(after, expected, vcpus, replaced):
    result = update(vms(D4s=3, D8s=2), after)
    (only,) = result.pools
    assert (figures(result), only.nodes_replaced) == (expected, replaced)
    assert (only.before.vcpus, only.lowest.vcpus, only.after.vcpus) == vcpus


def test_fewer_replicas_beside_a_scale_profile_may_remove_nodes():
    assert figures(update(vms(D4s=4), {"size": 0})) == ("shrink", 4, 0, 4, True)


def test_a_scale_profile_is_ready_at_its_own_count():
    declared = pool(**vms(D4s=2))
    infra, machine_pool = unit(declared).objects
    done = infra.set("status", {"ready": True, "replicas": 2})
    live = Objects([done, machine_pool, agent_pool(declared, count=2)])
    assert KIND.readiness(Unit(KIND, (done, machine_pool)), live, rotating=False).state == "ready"


def standalone(**status):
    return agent_pool(pool(size=40), vmSize="Standard_D8s_v5", **status)


def listed_only():
    profile = standalone(name="batch").get("status")
    version, status = "containerservice.azure.com/v1api20240901", {"agentPoolProfiles": [profile]}
    return Manifest.new(version, "ManagedCluster", "fleet", "weu", status=status)


@pytest.mark.parametrize("running", [standalone(), listed_only()])
class TestANewPoolOverOneThatRuns:
    def test_is_an_adoption(self, running):
        assert codes(plan([], [pool(size=40)], [running]).diagnostics) == ["already-exists"]
        assert plan([], [pool("other")], [running]).diagnostics == ()

    @pytest.mark.parametrize(
        ("args", "expected", "replicas"),
        [
            ({"size": 40}, ("none", 40, 40, 40), 40),
            ({"size": 1}, ("shrink", 40, 1, 1), 1),
            ({"size": {"min": 1, "max": 50}}, ("none", 40, 40, 40), 40),
            ({"size": AUTO}, ("shrink", 40, 9, 9), 9),
            ({"size": 40, "version": "v1.34.0"}, ("roll", 40, 40, 40), 40),
        ],
    )
    def test_starts_from_the_real_count(self, running, args, expected, replicas):
        declared = [], [pool(adopt=True, **args)], [running]
        result = plan(*declared)
        assert (figures(result)[:4], result.diagnostics) == (expected, ())
        assert sent_replicas(*declared) == [replicas]

    def test_warns_of_a_taint_that_evicts(self, running):
        tainted = pool(adopt=True, size=40, node_taints=["a=b:NoExecute"])
        assert codes(plan([], [tainted], [running]).diagnostics) == ["taint-evicts-pods"]

    def test_cannot_change_what_is_immutable(self, running):
        code = "aks-cannot-take-over" if running.get("spec") else "aks-may-take-over"
        assert code in codes(plan([], [pool(adopt=True, **BIGGER)], [running]).diagnostics)


def test_a_recreation_does_not_land_on_a_running_pool():
    moved = {"agent_pool": {"name": "other"}, "azure_name": "other"}
    result = update({}, moved, [agent_pool(pool("other"))])
    assert "aks-cannot-take-over" in codes(result.diagnostics)


def test_two_objects_may_not_share_a_name_in_azure():
    namesake = agent_pool(pool("other", azure_name="batch"))
    assert codes(plan([], [pool()], [namesake]).diagnostics) == ["aks-name-taken"]


def test_the_count_is_embedded_only_while_autoscaling_goes_off():
    def embedded(result):
        return [m.get(f"{SPEC}.count") for m in sent(result).values() if m.key.kind == KIND.name]

    first, _ = draft([pool(size=AUTO)], [pool(size=5)])
    assert (embedded(first), len(first.unfinished), first.diagnostics) == ([5], 1, [])
    held = written({"count": 5}, size=5)
    cut_short, _ = draft([held], [pool(size=5)], by_hand={"MachinePool": {"spec.replicas": 2}})
    assert embedded(cut_short) == [5]
    second, _ = draft([held], [pool(size=5)])
    assert (embedded(second), second.unfinished) == ([None], [])


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        (DEALLOCATES, {"scale_down_mode": "Delete"}, "deallocated VMs"),
        (DEALLOCATES, {"scale_down_mode": None}, "deallocated VMs"),
        (DEALLOCATES, {"size": 3}, None),
        (DEALLOCATES | {"rotate": True}, BIGGER, "deallocated VMs"),
        (STOPPED | {"rotate": True}, BIGGER, "deallocated VMs"),
        ({"other_resources": [IDENTITY]}, {"other_resources": None}, "UserAssignedIdentity nodes"),
        (KEPT | {"other_resources": [IDENTITY]}, {"other_resources": None}, None),
        ({"other_resources": [IDENTITY]}, KEPT | {"other_resources": None}, "UserAssignedIdentity"),
    ],
)
def test_data_that_goes_needs_consent(before, after, lost):
    (only,) = update(before, after).pools
    assert only.needs_consent == bool(lost) and (lost or "") in only.headline


def test_protect_covers_the_other_resources():
    before, after = (replace(pool(other_resources=o), protect=True) for o in ([IDENTITY], []))
    assert "protected" in codes(plan([before], [after], allow_destroy=True).diagnostics)


def test_keep_cloud_resource_covers_the_other_resources():
    kept = pool(other_resources=[IDENTITY], **KEPT)
    policy = ("spec", "resources", 1, "metadata", "annotations", POLICY)
    assert unit(kept).primary.get(policy) == "detach-on-delete"
    assert KIND.to_args(unit(kept)) == kept.args
    assert plan([kept], []).missing_consent == ()
    half_kept = written(infra={policy[:-1]: None}, other_resources=[IDENTITY], **KEPT)
    assert plan([half_kept], []).missing_consent == ("fleet/batch",)
    assert "keep_cloud_resource" not in KIND.to_args(unit(half_kept))


def test_a_system_pool_that_stays_is_not_counted_as_replaced():
    def pools(**args):
        return [
            pool("system", mode="System", size=2, rotate=True, **args),
            pool(rotate=True, size=2, **args),
        ]

    found = {each.name: each for each in plan(pools(), pools(**BIGGER)).pools}
    assert {name: each.nodes_replaced for name, each in found.items()} == {"system": 0, "batch": 2}
    assert [each.nodes for each in found["system"].retiring] == [2]
