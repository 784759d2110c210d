"""A stack's config as its program sees it: every value is text, and a list or map is JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from nodeplan.declare.redaction import Redactor
from nodeplan.model.manifest import UNDECRYPTED, leaves
from nodeplan.model.values import Struct
from nodeplan.stack.documents import Document
from nodeplan.stack.project import ProjectFiles

_ESCAPED_BY_GO = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


class Config(Struct, frozen=True):
    values: dict[str, str]
    secret_keys: tuple[str, ...] = ()
    complete: bool = True
    """False where only the engine can give the values for certain: there are secrets,
    environments, or unquoted values that it rewrites, such as `24.0` or a date."""
    public: frozenset[str] = frozenset()
    """The texts that stand in the files unencrypted."""

    @property
    def redactor(self) -> Redactor:
        return Redactor(_split_secrets((self.values[key] for key in self.secret_keys), self.public))


def list_secret_texts(
    secrets: Mapping[str, str], project: ProjectFiles | None, stack: str
) -> dict[str, frozenset[str]]:
    """Lists, by key, the texts that give secret config away once a plain getter has read it."""
    public = read_config(project, stack).public if project and secrets else frozenset()
    return {key: _split_secrets([value], public) for key, value in secrets.items()}


def _split_secrets(values: Iterable[str], public: frozenset[str]) -> frozenset[str]:
    """Lists each value, and the texts within it. Pulumi marks a whole map for one secret in it."""
    found = set()
    for value in values:
        found.add(value)
        with suppress(ValueError, RecursionError):
            found |= {leaf for _, leaf in leaves(json.loads(value)) if type(leaf) is str} - public
    return frozenset(found - {"", UNDECRYPTED})


def read_stack_document(project: ProjectFiles, stack: str) -> dict[str, Any]:
    return read_documents(project, stack)[-1].data


def read_documents(project: ProjectFiles, stack: str) -> list[Document]:
    """Reads the project's file and the stack's, whose config overrides it."""
    files = project.file, project.config_file(stack)
    return [Document.read(file) if file.is_file() else Document(file, {}) for file in files]


def qualify_key(key: object, project: str) -> str:
    """Spells a key as the program sees it: with a namespace, and less the old `:config:` infix."""
    return str(key).replace(":config:", ":", 1) if ":" in str(key) else f"{project}:{key}"


def read_config(project: ProjectFiles, stack: str) -> Config:
    shared, own = read_documents(project, stack)
    defaults = {
        key: value.get("value", value.get("default")) if isinstance(value, dict) else value
        for key, value in (shared.data.get("config") or {}).items()
    }
    pairs = [(key, value) for key, value in defaults.items() if value is not None]
    pairs += (own.data.get("config") or {}).items()
    given = {qualify_key(key, project.name): value for key, value in pairs}
    secret = tuple(key for key, value in given.items() if _holds_secret(value))
    entries = (each for each in (*shared.entries, *own.entries) if each.path[0] == "config")
    is_certain = all(each.is_certain for each in entries if each.path[1:])
    return Config(
        {key: spell_config_value(_seal(value)) for key, value in given.items()},
        secret,
        complete=is_certain and not secret and not own.data.get("environment"),
        public=frozenset(leaf for _, leaf in leaves(_seal(given)) if isinstance(leaf, str)),
    )


def _holds_secret(value: Any) -> bool:
    return any(steps[-1:] == ("secure",) for steps, _ in leaves(value))


def _seal(value: Any) -> Any:
    if isinstance(value, dict) and [*value] == ["secure"]:
        return UNDECRYPTED
    if isinstance(value, dict):
        return {spell_config_value(key): _seal(item) for key, item in value.items()}
    return [_seal(item) for item in value] if isinstance(value, list) else value


def spell_config_value(value: Any) -> str:
    """Spells a value as the engine hands it to a program."""
    if value is None or isinstance(value, str):
        return value or ""
    text = json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False, default=str)
    return text.translate(_ESCAPED_BY_GO)
