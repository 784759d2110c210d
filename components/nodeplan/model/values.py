"""What our values are made with: msgspec's Struct.

A dataclass compiles its methods at every import, which cost each command a tenth of a second.
"""

from typing import TYPE_CHECKING

from msgspec import Struct, field, to_builtins
from msgspec.json import decode as decode_json
from msgspec.structs import asdict, astuple, force_setattr

__all__ = [
    "Confidential",
    "Struct",
    "asdict",
    "astuple",
    "decode_json",
    "field",
    "force_setattr",
    "replace",
    "to_builtins",
]

if TYPE_CHECKING:
    from dataclasses import replace  # mypy checks the arguments of this one alone.
else:
    from msgspec.structs import replace


class Confidential(Struct, frozen=True):
    """A value that holds a secret, so that its repr shows no field."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"
