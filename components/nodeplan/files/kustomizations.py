"""A kustomization: the files that it merely lists, or else what kustomize builds from it."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from nodeplan.files.parsing import parse
from nodeplan.model.diagnostics import NodeplanError, error

NOT_BUILT = error("kustomize-failed", "A kustomization could not be built")

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_INERT = {"apiVersion", "kind", "metadata", "resources"}
_BUILDERS = (("kustomize", "build"), ("kubectl", "kustomize"))
# As Flux builds, so that an overlay may take a file from beside its folder.
_ANY_FILE = "--load-restrictor=LoadRestrictionsNone"
_PATIENCE_SECONDS = 120


def listed(text: str, file: str) -> list[str] | None:
    """Its files, if it does nothing but list files beside it. Those keep their line numbers."""
    documents, errors = parse(text, file)
    if errors:
        raise NodeplanError(*errors)
    value = documents[0].value if len(documents) == 1 else None
    if not isinstance(value, dict) or value.keys() - _INERT:
        return None
    names = value.get("resources", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return None
    files = [os.path.join(os.path.dirname(file), name) for name in names]  # noqa: PTH118, PTH120
    return files if all(map(os.path.isfile, files)) else None


def built(file: str) -> bytes:
    folder = Path(file).parent
    by_hand = f"kubectl kustomize {_ANY_FILE} {shlex.quote(str(folder))}"
    builder = next((each for each in _BUILDERS if shutil.which(each[0])), None)
    if builder is None:
        detail = "It does more than list files, and neither kustomize nor kubectl is on the PATH."
        fix = f"Install one, or build it elsewhere and read the result: `{by_hand} > built.yaml`."
        raise NodeplanError(NOT_BUILT(detail, fix, file=file))
    try:
        done = subprocess.run(
            [*builder, _ANY_FILE, folder.absolute()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as failure:
        detail = f"{failure}."
    else:
        if done.returncode == 0:
            return done.stdout
        said = done.stderr.decode(errors="replace").splitlines()
        # Further lines may quote an object, secrets included.
        complaint = next((line for line in said if line and not line.startswith("#")), "nothing")
        detail = f"kustomize says: {complaint}"
    raise NodeplanError(NOT_BUILT(detail, f"Mend it until `{by_hand}` works.", file=file))
