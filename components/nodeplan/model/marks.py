"""The annotations that nodeplan keeps on objects. docs/state.md is their specification."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from nodeplan.model.manifest import Manifest, Steps, format_path, parse_path, peek

# Set from arguments and options; plans show changes to them.
AUTOSCALE: Final = "nodeplan/autoscale"
NODE_SIZE: Final = "nodeplan/node-size"
PROTECT: Final = "nodeplan/protect"
RETAIN: Final = "nodeplan/retain"
KEEP_NAME: Final = "nodeplan/keep-name"
ROLLOUT_AFTER: Final = "nodeplan/rollout-after"

# Bookkeeping, which plans never show.
OWNER: Final = "nodeplan/owner"
ORGANIZATION: Final = "nodeplan/organization"
CLUSTER: Final = "nodeplan/cluster"
POOL: Final = "nodeplan/pool"
ROTATION: Final = "nodeplan/rotation"
RETIRING: Final = "nodeplan/retiring"
SECRET_FIELDS: Final = "nodeplan/secret-fields"
SECRET_FACTS: Final = "nodeplan/secret-facts"
EXTRA_FIELDS: Final = "nodeplan/extra-fields"
CARRIED_FIELDS: Final = "nodeplan/carried-fields"
DECLARED_AS: Final = "nodeplan/declared-as"
EARLIER_SETTINGS: Final = "nodeplan/earlier-settings"
CONSENTS: Final = "nodeplan/consents"
REVISION: Final = "nodeplan/revision"
INCARNATION: Final = "nodeplan/incarnation"
PROVIDER: Final = "nodeplan/provider"
LAST_APPLY: Final = "nodeplan/last-apply"
PATCH_FORCE: Final = "pulumi.com/patchForce"
PATCH_MANAGER: Final = "pulumi.com/patchFieldManager"

BOOKKEEPING: Final = frozenset(
    {OWNER, CLUSTER, POOL, ROTATION, RETIRING, SECRET_FIELDS, EXTRA_FIELDS, REVISION, INCARNATION}
    | {ORGANIZATION, CARRIED_FIELDS, DECLARED_AS, EARLIER_SETTINGS, SECRET_FACTS}
    | {CONSENTS, PROVIDER, LAST_APPLY, PATCH_FORCE, PATCH_MANAGER}
)
FIELD_MANAGER: Final = "nodeplan"

# Put on live objects alone, under a manager of their own, so that no apply sends or drops them.
HELD: Final = "nodeplan/held"
RELEASED: Final = "nodeplan/released"

NOTES: Final = frozenset({HELD, RELEASED})
NOTES_MANAGER: Final = "nodeplan-notes"

# Put by the user on another resource of the program.
HOLDS_NO_POOLS: Final = "nodeplan/holds-no-pools"


def format_paths(paths: Iterable[Steps]) -> str | None:
    """Writes paths as the text of an annotation; None if there are none."""
    listed = sorted(map(format_path, paths))
    return json.dumps(listed) if listed else None


def read_paths(manifest: Manifest, annotation: str) -> list[Steps]:
    """The paths in an annotation: a JSON list or, as people type it, separated by commas."""
    text = peek(manifest.body, ("metadata", "annotations", annotation))
    if isinstance(text, str):
        with suppress(ValueError):
            paths = json.loads(text) if text.startswith("[") else text.split(",")
            return [parse_path(path) for each in paths if (path := str(each).strip())]
    return []
