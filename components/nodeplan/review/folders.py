"""Reads one side of a review. Appliers differ in which files of a folder they take."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from nodeplan.files import kustomizations, reading
from nodeplan.files.loading import Loader
from nodeplan.model.diagnostics import warning
from nodeplan.model.values import Struct, field, replace
from nodeplan.plan.appliers import APPLIERS

NOT_APPLIED = warning("not-applied", "The applier passes over a file or folder")

SOURCE_IGNORE = ".sourceignore"

Reasons = dict[str, str]
"""By the name of each applier that may pass over a file, why. Each follows the applier's title."""

_JSONNET = (".jsonnet", ".libsonnet")
_ARGO_SKIP = "+argocd:skip-file-rendering"
_NEVER_IN_FLUX = {
    *(".github", ".circleci", ".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".drone.yml"),
    *("cloudbuild.yaml", "codeship-services.yml", "codeship-steps.yml", ".goreleaser.yml"),
    *(".sops.yaml", ".flux.yaml"),
}
_IN_SUBFOLDER = dict.fromkeys(("argocd", "kubectl"), "reads no subfolder unless it is told to")


class SideReader(Struct):
    """Takes the files that the applier takes or, if none is named, those that any would."""

    loader: Loader
    applier: str | None
    root: Path | None
    """The repository. Nothing outside it is read."""
    shown: Callable[[str], str] = str
    """Turns the paths in a text into those that the user knows."""
    untracked: Collection[Path] = ()
    """What git ignores. Hidden folders among it, such as .venv, are not entered."""
    doubtful: dict[str, Reasons] = field(default_factory=dict)
    """Of each file that was read, why some applier may pass it over."""
    _seen: set[str] = field(default_factory=set)
    _patterns: dict[Path, list[Any]] = field(default_factory=dict)

    def read(self, path: str) -> None:
        problems = self.loader.problems
        if os.path.isdir(path):  # noqa: PTH112
            # A link comes last, so that a file which has one is known by its own name.
            for file in sorted(self._list_files(path, path), key=os.path.islink):
                self._read_entry(file, path)
        else:
            for file, text in reading.read_texts([path], None, problems, self.root):
                self.loader.read(text, self.shown(file))
        problems[:] = (
            replace(
                each,
                file=each.file and self.shown(each.file),
                detail=self.shown(each.detail),
                fix=self.shown(each.fix),
            )
            for each in problems
        )

    def _list_files(self, folder: str, top: str) -> Iterator[str]:
        """Lists what may be a manifest, hidden or not. A kustomization speaks for its folder."""
        try:
            entries = sorted(os.scandir(folder), key=lambda each: (each.is_dir(), each.name))
        except OSError as failure:
            self.loader.problems.append(reading.explain_unreadable(folder, failure))
            return
        for entry in (each for each in entries if each.name in kustomizations.NAMES):
            yield entry.path
            if self.applier != "flux" or not self._is_source_ignored(entry.path, top):
                return
        suffixes = (*reading.SUFFIXES, *(_JSONNET if self.applier in (None, "argocd") else ()))
        for entry in (each for each in entries if each.name not in kustomizations.NAMES):
            if entry.name == ".git" or (entry.name[0] == "." and self._is_untracked(entry.path)):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self._list_files(entry.path, top)
            elif entry.is_dir():
                self._warn(entry.path, "No applier follows a link to a folder")
            elif entry.name.lower().endswith(suffixes):
                yield entry.path

    def _is_untracked(self, path: str) -> bool:
        return Path(path).resolve() in self.untracked

    def _read_entry(self, entry: str, top: str) -> None:
        reasons, parts = self._find_reasons(entry, top), Path(os.path.relpath(entry, top)).parts
        is_built = parts[-1] in kustomizations.NAMES
        if self.applier in reasons:
            self._warn(entry, f"{APPLIERS[self.applier].title} {reasons[self.applier]}")
            return
        for file, text in reading.read_texts([entry], None, self.loader.problems, self.root):
            # Most hidden files are the settings of some other tool.
            is_settings = "apiVersion" not in text and any(part[0] == "." for part in parts)
            if is_settings or (real := os.path.realpath(file)) in self._seen:
                continue
            self._seen.add(real)
            if _ARGO_SKIP in text and not is_built:
                reasons["argocd"] = f"reads no file that holds {_ARGO_SKIP}"
            if self.applier == "argocd" and "argocd" in reasons:
                self._warn(entry, f"Argo CD {reasons['argocd']}")
            elif file.endswith(_JSONNET):
                self._refuse_jsonnet(file, text)
            else:
                self.loader.read(text, self.shown(file))
                self.doubtful[self.shown(file)] = (_IN_SUBFOLDER if parts[1:] else {}) | reasons

    def _find_reasons(self, file: str, top: str) -> Reasons:
        """Says which appliers are sure to pass over a file, going by its name and place."""
        path, reasons = Path(file), {}
        is_built = path.name in kustomizations.NAMES
        if not (is_built or file.endswith((*reading.SUFFIXES, *_JSONNET))):
            reasons = dict.fromkeys(("argocd", "kubectl"), "reads no suffix in capitals")
        if not (is_built or file.endswith((".yaml", ".yml"))):
            reasons["flux"] = "reads only the .yaml and .yml files of a folder"
        elif path.is_symlink():
            reasons["flux"] = "reads no link"
        elif self.applier in (None, "flux") and self._is_source_ignored(file, top):
            reasons["flux"] = f"leaves out what {SOURCE_IGNORE} or its own list names"
        return reasons

    def _is_source_ignored(self, file: str, top: str) -> bool:
        """Matches as Flux does: the last pattern that fits the file or a folder above it wins."""
        root, path = self.root or Path(top).resolve(), Path(file).parent.resolve() / Path(file).name
        if not path.is_relative_to(root):
            return False
        parts = path.relative_to(root).parts
        is_ignored = not _NEVER_IN_FLUX.isdisjoint(parts)
        for depth in range(len(parts)):
            for pattern in self._look_up_patterns(root.joinpath(*parts[:depth])):
                above = ("/".join(parts[depth:end]) + "/" for end in range(depth + 1, len(parts)))
                if any(map(pattern.match_file, (*above, "/".join(parts[depth:])))):
                    is_ignored = pattern.include
        return is_ignored

    def _look_up_patterns(self, folder: Path) -> list[Any]:
        if folder not in self._patterns:
            file = folder / SOURCE_IGNORE
            self._patterns[folder] = list(self._read_patterns(file)) if file.is_file() else []
        return self._patterns[folder]

    def _read_patterns(self, file: Path) -> Iterator[Any]:
        from pathspec import GitIgnoreSpec  # Few repositories have such a file.

        for _, text in reading.read_texts([file], None, self.loader.problems, self.root):
            self.loader.digests[self.shown(str(file))] = hash(text)
            try:
                yield from GitIgnoreSpec.from_lines(text.splitlines()).patterns
            except ValueError as failure:
                problem = reading.UNREADABLE(f"{failure}.", "Correct it.", file=str(file))
                self.loader.problems.append(problem)

    def _warn(self, path: str, reason: str) -> None:
        detail = f"{reason}, so what is in {path} counts as absent."
        fix = "If it should be applied, move or rename it."
        self.loader.problems.append(NOT_APPLIED(detail, fix, file=path))

    def _refuse_jsonnet(self, file: str, text: str) -> None:
        """Reports it with its digest, so that the error stands only if the file has changed."""
        self.loader.digests[self.shown(file)] = hash(text)
        detail = "Argo CD would run this Jsonnet, and a review runs none."
        fix = "Review what `argocd app manifests` prints, or name another --applier."
        self.loader.problems.append(reading.UNREADABLE(detail, fix, file=file))
