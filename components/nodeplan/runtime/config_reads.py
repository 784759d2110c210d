"""Notes which config keys a program asks for, and whether by a getter that keeps Pulumi's mark."""

from __future__ import annotations

import functools
import linecache
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import pulumi

from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.values import Struct, field
from nodeplan.model.words import nearest, suggest
from nodeplan.stack.config_slips import INVALID_CONFIG, guess_key, place
from nodeplan.stack.project import ProjectFiles

UNREAD_CONFIG = warning("unread-config", "Nothing reads this config key")

_QUOTED = r"""["']([\w.-]+)["']"""
_PLAIN_GETTER = r"(?:get|require)(?:_bool|_int|_float|_object)?"


class _Reads(Struct):
    asked: set[str] = field(default_factory=set)
    plainly: set[str] = field(default_factory=set)


_READS: WeakKeyDictionary[pulumi.Resource, _Reads] = WeakKeyDictionary()


def _find_reads() -> _Reads:
    root = pulumi.runtime.get_root_resource()
    return _Reads() if root is None else _READS.setdefault(root, _Reads())


def _watch(getter: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a method of `pulumi.Config` note the key too."""

    @functools.wraps(getter)
    def get(config: pulumi.Config, key: str, *more: Any, **named: Any) -> Any:
        _find_reads().asked.add(config.full_key(key))
        if re.fullmatch(_PLAIN_GETTER, getter.__name__):
            _find_reads().plainly.add(config.full_key(key))
        return getter(config, key, *more, **named)

    return get


def _read_source_so_far() -> Iterator[str]:
    """Reads those of the program's modules that may have run before nodeplan was imported."""
    for module in list(sys.modules.values()):
        file = str(vars(module).get("__file__")) if isinstance(module, ModuleType) else ""
        if "site-packages" not in file and (
            module is sys.modules["__main__"] or file.startswith(str(Path.cwd()))
        ):
            yield "".join(linecache.getlines(file))


def was_read_plainly(key: str) -> bool:
    """Whether the program has read the key with a getter that gives no secret Output."""
    return key in _find_reads().plainly or key.partition(":")[2] in _EARLY_PLAINLY


def report_unread(keys: Iterable[str]) -> Iterator[Diagnostic]:
    """Reports the keys that nothing reads: as errors, if they were meant as settings of ours."""
    name, asked, keys = pulumi.get_project(), _find_reads().asked, set(keys)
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
        elif space != name and nearest(space, [name], cutoff=0.8):
            code, guess = UNREAD_CONFIG, f"{name}:{short}"
        else:
            continue  # It is a provider's, which reads its keys itself.
        fix = suggest(guess, "Remove it, or read it in the program.")
        yield place(code(f"{key} has no effect.", fix, field=key), project, pulumi.get_stack())


_SOURCE = "\n".join(_read_source_so_far()) if pulumi.runtime.get_root_resource() else ""
_EARLY = frozenset(re.findall(_QUOTED, _SOURCE))
_EARLY_PLAINLY = frozenset(re.findall(rf"\.{_PLAIN_GETTER}\(\s*{_QUOTED}", _SOURCE))
for _name in filter(re.compile("get|require").match, dir(pulumi.Config)):
    setattr(pulumi.Config, _name, _watch(getattr(pulumi.Config, _name)))
