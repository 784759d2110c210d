"""The files of an earlier commit, read from git with no checkout, hook or filter."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from nodeplan.files import kustomizations
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.review.folders import SOURCE_IGNORE

NO_BASE = error("no-base", "git cannot give the old side")

_FETCH = "Fetch that branch with its history: in CI, a clone of depth 0."
_LINK, _SUBMODULE = b"120000", b"160000"


def _run_git(folder: Path, fix: str, *args: str, given: bytes = b"") -> bytes:
    try:
        command = ["git", "--literal-pathspecs", *args]
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True)
    except OSError as failure:
        raise NodeplanError(NO_BASE(f"{failure}.", "Install git.")) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip() or "The two have no commit in common."
        raise NodeplanError(NO_BASE(f"git {' '.join(args)}: {said}", fix))
    return done.stdout


def find_repository(path: str) -> Path | None:
    """Finds the repository that a path is written in, so that no link leaves it unnoticed."""
    place = Path(os.path.abspath(path))  # noqa: PTH100
    return next(
        (each.resolve() for each in (place, *place.parents) if (each / ".git").exists()), None
    )


def find_merge_base(repository: Path, base: str) -> str:
    found = _run_git(repository, _FETCH, "merge-base", "--end-of-options", base, "HEAD")
    return found.decode().strip()


def list_ignored(repository: Path, paths: Sequence[str]) -> set[Path]:
    """Lists what git ignores below these paths, which no clone holds."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    listing = _run_git(repository, "Check the paths.", "ls-files", *options, "--", *paths)
    return {repository / os.fsdecode(name) for name in listing.split(b"\0") if name}


def export(repository: Path, commit: str, paths: Sequence[str], into: Path) -> None:
    """Writes these paths as the commit has them. A kustomization or a link may need any file."""
    entries = _list_entries(repository, commit, paths)
    for name in (name for mode, _, name in entries if mode == _SUBMODULE):
        fix = "Check out both sides yourself, and name the two folders."
        raise NodeplanError(NO_BASE(f"{name} is a submodule.", fix))
    if not entries or any(
        m == _LINK or Path(n).name in kustomizations.NAMES for m, _, n in entries
    ):
        entries = [each for each in _list_entries(repository, commit, ()) if each[0] != _SUBMODULE]
    else:
        above = {str(each / SOURCE_IGNORE) for path in paths for each in Path(path).parents}
        ignores = _list_entries(repository, commit, [*above, SOURCE_IGNORE])
        entries = [*dict.fromkeys(entries + ignores)]
    wanted = b"".join(blob + b"\n" for _, blob, _ in entries)
    contents, at = _run_git(repository, _FETCH, "cat-file", "--batch", given=wanted), 0
    for mode, _, name in entries:
        start = contents.index(b"\n", at) + 1
        if not (size := contents[at:start].split()[-1]).isdigit():
            raise NodeplanError(NO_BASE(f"The clone lacks the contents of {name}.", _FETCH))
        content, at = contents[start : start + int(size)], start + int(size) + 1
        file = into / name
        kustomizations.refuse_outside(file, into, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        if mode == _LINK:
            file.symlink_to(os.fsdecode(content))
        else:
            file.write_bytes(content)


def _list_entries(
    repository: Path, commit: str, paths: Sequence[str]
) -> list[tuple[bytes, bytes, str]]:
    """Lists each file's mode, blob and path."""
    listing = _run_git(repository, _FETCH, "ls-tree", "-r", "-z", commit, "--", *paths)
    rows = (row.split(b"\t", 1) for row in listing.split(b"\0") if row)
    return [(head.split()[0], head.split()[2], os.fsdecode(name)) for head, name in rows]
