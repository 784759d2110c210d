"""Node groups and templates, declared and as Config Connector leaves them."""

from nodeplan import gcp
from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.gcp.kinds import KINDS
from nodeplan.model.manifest import Manifest
from nodeplan.testing import plan_between

TEMPLATE, GROUP = KINDS
CNRM = "cnrm.cloud.google.com"
MIGRATE = "MIGRATE_WITHIN_NODE_GROUP"
READY = {"type": "Ready", "status": "True", "reason": "UpToDate"}


def template(name="n2", **args):
    defaults = {"namespace": "fleet", "region": "us-central1", "node_type": "n2-node-80-640"}
    return Declaration(kind=TEMPLATE, name=name, args=defaults | args)


def group(name="licensed", **args):
    defaults = {"namespace": "fleet", "zone": "us-central1-a", "template": "n2", "size": 2}
    return Declaration(kind=GROUP, name=name, args=defaults | args)


def built(declaration):
    return declaration.build({}).unit.primary


def verdict(*declarations):
    """Each diagnostic's severity, code and field."""
    return [f"{d.severity} {d.code} {d.field}" for d in check_offline(declarations)[1]]


def annotated(name, value):
    return {"annotations": {f"{CNRM}/{name}": value}}


def shared_with(*projects, share_type="SPECIFIC_PROJECTS"):
    entries = [{"id_ref": {"external": p}, "project_id_ref": {"external": p}} for p in projects]
    return {"share_settings": {"share_type": share_type, "project_map": entries}}


def reconciled(declaration, *, merge=False, count=2):
    """The object after admission's defaults and the controller's write-backs."""
    live = built(declaration)
    defaults = {
        f"{CNRM}/project-id": "fleet",
        f"{CNRM}/state-into-spec": "merge" if merge else "absent",
        f"{CNRM}/management-conflict-prevention-policy": "none",
    }
    written = {"resourceID": live.key.name}
    if merge and declaration.kind == GROUP:
        written |= {
            "size": count,
            "maintenancePolicy": "DEFAULT",
            "autoscalingPolicy": {"mode": "OFF"},
            "shareSettings": {"shareType": "LOCAL"},
        }
    elif merge:
        binding = {"type": "RESTART_NODE_ON_ANY_SERVER"}
        written |= {"cpuOvercommitType": "NONE", "serverBinding": binding}
    status = {"observedGeneration": 2, "conditions": [READY], "selfLink": f"link/{live.key.name}"}
    return (
        live.annotated(defaults | (live.get("metadata.annotations") or {}))
        .set("spec", written | live.get("spec"))
        .set("metadata.generation", 2)
        .set("metadata.finalizers", [f"{CNRM}/finalizer"])
        .set("status", status)
    )


def failing(declaration, reason, message, observed=1):
    """An object that has never been ready."""
    condition = {"type": "Ready", "status": "False", "reason": reason, "message": message}
    status = {"observedGeneration": observed, "conditions": [condition]}
    return built(declaration).set("metadata.generation", 1).set("status", status)


def user(kind, spec, name="db"):
    service = "container" if kind.startswith("Container") else "compute"
    return Manifest.new(f"{service}.{CNRM}/v1beta1", kind, "fleet", name, spec=spec)


def plan(before, after, live=(), **options):
    def program(declarations):
        return lambda: [getattr(gcp, d.kind.name)(d.name, **d.args) for d in declarations]

    return plan_between(program(before), program(after), live=[m.body for m in live], **options)


def update(before, after, *others, **options):
    """The plan that takes a running group from some arguments to others."""
    old = [template(), group(**before)]
    return plan(old, [template(), group(**after)], [*map(reconciled, old), *others], **options)


def said(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def actions(result):
    return [(change.action, change.name) for change in result.changes]


def figures(pool, measure="nodes"):
    return tuple(getattr(moment, measure) for moment in (pool.before, pool.lowest, pool.after))
