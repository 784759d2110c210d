"""Puts secrets in a stack's config, encrypted."""

from __future__ import annotations

import os
from collections.abc import Mapping

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.stack.config_files import stack_document
from nodeplan_cli.engine.failures import engine_failure
from nodeplan_cli.operations.stored import Stored
from nodeplan_cli.project.environment import EMPTY_PASSPHRASE


def store_secrets(stored: Stored, secrets: Mapping[str, str]) -> None:
    stack = stored.stack
    if not stored.exists:
        stored.backend.create()
    has_salt = "encryptionsalt" in stack_document(stack.project, stack.name)
    if has_salt and os.environ.get("PULUMI_CONFIG_PASSPHRASE") == "":
        detail = "PULUMI_CONFIG_PASSPHRASE is empty, so anyone could read the secrets."
        fix = "Run `pulumi stack change-secrets-provider passphrase`, and try again."
        raise NodeplanError(EMPTY_PASSPHRASE(detail, fix))
    for key, value in secrets.items():
        # On standard input, since other users see a command line. Pulumi drops one newline.
        arguments = "config", "set", "--secret", f"--stack={stack.reference}", key
        result = stored.backend.pulumi.run(*arguments, text=f"{value}\n")
        if result.code:
            raise NodeplanError(engine_failure(result.stderr, stack))
