"""Recognises what SOPS has encrypted, so that ciphertext is never sent as a value."""

from __future__ import annotations

import shlex
from typing import Any

from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import leaves, peek

ENCRYPTED = error("encrypted-file", "File is encrypted with SOPS")

MARK = "ENC[AES256_GCM,"


def holds_ciphertext(value: Any) -> bool:
    return any(isinstance(leaf, str) and MARK in leaf for _, leaf in leaves(value))


def hides_its_kind(value: Any) -> bool:
    return holds_ciphertext(value) and MARK in str(peek(value, "kind") or MARK)


def is_secret(value: Any) -> bool:
    """Whether it is a Secret or a ConfigMap, by its keys, which SOPS leaves readable."""
    keys = set(value) if isinstance(value, dict) else set()
    return "kind" in keys and "spec" not in keys and bool(keys & {"data", "stringData"})


def refuse_ciphertext(file: str, line: int) -> Diagnostic:
    return ENCRYPTED(
        "Its ciphertext would be sent in place of the values.",
        f"Decrypt it first: `sops decrypt {shlex.quote(file)} | nodeplan validate -`. For a stack, "
        "decrypt it to a file that git ignores, or declare the value as a Pulumi secret.",
        file=file,
        line=line,
    )
