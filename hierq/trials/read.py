"""The two ways in: `read_trials` for files and raw tables, `as_trials` for what an analysis is given."""

import os
import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import DataWarning, InputError, listing, require_known
from hierq.trials import formats, recode
from hierq.trials.declared import FORCED, RESERVED, TEST
from hierq.trials.headers import OPTIONAL, REQUIRED, column_names, find_column, own_name
from hierq.trials.labels import fold
from hierq.trials.learning import keys_for_choices
from hierq.trials.numeric import find_numbers
from hierq.trials.outcomes import check_graded
from hierq.trials.participants import join, read_participants
from hierq.trials.paths import PathLike, bids_fields, find_files
from hierq.trials.rows import Rows, first_rows
from hierq.trials.sources import Sources
from hierq.trials.table import as_list, settle, validate
from hierq.trials.times import in_seconds, time_unit

type Trials = pd.DataFrame | PathLike | Iterable[PathLike]

_SCALE = "hierq_outcome_scale"
_EXAMPLES = {
    "columns": {"subject": "ID"},
    "values": {"outcome": {"win": 25}},
    "where": {"phase": "learning"},
    "exclude": {"phase": "practice"},
    "keys": {"f": "left", "j": "right"},
    "test": {"phase": "test"},
    "forced": {"free": 0},
}


def as_trials(
    data: Trials, *, within: str | Iterable[str] = (), outcome_scale: float | None = None
) -> pd.DataFrame:
    """Validate a table, keeping its rows, their order and its index.

    Parameters
    ----------
    data
        A DataFrame, raw or already validated, which is not changed. Anything else goes to `read_trials`.
    within, outcome_scale
        As for `read_trials`. What the table was read with is remembered, and need not be given again.

    Returns
    -------
    pandas.DataFrame
        A validated copy, with a `trial_type` column.
    """
    if not isinstance(data, pd.DataFrame):
        return read_trials(data, within=within, outcome_scale=outcome_scale)
    sources = Sources({})
    sources.add_frame(data)
    rows = Rows(sources.frames[0])
    named = tuple(find_column(name, rows.table.columns, "within=") for name in column_names(within, "within"))
    rows.told = settle(rows.table, within=named, outcome_scale=outcome_scale)
    _convert_format(rows, sources)
    is_new = _SCALE not in rows
    order = validate(rows)
    if is_new and outcome_scale:
        check_graded(rows, order, None)
    return rows.table


def read_trials(
    data: Trials,
    *,
    columns: Mapping[str, Any] | list[str] | None = None,
    values: Mapping[str, Mapping[Any, Any]] | None = None,
    misses: Any = (),
    where: Mapping[str, Any] | None = None,
    exclude: Mapping[str, Any] | None = None,
    participants: pd.DataFrame | PathLike | None = None,
    pattern: str | None = None,
    within: str | Iterable[str] = (),
    restart: str | Iterable[str] = (),
    offered: Iterable[str] = (),
    keys: Mapping[Any, str] | None = None,
    options: Iterable[Any] = (),
    test: Mapping[str, Any] | None = None,
    forced: Mapping[str, Any] | None = None,
    outcome_scale: float | None = None,
    outcome_range: tuple[float, float] | None = None,
    rt_unit: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read trials, validate them, and sort them into the order of presentation.

    Parameters
    ----------
    data
        A DataFrame; or a CSV, TSV, Excel, Parquet, JSON, MATLAB or R file, a folder, a glob, or a list of
        these. It needs the columns `subject`, `stimulus`, `choice` and `outcome`, or hBayesDM's headers.
        With `offered` or `options`, `stimulus` is optional.
    columns
        Your name for each of hierq's columns, as in ``{"subject": "ID"}``. None sets aside a column that has
        one of hierq's names but means something else. For a matrix, list the names of its columns in order.
    values
        Replacements in each column, as in ``{"outcome": {"win": 25, "": 0}}``. ``""`` is an empty cell.
    misses
        Choices that mean a missed trial, such as ``[-999]``. Empty, NA, n/a and None always do.
    where, exclude
        Rows to keep and rows to leave out: for each column, a value, a list or a `range`, as in the file.
    participants
        A table or file with one row per subject, whose columns are added to the trials.
    pattern
        Columns to take from the file names, as in ``"{subject}_day{session}*"``.
    within
        Columns that may vary within a subject, such as a drug. Trial numbers may restart in each level.
    restart
        Columns at whose changes learned values start afresh, as they do with `session`.
    offered
        The columns that name the options on offer, as in ``["left", "right"]``. Values then belong to
        options, in any pairing. An empty cell means one option fewer.
    keys
        With `offered`, where `choice` holds a key: the column that each key picks, as in ``{"f": "left",
        "j": "right"}``. `choice` becomes the option, and the key is kept in `side`.
    options
        The choice labels, where there are more than two and no columns name them.
    test, forced
        Rows that are scored but teach nothing, and rows that teach but are not scored. Written like `where`.
    outcome_scale
        The outcome that counts as 1. By default all outcomes but 0 must have one size, which is the scale.
    outcome_range
        The least and the greatest outcome. Needed only where real outcomes look like slips.
    rt_unit
        ``"s"`` or ``"ms"``, if the times leave it open. `rt` comes back in seconds.
    sheet
        The sheet of a workbook, or the variable of a MATLAB or R file, if several look like trials.
    decimal
        ``"."`` or ``","``, if numbers such as 1,250 leave it open.

    Returns
    -------
    pandas.DataFrame
        One row per trial. Labels from files are text, as typed. What the table was read with is kept in columns
        whose names start with ``hierq_``.

    Raises
    ------
    InputError
        If the data are wrong or ambiguous. The message names the rows and the remedy.

    Examples
    --------
    >>> raw = pd.DataFrame({"ID": "s1", "stimulus": "A", "choice": ["f", "j"], "outcome": ["win", "none"]})
    >>> trials = read_trials(raw, columns={"subject": "ID"}, values={"outcome": {"win": 25, "none": 0}})
    >>> trials["outcome"].tolist()
    [25, 0]
    """
    width = None
    if isinstance(columns, list | tuple):
        if len(set(columns)) < (width := len(columns)):
            raise InputError(f"columns= lists a name twice: {listing(columns)}. Give each column its own.")
        columns = {name: f"column {i + 1}" for i, name in enumerate(columns)}
    span = _checked_range(outcome_range)
    _check_options(
        decimal,
        columns=columns,
        values=values,
        where=where,
        exclude=exclude,
        keys=keys,
        test=test,
        forced=forced,
    )
    offered, options = column_names(offered, "offered"), as_list(() if options is None else options)
    columns = {own_name(name): source for name, source in (columns or {}).items()}
    listed = None if participants is None else read_participants(participants, columns)
    sources = Sources(columns, listed, needs_stimulus=not (offered or options), width=width)
    if not isinstance(data, pd.DataFrame):
        besides = Path(participants) if isinstance(participants, str | os.PathLike) else None
        for path in find_files(as_list(data), besides):
            sources.add_file(path, pattern, sheet)
    elif pattern or sheet:
        raise InputError("pattern= and sheet= are about files. Leave them out for a DataFrame.")
    else:
        sources.add_frame(data)
    rows = sources.rows(sources.table())
    people = sources.renamed_people()
    unlisted = np.zeros(len(rows), bool) if people is None or not len(rows) else join(rows, people)

    def by_column(option: str, rules: Mapping[str, Any] | None) -> dict[str, Any]:
        return {sources.column(name, rows.table, option): rule for name, rule in (rules or {}).items()}

    def named(option: str, names: Any) -> tuple[str, ...]:
        return tuple(sources.column(name, rows.table, f"{option}=") for name in column_names(names, option))

    for option, column, rules in [("test", TEST, test), ("forced", FORCED, forced)]:
        if rules and len(rows):
            rows.put(column, recode.mark_rows(rows, option, by_column(f"{option}=", rules)))
    if (where or exclude) and len(rows):
        keep, left_out = recode.select_rows(rows, by_column("where=", where), by_column("exclude=", exclude))
        rows, unlisted = sources.rows(rows.table[keep]), unlisted[keep]
        rows.table.attrs["left_out"] = rows.table.attrs.get("left_out", {}) | left_out
    _refuse_unlisted(rows, unlisted)
    rows.told = settle(
        rows.table,
        within=named("within", within),
        restart=named("restart", restart),
        offered=named("offered", offered),
        options=tuple(options),
        outcome_scale=outcome_scale,
    )
    if keys and not rows.told.offered:
        raise InputError(
            "keys= picks among the columns that show the options. Name them in offered= (--offered)."
        )
    keys = {
        key: find_column(name, rows.told.offered, "keys=", "offered=") for key, name in (keys or {}).items()
    }
    misses = as_list(() if misses is None else misses)
    missed = recode.mark_misses(rows, misses) if misses else None
    for name, mapping in by_column("values=", values).items():
        recode.map_values(rows, name, mapping)
    if values and missed is not None:  # a declared miss stays one, whatever empty cells were mapped to
        rows.put("choice", rows.table["choice"].mask(missed))
    _convert_format(rows, sources, decimal)
    from_files = rows.table.columns if sources.paths else []
    if people is not None and not isinstance(participants, pd.DataFrame):
        from_files = people.columns.union(from_files, sort=False)
    for name in from_files:
        if (
            name in ("session", "block", "group")
            or name not in REQUIRED + OPTIONAL + RESERVED + rows.told.offered
        ):
            find_numbers(rows, name, decimal)
    files = sources.file_of(rows.table.index)
    is_new = _SCALE not in rows
    order = validate(rows, keys, decimal, files)
    if span or (is_new and outcome_scale):
        check_graded(rows, order, span)
    if len(sources.paths) > 1 and "trial" not in rows:
        _refuse_split_sessions(rows, files)
    table = rows.table.iloc[order].reset_index(drop=True)
    chosen = {fold(label) for name in ("choice", *rows.told.offered) for label in rows.coded(name)[1]}
    recode.say_unmatched("options", [option for option in options if fold(option) not in chosen], "choice")
    if message := keys_for_choices(table):
        warnings.warn(message, DataWarning, stacklevel=2)
    return in_seconds(table, rt_unit) if rt_unit or time_unit(table) == "ms" else table


def _check_options(decimal: str | None, **mappings: Any) -> None:
    for name, option in mappings.items():
        is_valid = isinstance(option, Mapping) and (
            name != "values" or all(isinstance(inner, Mapping) for inner in option.values())
        )
        if option is not None and not is_valid:
            raise InputError(f"{name}= takes a dictionary, such as {_EXAMPLES[name]}, not {option!r}.")
    if decimal is not None:
        require_known(decimal, ".,", "decimal mark")


def _convert_format(rows: Rows, sources: Sources, decimal: str | None = None) -> None:
    if not len(rows):
        return
    by_row = sources.columns.get("trial", "") is None
    if by_row:
        rows.told = rows.told._replace(row_order=True)
    if sources.format == formats.PST:
        if "stimulus" not in sources.columns or formats.looks_like_pst(rows):
            formats.convert_pst(rows)
    elif sources.format == formats.GAIN_LOSS:
        formats.convert_gain_loss(rows, decimal)
    elif sources.format == formats.TWO_STEP:
        formats.convert_two_step(rows)
    elif sources.format == formats.JSPSYCH and "trial" not in rows and not by_row:
        rows.put("trial", rows.table[find_column("trial_index", rows.table.columns, "jsPsych")])
    if "onset" in rows and sources.paths and all(map(bids_fields, sources.paths)) and not by_row:
        formats.number_events(rows, sources.file_of(rows.table.index), decimal)
    if (
        "stimulus" not in rows
        and "stimulus" not in sources.columns
        and not (rows.told.offered or rows.told.options)
    ):
        formats.refuse_hidden_stimulus(rows)


def _checked_range(span: Any) -> tuple[float, float] | None:
    if span is None:
        return None
    ends = as_list(span)
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not ends[0] < ends[1]:
        raise InputError(
            f"outcome_range is the least and the greatest outcome, such as (-25, 25), not {span!r}."
        )
    return ends[0], ends[1]


def _refuse_unlisted(rows: Rows, unlisted: np.ndarray) -> None:
    subjects = rows.table["subject"][unlisted].dropna().unique()
    if subjects := [subject for subject in subjects if fold(subject)]:
        raise InputError(
            f"Subject {listing(subjects)} is missing from the participants table (or, if it lists sessions, "
            "one of their sessions is). Add a row, spelled as in the trials (007 is not 7), or leave the "
            "subject out with exclude= (--exclude subject=ID)."
        )


def _refuse_split_sessions(rows: Rows, files: np.ndarray) -> None:
    first = first_rows(rows.cells("subject", "session", "block", TEST, *rows.told.within, *rows.told.restart))
    if (differs := files != files[first]).any():
        row = int(differs.argmax())
        raise InputError(
            f"Subject {rows.label('subject', row)} comes twice: in {rows.place(first[row])} and again in "
            f"{rows.place(row)}. If a file was given twice, leave one out. If they hold different tasks, give a glob "
            "that picks one. Otherwise say what they are, in a column or in the file names (--pattern): with "
            "pattern='{subject}_{block}' learned values carry on, and with '{subject}_{session}' they start afresh."
        )
