"""Writes components and their arguments as a Python module."""

from __future__ import annotations

import builtins
import keyword
import math
import re
import subprocess
from collections import Counter
from collections.abc import Mapping
from importlib import import_module
from itertools import count
from typing import Any

from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from nodeplan.declare.declaration import DEFAULT_NAMESPACE, Declaration
from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Kind
from nodeplan.model.manifest import Key, leaves
from nodeplan.model.schema import Shape, read_shape
from nodeplan.model.values import Struct, replace

_DOCSTRING = '"""Machine capacity that existed before this stack took it over."""'
_ROOT = "nodeplan"
_RESERVED = frozenset(
    {*dir(builtins), *keyword.kwlist, *keyword.softkwlist, *registry.list_families()}
    | {registry.find_package(kind).partition(".")[0] for kind in registry.list_kinds()}
    | {_ROOT, "pulumi", "config", "l"}
)
_LAST = ("labels", "annotations", "node_size", "extra", "rotate", "rotate_on_version", "adopt")
_LOOKUPS = {
    str: "config.require_secret({})",
    int: "config.require_secret_int({})",
    float: "config.require_secret_float({})",
    bool: "config.require_secret_bool({})",
    list: "config.require_secret({}).apply(str.splitlines)",
}
_COLUMNS = 88
_ANYTHING = Shape(object)


class SecretLookup(Struct, frozen=True):
    """An argument that is looked up in the stack's config."""

    key: str
    type: type


class Identifiers:
    """Hands out identifiers, each once."""

    def __init__(self, reserved: frozenset[str] = frozenset()) -> None:
        self._taken = set(reserved)

    def take(self, *wishes: str) -> str:
        """Takes the first free wish, else the last, which must start a word, with a number."""
        names = [_to_snake_case(wish) for wish in wishes]
        free = (name for name in names if name.isidentifier() and name not in self._taken)
        numbered = (f"{names[-1]}_{number}" for number in count(2))
        name = next(free, None) or next(name for name in numbered if name not in self._taken)
        self._taken.add(name)
        return name


def _to_snake_case(text: str) -> str:
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return "_".join(words)[:48].rstrip("_")


def write_module(components: Mapping[Key, Declaration]) -> str:
    """Writes the module for components that are in dependency order."""
    draft = _ModuleWriter(components, qualified=frozenset())
    code = draft.write()
    # Two families may export one name, and then theirs are written as `family.Name`.
    uses = Counter(name for names in draft.imports.values() for name in names)
    clashing = {
        module
        for module, names in draft.imports.items()
        if module != _ROOT and any(uses[name] > 1 for name in names)
    }
    if clashing:
        code = _ModuleWriter(components, frozenset(clashing)).write()
    return _run_ruff("format", code=_run_ruff("check", "--select=I", "--fix-only", code=code))


def _run_ruff(*arguments: str, code: str) -> str:
    command = [find_ruff_bin(), *arguments, "--isolated", "--no-cache", "--quiet", "-"]
    # Away from the project, whose folders would decide which imports count as its own.
    done = subprocess.run(command, input=code.encode(), capture_output=True, check=True, cwd="/")
    return done.stdout.decode()


class _ModuleWriter:
    def __init__(self, components: Mapping[Key, Declaration], qualified: frozenset[str]) -> None:
        self.components = components
        self.qualified = qualified
        self.imports: dict[str, set[str]] = {}
        self.whole = set[str]()
        values = [leaf for item in components.values() for _, leaf in leaves(item.args)]
        self.has_secrets = any(isinstance(value, SecretLookup) for value in values)
        needed = {value for value in values if isinstance(value, Key)}
        names = Identifiers(_RESERVED)
        self.variables = {
            key: _name_variable(replace(key, name=item.name), names)
            for key, item in components.items()
            if key in needed
        }

    def write(self) -> str:
        statements = [self.write_statement(key) for key in self.components]
        imports = [f"import {module}" for module in self.whole]
        imports += (f"from {m} import {', '.join(names)}" for m, names in self.imports.items())
        if self.has_secrets:
            imports.append("import pulumi")
            statements.insert(0, "config = pulumi.Config()")
        return "\n\n".join([_DOCSTRING, "\n".join(imports), *statements]) + "\n"

    def refer_to(self, module: str, name: str) -> str:
        if module in self.qualified:
            parent, _, last = module.rpartition(".")
            if parent == _ROOT:
                return f"{self.refer_to(_ROOT, last)}.{name}"
            self.whole.add(module)
            return f"{module}.{name}"
        self.imports.setdefault(module, set()).add(name)
        return name

    def write_statement(self, key: Key) -> str:
        item = self.components[key]
        args = dict(item.args)
        if args.get("namespace") == DEFAULT_NAMESPACE:
            del args["namespace"]
        ordered = {name: args[name] for name in sorted(args, key=_rank_argument)}
        named = self.write_keywords(item.kind, read_shape(item.kind.args), ordered)
        component = self.refer_to(registry.find_package(item.kind), item.kind.name)
        assignment = f"{self.variables[key]} = " if key in self.variables else ""
        call = f"{assignment}{component}({item.name!r}, {named}"
        # A trailing comma gets each argument a line of its own.
        return call + (")" if len(call) < _COLUMNS else ",)")

    def write_keywords(self, kind: Kind, shape: Shape, value: dict[str, Any]) -> str:
        return ", ".join(
            f"{name}={self.write_expression(kind, shape.fields[name].shape, item)}"
            for name, item in value.items()
        )

    def write_expression(self, kind: Kind, shape: Shape, value: Any) -> str:
        shape = shape.narrow(value)
        inner = shape.item or _ANYTHING
        if isinstance(value, Key):
            return self.variables[value]
        if isinstance(value, SecretLookup):
            return _LOOKUPS[value.type].format(repr(value.key))
        if isinstance(value, list):
            return f"[{', '.join(self.write_expression(kind, inner, item) for item in value)}]"
        if not isinstance(value, dict):
            is_literal = not isinstance(value, float) or math.isfinite(value)
            return repr(value) if is_literal else f"float('{value}')"
        if shape.model and (module := find_exporter(kind, shape.model)):
            model = self.refer_to(module, shape.model.__name__)
            return f"{model}({self.write_keywords(kind, shape, value)})"
        shapes = {name: shape.fields[name].shape if shape.model else inner for name in value}
        items = (f"{n!r}: {self.write_expression(kind, shapes[n], value[n])}" for n in value)
        return f"{{{', '.join(items)}}}"


def find_exporter(kind: Kind, model: Any) -> str | None:
    """Finds the package from which users import a model."""
    for module in (_ROOT, registry.find_package(kind)):
        if getattr(import_module(module), model.__name__, None) is model:
            return module
    return None


def _name_variable(key: Key, names: Identifiers) -> str:
    noun = re.findall(r"[A-Z][a-z]*", key.kind)[-1]
    wishes = [key.name, f"{key.name} {noun}"]
    if key.namespace:
        wishes.append(f"{key.namespace} {key.name}")
    return names.take(*wishes, f"{noun} {key.name}")


def _rank_argument(name: str) -> int:
    return -1 if name == "namespace" else _LAST.index(name) + 1 if name in _LAST else 0
