"""Two checkouts on one S3 bucket, served by MinIO on loopback."""

import shutil
import socket
import subprocess
import uuid

import httpx2
import pytest

from nodeplan_cli import toolchain
from tests.e2e.fleets import deployment, machine_class, ready
from tests.support.clusters import eventually
from tests.support.projects import Project, clean_environment


def answers(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


@pytest.fixture
def bucket(tmp_path):
    """A backend URL, the variables that give access to it, and the folder behind it."""
    minio = toolchain.tool("minio-server", progress=print) / "bin" / "minio"
    (tmp_path / "s3" / "state").mkdir(parents=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    secret = uuid.uuid4().hex
    settings = {"MINIO_ROOT_USER": "team", "MINIO_ROOT_PASSWORD": secret, "MINIO_BROWSER": "off"}
    env = clean_environment() | settings | {"MINIO_UPDATE": "off", "HOME": str(tmp_path)}
    command = [minio, "server", "--quiet", "--address", address, tmp_path / "s3"]
    with subprocess.Popen(command, env=env) as server:
        try:
            eventually(lambda: answers(f"http://{address}/minio/health/cluster"), timeout=60)
            url = f"s3://state?endpoint=http://{address}&s3ForcePathStyle=true&region=us-east-1"
            access = {"AWS_ACCESS_KEY_ID": "team", "AWS_SECRET_ACCESS_KEY": secret}
            yield url, access | {"AWS_EC2_METADATA_DISABLED": "true"}, tmp_path / "s3" / "state"
        finally:
            server.kill()


@pytest.mark.thorough
def test_two_checkouts_share_a_stack(project, bucket, tmp_path):
    url, access, folder = bucket
    ours = Project(tmp_path / "a" / "fleet", project.cluster, project.namespace, backend=url)
    ours.env |= access
    ours.write(machine_class(), deployment())
    ours.apply()

    ours.write(machine_class(), deployment(size=3))
    written = {file: file.stat().st_mtime_ns for file in folder.rglob("*")}
    ours.nodeplan("plan", "--out", str(tmp_path / "plan"))
    ours.plan(env={"NODEPLAN_PLAN": "engine"})
    assert {file: file.stat().st_mtime_ns for file in folder.rglob("*")} == written

    ignored = shutil.ignore_patterns(".nodeplan")
    clone = shutil.copytree(ours.root, tmp_path / "b" / "clone", ignore=ignored)
    theirs = Project(clone, project.cluster, project.namespace)
    theirs.env |= access
    assert "[bad-passphrase]" in theirs.apply(code=1).err
    theirs.env["PULUMI_CONFIG_PASSPHRASE"] = (
        (ours.root / ".nodeplan/passphrase").read_text().strip()
    )

    project.cluster.simulate(project.namespace, stall="web")
    with theirs.start("apply", str(tmp_path / "plan")) as first:
        said = next(line for line in first.stdout if "growing" in line)
        second = ours.apply(code=1).err
        project.cluster.simulate(project.namespace, stall=None)
        said += first.stdout.read()
    assert "[stack-locked]" in second and f"@{socket.gethostname()} (pid " in second
    assert first.returncode == 0 and ready(project) == {"web": 3}, said
    assert ours.plan("--detailed-exitcode")["changes"] == []
