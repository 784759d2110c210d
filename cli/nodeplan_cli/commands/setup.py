"""`nodeplan setup`, `env`, `rbac` and `guard`: what other programs need to work with a project."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

import click

from nodeplan import files
from nodeplan_cli import rbac as roles
from nodeplan_cli import toolchain
from nodeplan_cli.commands import console, options
from nodeplan_cli.engine.backend import Backend
from nodeplan_cli.project.environment import make_cluster_variables, make_engine_variables
from nodeplan_cli.project.layout import Project, find_sandbox
from nodeplan_cli.project.stack import Stack


@click.command()
@click.option("--sandbox", is_flag=True, help="Also install the sandbox's servers.")
def setup(sandbox: bool) -> None:
    """Install the toolchain.

    Pulumi and its Kubernetes plugin go into the user's cache. Other commands do this on first
    need. NODEPLAN_PLUGIN=download or build chooses where the plugin comes from.
    """
    click.echo(f"pulumi   {toolchain.engine(console.progress).pulumi}")
    click.echo(f"plugin   kubernetes {toolchain.PLUGIN_VERSION}")
    if sandbox:
        click.echo(f"servers  {toolchain.servers(console.progress)}")


@click.command()
@options.stack
def env(stack: str | None) -> None:
    """Print shell exports for plain pulumi and kubectl.

    Use it as: eval "$(nodeplan env)". KUBECONFIG is set only if the stack, or else any of the
    project's, uses the sandbox. Stacks that a local backend lacks are created, empty.
    """
    project, variables = Project.containing(), dict(toolchain.engine(console.progress).env)
    stacks = project.stacks if project else []
    if project and stack:
        (chosen := Stack(project, stack)).require_defined()
        stacks = [chosen.name]
    if project:
        variables |= make_engine_variables(project)
        for name in (name for name in stacks if project.lacks_local_state(name)):
            Backend(Stack(project, name), console.progress).create()
    variables |= make_cluster_variables(project, stacks)
    path = [*variables.get("PATH", os.environ.get("PATH", "")).split(os.pathsep)]
    path.append(str(Path(sys.executable).parent))
    if find_sandbox(project) and (servers := toolchain.installed_servers()):
        path.append(str(servers))
    variables["PATH"] = os.pathsep.join(dict.fromkeys(path))
    console.show_lines(f"export {name}={shlex.quote(value)}" for name, value in variables.items())


@click.command()
@click.argument("role", required=False, type=click.Choice(["plan", "apply", "workloads"]))
def rbac(role: str | None) -> None:
    """Print the Kubernetes roles for plan and apply.

    The ClusterRole nodeplan-plan only reads. nodeplan-apply also writes nodeplan's kinds.
    nodeplan-workloads only reads, and belongs in the clusters of nodeplan:workloadContexts.
    """
    made = {
        "plan": roles.make_plan_role(),
        "apply": roles.make_apply_role(),
        "workloads": roles.make_workloads_role(),
    }
    click.echo(files.dump([made[role]] if role else made.values()), nl=False)


@click.command()
def guard() -> None:
    """Print the admission policy that stops stray deletions.

    An administrator applies it once, on Kubernetes 1.30 or later: nodeplan guard | kubectl apply
    -f -. The cluster then lets a stack's pools be deleted only by an apply that has consent.
    """
    from nodeplan.cluster.guard import make_manifests

    click.echo(files.dump(make_manifests()), nl=False)
