"""Finds the keys in a stack's config that its program never asked for."""

from __future__ import annotations

import difflib
import linecache
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import pulumi

from nodeplan.declare.sources import shown_path
from nodeplan.model.diagnostics import Diagnostic, nearest, warning
from nodeplan.runtime import sdk
from nodeplan.stack.project import ProjectFiles

UNREAD_CONFIG = warning("unread-config", "Nothing reads this config key")

_ASKED: WeakKeyDictionary[pulumi.Resource, set[str]] = WeakKeyDictionary()


def _asked() -> set[str]:
    root = pulumi.runtime.get_root_resource()
    return set() if root is None else _ASKED.setdefault(root, set())


def _quoted_so_far() -> Iterator[str]:
    """The words in the program's modules that may have run before nodeplan was imported."""
    for module in list(sys.modules.values()):
        file = str(vars(module).get("__file__")) if isinstance(module, ModuleType) else ""
        if "site-packages" not in file and (
            module is sys.modules["__main__"] or file.startswith(str(Path.cwd()))
        ):
            yield from re.findall(r"""["']([\w.-]+)["']""", "".join(linecache.getlines(file)))


def unread(keys: Iterable[str]) -> Iterator[Diagnostic]:
    name, asked, keys = pulumi.get_project(), _asked(), set(keys)
    if not (suspects := sorted(key for key in keys - asked if not key.startswith("nodeplan:"))):
        return
    project = ProjectFiles.around()
    # A default in Pulumi.yaml is there for all stacks, which need not all read it.
    shared: Any = (project.settings.get("config") or {}) if project else {}
    file = project.config_file(pulumi.get_stack()) if project else None
    for key in suspects:
        space, _, short = key.partition(":")
        if space == name and short not in _EARLY and not {key, short} & {*shared}:
            guess = nearest(short, (each.partition(":")[2] for each in asked - keys))
            guess = guess and f"{name}:{guess}"
        elif space != name and (meant := _slip_for(space, ("nodeplan", "kubernetes", name))):
            guess = f"{meant}:{short}"
        else:
            continue
        fix = f"Did you mean {guess}?" if guess else "Remove it, or read it in the program."
        place = shown_path(str(file), project.root) if project and file else None
        yield UNREAD_CONFIG(f"{key} has no effect.", fix, file=place)


def _slip_for(space: str, known: tuple[str, ...]) -> str | None:
    """Any other namespace is a provider's, which reads its keys itself."""
    close = difflib.get_close_matches(space.lower(), known, n=1, cutoff=0.8)
    return close[0] if close and space not in known else None


_EARLY = frozenset(_quoted_so_far() if pulumi.runtime.get_root_resource() else ())
sdk.on_config_read(lambda key: _asked().add(key))
