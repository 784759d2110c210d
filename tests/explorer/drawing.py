"""Draws a script, round by round. It knows what can be written and done, and no way to a loss."""

from collections import defaultdict
from dataclasses import replace
from random import Random

from nodeplan.diagnostics import NodeplanError
from nodeplan.testing import declare, plan_between
from tests.explorer import catalogue
from tests.explorer.catalogue import HOLDERS, KINDS, POOLS, CannotDraw, Values, nudged
from tests.explorer.program import Program
from tests.explorer.script import Act, Converge, Declare, Fault, Ref, Remove, Run, Set, name_in

_OPTIONS = {
    "protect": [True],
    "retain_on_delete": [True],
    "ignore_changes": [["size"], ["spec.replicas"], ["spec"]],
    "replace_on_changes": [["*"]],
    "delete_before_replace": [True],
    "transformations": [True],
}
"""`transformations` halves every number in a spec."""
_CONFIG = {"nodeplan:maxPoolsAtOnce": [1, 1, 2], "nodeplan:maxCapacityLoss": [50, 90]}
_PARTS = {
    "namespace": ["ns", "fleet"],
    "cluster": ["weu", "main"],
    "parent": ["blue", "green"],
    "provider": ["west", "east", "default-west"],
    "kubeconfig": ["first", "second"],
    "entry": ["imports", "imports", "nothing"],
}
_TROUBLES = {"none": 1.5, "acts": 4, "requests": 4, "obstacle": 1.2, "signal": 0.7, "all": 1}
"""What a run meets. Most trouble ends it early, so all at once would hide its later steps."""


def _offline(program, name):
    return lambda: exec(program.only(name).source("default"), {})


def is_sound(program, name):
    """Whether the offline checks let a component pass. They cost far less than a run."""
    return not declare(_offline(program, name)).errors


def _warnings(program, name):
    return {each.code for each in declare(_offline(program, name)).diagnostics}


def _with_sound(program, edits, name):
    """The program with those of the edits that pass. Most do, so they are tried together first."""
    if not edits or is_sound(program.edited(*edits), name):
        return program.edited(*edits)
    if half := len(edits) // 2:
        return _with_sound(_with_sound(program, edits[:half], name), edits[half:], name)
    return program


def impacts(before, after, name):
    """What an edit does to a component's machines, as far as that shows offline; or `refused`."""
    try:
        plan = plan_between(_offline(before, name), _offline(after, name), allow_destroy=True)
    except NodeplanError:
        return {"refused"}
    return {"refused"} if plan.failed else {pool.impact for pool in plan.pools}


class Drawer:
    """One seed's script. It looks at the `player` as an operator would at a plan or a failure."""

    def __init__(self, seed, player=None, kinds=HOLDERS, *, only_pools=False):
        self.dice, self.player = Random(seed), player
        self.values = Values(self.dice, 0.3, wire=False)
        self.program, self.history = Program(), []
        self.accepted = Program()
        """The last program whose plan had no error."""
        # One pool's failure holds back all others, so a stack of every kind seldom gets far.
        odds = {each: 3 if each in POOLS else 1 for each in kinds}
        self.kinds = [kinds[seed % len(kinds)], *(self.weighted(odds) for _ in range(2))]
        self.only_pools = self.chance(0.7) or only_pools
        """It has no other resources, which make a plan several times as slow."""
        self.habits = defaultdict(lambda: self.dice.choice((0.3, 1, 1, 4)))
        """How much more often than usual this script does each thing. Even odds in every script
        would seldom bring rare things together."""

    def chance(self, of):
        return self.dice.random() < of

    def weighted(self, weights):
        return self.dice.choices(list(weights), list(weights.values()))[0]

    def by_habit(self, weights):
        return self.weighted({each: of * self.habits[each] for each, of in weights.items()})

    def script(self, rounds):
        """Yields each step. The player must have played it before the next is asked for."""
        if self.chance(0.35):
            yield Act("guard")
        yield from self.reviewed(self.first_program(), Run("apply"))
        for number in reversed(range(rounds)):
            if self.player.is_over:
                return
            yield from self.round(is_last=not number)
        yield Converge()

    # Programs

    def first_program(self):
        program = Program()
        for kind in (*self.kinds, self.dice.choice(self.kinds)):
            program = self.with_new(program, kind)
        for key, values in _CONFIG.items():
            if self.chance(0.5 if "Pools" in key else 0.1):
                program = program.edited(Set("config", key, self.dice.choice(values)))
        for part, names in _PARTS.items():
            if self.chance(0.5 if part != "entry" else 0.15) and not self.only_pools:
                program = program.edited(Set("program", part, self.dice.choice(names)))
        return program

    def with_new(self, program, kind):
        """Adds a component of the kind with what it needs, and some of its optional fields."""
        for _ in range(40):
            grown, name = self._with_sample(program, kind)
            if is_sound(grown, name):
                break
        else:
            raise CannotDraw(f"No {kind} made of its contract's sample passes the checks.")
        for each in grown.needs(name):
            fields = catalogue.fields_of(grown.components[each].kind)
            flags = [f for f in fields if fields[f].shape.type is bool and f != "paused"]
            often = [f for f in flags if self.chance(min(catalogue.SHARED_BY[f] / 8, 0.5))]
            edits = [Set(each, field, True) for field in often]
            edits += [self.any_field(grown, each) for _ in range(self.dice.randint(0, 3))]
            if "size" in fields:
                size = self.values.value(fields["size"].shape)
                edits.append(Set(each, "size", size if isinstance(size, dict) else size + 2))
            grown = _with_sound(grown, edits, name)
        return grown

    def _with_sample(self, program, kind, depth=0):
        args, fields = dict(catalogue.contract_of(kind).args), catalogue.fields_of(kind)
        for field, model in fields.items():
            wanted = model.required or self.chance(0.5)
            if depth < 2 and wanted and catalogue.takes_component(model.shape):
                family = KINDS[kind].family
                others = [each for each in KINDS if each not in POOLS and each != kind]
                odds = {each: 60 if KINDS[each].family == family else 1 for each in others}
                program, needed = self._with_sample(program, self.weighted(odds), depth + 1)
                if depth and (optional := [each for each in args if not fields[each].required]):
                    del args[self.dice.choice(optional)]  # The component may stand in for it.
                args[field] = Ref(needed)
        taken = {each for past in (*self.history, program) for each in past.components}
        names = (f"{'p' if kind in HOLDERS else 't'}{number:02}" for number in range(1, 100))
        name = next(each for each in names if each not in taken)
        return program.edited(Declare(name, kind, args)), name

    def any_field(self, program, name):
        fields = catalogue.fields_of(program.components[name].kind)
        odds = {n: catalogue.SHARED_BY[n] for n, f in fields.items() if not _is_link(f)}
        # A required field is in the sample, and `given_field` changes it.
        field = self.weighted({n: of for n, of in odds.items() if not fields[n].required})
        return Set(name, field, self.values.value(fields[field].shape))

    def given_field(self, program, name):
        """Changes an argument that is there: a little, to anything, or as its contract does."""
        component = program.components[name]
        fields, contract = (
            catalogue.fields_of(component.kind),
            catalogue.contract_of(component.kind),
        )
        samples = {**contract.args, **(getattr(contract, "replacing", None) or {})}
        given = [n for n, v in component.args.items() if n in fields and not isinstance(v, Ref)]
        if not given:
            return self.any_field(program, name)
        odds = {each: 3 if each in samples else 1 for each in given}
        # Any other type of object is one that the sandbox does not serve.
        field = self.weighted(odds | dict.fromkeys(odds.keys() & {"kind", "api_version"}, 0.1))
        near = nudged(component.args[field], self.dice)
        anything = self.values.value(fields[field].shape)
        ways = [near, near, near, samples.get(field), anything if field not in samples else None]
        ways += [anything] * (field == "size") + [None] * (not fields[field].required)
        way = self.dice.choice(ways)
        return Set(name, field, way)

    def option(self, program, name):
        args = program.components[name].args
        if self.chance(0.15) and not self.only_pools:
            field = self.dice.choice(list(args))
            return Set(name, "opts.unknown", (field, self.dice.randrange(1000)))
        if self.chance(0.15) and (earlier := [n for n in program.components if n < name]):
            first = self.dice.choice(earlier)
            if name not in program.needs(first):
                return Set(name, "opts.depends_on", Ref(first))
        key = self.by_habit(dict.fromkeys(_OPTIONS, 1))
        value = None if f"opts.{key}" in args else self.dice.choice(_OPTIONS[key])
        return Set(name, f"opts.{key}", value)

    def edited(self, program, name):
        """The program after one edit, mostly of this component, that the offline checks pass."""
        ways = {"given": 20, "any": 9, "option": 6, "remove": 3, "add": 1, "return": 4}
        part = 0 if self.only_pools else 3
        way = self.by_habit(ways | {"config": 0.3, "part": part})
        if way in ("config", "part"):
            name, table = ("config", _CONFIG) if way == "config" else ("program", _PARTS)
            now = program.config if way == "config" else program.parts
            key = self.weighted({each: 8 if each in now else 1 for each in table})
            values = [each for each in (*table[key], None) if each != now.get(key)]
            return program.edited(Set(name, key, self.dice.choice(values)))
        if way == "add" or not program.components:
            return self.with_new(program, self.dice.choice(self.kinds))
        if way == "return":
            past = {n: of for of in self.history for n in of.components}
            if gone := [name for name in past if name not in program.components]:
                name = self.dice.choice(gone)
                needs = (each for each in past[name].needs(name) if each not in program.components)
                back = program.edited(*(past[name].components[each] for each in needs))
                edited = back.edited(self.given_field(back, name))
                return edited if is_sound(edited, name) else back
            return program
        if name not in program.components:
            return program
        users = [each for each in program.components if name in program.needs(each)]
        if way == "remove":
            return program.edited(*map(Remove, users))
        draw = self.given_field if way == "given" else self.any_field
        if way == "option":
            return program.edited(self.option(program, name))
        for _ in range(4):
            edited = program.edited(draw(program, name))
            found = impacts(program, edited, users[-1]) if edited != program else {"refused"}
            # Most fields move no machine, so those that do would seldom come up.
            is_wanted = found - {"none", "new-only"} or self.chance(0.25)
            if "refused" not in found and is_wanted:
                warned = _warnings(edited, users[-1]) - _warnings(program, users[-1])
                if not warned or self.chance(0.2):
                    return edited
        return program

    # Runs

    def round(self, *, is_last):
        program, failed = self.accepted, self.player.has_failed
        way = self.weighted(
            {
                "edit": 4,
                "again": 2 * failed + 4 * (failed and self.player.is_obstructed),
                "revert": 0.3 + failed,
            }
        )
        if way == "revert" and len(self.history) > 1:
            program = self.history[-2]
        elif way == "edit" or self.accepted != self.program:
            for name in [*program.components] or ["p01"]:
                for _ in range(self.weighted({0: 2, 1: 6, 2: 2})):
                    program = self.edited(program, name)
        if (blamed := self.player.blamed) and self.chance(0.8):
            # It would fail every later run, and hide what else they do.
            users = (each for each in program.components if blamed in program.needs(each))
            program = program.edited(*map(Remove, users))
        if is_last and self.chance(0.6):
            program = program.edited(*map(Remove, program.components))
            program = program.edited(Set("program", "entry", self.dice.choice(_PARTS["entry"])))
        if self.player.is_obstructed and way != "again" and self.chance(0.7):
            yield Act("mend")
        for name, each in self.program.components.items():
            if isinstance(each.args.get("size"), dict) and self.chance(0.3):
                yield self.act([name], {"scale": 1})
        if self.chance(0.3):
            verbs = {"scale": 4, "edit": 2, "delete": 1, "disown": 1}
            yield self.act([*self.program.components], verbs)
        yield from self.reviewed(program, self.run(program, is_last))

    def run(self, program, is_last):
        doors = {"apply": 6, "saved": 7, "up": 6, "destroy": 3 * is_last, "forget": 0.3}
        if self.player.stops_stray_deletions:
            doors |= {"replace": 0.6, "pulumi destroy": 3 * is_last}
        if self.player.is_guarded:
            doors |= {"kubectl": 1, "kubectl namespace": 10 * is_last}
        door = self.by_habit(doors)
        pools = [name for name in program.components if name.startswith("p")] or ["p01"]
        pool = self.dice.choice(pools)
        ours = {"--allow-destroy": 0.6, "--override-policy": 0.2, "--no-wait": 0.07}
        ours |= {f"--target={pool}": 0.04, f"--exclude={pool}": 0.04}
        pulumi = {"--refresh": 0.15, "--continue-on-error": 0.3, "--parallel=1": 0.1}
        odds = {
            "apply": ours | {"PULUMI_CONTINUE_ON_ERROR=true": 0.1},
            "saved": ours,
            "up": pulumi | {f"--target={pool}": 0.07},
            "forget": {pool: 1},
            "replace": {pool: 1},
            "kubectl": {pool: 1},
        }.get(door, {})
        return Run(door, tuple(flag for flag, of in odds.items() if self.chance(of)))

    def reviewed(self, program, run):
        """Takes back most of what the plan refuses, consents at times, and runs among faults."""
        plan = self.player.plan(program, run)
        for _ in range(3):
            if not _errors(plan) or (self.history and self.chance(0.05)):
                break
            program = self.mended(program, _errors(plan))
            run = replace(run, flags=tuple(f for f in run.flags if not f.startswith("--target")))
            plan = self.player.plan(program, run)
        if plan["missing_consent"] and self.history and self.chance(0.35):
            yield from self.played(program, run, plan)  # They find out by being refused.
        if plan["missing_consent"]:
            if run.door == "up":
                needed = [name_in(each["name"]) for each in plan["pools"] if each["needs_consent"]]
                old = program.config.get("nodeplan:allowDestroy", ())
                again = f"#{len(self.history) + 1}" if self.chance(0.6) else ""
                given = {each for each in old if name_in(each) not in needed}
                given |= {name + again * (name in map(name_in, old)) for name in needed}
                program = program.edited(Set("config", "nodeplan:allowDestroy", sorted(given)))
            elif run.door in ("apply", "saved"):
                run = replace(run, flags=(*run.flags, "--allow-destroy"))
        is_idle = not (plan["changes"] or _errors(plan) or self.player.has_failed)
        if is_idle and self.history and run.door in ("apply", "saved", "up"):
            return
        changed = sorted({name_in(each["name"]) for each in plan["changes"]} - {""})
        is_troubled = self.history or self.chance(0.2)
        faults = self.faults(run, plan, changed or [*program.components]) if is_troubled else ()
        yield from self.played(program, run, plan, faults)

    def played(self, program, run, plan, faults=()):
        yield from self.program.edits_to(program)
        yield from faults
        self.program = program
        self.accepted = self.accepted if _errors(plan) else program
        self.history.append(program)
        yield run

    def mended(self, program, errors):
        """What an operator makes of a refusal: follows its advice, or takes the edit back."""
        for error in errors:
            name, last = name_in(error["object"]), self.accepted
            said = f"{error['detail']} {error.get('fix')}"
            args = program.components[name].args if name in program.components else {}
            blamed = [
                Set(name, each, None)
                for each in args
                if ("_" in each or "." in each) and each.removeprefix("opts.").rstrip("s") in said
            ]
            # Nobody goes on trying an option that is refused.
            self.habits |= {each.field.removeprefix("opts."): 0.01 for each in blamed}
            code = error["code"].replace("-", "")
            keys = (key for key in program.config if key in said or code in key.lower())
            blamed += [Set("config", key, None) for key in keys]
            moved = program.edits_to(last)
            blamed += [e for e in moved if e.name == "program" and e.field in error["code"]]
            if args and "adopt=True" in said:
                blamed.append(Set(name, "adopt", True))
            if blamed and (
                name not in program.components or is_sound(program.edited(*blamed), name)
            ):
                program = program.edited(*blamed)
            elif name:
                names = {*program.needs(name), *last.needs(name)}
                back = program.edited(*(last.components.get(n) or Remove(n) for n in sorted(names)))
                program = back if back != program else program.edited(Remove(name))
            elif program.parts != last.parts:
                program = replace(program, parts=last.parts)
            elif self.history:
                program = last.edited(Set("config", "nodeplan:allowDestroy", None))
        broken = (n for n in program.components if {*program.needs(n)} - {*program.components})
        return program.edited(*map(Remove, broken))

    def act(self, names, verbs):
        pools = [name for name in names if name.startswith("p")] or ["p01"]
        return Act(self.by_habit(verbs), self.dice.choice(pools), self.dice.randrange(10))

    def faults(self, run, plan, changed):
        """They fall mostly on what the plan changes: at its writes, and in the waits between."""
        changed = changed or ["p01"]
        trouble = self.by_habit(_TROUBLES)
        if trouble in ("obstacle", "all"):
            yield self.act(changed, {"unready": 3, "fail": 2, "fail_delete": 0.3})
        verbs = {"scale": 10, "edit": 4, "pause": 0.5, "hold": 1, "delete": 1, "protect": 0.5}
        for pool in plan["pools"] if trouble in ("acts", "all") else ():
            # An act that the run notices ends it, so most go where it has least reason to look.
            is_watched = pool["impact"] in ("shrink", "recreate", "destroy")
            if (name := name_in(pool["name"])) in changed and self.chance(0.9 - 0.6 * is_watched):
                moments = {"wait": 8, "written": 1, "write": 1, "request": 1}
                moment = self.weighted(moments | {"start": 4 * (run.door == "saved")})
                yield self._at(self.act([name], verbs), moment, changed)
        # A failure ends plain `pulumi`, and with it all that the run could still have shown.
        failures = min(len(changed), 1 if run.door == "up" else 3)
        for name in self.dice.sample(changed, failures) if trouble in ("requests", "all") else ():
            what = self.weighted({"lose": 7, "500": 1, "429": 1, "drop": 1, "refuse": 1.5})
            yield self._at(what, self.weighted({"write": 8, "written": 1, "request": 1}), [name])
        if trouble == "signal":
            moment = self.weighted({"write": 2, "written": 2, "wait": 2, "request": 1})
            yield self._at(self.dice.choice(("SIGKILL", "SIGKILL", "SIGINT")), moment, changed)

    def _at(self, what, moment, changed):
        if moment == "request":
            return Fault(what, moment, nth=self.dice.randint(1, 80))
        name = self.dice.choice(changed) if moment.startswith("writ") else ""
        return Fault(what, moment, name, 1 if moment == "start" else self.weighted({1: 6, 2: 1}))


def _errors(plan):
    return [each for each in plan["diagnostics"] if each["severity"] == "error"]


def _is_link(field):
    return catalogue.takes_component(field.shape)
