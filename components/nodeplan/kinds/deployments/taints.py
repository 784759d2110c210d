"""The taints that a template puts on nodes."""

from collections.abc import Iterator

from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.labels import label_problems
from nodeplan.model.manifest import Manifest, Steps, assoc, dig, path_text, peek

DUPLICATE_TAINT = error("deployment-duplicate-taint", "Taint is listed twice")


def taint_problems(manifest: Manifest, path: Steps) -> Iterator[Diagnostic]:
    seen = set()
    for index, taint in enumerate(manifest.get(path, list) or ()):
        key, effect = dig(taint, "key", str), dig(taint, "effect", str)
        yield from label_problems({key: ""}, at=manifest, path=(*path, index))
        yield from label_problems({"value": peek(taint, "value")}, at=manifest, path=(*path, index))
        if key and (key, effect) in seen:
            yield DUPLICATE_TAINT(
                f"A Node can have only one taint {key} with the effect {effect}.",
                "Remove one of them.",
                at=manifest,
                field=path_text((*path, index)),
            )
        seen.add((key, effect))


def with_plain_taints(manifest: Manifest, path: Steps) -> Manifest:
    """An empty value is the same as none, and a controller's write drops it."""
    taints = peek(manifest.body, path)
    if not isinstance(taints, list):
        return manifest
    return manifest.set(path, [assoc(t, "value", peek(t, "value") or None) for t in taints])
