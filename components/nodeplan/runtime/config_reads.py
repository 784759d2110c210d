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

from nodeplan.model.diagnostics import Diagnostic, nearest, warning
from nodeplan.runtime import sdk
from nodeplan.stack.config_slips import INVALID_CONFIG, guess_key, place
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
    """An error for each key that was meant as a setting of ours, and a warning for the rest."""
    name, asked, keys = pulumi.get_project(), _asked(), set(keys)
    project = ProjectFiles.of_program(name)
    # A default in Pulumi.yaml is there for all stacks, which need not all read it.
    shared: Any = (project.settings.get("config") or {}) if project else {}
    for key in sorted(keys - asked):
        space, _, short = key.partition(":")
        if space in ("nodeplan", "kubernetes") or (
            short in _EARLY and (space == name or space in _EARLY)
        ):
            continue
        if guess := guess_key(key, name):
            code = INVALID_CONFIG
        elif space == name and not {key, short} & {*shared}:
            guess = nearest(short, (each.partition(":")[2] for each in asked - keys))
            code, guess = UNREAD_CONFIG, guess and f"{name}:{guess}"
        elif space != name and difflib.get_close_matches(space.lower(), [name], cutoff=0.8):
            code, guess = UNREAD_CONFIG, f"{name}:{short}"
        else:
            continue  # It is a provider's, which reads its keys itself.
        fix = f"Did you mean {guess}?" if guess else "Remove it, or read it in the program."
        yield place(code(f"{key} has no effect.", fix, field=key), project, pulumi.get_stack())


_EARLY = frozenset(_quoted_so_far() if pulumi.runtime.get_root_resource() else ())
sdk.on_config_read(lambda key: _asked().add(key))
