"""Each tool's way to hold the same node groups, and what is timed of it."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measuring import Measured, Shell
from nodeplan_cli import toolchain

NAMESPACE = "default"
GROUPS = f"/apis/compute.cnrm.cloud.google.com/v1beta1/namespaces/{NAMESPACE}/computenodegroups"
NODEPLAN = Path(sys.executable).with_name("nodeplan")
TEMPLATE = "projects/bench/regions/us-central1/nodeTemplates/n2"

Command = tuple[str | Path, ...]
Results = Iterator[tuple[str, Measured]]

NODEPLAN_PROGRAM = f"""\
import json
from nodeplan.gcp import ComputeNodeGroup

for each in json.load(open("objects.json")):
    ComputeNodeGroup(
        each["metadata"]["name"],
        namespace={NAMESPACE!r},
        labels=each["metadata"]["labels"],
        zone="us-central1-a",
        template={TEMPLATE!r},
        size=2,
    )
"""
_PULUMI_PROGRAM = f"""\
import json
import pulumi

for each in json.load(open("objects.json")):
    token = "kubernetes:{{apiVersion}}:{{kind}}".format(**each)
    options = pulumi.ResourceOptions(version={toolchain.PLUGIN_VERSION!r})
    pulumi.CustomResource(token, each["metadata"]["name"], each, options)
"""
_RAISED_QPS = {"PULUMI_K8S_CLIENT_QPS": "1000", "PULUMI_K8S_CLIENT_BURST": "2000"}


def groups(count: int, *, changed: bool = False) -> list[dict[str, Any]]:
    return [
        {
            "apiVersion": "compute.cnrm.cloud.google.com/v1beta1",
            "kind": "ComputeNodeGroup",
            "metadata": {
                "name": f"group-{number}",
                "namespace": NAMESPACE,
                "labels": {"team": "b" if changed and number == 0 else "a"},
            },
            "spec": {"zone": "us-central1-a", "size": 2, "nodeTemplateRef": {"external": TEMPLATE}},
        }
        for number in range(count)
    ]


def declare(shell: Shell, count: int, *, changed: bool = False) -> None:
    (shell.folder / "objects.json").write_text(json.dumps(groups(count, changed=changed)))


def nodeplan(shell: Shell, count: int) -> Results:
    shell.once(NODEPLAN, "init")
    (shell.folder / "stacks/dev.py").write_text(NODEPLAN_PROGRAM)
    declare(shell, count)
    yield "nodeplan apply, all new", shell.once(NODEPLAN, "apply", "--yes", "--no-wait")
    yield "nodeplan plan", shell.median(NODEPLAN, "plan", "--detailed-exitcode")
    declare(shell, count, changed=True)
    changed = shell.median(NODEPLAN, "plan", "--detailed-exitcode", codes=[2])
    yield "nodeplan plan, one changed", changed
    yield "nodeplan apply, one changed", shell.once(NODEPLAN, "apply", "--yes", "--no-wait")


def pulumi_stack(shell: Shell, count: int) -> tuple[Shell, Command]:
    """Applies the groups. Gives the shell for Pulumi, and its command for an update."""
    engine = toolchain.engine(print)
    backend = {"PULUMI_BACKEND_URL": f"file://{shell.folder}", "PULUMI_CONFIG_PASSPHRASE": "bench"}
    shell = replace(shell, env={**shell.env, **engine.env, **backend})
    unsaved = {"PULUMI_EXPERIMENTAL": "true", "PULUMI_SKIP_CHECKPOINTS": "true"}
    (shell.folder / "Pulumi.yaml").write_text("name: bench\nruntime: python\n")
    (shell.folder / "__main__.py").write_text(_PULUMI_PROGRAM)
    declare(shell, count)
    up = (engine.pulumi, "up", "--stack=dev", "--yes", "--skip-preview")
    shell.once(engine.pulumi, "stack", "init", "dev", "--no-select")
    replace(shell, env={**shell.env, **_RAISED_QPS, **unsaved}).once(*up)
    return shell, up


def pulumi(shell: Shell, count: int) -> Results:
    shell, up = pulumi_stack(shell, count)
    quick = replace(shell, env={**shell.env, **_RAISED_QPS})
    preview = (up[0], "preview", "--stack=dev", "--refresh")
    yield "pulumi preview --refresh", shell.median(*preview)
    yield "pulumi preview --refresh, raised QPS", quick.median(*preview)
    declare(shell, count, changed=True)
    yield "pulumi up --refresh, one changed", shell.once(*up, "--refresh")


def kubectl_diff(shell: Shell, count: int) -> Command:
    """Applies the groups, and gives the command that compares them."""
    (shell.folder / "objects.yaml").write_text(yaml.safe_dump_all(groups(count)))
    program = toolchain.servers(print) / "kubectl"
    arguments = ("--server-side", "--filename=objects.yaml", f"--cache-dir={shell.folder}")
    shell.once(program, "apply", *arguments)
    return program, "diff", *arguments


def kubectl(shell: Shell, count: int) -> Results:
    yield "kubectl diff --server-side", shell.median(*kubectl_diff(shell, count))


def tofu(shell: Shell, count: int) -> Results:
    specs = ("opentofu ==1.11.5", "terraform-provider-kubernetes ==3.1.0")
    prefix = toolchain.tool(*specs, progress=print)
    (provider,) = prefix.glob("plugins/*/*/kubernetes")
    source = str(provider.relative_to(prefix / "plugins"))
    resources = {each["metadata"]["name"]: {"manifest": each} for each in groups(count)}
    config = {
        "terraform": {"required_providers": {"kubernetes": {"source": source}}},
        "provider": {"kubernetes": {"config_path": shell.env["KUBECONFIG"]}},
        "resource": {"kubernetes_manifest": resources},
    }
    (shell.folder / "main.tf.json").write_text(json.dumps(config))
    program = prefix / "bin" / "tofu"
    shell.once(program, "init", f"-plugin-dir={prefix / 'plugins'}")
    yield "tofu apply, all new", (applied := shell.once(program, "apply", "-auto-approve"))
    if not applied.cut_off:
        yield "tofu plan", shell.median(program, "plan")


CONTENDERS: dict[str, Callable[[Shell, int], Results]] = {
    each.__name__: each for each in (nodeplan, pulumi, kubectl, tofu)
}
