"""Deployments as programs, and the objects that Cluster API keeps beside them."""

from nodeplan.capi import MachineDeployment, Template
from nodeplan.declare.declaration import Declaration
from nodeplan.model.manifest import Manifest, compact
from nodeplan.testing import declare, plan_between

NEW, OLD = "cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"
AWS = {"kind": "AWSMachineTemplate", "api_version": "infrastructure.cluster.x-k8s.io/v1beta2"}
KUBEADM = {"kind": "KubeadmConfigTemplate", "api_version": "bootstrap.cluster.x-k8s.io/v1beta2"}
USUAL = {"cluster": "weu", "version": "v1.33.2", "size": 4}


def workers(machine="m5.large", boot=None, **changes):
    def program():
        spec = {"instanceType": machine} if isinstance(machine, str) else machine
        templates = {
            "infrastructure": Template("work", **AWS, spec=spec),
            "bootstrap": Template("work", **KUBEADM, spec=boot or {"format": "cloud-config"}),
        }
        MachineDeployment("work", **USUAL | templates | changes)

    return program


def made(program, kind="MachineDeployment"):
    return Manifest(declare(program).find(kind))


def built(served=None, **changes):
    """A deployment whose templates are not declared."""
    named = {"infrastructure": AWS | {"name": "a"}, "bootstrap": KUBEADM | {"name": "a"}}
    args = USUAL | named | changes
    declaration = Declaration(kind=MachineDeployment.kind, name="work", args=args)
    return declaration.build(served or {}).unit


def thing(kind, name, api_version=NEW, **fields):
    return Manifest.new(api_version, kind, "default", name, **fields)


def machine_set(deployment, count, name="work-1", created="2020-01-01T00:00:00Z", available=None):
    """`deployment` is a program or a manifest."""
    deployment = made(deployment) if callable(deployment) else deployment
    spec = {"replicas": count, "template": deployment.get("spec.template")}
    counts = {"replicas": count, "availableReplicas": count if available is None else available}
    found = thing("MachineSet", name, deployment.api_version, spec=spec, status=counts)
    owner = {"kind": "MachineDeployment", "name": deployment.key.name}
    return found.set("metadata.ownerReferences", [owner]).set("metadata.creationTimestamp", created)


def machine(name, owner="work-1", phase="Running", **metadata):
    reported = {"phase": phase, "nodeRef": {"name": name} if phase == "Running" else None}
    found = thing("Machine", name, status=compact(reported))
    owners = [{"kind": "MachineSet", "name": owner}]
    return found.set("metadata", found.get("metadata") | {"ownerReferences": owners} | metadata)


def status(total, updated=None, available=None):
    return {
        "observedGeneration": 1,
        "replicas": total,
        "upToDateReplicas": total if updated is None else updated,
        "availableReplicas": total if available is None else available,
    }


def cluster(version="v1.33.2", template=None, running=None, **spec):
    group = "controlplane.cluster.x-k8s.io"
    reference = {"apiGroup": group, "kind": "KubeadmControlPlane", "name": "weu"}
    uses = template and {"spec": {"infrastructureRef": template}}
    plane = compact({"version": version, "machineTemplate": uses})
    return [
        thing("Cluster", "weu", spec={"controlPlaneRef": reference, **spec}),
        thing(
            "KubeadmControlPlane",
            "weu",
            f"{group}/v1beta2",
            spec=plane,
            status=running and {"version": running},
        ),
    ]


def plan(before, after, *live, **options):
    return plan_between(before, after, live=[each.body for each in live], **options)


def pool(result, name="work"):
    return next(p for p in result.pools if (p.kind, p.name) == ("MachineDeployment", name))


def actions(result):
    return sorted(f"{change.action} {change.kind}" for change in result.changes)


def said(result):
    return [diagnostic.code for diagnostic in result.diagnostics]
