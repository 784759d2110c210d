"""Compares models with the upstream CRDs."""

from functools import cache

import yaml

from nodeplan.model.schema import to_openapi

HEAD = ("apiVersion", "kind", "metadata", "status")


@cache
def read_crd_versions(path):
    """Each version's schema, from a CRD of either apiextensions format."""
    documents = yaml.load_all(path.read_text(), yaml.CSafeLoader)
    spec = next(filter(None, documents))["spec"]
    common = spec.get("validation")
    versions = spec.get("versions") or [{"name": spec["version"]}]
    return {v["name"]: (v.get("schema") or common)["openAPIV3Schema"] for v in versions}


def find_schema_gaps(model, crd_schema, version=None, ignore=()):
    """The fields that the model lacks, invents or mistypes, such as `lacks spec.items[].name`.

    `ignore` holds paths in that spelling; what lies below them is ignored too.
    """
    return list(_find_gaps(to_openapi(model, version), crd_schema, "", {*HEAD, *ignore}))


def _find_gaps(ours, theirs, path, ignore):
    if "type" in ours and "type" in theirs and ours["type"] != theirs["type"]:
        yield f"mistypes {path}: {ours['type']} for {theirs['type']}"
        return
    our_fields, their_fields = ours.get("properties", {}), theirs.get("properties", {})
    for name in sorted({*our_fields, *their_fields}):
        below = f"{path}.{name}".lstrip(".")
        if below in ignore:
            continue
        if name not in our_fields:
            yield f"lacks {below}"
        elif name not in their_fields:
            yield f"invents {below}"
        else:
            if name in theirs.get("required", ()) and name not in ours.get("required", ()):
                yield f"does not require {below}"
            yield from _find_gaps(our_fields[name], their_fields[name], below, ignore)
    for part in ("items", "additionalProperties"):
        if isinstance(ours.get(part), dict) and isinstance(theirs.get(part), dict):
            yield from _find_gaps(ours[part], theirs[part], f"{path}[]", ignore)
