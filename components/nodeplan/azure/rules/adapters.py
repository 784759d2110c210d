"""Lets a check take whole pools in place of units."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from nodeplan.azure.view import AksPool
from nodeplan.kinds.protocol import Change, ChangeRule, Mode, Rule
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.objects import Objects, Scope

Found = Iterator[Diagnostic]
_Comparison = Callable[[AksPool, AksPool, Objects], Found]


def of_pool(check: Callable[[AksPool], Found]) -> Rule:
    return lambda unit, scope: check(AksPool.of(unit))


def of_pool_in_scope(check: Callable[[AksPool, Scope], Found]) -> Rule:
    return lambda unit, scope: check(AksPool.of(unit), scope)


def of_update(check: _Comparison) -> ChangeRule:
    """A rule for a change in place; `check` gets the pool before and after, and the cluster."""
    return _in_modes(check, "update")


def of_lasting(check: _Comparison) -> ChangeRule:
    """The same, for an unchanged pool too."""
    return _in_modes(check, "update", "none")


def _in_modes(check: _Comparison, *modes: Mode) -> ChangeRule:
    def rule(change: Change, scope: Scope) -> Found:
        if change.mode in modes and change.before and change.after:
            yield from check(AksPool.of(change.before), AksPool.of(change.after), scope.before)

    return rule
