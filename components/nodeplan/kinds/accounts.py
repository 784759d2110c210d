"""What a family tells a review about objects that no stack declares, such as control planes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from nodeplan.kinds.facts import Links
from nodeplan.kinds.machines import Machines
from nodeplan.kinds.outcomes import Outcome, PoolChange
from nodeplan.kinds.pools import Pool
from nodeplan.kinds.protocol import READY, Change, Difference, Kind, Read, Readiness, Unit
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key, Manifest, Steps
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct


class Edit(Struct, frozen=True):
    """What the applier does to one object of the files. None means that it does not exist."""

    old: Manifest | None
    new: Manifest | None
    differences: Sequence[Difference] = ()
    force: str = "never"
    """Whether it deletes the object to change it: `always`, `if-refused` or `never`."""

    def recreates(self, *, refused: bool) -> bool:
        forces = self.force == "always" or (refused and self.force == "if-refused")
        return forces and bool(self.old and self.new and self.differences)


class Sides(Struct, frozen=True, kw_only=True):
    """The old and the new files of a review, and the edits between them."""

    edits: Mapping[Key, Edit]
    before: Objects
    after: Objects
    """Each side's files, over what else the cluster has."""
    scope: Scope
    """Its `before` is the cluster itself, if that was read."""


class Account(Struct, frozen=True, kw_only=True):
    """What comes of the edits that reach one object."""

    key: Key
    phases: Sequence[Sequence[Change]] = ()
    """The changes to its pools. Each phase begins when the one before has ended."""
    problems: Sequence[Diagnostic] = ()
    unjudged: Sequence[Steps] = ()
    """The fields of which it cannot tell."""
    takes: Key | None = None
    """A Cluster whose pools go, although it stays."""


class Accounting(Kind):
    """Lets one kind of a family tell a review what comes of edits to such objects."""

    review_reads: ClassVar[Sequence[Read]]
    """The kinds of object to read, if the files hold an object of any of them."""

    @abstractmethod
    def accounts(self, sides: Sides) -> Iterable[Account]: ...


class StatedPool(Pool):
    """A pool that has no object of its own, and whose outcome has been worked out already."""

    def __init__(self, facts: PoolChange, outcome: Outcome, cluster: str) -> None:
        self._facts, self._outcome, self._cluster = facts, outcome, cluster

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        return self._facts.machines

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        return self._outcome

    def links(self, unit: Unit) -> Links:
        return Links(cluster=self._cluster)

    def declared_count(self, unit: Unit) -> int | None:
        return self._facts.wanted

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return READY
