"""A stack's config as its program sees it: every value is text, and a list or map is JSON."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from nodeplan.declare.redaction import Redactor
from nodeplan.model.manifest import UNDECRYPTED, leaves
from nodeplan.stack.documents import read_document
from nodeplan.stack.project import ProjectFiles


@dataclass(frozen=True)
class Config:
    values: dict[str, str]
    secret_keys: tuple[str, ...] = ()
    complete: bool = True
    """False where only the engine can give the values: it has secrets, dates or environments."""

    @property
    def redactor(self) -> Redactor:
        return Redactor(frozenset(self.values[key] for key in self.secret_keys) - {"", UNDECRYPTED})


def stack_document(project: ProjectFiles, stack: str) -> dict[str, Any]:
    file = project.config_file(stack)
    return read_document(file) if file.is_file() else {}


def read_config(project: ProjectFiles, stack: str) -> Config:
    document = stack_document(project, stack)
    defaults = {
        key: value.get("value", value.get("default")) if isinstance(value, dict) else value
        for key, value in (project.settings.get("config") or {}).items()
    }
    given = {
        str(key) if ":" in str(key) else f"{project.name}:{key}": value
        for source in (defaults, document.get("config") or {})
        for key, value in source.items()
        if value is not None
    }
    secret = tuple(key for key, value in given.items() if _holds_secret(value))
    # Pulumi rewrites a bare date, and engines differ in how.
    dated = any(re.match(r"\d{4}-\d\d?-\d", str(leaf)) for _, leaf in leaves(given))
    return Config(
        {key: _text(_sealed(value)) for key, value in given.items()},
        secret,
        complete=not secret and not dated and not document.get("environment"),
    )


def _holds_secret(value: Any) -> bool:
    return any(steps[-1:] == ("secure",) for steps, _ in leaves(value))


def _sealed(value: Any) -> Any:
    if isinstance(value, dict):
        return UNDECRYPTED if [*value] == ["secure"] else {k: _sealed(v) for k, v in value.items()}
    return [_sealed(item) for item in value] if isinstance(value, list) else value


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
