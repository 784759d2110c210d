"""A stack as it is stored: its config and its state, each read once."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options, Settings
from nodeplan.stack.config_files import Config, read_config, read_stack_document
from nodeplan.stack.configuration import NO_ORGANIZATION, read_stack_settings
from nodeplan.stack.state import State
from nodeplan_cli.engine.backend import Backend
from nodeplan_cli.project.environment import EMPTY_PASSPHRASE
from nodeplan_cli.project.stack import Stack
from nodeplan_cli.toolchain import Progress


class StoredStack:
    """A stack's config and state."""

    def __init__(self, stack: Stack, progress: Progress) -> None:
        self.stack, self.backend, self.progress = stack, Backend(stack, progress), progress
        # The engine exports the state while this process runs the program.
        self._deployment = ThreadPoolExecutor(1).submit(self.backend.export_state)
        if not stack.organization and self.backend.organization != NO_ORGANIZATION:
            self.stack = Stack(stack.project, f"{self.backend.organization}/{stack.name}")

    @classmethod
    def enter(cls, reference: str | None, progress: Progress) -> StoredStack:
        """Opens a stack of the project that this process is in. See `Stack.enter`."""
        return cls(Stack.enter(reference), progress)

    @property
    def exists(self) -> bool:
        return self._deployment.result() is not None

    @property
    def resources(self) -> list[dict[str, Any]]:
        return (self._deployment.result() or {}).get("resources") or []

    @property
    def has_pending_operations(self) -> bool:
        return bool((self._deployment.result() or {}).get("pending_operations"))

    @cached_property
    def state(self) -> State:
        return State.of(self.resources)

    @cached_property
    def config(self) -> Config:
        config = read_config(self.stack.project, self.stack.name)
        if config.complete:
            return config
        self.backend.enter_environment()
        with self.backend.standing_in(unless=self.exists):
            return replace(self.backend.decrypt_config(), public=config.public)

    def store_secrets(self, secrets: Mapping[str, str]) -> None:
        """Puts them in the stack's config, encrypted."""
        if not self.exists:
            self.backend.create()
        has_salt = "encryptionsalt" in read_stack_document(self.stack.project, self.stack.name)
        if has_salt and os.environ.get("PULUMI_CONFIG_PASSPHRASE") == "":
            detail = "PULUMI_CONFIG_PASSPHRASE is empty, so anyone could read the secrets."
            fix = "Run `pulumi stack change-secrets-provider passphrase`, and try again."
            raise NodeplanError(EMPTY_PASSPHRASE(detail, fix))
        for key, text in secrets.items():
            self.backend.set_config(key, text, is_secret=True)

    def read_settings(self, options: Options) -> tuple[Settings, list[Diagnostic]]:
        names = self.stack.project.name, self.stack.name
        return read_stack_settings(*names, self.config.values, options, self.backend.organization)


def open_config(stack: Stack, progress: Progress) -> Config:
    """Reads a config that says which cluster the stack uses, with the engine only if it must."""
    stack.require_defined()
    config = read_config(stack.project, stack.name)
    has_environment = read_stack_document(stack.project, stack.name).get("environment")
    if has_environment or any(key.startswith("kubernetes:") for key in config.secret_keys):
        return StoredStack(stack, progress).config
    return config
