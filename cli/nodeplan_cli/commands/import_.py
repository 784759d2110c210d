"""`nodeplan import`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from nodeplan import files
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import Cluster
from nodeplan.declare.checks import locate_and_redact
from nodeplan.declare.declaration import DEFAULT_NAMESPACE
from nodeplan.declare.variables import check_variables
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error, has_errors, warning
from nodeplan.model.objects import Objects
from nodeplan.model.words import format_count
from nodeplan.plan.inputs import Options
from nodeplan.stack.configuration import read_default_connection, read_stack_settings
from nodeplan_cli.commands import console, options
from nodeplan_cli.importing import Imported, generate
from nodeplan_cli.importing.secrets import ImportedSecret
from nodeplan_cli.operations.stored import StoredStack, open_config
from nodeplan_cli.project.layout import Project
from nodeplan_cli.project.stack import Stack

WOULD_OVERWRITE = error("would-overwrite", "The file already holds a program")
SECRET_NEEDED = warning("import-secret", "A secret must be put in the stack's config")


@click.command("import")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    multiple=True,
    metavar="NS",
    help="Only this namespace; for files, also that of objects which name none. May be repeated.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    help="Write here, and not to standard output.",
)
@click.option("--force", is_flag=True, help="Overwrite a file that already holds code.")
@options.variables
@options.stack
def import_(
    paths: tuple[str, ...],
    namespaces: tuple[str, ...],
    out: Path | None,
    force: bool,
    variables: dict[str, str] | None,
    stack: str | None,
) -> None:
    """Write Python for objects that already exist.

    It reads the stack's cluster, or else each FILE: a file, a folder, or `-` for standard input.
    Secrets go into the stack's config, encrypted. The first plan of what it writes only adopts.
    """
    if out and not force and _holds_code(out):
        raise NodeplanError(
            WOULD_OVERWRITE(f"{out} would be lost.", "Pass --force, or use another.")
        )
    owner, connection = None, Connection()
    if paths:
        default = namespaces[0] if namespaces else DEFAULT_NAMESPACE
        loaded = files.load(paths, namespace=default, stdin=sys.stdin.buffer, variables=variables)
        found = [*loaded.diagnostics, *_check_variables(loaded)]
        if has_errors(found):
            raise NodeplanError(*found)
        objects = loaded.objects
        console.complain(found)
    else:
        if stack or Project.containing():
            entered = Stack.enter(stack)
            config = open_config(entered, console.progress).values
            connection = read_default_connection(config)
            owner = read_stack_settings(entered.project.name, entered.name, config, Options())[
                0
            ].owner
        cluster = Cluster(connection)
        objects = cluster.list_everything(namespaces)
        console.complain(cluster.report_unlisted())
    write = partial(generate, objects, namespaces=namespaces, owner=owner)
    imported = write()
    if imported.secrets and (stack or Project.containing()):
        imported = _store_secrets(Stack.enter(stack), imported, write)
    else:
        console.complain([_warn_not_stored(secret) for secret in imported.secrets])
    if out:
        out.write_text(imported.code, encoding="utf-8")
    else:
        click.echo(imported.code.encode(), nl=False)
    console.complain(imported.diagnostics)
    console.progress(
        f"Wrote {format_count(imported.count, 'component')}{f' to {out}' if out else ''}."
    )


def _store_secrets(stack: Stack, imported: Imported, write: Callable[..., Imported]) -> Imported:
    """Stores the secrets, under other keys where the config has other values for theirs."""
    stack.require_defined()
    stored, prefix = StoredStack(stack, console.progress), f"{stack.project.name}:"
    config = {key.removeprefix(prefix): value for key, value in stored.config.values.items()}
    if any(secret.key in config for secret in imported.secrets):
        imported = write(config=config)
    if new := {each.key: each.text for each in imported.secrets if each.key not in config}:
        file = stack.project.config_file(stack.name).relative_to(stack.project.root)
        console.progress(f"Encrypting {format_count(len(new), 'secret')} into {file}.")
        stored.store_secrets(new)
    return imported


def _warn_not_stored(secret: ImportedSecret) -> Diagnostic:
    return SECRET_NEEDED(
        f"The program reads this field from the config key {secret.key}.",
        "Import inside a project, which stores it there. Or run "
        f"`pulumi config set --secret {secret.key}`, and give a list one item a line.",
        at=secret.object,
        field=secret.path,
    )


def _check_variables(loaded: files.Loaded) -> Iterator[Diagnostic]:
    """Reports variables with no value. An object with a UID is an export, so its text is live."""
    live = Objects(manifest for manifest in loaded.objects if manifest.get("metadata.uid"))
    for item in (each.build({}) for each in loaded.declarations if each.templated):
        yield from locate_and_redact(item, check_variables(item, live))


def _holds_code(file: Path) -> bool:
    """Whether the file has more than comments, which is all that `init` writes."""
    lines = file.read_bytes().splitlines() if file.is_file() else ()
    return any(line.strip() and not line.startswith(b"#") for line in lines)
