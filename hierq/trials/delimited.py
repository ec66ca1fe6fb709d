"""CSV and its relatives, read as text."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from hierq.errors import InputError
from hierq.trials import limits
from hierq.trials.headers import header_score

HEADER_SEARCH_ROWS = 100
_DELIMITERS = ",\t;| "
_HEADER_SEARCH_BYTES = 100_000


def read_delimited(data: bytes, expected: Collection[str], where: str) -> tuple[list[str], pd.DataFrame]:
    """Give the header of UTF-8 text, and the rows below it as text, indexed by line number."""
    top = data[:_HEADER_SEARCH_BYTES].splitlines(keepends=True)[:HEADER_SEARCH_ROWS]
    lines = [line.decode(errors="replace") for line in top]
    delimiter, header_line, header = _find_header(lines, expected)
    limits.require_at_most(len(header), limits.MAX_COLUMNS, "columns", where)
    if len(data) > limits.MAX_ROWS * len(header):
        limits.require_at_most(data.count(b"\n") - header_line, limits.MAX_ROWS, "rows", where)
    body = memoryview(data)[sum(map(len, top[:header_line])) :]
    is_padded = delimiter == " " or any(f'{delimiter} "' in line for line in lines)
    cells = None if is_padded else _read_regular(body, delimiter, len(header))
    # Arrow is many times faster, but takes no ragged rows and would let a stray quote swallow lines.
    if cells is None or (b'"' in data and header_line + len(cells) != data.count(b"\n", 0, -1) + 1):
        return header, _read_ragged(str(body, "utf-8"), delimiter, header, header_line, where)
    return header, cells.set_axis(pd.RangeIndex(len(cells)) + header_line + 1)


def _split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(top: list[str], expected: Collection[str]) -> tuple[str, int, list[str]]:
    """Take the delimiter and line that show the most expected names, or failing that the most cells."""
    best: tuple[str, int, list[str]] = (",", 1, [])
    best_rank = (-1, -1)
    for number, line in enumerate(top, 1):
        for delimiter in _DELIMITERS:
            cells = next(_split([line], delimiter), [])
            if delimiter == " " and any(other in line for other in _DELIMITERS[:-1]):
                continue
            rank = header_score(cells, expected), 0 if delimiter == " " else sum(map(bool, cells))
            # A sentence above the table may mention the same words.
            if delimiter == " " and number < len(top) and len(top[number].split()) != len(line.split()):
                continue
            if rank > best_rank and (rank[0] > best_rank[0] or rank[0] <= 1):
                best, best_rank = (delimiter, number, cells), rank
        if best_rank[0] >= 4:
            break
    return best


def _read_regular(body: memoryview, delimiter: str, width: int) -> pd.DataFrame | None:
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.to_pandas()


def _read_ragged(body: str, delimiter: str, header: list[str], header_line: int, where: str) -> pd.DataFrame:
    width = max((position for position, name in enumerate(header, 1) if name.strip()), default=0)
    reader = _split(io.StringIO(body, newline=""), delimiter, strict=True)
    rows, lines = [], [header_line + 1]
    try:
        for row in reader:
            if "".join(row[len(header) :]).strip():
                raise InputError(
                    f"Line {lines[-1]} of {where} has {len(row)} cells, but the header names {width}. Name "
                    f"every column, and put quotes around any cell that contains {delimiter!r}."
                )
            rows.append(row[: len(header)] + [""] * (len(header) - len(row)))
            lines.append(header_line + reader.line_num + 1)  # type: ignore[attr-defined]
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {lines[-1]} of {where}: {error}. Look for a quotation mark that is not closed."
        ) from error
    return pd.DataFrame(rows, index=np.array(lines[:-1], int), columns=range(len(header)), dtype="str")
