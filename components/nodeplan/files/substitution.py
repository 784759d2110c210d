"""Fills in `${VARIABLES}` as Flux does in its strict mode, in values that are already parsed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nodeplan.declare.variables import is_exempt
from nodeplan.files.lines import Lines
from nodeplan.files.parsing import DUPLICATE_KEY
from nodeplan.files.scalars import resolve
from nodeplan.model.diagnostics import Diagnostic, nearest
from nodeplan.model.manifest import Steps, compact, path_text
from nodeplan.model.mismatches import UNSUBSTITUTED

_TOKEN = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)([^}]*)\}", re.ASCII)
_DEFAULT = re.compile(r"(?::[-=]|=)((?:(?!\$\{).)*)", re.DOTALL)


def substituted(
    body: dict[str, Any], lines: Mapping[Steps, int], variables: Mapping[str, str]
) -> tuple[dict[str, Any], list[Diagnostic]]:
    """A value cannot add fields. Unquoted, it may be a number or a boolean, or absent if empty."""
    if is_exempt(body):
        return body, []
    assert isinstance(lines, Lines)
    filling = _Filling(variables, lines)
    head = {name: body[name] for name in ("apiVersion", "kind")}
    filled = filling.value(body, ())
    head |= {name: filling.text(text, (name,)) or text for name, text in head.items()}
    return filled | head, filling.problems


@dataclass
class _Filling:
    variables: Mapping[str, str]
    lines: Lines
    problems: list[Diagnostic] = field(default_factory=list)

    def value(self, value: Any, at: Steps) -> Any:
        if isinstance(value, list):
            return [self.value(item, (*at, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            fields = {self.text(k, (*at, k)): self.value(v, (*at, k)) for k, v in value.items()}
            if len(fields) < len(value):
                detail, fix = "Two keys are alike once they are filled in.", "Keep one of them."
                self.problems.append(DUPLICATE_KEY(detail, fix, field=path_text(at)))
            return compact(fields)
        if not isinstance(value, str) or (text := self.text(value, at)) == value:
            return value
        return resolve(text) if self.lines.below(*at).unquoted else text

    def text(self, text: str, at: Steps) -> str:
        return _TOKEN.sub(lambda token: self.token(token, at), text) if "$" in text else text

    def token(self, token: re.Match[str], at: Steps) -> str:
        if token[0] == "$$":
            return "$"
        name, rest = token.groups()
        if default := _DEFAULT.fullmatch(rest):
            return self.variables.get(name) or default[1]
        if not rest and name in self.variables:
            return self.variables[name]
        if rest:
            detail = f"The variable {name} is used in a form other than ${{NAME:=default}}."
            fix = "Pipe the file through `flux envsubst`, or write $${...} for text."
        else:
            guess = nearest(name, self.variables)
            detail = f"The variable {name} is not among those given."
            fix = f"Is {guess} meant?" if guess else f"Give it, or write $${{{name}}} for text."
        self.problems.append(UNSUBSTITUTED(detail, fix, field=path_text(at)))
        return token[0]
