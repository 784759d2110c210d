"""A stack's stored side: its state, its decrypted config and its lock."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import yaml

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.stack.config_files import Config, read_stack_document
from nodeplan.stack.configuration import NO_ORGANIZATION
from nodeplan.stack.state import count_unread_secrets, has_hook
from nodeplan_cli.engine import environments, locks
from nodeplan_cli.engine.failures import explain_complaint
from nodeplan_cli.engine.process import Pulumi
from nodeplan_cli.project.stack import Stack
from nodeplan_cli.toolchain import Progress

Deployment = dict[str, Any]

_NO_STACK = re.compile(r"^error: no stack named '.*' found", re.MULTILINE)


class Backend:
    """Reads and edits one stack through `pulumi` commands."""

    def __init__(self, stack: Stack, progress: Progress) -> None:
        self.stack = stack
        self.pulumi = Pulumi(stack.project, progress)
        self._inherited: list[tuple[str, Any, bool]] | None = None

    def export_state(self) -> Deployment | None:
        """Reads the state, with the secrets open that a plan reads. None if never applied."""
        result = self._run("stack", "export")
        if result.returncode and _NO_STACK.search(result.stderr):
            self.stack.require_defined()
            return None
        found: Deployment = json.loads(self._check(result))["deployment"] or {}
        # Deriving the key doubles the time.
        if result.stdout.count('"ciphertext"') > count_unread_secrets(found.get("resources") or ()):
            found = json.loads(self._ask("stack", "export", "--show-secrets"))["deployment"]
        return found

    @cached_property
    def organization(self) -> str:
        """The organization that the program will hear: for a bare name, the default or the user."""
        if self.stack.organization or not self.stack.project.may_use_cloud:
            return self.stack.organization or NO_ORGANIZATION
        default = self.pulumi.run("org", "get-default")
        if "support organizations" in default.stderr:
            return NO_ORGANIZATION
        words = self._check(default).split()
        return words[0] if len(words) == 1 else self.read("whoami").strip()

    def decrypt_config(self) -> Config:
        entries = json.loads(self._ask("config", "--json", "--show-secrets"))
        values = {key: entry.get("value", "") for key, entry in entries.items()}
        return Config(values, tuple(key for key, entry in entries.items() if entry["secret"]))

    def set_config(self, key: str, text: str, *, is_secret: bool) -> None:
        # On standard input, since other users see a command line. Pulumi drops one newline.
        kind = "--secret" if is_secret else "--plaintext"
        self._ask("config", "set", kind, key, text=f"{text}\n")

    def enter_environment(self) -> None:
        """Takes on what the stack's Pulumi ESC environments give to its program."""
        if self._inherited is None:
            named = read_stack_document(self.stack.project, self.stack.name).get("environment")
            self._inherited = environments.enter(named, self.read)

    def create(self, *flags: str) -> None:
        provider = read_stack_document(self.stack.project, self.stack.name).get("secretsprovider")
        chosen = [f"--secrets-provider={provider}"] if provider else []
        result = self._run("stack", "init", "--no-select", *chosen, *flags)
        if "already exists" not in result.stderr:
            self._check(result)

    @contextmanager
    def standing_in(self, *, unless: bool) -> Iterator[None]:
        """Uses an empty stack in a backend of its own, so that a first plan writes nothing."""
        if unless:
            yield
            return
        self.enter_environment()
        stack, variables = self.stack, self.pulumi.variables
        document = read_stack_document(stack.project, stack.name)
        inherited = environments.merge_config(self._inherited or [], document, stack)
        with tempfile.TemporaryDirectory() as folder:
            self.stack = Stack(stack.project, stack.name)
            self.pulumi.variables = variables | {"PULUMI_BACKEND_URL": f"file://{folder}"}
            if not {"encryptionsalt", "secretsprovider"} & document.keys():
                self.pulumi.variables["PULUMI_CONFIG_PASSPHRASE"] = ""
            self.pulumi.config_file = _copy_project(stack, Path(folder))
            try:
                self.create(f"--cwd={folder}")
                for key, (text, is_secret) in inherited.items():
                    self.set_config(key, text, is_secret=is_secret)
                yield
            finally:
                self.stack, self.pulumi.variables = stack, variables
                self.pulumi.config_file = None

    def list_lock_holders(self) -> list[locks.LockOwner]:
        """Finds who has locked the stack. No command shows that, but `init` locks first."""
        return locks.parse_holders(self._run("stack", "init", "--no-select").stderr)

    def break_lock(self) -> None:
        self._ask("cancel", "--yes")

    def find_running_update(self) -> str | None:
        """Says who is updating the stack, where that shows without taking the lock."""
        project, name = self.stack.project, self.stack.name
        if folder := project.state_folder:
            found = locks.read_holders(folder / ".pulumi/locks/organization" / project.name / name)
            return " and ".join(str(h) for h in found if h.is_alive or not h.is_local) or None
        if not project.may_use_cloud:
            return None
        listed = json.loads(self.read("stack", "ls", "--json"))
        ours = (each for each in listed if f"/{self.stack.reference}".endswith(f"/{each['name']}"))
        return "someone" if any(each.get("updateInProgress") for each in ours) else None

    def read(self, *arguments: str) -> str:
        """Gives what a `pulumi` command prints. Raises if it fails."""
        return self._check(self.pulumi.run(*arguments))

    def read_history(self) -> list[dict[str, Any]]:
        """Lists the stack's updates, newest first."""
        return json.loads(self._ask("stack", "history", "--json", "--page-size=0")) or []

    def clear_pending_operations(self) -> None:
        with self._editing() as deployment:
            deployment.pop("pending_operations", None)

    def drop_hooks(self) -> None:
        """Takes nodeplan's hook out of the state, for a deletion that runs no program."""
        with self._editing() as deployment:
            for resource in deployment["resources"]:
                if has_hook(resource):
                    del resource["resourceHooks"]["BeforeDelete"]  # An empty list would count.

    def drop(self, urns: Collection[str]) -> None:
        """Takes resources out of the state. `pulumi state delete` would take dependents too."""
        with self._editing() as deployment:
            deployment["resources"] = [r for r in deployment["resources"] if r["urn"] not in urns]
            for resource in deployment["resources"]:
                by_property = resource.get("propertyDependencies") or {}
                for needed in filter(None, (resource.get("dependencies"), *by_property.values())):
                    needed[:] = [urn for urn in needed if urn not in urns]

    @contextmanager
    def _editing(self) -> Iterator[Deployment]:
        document = json.loads(self._ask("stack", "export"))
        yield document["deployment"]
        self._ask("stack", "import", text=json.dumps(document))

    def _ask(self, *arguments: str, text: str = "") -> str:
        return self._check(self._run(*arguments, text=text))

    def _run(self, *arguments: str, text: str = "") -> CompletedProcess[str]:
        return self.pulumi.run(*arguments, f"--stack={self.stack.reference}", text=text)

    def _check(self, result: CompletedProcess[str]) -> str:
        if result.returncode:
            raise NodeplanError(explain_complaint(result.stderr, self.stack))
        return result.stdout


def _copy_project(stack: Stack, folder: Path) -> Path:
    """Gives a copy of the stack's file, which Pulumi may write to. It names no environment, as
    only Pulumi Cloud has them."""
    settings = {"name": stack.project.name, "runtime": "python"}
    (folder / "Pulumi.yaml").write_text(json.dumps(settings))
    file, copy = stack.project.config_file(stack.name), folder / f"Pulumi.{stack.name}.yaml"
    if read_stack_document(stack.project, stack.name).get("environment"):
        # Nodes keep each value as it was written, for the engine to read.
        root: Any = yaml.compose(file.read_bytes(), yaml.CBaseLoader)
        root.value = [pair for pair in root.value if pair[0].value != "environment"]
        copy.write_text(yaml.serialize(root, Dumper=yaml.BaseDumper, allow_unicode=True), "utf-8")
    elif file.exists():
        copy.write_bytes(file.read_bytes())
    return copy
