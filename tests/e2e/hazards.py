"""What others do while a stack is at work."""

import contextlib
import re

import yaml

from tests.e2e.fleets import GROUP, MACHINE_POOL
from tests.support.clusters import eventually


def pools(project):
    found = project.cluster.list(*MACHINE_POOL, project.namespace)
    return {each["metadata"]["name"]: each for each in found}


def scale(project, name, count):
    project.cluster.autoscale(project.namespace, name, count)
    eventually(lambda: pools(project)[name]["status"].get("replicas") == count)


def is_waiting(line):
    return re.match(r" +\d+:\d\d .*Reconciling", line)


@contextlib.contextmanager
def stalled(project, glob, *command, code=0, awaited=""):
    """Runs the block while an apply waits for the pools that match. Yields a list of its output."""
    project.cluster.simulate(project.namespace, delay=600, delay_for=glob)
    said = []
    with project.start(*command or ("apply", "--yes")) as run:
        try:
            for line in run.stdout:
                said.append(line)
                if is_waiting(line) and awaited in line:
                    break
            yield said
            project.cluster.simulate(project.namespace, delay=None, delay_for=None)
            said.append(run.stdout.read())
        finally:
            run.terminate()
    assert run.returncode == code, "".join(said)


def fewest(project, since):
    history = project.cluster.cloud.ready_history(project.namespace, since=since)
    return min(sum(moment.values()) for moment in history)


def namesake(cluster, namespace, name, spec, **marks):
    """A node group that is not the stack's."""
    notes = {f"nodeplan/{mark}": value for mark, value in marks.items()}
    metadata = {"name": name, "namespace": namespace, "annotations": notes}
    return cluster.create(
        {"apiVersion": GROUP[0], "kind": GROUP[1], "metadata": metadata, "spec": spec}
    )


def take_over(project, name):
    """Deletes a node group, and has another stack create its own of that name."""
    ours = project.cluster.get(*GROUP, name, project.namespace)
    released = {"metadata": {"annotations": {"nodeplan/released": ours["metadata"]["uid"]}}}
    project.cluster.patch(*GROUP, name, released, project.namespace)
    project.cluster.delete(*GROUP, name, project.namespace)
    marks = {"owner": "other/prod", "protect": "true"}
    return namesake(project.cluster, project.namespace, name, ours["spec"], **marks)


def use_context(project, elsewhere, current):
    """A kubeconfig of two clusters. The stack names its own only while the other is current."""
    both = {"clusters": [], "users": [], "contexts": [], "current-context": current}
    for name, cluster in (("ours", project.cluster), ("theirs", elsewhere)):
        one = yaml.safe_load(cluster.kubeconfig.read_text())
        both["clusters"].append(one["clusters"][0] | {"name": name})
        both["users"].append(one["users"][0] | {"name": name})
        both["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    kubeconfig = project.root.parent / "kubeconfig"
    kubeconfig.write_text(yaml.safe_dump(both))
    project.env["KUBECONFIG"] = str(kubeconfig)
    project.configure({"kubernetes:context": None if current == "ours" else "ours"})
