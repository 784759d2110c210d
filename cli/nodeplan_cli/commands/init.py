"""`nodeplan init`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Literal

import click

from nodeplan.report.plain import printable
from nodeplan_cli import workflows
from nodeplan_cli.commands import console
from nodeplan_cli.project.scaffold import scaffold
from nodeplan_cli.project.stack import NAME_RULE, StackName


@click.command()
@click.argument(
    "directory", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path)
)
@click.option(
    "-s", "--stack", "stacks", multiple=True, metavar="NAME", help="Default: dev. May be repeated."
)
@click.option("--backend", metavar="URL", help="Where the state is kept. Default: in .nodeplan.")
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Also write CI workflows.")
def init(
    directory: Path,
    stacks: tuple[str, ...],
    backend: str | None,
    ci: Literal["github", "gitlab"] | None,
) -> None:
    """Start a project.

    In an existing one it adds the stacks and workflows that are missing, and overwrites nothing.
    The workflows go to the root of the git repository, and apply the stacks in the order given.
    """
    if bad := [name for name in stacks if not StackName.parse(name)]:
        raise click.BadParameter(f"{bad[0]!r} must be {NAME_RULE}.", param_hint="--stack")
    if backend is not None and "://" not in backend:
        message = f"{backend!r} is not a URL, such as s3://bucket or file:///srv/state."
        raise click.BadParameter(message, param_hint="--backend")
    result = scaffold(directory.absolute(), stacks, backend, ci)
    console.show_lines(printable(f"  wrote  {name}") for name in result.written)
    console.show_lines(printable(f"  kept   {name}") for name in result.kept)
    if any(name.endswith("apply-stack.yml") for name in result.written) and result.stacks[1:]:
        console.show_lines(["", f"A merge applies, in this order: {', '.join(result.stacks)}."])
    if result.lacks_include:
        entry, file = f"- local: {workflows.GITLAB_INCLUDE}", "the repository's .gitlab-ci.yml"
        console.show_lines(["", f"Add `{entry}` under `include:` in {file}."])
    if stacks and not result.is_new and (result.kept or not ci):
        console.show_lines(["", "If the project has CI workflows, add the stack to their lists."])
    if result.is_new:
        enter = [] if directory.resolve() == Path.cwd() else [f"cd {shlex.quote(str(directory))}"]
        first = result.stacks[0]
        steps = [
            *enter,
            "nodeplan sandbox up    # or set kubernetes:context to a cluster of your own",
            f"$EDITOR stacks/{first.rpartition('/')[2]}.py",
            f"nodeplan plan --stack {first}",
        ]
        console.show_lines(["", "Next:", *(printable(f"  {step}") for step in steps)])
