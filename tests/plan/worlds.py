"""A cluster to which a program has been applied, for tests that need more than `plan_between`."""

from nodeplan import capi_legacy, gardener, gcp
from nodeplan.kinds.registry import index_apis
from nodeplan.model.objects import Objects
from nodeplan.plan.gate import Gate
from nodeplan.plan.inputs import Options, PlanInputs, Recorded, Snapshot
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.stack import join_drafts
from nodeplan.testing.programs import evaluate


class World:
    def __init__(self, program, config=None):
        self.config, self.live, self.recorded = config, {}, {}
        for write in (
            write for write_set in self.draft(program)[2].write_sets for write in write_set.writes
        ):
            key = write.manifest.key
            self.live[key] = write.manifest.set("metadata.uid", f"uid of {key}")
            self.recorded[key] = Recorded(str(key), write.manifest, f"uid of {key}")

    def edit(self, kind, name, path, value):
        (key,) = (key for key in self.live if (key.kind, key.name) == (kind, name))
        self.live[key] = self.live[key].set(path, value)

    def inputs(self, settings):
        objects = Objects(self.live.values(), listed=index_apis() if self.recorded else ())
        snapshot = Snapshot(uid="test", description="the test cluster", objects=objects)
        return PlanInputs(dict(self.recorded), snapshot, settings)

    def draft(self, program, options=None):
        evaluation, settings = evaluate(program, self.config, "test", options or Options())
        built = [declaration.build({}) for declaration in evaluation.declarations]
        inputs = self.inputs(settings)
        return built, inputs, plan_cluster(built, inputs)

    def plan(self, program, options=None):
        _, inputs, draft = self.draft(program, options)
        return join_drafts([draft], inputs.settings)

    def at_the_gate(self, program, meanwhile):
        """Plans with consent, lets the world move, and gives what the gate says of each step."""
        built, then, draft = self.draft(program, Options(allow_destroy=True))
        plan = join_drafts([draft], then.settings)
        assert not plan.failed
        meanwhile()
        turns = {pool.address: pool.step for pool in plan.pools}
        gate = Gate(built, draft, then, self.inputs(then.settings), turns=turns)
        said = [
            each
            for write_set in draft.write_sets
            if write_set.sends
            for each in gate.judge(write_set).reasons
        ]
        said += (
            each
            for write_set in draft.deletions
            for each in gate.judge(write_set, deletes=True).reasons
        )
        return [each.code for each in said]

    def replan(self, built, settings):
        return join_drafts([plan_cluster(built, self.inputs(settings))], settings)


def classes():
    """What the pools of these tests refer to: `large`, `small`, `old` and `n2`."""
    for name, cpus in (("large", 8), ("small", 2)):
        gardener.MachineClass(
            name,
            namespace="fleet",
            provider="OpenStack",
            provider_spec={"spec": {"flavorName": name}},
            secret_ref={"name": "boot"},
            node_template={
                "capacity": {"cpu": cpus, "memory": "16Gi", "gpu": 0},
                "instance_type": name,
                "region": "north",
                "zone": "north-1",
            },
        )
    spec = {"apiVersion": "awsprovider/v1alpha1", "kind": "AWSMachineProviderSpec"}
    capi_legacy.MachineClass("old", namespace="fleet", provider_spec=spec, capacity={"cpu": 8})
    gcp.ComputeNodeTemplate(
        "n2", namespace="fleet", region="us-central1", node_type="n2-node-80-640"
    )
