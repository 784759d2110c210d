"""Scores the forecast against kube-scheduler: `make oracle`, or with ARGS="COUNT FIRST_SEED"."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support import clusters
from tests.workloads import scheduler
from tests.workloads.random_clusters import Case


def score(cases, answers):
    """Counts of workloads that had a pod evicted, and the wrong claims of certainty."""
    counts, wrong = Counter(), []
    for case in cases:
        plan, pending = case.plan(), answers[case.seed]
        assert "unchecked" not in [each.code for each in plan.diagnostics], case.seed
        found = [each for pool in plan.pools if pool.workloads for each in pool.workloads.stranded]
        short = [p.workloads.shortfall for p in plan.pools if p.workloads and p.workloads.shortfall]
        counts["shortfalls"] += bool(short)
        if short and not pending:
            wrong.append((case.seed, short))
        for name in sorted({pod["metadata"]["labels"]["app"] for pod in case.evicted}):
            mine = [each for each in found if each.name == name]
            certain = sum(each.pods for each in mine if each.certain)
            outcome = "pending" if pending.get(name) else "placed"
            counts[outcome] += 1
            counts[outcome, "flagged"] += bool(mine)
            counts[outcome, "certain"] += bool(certain)
            counts["certain pods"] += certain
            if certain > pending.get(name, 0):
                wrong.append((case.seed, name, [each.reason for each in mine]))
    return counts, wrong


def main(count=300, first=0):
    cases = [Case(seed) for seed in range(first, first + count)]
    with (
        tempfile.TemporaryDirectory() as folder,
        clusters.running(Path(folder), controllers=False, crds=[]) as cluster,
    ):
        answers = scheduler.pending(cluster, cases)
    record = Path(tempfile.gettempdir()) / f"scheduler-answers-{first}.json"
    record.write_text(json.dumps(answers, separators=(",", ":")) + "\n")
    counts, wrong = score(cases, answers)
    caught, alarms = (counts[each, "flagged"] / counts[each] for each in ("pending", "placed"))
    print(f"{count} clusters, {sum(len(case.evicted) for case in cases)} evicted pods")
    print(f"Certain: {counts['certain pods']} pods, {counts['shortfalls']} shortfalls")
    print(f"Wrong claims of certainty: {wrong}")
    for outcome, share in (("pending", caught), ("placed", alarms)):
        print(
            f"Workloads {outcome}: {counts[outcome]}; flagged: {counts[outcome, 'flagged']} "
            f"({share:.1%}); as certain: {counts[outcome, 'certain']}"
        )
    print(f"The scheduler's answers are in {record}")
    return not wrong and caught >= 0.98 and alarms <= 0.2


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
