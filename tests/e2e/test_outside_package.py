"""examples/gke, installed with pip and used with no edit to nodeplan."""

import shutil
import sys

import pytest

from tests.support import clusters
from tests.support.projects import Project, actions, pool, run
from tests.support.shared import REPOSITORY

POOL = ("container.cnrm.cloud.google.com/v1beta1", "ContainerNodePool")
PROGRAM = """
    from nodeplan_gke import ContainerNodePool
    ContainerNodePool(
        "web",
        cluster_ref={{"name": "prod"}},
        location="us-central1",
        node_locations=["us-central1-a", "us-central1-b"],
        node_count=2,
        node_config={{"machine_type": "{}", "disk_size_gb": {}}},
    )
"""


@pytest.mark.thorough
def test_validate_plan_consent_apply_and_import(tmp_path):
    project = Project(tmp_path / "fleet")
    source, site = shutil.copytree(REPOSITORY / "examples/gke", tmp_path / "gke"), tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source]
    run(pip, cwd=tmp_path, env=project.env)
    project.env["PYTHONPATH"] = str(site)

    project.write(PROGRAM.format("n2-standard-4", 5))
    assert "disk_size_gb" in project.nodeplan("validate", code=1).text
    project.write(PROGRAM.format("n2-standard-4", 50))
    project.nodeplan("validate")

    with clusters.stopped_afterwards(project.root / ".nodeplan/sandbox") as sandbox:
        project.nodeplan("sandbox", "up")
        cluster = clusters.Cluster(sandbox)

        def web():
            return cluster.get(*POOL, "web", "default")

        # Nothing simulates this controller, so the test reports in its place.
        with project.start("apply", "--yes") as applying:
            clusters.eventually(lambda: web() or applying.poll() is not None, timeout=300)
            assert applying.poll() is None, applying.stdout.read()
            ready = {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]}
            cluster.patch(*POOL, "web", {"status": ready}, "default", subresource="status")
            said = applying.communicate()[0]
        assert applying.returncode == 0 and "Ready." in said, said
        first = web()["metadata"]["uid"]

        project.write(PROGRAM.format("n2-standard-8", 50))
        plan = project.plan()
        assert actions(plan) == {"ContainerNodePool/web": "replace"}
        assert [pool(plan, "web")[at]["vcpus"] for at in ("before", "lowest", "after")] == [
            16,
            0,
            32,
        ]
        assert "[needs-consent]" in project.up(code="failure").text
        assert web()["metadata"]["uid"] == first
        project.apply("--allow-destroy", "--no-wait")
        assert web()["metadata"]["uid"] != first

        by_hand = {"apiVersion": POOL[0], "kind": POOL[1], "spec": web()["spec"]}
        cluster.create(by_hand | {"metadata": {"name": "old", "namespace": "default"}})
        code = project.nodeplan("import", "--namespace=default").out
        project.write(PROGRAM.format("n2-standard-8", 50), code)
        plan = project.plan()
        assert actions(plan) == {"ContainerNodePool/old": "adopt"}

        # With the package and its code gone, Pulumi by itself would delete the pool.
        project.write("")
        del project.env["PYTHONPATH"]
        assert "[family-missing]" in project.apply("--allow-destroy", code=1).text
        assert web()
        cluster.client.close()
