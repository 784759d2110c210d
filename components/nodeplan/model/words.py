"""The phrases that every message shares: a count, a list and a suggestion."""

import difflib
from collections.abc import Iterable


def format_count(count: int | None, noun: str) -> str:
    """Gives "1 pool", "2 pools" or "an unknown number of pools"."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{'an unknown number of' if count is None else count} {noun}{ending}"


def format_list(names: Iterable[object], most: int | None = 3, separator: str = ", ") -> str:
    """Gives "a, b, c and 4 more". With `most=None` it names all."""
    every = [str(name) for name in names]
    shown, rest = every[:most], len(every) - len(every[:most])
    # After items that are clauses, a bare "and" would read as part of the last one.
    before_rest = " " if separator == ", " else separator
    return separator.join(shown) + (before_rest + count_rest(rest) if rest else "")


def count_rest(count: int, noun: str = "") -> str:
    """Gives "and 4 more", or with a noun "and 4 more fields"."""
    return f"and {format_count(count, f'more {noun}')}" if noun else f"and {count} more"


def join_clauses(*clauses: str) -> str:
    """Gives "a; b", leaving out those that are empty."""
    return "; ".join(filter(None, clauses))


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a slip for. A `cutoff` of 1 asks for a perfect fit."""
    folded = {choice.lower().replace("_", ""): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower().replace("_", ""), folded, 1, cutoff)
    return folded[matches[0]] if matches else None


def suggest(guess: str | None, otherwise: str = "") -> str:
    """A fix that suggests the guess, or `otherwise` if there is none."""
    return f"Did you mean {guess}?" if guess else otherwise


def suggest_nearest(word: str, choices: Iterable[str], otherwise: str) -> str:
    """A fix that suggests the nearest choice, or `otherwise` if none is near."""
    return suggest(nearest(word, choices), otherwise)
