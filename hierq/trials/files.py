"""One file of any supported format as a table of text, indexed by the line or row of the file."""

import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from hierq.errors import DataWarning, InputError, listing, require_known
from hierq.output import FORMULA_START
from hierq.trials import foreign, limits
from hierq.trials.delimited import HEADER_SEARCH_ROWS, read_delimited
from hierq.trials.headers import header_score
from hierq.trials.labels import cell_text, fold, trim
from hierq.trials.workspaces import WORKSPACES, read_workspace

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_JSON = {".json", ".jsonl", ".ndjson"}
_PARQUET = {".parquet", ".pq"}
SUFFIXES = {".csv", ".tsv", ".txt", *_WORKBOOKS, *_JSON, *_PARQUET, *WORKSPACES}

# Among every code page there is, a table with one accented name is too little evidence.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_RESAVE = f"Save it as CSV in UTF-8, or as one of {listing(sorted(SUFFIXES))}."
_ESCAPED = f"^'({FORMULA_START})"
_UNIT = re.compile(r"[(\[]?(-|#|%|s|ms|m?secs?|(milli)?seconds|points|pts|years|units?|n|count|text)[)\]]?")
_FOOTER = re.compile(r"((grand )?totals?|sum|mean|average):?|```")
_NEXT_DOCUMENT = re.compile(r"\S")


def row_word(path: Path) -> str:
    """Say what the index of `read_file` counts in this file."""
    suffix = path.suffix.lower()
    return "record" if suffix in _JSON else "row" if suffix in _WORKBOOKS | _PARQUET | WORKSPACES else "line"


def read_file(path: Path, expected: Collection[str], sheet: str | None = None) -> pd.DataFrame:
    """Read a file. The header is the row with the most `expected` names. Binary formats keep numbers."""
    suffix, where = path.suffix.lower(), str(path)
    foreign.refuse_by_name(path)
    limit = limits.MAX_DOCUMENT_BYTES if suffix in _WORKBOOKS | _JSON | WORKSPACES else limits.MAX_BYTES
    limits.require_at_most(path.stat().st_size, limit, "bytes", where)
    try:
        if suffix in _PARQUET:
            return _read_parquet(path)
        if suffix in _WORKBOOKS:
            return _without_margins(_clean(*_read_workbook(path, expected, sheet)), path)
        if suffix in WORKSPACES:
            return read_workspace(path, expected, sheet)
        text = _text(path)
        if "\0" in text:
            raise InputError(f"{path} is not text: it has NUL bytes. {_RESAVE}")
        if not text or text.isspace():
            raise InputError(f"{path} is empty. Give a table with a header and one row per trial.")
        if suffix in _JSON:
            return _read_json(text, where)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text, or is damaged at byte {error.start}. {_RESAVE}") from error
    except (
        CalamineError,
        pa.ArrowException,
        json.JSONDecodeError,
        zipfile.BadZipFile,
        RecursionError,
    ) as error:
        raise InputError(f"Cannot read {where} as {suffix}: {error}. Export it again.") from error
    foreign.refuse_log(text, where)
    frame = _without_margins(_clean(*read_delimited(text, expected, where)), path)
    if "'" in text:  # undo what write_csv, or a spreadsheet user, does to keep text from being a formula
        frame = frame.apply(lambda column: column.str.replace(_ESCAPED, r"\1", regex=True))
        frame.columns = [re.sub(_ESCAPED, r"\1", name) for name in frame.columns]
    return frame


def _text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(
        chardet.detect(data, max_bytes=limits.MAX_BYTES, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    )


def _clean(header: list[str], cells: pd.DataFrame) -> pd.DataFrame:
    """Name the columns; drop blank rows, repeats of the header, and columns with no name and no content."""
    kept = {
        position: trim(name) or f"column {position + 1}"
        for position, name in enumerate(header)
        if trim(name) or (cells.iloc[:, position].dropna().str.strip() != "").any()
    }
    frame = cells.iloc[:, list(kept)].set_axis(list(kept.values()), axis=1)
    if frame.empty:
        return frame
    # Two comparisons find the few rows that are worth a closer look. Spaces sort before "!".
    names = [trim(header[position]) for position in kept]
    suspect = ~(frame.iloc[:, 0] >= "!") | (frame.iloc[:, -1] == header[max(kept)])
    if not suspect.any():
        return frame
    text = frame[suspect].fillna("").apply(lambda column: column.str.strip(" \t\xa0\ufeff"))
    return frame.drop(index=text.index[(text == "").all(axis=1) | (text == names).all(axis=1)])


def _without_margins(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Leave out, and say so, a row of units below the header and a row of totals at the end."""
    if len(frame) < 3:
        return frame
    first, last = ([cell for cell in map(fold, frame.iloc[end].fillna("")) if cell] for end in (0, -1))
    margins = [frame.index[0]] * all(map(_UNIT.fullmatch, first))
    if last and _FOOTER.fullmatch(last[0]) and not frame.iloc[-2].isin(frame.iloc[-1, :1]).any():
        margins.append(frame.index[-1])
    for line in margins:
        warnings.warn(
            f"Left out {row_word(path)} {line} of {path}, which is not a trial.", DataWarning, stacklevel=5
        )
    return frame.drop(index=margins)


def _read_parquet(path: Path) -> pd.DataFrame:
    shape = pyarrow.parquet.read_metadata(path)
    limits.require_at_most(shape.num_rows, limits.MAX_ROWS, "rows", path)
    limits.require_at_most(shape.num_columns, limits.MAX_COLUMNS, "columns", path)
    frame = pd.read_parquet(path, to_pandas_kwargs={"integer_object_nulls": True})
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_workbook(
    path: Path, expected: Collection[str], sheet: str | None
) -> tuple[list[str], pd.DataFrame]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.require_at_most(unpacked, limits.MAX_DOCUMENT_BYTES, "bytes, once unpacked,", path)
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None:
            require_known(sheet, book.sheet_names, f"sheet of {path}:")
        names = book.sheet_names if sheet is None else [sheet]
        sheets = {name: _sheet_rows(book, name) for name in names}
    scores = {
        name: [header_score(row, expected) for row in rows[:HEADER_SEARCH_ROWS]]
        for name, rows in sheets.items()
        if rows
    }
    if not scores:
        raise InputError(f"{path} is empty. Give a table with a header and one row per trial.")
    best = max(scores, key=lambda name: max(scores[name]))
    tables = [name for name in scores if max(scores[name]) >= min(4, max(scores[best]))]
    if len(tables) > 1:
        raise InputError(
            f"{path} has several sheets that could be the table: {listing(tables)}. Choose one with sheet= "
            "(--sheet), or put all the rows on one sheet."
        )
    top = int(np.argmax(scores[best]))
    header, *rows = ([cell_text(cell) for cell in row] for row in sheets[best][top:])
    limits.require_at_most(len(header), limits.MAX_COLUMNS, "columns", path)
    index = pd.RangeIndex(top + 2, top + 2 + len(rows))
    return header, pd.DataFrame(rows, index=index, columns=range(len(header)), dtype="str")


def _sheet_rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """Give a sheet's cells, with the value of a cell that is merged downwards in each of its rows."""
    knows_merges = not str(book.path).lower().endswith(".ods")
    sheet = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if knows_merges else []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _read_json(text: str, where: str) -> pd.DataFrame:
    """Read one JSON document, or several in a row (JSON Lines), keeping numbers as they are typed."""

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs) and (twice := [key for key, value in pairs if found[key] != value]):
            raise InputError(f"A record of {where} has two values for {listing(twice)}. Keep one.")
        return found

    decoder = json.JSONDecoder(object_pairs_hook=to_object, parse_int=str, parse_float=str)
    records: list[dict[str, Any]] = []
    end = 0
    while start := _NEXT_DOCUMENT.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        records += _records(document, where)
    names = dict.fromkeys(name for record in records for name in record)
    limits.require_at_most(len(names), limits.MAX_COLUMNS, "columns", where)
    cells = {name: [cell_text(record.get(name)) for record in records] for name in names}
    return pd.DataFrame(cells, index=pd.RangeIndex(1, len(records) + 1), dtype="str")


def _records(document: Any, where: str) -> Iterator[dict[str, Any]]:
    """Yield the trials of a list of records, of columns, or of an object that wraps a list of records."""
    if isinstance(document, list):
        for item in document:
            is_trial = isinstance(item, dict) and not {"trials", "data"}.intersection(item)
            yield from [item] if is_trial else _records(item, where)
        return
    if not isinstance(document, dict):
        raise InputError(
            f"{where} is not a table: it has {document!r} in place of a record. Give one per trial."
        )
    first = next(iter(document.values()), None)
    if all(isinstance(value, dict) and list(value) == list(first or ()) for value in document.values()):
        document = {name: list(value.values()) for name, value in document.items()}  # as pandas writes it
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    shared = {name: value for name, value in document.items() if not isinstance(value, list | dict)}
    nested = [value for value in lists.values() if all(isinstance(item, dict) for item in value)]
    if len(nested) == 1 and (len(shared) < 4 or "trials" in lists or "data" in lists):
        yield from (shared | record for record in _records(nested[0], where))
    elif len(lists) >= 3 and len(lists) > len(shared) and len({len(value) for value in lists.values()}) == 1:
        yield from (shared | dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
    else:
        yield document
