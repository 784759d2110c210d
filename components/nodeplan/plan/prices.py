"""A price list, in which each price is either right or refused."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

import webencodings

from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.values import Struct, replace
from nodeplan.plan.price_rows import INVALID_PRICES, Cell, Row, read_rows

HOURS_A_MONTH = 730
LARGEST_FILE = 20_000_000

_PROBLEMS_SHOWN = 20
_NO_PRICE = {"", "-", "\u2013", "\u2014", "n/a", "na", "#n/a", "null", "none", "tbd"}
_SIGNS = {"$": "..D|MXN", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY|CNY", "₹": "INR"}
_CURRENCY = r"[$€£¥₹]|US\$|[A-Z]{3}"
_AMOUNT = re.compile(
    rf"({_CURRENCY})?\s?([0-9.,'\u2019\s]*[0-9][.,]?)([eE][+-]?[0-9]{{1,2}})?\s?({_CURRENCY})?"
)
_NUMBERS = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:[,'\u2019\s]\d{3})+|[1-9]\d*|0?)(?:\.\d*)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:[.'\u2019\s]\d{3})+|[1-9]\d*|0?)(?:,\d*)?"),
}
_UNIT = re.compile(rf"({_CURRENCY})? ?([1-9][0-9]{{0,5}})? ?(?:/|(?i:per))? ?([A-Za-z]+)")
_HOURS = dict.fromkeys(("h", "hr", "hrs", "hour", "hours", "hourly"), 1) | dict.fromkeys(
    ("mo", "month", "months", "monthly"), HOURS_A_MONTH
)
_NO_REGION_CODE = re.compile(r"^[^a-z]|[^\w.-]|[0-9]-?[a-z]$")
"""A label such as `Iowa (us-central1)`, a zone, or a price that has slid into the column."""

_Table = dict[tuple[str, bool], dict[str, float | None]]


class Prices(Struct, frozen=True):
    file: str
    hourly: Mapping[tuple[str, bool], Mapping[str, float | None]]
    """By type and whether it is spot, then by region; "" is any region. None is unknown."""

    def monthly(self, machine: MachineType) -> float | None:
        """A machine's price for a month. A spot one with no price of its own counts in full."""
        for spot in (True, False) if machine.spot else (False,):
            regions = self.hourly.get((_fold_name(machine.name), spot), {})
            price = regions.get(_fold_name(machine.region or ""), regions.get(""))
            if price is None and not machine.region and len(set(regions.values())) == 1:
                (price,) = set(regions.values())
            if price is not None:
                return price * HOURS_A_MONTH
        return None


class Increase(Struct, frozen=True):
    """How much a change may add to the monthly cost."""

    amount: float
    is_percentage: bool

    def of(self, cost: float) -> float:
        return cost * self.amount / 100 if self.is_percentage else self.amount

    def __str__(self) -> str:
        return f"{self.amount:,.10g}{'%' if self.is_percentage else ''}"


def parse(content: bytes, file: str) -> Prices:
    """Raises NodeplanError with all that is wrong."""
    try:
        if len(content) > LARGEST_FILE:
            detail = f"It is larger than {LARGEST_FILE // 10**6} MB."
            raise NodeplanError(INVALID_PRICES(detail, "Keep the types that you use."))
        delimiter, rows = read_rows(webencodings.decode(content, webencodings.UTF8)[0])
        return Prices(file, _read_prices(rows, delimiter))
    except NodeplanError as failure:
        shown = failure.diagnostics[:_PROBLEMS_SHOWN]
        raise NodeplanError(*(replace(each, file=file) for each in shown)) from None


def _read_prices(rows: Sequence[Row], delimiter: str) -> _Table:
    readings = (_list_readings(cell.text) for row in rows for cell, _ in _list_price_cells(row))
    marks = {mark for each in readings if len(each) == 1 for mark in each}
    marks = marks or ({"."} if delimiter == "," else set())
    hourly: _Table = {}
    first: dict[object, Cell] = {}
    currencies: dict[str, int] = {}
    problems: list[Diagnostic] = []
    for row in rows:
        try:
            name, region = row.text("type"), _fold_name(row.text("region"))
            for cell, is_spot, price in _read_row(row, delimiter, marks):
                key = _fold_name(name), is_spot
                other = first.setdefault((key, region), cell)
                if hourly.setdefault(key, {}).setdefault(region, price) != price:
                    why = f" for {name}, but {other.text} on line {other.line}"
                    raise cell.refuse(why, "Keep one row for each type and region.")
                _check_currency(row, cell, currencies)
        except NodeplanError as failure:
            problems += failure.diagnostics
    problems += _close_fallbacks(rows, hourly)
    if not hourly and not problems:
        detail = "It has a header, but no price of a Linux machine on demand."
        problems.append(INVALID_PRICES(detail, "Add a row for each machine type."))
    if problems:
        raise NodeplanError(*problems)
    return hourly


def _close_fallbacks(rows: Sequence[Row], hourly: _Table) -> Iterator[Diagnostic]:
    """Keeps the price for any region from standing in for a row that was meant to overrule it."""
    for row in rows:
        regions = hourly.get((_fold_name(row.text("type")), row.is_spot), {})
        if "" in regions and (region := _fold_name(row.text("region"))):
            if _NO_REGION_CODE.search(region):
                why = ", which is no region's code, so the row with no region would count instead"
                fix = "Write the code alone, such as us-east-1."
                yield from row.cells["region"].refuse(why, fix).diagnostics
            elif not any(_list_price_cells(row)):
                regions.setdefault(region, None)


def _list_price_cells(row: Row) -> Iterator[tuple[Cell, bool]]:
    """A row's prices, each with whether it is a spot price."""
    for meaning in ("hourly", "price", "spot"):
        if row.text(meaning).lower() not in _NO_PRICE:
            yield row.cells[meaning], row.is_spot or meaning == "spot"


def _read_row(row: Row, delimiter: str, marks: set[str]) -> list[tuple[Cell, bool, float]]:
    if row.surplus:
        detail = f"The row has more cells than the header: {row.surplus}."
        fix = "Put a value that holds the separator in double quotes."
        raise NodeplanError(INVALID_PRICES(detail, fix, line=row.line))
    if any("\n" in cell.text for cell in row.cells.values()):
        detail = "A cell that ends here runs over several lines."
        raise NodeplanError(INVALID_PRICES(detail, "Close every quote.", line=row.line))
    found = [
        (cell, is_spot, _read_amount(cell, delimiter, marks) / _read_hours(row))
        for cell, is_spot in _list_price_cells(row)
    ]
    if found and not row.text("type"):
        raise row.cells["type"].refuse(": the row has a price, but no type", "Give its type.")
    if len(found) == 2 and found[1][2] > found[0][2]:
        why = f", above the full price of {found[0][0].text}"
        raise found[1][0].refuse(why, "Check the order of the columns.")
    return found


def _read_amount(cell: Cell, delimiter: str, marks: set[str]) -> float:
    """`marks` are the decimal marks of the file. They never make thousands of `1,536`."""
    values = _list_readings(cell.text)
    if not values:
        raise cell.refuse(", which is not a price", "Write a number such as 0.192.")
    joined = f"{cell.text},{cell.next_text}"
    may_be_cut = delimiter == "," and "." not in cell.text and cell.next_text[:1].isdigit()
    if may_be_cut and _list_readings(joined):
        fix = f"Write a decimal point in every price, as in {min(values.values()):.2f}."
        raise cell.refuse(f", or {joined} cut in two at its comma", fix)
    if len(set(values.values())) > 1 and marks != {"." if "." in cell.text else ","}:
        why = f", which could be {min(values.values()):g} or {max(values.values()):g}"
        raise cell.refuse(why, "Write prices with four decimals, or with no separator.")
    return min(values.values())


def _read_hours(row: Row) -> int:
    """For how long a row's prices pay."""
    if not row.text("unit") and "hourly" in row.cells:
        return 1
    cell = row.cells["unit"]
    unit = _UNIT.fullmatch(cell.text)
    if not unit or unit[3].lower() not in _HOURS:
        raise cell.refuse(", which is neither hours nor months", "Write hour or month.")
    hours = int(unit[2] or 1) * _HOURS[unit[3].lower()]
    if hours != 1 and "hourly" in row.cells:
        why = f", but the price is under {row.cells['hourly'].heading}"
        raise cell.refuse(why, "Give the price of one hour, or call its column price.")
    return hours


def _check_currency(row: Row, cell: Cell, seen: dict[str, int]) -> None:
    """`seen` has the line on which each currency was first named."""
    amount, unit = _AMOUNT.fullmatch(cell.text), _UNIT.fullmatch(row.text("unit"))
    named = (amount and (amount[1] or amount[4]), unit and unit[1], row.text("currency").upper())
    for currency in filter(None, named):
        for other, line in seen.items():
            if not _is_sign_of(currency, other) and not _is_sign_of(other, currency):
                why = f" in {currency}, which mixes it with {other} on line {line}"
                raise cell.refuse(why, "Give all prices in one currency.")
        seen.setdefault(currency, cell.line)


def _is_sign_of(sign: str, code: str) -> bool:
    return sign == code or bool(sign in _SIGNS and re.fullmatch(_SIGNS[sign], code))


def _fold_name(name: str) -> str:
    """A name to compare by: Azure's portal writes "West Europe", and GCP a type as a path."""
    return "".join(name.lower().rpartition("/")[2].split())


def _list_readings(text: str) -> dict[str, float]:
    """Its value under each decimal mark with which it is a number."""
    if len(text) > 40 or (found := _AMOUNT.fullmatch(text)) is None:
        return {}
    return {
        mark: float(re.sub(rf"[^\d{mark}]", "", found[2]).replace(",", ".") + (found[3] or ""))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(found[2])
    }
