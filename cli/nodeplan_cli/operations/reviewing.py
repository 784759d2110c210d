"""Gets a review what it needs from outside: the files of both sides, and the cluster."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nodeplan.files import kustomizations, reading
from nodeplan.files.loading import Loader
from nodeplan.kinds.protocol import Read
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.inputs import Snapshot
from nodeplan.review import Pair, settle
from nodeplan.review.planning import Survey
from nodeplan.review.sides import Side, is_pool
from nodeplan_cli.operations import revisions

NewLoader = Callable[[], Loader]


def read_pair(old: str, new: str, new_loader: NewLoader) -> list[Pair]:
    before, after = (
        _read(path, new_loader(), None if path == "-" else _confinement(path))
        for path in (old, new)
    )
    pairs = [Pair(old if new == "-" else new, before, after)]
    _note_moves(pairs[0], old, new)
    settle(pairs)
    return pairs


def _confinement(path: str) -> Path | None:
    # A shell's <(...) is a pipe, which is nobody's file.
    return revisions.repository_around(path) if not Path(path).is_fifo() else None


def read_since(base: str, paths: Sequence[str], new_loader: NewLoader) -> list[Pair]:
    """Each path as it was at the merge base of `base` and HEAD, and as it is now."""
    repository = revisions.repository_around(".")
    if repository is None:
        fix = "Run it in a clone, or name the old and the new side."
        raise NodeplanError(revisions.NO_BASE("This folder is in no git repository.", fix))
    commit = revisions.merge_base(repository, base)
    inside = {os.path.normpath(path): os.path.relpath(path, repository) for path in paths}
    with TemporaryDirectory(prefix="nodeplan-") as temporary:
        copy = Path(temporary).resolve()
        revisions.export(repository, commit, list(inside.values()), copy)
        top = os.path.relpath(repository)

        def shown(text: str) -> str:
            return text.replace(f"{copy}/", "" if top == "." else f"{top}/")

        pairs = []
        for path, relative in inside.items():
            former, old, new = copy / relative, new_loader(), new_loader()
            if former.exists():
                _read(str(former), old, copy, shown)
            if Path(path).exists() or not former.exists():
                _read(path, new, repository)
            pairs.append(Pair(path, old, new, may_be_new=True))
            _note_moves(pairs[-1], str(former), path, shown)
    settle(pairs)
    return pairs


def _note_moves(pair: Pair, old: str, new: str, shown: Callable[[str], str] = str) -> None:
    """Appliers differ in which of a folder's files they read, and prune what is in the others."""
    before, after = _passed_over(old, shown), _passed_over(new, str)
    for key in filter(is_pool, pair.new.sources if after else ()):
        if former := pair.old.sources.get(key):
            had, has = before.get(former.file, {}), after.get(pair.new.sources[key].file, {})
            for applier in has.keys() - had.keys():
                pair.out_of_sight.setdefault(applier, {})[key] = has[applier]


def _passed_over(path: str, shown: Callable[[str], str]) -> dict[str, dict[str, str]]:
    """For each file that no kustomization lists, the appliers that may not read it, and why."""
    found: dict[str, dict[str, str]] = {}
    for folder in reading.below(path) if Path(path).is_dir() else ():
        names = [each.name for each in Path(folder).iterdir()]
        for name in names if set(names).isdisjoint(kustomizations.NAMES) else ():
            file = os.path.join(folder, name)  # noqa: PTH118
            whys = found[shown(file)] = {}
            if not name.endswith((".yaml", ".yml")) or Path(file).is_symlink():
                whys["flux"] = "reads only .yaml and .yml files in a folder, and no links"
            if folder != path:
                whys["argocd"] = whys["kubectl"] = "reads no subfolder unless it is told to"
    return found


def _read(
    path: str, loader: Loader, root: Path | None, shown: Callable[[str], str] = str
) -> Loader:
    for file, text in reading.texts(reading.below(path), None, loader.problems, root):
        loader.read(text, shown(file))
    loader.problems[:] = (
        replace(
            each,
            file=each.file and shown(each.file),
            detail=shown(each.detail),
            fix=shown(each.fix),
        )
        for each in loader.problems
    )
    return loader


def survey_of(context: str) -> Survey:
    # Most reviews read no cluster, and need not wait for these.
    from nodeplan.cluster.kubeconfig import Connection
    from nodeplan.cluster.survey import AlsoCreated, Cluster

    cluster = Cluster(Connection(context=context))

    def survey(old: Side, new: Side, reads: Sequence[Read]) -> Snapshot:
        applied, declared = (
            [m for item in side.built for m in item.unit.objects] for side in (old, new)
        )
        created = AlsoCreated(
            namespaces=frozenset(each.key.name for each in new.objects.of("", "Namespace")),
            installs=bool(new.objects.of("apiextensions.k8s.io", "CustomResourceDefinition")),
        )
        return cluster.snapshot(declared, applied, created, reads)

    return survey
