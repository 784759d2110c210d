"""The steps of a script. Each prints as the Python that makes it, so a script pastes into a test.

A component's name is a letter and two digits: `p01` holds machines, and `t02` is a class or a
template. Any step may be left out of a script, and the rest still plays.
"""

import re
from dataclasses import MISSING, dataclass, fields


class _Printed:
    def __repr__(self):
        shown = [
            repr(value) if each.default is MISSING else f"{each.name}={value!r}"
            for each in fields(self)
            if (value := getattr(self, each.name)) != each.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


step = dataclass(frozen=True, repr=False)


@step
class Ref(_Printed):
    """A component, as the argument of another."""

    name: str


@step
class Declare(_Printed):
    name: str
    kind: str
    """`family.Kind`."""
    args: dict


@step
class Remove(_Printed):
    name: str


@step
class Set(_Printed):
    """Sets an argument, or as `opts.protect` a resource option. None takes it away.

    Under the name `config` it sets a key of the stack, and under `program` a part of the program
    other than its components: see `program.Program.source`.
    """

    name: str
    field: str
    value: object


@step
class Act(_Printed):
    """What someone else does to a component's objects: a function of `others.ACTS`."""

    verb: str
    name: str = ""
    number: int = 0


@step
class Fault(_Printed):
    """Something that happens at the `nth` such `moment` of the next run.

    The moments are `start`, `request`, `write`, `written` (the read after a write) and `wait`.
    With a `name`, only the writes to that component count.
    """

    what: Act | str
    """Or `500`, `429`, `drop`, `lose` (the reply), `refuse` (from then on), or a signal's name."""
    moment: str
    name: str = ""
    nth: int = 1


@step
class Run(_Printed):
    """Plans, and then runs a command: one of `playing.DOORS`."""

    door: str
    flags: tuple = ()


@step
class Converge(_Printed):
    """The faults stop, and applies must lead to an empty plan."""


def name_in(text):
    """The component that an object, a path or an address belongs to, or ""."""
    found = re.search(r"(?<![a-z])[pt]\d\d", text or "")
    return found[0] if found else ""


def printed(script):
    return "[\n" + "".join(f"    {each!r},\n" for each in script) + "]"
