"""Regressors as BIDS events, one table for each subject and run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known

# No task leaves this many seconds between its trials.
_LONGEST_GAP = 200


def events(
    table: pd.DataFrame,
    modulators: Mapping[str, Sequence[str]],
    runs: Sequence[str],
    task: str,
    duration: str | float,
    per_second: float = 1.0,
) -> dict[Path, pd.DataFrame]:
    """Each run's file name and its rows: ``onset``, ``duration``, ``trial_type`` and ``modulation``.

    `table` is from `regressors`, in the order of presentation. `modulators` maps each column of onsets to the
    columns that modulate that event, and `runs` are the columns that tell a session's runs apart.
    """
    if not (task.isascii() and task.isalnum()):
        raise InputError(f"BIDS allows only letters and digits in the task's name, not {task!r}.")
    lengths = [duration] if isinstance(duration, str) else []
    for column in [*modulators, *(name for names in modulators.values() for name in names), *lengths]:
        require_known(column, table.columns, "column of the regressors")
        if table[column].dtype.kind not in "biuf":
            raise InputError(f"{column!r} is not stored as numbers. Correct it, or name another column.")
    found = {}
    for path, run in _runs(table, runs, task):
        parts = []
        for column, names in modulators.items():
            timed = run[run[column].notna()]
            onsets = timed[column].to_numpy(float) / per_second
            _check_onsets(onsets, column, path)
            seconds = timed[duration].to_numpy(float) / per_second if lengths else duration
            when = pd.DataFrame({"onset": onsets, "duration": seconds}).fillna(0.0)
            event, answered = (
                re.sub(r"\W", "_", column).removesuffix("_onset"),
                timed["choice"].notna().to_numpy(),
            )
            event = "trial" if column == "onset" else event
            parts.append(when.assign(trial_type=np.where(answered, event, f"{event}_missed"), modulation=1.0))
            for name in names:
                values = timed[name].to_numpy(float, na_value=np.nan)
                # A constant would make the design singular.
                if (known := answered & np.isfinite(values)).any() and np.ptp(values[known]) > 0:
                    label = re.sub(r"\W", "_", name if len(modulators) == 1 else f"{event}_{name}")
                    parts.append(
                        when[known].assign(trial_type=label, modulation=values[known] - values[known].mean())
                    )
        found[path] = pd.concat(parts).sort_values("onset", kind="stable", ignore_index=True)
    return found


def _check_onsets(onsets: np.ndarray, column: str, path: Path) -> None:
    gaps = np.diff(onsets)
    if (gaps <= 0).any():
        raise InputError(
            f"{column!r} does not rise from trial to trial in {path.name}. If the clock starts again in each "
            "run, name the column that tells the runs apart, as in --run block."
        )
    if len(gaps) and np.median(gaps) > _LONGEST_GAP:
        raise InputError(
            f"{column!r} puts {np.median(gaps):g} seconds between trials. If it is in milliseconds, add "
            "--milliseconds; otherwise convert it to seconds."
        )


def _runs(table: pd.DataFrame, runs: Sequence[str], task: str) -> Iterator[tuple[Path, pd.DataFrame]]:
    entities = {"sub": _labels(table["subject"], "sub")}
    if "session" in table:
        entities["ses"] = _labels(table["session"], "ses")
    for labels, visit in table.groupby([column.array for column in entities.values()], sort=False):
        stem = [f"{key}-{label}" for key, label in zip(entities, labels, strict=True)]
        each: Any = (
            visit.groupby(list(runs), sort=False, observed=True, dropna=False) if runs else [((), visit)]
        )
        # BIDS numbers runs, so other labels are counted in their order.
        numbered = len(runs) == 1 and visit[runs[0]].astype(str).str.fullmatch(r"\d+").all()
        for count, (key, run) in enumerate(each, 1):
            number = [f"run-{key[0] if numbered else count}"] if runs else []
            yield Path(*stem, "func", "_".join([*stem, f"task-{task}", *number, "events.tsv"])), run


def _labels(values: pd.Series, entity: str) -> pd.Series:
    """Labels as BIDS allows them: letters and digits."""
    text = values.astype(str)
    short = pd.Series({v: re.sub(r"[^A-Za-z0-9]", "", v.removeprefix(f"{entity}-")) for v in text.unique()})
    if (clash := short.str.lower().duplicated(keep=False) | (short == "")).any():
        raise InputError(
            f"BIDS file names keep only letters and digits, which do not tell {values.name} "
            f"{listing(short.index[clash])} apart. Rename them, and fit again."
        )
    return text.map(short)
