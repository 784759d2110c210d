"""Makes the planner's inputs from two sides, and from its draft the plan of a review."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_args

from nodeplan.declare.redaction import MASK, Redactor, holds_secret
from nodeplan.declare.secrets import names_credential
from nodeplan.files.loading import Loader
from nodeplan.kinds.protocol import Read
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, error, has_errors
from nodeplan.model.manifest import Manifest, leaves, parse_path
from nodeplan.model.objects import Objects
from nodeplan.model.plan import FieldChange, Impact, ObjectChange, Plan, Review
from nodeplan.model.values import Struct, field, replace
from nodeplan.plan.appliers import APPLIERS, Applier, Sync, infer_applier
from nodeplan.plan.containers import OtherDeletion, add_losses
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import Options, PlanInputs, Recorded, Settings, Snapshot
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.prices import Prices
from nodeplan.plan.stack import join_drafts
from nodeplan.plan.workloads import Reader, foresee
from nodeplan.review import unjudged, wording
from nodeplan.review.accounts import add_accounts, list_reads
from nodeplan.review.sides import Pair, Side, build_sides
from nodeplan.review.unjudged import CONTAINERS, NOT_JUDGED

FAIL_ON = error("fail-on", "The change does more to machines than --fail-on lets pass")

Survey = Callable[[Side, Side, Sequence[Read]], Snapshot]
"""Reads the cluster for the old and the new side, and these further kinds."""


class Request(Struct, frozen=True, kw_only=True):
    applier: str | None = None
    """One of APPLIERS; None infers it."""
    prune: bool = True
    force: bool = False
    fail_on: Impact | None = None
    max_capacity_loss: float | None = None
    prices: Prices | None = None
    survey: Survey | None = None
    workload_contexts: dict[str, str] = field(default_factory=dict)
    read_workloads: Reader | None = None

    @property
    def has_limit(self) -> bool:
        return self.fail_on is not None or self.max_capacity_loss is not None


def review(pair: Pair, request: Request) -> Plan:
    """Plans what the applier would do to the machines, if the new side replaced the old."""
    given = (pair.new.variables or {}).items()
    secrets = frozenset(value for name, value in given if value and names_credential(name))
    plan = _plan_pair(pair, request)
    return _mask_secrets(Redactor(secrets), plan) if secrets else plan


def _mask_secrets(secrets: Redactor, plan: Plan) -> Plan:
    """Masks values that may have been filled into any field, and so into any text."""

    def hidden(each: FieldChange) -> FieldChange:
        found = (leaf for _, leaf in leaves([each.before, each.after]))
        if not any(holds_secret(leaf, secrets.values) for leaf in found):
            return each
        before, after = (None if value is None else MASK for value in (each.before, each.after))
        return replace(each, before=before, after=after, sensitive=True)

    return replace(
        plan,
        changes=tuple(replace(c, fields=tuple(map(hidden, c.fields))) for c in plan.changes),
        pools=tuple(replace(pool, headline=secrets.redact(pool.headline)) for pool in plan.pools),
        diagnostics=tuple(map(secrets.redact_diagnostic, plan.diagnostics)),
    )


def _plan_pair(pair: Pair, request: Request) -> Plan:
    old, new, problems = build_sides(pair)
    if has_errors(problems):
        found = tuple(map(wording.reword_problem, problems))
        return Plan(stack=pair.name, diagnostics=found, review=Review(applier=Applier.name))
    settings = Settings(
        project="",
        stack=pair.name,
        max_capacity_loss=request.max_capacity_loss,
        prices=request.prices,
        workload_contexts=request.workload_contexts,
        options=Options(allow_destroy=True, wait=False),
    )
    inputs = _build_inputs(old, new, settings, request)
    sync = inputs.sync
    assert sync is not None
    going = [OtherDeletion("", k, None) for k in sync.removed if (k.group, k.kind) in CONTAINERS]
    draft = add_losses(plan_cluster(new.built, inputs), inputs, going)
    places = (each.address and Address.parse(each.address).key for each in draft.diagnostics)
    if draft.scope and any(not key or new.objects.get(key) for key in places):
        at_rest = replace(inputs, sync=replace(sync, written=(), removed=(), runs=False))
        known = plan_cluster(old.built, at_rest).diagnostics
        draft.diagnostics = list(wording.mark_preexisting(draft, known, new.objects))
    draft, judged = add_accounts(old, new, inputs, draft)
    if request.read_workloads:
        problems += foresee([draft], settings, request.read_workloads)
    problems += [*wording.warn_of_timing(draft), *_check_parents(draft, sync, inputs.live)]
    problems += unjudged.judge_moves(pair, old, sync, inputs.live, is_named=bool(request.applier))
    problems += unjudged.judge_unlisted(pair)
    if not sync.is_live:
        problems += unjudged.judge_effects_beyond_files(old, new, sync)
    draft.pools = [wording.reword_pool(pool, is_live=sync.is_live) for pool in draft.pools]
    for change, problem in unjudged.find_unknown_changes(old, new, judged):
        draft.changes.append(change)
        problems.append(problem)
    plan = join_drafts([draft], settings, problems)
    found = (*plan.diagnostics, *_check_limits(plan, draft, request, _is_guess(old, sync, request)))
    return replace(
        plan,
        changes=tuple(_locate_change(change, pair) for change in plan.changes),
        diagnostics=tuple(
            _locate_problem(wording.reword_problem(each), pair.new) for each in found
        ),
        review=Review(
            applier=sync.applier.name,
            assumed=wording.describe_assumptions(sync, request.applier, draft),
        ),
    )


def _build_inputs(old: Side, new: Side, settings: Settings, request: Request) -> PlanInputs:
    """Gives the old side as the state and, unless the cluster is read, as that too."""
    applied, declared = old.declared, new.declared
    ours = applied | declared
    snapshot = Snapshot(
        uid="", description="the old files", objects=old.objects.changed(applied.values())
    )
    if request.survey:
        chosen = [APPLIERS[request.applier]] if request.applier else APPLIERS.values()
        parents = (each.parent for each in chosen if each.parent)
        snapshot = request.survey(old, new, [*parents, *list_reads(old, new)])
    live = snapshot.objects
    marked = (m for key in ours for side in (live, new.objects) if (m := side.get(key)))
    applier = APPLIERS[request.applier] if request.applier else infer_applier(marked)
    sync = Sync(
        applier=applier, prune=request.prune, force=request.force, is_live=bool(request.survey)
    )
    written = [
        each.set("status", found.body.get("status")) if (found := live.get(each.key)) else each
        for each in new.objects
        if each.key not in ours and each != old.objects.get(each.key)
    ]
    # The cluster is asked only for the kinds that matter to pools, so the files stand for the rest.
    removed = [
        each.key
        for each in old.objects
        if each.key not in ours and not new.objects.get(each.key)
        for found in [live.get(each.key)]
        if not replace(sync, is_live=sync.is_live and bool(found))
        .handling(found or each, None, live)
        .kept
    ]
    recorded = {
        key: Recorded(str(key), applied.get(key) or _strip_to_name(manifest), None)
        for key, manifest in ours.items()
    }
    if sync.is_live:
        held = ((live.get(key), entry.manifest) for key, entry in recorded.items())
        live = live.changed(_claim_as_ours(found, sent, applier) for found, sent in held if found)
    runs = {m.key: m for m in old.objects} != {m.key: m for m in new.objects}
    sync = replace(sync, written=written, removed=removed, runs=runs)
    return PlanInputs(recorded, replace(snapshot, objects=live), settings, sync=sync)


def _strip_to_name(manifest: Manifest) -> Manifest:
    key = manifest.key
    return Manifest.new(manifest.api_version, key.kind, key.namespace, key.name)


def _claim_as_ours(live: Manifest, sent: Manifest, applier: Applier) -> Manifest:
    """Puts the applier's claims on a live object in nodeplan's name, by which the planner goes."""

    def claims(value: Any) -> dict[str, Any]:
        return {f"f:{k}": claims(v) for k, v in value.items()} if isinstance(value, dict) else {}

    entries = [{"manager": marks.FIELD_MANAGER, "fieldsV1": claims(sent.body)}]
    for entry in live.get("metadata.managedFields", list) or ():
        manager = entry.get("manager", "")
        # An entry with no fields still shows who deploys the object.
        # A stack's claims would pass for the applier's, which removes only what its files had.
        is_restated = manager in (*applier.managers, marks.FIELD_MANAGER)
        entries.append(entry | {"fieldsV1": {}} if is_restated else entry)
        if applier.server_side and manager.startswith("kubectl") and "subresource" not in entry:
            entries.append(entry | {"manager": marks.FIELD_MANAGER})
    # What is secret, and what the machines were made as, hold whoever applies.
    kept = {marks.SECRET_FIELDS, marks.SECRET_FACTS, marks.EARLIER_SETTINGS}
    plain = live.annotated(dict.fromkeys(marks.NOTES | marks.BOOKKEEPING - kept))
    return plain.set("metadata.managedFields", entries)


def _check_parents(draft: DraftPlan, sync: Sync, objects: Objects) -> Iterator[Diagnostic]:
    """Reports each removal whose Kustomization or Application the cluster does not show."""
    if not (sync.is_live and sync.applier.parent):
        return
    for change in (each for each in draft.changes if each.action == "delete" and each.pool):
        live = objects.get(Address.parse(change.address or "").key)
        if live and not sync.applier.parent_of(live, objects):
            detail = f"Its {sync.applier.parent.kind} was not found, so it is taken to prune."
            yield UNCHECKED(detail, "If it does not, pass --no-prune.", at=live)


def _is_guess(old: Side, sync: Sync, request: Request) -> bool:
    """Whether a limit would rest on marks that do not settle who applies.

    A chart has Helm's marks whoever deploys it, and files may have those of several tools.
    """
    if request.applier or sync.is_live or not (sync.prune and request.has_limit):
        return False
    others = {infer_applier([each]).name for each in old.objects} - {Applier.name, "helm"}
    return others != {sync.applier.name}


def _check_limits(
    plan: Plan, draft: DraftPlan, request: Request, is_guess: bool
) -> Iterator[Diagnostic]:
    if not request.has_limit:
        return
    for kept in (c for c in plan.changes if is_guess and c.action == "forget" and c.pool):
        detail = "Only one applier obeys the mark that keeps it, and the files may be another's."
        yield FAIL_ON(detail, "Name yours with --applier.", at=Address.parse(kept.address or ""))
    order = get_args(Impact)
    uncertain = {pool.plan.address for pool in draft.pools if pool.outcome.uncertain}
    for pool in plan.pools if request.fail_on else ():
        # Most of a pool, or its data, can go under a milder name.
        may_shrink = pool.impact == "shrink" or pool.address in uncertain
        may_empty = pool.after.nodes == 0 or (pool.after.nodes is None and may_shrink)
        impact = "destroy" if may_empty and pool.needs_consent else pool.impact
        if order.index(impact) >= order.index(request.fail_on):
            yield FAIL_ON(
                f"It {pool.headline or 'changes'}, and --fail-on is {request.fail_on}.",
                "If that is meant, have the change merged past this check.",
                at=Address.parse(pool.address),
            )
    for each in (each for each in plan.diagnostics if each.code == NOT_JUDGED.name):
        detail = f"{each.object} was not judged, so the change cannot be shown to keep the limit."
        yield FAIL_ON(detail, "Judge it yourself, and have the change merged past this check.")


def _locate_change(change: ObjectChange, pair: Pair) -> ObjectChange:
    """Adds the line of its first changed field. What has left the files gets its old file."""
    key = Address.parse(change.address or "").key
    if source := pair.new.sources.get(key):
        fields = change.fields if change.action != "create" or change.cause else ()
        lines = (
            source.find_line(parse_path(each.path)) for each in fields if each.after is not None
        )
        first = source.find_line(parse_path(fields[0].path)) if fields else source.line
        return replace(change, file=source.file, line=min(lines, default=first))
    return replace(change, file=source.file) if (source := pair.old.sources.get(key)) else change


def _locate_problem(problem: Diagnostic, new: Loader) -> Diagnostic:
    key = Address.parse(problem.address).key if problem.address and not problem.file else None
    return new.sources[key].locate(problem) if key in new.sources else problem
