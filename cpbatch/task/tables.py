"""Rows from CSV, TSV and xlsx files, as people save them."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cpbatch.checks.values import fold
from cpbatch.errors import InputError
from cpbatch.task import limits
from cpbatch.task.columns import Columns
from cpbatch.task.text import read_bytes, read_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

Rows = Iterator[tuple[str, dict[str, Any]]]
"""Each row with its place, as `file:line`."""
Lines = Iterator[tuple[int, list[str]]]

_HEADER_WITHIN = 30
_ONE_COLUMN = "\x1f"  # a separator that text does not hold
_SHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"}


def read_delimited(path: Path, columns: Columns, encoding: str | None) -> Rows:
    text = read_text(path, encoding)
    if fenced := re.fullmatch(r"\s*```\w*(\n.*\n)```\s*", text, re.DOTALL):
        text = fenced[1]
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARS))
    headers = {mark: _header(_split(text, mark, path, strict=False), columns) for mark in ",;\t|"}
    separator = max(headers, key=lambda mark: (headers[mark][0], len(headers[mark][2])))
    _, start, header = headers[separator]
    # A spreadsheet quotes only its own separator, and a file of one column does not show which that is.
    lines = _split(text, separator if len(header) > 1 else _ONE_COLUMN, path, start=start)
    return _rows(lines, columns, str(path))


def read_xlsx(path: Path, columns: Columns, _encoding: str | None) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data = io.BytesIO(read_bytes(path))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > limits.SHEET_BYTES:
            raise InputError(f"unzipped, this workbook is larger than {limits.SHEET_BYTES // 10**6} MB", path)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        sheets = {
            sheet.name: _cells(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"this is not a readable .xlsx workbook ({error})", path) from None

    def lines(name: str) -> Lines:
        return ((number, [_shown(cell) for cell in row]) for number, row in enumerate(sheets[name], 1))

    headers = {name: _header(lines(name), columns) for name in sheets if sheets[name]}
    if not headers:
        return iter(())
    best = max(score for score, _, _ in headers.values())
    name, *others = (name for name in headers if headers[name][0] == best)
    if others and any(best):
        raise InputError(f"sheets {name!r} and {others[0]!r} both look like the items", path, "Hide all but one.")
    return _rows(itertools.islice(lines(name), headers[name][1] - 1, None), columns, f"{path}[{name}]")


def _cells(sheet: "CalamineSheet") -> list[list[Any]]:
    """A cell that is merged down over several rows belongs to each of them."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(cell != "" for cell in row):
                row[left] = rows[top][left]
    return rows


def _shown(cell: object) -> str:
    """A cell as a CSV export would spell it, so that both give the same prompts."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e17 else f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell).replace("\r\n", "\n")


def _split(text: str, separator: str, path: Path, *, start: int = 1, strict: bool = True) -> Lines:
    source = itertools.islice((found[0] for found in re.finditer(r".*\n|.+", text)), start - 1, None)
    reader = csv.reader(source, delimiter=separator, strict=strict, skipinitialspace=True)
    number = start
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"this row is longer than {limits.ROW_CHARS:,} characters", f"{path}:{number}") from None
        raise InputError(
            "this row has a stray or unclosed quote",
            f"{path}:{number}",
            'Put quotes around the whole cell, and double each quote inside it: "say ""hi"" twice".',
        ) from None


def _header(lines: Lines, columns: Columns) -> tuple[tuple[int, int], int, list[str]]:
    """The score, line and cells of the first row that names most of the task's columns."""
    candidates = []
    with suppress(InputError):  # the strict reading reports it, if this is the separator
        for number, cells in itertools.islice((line for line in lines if _filled(line[1])), _HEADER_WITHIN):
            candidates.append((columns.score(cells), number, cells))
    return max(candidates, key=lambda candidate: candidate[0], default=((0, 0), 1, []))


def _filled(cells: Iterable[str]) -> bool:
    return any(map(str.strip, cells))


def _rows(lines: Lines, columns: Columns, source: str) -> Rows:
    number, header = next(lines, (1, []))
    names = columns.spell(header, f"{source}:{number}")
    width = max((index + 1 for index, name in enumerate(names) if name), default=0)
    folded = list(map(fold, header))
    for number, cells in lines:
        if not _filled(cells):
            continue
        place = f"{source}:{number}"
        if _filled(cells[len(names) :]) or len(cells) < width:
            raise InputError(
                f"this row has {len(cells)} cells, and the header has {width}",
                place,
                "Put quotes around a cell that holds the separator or a line break, and remove notes under the table.",
            )
        if sum(map(len, cells)) > limits.ROW_CHARS:
            raise InputError(f"this row is longer than {limits.ROW_CHARS:,} characters", place)
        if width > 1 and len(cells[0]) <= len(header[0]) + 1 and list(map(fold, cells)) == folded:
            continue  # the header again, where two files were joined
        # Spaces around a one-line cell are invisible in a spreadsheet; in a longer one they may be indentation.
        row = {name: cell if "\n" in cell else cell.strip() for name, cell in zip(names, cells, strict=False) if name}
        for name in columns.used:
            if row.get(name) in _SHEET_ERRORS:
                raise InputError(f"column {name!r} holds the spreadsheet error {row[name]}", place)
        yield place, row
