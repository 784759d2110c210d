"""Dead runs, held deletions and lost state."""

import json
import subprocess

from nodeplan_cli.engine.janitor import end_session
from tests.e2e import fleets
from tests.e2e.fleets import aks, group, lost, objects, ready, template, uids
from tests.support.clusters import eventually
from tests.support.projects import actions, codes


def test_unlock_refuses_a_live_holder_and_clears_a_dead_one(project):
    project.write(template(), group(), aks())
    project.cluster.simulate(project.namespace, stall="batch")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = ["pulumi", "up", "--yes", "--skip-preview", "--stack=dev"]
    options = {"cwd": project.root, "env": project.pulumi_env, "start_new_session": True}
    with subprocess.Popen(command, **options, **quiet) as engine:
        try:
            eventually(lambda: ready(project) == {"hosts": 2}, timeout=90)
            assert f"(pid {engine.pid})" in project.nodeplan("unlock", "--yes", code=1).err
        finally:
            end_session(engine.pid)
    project.cluster.simulate(project.namespace, stall=None)

    # As if the engine had died with a create in flight.
    state = json.loads(project.state_file().read_text())
    latest = state["checkpoint"]["latest"]
    (entry,) = (each for each in latest["resources"] if each["type"].endswith("1:ComputeNodeGroup"))
    latest["resources"].remove(entry)
    latest["pending_operations"] = [{"resource": entry, "type": "creating"}]
    project.state_file().write_text(json.dumps(state))

    assert "nodeplan unlock" in project.apply(code=1).err
    assert "--yes" in project.nodeplan("unlock", code=1).err
    said = project.nodeplan("unlock", "--yes").out
    assert f"(pid {engine.pid})" in said and "Pending: creating ComputeNodeGroup" in said
    assert "pending_operations" not in project.state_file().read_text()

    # The group is ours by its mark alone, and is no longer declared.
    project.write(template(), aks())
    assert "[needs-consent]" in project.apply(code=1).err
    project.apply("--allow-destroy")
    assert ready(project) == {"batch": 2} and len(objects(project)) == 3


def test_a_held_deletion_is_explained_and_no_finalizer_is_stripped(project):
    project.write(template(), group())
    project.apply()
    project.cluster.simulate(project.namespace, fail_delete="hosts", fail_message="VMs still run")
    said = project.nodeplan("destroy", "--yes", "--timeout=2s", code=1).err
    assert f"ComputeNodeGroup/{project.namespace}/hosts" in said and "[deletion-held]" in said
    assert "cnrm.cloud.google.com/finalizer" in said and "VMs still run" in said and "Fix:" in said
    assert project.cluster.get(*fleets.GROUP, "hosts", project.namespace)["metadata"]["finalizers"]

    project.cluster.simulate(project.namespace, fail_delete=None)
    project.nodeplan("destroy", "--yes")
    assert not objects(project)


def test_a_corrupt_state_is_rebuilt_from_the_cluster(project):
    project.write(template(), group(), aks(rotate=True))
    project.apply()
    before = uids(project)

    project.state_file().write_bytes(project.state_file().read_bytes()[:2000])
    plan = project.plan(code=1)
    assert codes(plan) == ["state-corrupt"]
    assert ".pulumi/stacks/fleet/dev.json" in plan["diagnostics"][0]["fix"]

    project.state_file().unlink()
    plan = project.plan()
    assert "state-incomplete" in codes(plan) and set(actions(plan).values()) == {"adopt"}
    project.apply()
    assert uids(project) == before and not lost(project)
    assert project.plan("--detailed-exitcode")["diagnostics"] == []
