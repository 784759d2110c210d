"""Gets a review what it needs from outside: the files of both sides, and the cluster."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from nodeplan.files.loading import Loader
from nodeplan.kinds.protocol import Read
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.inputs import Snapshot
from nodeplan.review import Pair, settle
from nodeplan.review.folders import SideReader
from nodeplan.review.planning import Survey
from nodeplan.review.sides import Side, pair_sides
from nodeplan_cli.operations import revisions

NewLoader = Callable[[], Loader]


def read_pair(old: str, new: str, new_loader: NewLoader, applier: str | None) -> list[Pair]:
    before, after = (
        SideReader(new_loader(), applier, None if path == "-" else _find_confinement(path))
        for path in (old, new)
    )
    before.read(old)
    after.read(new)
    pairs = [pair_sides(old if new == "-" else new, before, after)]
    settle(pairs)
    return pairs


def _find_confinement(path: str) -> Path | None:
    # A shell's <(...) is a pipe, which is nobody's file.
    return revisions.find_repository(path) if not Path(path).is_fifo() else None


def read_since(
    base: str, paths: Sequence[str], new_loader: NewLoader, applier: str | None
) -> list[Pair]:
    """Reads each path as it was at the merge base of `base` and HEAD, and as it is now."""
    repository = revisions.find_repository(".")
    if repository is None:
        fix = "Run it in a clone, or name the old and the new side."
        raise NodeplanError(revisions.NO_BASE("This folder is in no git repository.", fix))
    commit = revisions.find_merge_base(repository, base)
    inside = {os.path.normpath(path): os.path.relpath(path, repository) for path in paths}
    with TemporaryDirectory(prefix="nodeplan-") as temporary:
        copy = Path(temporary).resolve()
        revisions.export(repository, commit, list(inside.values()), copy)
        top = os.path.relpath(repository)

        def name_as_in_checkout(text: str) -> str:
            return text.replace(f"{copy}/", "" if top == "." else f"{top}/")

        pairs, untracked = [], revisions.list_ignored(repository, list(inside.values()))
        for path, relative in inside.items():
            old = SideReader(new_loader(), applier, copy, name_as_in_checkout)
            new = SideReader(new_loader(), applier, repository, untracked=untracked)
            if (former := copy / relative).exists():
                old.read(str(former))
            if Path(path).exists() or not former.exists():
                new.read(path)
            pairs.append(pair_sides(path, old, new, may_be_new=True))
    settle(pairs)
    return pairs


def make_survey(context: str) -> Survey:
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
        return cluster.take_snapshot(declared, applied, created, reads)

    return survey
