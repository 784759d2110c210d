"""A price list, read from CSV as spreadsheets save it."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error

INVALID_PRICES = error("invalid-prices", "The price list cannot be used")

HOURS_A_MONTH = 730
LARGEST_FILE = 20_000_000

_COLUMNS = ("type", "hourly", "region", "spot_hourly")
_TITLE_LINES = 20
_PROBLEMS_SHOWN = 20
_NO_PRICE = {"", "-", "\u2013", "\u2014", "n/a", "na", "#n/a", "null", "none", "tbd"}
_CURRENCY = r"[$€£¥₹]|US\$|[A-Z]{3}"
_AMOUNT = re.compile(rf"({_CURRENCY})?([\d.,]*\d[\d.,]*)([eE][+-]?\d{{1,2}})?({_CURRENCY})?", re.A)
_NUMBERS = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?"),
}


@dataclass(frozen=True)
class Prices:
    file: str
    hourly: Mapping[tuple[str, bool], Mapping[str, float]]
    """By type and whether it is spot, then by region; "" is any region."""

    def monthly(self, machine: MachineType) -> float | None:
        """A spot machine with no price of its own counts at the full price."""
        for spot in (True, False) if machine.spot else (False,):
            regions = self.hourly.get((_folded(machine.name), spot), {})
            price = regions.get(_folded(machine.region or ""), regions.get(""))
            if price is None and not machine.region and len(set(regions.values())) == 1:
                (price,) = set(regions.values())
            if price is not None:
                return price * HOURS_A_MONTH
        return None


@dataclass(frozen=True)
class Increase:
    """How much a change may add to the monthly cost."""

    amount: float
    is_percentage: bool

    def of(self, cost: float) -> float:
        return cost * self.amount / 100 if self.is_percentage else self.amount

    def __str__(self) -> str:
        return f"{self.amount:,.10g}{'%' if self.is_percentage else ''}"


@dataclass(frozen=True)
class _Cell:
    line: int
    column: str
    text: str
    machine: MachineType


def parse(content: bytes, file: str) -> Prices:
    """Raises NodeplanError with all that is wrong."""
    if len(content) > LARGEST_FILE:
        detail, fix = (
            f"It is larger than {LARGEST_FILE // 10**6} MB.",
            "Keep the types that you use.",
        )
        raise NodeplanError(INVALID_PRICES(detail, fix, file=file))
    text = content.decode(json.detect_encoding(content), errors="replace")
    problems: list[Diagnostic] = []

    def refuse(line: int | None, detail: str, fix: str) -> None:
        problems.append(INVALID_PRICES(detail, fix, file=file, line=line))

    delimiter, rows = _table(text, file)
    cells: list[_Cell] = []
    for line, row in rows:
        name, region = row.get("type", ""), row.get("region")
        priced = [c for c in ("hourly", "spot_hourly") if row.get(c, "").lower() not in _NO_PRICE]
        if row.get(""):
            detail = f"The row has more cells than the header: {row['']}."
            refuse(line, detail, "Put a value that holds the separator in double quotes.")
        elif priced and not name:
            refuse(line, "The row has a price, but no type.", "Give the type in every row.")
        elif _heading(name) != "type":
            cells += (
                _Cell(line, c, row[c], MachineType(name, region, c != "hourly")) for c in priced
            )

    readings = {cell: _readings(cell.text) for cell in cells}
    marks = {mark for each in readings.values() if len(each) == 1 for mark in each}
    mark = next(iter(marks)) if len(marks) == 1 else "." if delimiter == "," and not marks else None
    hourly: dict[tuple[str, bool], dict[str, float]] = {}
    first: dict[object, _Cell] = {}
    for cell, values in readings.items():
        said, machine = f"{cell.column} is {cell.text}", cell.machine
        if not values:
            refuse(cell.line, f"{said}, which is not a price.", "Write a number such as 0.192.")
            continue
        if len(set(values.values())) > 1 and mark is None:
            detail = f"{said}, which could be {values['.']:g} or {values[',']:g}."
            refuse(cell.line, detail, "Write prices with four decimals, or with no separator.")
            continue
        price = values.get(mark or ".", next(iter(values.values())))
        key, region = (_folded(machine.name), machine.spot), _folded(machine.region or "")
        other = first.setdefault((key, region), cell)
        if hourly.setdefault(key, {}).setdefault(region, price) != price:
            detail = f"{said} for {machine.name}, but {other.text} on line {other.line}."
            refuse(cell.line, detail, "Keep one row for each type and region.")
    if len(currencies := sorted({_currency(cell.text) for cell in cells} - {""})) > 1:
        refuse(None, f"It mixes {' and '.join(currencies)}.", "Give all prices in one currency.")
    if not cells and not problems:
        refuse(None, "It has a header, but no price.", "Add a row for each machine type.")
    if problems:
        raise NodeplanError(*problems[:_PROBLEMS_SHOWN])
    return Prices(file, hourly)


def _table(text: str, file: str) -> tuple[str, list[tuple[int, dict[str, str]]]]:
    """The delimiter is the one that gives the header. Cells beyond the header go under ""."""
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter, file)
        for line, row in rows:
            header = [_heading(cell) for cell in row]
            if {"type", "hourly"} <= {*header}:
                _check(header, file, line)
                return delimiter, [(n, _named(header, cells)) for n, cells in rows if any(cells)]
            if line >= _TITLE_LINES:
                break
    detail = f"None of its first {_TITLE_LINES} lines names the columns type and hourly."
    fix = "Save it as CSV, with a header such as: type,hourly,region,spot_hourly"
    raise NodeplanError(INVALID_PRICES(detail, fix, file=file))


def _rows(text: str, delimiter: str, file: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if not "".join(row[:1]).startswith("#"):
                yield reader.line_num, [cell.strip().strip("\ufeff\u200b\x1a") for cell in row]
    except csv.Error as fault:
        detail, fix = f"It is not CSV: {fault}.", "Save it as CSV, and close every quote."
        raise NodeplanError(INVALID_PRICES(detail, fix, file=file, line=reader.line_num)) from None


def _check(header: Sequence[str], file: str, line: int) -> None:
    if twice := [column for column in _COLUMNS if header.count(column) > 1]:
        detail = f"The header names {' and '.join(twice)} twice."
        raise NodeplanError(INVALID_PRICES(detail, "Keep one of each.", file=file, line=line))


def _named(header: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    known = {name: cell for name, cell in zip(header, cells, strict=False) if name in _COLUMNS}
    return known | {"": " ".join(filter(None, cells[len(header) :]))}


def _heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lower())


def _folded(name: str) -> str:
    """Azure's portal writes "West Europe", and GCP writes a type as a path."""
    return "".join(name.lower().rpartition("/")[2].split())


def _amount(text: str) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(re.sub(r"[\s'\u2019]", "", text)) if len(text) < 40 else None


def _currency(text: str) -> str:
    found = _amount(text)
    return (found[1] or found[4] or "") if found else ""


def _readings(text: str) -> dict[str, float]:
    """Its value under each decimal mark with which it is a number."""
    if (found := _amount(text)) is None:
        return {}
    return {
        mark: float(re.sub(rf"[^\d{mark}]", "", found[2]).replace(",", ".") + (found[3] or ""))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(found[2])
    }
