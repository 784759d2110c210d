"""Manifests to review, and a review of them that needs no files."""

import yaml

from nodeplan.files.loading import Loader
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.plan.inputs import Snapshot
from nodeplan.report.contents import report
from nodeplan.report.page import Page
from nodeplan.report.text import write_document
from nodeplan.review import Pair, Request, review, settle

CAPI = "cluster.x-k8s.io"
KEEPSAKE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "keepsake"}}
AUTOSCALED = {
    f"{CAPI}/cluster-api-autoscaler-node-group-min-size": "2",
    f"{CAPI}/cluster-api-autoscaler-node-group-max-size": "20",
}


def made(api_version, kind, name, annotations=None, **fields):
    metadata = {"name": name, "namespace": "fleet"} | (
        {"annotations": annotations} if annotations else {}
    )
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def changed(body, path, value):
    return Manifest(body).set(path, value).body


def marked(body, annotations):
    return Manifest(body).annotated(annotations).body


def template(name="web-1", size="m5.large", annotations=None):
    spec = {"template": {"spec": {"instanceType": size}}}
    return made(
        f"infrastructure.{CAPI}/v1beta2", "AWSMachineTemplate", name, annotations, spec=spec
    )


def boot(name="web", command="echo one"):
    spec = {"template": {"spec": {"preKubeadmCommands": [command]}}}
    return made(f"bootstrap.{CAPI}/v1beta2", "KubeadmConfigTemplate", name, spec=spec)


def deployment(name="web", replicas=6, machine="web-1", version="v1.33.2", annotations=None):
    def reference(group, kind, name):
        return {"apiGroup": f"{group}.{CAPI}", "kind": kind, "name": name}

    machine = {
        "clusterName": "prod",
        "version": version,
        "infrastructureRef": reference("infrastructure", "AWSMachineTemplate", machine),
        "bootstrap": {"configRef": reference("bootstrap", "KubeadmConfigTemplate", "web")},
    }
    spec = {"clusterName": "prod", "selector": {}, "template": {"spec": machine}}
    spec |= {} if replicas is None else {"replicas": replicas}
    return made(f"{CAPI}/v1beta2", "MachineDeployment", name, annotations, spec=spec)


def capi(**given):
    return [template(), boot(), deployment(**given)]


def rendered(declare):
    """The manifests of a component, as a person would have them in a file."""
    from nodeplan import testing

    return testing.declare(declare).manifests


def loader_of(bodies, file):
    loader = Loader()
    loader.read(bodies if isinstance(bodies, str) else yaml.safe_dump_all(bodies), file)
    return loader


def reviewed(old, new, live=None, **request):
    pair = Pair("prod", loader_of(old, "old.yaml"), loader_of(new, "new.yaml"))
    settle([pair])
    if live is not None:
        snapshot = Snapshot(uid="u", description="test", objects=Objects(map(Manifest, live)))
        request["survey"] = lambda *_: snapshot
    return review(pair, Request(**request))


def codes(plan):
    """Those that the change brought."""
    return {each.code for each in plan.diagnostics if not each.preexisting}


def pool(plan, name="web"):
    return next(each for each in plan.pools if each.name == name)


def text_of(plan, **given):
    write_document(page := Page(), report(plan, **given))
    return str(page)
