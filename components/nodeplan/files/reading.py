"""The text of the files, folders and standard input that a user names."""

from __future__ import annotations

import io
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from nodeplan.files import kustomizations
from nodeplan.files.parsing import decode
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error, warning

UNREADABLE = error("unreadable-file", "File cannot be read")
SUBFOLDER = warning("subfolder-not-read", "Manifests in a subfolder are not read")

STANDARD_INPUT = "<stdin>"
SUFFIXES = (".yaml", ".yml", ".json")


def read_texts(
    paths: Iterable[str | Path],
    stdin: BinaryIO | None,
    problems: list[Diagnostic],
    root: Path | None = None,
) -> Iterator[tuple[str, str]]:
    """Yields each file's name and text, once if it is named twice. None may lie outside `root`."""
    given = list(dict.fromkeys(map(str, paths)))
    # A glob such as `overlay/*.yaml` names a kustomization together with its parts.
    overlays = {Path(path).parent for path in given if _is_kustomization(path)}
    given = [p for p in given if _is_kustomization(p) or not _is_file_in(p, overlays)]
    queue = deque(file for path in given for file in _list_files(path, given, problems))
    seen: set[str] = set()
    while queue:
        file = queue.popleft()
        try:
            if file == "-":
                yield STANDARD_INPUT, decode(stdin or sys.stdin.buffer, STANDARD_INPUT)
            elif (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                if root:
                    kustomizations.refuse_outside(file, root, file)
                with Path(file).open("rb") as stream:
                    text = decode(stream, file)
                if not _is_kustomization(file):
                    yield file, text
                elif (listed := kustomizations.list_files(text, file)) is not None:
                    queue.extendleft(reversed(listed))
                else:
                    name = f"<kustomize build {Path(file).parent}>"
                    yield name, decode(io.BytesIO(kustomizations.build(file, root)), name)
        except (OSError, ValueError) as failure:
            problems.append(explain_unreadable(file, failure))
        except NodeplanError as failure:
            problems.extend(failure.diagnostics)


def _is_kustomization(path: str | Path) -> bool:
    return Path(path).name in kustomizations.NAMES


def _is_file_in(path: str, folders: set[Path]) -> bool:
    return Path(path).parent in folders and Path(path).is_file()


def _list_files(path: str, given: list[str], problems: list[Diagnostic]) -> list[str]:
    # os.path, because pathlib would respell `./manifests`, and take "" for the current folder.
    if path == "-" or not os.path.isdir(path):  # noqa: PTH112
        return [path]
    try:
        entries = sorted(entry for entry in Path(path).iterdir() if not entry.name.startswith("."))
        folders = [entry for entry in entries if entry.is_dir()]
    except OSError as failure:
        problems.append(explain_unreadable(path, failure))
        return []
    if found := next(filter(_is_kustomization, entries), None):
        return [os.path.join(path, found.name)]  # noqa: PTH118
    named = set(map(Path, given)) if folders else set()
    if unread := [
        folder.name for folder in folders if folder not in named and _has_manifests(folder)
    ]:
        detail = f"Like kubectl, nodeplan does not descend into {', '.join(unread)}."
        problems.append(SUBFOLDER(detail, "Name each folder that should be read.", file=path))
    files = (entry for entry in entries if _is_manifest(entry.name) and entry not in folders)
    return [os.path.join(path, file.name) for file in files]  # noqa: PTH118


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _has_manifests(folder: Path) -> bool:
    return any(_is_manifest(name) for _, _, names in os.walk(folder) for name in names)


def explain_unreadable(file: str, failure: Exception) -> Diagnostic:
    reason = getattr(failure, "strerror", None) or failure
    fix = "Name a file or folder that you may read, or - for standard input."
    return UNREADABLE(f"{reason}.", fix, file=file)
