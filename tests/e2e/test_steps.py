"""Pools take their turns, and a hold or an exclusion leaves one as it is."""

import re
from datetime import UTC, datetime

from tests.e2e.fleets import DEPLOYMENT, Code, aks, deployment, lost, machine_class, ready
from tests.e2e.hazards import stalled
from tests.support.projects import actions


def fleet(version="v1.32.6", size=2):
    return [
        aks("one", version=version, size=size),
        aks("two", version=version, size=size),
        aks("system", version=version, size=size, mode="System"),
    ]


def order_of_losses(project, since):
    pools = [entry.pool for entry in lost(project, since)]
    return [pool for pool, before in zip(pools, [None, *pools], strict=False) if pool != before]


def test_an_upgrade_takes_one_pool_at_a_time_and_a_failure_starts_no_more(project):
    project.configure({"nodeplan:maxPoolsAtOnce": 1})
    project.write(*fleet(size=3))
    project.apply()
    project.write(*fleet("v1.33.2", size=3))
    steps = {each["name"]: each["step"] for each in project.plan()["pools"]}
    assert steps == {"system": 1, "one": 2, "two": 3}
    mark = project.cluster.cloud.mark()
    project.up()
    assert order_of_losses(project, mark) == ["system", "one", "two"]

    project.write(*fleet("v1.33.2"))
    said = project.apply("--no-wait").text
    assert said.count("[not-started]") == 2
    project.cluster.simulate(project.namespace, fail="one")
    said = " ".join(project.apply(code=1).text.split())
    assert "[apply-unfinished]" in said
    for state, name in (("Failed", "one"), ("Not started", "two")):
        assert f"{state}: AzureASOManagedMachinePool/{project.namespace}/{name}" in said
    assert ready(project) == {"system": 2, "one": 3, "two": 3}
    assert actions(project.plan()) == {"MachinePool/two": "update"}


def test_an_apply_that_is_waiting_leaves_a_pool_that_is_held_meanwhile(project):
    project.configure({"nodeplan:maxPoolsAtOnce": 1})
    project.write(*fleet(size=3))
    project.apply()
    project.write(*fleet())
    with stalled(project, "system") as said:
        project.nodeplan("hold", "one", "--reason", "an incident", env={"GITHUB_ACTOR": "on-call"})
        assert "pid" in project.nodeplan("status", "--format=json").json["running_apply"]
    assert re.search(r"held by on-call since 20\S+Z:\s+an\s+incident", "".join(said))
    assert ready(project) == {"system": 2, "one": 3, "two": 2}
    assert "[held-deleted]" in project.nodeplan("destroy", "--yes", code=1).text


def test_a_cluster_is_held_as_one_and_status_groups_by_it(project):
    project.cluster.add_cluster(project.namespace, "neu")
    project.write(aks("one"), aks("two", cluster="neu"), aks("three"))
    project.apply()
    project.nodeplan("hold", "weu", "--reason", "a freeze")
    lines = project.nodeplan("status", "--machines").out.splitlines()
    outline = [re.match(r"\w+ \S+/(\w+)|    (held)", line) for line in lines]
    shown = [each[1] or each[2] for each in outline if each]
    assert shown == ["neu", "two", "weu", "one", "held", "three", "held"]
    assert any("unlisted" in line and "AKSUbuntu-simulated" in line for line in lines)


def test_an_exclusion_holds_back_all_that_depends_on_the_pool(project):
    def write(size):
        maps = f"""
            import pulumi_kubernetes as k8s
            from nodeplan import PLUGIN_VERSION

            def note(name, after=None):
                opts = pulumi.ResourceOptions(depends_on=after, version=PLUGIN_VERSION)
                metadata = {{"name": name, "namespace": NS, "labels": {{"size": "{size}"}}}}
                return k8s.core.v1.ConfigMap(name, metadata=metadata, opts=opts)
        """
        after = Code("pulumi.ResourceOptions(depends_on=[note('between', one)])")
        pools = "one = " + aks("one", size=size), aks("two", size=size, opts=after)
        project.write(maps, *pools, "note('free')", aks("other", size=size))

    write(1)
    project.apply()
    write(2)
    assert project.apply("--exclude", "one").text.count("[held-back]") == 2
    assert ready(project) == {"one": 1, "two": 1, "other": 2}
    maps = project.cluster.list("v1", "ConfigMap", project.namespace, labels="size")
    sizes = {each["metadata"]["name"]: each["metadata"]["labels"]["size"] for each in maps}
    assert sizes == {"between": "1", "free": "2"}


def test_a_pool_that_still_rolls_after_a_time_out_lets_no_other_start(project):
    def write(name):
        pools = (deployment(each, machine_class=Code(name), size=1) for each in ("one", "two"))
        project.write(machine_class("good"), machine_class("bad"), *pools)

    project.configure({"nodeplan:maxPoolsAtOnce": 1})
    write("good")
    project.apply()
    project.cluster.simulate(project.namespace, delay=600)
    write("bad")
    for _ in range(2):
        assert "[timed-out]" in project.apply("--timeout=1s", code=1).text
    project.nodeplan("hold", "one", "--reason", "a bad image")
    assert "[no-free-step]" in project.apply(code=1).text
    two = project.cluster.get(*DEPLOYMENT, "two", project.namespace)
    assert two["spec"]["template"]["spec"]["class"]["name"] == "good" and not lost(project)


def test_rollout_after_replaces_each_machine_once_and_pool_by_pool(project):
    def write(time):
        pools = aks(rotate=True, size=1, rollout_after=time), deployment(size=1, rollout_after=time)
        project.write(machine_class(), *pools)

    project.configure({"nodeplan:maxPoolsAtOnce": 1})
    write(None)
    project.apply()
    (batch,) = set(ready(project)) - {"web"}
    write(datetime.now(UTC).isoformat())
    project.apply()
    assert [each.pool for each in lost(project)] == [batch, "web"]
    assert project.plan()["changes"] == []
    write(None)
    assert {each["impact"] for each in project.plan()["pools"]} == {"none"}
