"""Finds the objects in a document, and settles what each one is."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from nodeplan.declare.declaration import Source
from nodeplan.files.lines import Lines
from nodeplan.kinds import registry
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest, peek
from nodeplan.model.mismatches import MISSING_FIELD, WRONG_TYPE, find_variable, report_unsubstituted
from nodeplan.model.objects import GroupKind
from nodeplan.model.values import replace
from nodeplan.model.words import nearest, suggest

NOT_AN_OBJECT = error("not-a-manifest", "Document is not a Kubernetes object")
MISSPELT_KIND = error("misspelt-kind", "Kind or API group is misspelt")
OTHER_GROUP = warning("kind-in-other-group", "Object is skipped because of its API group")
NEEDLESS_NAMESPACE = warning("needless-namespace", "This kind has no namespace")

_HEAD = ("apiVersion", "kind")


def find_objects(
    value: Any, file: str, lines: Lines, problems: list[Diagnostic]
) -> Iterator[tuple[dict[str, Any], Source]]:
    """Yields the document's object, or the items of its list. Each has an apiVersion and a kind."""
    source = Source(file, lines.line, lines)
    if problem := _check_object(value):
        problems.append(source.locate(problem))
    elif not value["kind"].endswith("List") or ("items" not in value and "spec" in value):
        yield value, source
    elif isinstance(items := value.get("items", []), list):
        # The API server leaves these two out of the items of a typed list.
        implied = {"apiVersion": value["apiVersion"], "kind": value["kind"].removesuffix("List")}
        for index, item in enumerate(items):
            whole = implied | item if implied["kind"] and isinstance(item, dict) else item
            if whole is not None:
                yield from find_objects(whole, file, lines.descend("items", index), problems)
    else:
        problem = WRONG_TYPE("It must be a list.", "Start each object with '- '.", field="items")
        problems.append(source.locate(problem))


def _check_object(value: Any) -> Diagnostic | None:
    if isinstance(value, list):
        fix = "Separate the objects with ---, or make them the items of a `kind: List`."
        return NOT_AN_OBJECT("It is a bare list.", fix)
    if not isinstance(value, dict):
        fix = "Remove it, or start it with # if it is a comment."
        return NOT_AN_OBJECT("It is a single value, not a map with apiVersion and kind.", fix)
    for name in _HEAD:
        if name not in value:
            guess = nearest(name, value)
            fix = suggest(guess and f"{name} for {guess}", "Add it, or leave this file out.")
            return NOT_AN_OBJECT(f"It has no {name}.", fix)
        if not isinstance(value[name], str) or not value[name]:
            return NOT_AN_OBJECT(f"Its {name} is not a name.", "Write it as text.", field=name)
    return None


def read_group_kind(body: dict[str, Any]) -> GroupKind:
    return body["apiVersion"].rpartition("/")[0], body["kind"]


def identify(body: dict[str, Any], namespace: str) -> tuple[Manifest | None, list[Diagnostic]]:
    """Puts the object in the namespace where a server would; None if it has no usable name."""
    metadata = body.get("metadata", {})
    if not isinstance(metadata, dict):
        fix = "Indent name and namespace below it."
        return None, [WRONG_TYPE("It must be a map.", fix, at=body["kind"], field="metadata")]
    if problems := list(_check_names(body["kind"], metadata)):
        return None, problems
    manifest, given = Manifest(body), metadata.get("namespace")
    if read_group_kind(body) not in _list_cluster_scoped():
        return manifest if given else manifest.set("metadata.namespace", namespace), []
    manifest = manifest.set("metadata.namespace", None)
    if given:
        detail = f"{body['kind']} belongs to the whole cluster, so {given} is ignored."
        field = "metadata.namespace"
        problems.append(NEEDLESS_NAMESPACE(detail, "Remove it.", at=manifest, field=field))
    return manifest, problems


def _check_names(kind: str, metadata: dict[str, Any]) -> Iterator[Diagnostic]:
    if metadata.get("name", "") == "":
        detail = "The object has no name."
        if "generateName" in metadata:
            detail = "With generateName alone, the object could not be found again."
        yield MISSING_FIELD(detail, "Set metadata.name.", at=kind, field="metadata.name")
    for name in ("name", "namespace"):
        if not isinstance(metadata.get(name, ""), str):
            fix = "Put it in quotes: YAML reads bare 123, no or on as a number or a boolean."
            yield WRONG_TYPE("It must be text.", fix, at=kind, field=f"metadata.{name}")


@cache
def _list_cluster_scoped() -> frozenset[GroupKind]:
    """Lists our kinds that have no namespace, those that they read, and those that hold pools."""
    apis = registry.index_apis()
    scoped = {name: kind for name, (kind, api) in apis.items() if not api.namespaced}
    read = {(each.group, each.kind) for kind in scoped.values() for each in kind.reads}
    containers = {("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")}
    return frozenset({*scoped, *(read - {*apis}), *containers})


def find_near_miss(body: dict[str, Any]) -> Diagnostic | None:
    """Says why an object of another kind may have been meant as one of ours."""
    if (problem := _find_near_miss(body["apiVersion"], body["kind"])) is None:
        return None
    name = peek(body, "metadata.name")
    at = f"{body['kind']}/{name}" if isinstance(name, str) else body["kind"]
    return replace(problem, object=at)


@lru_cache(maxsize=1024)
def _find_near_miss(api_version: str, kind: str) -> Diagnostic | None:
    for field, text in zip(_HEAD, (api_version, kind), strict=True):
        if variable := find_variable(text):
            return report_unsubstituted(variable, None, field)
    group = api_version.rpartition("/")[0]
    written = group or api_version
    known = {
        *registry.index_apis(),
        *((r.group, r.kind) for each in registry.list_kinds() for r in each.reads),
    }
    if (group, kind) in known:
        return None
    is_real_group = any(group and group == other for other, _ in known)
    alike = [api for _, api in registry.index_apis().values() if _is_slip(kind, api.kind)]
    for api in alike:
        if group == api.group:
            detail = f"nodeplan knows no {kind} in {group}."
            return MISSPELT_KIND(detail, suggest(api.kind), field="kind")
    meant = [api for api in alike if not is_real_group and _is_slip(written, api.group)]
    if not (meant := meant or [api for api in alike if api.kind == kind]):
        return None
    is_slip = not group or (not is_real_group and _is_slip(group, meant[0].group))
    versions = " or ".join(api.api_version({}) for api in meant)
    return (MISSPELT_KIND if is_slip else OTHER_GROUP)(
        f"nodeplan knows no {kind} in {api_version}.",
        f"If you mean the {meant[0].kind} that it does know, write {versions}.",
        field="apiVersion",
    )


@cache
def _is_slip(written: str, meant: str) -> bool:
    """Whether one letter is wrong or swapped, or two too many or few. Kinds differ by more."""
    written = unicodedata.normalize("NFKC", written)
    if abs(len(written) - len(meant)) > 2:
        return False
    matcher = difflib.SequenceMatcher(None, written.lower(), meant.lower())
    shared = sum(block.size for block in matcher.get_matching_blocks())
    return len(written) + len(meant) - 2 * shared <= 2
