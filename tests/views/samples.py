"""Hand-built plans that between them use every part of the model."""

from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import (
    DELETED_OUTSIDE,
    FieldChange,
    ObjectChange,
    Plan,
    PoolPlan,
    Retiring,
    Servers,
    Totals,
)
from nodeplan.model.values import astuple

AKS = "AzureASOManagedMachinePool"


def about(pool):
    """As a diagnostic names it."""
    return f"{pool.kind}/{pool.label}"


def field(path, before, after, **marks):
    return FieldChange(path=path, before=before, after=after, **marks)


def change(action, kind, name, *fields, pool=None, namespace="fleet", **rest):
    return ObjectChange(
        **{"api_version": "example.com/v1", **rest},
        kind=kind,
        namespace=namespace,
        name=name,
        action=action,
        fields=fields,
        pool=pool and about(pool),
    )


def pool(kind, name, impact, counts, size=(4.0, 16.0), namespace="fleet", **rest):
    each = size and dict(zip(("vcpus", "memory_gib", "gpus"), size, strict=False))
    before, lowest, after = (Capacity.of(count, each) for count in counts)
    return PoolPlan(
        kind=kind,
        namespace=namespace,
        name=name,
        impact=impact,
        before=before,
        lowest=lowest,
        after=after,
        **rest,
    )


def plan(pools=(), changes=(), stack="prod", **rest):
    def total(moment):
        parts = [astuple(getattr(pool, moment)) for pool in pools]
        return Capacity(*(sum(filter(None, column)) for column in zip(*parts, strict=True)))

    unknown = sum(pool.after.vcpus is None for pool in pools)
    moments = [total(moment) if pools else NOTHING for moment in ("before", "lowest", "after")]
    totals = Totals(
        **dict(zip(("before", "lowest", "after"), moments, strict=True)),
        unknown_pools=unknown,
        unknown_memory_pools=unknown,
    )
    return Plan(
        project="fleet",
        stack=stack,
        pools=tuple(pools),
        changes=tuple(changes),
        capacity=totals,
        **rest,
    )


def problem(severity, summary, detail, **rest):
    code = summary.lower().replace(" ", "-")
    return Diagnostic(severity=severity, code=code, summary=summary, detail=detail, **rest)


licensed = pool(
    "ComputeNodeGroup",
    "licensed",
    "recreate",
    (2, 0, 3),
    (80, 640),
    headline="DESTROYS 2 hosts, then creates 3",
    nodes_replaced=2,
    needs_consent=True,
)
web = pool(
    "MachineDeployment",
    "web",
    "roll",
    (6, 5, 6),
    headline="rolls 6 machines, 1 at a time",
    nodes_replaced=6,
)
storage = pool(
    "ServerClass",
    "storage",
    "grow",
    (3, 2, 4),
    (32, 128),
    namespace=None,
    headline="+2 servers, -1 (srv-014 is in use)",
    servers=Servers(
        members=("srv-001", "srv-002", "srv-020", "srv-021"),
        allocatable=("srv-020",),
        enter=("srv-020", "srv-021"),
        leave=("srv-014",),
    ),
)
steady = pool(AKS, "system", "none", (3, 3, 3))

REVIEW = plan(
    [steady, storage, web, licensed],
    [
        change(
            "update",
            "ServerClass",
            "storage",
            field('spec.selector.matchLabels["example.com/role"]', "disk", "storage"),
            namespace=None,
            pool=storage,
        ),
        change(
            "update",
            "MachineDeployment",
            "web",
            field("spec.template.spec.class.name", "large", "xlarge"),
            field("spec.minReadySeconds", 5, 30.0, drifted=True, managers=("kubectl-edit",)),
            pool=web,
        ),
        change(
            "replace",
            "ComputeNodeGroup",
            "licensed",
            field("spec.size", 2, 3, forces_replacement=True),
            pool=licensed,
        ),
    ],
    diagnostics=(
        problem(
            "warning",
            "Hosts must be empty",
            "VMs on these hosts must be moved first.",
            fix="To keep the hosts, abandon the group, resize it with gcloud and acquire it again.",
            object=about(licensed),
            file="stacks/prod.py",
            line=14,
        ),
        problem(
            "warning",
            "Pool is failing",
            "The controller says: quota exceeded.",
            fix="Raise the quota, then run `nodeplan status`.",
            object=about(steady),
            file="stacks/prod.py",
            line=7,
        ),
    ),
    missing_consent=("fleet/licensed",),
)

batch = pool(
    AKS,
    "batch",
    "rotate",
    (4, 4, 4),
    (24, 220, 1),
    headline="rotates 4 nodes to batch-7c1e2",
    nodes_replaced=4,
    autoscale={"min": 2, "max": 20},
)
sole = pool(
    "ComputeNodeGroup",
    "sole",
    "none",
    (2, 2, 2),
    retiring=(Retiring(name="sole-41d09", nodes=2, steps=("Move its VMs.", "Give consent.")),),
)
mixed = pool("MachineDeployment", "db", "new-only", (2, 2, 2), headline="only new machines change")
fresh = pool("MachineDeployment", "edge", "grow", (0, 0, 2), None, headline="creates 2 machines")

MIXED = plan(
    [batch, sole, mixed, fresh],
    [
        change("delete", "MachinePool", "batch-0b9f4", pool=batch),
        change("delete", AKS, "batch-0b9f4", pool=batch),
        change("create", "MachinePool", "batch-7c1e2", pool=batch),
        change(
            "create",
            AKS,
            "batch-7c1e2",
            field(
                "spec.resources[0].spec.vmSize",
                "Standard_NC24ads_A100_v4",
                "Standard_NC24s_v3",
                forces_replacement=True,
            ),
            pool=batch,
        ),
        change(
            "create",
            "MachineDeployment",
            "edge",
            field("metadata.labels.tier", None, "edge"),
            field("spec.template.spec.class.kind", None, "MachineClass"),
            field("spec.template.spec.class.name", None, None, unknown=True),
            field("spec.replicas", None, 2),
            field("spec.strategy.type", None, "RollingUpdate"),
            pool=fresh,
        ),
        change(
            "update",
            "MachineClass",
            "db",
            field("providerSpec.tags.rack", 7, "7"),
            field("providerSpec.motd", "one\ntwo\nthree\n", "one\n2\nthree\n"),
            field("providerSpec.token", "[secret]", "[secret]", sensitive=True),
            field("providerSpec.zones", ["a", "b"], None),
        ),
        change("delete", "ComputeNodeTemplate", "n1"),
        change("adopt", "ComputeNodeTemplate", "n2"),
        change("forget", "MachineClass", "shared"),
        change("create", "random:index:RandomId", "suffix", namespace=None, api_version=None),
    ],
    stack="staging",
    partial=True,
)

EMPTY = plan([steady], stack="dev")

FAILED = plan(
    stack="edge",
    diagnostics=(
        problem("warning", "Not checked", "Secrets in fleet cannot be listed."),
        problem(
            "error",
            "Version downgrade",
            "The pool runs v1.33.2, and AKS cannot take it back to v1.32.0.",
            fix="Restore version='v1.33.2'.",
            object=f"{AKS}/fleet/batch",
            field="spec.version",
            file="stacks/edge.py",
            line=9,
        ),
    ),
)

DRIFT = plan(
    changes=[
        change(
            "update",
            "MachineDeployment",
            "web",
            field("spec.replicas", 9, 6, drifted=True, managers=("kubectl-scale",)),
        ),
        change("create", "MachineClass", "large", cause=DELETED_OUTSIDE),
    ]
)

PLANS = {"review": REVIEW, "mixed": MIXED, "empty": EMPTY, "failed": FAILED, "drift": DRIFT}


def saying(text):
    """A plan with `text` everywhere that a manifest or a controller can put some."""
    holder = pool(
        text,
        text,
        "recreate",
        (1, 0, 1),
        headline=text,
        needs_consent=True,
        servers=Servers(members=(text,), allocatable=(), enter=(text,), leave=(text,)),
        retiring=(Retiring(name=text, nodes=None, steps=(text,)),),
    )
    fields = field(text, text, {text: text}, managers=(text,)), field("a", "b\nc", f"b\n{text}")
    words = {"code": text, "summary": text, "detail": text, "fix": text, "field": text}
    return plan(
        [holder],
        [
            change("replace", text, text, *fields, pool=holder, reason=text),
            change("create", text, text, field(text, None, text), namespace=None, reason=text),
        ],
        stack=text,
        missing_consent=(text,),
        diagnostics=(
            Diagnostic(severity="warning", object=about(holder), **words),
            Diagnostic(severity="error", object=text, file=text, line=1, **words),
        ),
    )
