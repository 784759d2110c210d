"""The secrets of a server class."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.kinds.cluster_api.patches import patch_secrets
from nodeplan.model.manifest import Manifest, Steps, peek
from nodeplan.sidero.dialects import CONVERSION_DATA


def secret_fields(server_class: Manifest) -> Iterator[Steps]:
    yield from patch_secrets(peek(server_class.body, "spec"), ("spec",))
    if peek(server_class.body, copy := ("metadata", "annotations", CONVERSION_DATA)):
        yield copy
