"""Puts a write set through the gate: a fresh read, the verdict, and the way past the guard."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping

from nodeplan.cluster import direct
from nodeplan.cluster.client import Refused
from nodeplan.cluster.survey import REJECTED, Cluster
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.registry import assemble, require_api
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.manifest import Key, Manifest, peek
from nodeplan.model.values import replace
from nodeplan.plan.gate import Gate, Verdict
from nodeplan.plan.inputs import Recorded, is_terminating
from nodeplan.plan.writes import WriteSet
from nodeplan.stack.planning import ClusterPlan, StackPlan

_RELEASED = ("metadata", "annotations", marks.RELEASED)


class GateCheck:
    """One fresh read of a cluster, for the write sets that are due at this moment."""

    def __init__(
        self, stack_plan: StackPlan, cluster_plan: ClusterPlan, written: Mapping[Key, Manifest]
    ) -> None:
        self._cluster, self._judging = cluster_plan.cluster, threading.Lock()
        then = cluster_plan.inputs
        declared = [manifest for item in cluster_plan.built for manifest in item.unit.objects]
        applied = [entry.manifest for entry in then.recorded.values() if entry.cluster]
        snapshot = self._cluster.take_snapshot(declared, applied, stack_plan.also_created)
        _refuse([*snapshot.diagnostics, *cluster_plan.routes.check()])
        recorded = dict(then.recorded)
        for key, manifest in written.items():
            live = snapshot.objects.get(key)
            recorded[key] = Recorded(str(key), manifest, live.get("metadata.uid") if live else None)
        self.now = replace(then, recorded=recorded, snapshot=snapshot)
        self._gate = Gate(
            cluster_plan.built,
            cluster_plan.draft,
            then,
            self.now,
            elsewhere=[each.draft for each in stack_plan.cluster_plans if each is not cluster_plan],
            workloads=WorkloadClusters(stack_plan.kubeconfig).read,
            written=written.keys(),
            turns={pool.address: pool.step for pool in stack_plan.plan.pools},
        )

    def judge(
        self,
        write_set: WriteSet,
        put_off: frozenset[Address] = frozenset(),
        *,
        deletes: bool = False,
    ) -> Verdict:
        """Says what to send, or why the write set must wait. Raises if the run cannot go on."""
        with self._judging:
            verdict = self._gate.judge(write_set, deletes=deletes, put_off=put_off)
        _refuse(verdict.reasons)
        if verdict.write_set and self._find_replaced(verdict.write_set):
            problems = self._check_recreation(verdict.write_set)
            _refuse(map(Redactor.of(write_set.item).redact_diagnostic, problems))
        return verdict

    def release(self, write_set: WriteSet) -> None:
        """Lets past the guard what the write set replaces or, if it sends nothing, deletes."""
        going = self._find_replaced(write_set) if write_set.sends else self._gate.found(write_set)
        for live in going:
            try:
                if require_api(live.key)[0].holds_machines:
                    direct.release(self._cluster, live)
            except Refused as refusal:
                fix = "Remove what stands in the way, and apply again."
                problem = REJECTED(f"It cannot be deleted: {refusal}", fix, at=live)
                raise NodeplanError(problem) from None

    def patch(self, write_set: WriteSet) -> None:
        """Writes the field of a view, unless that has moved since this read."""
        try:
            for live in self._gate.found(write_set):
                direct.patch(self._cluster, write_set.writes[0].manifest, live)
                pool = str(self.now.address(write_set.base))
                if signature := self.now.settings.options.signatures.get(pool):
                    direct.note(self._cluster, live, {marks.LAST_APPLY: signature})
        except Refused as refusal:
            detail = Redactor.of(write_set.item).redact(f"It could not be set: {refusal}")
            fix = "Plan again. The role nodeplan-apply must allow the patch."
            raise NodeplanError(REJECTED(detail, fix, at=write_set.key)) from None

    def _find_replaced(self, write_set: WriteSet) -> list[Manifest]:
        going = {write.manifest.key for write in write_set.writes if write.replaces}
        return [live for live in self._gate.unwritten(write_set) if live.key in going]

    def _check_recreation(self, write_set: WriteSet) -> Iterator[Diagnostic]:
        for manifest in (write.manifest for write in write_set.writes):
            try:
                direct.try_create(self._cluster, manifest)
                if not direct.may_patch(self._cluster, manifest):
                    yield direct.refuse_recreation(manifest, "the identity may not patch it.")
            except Refused as refusal:
                yield direct.refuse_recreation(manifest, refusal)


def _refuse(found: Iterable[Diagnostic]) -> None:
    if errors := [each for each in found if each.severity == "error"]:
        raise NodeplanError(*errors)


def revoke_releases(
    cluster_plan: ClusterPlan, write_sets: Iterable[WriteSet] | None = None
) -> None:
    """Guards again what was released and not deleted: as the plan read it, or of these alone."""
    if cluster_plan.target.cluster is None:
        return
    live = cluster_plan.inputs.live
    if write_sets is not None:
        manifests = [write.manifest for each in write_sets for write in each.writes]
        live = cluster_plan.cluster.reread(manifests)
    if not any(peek(each.body, _RELEASED) for each in live):
        return
    for unit in assemble(live)[0]:
        # A controller that has begun to delete a pool must be able to finish.
        for each in () if any(map(is_terminating, unit.objects)) else unit.objects:
            if peek(each.body, _RELEASED) and cluster_plan.inputs.owns(each):
                _revoke(cluster_plan.cluster, each)


def _revoke(cluster: Cluster, live: Manifest) -> None:
    try:
        direct.note(cluster, live, {marks.RELEASED: None})
    except Refused as refusal:
        detail = f"It was released from the guard, and that cannot be undone: {refusal}"
        fix = f"Remove its annotation {marks.RELEASED}."
        raise NodeplanError(REJECTED(detail, fix, at=live)) from None
