"""Tables of other programs that are recognised by their headers: hBayesDM, jsPsych and BIDS."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.headers import OPTIONAL, REQUIRED, header_key, own_name
from hierq.trials.labels import EMPTY_OR_NONE, fold, spread
from hierq.trials.rows import Rows

PST, BANDIT = "hBayesDM pst", "hBayesDM prl or bandit2arm"

# For each format: the headers that give it away, and the columns that it implies.
_FORMATS: dict[str, tuple[list[str], dict[str, str | None]]] = {
    PST: (
        ["subjID", "type", "choice", "reward"],
        {"subject": "subjID", "stimulus": "type", "outcome": "reward"},
    ),
    "hBayesDM gng": (
        ["subjID", "cue", "keyPressed", "outcome"],
        {"subject": "subjID", "stimulus": "cue", "choice": "keyPressed"},
    ),
    BANDIT: (["subjID", "choice", "outcome"], {"subject": "subjID"}),
    # Its trial_type is the name of a plugin.
    "jsPsych": (["trial_type", "trial_index", "time_elapsed"], {"trial_type": None}),
    "BIDS": (["onset", "duration", "response_time"], {"rt": "response_time"}),
}
KNOWN_HEADERS = [*REQUIRED, *OPTIONAL, *(name for headers, _ in _FORMATS.values() for name in headers)]
_MOST_STIMULI = 50


def recognise(headers: Collection[Any], columns: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Name the format, if any, and add what it implies to the user's mapping of columns."""
    keys = {header_key(name) for name in headers}
    own = {own_name(name) for name in headers}
    used = {header_key(source) for source in columns.values()}
    for name, (needed, implied) in _FORMATS.items():
        if name.startswith("hBayesDM") and "stimulus" in own and name != BANDIT:
            continue
        if name == "jsPsych" and "trial_type_original" in headers:  # it has been read before
            continue
        if keys.issuperset(map(header_key, needed)):
            extra = {
                target: source
                for target, source in implied.items()
                if source is None or (target not in own and header_key(source) not in used)
            }
            is_plain = name == PST and header_key(columns.get("stimulus", "type")) != "type"
            return None if is_plain else name, extra | dict(columns)
    return None, dict(columns)


def convert_pst(rows: Rows) -> None:
    """Make types 12 and 21 one pair, and the choice the digit chosen: 1 is the first, 0 the second."""
    types, type_labels = rows.coded("stimulus")
    choices, choice_labels = rows.coded("choice")
    pairs = [fold(label) for label in type_labels] + [""]
    keys = [fold(label) for label in choice_labels] + [""]
    is_pair = np.array([len(pair) == 2 and pair.isdigit() for pair in pairs])[types]
    is_miss = np.array([key in EMPTY_OR_NONE for key in keys])[choices]
    position = np.array([{"1": 0, "0": 1}.get(key, -1) for key in keys])[choices]
    for name, bad, rule in [
        ("stimulus", ~is_pair, "'type' is two digits, such as 12"),
        ("choice", (position < 0) & ~is_miss, "'choice' is 1 for the first digit or 0 for the second"),
    ]:
        if bad.any():
            raise InputError(
                f"These are the headers of hBayesDM's pst format, where {rule}, not "
                f"{rows.describe(bad, name, 3)}. Declare a code for missed trials with misses= (--miss). If "
                "this is another format, name the stimulus with columns={'stimulus': NAME} (--column)."
            )
    digits = [digit for pair in pairs[:-1] for digit in pair]
    rows.put(
        "choice", spread(digits, np.where(is_miss, -1, 2 * types + position), rows.table["choice"], "str")
    )
    rows.put(
        "stimulus", spread(["".join(sorted(pair)) for pair in pairs], types, rows.table["choice"], "str")
    )


def looks_like_pst(rows: Rows) -> bool:
    """Say whether some stimulus also occurs with its two digits swapped."""
    pairs = {fold(label) for label in rows.coded("stimulus")[1]}
    return any(pair.isdigit() and pair[::-1] != pair and pair[::-1] in pairs for pair in pairs)


def refuse_hidden_stimulus(rows: Rows) -> None:
    """Refuse to assume a single pair while another column could be telling stimuli apart."""
    n_subjects = len(rows.coded("subject")[1])
    suspects = [
        name
        for name in rows.table.columns
        if (name not in REQUIRED + OPTIONAL or name == "trial_type")
        and (n_cells := len(pd.unique(rows.cells("subject", name)))) > n_subjects
        and len(rows.coded(name)[1]) <= _MOST_STIMULI
        and n_cells < len(rows) / 2
    ]
    if suspects:
        raise InputError(
            "Missing column 'stimulus'. The headers are those of hBayesDM's tasks with a single pair, but "
            f"{listing(suspects)} could be the stimulus. If so, pass columns={{'stimulus': NAME}} (--column "
            "stimulus=NAME); if there is one pair, columns={'stimulus': None} (--column stimulus=)."
        )
