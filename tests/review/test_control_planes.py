"""A review of control planes, topologies and ClusterClasses."""

import pytest

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.plan import prices
from tests.review.fleet import (
    AUTOSCALED,
    CAPI,
    KEEPSAKE,
    boot,
    changed,
    codes,
    deployment,
    made,
    pool,
    rendered,
    reviewed,
    template,
    text_of,
)

OLD, NEW = "v1.33.2", "v1.34.1"
BOOT = "spec.kubeadmConfigSpec"
INFRASTRUCTURE = f"infrastructure.{CAPI}"
PLANES = f"controlplane.{CAPI}/v1beta2"
WORKERS = "spec.topology.workers.machineDeployments"

MACHINES = {"apiGroup": INFRASTRUCTURE, "kind": "AWSMachineTemplate", "name": "web-1"}
KUBEADM = made(
    PLANES,
    "KubeadmControlPlane",
    "prod",
    spec={
        "version": OLD,
        "replicas": 3,
        "machineTemplate": {"spec": {"infrastructureRef": MACHINES}},
        "kubeadmConfigSpec": {"preKubeadmCommands": ["echo one"]},
    },
)


def headlines(plan):
    return {each.name: each.headline for each in plan.pools if each.impact != "none"}


def edit(body, path, value, *others, **request):
    return reviewed([body, *others], [changed(body, path, value), *others], **request)


class TestKubeadm:
    @pytest.mark.parametrize(
        ("path", "value", "headline"),
        [
            ("spec.version", NEW, "rolls 3 machines, 1 at a time"),
            ("spec.version", "1.33.2", ""),
            (
                "spec.machineTemplate.spec.infrastructureRef.name",
                "b",
                "rolls 3 machines, 1 at a time",
            ),
            (f"{BOOT}.preKubeadmCommands", ["echo two"], "rolls 3 machines, 1 at a time"),
            (f"{BOOT}.files", [], ""),
            (
                f"{BOOT}.joinConfiguration.nodeRegistration.taints",
                [],
                "rolls 3 machines, 1 at a time",
            ),
            (f"{BOOT}.clusterConfiguration.dns.imageTag", "v1.12.0", ""),
            (f"{BOOT}.initConfiguration.skipPhases", ["a"], "may replace 1 machine, 1 at a time"),
            ("spec.machineTemplate.metadata.labels.team", "a", ""),
            ("spec.rollout.after", "2020-01-01T00:00:00Z", "rolls 3 machines, 1 at a time"),
            ("spec.rollout.after", "2999-01-01T00:00:00Z", "replaces none yet"),
            ("spec.rollout.before.certificatesExpiryDays", 21, "may replace 3 machines"),
            ("spec.replicas", 5, "adds 2 machines"),
        ],
    )
    def test_what_rolls(self, path, value, headline):
        plan = edit(KUBEADM, path, value, template())
        said = pool(plan, "prod").headline
        assert not codes(plan) and said.startswith(headline) and bool(said) == bool(headline)

    @pytest.mark.parametrize(
        ("path", "value", "code", "impact"),
        [
            ("spec.replicas", 4, "control-plane-count", "none"),
            ("spec.replicas", None, "replicas-dropped", "shrink"),
            ("spec.version", "v1.35.0", "control-plane-skips-minor", "none"),
            ("spec.version", "v1.32.0", "control-plane-downgrade", "roll"),
            (
                f"{BOOT}.clusterConfiguration.certificatesDir",
                "/a",
                "control-plane-immutable",
                "none",
            ),
        ],
    )
    def test_what_is_said(self, path, value, code, impact):
        plan = edit(KUBEADM, path, value, template())
        assert (codes(plan), pool(plan, "prod").impact) == ({code}, impact)

    def test_external_etcd_may_be_even_and_outlives_it(self):
        plane = changed(KUBEADM, f"{BOOT}.clusterConfiguration.etcd.external", {"endpoints": ["a"]})
        assert not codes(edit(plane, "spec.replicas", 4))
        assert "etcd" not in text_of(reviewed([plane, KEEPSAKE], [KEEPSAKE]))

    def test_deleting_it_or_its_cluster_takes_etcd(self):
        named = {"apiGroup": PLANES.partition("/")[0], "kind": KUBEADM["kind"], "name": "prod"}
        cluster = made(f"{CAPI}/v1beta2", "Cluster", "prod", spec={"controlPlaneRef": named})
        for left in (cluster, KUBEADM):
            plan = reviewed([cluster, KUBEADM], [left], fail_on="destroy")
            assert headlines(plan) == {"prod": "DESTROYS 3 machines; DESTROYS etcd"} and plan.failed

    def test_force_turns_a_refusal_into_its_end(self):
        plan = edit(KUBEADM, "spec.replicas", 4, applier="flux", force=True)
        assert pool(plan, "prod").impact == "recreate" and "cluster-deleted" in codes(plan)

    def test_workers_in_the_same_change_do_not_wait(self):
        old = [KUBEADM, template(), boot(), deployment()]
        new = [changed(KUBEADM, "spec.version", NEW), template(), boot(), deployment(version=NEW)]
        assert "upgrade-not-sequenced" in codes(reviewed(old, new))

    def test_the_cluster_shows_an_upgrade_that_is_under_way(self):
        live = [KUBEADM | {"status": {"version": "v1.32.9"}}]
        assert "upgrade-under-way" in codes(edit(KUBEADM, "spec.version", NEW, live=live))

    def test_a_command_stays_secret(self):
        plan = edit(KUBEADM, f"{BOOT}.preKubeadmCommands", ["login hunter2"])
        assert "hunter2" not in text_of(plan) and "preKubeadmCommands" in text_of(plan)


class TestAks:
    MANAGED = {"kind": "ManagedCluster", "metadata": {"name": "prod"}, "spec": {"dnsPrefix": "a"}}  # noqa: RUF012
    PLANE = made(
        f"{INFRASTRUCTURE}/v1beta1",
        "AzureASOManagedControlPlane",
        "prod",
        spec={"version": OLD, "resources": [MANAGED, {"kind": "Vault", "metadata": {"name": "v"}}]},
    )

    def edit(self, path, value, plane=PLANE):
        args = {"cluster": "prod", "version": OLD, "vm_size": "Standard_D4s_v5", "size": 3}
        pools = rendered(lambda: AzureASOManagedMachinePool("web", namespace="fleet", **args))
        return edit(plane, path, value, *pools)

    def test_a_version_raises_the_control_plane_alone(self):
        plan = self.edit("spec.version", NEW)
        assert headlines(plan) == {"prod": "its provider upgrades the control plane"}
        assert not codes(plan)
        assert codes(self.edit("spec.version", "v1.35.0")) == {"control-plane-skips-minor"}

    @pytest.mark.parametrize(
        ("path", "value"), [("", None), (".metadata.name", "other"), (".spec.azureName", "other")]
    )
    def test_a_managed_cluster_that_leaves_takes_every_pool(self, path, value):
        plan = self.edit(f"spec.resources[0]{path}", value)
        assert {each.name: each.impact for each in plan.pools} == {
            "prod": "destroy",
            "web": "destroy",
        }
        assert "cluster-deleted" in codes(plan)

    def test_a_detached_one_does_not(self):
        policy = (
            'spec.resources[0].metadata.annotations["serviceoperator.azure.com/reconcile-policy"]'
        )
        plane = changed(self.PLANE, policy, "detach-on-delete")
        assert not headlines(self.edit("spec.resources[0]", None, plane))

    def test_other_edits_are_named(self):
        assert codes(self.edit("spec.resources[1]", None)) == {"aks-resource-deleted"}
        assert codes(self.edit("spec.resources[0].spec.networkProfile.a", "b")) == {"not-judged"}
        assert not codes(self.edit("spec.resources[0].spec.tags.team", "a"))


def refer(body):
    return {
        "templateRef": {k: body[k] for k in ("apiVersion", "kind")}
        | {"name": body["metadata"]["name"]}
    }


PLANE_TEMPLATE = made(
    PLANES,
    "KubeadmControlPlaneTemplate",
    "cp",
    spec={"template": {"spec": {"kubeadmConfigSpec": {"format": "cloud-config"}}}},
)
TEMPLATES = [PLANE_TEMPLATE, template("cp"), template(), boot()]


def patch(template_kind, path, value_from, **more):
    selector = {
        "kind": template_kind,
        "matchResources": {"machineDeploymentClass": {"names": ["w*"]}},
    }
    operation = {"op": "add", "path": f"/spec/template/spec/{path}", "valueFrom": value_from}
    return {"definitions": [{"selector": selector, "jsonPatches": [operation]}], **more}


CLASS = made(
    f"{CAPI}/v1beta2",
    "ClusterClass",
    "aws",
    spec={
        "controlPlane": refer(PLANE_TEMPLATE) | {"machineInfrastructure": refer(template("cp"))},
        "workers": {
            "machineDeployments": [
                {"class": "worker", "bootstrap": refer(boot()), "infrastructure": refer(template())}
            ]
        },
        "variables": [{"name": "size", "schema": {"openAPIV3Schema": {"default": "m5.large"}}}],
        "patches": [
            patch("AWSMachineTemplate", "instanceType", {"variable": "size"}),
            patch("KubeadmConfigTemplate", "ntp", {"template": "servers: [{{ .clock }}]"}),
        ],
    },
)


def cluster(name="prod"):
    workers = [{"name": n, "class": "worker", "replicas": size} for n, size in (("a", 4), ("b", 2))]
    topology = {"classRef": {"name": "aws"}, "version": OLD, "controlPlane": {"replicas": 3}}
    topology["workers"] = {"machineDeployments": workers}
    return made(f"{CAPI}/v1beta2", "Cluster", name, spec={"topology": topology})


def verbs(plan):
    return {name: said.split(" machine")[0] for name, said in headlines(plan).items()}


class TestATopology:
    @pytest.mark.parametrize(
        ("path", "value", "expected"),
        [
            (
                "spec.topology.version",
                NEW,
                {"prod": "its control plane rolls 3", "prod-a": "rolls 4", "prod-b": "rolls 2"},
            ),
            ("spec.topology.controlPlane.replicas", 5, {"prod": "its control plane adds 2"}),
            (f"{WORKERS}[0].replicas", None, {"prod-a": "removes 3"}),
            (f"{WORKERS}[1]", None, {"prod-b": "DESTROYS 2"}),
            (f"{WORKERS}[1].name", "c", {"prod-b": "DESTROYS 2", "prod-c": "creates 2"}),
            (f"{WORKERS}[1].failureDomain", "z", {"prod-b": "rolls 2"}),
            (f"{WORKERS}[1].metadata.labels.team", "a", {}),
            (f"{WORKERS}[1].novelty", 1, {"prod-b": "may roll 2"}),
            (
                f"{WORKERS}[1].variables.overrides",
                [{"name": "size", "value": "m5.xlarge"}],
                {"prod-b": "rolls 2"},
            ),
            ("spec.topology.variables", [{"name": "size", "value": "m5.large"}], {}),
            ("spec.topology.variables", [{"name": "unused", "value": 1}], {}),
            (
                "spec.topology.variables",
                [{"name": "clock", "value": "a"}],
                {"prod-a": "may roll 4", "prod-b": "may roll 2"},
            ),
        ],
    )
    def test_each_part_is_a_pool(self, path, value, expected):
        plan = edit(cluster(), path, value, CLASS, *TEMPLATES)
        assert verbs(plan) == expected and not plan.failed and "not-judged" not in codes(plan)

    def test_a_plain_patch_gives_the_size(self):
        size = [{"name": "size", "value": "m5.xlarge"}]
        found = pool(edit(cluster(), "spec.topology.variables", size, CLASS, *TEMPLATES), "prod-a")
        assert (found.before.vcpus, found.after.vcpus) == (8, 16)

    def test_an_upgrade_takes_one_pool_at_a_time(self):
        gap = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
        found = changed(CLASS, "spec.workers.machineDeployments[0].rollout.strategy", gap)
        plan = edit(cluster(), "spec.topology.version", NEW, found, *TEMPLATES)
        assert plan.capacity.lowest.nodes == 8 and not codes(plan)

    def test_with_no_class_at_hand_any_variable_may_roll_everything(self):
        plan = edit(cluster(), "spec.topology.variables", [{"name": "unused", "value": 1}])
        assert len(verbs(plan)) == 3 and all("may roll" in each for each in verbs(plan).values())

    def test_an_autoscaled_worker_keeps_its_count(self):
        before = changed(cluster(), f"{WORKERS}[0].metadata.annotations", AUTOSCALED)
        plan = edit(before, f"{WORKERS}[0].replicas", None, CLASS, *TEMPLATES)
        assert not headlines(plan) and not codes(plan)

    def test_only_a_class_that_chains_may_skip_a_minor(self):
        chained = changed(CLASS, "spec.kubernetesVersions", [OLD, NEW, "v1.35.0"])
        for found, fails in ((CLASS, True), (chained, False)):
            plan = edit(cluster(), "spec.topology.version", "v1.35.0", found, *TEMPLATES)
            assert plan.failed == fails and "control-plane-skips-minor" in codes(plan)

    def test_it_cannot_be_taken_off_and_goes_with_its_cluster(self):
        assert codes(edit(cluster(), "spec.topology", None)) == {"topology-immutable"}
        plan = reviewed([cluster(), KEEPSAKE], [KEEPSAKE])
        assert [each.impact for each in plan.pools] == ["destroy"] * 3

    def test_another_field_of_the_cluster_is_not_judged(self):
        assert codes(edit(cluster(), "spec.clusterNetwork.serviceDomain", "a")) == {"not-judged"}


class TestAClass:
    FLEET = (cluster(), cluster("test"))

    def test_a_new_template_reaches_every_cluster(self):
        path, huge = "spec.controlPlane.machineInfrastructure", template("cp-2", "m5.4xlarge")
        new = [changed(CLASS, path, refer(huge)), *self.FLEET, *TEMPLATES, huge]
        plan = reviewed([CLASS, *self.FLEET, *TEMPLATES], new)
        assert verbs(plan) == dict.fromkeys(("prod", "test"), "its control plane rolls 3")
        assert "class-reaches-clusters" in codes(plan)

    def test_a_template_under_a_go_template_may_roll(self):
        new = [CLASS, *self.FLEET, *TEMPLATES[:-1], boot(command="echo two")]
        plan = reviewed([CLASS, *self.FLEET, *TEMPLATES], new)
        assert sorted(verbs(plan).values()) == ["may roll 2"] * 2 + ["may roll 4"] * 2

    def test_an_extension_may_use_any_variable(self):
        found = changed(CLASS, "spec.patches[2]", {"external": {"generatePatchesExtension": "a"}})
        plan = edit(
            cluster(), "spec.topology.variables", [{"name": "x", "value": 1}], found, *TEMPLATES
        )
        assert len(verbs(plan)) == 3

    def test_it_is_not_judged_where_none_of_its_clusters_is_seen(self):
        path = "spec.variables[0].schema.openAPIV3Schema.default"
        assert codes(edit(CLASS, path, "m5.xlarge", *TEMPLATES)) == {"not-judged"}
        plan = edit(CLASS, path, "m5.xlarge", *TEMPLATES, live=[CLASS, cluster(), *TEMPLATES])
        assert verbs(plan) == {"prod-a": "rolls 4", "prod-b": "rolls 2"}


class TestWhatMustNotBeMissed:
    @pytest.mark.parametrize("owner", ["entry", "class"])
    def test_the_end_of_on_delete_may_roll_what_it_held(self, owner):
        strategy, held = "rollout.strategy", {"type": "OnDelete"}
        if owner == "entry":
            old = [changed(cluster(), f"{WORKERS}[0].{strategy}", held), CLASS]
        else:
            old = [
                changed(CLASS, f"spec.workers.machineDeployments[0].{strategy}", held),
                cluster(),
            ]
        new = [cluster(), CLASS]
        assert verbs(reviewed([*old, *TEMPLATES], [*new, *TEMPLATES]))["prod-a"] == "may roll 4"
        assert not verbs(reviewed([*new, *TEMPLATES], [*old, *TEMPLATES]))

    def test_a_cluster_that_cannot_be_read_hides_no_other(self):
        broken = changed(cluster("a"), f"{WORKERS}[0].replicas", "four")
        old, new = [cluster("a"), cluster()], [broken, changed(cluster(), f"{WORKERS}[1]", None)]
        plan = reviewed([*old, CLASS, *TEMPLATES], [*new, CLASS, *TEMPLATES])
        assert verbs(plan) == {"prod-b": "DESTROYS 2"} and "not-judged" in codes(plan)

    def test_a_control_plane_that_cannot_be_read_hides_no_other(self):
        other = changed(KUBEADM, "metadata.name", "a")
        new = [changed(other, "spec.replicas", "three"), changed(KUBEADM, "spec.version", NEW)]
        plan = reviewed([other, KUBEADM], new)
        assert verbs(plan) == {"prod": "rolls 3"} and "not-judged" in codes(plan)

    @pytest.mark.parametrize(
        ("path", "variable"), [("instanceType", "sizes[first]"), ("instanceType/-", "size")]
    )
    def test_a_faulty_patch_is_not_judged(self, path, variable):
        faulty = patch("AWSMachineTemplate", path, {"variable": variable})
        found = changed(CLASS, "spec.patches[2]", faulty)
        plan = edit(cluster(), f"{WORKERS}[0].replicas", 5, found, *TEMPLATES)
        assert "not-judged" in codes(plan)


def member(name, owner, version, *, up=True):
    reported = {"phase": "Running" if up else "Pending"} | (
        {"nodeRef": {"name": name}} if up else {}
    )
    found = made(f"{CAPI}/v1beta2", "Machine", name, spec={"version": version}, status=reported)
    owners = [{"kind": owner["kind"], "name": owner["metadata"]["name"]}]
    return changed(found, "metadata.ownerReferences", owners)


class TestWithTheCluster:
    STUCK = changed(KUBEADM, "spec.version", NEW)

    def revert(self, new):
        machines = [member(name, KUBEADM, OLD) for name in "abc"]
        live = [self.STUCK | {"status": {"version": OLD}}, member("d", KUBEADM, NEW, up=False)]
        plan = reviewed([self.STUCK, template()], [new, template()], [*live, *machines, template()])
        return pool(plan, "prod")

    @pytest.mark.parametrize("spelt", [OLD, OLD[1:]])
    def test_a_revert_spares_the_machines_that_run(self, spelt):
        found = self.revert(changed(KUBEADM, "spec.version", spelt))
        assert found.headline == "rolls 1 machine, 1 at a time" and found.lowest.nodes == 3

    @pytest.mark.parametrize(
        ("path", "value", "verb"),
        [
            (f"{BOOT}.preKubeadmCommands", ["echo two"], "may roll"),
            ("spec.machineTemplate.spec.infrastructureRef.name", "b", "may roll"),
            ("spec.rollout.after", "2020-01-01T00:00:00Z", "rolls"),
        ],
    )
    def test_it_spares_none_that_another_edit_may_replace(self, path, value, verb):
        assert self.revert(changed(KUBEADM, path, value)).headline.startswith(f"{verb} 3 machines")

    def generated(self, version):
        labels = {f"topology.{CAPI}/{k}": v for k, v in (("deployment-name", "a"), ("owned", ""))}
        found = changed(deployment(replicas=4, version=version), "metadata.labels", labels)
        return [cluster(), changed(found, "spec.clusterName", "prod"), template(), boot()]

    def test_a_worker_that_has_the_version_already_does_not_roll(self):
        plan = edit(cluster(), "spec.topology.version", NEW, live=self.generated(NEW))
        assert "prod-a" not in verbs(plan) and verbs(plan)["prod-b"] == "rolls 2"

    @pytest.mark.parametrize("is_live", [True, False])
    @pytest.mark.parametrize(("path", "value", "after"), [(".replicas", 1, 73), ("", None, 0)])
    def test_a_worker_has_a_cost_before(self, is_live, path, value, after):
        files, live = ((), self.generated(OLD)) if is_live else ((CLASS, *TEMPLATES), None)
        listed = prices.parse(b"type,hourly\nm5.large,0.1\n", "prices.csv")
        plan = edit(cluster(), f"{WORKERS}[0]{path}", value, *files, live=live, prices=listed)
        found = pool(plan, "prod-a")
        assert (found.before.monthly_cost, found.after.monthly_cost) == (292, after)
