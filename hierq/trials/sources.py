"""Gathering a DataFrame, or any number of files, into one table that remembers where its rows came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials import foreign, formats, limits
from hierq.trials.declared import from_format_1
from hierq.trials.files import read_file, row_word
from hierq.trials.headers import REQUIRED, SECOND_STAGE, find_column, matching, rename, require_columns
from hierq.trials.labels import cell_text, factorize, spread
from hierq.trials.participants import merged
from hierq.trials.paths import bids_fields, name_fields
from hierq.trials.rows import Rows

_NO_STIMULUS = ("hierq_offered", "hierq_options", "second_choice")


@dataclass
class Sources:
    """The tables read so far, with hierq's column names."""

    columns: Mapping[str, Any]
    people: pd.DataFrame | None = None
    needs_stimulus: bool = True
    width: int | None = None
    frames: list[pd.DataFrame] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    format: str | None = None
    new_names: dict[Any, Any] = field(default_factory=dict)
    n_rows: int = 0

    def add_file(self, path: Path, pattern: str | None, sheet: str | None) -> None:
        """Read a file, and take from its name what the pattern, or BIDS, says is there."""
        expected = [*formats.KNOWN_HEADERS, *filter(None, self.columns.values())]
        frame = self._renamed(read_file(path, expected, sheet), str(path))
        if frame.empty:
            raise InputError(f"{path} is empty: it has no trials. Give one row per trial, or leave it out.")
        for name in {"subject", "stimulus", "choice", "side", *SECOND_STAGE}.intersection(frame.columns):
            if not isinstance(frame[name].dtype, pd.StringDtype):  # only in binary formats
                codes, labels = factorize(frame[name])
                frame[name] = spread([cell_text(label) for label in labels], codes, frame[name], "str")
        if pattern is None:
            frame = frame.assign(
                **{name: text for name, text in bids_fields(path).items() if name not in frame}
            )
        else:
            fields = name_fields(path, pattern)
            frame = frame.assign(**{name: text for name, text in fields.items() if name not in frame})
            rows = Rows(frame, lambda row: f"{row_word(path)} {frame.index[row]} of {path}")
            require_columns(frame.columns, str(path), ["subject"])
            for name, text in fields.items():
                if (frame[name] != text).any():
                    frame[name] = merged(rows, name, pd.Series(text, frame.index), "the file's name")
        self.paths.append(path)
        self._add(frame, str(path))

    def add_frame(self, frame: pd.DataFrame) -> None:
        """Take a DataFrame, which is not changed."""
        if self.width is not None and isinstance(frame.columns, pd.RangeIndex):
            frame = frame.rename(columns=lambda position: f"column {position + 1}")
        self._add(self._renamed(frame, "the table"), "the table")

    def _renamed(self, frame: pd.DataFrame, where: str) -> pd.DataFrame:
        frame = from_format_1(frame)
        found, columns = formats.recognise(frame.columns, self.columns)
        if self.frames and found != self.format and {found, self.format} & {*formats.CONVERTED}:
            raise InputError(f"{where} and {self.paths[0]} are in different formats. Read them one by one.")
        self.format = found
        if self.width is not None and (found != formats.MATRIX or frame.shape[1] != self.width):
            raise InputError(
                f"columns= lists {self.width} names for a matrix with a row per trial, but {where} has "
                f"{frame.shape[1]} columns: {listing(frame.columns)}. List them all, or map some: {{'subject': NAME}}."
            )
        if not matching(columns.get("choice") or "choice", frame.columns):
            foreign.refuse_wide(frame, [*formats.KNOWN_HEADERS, *filter(None, columns.values())], where)
            if found == formats.MATRIX and "choice" not in columns:
                raise InputError(
                    f"{where} holds a matrix of {len(frame)} rows and {frame.shape[1]} columns without names. With a "
                    "row per trial, name them in order, as in columns=['subject', 'trial', 'choice', 'outcome'], or "
                    "by number (--column subject=1 --column choice=3)."
                )
        if self.people is not None:
            theirs = {
                target: source
                for target, source in columns.items()
                if not matching(source, frame.columns) and matching(source, self.people.columns)
            }
            columns = {target: source for target, source in columns.items() if target not in theirs}
        frame, new_names = rename(frame, columns, where)
        self.new_names |= new_names
        return frame

    def _add(self, frame: pd.DataFrame, where: str) -> None:
        told = not self.needs_stimulus or any(name in frame for name in _NO_STIMULUS)
        optional = ["outcome"] if self.format == formats.GAIN_LOSS else []
        if told or self.format in formats.ONE_STIMULUS or self.columns.get("stimulus", "") is None:
            optional.append("stimulus")
        require_columns(frame.columns, where, [name for name in REQUIRED if name not in optional])
        self.n_rows += len(frame)
        limits.require_at_most(self.n_rows, limits.MAX_ROWS, "rows", "the input")
        self.frames.append(frame)

    def renamed_people(self) -> pd.DataFrame | None:
        """Give the participants table, with the part of the column mapping that is about it."""
        if self.people is None:
            return None
        headers = self.people.columns
        theirs = {new: old for new, old in self.columns.items() if old is not None and matching(old, headers)}
        people, new_names = rename(self.people, theirs, "the participants table")
        self.new_names = new_names | self.new_names
        return people

    def table(self) -> pd.DataFrame:
        """Stack the tables. The index counts their rows, and is what `place` and `file_of` take."""
        return pd.concat(self.frames, ignore_index=True)

    def rows(self, table: pd.DataFrame) -> Rows:
        """Wrap some of the stacked rows, so that messages name their file and line."""
        return Rows(table, lambda position: self._place(table.index[position]))

    def file_of(self, row: Any) -> Any:
        """Give the number of the file that a stacked row, or each of several, came from."""
        return np.searchsorted(np.cumsum([len(frame) for frame in self.frames]), row, side="right")

    def _place(self, row: int) -> str:
        file = self.file_of(row)
        line = self.frames[file].index[row - sum(map(len, self.frames[:file]))]
        return f"{row_word(self.paths[file])} {line} of {self.paths[file]}" if self.paths else f"row {line}"

    def column(self, name: Any, table: pd.DataFrame, option: str) -> Any:
        """Find the column that an option names, by its name in the table or in the files."""
        names = {**self.new_names, **{column: column for column in table.columns}}
        own = matching(name, table.columns)
        return own[0] if len(own) == 1 else names[find_column(name, names, option)]
