"""The rows of a price list: a table of one's own, or an export of AWS or Azure."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct
from nodeplan.model.words import nearest, suggest

INVALID_PRICES = error("invalid-prices", "The price list cannot be used")

_TITLE_LINES = 20
_HEADINGS = {
    "type": ("armskuname", "instancetype", "instancename", "machinetype", "vmsize", "type"),
    "hourly": ("hourly", "ondemandhourlyrate", "hourlyrate", "hourlyprice"),
    "price": ("priceperunit", "unitprice", "retailprice", "price"),
    "spot": ("spothourly", "spotprice", "spot"),
    "unit": ("unitofmeasure", "unit", "units", "per", "period"),
    "currency": ("currencycode", "currency", ".*currency.*"),
    "region": ("regioncode", "armregionname", "region", "location", ".*(region|location|zone).*"),
    "term": ("termtype", "pricetype", "term", "type"),
}
"""For each meaning, the first heading that the file has, and that no earlier meaning took."""
_DECISIVE = ("region", "currency", "unit")
"""Without such a column every row counts, so a misspelt one gives wrong prices."""
_OTHER_OFFERS = {
    "operatingsystem": r"(?!linux\b).+",
    "os": r"(?!linux\b).+",
    "tenancy": "dedicated|host|reserved",
    "capacitystatus": "(?!used$).+",
    "preinstalledsw": "(?!na$).+",
    "marketoption": "(?!ondemand$).+",
    "productfamily": "(?!compute instance).+",
    "locationtype": "aws outposts",
    "servicename": "(?!virtual machines$|amazon elastic compute cloud$).+",
    "productname": ".*(windows|cloud ?services|dedicated ?host).*",
    "metername": ".* low priority",
    "skuname": ".* low priority",
}
"""What marks a row as something else than an ordinary Linux machine."""
_OTHER_TERMS = "reserved|reservation|reservedinstance|devtestconsumption|savingsplan"


class Cell(NamedTuple):
    line: int
    heading: str
    text: str
    next_text: str
    """What follows in its row, which an unquoted decimal comma would have cut off."""

    def refuse(self, why: str, fix: str) -> NodeplanError:
        detail = f"{self.heading} is {self.text or 'empty'}{why}."
        return NodeplanError(INVALID_PRICES(detail, fix, line=self.line))


class Row(Struct, frozen=True):
    line: int
    cells: dict[str, Cell]
    """By the meanings in _HEADINGS."""
    is_spot: bool
    surplus: str
    """What it has beyond the header."""

    def text(self, meaning: str) -> str:
        return self.cells[meaning].text if meaning in self.cells else ""


def read_rows(text: str) -> tuple[str, list[Row]]:
    """The delimiter, which is the one that gives a header, and the rows that price a machine."""
    for delimiter in ",;\t|":
        lines = _split(text, delimiter)
        for line, header in lines:
            names = [_fold(cell) for cell in header]
            columns = _find_columns(names)
            if "type" in columns and columns.keys() & {"hourly", "price"}:
                _check_header(header, names, columns, line)
                last = max(columns.get(each, 0) for each in ("type", "hourly", "price"))
                whole = _refuse_open_quotes(lines, delimiter, last)
                rows = (_read_row(n, cells, header, names, columns) for n, cells in whole)
                return delimiter, list(filter(None, rows))
            if line >= _TITLE_LINES:
                break
    detail = f"None of its first {_TITLE_LINES} lines names the columns type and hourly."
    fix = "Save it as CSV, with a header such as: type,hourly,region,spot_hourly"
    raise NodeplanError(INVALID_PRICES(detail, fix))


def _split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip().strip("\ufeff\u200b\x1a") for cell in row]
            if any(cells) and not cells[0].startswith("#"):
                yield reader.line_num, cells
    except csv.Error as fault:
        detail, fix = f"It is not CSV: {fault}.", "Save it as CSV, and close every quote."
        raise NodeplanError(INVALID_PRICES(detail, fix, line=reader.line_num)) from None


def _refuse_open_quotes(
    lines: Iterator[tuple[int, list[str]]], delimiter: str, separators: int
) -> Iterator[tuple[int, list[str]]]:
    """Refuses a cell of several lines if one of them looks like a row that it has swallowed."""
    for line, cells in lines:
        inner = (each for cell in cells for each in cell.splitlines()[1:])
        if any(each.count(delimiter) >= separators for each in inner):
            detail = "A cell that ends here runs over several lines, and holds other rows."
            raise NodeplanError(INVALID_PRICES(detail, "Close every quote.", line=line))
        yield line, cells


def _fold(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def _find_columns(names: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for meaning, headings in _HEADINGS.items():
        free = [i for i, n in enumerate(names) if i not in columns.values() and n != "locationtype"]
        if found := [i for heading in headings for i in free if re.fullmatch(heading, names[i])]:
            columns[meaning] = found[0]
    if "hourly" in columns:
        columns.pop("price", None)
    # Beside "Instance Type", a column "Type" may be anything. In Azure's export it is the term.
    if "term" in columns and names[columns["term"]] == "type" and "armskuname" not in names:
        del columns["term"]
    return columns


def _check_header(
    header: Sequence[str], names: Sequence[str], columns: dict[str, int], line: int
) -> None:
    unread = (name for index, name in enumerate(names) if index not in columns.values())
    lacking = [each for each in _DECISIVE if each not in columns]
    if twice := [header[index] for index in columns.values() if names.count(names[index]) > 1]:
        detail, fix = f"The header names {twice[0]} twice.", "Keep one of each."
    elif slips := [(name, meant) for name in unread if (meant := nearest(name, lacking, 0.8))]:
        detail = f"The column {header[names.index(slips[0][0])]} would be ignored."
        fix = f"{suggest(slips[0][1])} If not, give it another name."
    elif "price" in columns and "unit" not in columns:
        detail = f"Nothing says for how long {header[columns['price']]} pays."
        fix = "Call that column hourly, or add a column unit."
    else:
        return
    raise NodeplanError(INVALID_PRICES(detail, fix, line=line))


def _read_row(
    line: int, texts: list[str], header: list[str], names: list[str], columns: dict[str, int]
) -> Row | None:
    if [*map(_fold, texts[: len(names)])] == names:
        return None  # The header again, as on each page of an export.
    surplus = " ".join(filter(None, texts[len(header) :]))
    texts = texts + [""] * (len(header) + 1 - len(texts))
    cells = {key: Cell(line, header[i], texts[i], texts[i + 1]) for key, i in columns.items()}
    named = {name: text.lower() for name, text in zip(names, texts, strict=False)}
    term = _fold(cells["term"].text) if "term" in cells else ""
    if not surplus and (
        any(re.fullmatch(other, named[n]) for n, other in _OTHER_OFFERS.items() if n in named)
        or re.fullmatch(_OTHER_TERMS, term)
        or named.get("armskuname") == ""
    ):
        return None
    if not surplus and term not in ("", "ondemand", "consumption", "spot"):
        raise cells["term"].refuse(", which is no known term", "Write OnDemand or Spot.")
    meters = (named.get(name, "") for name in ("metername", "skuname"))
    return Row(line, cells, term == "spot" or any(m.endswith(" spot") for m in meters), surplus)
