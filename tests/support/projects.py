"""A project on disk, driven as a user would: through `nodeplan` and plain `pulumi`."""

import contextlib
import io
import json
import os
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import yaml

from nodeplan_cli.engine.process import QUICK_PYTHON
from nodeplan_cli.project.scaffold import scaffold
from tests.support.plans import check_schema

NODEPLAN = str(Path(sys.executable).with_name("nodeplan"))

IMPORTS = """\
import pulumi
from nodeplan import Autoscale, capi_legacy, from_yaml
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.gardener import MachineClass, MachineDeployment
from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate
from nodeplan.sidero import ServerClass
"""
_AMBIENT = ("PULUMI_BACKEND_URL", "PULUMI_CONFIG_", "KUBECONFIG", "GITHUB_", "GITLAB_", "CI_")


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(_AMBIENT)}


def run(command, *, cwd, env, code=0, text=None):
    """Runs a command, which must exit with `code`: a number, "failure", or None for any."""
    done = subprocess.run(
        command, cwd=cwd, env=env, input=text or "", capture_output=True, text=True, timeout=300
    )
    result = Result(done.returncode, done.stdout, done.stderr)
    expected = {None: True, "failure": result.code != 0}.get(code, result.code == code)
    assert expected, f"{shlex.join(map(str, command))} gave {result.code}:\n{result.text}"
    return result


def read_engine_version(root, env):
    return run(["pulumi", "version"], cwd=root, env=env).out.strip("v\n")


def has_hooks(engine_version):
    """Whether an engine has `before_delete` hooks, which came with 3.182."""
    return tuple(map(int, engine_version.split(".")[:2])) >= (3, 182)


def read_exports(nodeplan, root, env):
    """Gives the environment after `eval "$(nodeplan env)"`."""
    script = f'eval "$({shlex.quote(nodeplan)} env)" && env -0'
    printed = run(["sh", "-c", script], cwd=root, env=env).out
    return dict(entry.split("=", 1) for entry in printed.split("\0") if entry)


class Project:
    """What `nodeplan init` writes, with KUBECONFIG pointing at `cluster`.

    In a program, NS is `namespace`. Commands are for the stack `dev` unless they name another.
    """

    def __init__(self, root, cluster=None, namespace=None, *, stacks=("dev",), backend=None):
        self.root, self.cluster, self.namespace = Path(root), cluster, namespace
        self.env = clean_environment()
        if cluster:
            self.env["KUBECONFIG"] = str(cluster.kubeconfig)
        if not (self.root / "Pulumi.yaml").exists():
            with contextlib.redirect_stdout(io.StringIO()):
                scaffold(self.root, stacks, backend, None)
        self._pulumi_env = None
        self.shortcuts = QUICK_PYTHON
        """Save seconds in each run of plain `pulumi`, and change none of its results."""

    def write(self, *parts, stack="dev"):
        body = "\n".join(textwrap.dedent(part).strip("\n") for part in parts)
        program = f"{IMPORTS}NS = {self.namespace!r}\n{body}\n"
        (self.root / "stacks" / f"{stack}.py").write_text(program)

    def configure(self, values, stack="dev"):
        """Sets config keys; None removes one."""
        file = self.root / "stacks" / f"Pulumi.{stack}.yaml"
        document = yaml.safe_load(file.read_text())
        config = (document.get("config") or {}) | values
        document["config"] = {key: value for key, value in config.items() if value is not None}
        file.write_text(yaml.safe_dump(document))

    def nodeplan(self, *arguments, code=0, env=None, text=None):
        result = run(
            [NODEPLAN, *arguments], cwd=self.root, env=self.env | (env or {}), code=code, text=text
        )
        assert "Traceback" not in result.text and "internal-error" not in result.text, result.text
        return result

    def start(self, *arguments, **options):
        """A `nodeplan` that runs on, with both of its outputs in `.stdout`."""
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.Popen(
            [NODEPLAN, *arguments], cwd=self.root, env=self.env, text=True, **pipes | options
        )

    def plan(self, *arguments, code=0, env=None):
        """The plan's JSON, held to the published schema."""
        return check_schema(
            self.nodeplan("plan", "--format=json", *arguments, code=code, env=env).json
        )

    def apply(self, *arguments, code=0):
        return self.nodeplan("apply", "--yes", *arguments, code=code)

    @property
    def pulumi_env(self):
        """The environment after `eval "$(nodeplan env)"`."""
        if self._pulumi_env is None:
            self._pulumi_env = read_exports(NODEPLAN, self.root, self.env) | self.shortcuts
        return self._pulumi_env

    def pulumi(self, *arguments, code=0, stack="dev", env=None):
        command = ["pulumi", "--non-interactive", "--stack", stack, *arguments]
        return run(command, cwd=self.root, env=self.pulumi_env | (env or {}), code=code)

    @property
    def has_hooks(self):
        return has_hooks(read_engine_version(self.root, self.pulumi_env))

    def up(self, *arguments, code=0, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *arguments, code=code, **options)

    def state_file(self, stack="dev"):
        return self.root / ".nodeplan/state/.pulumi/stacks" / self.root.name / f"{stack}.json"


def actions(plan):
    return {f"{change['kind']}/{change['name']}": change["action"] for change in plan["changes"]}


def codes(plan, severity=None):
    return [each["code"] for each in plan["diagnostics"] if severity in (None, each["severity"])]


def pool(plan, name):
    (found,) = (each for each in plan["pools"] if each["name"] == name)
    return found
