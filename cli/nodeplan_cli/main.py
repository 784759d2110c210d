"""The `nodeplan` command. A subcommand is imported only when it runs, so that --help is quick."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module

import click

import nodeplan
from nodeplan.model.words import nearest, suggest

COMMANDS = {
    "init": ("init", "Start a project."),
    "validate": ("offline", "Check manifests or a stack, with no cluster."),
    "review": ("review", "Show what a change to manifests does to the machines."),
    "render": ("offline", "Print a stack's manifests, with no cluster."),
    "plan": ("plan", "Show what an apply would do to the machines."),
    "apply": ("apply", "Plan, ask, apply and wait until ready."),
    "destroy": ("apply", "Remove everything that a stack holds."),
    "drift": ("observe", "Show what changed behind a stack's back."),
    "status": ("observe", "Show readiness and capacity."),
    "output": ("observe", "Show a stack's outputs."),
    "servers": ("observe", "Show which servers a class selects, and why."),
    "import": ("import_", "Write Python for objects that already exist."),
    "comment": ("comment", "Show plans in one comment on a pull or merge request."),
    "sandbox": ("sandbox", "Run a local cluster with simulated controllers."),
    "env": ("setup", "Print shell exports for plain pulumi and kubectl."),
    "setup": ("setup", "Install the toolchain."),
    "rbac": ("setup", "Print the Kubernetes roles for plan and apply."),
    "hold": ("incident", "Keep every apply away from a pool, or from all pools of a cluster."),
    "forget": ("incident", "Release a pool, so that another stack can adopt it."),
    "history": ("incident", "List applies, newest first."),
    "guard": ("setup", "Print the admission policy that stops stray deletions."),
    "unlock": ("incident", "Clear the lock that a dead run left."),
    "rebind": ("apply", "Accept a new cluster that holds the stack's objects."),
}
"""The module in `commands` and the summary of each."""

_ELSEWHERE = {
    "up": "apply",
    "update": "apply",
    "deploy": "apply",
    "preview": "plan",
    "diff": "review",
    "refresh": "drift",
    "force-unlock": "unlock",
    "cancel": "unlock",
    "down": "destroy",
    "new": "init",
    "lint": "validate",
    "version": "--version",
    "help": "--help",
}
"""What Pulumi, Terraform and kubectl call our commands."""


class _Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        typed = args[0]
        if typed not in COMMANDS and not typed.startswith("-") and not ctx.resilient_parsing:
            names = {name: name for name in COMMANDS} | _ELSEWHERE
            if meant := nearest(typed, names):
                ctx.fail(f"No such command {typed!r}. {suggest(f'`nodeplan {names[meant]}`')}")
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"nodeplan_cli.commands.{COMMANDS[cmd_name][0]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(each for each in commands if each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(
    nodeplan.__version__,
    prog_name="nodeplan",
    message=f"%(prog)s %(version)s\nPulumi's Kubernetes plugin {nodeplan.PLUGIN_VERSION}",
)
def cli() -> None:
    """Plan and apply machine capacity on Kubernetes, and see what happens to the machines.

    Exit status 0 is success, 1 is any error, and 2 means that differences were found.

    \b
    For completion, with zsh_source or fish_source for those shells:
      eval "$(_NODEPLAN_COMPLETE=bash_source nodeplan)"
    """


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(1_000_000)  # A run is short, and what it reads lives until its end.
    atexit.register(gc.freeze)  # Nor need it be collected then.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli.main(prog_name="nodeplan", standalone_mode=False))
    except click.ClickException as mistake:
        mistake.show()
    except click.Abort:
        click.echo("Interrupted.", err=True)
    except Exception as failure:
        if os.environ.get("NODEPLAN_DEBUG"):
            raise
        from nodeplan_cli.commands import console

        console.complain(console.diagnose(failure))
    sys.exit(1)
