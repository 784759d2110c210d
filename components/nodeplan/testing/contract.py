"""What nodeplan promises of every kind, as tests to inherit. They need no cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pulumi

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds import registry
from nodeplan.kinds.comparison import compare, make_comparable
from nodeplan.kinds.pools import as_pool, count_declared, read_scaling
from nodeplan.kinds.protocol import Change, Difference, Kind, Mode, Unit
from nodeplan.model import marks
from nodeplan.model.manifest import (
    UNKNOWN,
    Manifest,
    Steps,
    assoc,
    format_path,
    leaves,
    parse_path,
    peek,
)
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import Plan
from nodeplan.model.schema import read_shape, to_openapi
from nodeplan.model.values import replace
from nodeplan.testing.hooks import check_hooks
from nodeplan.testing.plans import declare, plan_between

NAME = "sample"
_ODD_VALUES: Sequence[object] = (UNKNOWN, None, "?", [{}])
_Program = Callable[[], object]


class KindContract:
    """Subclass it as `class TestMyKind`, set the attributes, and run pytest."""

    component: Any
    args: Mapping[str, Any]
    """The arguments of a sound component, which will be called "sample"."""
    in_place: Mapping[str, Any]
    """Arguments to lay over `args`, for a change that keeps the object."""
    replacing: Mapping[str, Any] | None = None
    """The same for a change to an immutable field, if the kind has one."""
    live: Sequence[Mapping[str, Any]] = ()
    """Objects that the cluster must hold, as for `plan_between`."""

    def needs(self) -> Mapping[str, Any]:
        """Declares the components that the sample refers to, and returns them as arguments."""
        return {}

    def test_it_is_registered_and_exported(self) -> None:
        assert registry.import_component(self._kind) is self.component, "Another class is exported."
        is_holder = self._kind.holds_machines
        assert is_holder == isinstance(self, HolderContract), "HolderContract is for every Holder."

    def test_the_sample_is_sound_and_a_second_plan_is_empty(self) -> None:
        assert not (errors := declare(self._sample()).errors), errors
        plan = self._plan(self._sample())
        assert not plan.changes and not plan.failed and not plan.missing_consent, plan

    def test_to_args_is_the_inverse_of_build(self) -> None:
        kind, unit = self._kind, self._unit()
        built = Declaration(kind=kind, name=unit.key.name, args=kind.to_args(unit)).build({})
        was, now = ([make_comparable(kind, m) for m in each.objects] for each in (unit, built.unit))
        assert not built.problems and was == now, (built.problems, was, now)

    def test_every_hook_returns_its_type(self) -> None:
        kind, old, live = self._kind, self._unit(), self._list_objects()
        built = Declaration(kind=kind, name=NAME, args=self.args).build({})
        arguments = {
            "name": NAME,
            "args": built.args,
            "served": {},
            "key": old.key,
            "suffix": "0a1b2",
            "unit": old,
            "manifest": old.primary,
            "objects": live,
            "live": live,
            "count": 3,
            "rotating": False,
        }
        for edits in filter(None, (self.in_place, self.replacing)):
            new, after = self._unit(**edits), self._list_objects(**edits)
            pairs = ((each, old.find(each.key.kind)) for each in new.objects)
            found = [d for now, was in pairs for d in compare(kind, now, was, was).differences]
            mode: Mode = "update" if edits is self.in_place else "replace"
            change = Change(mode=mode, before=old, after=new, differences=found, live=live)
            scope = Scope(declared=after, before=live, after=after)
            assert found, f"{edits} changes nothing."
            edit = {"declared": new, "change": change, "scope": scope, "difference": found[0]}
            wrong = check_hooks(kind, arguments | edit)
            assert not wrong, f"In {type(kind).__name__}: {'; '.join(dict.fromkeys(wrong))}"

    def test_no_hook_fails_on_a_value_that_is_unknown_or_wrong(self) -> None:
        for steps in dict.fromkeys(_list_paths(self.args)):
            for value in _ODD_VALUES:
                program = self._sample(assoc(dict(self.args), steps, value))
                try:
                    self._plan(program)
                except Exception as failure:
                    raise AssertionError(f"With {format_path(steps)}={value!r}") from failure

    def test_a_change_is_an_update_only_if_it_can_be_made_in_place(self) -> None:
        plan = self._plan(self._sample(**self.in_place))
        assert _collect_actions(plan) == {"update"} and not plan.failed, plan
        if self.replacing:
            plan = self._plan(self._sample(**self.replacing))
            assert _collect_actions(plan) & {"replace", "create"}, plan

    def test_an_object_is_taken_over_only_on_request_and_never_from_another_stack(self) -> None:
        def find_errors(owner: str | None, adopt: bool) -> set[str]:
            found = [m.annotated({marks.OWNER: owner}).body for m in self._unit().objects]
            return _collect_errors(
                plan_between(None, self._sample(adopt=adopt), live=[*self.live, *found])
            )

        assert "already-exists" in find_errors(None, adopt=False)
        assert not (refused := find_errors(None, adopt=True)), refused
        assert "owned-by-another-stack" in find_errors("another/stack", adopt=True)

    def test_no_consent_removes_a_protected_object(self) -> None:
        protected = self._sample(opts=pulumi.ResourceOptions(protect=True))
        plan = plan_between(protected, self.needs, live=self.live, allow_destroy=True)
        assert "protected" in _collect_errors(plan), plan

    @property
    def _kind(self) -> Kind:
        kind: Kind = self.component.kind
        return kind

    def _sample(self, args: Mapping[str, Any] | None = None, /, **changes: Any) -> _Program:
        given = {**(self.args if args is None else args), **changes}
        return lambda: self.component(NAME, **{**self.needs(), **given})

    def _list_objects(self, **changes: Any) -> Objects:
        declared = declare(self._sample(**changes)).manifests
        return Objects(Manifest(dict(body)) for body in (*self.live, *declared))

    def _unit(self, **changes: Any) -> Unit:
        units, _ = registry.assemble(map(Manifest, declare(self._sample(**changes)).manifests))
        return next(u for u in units if u.kind == self._kind and u.key.name.startswith(NAME))

    def _plan(self, after: _Program, **options: Any) -> Plan:
        return plan_between(self._sample(), after, live=self.live, **options)


class HolderContract(KindContract):
    """The further tests of a kind that holds machines. The sample must hold some."""

    def test_machines_are_lost_only_with_consent(self) -> None:
        replaced = [self._sample(**self.replacing)] if self.replacing else []
        for after in (self.needs, *replaced):
            assert (plan := self._plan(after)).missing_consent, plan
            assert not (plan := self._plan(after, allow_destroy=True)).missing_consent, plan

    def test_consent_does_not_lift_the_loss_limit(self) -> None:
        plan = self._plan(self.needs, allow_destroy=True, config={"nodeplan:maxCapacityLoss": 0})
        assert "capacity-loss" in _collect_errors(plan), plan

    def test_it_is_not_ready_before_its_controller_has_reported(self) -> None:
        unit = self._unit()
        created = (manifest.set("metadata.generation", 1) for manifest in unit.objects)
        live = Objects([*(Manifest(dict(body)) for body in self.live), *created])
        assert unit.kind.readiness(unit, live, rotating=False).state == "waiting"

    def test_every_field_of_its_models_is_classified(self) -> None:
        for api in self._kind.apis:
            for version, model in api.versions.items():
                left = self.unclassified(api.kind, to_openapi(model, version))
                assert not left, f"`fields` lacks these of {api.kind} {version}: {', '.join(left)}"

    def test_a_field_that_it_has_never_heard_of_is_not_harmless(self) -> None:
        unit = self._unit()
        for manifest in unit.objects if as_pool(unit) else ():
            model = registry.require_api(manifest.key)[1].model(manifest.version)
            prefix = "" if manifest is unit.primary else f"{manifest.key.kind}:"
            fields = _list_fields(to_openapi(model, manifest.version))
            blocks = {steps[:n] for steps in fields for n in range(1, len(steps))}
            for block in sorted(b for b in blocks if isinstance(peek(manifest.body, b), dict)):
                path = prefix + format_path((*block, "unheardOf"))
                plan = self._plan(self._sample(extra={**self.args.get("extra", {}), path: "x"}))
                impacts = {pool.impact for pool in plan.pools}
                assert plan.failed or impacts & {"roll", "rotate", "recreate"}, (path, impacts)

    def unclassified(self, kind: str, schema: Mapping[str, Any]) -> list[str]:
        """The fields of an OpenAPI schema, such as a CRD's, of which the pool says nothing."""
        unit = self._unit()
        if (pool := as_pool(unit)) is None:
            return []
        key, count = replace(unit.key, kind=kind), read_scaling(unit).field
        change = Change(mode="update", before=unit, after=unit)
        return [
            format_path(steps)
            for steps in _list_fields(schema)
            if pool.fields.find_effect(kind, steps) == "unknown"
            and not (count and (count[0].kind, parse_path(count[1])) == (kind, steps))
            and not pool.forces_replacement(Difference(key, steps, "old", "new"), change)
        ]

    def test_a_rotation_drains_the_old_machines_or_keeps_them(self) -> None:
        kind, unit = self._kind, self._unit()
        emptied = kind.emptied(unit)
        if emptied:
            assert count_declared(emptied) == 0, "`emptied` leaves machines running."
        if self.replacing and "rotate" in read_shape(kind.args).fields:
            plan = self._plan(self._sample(rotate=True, **self.replacing))
            assert _collect_actions(plan) == ({"create", "delete"} if emptied else {"create"}), plan
            assert not plan.failed and (emptied or any(p.retiring for p in plan.pools)), plan


def _list_fields(schema: Mapping[str, Any], at: Steps = ()) -> Iterator[Steps]:
    """Each field outside the metadata that has no named fields below it."""
    if "items" in schema:
        yield from _list_fields(schema["items"], at)
    elif properties := schema.get("properties"):
        for name, below in properties.items():
            if at or name not in ("apiVersion", "kind", "metadata", "status"):
                yield from _list_fields(below, (*at, name))
    elif at:
        yield at


def _list_paths(args: Mapping[str, Any]) -> Iterator[Steps]:
    return (steps[:n] for steps, _ in leaves(args) for n in range(1, len(steps) + 1))


def _collect_actions(plan: Plan) -> set[str]:
    return {change.action for change in plan.changes}


def _collect_errors(plan: Plan) -> set[str]:
    return {each.code for each in plan.diagnostics if each.severity == "error"}
