"""Puts a step through the gate: a fresh look, the verdict, and the way past the guard."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace

from nodeplan.cluster import direct
from nodeplan.cluster.client import Refused
from nodeplan.cluster.survey import REJECTED
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.pools import Holder
from nodeplan.kinds.registry import assemble, kind_of
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, has_errors
from nodeplan.model.manifest import Key, Manifest, peek
from nodeplan.plan.gate import Gate
from nodeplan.plan.inputs import Recorded, is_terminating
from nodeplan.plan.steps import Step
from nodeplan.stack.review import ClusterPlan, Review


class GateCheck:
    """One fresh look at a cluster, for the steps that are due at this moment."""

    def __init__(self, review: Review, part: ClusterPlan, written: Mapping[Key, Manifest]) -> None:
        assert part.target.cluster is not None
        self._cluster, self._judging = part.target.cluster, threading.Lock()
        then = part.inputs
        declared = [manifest for item in part.built for manifest in item.unit.objects]
        applied = [entry.manifest for entry in then.recorded.values() if entry.cluster]
        snapshot = self._cluster.snapshot(declared, applied, review.also_created)
        _refuse([*snapshot.diagnostics, *part.routes.problems()])
        recorded = dict(then.recorded)
        for key, manifest in written.items():
            live = snapshot.objects.get(key)
            recorded[key] = Recorded(str(key), manifest, live.get("metadata.uid") if live else None)
        now = replace(then, recorded=recorded, snapshot=snapshot)
        elsewhere = [each.draft for each in review.parts if each is not part]
        workloads = WorkloadClusters(review.kubeconfig).read
        self.gate = Gate(part.built, part.draft, then, now, elsewhere, workloads)

    def verdict(
        self, step: Step, put_off: frozenset[Address] = frozenset(), *, deletes: bool = False
    ) -> list[Diagnostic]:
        """Why the step must wait, if it must. Raises if the run cannot go on."""
        with self._judging:
            found = self.gate.judge(step, deletes=deletes, put_off=put_off)
        if not found and not deletes and self._replaces(step):
            found = [Redactor.of(step.item).diagnostic(each) for each in self._unproven(step)]
        _refuse(found)
        if not found and not deletes and self._replaces(step):
            self.release(step, only_replaced=True)
        return found

    def release(self, step: Step, *, only_replaced: bool = False) -> None:
        going = [w.manifest.key for w in step.writes if w.replaces or not only_replaced]
        for live in (each for each in self.gate.found(step) if each.key in going):
            try:
                if isinstance(kind_of(live.key), Holder):
                    direct.release(self._cluster, live)
            except Refused as refusal:
                fix = "Remove what stands in the way, and apply again."
                raise NodeplanError(
                    REJECTED(f"It cannot be deleted: {refusal}", fix, at=live)
                ) from None

    def _replaces(self, step: Step) -> bool:
        return any(w.replaces and self.gate.now.live.get(w.manifest.key) for w in step.writes)

    def _unproven(self, step: Step) -> Iterator[Diagnostic]:
        for manifest in (write.manifest for write in step.writes):
            if refusal := direct.creation_problem(self._cluster, manifest):
                yield direct.not_recreated(manifest, refusal)
            elif not direct.may_patch(self._cluster, manifest):
                yield direct.not_recreated(manifest, "the identity may not patch it.")


def _refuse(found: list[Diagnostic]) -> None:
    if has_errors(found):
        raise NodeplanError(*(each for each in found if each.severity == "error"))


def revoke_releases(part: ClusterPlan) -> None:
    """Guards again what a run released and then did not delete."""
    live, released = part.inputs.live, ("metadata", "annotations", marks.RELEASED)
    if part.target.cluster is None or not any(peek(each.body, released) for each in live):
        return
    for unit in assemble(live)[0]:
        # A controller that has begun to delete a pool must be able to finish.
        for each in () if any(map(is_terminating, unit.objects)) else unit.objects:
            if peek(each.body, released) and part.inputs.owns(each):
                try:
                    direct.note(part.target.cluster, each, {marks.RELEASED: None})
                except Refused as refusal:
                    detail = f"An earlier run released it, and that cannot be undone: {refusal}"
                    fix = f"Remove its annotation {marks.RELEASED}."
                    raise NodeplanError(REJECTED(detail, fix, at=each)) from None
