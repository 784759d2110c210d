"""A login, several kubeconfig files and a failed write, through the engine and its provider."""

import sys

import pytest

from tests.e2e.fleets import Code, objects, template
from tests.support.projects import run
from tests.support.proxy import proxy_for

# It ends only once the test has read the code, as a person would.
DEVICE_LOGIN = """
import json, pathlib, sys, time
if not (done := pathlib.Path(sys.argv[1])).exists():
    print("Enter the code ABCD", file=sys.stderr, flush=True)
    any(done.exists() or time.sleep(0.1) for _ in range(1200)) or sys.exit(1)
head = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
print(json.dumps(head | {"status": {"token": "t"}}))
"""
PROVIDER = """
import pulumi_kubernetes
from nodeplan import PLUGIN_VERSION
management = pulumi_kubernetes.Provider(
    "management", opts=pulumi.ResourceOptions(version=PLUGIN_VERSION)
)
"""


@pytest.mark.thorough
def test_an_apply_shows_a_device_code_merges_kubeconfigs_and_repeats_a_write(project, tmp_path):
    logged_in, faults = tmp_path / "logged-in", [500]
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-IS", "-c", DEVICE_LOGIN, str(logged_in)],
        "interactiveMode": "Never",
    }

    def fault(method, path, token):
        is_write = method != "GET" and "computenodetemplates" in path and "dryRun" not in path
        return faults.pop() if is_write and faults else None

    with proxy_for(project.cluster) as proxy:
        proxy.fault = fault
        (tmp_path / "first").write_text("clusters: []\n")
        second = proxy.kubeconfig(tmp_path / "second", {"exec": plugin})
        project.env["KUBECONFIG"] = f"{tmp_path / 'first'}:{second}"
        project.write(PROVIDER, template(opts=Code("pulumi.ResourceOptions(provider=management)")))
        said = ""
        with project.start("apply", "--yes") as apply:
            for line in apply.stdout:
                said += line
                if "Enter the code ABCD" in line:
                    logged_in.touch()
    assert apply.returncode == 0 and "Trying again" in said and not faults, said
    assert len(objects(project)) == 1


INLINE = """
import sys
from pulumi import automation
from nodeplan.gcp import ComputeNodeTemplate

def program():
    size = "n2-node-80-640"
    ComputeNodeTemplate("n2", namespace=sys.argv[1], region="us-central1", node_type=size)

given = {"KUBECONFIG": sys.argv[2], "PULUMI_BACKEND_URL": f"file://{sys.argv[3]}"}
options = automation.LocalWorkspaceOptions(env_vars=given)
automation.create_stack("dev", "inline", program, opts=options).up()
"""


def test_an_inline_program_reads_its_workspaces_kubeconfig(project, tmp_path):
    arguments = project.namespace, project.cluster.kubeconfig, tmp_path
    env = project.pulumi_env | {"KUBECONFIG": str(tmp_path / "none")}
    run([sys.executable, "-c", INLINE, *arguments], cwd=tmp_path, env=env)
    assert len(objects(project)) == 1
