"""Reads each diagnostic code, and the messages that are given with it, from the source.

`python -m scripts.codes` lists the codes that no test names.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, pairwise, product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLANK = "…"
"""Stands for what is only known when the problem occurs."""

_MOST_VARIANTS = 4
_Arguments = dict[str, ast.expr]


@dataclass
class Definition:
    name: str
    severity: str
    summary: str
    file: Path
    causes: dict[tuple[str, ...], list[str]] = field(default_factory=dict)
    """The wordings of its detail, under those of the fix that is given with them."""


@cache
def definitions() -> dict[str, Definition]:
    """Every code of both packages, by name."""
    files = sorted(file for root in ("components", "cli") for file in ROOT.glob(f"{root}/**/*.py"))
    modules = {file: ast.parse(file.read_text("utf-8")) for file in files}
    own = {file: dict(_defined(file, tree)) for file, tree in modules.items()}
    nodes = {file: list(ast.walk(tree)) for file, tree in modules.items()}
    functions = (n for every in nodes.values() for n in every if isinstance(n, ast.FunctionDef))
    helpers = list(filter(_code_names, functions))
    for file, tree in modules.items():
        visible = own[file] | {
            alias.asname or alias.name: code
            for node in nodes[file]
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            for code in [own.get(_file_of(node.module or ""), {}).get(alias.name)]
            if code
        }
        if visible:
            _Module(tree, visible, helpers).collect()
    return {code.name: code for codes in own.values() for code in codes.values()}


def _file_of(module: str) -> Path:
    root = "cli" if module.startswith("nodeplan_cli") else "components"
    file = ROOT / root / f"{module.replace('.', '/')}.py"
    return file if file.exists() else file.with_suffix("") / "__init__.py"


def _defined(file: Path, tree: ast.Module) -> Iterator[tuple[str, Definition]]:
    for statement in tree.body:
        match statement:
            case ast.Assign(
                [ast.Name(variable)],
                ast.Call(
                    ast.Name("error" | "warning" as severity),
                    [ast.Constant(str(name)), ast.Constant(str(summary))],
                ),
            ):
                yield variable, Definition(name, severity, summary, file.relative_to(ROOT))


class _Module:
    """Follows names to the text that they may hold, as far as one module shows."""

    def __init__(
        self, tree: ast.Module, codes: dict[str, Definition], helpers: list[ast.FunctionDef]
    ) -> None:
        self._tree, self._codes, self._helpers = tree, codes, helpers
        self._parents = {c: node for node in ast.walk(tree) for c in ast.iter_child_nodes(node)}
        self._calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]

    def collect(self) -> None:
        for call in self._calls:
            for codes, given in self._occurrences(call):
                fixes = self._texts(given["fix"]) if "fix" in given else []
                for flag in self._texts(given["flag"])[:1] if "flag" in given else ():
                    fixes = [f"{fix.removesuffix('.')}, or pass {flag}." for fix in fixes]
                details = self._texts(given["detail"]) if "detail" in given else []
                for code in codes:
                    code.causes.setdefault(tuple(fixes), []).extend(details)

    def _occurrences(self, call: ast.Call) -> Iterator[tuple[list[Definition], _Arguments]]:
        """A call of a code, or of a helper that takes one and calls it."""
        if codes := self._codes_in(call.func):
            yield codes, _arguments(call, ["detail", "fix"])
        elif codes := [code for each in call.args for code in self._codes_in(each)]:
            for helper in (each for each in self._helpers if each.name == _callee(call)):
                parameters = _parameters(helper)
                if len(call.args) + len(call.keywords) >= len(parameters) >= len(call.args):
                    passed = _arguments(call, parameters)
                    for inner in ast.walk(helper):
                        if isinstance(inner, ast.Call) and _callee(inner) in _code_names(helper):
                            yield codes, _arguments(inner, ["detail", "fix"]) | passed

    def _codes_in(self, node: ast.expr) -> list[Definition]:
        match node:
            case ast.IfExp(_, first, second):
                return [*self._codes_in(first), *self._codes_in(second)]
            case ast.Name(name) if name in self._codes:
                return [self._codes[name]]
            case ast.Name("code"):
                return [code for each in self._assigned(node) for code in self._codes_in(each)]
        return []

    def _enclosing(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _assigned(self, name: ast.Name) -> list[ast.expr]:
        """The values of the assignments that can reach this use of a name."""
        found: list[ast.expr] = []
        for inner, outer in pairwise((name, *self._enclosing(name))):
            for block in (getattr(outer, part, None) for part in ("body", "orelse")):
                if not isinstance(block, list) or inner not in block:
                    continue
                earlier = block if outer is self._tree else block[: block.index(inner)]
                for statement in reversed(earlier):
                    if values := list(_values(statement, name.id)):
                        found += values
                        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
                            return found
            if isinstance(outer, ast.FunctionDef) and name.id in _parameters(outer):
                return found
        return found

    def _passed(self, name: ast.Name) -> list[ast.expr]:
        """What the module's calls pass for a parameter."""
        for function in self._enclosing(name):
            if isinstance(function, ast.FunctionDef) and name.id in _parameters(function):
                calls = (call for call in self._calls if _callee(call) == function.name)
                given = (_arguments(call, _parameters(function)) for call in calls)
                return [each[name.id] for each in given if name.id in each]
        return []

    def _find_returned(self, function: str) -> Iterator[ast.expr]:
        """What a function of the module may return."""
        for each in self._tree.body:
            if isinstance(each, ast.FunctionDef) and each.name == function:
                yield from (
                    n.value for n in ast.walk(each) if isinstance(n, ast.Return) and n.value
                )

    def _texts(self, node: ast.expr, depth: int = 0) -> list[str]:
        def of(*nodes: ast.expr) -> list[str]:
            return [text for each in nodes for text in self._texts(each, depth + 1)] or [BLANK]

        def joined(*parts: ast.expr) -> list[str]:
            return ["".join(each) for each in islice(product(*map(of, parts)), _MOST_VARIANTS)]

        match node if depth < 8 else None:
            case ast.Constant(str() | int() as value):
                texts = [str(value)]
            case ast.JoinedStr(parts):
                texts = joined(*parts)
            case ast.BinOp(left, ast.Add(), right):
                texts = joined(left, right)
            case ast.FormattedValue(value):
                texts = of(value)
            case ast.IfExp(_, first, second):
                texts = of(first, second)
            case ast.BoolOp(_, values):
                texts = of(*values)
            case ast.Name() as name:
                texts = of(*self._assigned(name) or self._passed(name))
            case ast.Call(ast.Name("suggest_nearest" | "suggest"), [_, *_, otherwise]):
                texts = [f"Did you mean {BLANK}?", *of(otherwise)]
            case ast.Call(ast.Name(name)) if name.startswith("_advise"):
                texts = of(*self._find_returned(name))
            case _:
                texts = [BLANK]
        return list(dict.fromkeys(texts))


def _values(statement: ast.AST, name: str) -> Iterator[ast.expr]:
    """What a statement may assign to a name."""
    match statement:
        case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
            yield from [value] if target == name and value else []
        case ast.AugAssign(ast.Name(target) as earlier, ast.Add(), value):
            yield from [ast.BinOp(earlier, ast.Add(), value)] if target == name else []
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = zip(targets, values, strict=False)
            yield from (v for t, v in pairs if isinstance(t, ast.Name) and t.id == name)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            pass
        case _:
            for child in ast.iter_child_nodes(statement):
                yield from _values(child, name)


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _code_names(function: ast.FunctionDef) -> list[str]:
    """Its parameters that take a code."""
    return [a.arg for a in function.args.args if getattr(a.annotation, "id", None) == "Code"]


def _parameters(function: ast.FunctionDef) -> list[str]:
    every = (*function.args.args, *function.args.kwonlyargs)
    return [each.arg for each in every if each.arg not in ("self", "cls")]


def _arguments(call: ast.Call, parameters: list[str]) -> _Arguments:
    by_name = {each.arg: each.value for each in call.keywords if each.arg}
    return dict(zip(parameters, call.args, strict=False)) | by_name


def unnamed() -> list[Definition]:
    """The codes that no test names. A test may still produce one, and match its words."""
    tests = "\n".join(file.read_text("utf-8") for file in ROOT.glob("tests/**/*.py"))
    words = set(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", tests))
    return [code for code in definitions().values() if code.name not in words]


if __name__ == "__main__":
    for each in unnamed():
        print(f"{each.file}: {each.name}")
