"""What the real engine says of a backend or key service that fails is reported as that."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.support.projects import Project, codes

pytestmark = pytest.mark.toolchain

LISTING = (
    "<ListBucketResult><Contents><Key>.pulumi/stacks/fleet/dev.json</Key><Size>9</Size>"
    "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"
)


class Services(BaseHTTPRequestHandler):
    """Just enough of Vault, S3 and Pulumi Cloud to be opened. The rest gets `server.status`."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, text = self.server.status, '{"errors": ["the stack key is not found"]}'
        self.server.paths.append(self.path)
        if "/transit/" in self.path and status == 200:
            (value,) = json.loads(body).values()
            text = json.dumps({"data": {"ciphertext": value, "plaintext": value}})
        elif self.path in ("/api/user", "/api/capabilities"):
            status, text = 200, '{"githubLogin": "me"}'
        elif self.path == "/api/user/organizations/default":
            status, text = 200, '{"GitHubLogin": "me"}'
        elif self.path.startswith("/api/"):
            text = json.dumps({"code": status, "message": "No."})
        elif "meta.yaml" in self.path:
            status, text = 200, "version: 1\n"
        elif "list-type" in self.path:
            status, text = 200, LISTING
        elif self.command == "HEAD":
            status, text = 200, ""
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else text.encode())

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Services) as server:
        server.status, server.paths = 403, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def project(tmp_path, server):
    made = Project(tmp_path / "fleet")
    made.env |= {
        "KUBECONFIG": str(tmp_path / "none"),
        "PULUMI_CREDENTIALS_PATH": str(tmp_path),
        "PULUMI_ACCESS_TOKEN": "token",
        "VAULT_ADDR": server.url,
        "VAULT_SERVER_URL": server.url,
        "VAULT_SERVER_TOKEN": "token",
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "key",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    return made


def test_a_key_service_that_refuses_is_neither_a_corrupt_nor_a_missing_stack(project, server):
    server.status = 200
    project.pulumi("stack", "change-secrets-provider", "hashivault://key")
    config = yaml.safe_load((project.root / "stacks/Pulumi.dev.yaml").read_text())
    key = {"url": config["secretsprovider"], "encryptedkey": config["encryptedkey"]}
    state = json.loads(project.state_file().read_text())
    state["checkpoint"]["latest"] = {
        "secrets_providers": {"type": "cloud", "state": key},
        "resources": [{"urn": "urn:pulumi:dev::fleet::a:b:C::d", "outputs": {"ciphertext": ""}}],
    }
    project.state_file().write_text(json.dumps(state))
    server.status = 403
    assert codes(project.plan(code=1)) == ["secrets-unavailable"]


def test_a_bucket_that_refuses_is_not_a_corrupt_state(project, server):
    url = f"s3://bucket?endpoint={server.url}&s3ForcePathStyle=true&region=us-east-1"
    (problem,) = project.plan(code=1, env={"PULUMI_BACKEND_URL": url})["diagnostics"]
    assert problem["code"] == "no-backend"
    assert "failed to load checkpoint" in problem["detail"]


def test_the_organization_reaches_the_backend_and_a_wrong_name_is_refused(project, server):
    plan = project.plan("--stack=acme/fleet/dev", code=1, env={"PULUMI_BACKEND_URL": server.url})
    assert codes(plan) == ["no-backend"]
    assert "/api/stacks/acme/fleet/dev" in server.paths
    assert codes(project.plan("--stack=acme/dev", code=1)) == ["no-organizations"]
    assert "another project" in project.nodeplan("validate", "--stack=acme/net/dev", code=1).text


@pytest.mark.parametrize(("stack", "heard"), [("acme/fleet/dev", "acme"), ("dev", "me")])
def test_the_program_hears_of_its_organization(project, server, stack, heard):
    server.status = 404
    project.write("raise ValueError(f'It is {pulumi.get_organization()}.')")
    plan = project.plan(f"--stack={stack}", code=1, env={"PULUMI_BACKEND_URL": server.url})
    assert f"ValueError: It is {heard}." in plan["diagnostics"][0]["detail"]


def test_a_bucket_without_a_region_says_so(project, server):
    url = f"s3://bucket?endpoint={server.url}&s3ForcePathStyle=true"
    env = {"PULUMI_BACKEND_URL": url, "AWS_REGION": "", "AWS_DEFAULT_REGION": ""}
    env["NODEPLAN_ENGINE"] = "conda-forge"  # Newer ones want no region beside an endpoint.
    (problem,) = project.plan(code=1, env=env | {"AWS_CONFIG_FILE": os.devnull})["diagnostics"]
    assert "?region=" in problem["fix"], problem


def test_a_state_that_a_full_disk_cut_off_is_not_blamed_on_the_network(project):
    project.nodeplan("env")
    project.state_file().with_suffix(".json.attrs").write_text("")
    assert codes(project.plan(code=1)) == ["state-corrupt"]


def test_a_newer_kubernetes_sdk_is_told_what_to_install(project):
    project.write(
        "import pulumi_kubernetes as k8s",
        "k8s.Provider('own', opts=pulumi.ResourceOptions(version='4.999.0'))",
    )
    env = {"NODEPLAN_PLAN": "engine", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true"}
    problem, *others = project.plan(code=1, env=env)["diagnostics"]
    assert (problem["code"], others) == ("plugin-missing", [])
    assert "pulumi-kubernetes==" in problem["fix"] and "kubernetes 4.999.0" in problem["fix"]
