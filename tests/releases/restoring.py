"""Puts a release's stored state and objects into a sandbox, as that release left them."""

import contextlib
import json
import re
import shutil
import uuid

from nodeplan_cli.sandbox import seed
from tests.support.projects import Project
from tests.support.proxy import proxy_for

CLUSTER_UID = "CLUSTER-UID"
"""Stands for the cluster's UID in a stored state."""

EDIT = ("machine_class=large, size=2", "machine_class=large, size=3")
"""What each edit-plan.json is the plan of: the MachineDeployment `web` gains a machine."""


def new_project(release, sandbox, root):
    """A project with the release's program, and a namespace with what that program refers to."""
    namespace = sandbox.new_namespace(f"release-{release.name.replace('.', '-')}")
    sandbox.add_cluster(namespace, "weu")
    secret = {"metadata": {"name": "boot", "namespace": namespace}, "stringData": {"userData": "#"}}
    sandbox.apply({"apiVersion": "v1", "kind": "Secret"} | secret)
    project = Project(root / "fleet", sandbox, namespace)
    shutil.copy(release / "program.py", project.root / "stacks/dev.py")
    return project


def objects_in(state):
    """The entries of objects that the cluster stores. A view's record is no such entry."""
    resources = state["deployment"]["resources"]
    return [each for each in resources if each["custom"] and each["type"].startswith("kubernetes:")]


@contextlib.contextmanager
def restored(release, sandbox, root):
    """Gives the project, and its objects as they were created.

    A saved plan's digests rest on the UIDs of the cluster and its objects, so the project goes
    through a proxy that shows the same ones in every sandbox.
    """
    project = new_project(release, sandbox, root)
    text = (release / "state.json").read_text()
    owner = re.search(r'"nodeplan/owner": "(.+)/dev"', text)[1]
    settings = project.root / "Pulumi.yaml"
    identity = settings.read_text().split("value: ")[1].split()[0]
    settings.write_text(settings.read_text().replace(identity, owner))

    cluster = sandbox.get("v1", "Namespace", "kube-system")
    state, objects = json.loads(text.replace(CLUSTER_UID, cluster["metadata"]["uid"])), []
    for resource in objects_in(state):
        objects.append(sandbox.apply(resource["inputs"], manager="nodeplan"))
        resource["outputs"] = objects[-1] | {"__inputs": resource["inputs"]}

    with proxy_for(sandbox) as proxy:
        project.env["KUBECONFIG"] = proxy.kubeconfig(root / "kubeconfig")
        text = json.dumps(state)
        viewed = (
            sandbox.get(each["apiVersion"], each["kind"], "weu", project.namespace)
            for each in seed.make_cluster(project.namespace, "weu", seed.KUBERNETES_VERSION)
        )
        for number, each in enumerate([cluster, *objects, *viewed], 1):
            proxy.aliases[each["metadata"]["uid"]] = alias = str(uuid.UUID(int=number))
            text = text.replace(each["metadata"]["uid"], alias)
        (root / "state.json").write_text(text)
        project.pulumi("stack", "import", "--file", root / "state.json")
        yield project, objects


def edit(project):
    program = project.root / "stacks/dev.py"
    assert program.read_text().count(EDIT[0]) == 1
    program.write_text(program.read_text().replace(*EDIT))
