import pytest

from nodeplan.files import declarable
from tests.gardener.fleets import CAPI, built, edited, plan, pool, running, said

WRITTEN_BACK = {
    "metadata.annotations": {"machinedeployment.clusters.k8s.io/revision": "1"},
    "spec.minReadySeconds": 0,
    "spec.revisionHistoryLimit": 1,
    "spec.progressDeadlineSeconds": 600,
    "spec.template.spec.metadata": {"creationTimestamp": None},
    "spec.template.spec.versions": {"kubelet": ""},
}


@pytest.mark.parametrize(
    "after",
    [
        {"versions": {"kubelet": "1.14.1"}},
        {"taints": [{"key": "a", "effect": "NoSchedule"}]},
        {"node_metadata": {"labels": {"a": "b"}}},
        {"machine_class_provider": "gcp"},
    ],
)
def test_every_part_of_the_template_rolls(after):
    assert pool(CAPI.update(after=after)).impact == "roll"


def test_inline_settings_roll_with_no_known_size_and_hide_their_user_data():
    old, new = (
        {"machine_class": None, "provider_spec": {"userData": t}} for t in ("a-boot", "b-boot")
    )
    result = CAPI.update(old, new)
    assert (pool(result).impact, pool(result).after.vcpus) == ("roll", None)
    assert "-boot" not in repr(result)


def test_the_aws_provider_drains_nothing():
    aws = {"machine_class_provider": "aws", "cluster": "weu"}
    assert said(CAPI.update(aws, aws | {"size": 5})) == ["deployment-not-drained"]
    assert said(CAPI.update(aws, aws | {"size": 7})) == []


def test_a_provider_that_is_not_known_to_drain_is_not_taken_to():
    (warning,) = CAPI.update({}, {"size": 5}).diagnostics
    assert warning.code == "deployment-not-drained" and "not known to drain" in warning.detail


def test_written_back_defaults_are_neither_differences_nor_imported():
    web = CAPI.deployment()
    live = edited(running(web), WRITTEN_BACK)
    assert CAPI.update(live=[live]).changes == ()
    assert declarable(live) == (built(web), [])


def test_a_declared_default_that_someone_changed_is_a_difference():
    declared = {"progress_deadline_seconds": 600}
    live = running(CAPI.deployment(progress_deadline_seconds=60))
    (field,) = CAPI.update(declared, declared, [live]).changes[0].fields
    assert (field.before, field.after) == (60, 600)


def test_a_manifest_without_replicas_asks_for_one_machine():
    manifest = built(CAPI.deployment()).set("spec.replicas", None)
    assert declarable(manifest)[0].get("spec.replicas") == 1


def test_a_machine_in_another_namespace_needs_the_class_until_it_has_a_copy():
    machine = CAPI.child("Machine", "solo").set("metadata.namespace", "other")
    assert said(plan([CAPI.machine_class()], [], [machine])) == ["in-use"]
    resolved = machine.set("spec.providerSpec.value", {"image": "one"})
    assert said(plan([CAPI.machine_class()], [], [resolved])) == []
