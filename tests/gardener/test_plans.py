import pytest

from nodeplan.files import declarable
from nodeplan.model.capacity import NOTHING
from tests.gardener.fleets import GARDENER, built, edited, plan, pool, running, said

SMALL = {"machine_class": "small"}
RECREATE = {"strategy": {"type": "Recreate"}}
TAGS = {"kubernetes.io/cluster/a": "1", "kubernetes.io/role/node": "1"}


def test_recreate_loses_everything_and_needs_consent():
    result = GARDENER.update(RECREATE, RECREATE | SMALL)
    web = pool(result)
    assert (web.impact, web.lowest, web.nodes_replaced) == ("recreate", NOTHING, 6)
    assert result.missing_consent == ("fleet/web",)


def test_switching_to_recreate_costs_nothing_unless_a_rollout_is_under_way():
    assert pool(GARDENER.update(after=RECREATE)).impact == "none"
    halfway = running(GARDENER.deployment(), total=7, updated=3)
    assert pool(GARDENER.update(after=RECREATE, live=[halfway])).impact == "recreate"


def test_an_in_place_update_disturbs_machines_but_keeps_them():
    strategy = {"strategy": {"in_place_update": {"max_surge": 0, "max_unavailable": 2}}}
    web = pool(GARDENER.update(strategy, strategy | SMALL))
    assert (web.impact, web.nodes_replaced, web.lowest.nodes) == ("roll", 0, 4)
    assert web.headline == "updates 6 machines in place, 2 at a time"


@pytest.mark.parametrize(
    ("size", "headline"),
    [
        (6, "updates 5 machines in place, 1 at a time; replaces 1 machine"),
        (1, "replaces 1 machine"),
    ],
)
def test_the_surge_of_an_in_place_update_replaces_machines(size, headline):
    usual = {"strategy": {"type": "InPlaceUpdate"}, "size": size}
    web = pool(GARDENER.update(usual, usual | SMALL))
    assert (web.nodes_replaced, web.lowest.nodes, web.headline) == (1, size - 1, headline)


def test_a_manual_update_has_no_known_lowest_point():
    strategy = {"strategy": {"in_place_update": {"orchestration_type": "Manual"}}}
    result = GARDENER.update(strategy, strategy | SMALL)
    assert (pool(result).lowest.nodes, said(result)) == (None, ["gardener-manual-update"])


def test_an_in_place_update_to_another_machine_type_is_questioned():
    def fleet(machine_type):
        args = {"provider_spec": {"machineType": machine_type}, "node_template": None}
        web = GARDENER.deployment(strategy={"type": "InPlaceUpdate"})
        return [GARDENER.machine_class(rotate=True, **args), web]

    assert said(plan(fleet("m5.large"), fleet("m5.xlarge"))) == ["gardener-in-place-resize"]


@pytest.mark.parametrize(
    ("after", "impact"),
    [
        ({"node_template": {"metadata": {"labels": {"a": "b"}}}}, "none"),
        (
            {"drain_timeout": "5m", "max_evict_retries": 3},
            "none",
        ),
        ({"machine_class_kind": "AWSMachineClass"}, "none"),
        ({"machine_class_api_group": "machine.sapcloud.io"}, "roll"),
        ({"provider_id": "x"}, "roll"),
        ({"rollback_to": {"revision": 1}}, "roll"),
    ],
)
def test_node_settings_and_timeouts_replace_no_machine(after, impact):
    assert pool(GARDENER.update(after=after)).impact == impact


def test_the_controllers_respelling_is_no_difference():
    taints = [{"key": "a", "value": "", "effect": "NoSchedule"}]
    zeros = {"size": 0, "paused": False, "min_ready_seconds": 0, "drain_timeout": "90m"}
    web = GARDENER.deployment(**zeros, node_template={"spec": {"taints": taints}})
    large = GARDENER.machine_class(memory="32768Mi")
    written = edited(
        running(web, 0, 0, 0),
        {
            "spec.template.spec.drainTimeout": "1h30m0s",
            "spec.template.spec.nodeTemplate.spec.taints[0].value": None,
            "spec.template.spec.nodeTemplate.metadata": {},
        },
    )
    written.body["spec"] |= dict.fromkeys(("replicas", "paused", "minReadySeconds"))
    respelled = built(large).set(
        "nodeTemplate.capacity", {"cpu": "8", "memory": "32Gi", "gpu": "0"}
    )
    assert plan([large, web], [large, web], [written, respelled]).changes == ()


def test_a_pool_declared_empty_and_scaled_by_hand_needs_consent():
    live = running(GARDENER.deployment(size=3), 3, 3, 3)
    assert GARDENER.update({"size": 0}, {"size": 0}, [live]).missing_consent == ("fleet/web",)


def test_what_controllers_write_is_not_imported():
    web = GARDENER.deployment()
    marks = {
        "metadata.labels": {"freeze": "True"},
        "metadata.annotations": {
            "deployment.kubernetes.io/revision": "3",
            "node.machine.sapcloud.io/trigger-deletion-by-mcm": "web-1-a",
        },
        "spec.template.spec.nodeTemplate": {"metadata": {"creationTimestamp": None}, "spec": {}},
    }
    assert declarable(edited(running(web), marks)) == (built(web), [])


LOST = "gardener-lost-vms"


@pytest.mark.parametrize(
    ("edit", "size", "code"),
    [
        ({"provider": "Other"}, 6, LOST),
        ({"provider_spec": {"tags": TAGS, "location": "north"}}, 6, LOST),
        ({"provider_spec": {"tags": {"kubernetes.io/cluster/b": "1"}}}, 6, LOST),
        ({"credentials_secret_ref": {"name": "a", "namespace": "b"}}, 6, "gardener-dangerous-edit"),
        ({"provider_spec": {"tags": TAGS | {"team": "web"}}}, 6, None),
        ({"provider": "Other"}, 0, None),
        ({"provider": "Other", "rotate": True}, 6, None),
    ],
)
def test_an_edit_that_loses_track_of_vms_is_refused(edit, size, code):
    tagged, web = {"provider_spec": {"tags": TAGS}}, GARDENER.deployment(size=size)
    old, new = GARDENER.machine_class(**tagged), GARDENER.machine_class(**tagged | edit)
    result = plan([old, web], [new, web])
    assert {*said(result)} & {LOST, "gardener-dangerous-edit"} == {code} - {None}
    assert result.failed is (code == LOST)


@pytest.mark.parametrize(("provider_id", "refused"), [(None, False), ("vm-1", True)])
def test_a_class_that_has_made_no_vm_can_be_mended_in_place(provider_id, refused):
    web, machine = GARDENER.deployment(), GARDENER.child("Machine", "web-1-a")
    old, new = (GARDENER.machine_class(provider=each) for each in ("Metl", "Metal"))
    result = plan([old, web], [new, web], [machine.set("spec.providerID", provider_id)])
    assert (LOST in said(result)) is refused


@pytest.mark.parametrize(
    ("theirs", "used", "refused"),
    [
        ({"tags": TAGS}, True, True),
        ({"tags": TAGS, "region": "north"}, True, True),
        ({"tags": TAGS, "region": "south"}, True, False),
        ({"tags": {"kubernetes.io/cluster/b": "1", "kubernetes.io/role/node": "1"}}, True, False),
        ({"tags": TAGS}, False, False),
    ],
)
def test_the_tags_of_another_namespaces_machines_are_refused(theirs, used, refused):
    ours = GARDENER.machine_class(provider_spec={"tags": TAGS, "region": "north"})
    others = [GARDENER.machine_class(namespace="other", provider_spec=theirs)]
    others += [GARDENER.deployment(namespace="other")] * used
    result = plan([], [ours], map(built, others))
    assert said(result) == ["gardener-foreign-tags" if refused else "gardener-orphan-sweep"]
    assert result.failed is refused


def test_only_the_first_class_with_a_set_of_tags_starts_a_sweep():
    first, second = (GARDENER.machine_class(n, provider_spec={"tags": TAGS}) for n in "ab")
    assert said(plan([], [first])) == ["gardener-orphan-sweep"]
    assert said(plan([first], [first, second])) == []
