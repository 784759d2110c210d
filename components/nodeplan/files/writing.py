"""Manifests as YAML that kubectl, nodeplan and PyYAML all read back unchanged."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import yaml

from nodeplan.files.scalars import resolve
from nodeplan.model.manifest import Unknown


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, value: str | Unknown) -> Any:
    text, style = str(value), None
    if not text.replace("\n", "").isprintable() or not isinstance(resolve(text), str):
        style = '"'
    elif "\n" in text.strip("\n"):
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Unknown, _represent_text)


def dump(manifests: Iterable[dict[str, Any]]) -> str:
    """Writes one document for each manifest, with its keys in their own order."""
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)
