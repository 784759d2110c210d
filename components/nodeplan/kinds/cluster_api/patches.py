"""Finds the keys, tokens, secrets and passwords in Talos patches and other boot-time text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from nodeplan.model.manifest import Steps, leaves, peek

_WORDS = "secret|token|passw|passphrase|credential"
_SECRET_SECTION = re.compile(_WORDS, re.I)
_SECRET_FIELD = re.compile(
    r"(?:(?<!public)(?<!public[-_])keys?(?:[-_]?data)?|(?<![a-z])(?:auth|pass|psk)|authorization)$",
    re.I,
)
_ASSIGNED_NAME = re.compile(r"(?<![\w.-])([\w.-]++)[\"']?\s*+[:=]")
_SECRET_TEXT = re.compile(
    rf"PRIVATE KEY-----|://[^\s/:@]*+:[^\s/@]++@"
    rf"|\b(?:kind|name)[\"']?\s*+:\s*+[\"']?[\w.-]{{0,64}}(?:{_WORDS}|key\b)",
    re.I,
)


def patch_secrets(spec: Any, at: Steps) -> Iterator[Steps]:
    """In the configPatches and strategicPatches of the spec that lies at `at`."""
    for index, patch in _items(spec, "configPatches"):
        path, here = peek(patch, "path"), (*at, "configPatches", index, "value")
        value = peek(patch, "value")
        if not isinstance(path, str):
            yield here
        else:
            yield from ((*here, *steps) for steps in secret_leaves(path.split("/"), value))
    # A document is one value, so one secret in it hides all of it.
    for index, document in _items(spec, "strategicPatches"):
        if any(True for _ in secret_leaves((), document)):
            yield *at, "strategicPatches", index


def _items(spec: Any, name: str) -> Iterator[tuple[int, Any]]:
    found = peek(spec, name)
    return enumerate(found if isinstance(found, list) else ())


def secret_leaves(pointer: Sequence[str], value: Any) -> Iterator[Steps]:
    for steps, leaf in leaves(value):
        if leaf is None or isinstance(leaf, bool | dict | list):
            continue
        names = [name for name in map(str, (*pointer, *steps)) if not _is_position(name)]
        siblings = peek(value, steps[:-1])
        if steps[-1:] == ("value",):
            # As in {name: API_TOKEN, value: ...}.
            names[-1] = str(siblings.get("name") or siblings.get("key"))
        elif steps[-1:] == ("key",) and siblings.keys() & {"value", "effect", "operator"}:
            # The key of a taint or of a label test is only a name.
            names.pop()
        if _is_secret_name(names) or (isinstance(leaf, str) and holds_secret(leaf)):
            yield steps


def _is_position(name: str) -> bool:
    return name.isdigit() or name in ("-", "")


def _is_secret_name(names: Sequence[str]) -> bool:
    in_section = any(_SECRET_SECTION.search(name) for name in names)
    return in_section or any(_SECRET_FIELD.search(name) for name in names[-1:])


def holds_secret(text: str) -> bool:
    """For a file, a manifest, a URL or a kernel argument that a patch carries as text."""
    names = _ASSIGNED_NAME.findall(text)
    return bool(_SECRET_TEXT.search(text)) or any(_is_secret_name([name]) for name in names)
