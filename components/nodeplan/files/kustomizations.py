"""A kustomization: the files that it merely lists, or else what kustomize builds from it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from nodeplan.files.parsing import decode, parse
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import leaves

NOT_BUILT = error("kustomize-failed", "A kustomization could not be built")
OUTSIDE = error("outside-repository", "A file or a kustomization reaches outside the repository")

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_INERT = {"apiVersion", "kind", "metadata", "resources"}
_BUILDERS = (("kustomize", "build"), ("kubectl", "kustomize"))
# As Flux builds, so that an overlay may take a file from beside its folder.
_ANY_FILE = "--load-restrictor=LoadRestrictionsNone"
_OWN_FILES = "--load-restrictor=LoadRestrictionsRootOnly"
_PATIENCE_SECONDS = 120
_PLUGINS = ("generators", "transformers", "validators")
_PATH_LISTS = {
    *("resources", "bases", "components", "crds", "configurations", "patchesStrategicMerge"),
    *("files", "envs", "env", "path", *_PLUGINS),
}
_REMOTE = re.compile(r"[a-z][\w+.-]*(://|::)|[\w.-]+@[\w.-]+[:/]|github\.com[/:]", re.IGNORECASE)


def _parse_or_raise(text: str, file: str) -> list[object]:
    documents, errors = parse(text, file)
    if errors:
        raise NodeplanError(*errors)
    return [each.value for each in documents]


def list_files(text: str, file: str) -> list[str] | None:
    """Lists its files, if it only names files beside it. Those keep their line numbers."""
    documents = _parse_or_raise(text, file)
    value = documents[0] if len(documents) == 1 else None
    if not isinstance(value, dict) or value.keys() - _INERT:
        return None
    names = value.get("resources", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return None
    files = [os.path.join(os.path.dirname(file), name) for name in names]  # noqa: PTH118, PTH120
    return files if all(map(os.path.isfile, files)) else None


def build(file: str, root: Path | None = None) -> bytes:
    """Runs kustomize on it. With `root`, it may read nothing outside that, and no URL."""
    folder, restrictor = Path(file).parent, _ANY_FILE
    if root and _check_confined(Path(file), root, set()):
        # A plugin's settings may name any file, and only kustomize knows where they do.
        restrictor = _OWN_FILES
    by_hand = f"kubectl kustomize {restrictor} {shlex.quote(str(folder))}"
    builder = next((each for each in _BUILDERS if shutil.which(each[0])), None)
    if builder is None:
        detail = "It does more than list files, and neither kustomize nor kubectl is on the PATH."
        fix = f"Install one, or build it elsewhere and read the result: `{by_hand} > built.yaml`."
        raise NodeplanError(NOT_BUILT(detail, fix, file=file))
    try:
        done = subprocess.run(
            [shutil.which(builder[0]) or builder[0], builder[1], restrictor, folder.absolute()],
            env={"PATH": ""} if root else None,  # No git, and no credentials.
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


def refuse_outside(path: str | Path, root: Path, named_in: str | Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(root):
        detail = f"{path} lies outside it, and a review reads only what a clone would hold."
        raise NodeplanError(OUTSIDE(detail, "Move it into the repository.", file=str(named_in)))


def _check_confined(file: Path, root: Path, seen: set[Path]) -> bool:
    """Raises for what it names outside `root`. Says whether it, or a base, configures plugins."""
    refuse_outside(file, root, file)
    if (folder := file.parent.resolve()) in seen:
        return False
    seen.add(folder)
    with file.open("rb") as stream:
        documents = _parse_or_raise(decode(stream, str(file)), str(file))
    has_plugins = False
    # kustomize reads its keys in any case.
    keys = {name.lower() for name in _PATH_LISTS}
    for steps, value in leaves(documents):
        names = [step.casefold() for step in steps if isinstance(step, str)]
        if not (names and isinstance(value, str) and names[-1] in keys):
            continue
        has_plugins |= names[0] in _PLUGINS
        name = value.partition("=")[2] if names[-1] == "files" and "=" in value else value
        if _REMOTE.match(name):
            fix = "Keep a copy in the repository, or build both sides yourself and review those."
            raise NodeplanError(OUTSIDE(f"A review does not fetch {name}.", fix, file=str(file)))
        if "\n" not in name:  # Else it is a patch, written in place.
            refuse_outside(folder / name, root, file)
            for base in (folder / name / each for each in NAMES):
                if os.path.isfile(base):  # noqa: PTH113
                    has_plugins |= _check_confined(base, root, seen)
    return has_plugins
