"""The text of the files, folders and standard input that a user names."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from nodeplan.files.faults import LIMIT
from nodeplan.model.diagnostics import Diagnostic, error, warning

UNREADABLE = error("unreadable-file", "File cannot be read")
SUBFOLDER = warning("subfolder-not-read", "Manifests in a subfolder are not read")

MAX_BYTES = 32 * 2**20
STANDARD_INPUT = "<stdin>"
SUFFIXES = (".yaml", ".yml", ".json")


def texts(
    paths: Iterable[str | Path], stdin: BinaryIO | None, problems: list[Diagnostic]
) -> Iterator[tuple[str, str]]:
    """Each file's name and text, once however often it is named."""
    given = list(dict.fromkeys(map(str, paths)))
    seen: set[str] = set()
    for file in (file for path in given for file in _files(path, given, problems)):
        try:
            if file == "-":
                file, data = STANDARD_INPUT, (stdin or sys.stdin.buffer).read(MAX_BYTES + 1)
            elif (real := os.path.realpath(file)) in seen:
                continue
            else:
                seen.add(real)
                with Path(file).open("rb") as stream:
                    data = stream.read(MAX_BYTES + 1)
        except (OSError, ValueError) as failure:
            problems.append(_unreadable(file, failure))
            continue
        if len(data) > MAX_BYTES:
            problems.append(LIMIT(f"It is over {MAX_BYTES >> 20} MiB.", "Split it.", file=file))
        else:
            yield file, data.decode(json.detect_encoding(data), "replace")


def _files(path: str, given: list[str], problems: list[Diagnostic]) -> list[str]:
    # os.path, because pathlib would respell `./manifests`, and take "" for the current folder.
    if path == "-" or not os.path.isdir(path):  # noqa: PTH112
        return [path]
    try:
        entries = sorted(entry for entry in Path(path).iterdir() if not entry.name.startswith("."))
        folders = [entry for entry in entries if entry.is_dir()]
    except OSError as failure:
        problems.append(_unreadable(path, failure))
        return []
    named = set(map(Path, given))
    if unread := [folder.name for folder in folders if folder not in named and _has_any(folder)]:
        detail = f"Like kubectl, nodeplan does not descend into {', '.join(unread)}."
        problems.append(SUBFOLDER(detail, "Name each folder that should be read.", file=path))
    files = (entry for entry in entries if _is_manifest(entry.name) and entry not in folders)
    return [os.path.join(path, file.name) for file in files]  # noqa: PTH118


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _has_any(folder: Path) -> bool:
    return any(_is_manifest(name) for _, _, names in os.walk(folder) for name in names)


def _unreadable(file: str, failure: Exception) -> Diagnostic:
    reason = getattr(failure, "strerror", None) or failure
    fix = "Name a file or folder that you may read, or - for standard input."
    return UNREADABLE(f"{reason}.", fix, file=file)
