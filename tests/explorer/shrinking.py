"""Cuts a script that fails down to a short one that fails in the same way."""

from dataclasses import replace

from tests.explorer.program import Program
from tests.explorer.script import Act, Converge, Declare, Fault, Remove, Run, Set


def shrunk(script, name, fails, budget):
    """`name` is the pool concerned, if one is. `fails(script)` is asked `budget` times at most.

    A replay costs seconds, so the cuts that are likely to hold, and that save most, come first.
    """
    tried = [script]

    def candidates():
        yield _keep_about(script, name, faults=False)
        yield _keep_about(script, name, faults=True)
        for keep in (1, 2, 3):
            yield _keep_last_rounds(script, keep)
        for size in (8, 4, 2, 1):
            for end in range(len(script) - 1, 0, -size):
                yield [*script[: max(end - size, 0)], *script[min(end, len(script) - 1) :]]
        for index in reversed(range(len(script))):
            for simpler in _simplify(script[index]):
                yield [*script[:index], simpler, *script[index + 1 :]]

    for candidate in candidates():
        is_playable = any(isinstance(each, Declare) for each in candidate)
        if len(tried) <= budget and is_playable and candidate not in tried:
            tried.append(candidate)
            if _measure(candidate) < _measure(script) and fails(candidate):
                script = candidate
    return script


def _measure(script):
    return len(repr(script))


def _keep_about(script, name, *, faults):
    """Without the components that the pool never needs, and perhaps without any fault elsewhere."""
    program, kept = Program(), {"config", "program", ""}
    for each in script:
        program = program.edited(each)
        kept |= {*program.needs(name)}

    def is_kept(each):
        if isinstance(each, Fault):
            return faults or (is_kept(each.what) and each.name in kept)
        return getattr(each, "name", "") in kept

    return list(filter(is_kept, script)) if name else script


def _keep_last_rounds(script, keep):
    """One plain apply of the program as it then was, in place of all runs but the last few."""
    runs = [index for index, each in enumerate(script) if isinstance(each, Run | Converge)]
    if len(runs) <= keep:
        return script
    cut = runs[-keep - 1] + 1
    edits = [each for each in script[:cut] if isinstance(each, Declare | Set | Remove)]
    guard = [each for each in script[:cut] if each == Act("guard")]
    first = Program().edits_to(Program().edited(*edits))
    return [*guard, *first, Run("apply"), *script[cut:]]


def _simplify(step):
    if isinstance(step, Run) and step.door in ("apply", "saved", "up"):
        for flag in step.flags:
            yield replace(step, flags=tuple(each for each in step.flags if each != flag))
    if isinstance(step, Declare):
        for key in step.args:
            yield replace(step, args={k: v for k, v in step.args.items() if k != key})
