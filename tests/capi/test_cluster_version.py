"""ClusterVersion in the planner: what it shows, what it refuses, and who waits for it."""

import pulumi
import pytest

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.capi import ClusterVersion
from nodeplan.kinds import registry, views
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.model.versions import has_reached
from nodeplan.plan.health import judge_readiness
from nodeplan.report.contents import report
from nodeplan.testing import declare
from nodeplan_cli.importing.fleet import generate
from nodeplan_cli.views.markdown import render
from tests.capi.workers import AWS, cluster, made, plan, said, status, thing, workers

OLD, NEW = "v1.33.2", "v1.34.1"
TOPOLOGY = "topology.cluster.x-k8s.io"
KIND = ClusterVersion.kind


def version(wanted, *others, **args):
    def program():
        for other in others:
            other()
        ClusterVersion("weu", version=wanted, **args)

    return program


def kubeadm(asked=OLD, running=OLD, **spec):
    named = {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": AWS["kind"], "name": "cp"}
    found, plane = cluster(asked, named, running)
    settings = {"template": {"spec": {"instanceType": "m5.xlarge"}}}
    plane = plane.set("spec", plane.get("spec") | {"replicas": 3} | spec)
    return [found, plane, thing(AWS["kind"], "cp", AWS["api_version"], spec=settings)]


def aks(asked=OLD, running=OLD, **managed):
    group, kind = "infrastructure.cluster.x-k8s.io", "AzureASOManagedControlPlane"
    embedded = {"kind": "ManagedCluster", "metadata": {"name": "weu"}, "spec": managed}
    spec, seen = {"version": asked, "resources": [embedded]}, {"version": running, "ready": True}
    reference = {"apiGroup": group, "kind": kind, "name": "weu"}
    return [
        thing("Cluster", "weu", spec={"controlPlaneRef": reference}),
        thing(kind, "weu", f"{group}/v1beta1", spec=spec, status=seen if running else {}),
    ]


def aks_pool(wanted):
    args = {"cluster": "weu", "vm_size": "Standard_D4s_v5", "size": 3}
    return lambda: AzureASOManagedMachinePool("web", version=wanted, **args)


def deployment(name, at=OLD, **labels):
    found = made(workers(version=at)).set("metadata", {"name": name, "namespace": "default"})
    return found.set("metadata.labels", labels or None).set("status", status(4))


def topology(*entries, asked=OLD, plane=OLD, pools=OLD, notes=None):
    found, *rest = kubeadm(plane, plane)
    listed = [{"name": each} if isinstance(each, str) else each for each in entries]
    found = found.set(
        "spec.topology", {"version": asked, "workers": {"machineDeployments": listed}}
    )
    made = (
        deployment(f"weu-{name}", pools, **{f"{TOPOLOGY}/deployment-name": name})
        for name in (each["name"] for each in listed)
    )
    return [found.annotated(notes or {}), *rest, *made]


def errors(result):
    return [each for each in result.diagnostics if each.severity == "error"]


def steps(result):
    return [(pool.name, pool.step) for pool in sorted(result.pools, key=lambda p: p.step or 0)]


def seen(wanted, objects):
    live = views.add_views(Objects(objects), registry.list_kinds())
    declared = Manifest(declare(version(wanted)).find("ClusterVersion"))
    return judge_readiness(registry.assemble([declared])[0][0], live)


class TestThePlan:
    def test_the_control_plane_is_a_pool_that_goes_first(self):
        before, after = version(OLD, workers()), version(NEW, workers(version=NEW))
        result = plan(before, after, *kubeadm(), config={"nodeplan:maxPoolsAtOnce": 2})
        assert not errors(result) and steps(result) == [("weu", 1), ("work", 2)]
        plane = next(pool for pool in result.pools if pool.name == "weu")
        assert plane.headline == "rolls 3 machines, 1 at a time"
        assert (plane.lowest.nodes, plane.lowest.vcpus) == (3, 12)
        (field,) = next(each for each in result.changes if each.kind == "ClusterVersion").fields
        assert (field.path, field.before, field.after) == ("spec.version", OLD, NEW)

    def test_with_no_surge_one_machine_is_missing(self):
        pace = {"strategy": {"rollingUpdate": {"maxSurge": 0}}}
        (pool,) = plan(None, version(NEW), *kubeadm(rollout=pace)).pools
        assert pool.lowest.nodes == 2

    def test_a_hosted_control_plane_has_no_machines_and_still_leads(self):
        before, after = version(OLD, aks_pool(OLD)), version(NEW, aks_pool(NEW))
        result = plan(before, after, *aks(), config={"nodeplan:maxPoolsAtOnce": 2})
        assert not errors(result) and steps(result) == [("weu", 1), ("web", 2)]
        assert result.capacity.before.nodes == 3

    @pytest.mark.parametrize("spelt", [OLD, OLD.removeprefix("v")])
    def test_it_needs_no_adopt(self, spelt):
        result = plan(None, version(spelt), *kubeadm())
        assert [(each.action, each.fields) for each in result.changes] == [("adopt", ())]
        assert not result.diagnostics and not plan(version(OLD), version(spelt), *aks()).changes

    def test_removing_it_only_forgets(self):
        protected = version(OLD, opts=pulumi.ResourceOptions(protect=True))
        result = plan(protected, None, *kubeadm())
        assert [each.action for each in result.changes] == ["forget"]
        assert not result.failed and not result.missing_consent and result.capacity.after.nodes == 3

    def test_another_tool_is_named(self):
        found, plane, template = kubeadm()
        held = {"manager": "kustomize-controller", "fieldsV1": {"f:spec": {"f:version": {}}}}
        plane = plane.set("metadata.managedFields", [held])
        plane = plane.set("metadata.labels", {"kustomize.toolkit.fluxcd.io/name": "fleet"})
        result = plan(None, version(NEW), found, plane, template)
        assert result.changes[0].fields[0].managers == ("kustomize-controller",)
        assert said(result) == ["also-deployed"] and "Flux" in result.diagnostics[0].detail

    def test_an_image_of_the_old_version_is_pointed_out(self):
        found, plane, template = kubeadm()
        template = template.set("spec.template.spec.ami", {"id": "ubuntu-kube-v1.33.2"})
        assert said(plan(None, version(NEW), found, plane, template)) == ["capi-version-unreached"]


class TestATopology:
    def test_its_pools_follow_in_the_order_of_its_list(self):
        config = {"nodeplan:maxPoolsAtOnce": 2}
        result = plan(None, version(NEW), *topology("b", "a"), config=config)
        assert not errors(result) and steps(result) == [("weu", 1), ("weu-b", 2), ("weu-a", 3)]
        assert [pool.nodes_replaced for pool in result.pools] == [3, 4, 4]

    def test_a_hold_keeps_back_all_that_come_after_it(self):
        held = {"name": "b", "metadata": {"annotations": {f"{TOPOLOGY}/hold-upgrade-sequence": ""}}}
        result = plan(None, version(NEW), *topology("a", held, "c"))
        assert [pool.name for pool in result.pools] == ["weu", "weu-a"]
        assert said(result) == ["upgrade-deferred"]

    def test_its_controller_must_keep_to_the_stacks_limit(self):
        live = topology("a", "b", notes={f"{TOPOLOGY}/upgrade-concurrency": "2"})
        result = plan(None, version(NEW), *live, config={"nodeplan:maxPoolsAtOnce": 1})
        assert said(result) == ["topology-outpaces-limit"]

    def test_a_pool_that_would_lose_most_of_its_machines_needs_consent(self):
        *rest, pool = topology("a")
        pace = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}}}
        result = plan(None, version(NEW), *rest, pool.set("spec.rollout", pace))
        assert result.missing_consent == ("default/weu-a",)


@pytest.mark.parametrize(
    ("wanted", "live", "code", "advice"),
    [
        ("v1.33.1", kubeadm(), "control-plane-downgrade", "Use v1.33.2 or later"),
        ("v1.33.3", aks(running="v1.33.5"), "control-plane-downgrade", "Use v1.33.5"),
        (OLD, kubeadm(NEW), "control-plane-downgrade", "Use v1.34.1"),
        ("v1.36.0", aks(), "control-plane-skips-minor", "v1.34.x, then v1.35.x, then v1.36.0"),
        ("v2.33.2", aks(), "control-plane-skips-minor", "v2.33.2"),
        ("v1.35.0", kubeadm(NEW), "upgrade-under-way", "v1.34.1 to the end. Then apply v1.35.0"),
        ("v1.34.2", topology("a", asked=NEW, plane=NEW), "upgrade-under-way", "v1.34.1 to the"),
        (NEW, aks(running=None), "upgrade-under-way", "until it has come up"),
        (NEW, [*kubeadm(), deployment("x", "v1.30.9")], "upgrade-leaves-pools-behind", OLD),
        (NEW, aks(kubernetesVersion="1.33.2"), "control-plane-held-back", "Remove kubernetesV"),
        (NEW, aks(autoUpgradeProfile={"upgradeChannel": "stable"}), "control-plane-held-back", ""),
        (NEW, cluster(running=OLD, paused=True), "control-plane-held-back", "Unpause"),
        ("v1.34", kubeadm(), "invalid-value", "v1.34.0"),
        (NEW, [thing("Cluster", "wue")], "no-control-plane", "Did you mean wue?"),
        (NEW, kubeadm()[:1], "no-control-plane", "Wait until"),
    ],
)
def test_refusals_say_what_would_work(wanted, live, code, advice):
    (found,) = errors(plan(None, version(wanted), *live))
    assert found.code == code and advice in found.fix


@pytest.mark.parametrize(("joined", "codes"), [(False, []), (True, ["control-plane-downgrade"])])
def test_a_version_that_no_machine_has_run_can_be_withdrawn(joined, codes):
    owners = [{"kind": "KubeadmControlPlane", "name": "weu"}]
    machines = [
        thing(
            "Machine",
            name,
            spec={"version": at},
            status={"nodeRef": {"name": name} if up else None},
        )
        for name, at, up in (("a", OLD, True), ("b", NEW, joined))
    ]
    machines = [each.set("metadata.ownerReferences", owners) for each in machines]
    assert [e.code for e in errors(plan(None, version(OLD), *kubeadm(NEW), *machines))] == codes


def test_it_cannot_depend_on_a_pool_that_waits_for_it():
    def program():
        ClusterVersion(
            "weu", version=OLD, opts=pulumi.ResourceOptions(depends_on=[aks_pool(OLD)()])
        )

    assert [each.code for each in errors(plan(None, program, *aks()))] == ["waits-in-a-circle"]


@pytest.mark.parametrize(
    ("pool", "plane", "code"),
    [
        (aks_pool, aks, "aks-above-control-plane"),
        (lambda at: workers(version=at), kubeadm, "capi-version-skew"),
    ],
)
def test_without_it_skew_is_judged_by_the_status(pool, plane, code):
    assert [each.code for each in errors(plan(pool(OLD), pool(NEW), *plane(NEW, OLD)))] == [code]
    assert not errors(plan(pool(OLD), pool(NEW), *plane(NEW, NEW)))
    assert not errors(plan(pool(OLD), version(NEW, pool(NEW)), *plane(NEW, OLD)))


class TestReadiness:
    @pytest.mark.parametrize(
        ("live", "state"),
        [
            (aks(NEW, OLD), "waiting"),
            (aks(NEW, NEW), "ready"),
            (aks(NEW, "v1.34.3"), "ready"),
            (aks(NEW, None), "ready"),
            (aks(OLD, OLD), "failed"),
            (cluster(NEW, running=OLD, paused=True), "failed"),
            (topology("a", asked=NEW), "waiting"),
            (topology("a", asked=NEW, plane=NEW), "waiting"),
            (topology("a", asked=NEW, plane=NEW, pools=NEW), "ready"),
        ],
    )
    def test_it_is_the_status_that_counts(self, live, state):
        assert seen(NEW, live).state == state

    def test_the_last_old_machine_must_have_gone(self):
        found, plane, _ = kubeadm(NEW, NEW)
        plane = plane.set("status", plane.get("status") | status(4, updated=3))
        assert seen(NEW, [found, plane]).message.endswith("2 of 3 replaced, 4 available")

    @pytest.mark.parametrize(("about", "state"), [("1.34.1", "failed"), ("1.33.2", "waiting")])
    def test_azures_refusal_counts_only_if_it_is_of_this_version(self, about, state):
        refused = {"conditions": [{"type": "Ready", "severity": "Error", "message": "no"}]}
        api, spec = "containerservice.azure.com/v1api20250801", {"kubernetesVersion": about}
        managed = thing("ManagedCluster", "weu", api, spec=spec, status=refused)
        assert seen(NEW, [*aks(NEW, OLD), managed]).state == state

    def test_a_new_build_of_one_version_is_awaited(self):
        assert not has_reached("v1.33.2+rke2r1", "v1.33.2+rke2r2")
        assert has_reached("v1.33.2+rke2r2", "v1.33.2+rke2r2") and has_reached(OLD, "v1.33")


@pytest.mark.parametrize(("pools", "is_taken"), [([deployment("x")], True), ([], False)])
def test_an_import_takes_the_version_with_the_pools(pools, is_taken):
    code = generate(views.add_views(Objects([*kubeadm(), *pools]), [KIND])).code
    assert (f'ClusterVersion("weu", version="{OLD}")' in code) == is_taken


def test_auto_provisioned_nodes_all_follow_an_aks_control_plane():
    live = aks(nodeProvisioningProfile={"mode": "Auto"})
    (pool,) = plan(None, version("v1.33.3"), *live).pools
    assert "every auto-provisioned node" in pool.headline
    assert pool.needs_consent and (pool.lowest.nodes, pool.nodes_replaced) == (None, None)
    assert plan(None, version(OLD), *live).pools[0].impact == "none"


@pytest.mark.parametrize(
    ("old", "new", "is_lower"),
    [
        ("", "-rc.1", True),
        ("-rc.1", "", False),
        ("-rc.1", "-beta.2", True),
        ("+rke2r10", "+rke2r9", True),
        ("+rke2r9", "+rke2r10", False),
        ("-eks.3", "", False),
    ],
)
def test_an_earlier_build_of_one_patch_is_a_downgrade(old, new, is_lower):
    result = plan(None, version(OLD + new), *kubeadm(OLD + old, OLD + old))
    assert [each.code for each in errors(result)] == ["control-plane-downgrade"] * is_lower


@pytest.mark.parametrize(
    ("mark", "code"),
    [("nodeplan/held", "reaches-held"), ("cluster.x-k8s.io/paused", "control-plane-held-back")],
)
def test_a_generated_pool_that_must_stay_as_it_is_stops_the_upgrade(mark, code):
    *rest, pool = topology("a")
    result = plan(None, version(NEW), *rest, pool.annotated({mark: "incident"}))
    assert [each.code for each in errors(result)] == [code]


class TestTheTotals:
    @pytest.fixture
    def priced(self, tmp_path):
        (file := tmp_path / "prices.csv").write_text("type,hourly\nm5.xlarge,0.2\n")
        return {"nodeplan:prices": str(file)}

    @pytest.mark.parametrize("wanted", [OLD, NEW])
    def test_they_cover_the_stacks_own_pools_whatever_the_action(self, wanted, priced):
        result = plan(version(OLD), version(wanted), *topology("a", "b"), config=priced)
        totals = result.capacity
        assert (totals.before.nodes, totals.after.nodes, totals.before.monthly_cost) == (3, 3, 438)
        assert (totals.unknown_pools, totals.unpriced_pools) == (0, 0)
        outside = [pool.name for pool in result.pools if pool.outside]
        assert outside == (["weu-a", "weu-b"] if wanted == NEW else [])
        assert ("outside the stack" in render(report(result))) == bool(outside)

    def test_the_loss_limit_still_counts_the_generated_pools(self):
        *rest, pool = topology("a")
        pace = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
        sized = pool.set("spec.template.spec.infrastructureRef.name", "cp")
        live = *rest, sized.set("spec.rollout", pace)
        result = plan(None, version(NEW), *live, config={"nodeplan:maxCapacityLoss": 10})
        assert said(result) == ["capacity-loss"] and "14.3%" in errors(result)[0].detail

    @pytest.mark.parametrize("asked", [NEW, OLD], ids=["version", "another edit"])
    def test_the_spare_machine_of_a_stuck_rollout_changes_nothing(self, asked, priced):
        stale = {"phase": "Running", "conditions": [{"type": "UpToDate", "status": "False"}]}
        machines = [thing("Machine", n, spec={"version": OLD}, status=stale) for n in "abc"]
        machines.append(thing("Machine", "d", spec={"version": asked}))
        owners = [{"kind": "KubeadmControlPlane", "name": "weu"}]
        live = *kubeadm(asked), *(m.set("metadata.ownerReferences", owners) for m in machines)
        (pool,) = plan(version(asked), version(asked), *live, config=priced).pools
        assert pool.impact == "none"
        assert pool.before.monthly_cost == pool.after.monthly_cost == 4 * 146
