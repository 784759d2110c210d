"""Plants canaries, runs every command that prints or stores, and searches all that they leave."""

import json
import shutil

import pytest
import yaml

from nodeplan.stack.state import count_unread_secrets
from tests.secrets.canaries import BOOT, CANARY, PROVIDER, TALOS, canary
from tests.support.projects import Project, actions, run
from tests.support.shared import REPOSITORY

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Watched(Project):
    """Fails as soon as a command prints a canary."""

    def nodeplan(self, *arguments, **options):
        return self.searched(super().nodeplan(*arguments, **options))

    def pulumi(self, *arguments, **options):
        return self.searched(super().pulumi(*arguments, **options))

    def searched(self, result):
        assert [line for line in result.text.splitlines() if CANARY in line] == []
        return result

    def files_with_canaries(self):
        files = (file for file in self.root.rglob("*") if file.is_file())
        return [file for file in files if CANARY.encode() in file.read_bytes()]


def fleet(namespace, boot, provider):
    """As `kubectl apply` leaves it, with a copy of each object in an annotation."""
    deployment, machines, _, joining = yaml.safe_load_all(
        (REPOSITORY / "tests/capi/fleet.yaml").read_text()
    )
    machines["spec"]["template"]["spec"] |= provider
    joining["spec"]["template"]["spec"] = boot
    for body in (deployment, machines, joining):
        body["metadata"] |= {"namespace": namespace, "annotations": {LAST_APPLIED: repr(body)}}
        yield body


def in_the_clear(value):
    if isinstance(value, list):
        return [in_the_clear(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "plaintext" in value:
        return in_the_clear(json.loads(value["plaintext"]))
    return {name: in_the_clear(item) for name, item in value.items()}


def test_no_command_prints_or_stores_a_canary(tmp_path, sandbox, namespace):
    sandbox.add_cluster(namespace, "weu")
    project, source = Watched(tmp_path / "fleet", sandbox, namespace), tmp_path / "fleet.yaml"
    objects = list(fleet(namespace, BOOT | TALOS, PROVIDER))
    for body in objects:
        sandbox.apply(body)
    source.write_text(yaml.safe_dump_all(objects))
    project.pulumi("config", "set", "--secret", "--path", "db.pw", canary())
    project.pulumi("config", "set", "--path", "db.host", "db.example.com")
    project.write(f"""
        from_yaml({str(source)!r}, adopt=True)
        db = pulumi.Config().require_object("db")
        print(db["pw"])
        MachineClass(
            "db", namespace=NS, provider="Other", secret_ref={{"name": "boot"}},
            provider_spec={{"a": "as " + db["pw"], "b": db["host"]}},
        )
    """)
    project.nodeplan("validate", str(source))
    assert "kubeadm [secret]" in project.nodeplan("render").out
    assert "db.example.com" in project.nodeplan("plan", "--verbose").out
    project.apply()
    assert project.files_with_canaries() == []

    # A state that holds them in the clear is mended by a write that changes nothing.
    exported = Project.pulumi(project, "stack", "export", "--show-secrets").json
    (tmp_path / "state.json").write_text(json.dumps(in_the_clear(exported)))
    project.pulumi("stack", "import", "--file", tmp_path / "state.json")
    assert project.state_file() in project.files_with_canaries()
    project.apply()
    assert CANARY not in project.state_file().read_text()
    project.pulumi("preview", "--expect-no-changes")
    for file in project.files_with_canaries():
        assert file.is_relative_to(project.root / ".nodeplan/state")
        file.unlink()  # Pulumi's copies of the earlier state.

    source.write_text(source.read_text().replace("-u ci:", "-u cd:"))
    shown = project.nodeplan("plan", "--format=markdown", "--out", "saved.json").out
    assert "curl [secret] (changed)" in shown
    project.pulumi("preview", "--diff")
    project.nodeplan("apply", "saved.json")
    for command in (["status"], ["drift"], ["history"]):
        project.nodeplan(*command)
    project.pulumi("stack", "export")
    assert project.files_with_canaries() == []


def test_a_secret_that_only_the_live_object_has_is_encrypted_too(tmp_path, sandbox, namespace):
    project = Watched(tmp_path / "fleet", sandbox, namespace)
    program = """
        MachineClass(
            "a", namespace=NS, provider="Other", secret_ref={"name": "boot"},
            provider_spec={"zone": "ZONE"},
        )
    """
    project.write(program.replace("ZONE", "north"))
    project.apply()
    theirs = {
        "apiVersion": "machine.sapcloud.io/v1alpha1",
        "kind": "MachineClass",
        "metadata": {"name": "a", "namespace": namespace},
        "providerSpec": {"userData": canary()},
    }
    sandbox.apply(theirs, manager="enroller")
    project.pulumi("refresh", "--yes", "--skip-preview")
    assert CANARY in Project.pulumi(project, "stack", "export", "--show-secrets").out
    project.write(program.replace("ZONE", "south"))
    project.apply()
    assert project.files_with_canaries() == []


def test_a_secret_that_old_machines_still_have_is_neither_printed_nor_stored(
    tmp_path, sandbox, namespace
):
    sandbox.add_cluster(namespace, "weu")
    project = Watched(tmp_path / "fleet", sandbox, namespace)
    project.pulumi("config", "set", "--secret", "image", f"ami-{canary()}")
    program = """
        from nodeplan import capi
        machines = capi.Template(
            "a", namespace=NS, kind="AWSMachineTemplate",
            api_version="infrastructure.cluster.x-k8s.io/v1beta2",
            spec={"instanceType": "m5.large", "ami": {"id": IMAGE}},
        )
        boot = capi.Template(
            "a", namespace=NS, kind="KubeadmConfigTemplate",
            api_version="bootstrap.cluster.x-k8s.io/v1beta2", spec={"format": "cloud-config"},
        )
        capi.MachineDeployment(
            "a", namespace=NS, cluster="weu", version="v1.33.2", size=SIZE, strategy="OnDelete",
            infrastructure=machines, bootstrap=boot,
        )
    """
    secret = "pulumi.Config().require_secret('image')"
    for image, size in ((secret, "1"), ("'ami-plain'", "2")):
        project.write(program.replace("IMAGE", image).replace("SIZE", size))
        project.apply()
    assert "outdated: v1.33.2, m5.large, [secret]" in project.nodeplan("status").out
    project.write(program.replace("IMAGE", "'ami-other'").replace("SIZE", "2"))
    project.apply()
    assert "new machines only" in project.nodeplan("history").out
    assert project.files_with_canaries() == []


def test_a_plainly_read_secret_is_no_key_and_no_open_output(tmp_path, sandbox, namespace):
    project = Watched(tmp_path / "fleet", sandbox, namespace)
    project.env["NODEPLAN_ENGINE"] = "build"
    project.pulumi("config", "set", "--secret", "pin", canary())
    program = """
        pin = pulumi.Config().require("pin")
        pulumi.export("login", f"as {pin}")
        MachineClass(
            "a", namespace=NS, provider="Other", secret_ref={"name": "boot"}, provider_spec={SPEC}
        )
    """
    project.write(program.replace("SPEC", "pin: 1"))
    assert "[secret-exposed]" in project.up(code="failure").text
    assert "[secret-exposed]" in project.nodeplan("plan", code=1).text
    project.write(program.replace("SPEC", "'zone': 'north'"))
    project.up()
    assert "[secret]" in project.nodeplan("output").out and project.files_with_canaries() == []

    # Besides that output, only the live copy is encrypted, which no plan opens.
    stored = project.state_file().read_text()
    unread = count_unread_secrets(json.loads(stored)["checkpoint"]["latest"]["resources"])
    assert stored.count('"ciphertext"') == unread + 1 > 1


def test_an_import_stores_its_secrets_and_its_first_plan_only_adopts(tmp_path, sandbox, namespace):
    sandbox.add_cluster(namespace, "weu")
    boot = {name: BOOT[name] for name in ("preKubeadmCommands", "files")}
    for body in fleet(namespace, boot, {"userData": PROVIDER["userData"]}):
        sandbox.apply(body)
    project = Watched(tmp_path / "fleet", sandbox, namespace)
    project.nodeplan("import", "-n", namespace, "--out", "stacks/dev.py", "--force")
    plan = project.plan()
    assert set(actions(plan).values()) == {"adopt"}
    assert [field for change in plan["changes"] for field in change["fields"]] == []
    project.nodeplan("validate")
    assert project.files_with_canaries() == []


@pytest.mark.toolchain
def test_a_clone_stores_no_empty_passphrase_and_one_that_has_it_is_told_the_way_out(tmp_path):
    project = Project(tmp_path / "fleet")
    project.env["PULUMI_CONFIG_PASSPHRASE"] = ""
    project.pulumi("config", "set", "--secret", "pin", "1234")
    clone = Project(shutil.copytree(project.root, tmp_path / "clone" / "fleet"))
    file = clone.root / ".nodeplan/passphrase"
    file.unlink()
    assert "PASSPHRASE" not in clone.nodeplan("env").out and not file.exists()

    file.write_text("")
    assert "change-secrets-provider" in clone.nodeplan("env", code=1).err
    file.write_text("a real one\n")
    change = ["pulumi", "stack", "change-secrets-provider", "passphrase", "--stack", "dev"]
    run(change, cwd=clone.root, env=project.pulumi_env, text=file.read_text())
    assert clone.pulumi("config", "get", "pin").out == "1234\n"


@pytest.mark.toolchain
@pytest.mark.thorough
def test_the_steps_for_a_lost_passphrase_give_a_working_stack(tmp_path):
    project = Project(tmp_path / "fleet")
    project.pulumi("config", "set", "--secret", "pin", "1234")
    (project.root / "stacks/Pulumi.dev.yaml").write_text("")
    project.state_file().rename(tmp_path / "lost.json")
    (project.root / ".nodeplan/passphrase").write_text("a new one\n")
    project.nodeplan("env", "--stack", "dev")
    project.pulumi("config", "set", "--secret", "pin", "5678")
    assert project.pulumi("config", "get", "pin").out == "5678\n"
