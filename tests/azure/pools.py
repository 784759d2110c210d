"""AKS pools, declared and live, with no cluster."""

from nodeplan.azure.kinds import KINDS
from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options, PlanInputs, Recorded, Settings, Snapshot
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.stack import join_drafts

(KIND,) = KINDS
SPEC = "spec.resources[0].spec"
MACHINE = "spec.template.spec"
PAUSED = "cluster.x-k8s.io/paused"
SCALER = "cluster.x-k8s.io/replicas-managed-by"
POLICY = "serviceoperator.azure.com/reconcile-policy"
SUBNET = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v/subnets/a"
AUTO = {"min": 2, "max": 9}
IDENTITY = {
    "apiVersion": "managedidentity.azure.com/v1api20230131",
    "kind": "UserAssignedIdentity",
    "metadata": {"name": "nodes"},
}


def pool(name="batch", **args):
    defaults = {
        "namespace": "fleet",
        "cluster": "weu",
        "version": "v1.33.2",
        "vm_size": "Standard_D8s_v5",
        "size": 4,
    }
    return Declaration(kind=KIND, name=name, args=defaults | args)


def unit(declaration):
    return declaration.build({}).unit


def edited(manifest, edits):
    for path, value in (edits or {}).items():
        manifest = manifest.set(path, value)
    return manifest


def written(spec=None, *, infra=None, machine_pool=None, **args):
    """A pool as a file would hold it, with edits that no argument could make."""
    declaration = pool(**args)
    first, second = unit(declaration).objects
    in_spec = {f"{SPEC}.{path}": value for path, value in (spec or {}).items()}
    manifests = (edited(first, in_spec | (infra or {})), edited(second, machine_pool))
    return replace(declaration, args={}, manifests=manifests)


def problems(*declarations, others=()):
    return check_offline(declarations, others)[1]


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


def cluster(**spec):
    reference = {"kind": "AzureASOManagedControlPlane", "name": "weu"}
    spec = {"controlPlaneRef": reference, **spec}
    return Manifest.new("cluster.x-k8s.io/v1beta2", "Cluster", "fleet", "weu", spec=spec)


def control_plane(version="v1.33.2", *, name="weu", status=None, **settings):
    managed = {
        "apiVersion": "containerservice.azure.com/v1api20240901",
        "kind": "ManagedCluster",
        "metadata": {"name": name},
        "spec": settings,
    }
    return Manifest.new(
        "infrastructure.cluster.x-k8s.io/v1beta1",
        "AzureASOManagedControlPlane",
        "fleet",
        "weu",
        spec={"version": version, "resources": [managed]},
        status=status,
    )


def agent_pool(declaration, **status):
    """The object that the controller makes of a pool, once Azure is done with it."""
    infra, machine_pool = unit(declaration).objects
    count, version = machine_pool.get("spec.replicas"), machine_pool.get(f"{MACHINE}.version")[1:]
    ready = {"type": "Ready", "status": "True", "observedGeneration": 2}
    reported = {"id": "an-id", "count": count, "currentOrchestratorVersion": version}
    edits = {
        "metadata.namespace": "fleet",
        "metadata.generation": 2,
        "spec.count": count,
        "spec.orchestratorVersion": version,
        "status": {**reported, "conditions": [ready], **status},
    }
    return edited(Manifest(infra.get("spec.resources[0]")), edits)


def inputs(recorded, objects, stack="test", **options):
    settings = Settings(project="project", stack=stack, options=Options(**options))
    entries = {key: Recorded(str(key), manifest, None) for key, manifest in recorded.items()}
    return PlanInputs(entries, Snapshot(uid="test", description="", objects=objects), settings)


def sent(draft):
    return {
        write.manifest.key: write.manifest
        for write_set in draft.write_sets
        for write in write_set.writes
    }


def draft(before, after, live=(), *, by_hand=None, listed=(), **options):
    """`by_hand` holds, for a kind, edits that others made to its applied objects."""
    first = plan_cluster([each.build({}) for each in before], inputs({}, Objects()))
    # A pool cannot be created paused, but it can have been paused since.
    assert {each.code for each in first.diagnostics if each.severity == "error"} <= {"aks-paused"}
    applied = sent(first)
    changed = (edited(m, (by_hand or {}).get(m.key.kind)) for m in applied.values())
    now = inputs(applied, Objects([*changed, *live], listed=listed), **options)
    return plan_cluster([each.build({}) for each in after], now), now.settings


def plan(*declarations, **surroundings):
    result, settings = draft(*declarations, **surroundings)
    return join_drafts([result], settings)


def update(before=None, after=None, live=(), **surroundings):
    """The plan for one pool; `after` holds the arguments that change."""
    before = before or {}
    return plan([pool(**before)], [pool(**before | (after or {}))], live, **surroundings)
