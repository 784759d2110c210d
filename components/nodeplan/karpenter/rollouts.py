"""What a change sets going in one pool: the drift that it causes or releases, at its pace."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from nodeplan.karpenter import budgets, drift, objects
from nodeplan.karpenter.budgets import Limit
from nodeplan.karpenter.drift import Cause
from nodeplan.karpenter.objects import apply_edits, name_class
from nodeplan.kinds.machines import Rollout
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Scope
from nodeplan.model.values import Struct
from nodeplan.model.words import format_count, format_list


class PoolUpdate(Struct, frozen=True, dict=True):
    """One live pool under a plan."""

    old: Manifest
    scope: Scope
    unjudged: Sequence[str] = ()
    """The pool's changed fields that nodeplan does not know."""

    @cached_property
    def new(self) -> Manifest:
        return apply_edits(self.old, self.scope)

    @cached_property
    def claims(self) -> Sequence[Manifest] | None:
        return objects.list_claims(self.old.key, self.scope.before)

    @cached_property
    def count(self) -> int | None:
        """The nodes of which a budget takes its share."""
        replicas = self.old.get("spec.replicas", int)
        up = replicas if self.claims is None else sum(map(objects.is_up, self.claims))
        wanted = self.new.get("spec.replicas", int)
        return up if up is None or wanted is None else min(up, wanted)

    @cached_property
    def _classes(self) -> tuple[Manifest | None, Manifest | None]:
        """The class of the running nodes, before and after."""
        key = name_class(self.old)
        live, declared = self.scope.before.get(key), self.scope.after.get(key)
        if key.kind not in drift.HASHED:
            return None, None
        return live, apply_edits(live, self.scope) if live else declared

    @cached_property
    def causes(self) -> list[Cause]:
        """The edits that drift a node, or would if the pool had any."""
        found = [*drift.compare_pools(self.old, self.new)]
        found += (Cause(f"the unknown field {path}", certain=False) for path in self.unjudged)
        match self._classes:
            case Manifest() as old, Manifest() as new if new is not old:
                found += drift.compare_classes(old, new)
            case None, Manifest() as new:
                found.append(Cause(f"the new {new.key.kind} {new.key.name}", certain=False))
        return [each for each in found if not self.claims or any(map(each.hits, self.claims))]

    @cached_property
    def built_up(self) -> list[Manifest]:
        """The claims that have drifted already, and that the change does not clear."""
        live = self.scope.before
        drifted = (claim for claim in self.claims or () if drift.is_drifted(claim, self.old, live))
        return [claim for claim in drifted if drift.is_drifted(claim, self.old, live, self.new)]

    @cached_property
    def _courses(self) -> list[list[Limit]]:
        sides = self.old, self.new
        return [budgets.forecast_limits(each, self.count, self.scope.now) for each in sides]

    @property
    def is_overtaken(self) -> bool:
        """Whether a class's edit, which is written first, meets budgets that are then tightened."""
        was, will = self._courses
        is_tighter = will[0].nodes < was[0].nodes or will[-1].nodes < was[-1].nodes
        return is_tighter and any(cause.of_class for cause in self.causes)

    @property
    def course(self) -> list[Limit]:
        was, will = self._courses
        return was if self.is_overtaken and was[-1].nodes >= will[-1].nodes else will

    @cached_property
    def releases(self) -> bool:
        """Whether wider budgets or limits let through drift that had built up."""
        if self.new is self.old or not (self.built_up or self.claims is None):
            return False
        was, will = self._courses
        widened = [a.nodes for a, b in ((was[i], will[i]) for i in (0, -1)) if b.nodes > a.nodes]
        if self.claims is None:
            return 0 in widened
        return bool(widened) or self._makes_room()

    def _makes_room(self) -> bool:
        """Whether a limit that had no room for a replacement is raised."""
        was, will = (objects.measure_room(each, self.old) for each in (self.old, self.new))
        is_dynamic = self.new.get("spec.replicas") is None
        return is_dynamic and any(n <= 0 < will.get(name, 1) for name, n in was.items())

    @property
    def resumes(self) -> bool:
        """Whether another count gives the rollout that is under way another end."""
        if not self.built_up or self.new.get("spec.replicas") == self.old.get("spec.replicas"):
            return False
        return self.course[-1].nodes > 0

    @property
    def _most_kept(self) -> float:
        """The count that a static pool is lowered to; infinite if it is not."""
        was, will = (each.get("spec.replicas", int) for each in (self.old, self.new))
        return will if was and will is not None and will < was else math.inf

    def count_held(self) -> int:
        """How many nodes stay drifted, since no budget ever lets one go."""
        return len(self.built_up) if self.built_up and not self.course[-1].nodes else 0

    @cached_property
    def going(self) -> list[Manifest]:
        return self._list_drifted(self.causes)

    def _list_drifted(self, causes: Sequence[Cause]) -> list[Manifest]:
        """Lists the claims that have drifted already, or that one of these causes reaches."""
        drifted = {claim.key for claim in self.built_up}
        return [c for c in self.claims or () if c.key in drifted or any(e.hits(c) for e in causes)]

    @property
    def begins(self) -> bool:
        return bool(self.causes or self.releases or self.resumes)

    def plan_rollout(self, *, sized: bool) -> Rollout | None:
        """Gives what is set going. `sized` says that the count and the size are both declared."""
        if not self.begins:
            old, new = (each and each.get("spec.ipPrefixCount") for each in self._classes)
            return Rollout(impact="new-only") if old != new else None
        course, going = self.course, {claim.key.name for claim in self.going}
        spared = {claim.key.name for claim in self.claims or ()} - going
        why, widest = format_list(dict.fromkeys(self._list_reasons()), 2, "; "), course[-1]
        if not widest.nodes:
            drifts = self._describe_nodes("drift")
            headline = f"{drifts}, which a budget of {widest.text} holds: {why}"
            return Rollout(impact="new-only", spared=spared, headline=headline)
        first = next(limit for limit in course if limit.nodes)
        pace = self._describe_pace(first)
        if widest is not first:
            pace += f", and from {widest.since:%Y-%m-%d %H:%M %Z} {self._describe_pace(widest)}"
        later = (
            f"replaces none yet; from {first.since:%Y-%m-%d %H:%M %Z} it " if first.since else ""
        )
        # A lower count removes the nodes that are cheapest to disrupt, which may be the new ones.
        is_any_removed = spared and self._most_kept < math.inf
        return Rollout(
            spared=() if is_any_removed else spared,
            nodes_replaced=int(min(len(going), self._most_kept)) if is_any_removed else None,
            headline=f"{later}{self._describe_nodes('roll')}, {pace}: {why}",
            # A rollout can outlast a budget's window, so its widest limit counts.
            lowest_nodes=None if self.count is None else int(max(self.count - widest.nodes, 0)),
            most_percent_out=widest.percent,
            one_for_one=sized,
            starts=first.since,
            awaited=False,
            needs_consent=widest.nodes == math.inf,
        )

    def _list_reasons(self) -> Iterator[str]:
        yield from (cause.field for cause in sorted(self.causes, key=lambda c: not c.certain))
        if self.releases:
            is_limit = self.new.get(objects.BUDGETS) == self.old.get(objects.BUDGETS)
            what = "a higher limit" if is_limit else "a wider budget"
            yield f"{what} releases {'the' if self.built_up else 'any'} drift that has built up"
        elif self.resumes and not self.causes:
            yield "the rollout that is under way goes on"

    def _describe_nodes(self, verb: str) -> str:
        certain = [cause for cause in self.causes if cause.certain]
        if self.claims is None:
            ranked = sorted(self.causes, key=lambda cause: (not cause.certain, bool(cause.some)))
            some = ranked[0].some if ranked else "that have drifted"
            nodes = f"the nodes {some}" if some else "all its nodes"
            return f"{verb}s {nodes}" if certain else f"may {verb} {nodes}"
        sure = len(self._list_drifted(certain))
        going, total = len(self.going), len(self.claims)
        if verb == "roll":
            sure, going = (int(min(each, self._most_kept)) for each in (sure, going))
        count = sure or going
        nodes = (
            f"{count} of {format_count(total, 'node')}"
            if count < total
            else format_count(count, "node")
        )
        more = f" and may {verb} {going - sure} more" if sure < going else ""
        return f"{verb}s {nodes}{more}" if sure else f"may {verb} {nodes}"

    def _describe_pace(self, limit: Limit) -> str:
        if limit.nodes == math.inf:
            return "ALL AT ONCE"
        most = min(len(self.going) or math.inf, self._most_kept)
        at_once = min(limit.nodes, most) if self.count else limit.text
        return f"{at_once} at a time"
