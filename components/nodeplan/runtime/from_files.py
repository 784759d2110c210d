"""Declares components from ordinary manifests."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import pulumi

from nodeplan import files
from nodeplan.declare.declaration import DEFAULT_NAMESPACE, Declaration
from nodeplan.declare.redaction import holds_secret
from nodeplan.declare.sources import find_call_site
from nodeplan.files.scalars import spell_key
from nodeplan.kinds.registry import import_component
from nodeplan.model.diagnostics import warning
from nodeplan.model.mismatches import WRONG_TYPE
from nodeplan.model.schema import read_shape
from nodeplan.model.values import replace
from nodeplan.runtime.component import Component
from nodeplan.runtime.run import Run

KINDS_LEFT_OUT = warning("kinds-left-out", "Objects of other kinds are not applied")


def from_yaml(
    path: str | Path,
    adopt: bool = False,
    *,
    namespace: str = DEFAULT_NAMESPACE,
    rotate: bool = False,
    variables: Mapping[str, str | int] | None = None,
    skip: Collection[str] = (),
    opts: pulumi.ResourceOptions | None = None,
) -> list[Component]:
    """Declares the components for a file or folder of manifests.

    `namespace` is for objects that name none. `adopt`, `rotate` and `opts` apply to each.
    `variables` are the values of each `${NAME}` in the files, filled in as by clusterctl.
    `skip` leaves objects undeclared, by family ("capi"), by `Kind` or by `Kind.group`.
    """
    run = Run.current()
    texts = None if variables is None else dict(_spell_variables(variables, run))
    names = [skip] if isinstance(skip, str) else [str(name) for name in skip]
    loaded = files.load([path], namespace=namespace, variables=texts, skip=names)
    run.diagnostics += (
        find_call_site().locate(d) if d.field == "skip" else d for d in loaded.diagnostics
    )
    # A file may cut, recase or unescape a secret. What changes with its value is secret too.
    others = {
        name: _scramble(text)
        for name, text in (texts or {}).items()
        if holds_secret(text, run.secrets.texts) or run.secrets.find_key_in(text)
    }
    decoys = {}
    if texts and others:
        again = files.load([path], namespace=namespace, variables=texts | others, skip=names)
        decoys = {_locate(each): each.manifests for each in again.declarations}
    if loaded.skipped:
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(loaded.skipped.items()))
        fix = "Apply those by other means. To silence this, name them in `skip`."
        left_out = KINDS_LEFT_OUT(f"{path} also holds {kinds}.", fix)
        run.diagnostics.append(find_call_site().locate(left_out))
    components = []
    for declaration in loaded.declarations:
        kind = declaration.kind
        args = {"adopt": adopt, "rotate": rotate and "rotate" in read_shape(kind.args).fields}
        component: type[Component] = import_component(kind)
        decoy = decoys.get(_locate(declaration), ()) if others else None
        components.append(component._from(replace(declaration, args=args, decoys=decoy), opts))
    return components


def _scramble(text: str) -> str:
    """Makes another text that YAML reads in the same shape: its signs and escapes stay."""
    other = re.sub(r"(\\.)|[^\W_]", lambda c: c[1] or ("2" if c[0] == "1" else "1"), text)
    return other if other != text else f"{text}1"


def _locate(declaration: Declaration) -> tuple[object, ...]:
    return tuple((source.file, source.line) for source in declaration.sources)


def _spell_variables(variables: Mapping[str, object], run: Run) -> Iterator[tuple[str, str]]:
    for name, value in variables.items():
        if isinstance(value, str | int):
            yield name, spell_key(value)
        else:
            detail = f"The variable {name} is neither text nor a whole number."
            fix = "Give it as text. The files are read at once, so it cannot be an Output."
            run.diagnostics.append(
                find_call_site().locate(WRONG_TYPE(detail, fix, field="variables"))
            )
