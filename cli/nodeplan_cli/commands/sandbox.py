"""`nodeplan sandbox`."""

from __future__ import annotations

import click

from nodeplan_cli.commands import console
from nodeplan_cli.project.layout import Project, make_local_folder, open_sandbox
from nodeplan_cli.sandbox import CONTEXT


@click.group()
def sandbox() -> None:
    """Run a local cluster with simulated controllers.

    It is a real etcd, API server and garbage collector on loopback, kept in .nodeplan/sandbox.
    No machine or cloud is behind it.
    """


@sandbox.command()
def up() -> None:
    """Start the sandbox, with the data that it had."""
    box = open_sandbox(Project.containing())
    make_local_folder(box.directory.parents[1])
    box.up(console.progress)
    console.show_lines(
        [
            f"The sandbox is up at {box.status().server}, with simulated controllers.",
            f"  context:     {CONTEXT}",
            f"  kubeconfig:  {box.kubeconfig}",
            '  for kubectl: eval "$(nodeplan env)"',
            "  to stop it:  nodeplan sandbox down",
        ]
    )


@sandbox.command()
@click.option("--wipe", is_flag=True, help="Also remove its data.")
def down(wipe: bool) -> None:
    """Stop the sandbox. Its data stays."""
    box = open_sandbox(Project.containing())
    existed = box.exists
    box.down(wipe)
    if not existed:
        click.echo("There is no sandbox here.")
    elif wipe:
        click.echo(
            "The sandbox is down and its data is gone. The next one is a new cluster: a stack that "
            "was applied to this one needs `nodeplan rebind --recreate`."
        )
    else:
        click.echo("The sandbox is down, and keeps its data.")


@sandbox.command()
def status() -> int:
    """Show the sandbox's processes. Exits with 1 unless all of them run."""
    box = open_sandbox(Project.containing())
    found = box.status()
    if found.stopped:
        click.echo("The sandbox is down; `nodeplan sandbox up` starts it.")
        return 1
    state = "up" if found.running else "partly down; `nodeplan sandbox up` mends it"
    click.echo(f"The sandbox at {found.server} is {state}. Its controllers are simulated.")
    for name, pid in found.processes.items():
        click.echo(f"  {name:24} {f'running, pid {pid}' if pid else 'stopped'}")
    console.show_lines([f"  {'kubeconfig':24} {box.kubeconfig}", f"  {'logs':24} {found.logs}"])
    return int(not found.running)
