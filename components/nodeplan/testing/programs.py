"""Runs what a test hands over: a function, or a stack of a real project."""

from __future__ import annotations

import contextlib
import importlib
import json
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from nodeplan.kinds import registry
from nodeplan.plan.inputs import Options, Settings
from nodeplan.runtime.collection import collect
from nodeplan.stack.config_files import Config, read_config
from nodeplan.stack.configuration import read_stack_settings
from nodeplan.stack.planning import Evaluation
from nodeplan.stack.project import ProjectFiles


@dataclass(frozen=True)
class Stack:
    """A project's stack, with the name, config and program that the command line would find."""

    name: str
    _: KW_ONLY
    root: str | Path = "."
    """The project's folder, or one inside it."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """Values to lay over the stack's own; None removes one."""


Program = Callable[[], object] | Stack


def evaluate(
    program: Program | None, config: Mapping[str, Any] | None, stack: str, options: Options
) -> tuple[Evaluation, Settings]:
    name, stored, given = "project", Config({}), dict(config or {})
    with contextlib.ExitStack() as cleanup:
        if isinstance(program, Stack):
            project = ProjectFiles.find(Path(program.root))
            name, stack, given = project.name, program.name, {**given, **program.config}
            if not project.defines(stack):
                raise project.refuse_stack(stack)
            stored, main = read_config(project, stack), project.main
            cleanup.enter_context(_isolate_imports(main.parent))
            program = lambda: runpy.run_path(str(main), run_name="__main__")  # noqa: E731
        merged = stored.values | {k if ":" in k else f"{name}:{k}": v for k, v in given.items()}
        values = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in merged.items()
            if value is not None
        }
        collected = collect(
            program or (lambda: None),
            project=name,
            stack_name=stack,
            config=values,
            secret_keys=stored.secret_keys,
        )
        settings, _ = read_stack_settings(
            name, stack, values, options
        )  # Paths start at the project.
    if collected.failure:
        raise collected.failure
    return collected.evaluation, settings


@contextlib.contextmanager
def _isolate_imports(folder: Path) -> Iterator[None]:
    """Imports the program's modules afresh, as they may read config or declare pools."""
    path, hidden = sys.path[:], _take_own_modules()
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        _take_own_modules()
        sys.modules.update(hidden)
        sys.path[:] = path


def _take_own_modules() -> dict[str, Any]:
    """Removes all but the standard library, installed packages, nodeplan and its families."""
    families = (registry.find_package(kind).partition(".")[0] for kind in registry.list_kinds())
    kept = {*sys.stdlib_module_names, *families, "__main__", "nodeplan_cli"}
    own = {
        name
        for name, module in list(sys.modules.items())
        if "." not in name and name not in kept and _is_own(module)
    }
    return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in own}


def _is_own(module: object) -> bool:
    spec = getattr(module, "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin]) if spec else ()
    return any(
        place and not {"site-packages", "dist-packages"} & {*Path(place).parts} for place in places
    )
