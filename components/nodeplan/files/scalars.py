"""What unquoted text means to kubectl. PyYAML disagrees about `12:00`, dates, `y`, `1e3`..."""

import math
import re
from typing import Any


def _spell_in_each_case(value: Any, *words: str) -> dict[str, Any]:
    return {form: value for word in words for form in (word.lower(), word.upper(), word)}


_WORDS = {
    **_spell_in_each_case(True, "Y", "Yes", "True", "On"),
    **_spell_in_each_case(False, "N", "No", "False", "Off"),
    **_spell_in_each_case(None, "", "~", "Null"),
    **_spell_in_each_case(math.inf, ".Inf", "+.Inf"),
    **_spell_in_each_case(-math.inf, "-.Inf"),
    **_spell_in_each_case(math.nan, ".NaN"),
}
_INTEGER = re.compile(r"[-+]?(?:0x[\da-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64}|\d{1,20})", re.I | re.A)
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_DECIMAL = re.compile(r"[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?", re.I | re.A)
_NUMBER_START = re.compile(r"[-+\d]|\.\d", re.A)


def resolve(text: str) -> Any:
    """Reads an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    if not _NUMBER_START.match(text):
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 10 if digits.lstrip("+-").isdigit() else 0)
    if _DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl passes through JSON, where 3.0 and 3 are one number.
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text


def spell_key(value: str | float) -> str:
    """Spells a scalar as the key of a JSON object."""
    return str(value).lower() if isinstance(value, bool) else str(value)
