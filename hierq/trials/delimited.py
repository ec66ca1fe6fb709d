"""CSV and its relatives, read as text."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.trials import limits
from hierq.trials.headers import header_score

HEADER_SEARCH_ROWS = 100
_DELIMITERS = ",\t;| "
_HEADER_SEARCH_CHARACTERS = 100_000
# Cells are packed this many at a time, since each takes about 60 bytes until then.
_BATCH = 500_000


def read_delimited(text: str, expected: Collection[str], where: str) -> tuple[list[str], pd.DataFrame]:
    """Give the header of a text, and the rows below it as text, indexed by line number."""
    top = list(islice(io.StringIO(text[:_HEADER_SEARCH_CHARACTERS], newline=""), HEADER_SEARCH_ROWS))
    delimiter, header_line, header = _find_header(top, expected)
    limits.require_at_most(len(header), limits.MAX_COLUMNS, "columns", where)
    limits.require_at_most(text.count("\n") - header_line, limits.MAX_ROWS, "rows", where)
    reader = _split(islice(io.StringIO(text, newline=""), header_line, None), delimiter, strict=True)
    usual_limit = csv.field_size_limit(2**31 - 1)  # online experiments log whole images
    try:
        batches = list(_batches(reader, header, header_line, where))
    finally:
        csv.field_size_limit(usual_limit)
    return header, pd.concat(batches)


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


def _batches(reader: Any, header: list[str], header_line: int, where: str) -> Iterator[pd.DataFrame]:
    width, line = len(header), header_line + 1
    cells: list[str] = []
    lines: list[int] = []

    def packed() -> pd.DataFrame:
        columns = {i: pd.array(cells[i::width], dtype="str") for i in range(width)}
        return pd.DataFrame(columns, index=np.array(lines, int))

    try:
        for row in reader:
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"Line {line} of {where} has {len(row)} cells, but the header names {width}. Name every "
                        f"column, and put quotes around any cell that contains {reader.dialect.delimiter!r}."
                    )
                row = row[:width] + [""] * (width - len(row))
            cells += row
            lines.append(line)
            line = header_line + reader.line_num + 1
            if len(cells) >= _BATCH:
                yield packed()
                cells, lines = [], []
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {line} of {where}: {error}. Look for a quotation mark that is not closed."
        ) from error
    yield packed()
