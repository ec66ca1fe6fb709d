"""Tables of other programs that are recognised by their headers: hBayesDM, jsPsych and BIDS."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.declared import RESERVED
from hierq.trials.headers import OPTIONAL, REQUIRED, header_key, own_name
from hierq.trials.labels import EMPTY_OR_NONE, fold, spread
from hierq.trials.numeric import parse, require_numbers
from hierq.trials.rows import Rows, first_rows

PST, BANDIT, GAIN_LOSS, TWO_STEP = (
    "hBayesDM pst",
    "hBayesDM prl or bandit2arm",
    "hBayesDM igt or bandit",
    "hBayesDM ts",
)
JSPSYCH, MATRIX = "jsPsych", "matrix"
# The formats whose cells are converted, and those that need no stimulus.
CONVERTED, ONE_STIMULUS = (PST, GAIN_LOSS, TWO_STEP), (BANDIT, GAIN_LOSS, TWO_STEP, MATRIX)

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
    TWO_STEP: (
        ["subjID", "level1_choice", "level2_choice", "reward"],
        {
            "subject": "subjID",
            "choice": "level1_choice",
            "second_choice": "level2_choice",
            "outcome": "reward",
        },
    ),
    BANDIT: (["subjID", "choice", "outcome"], {"subject": "subjID"}),
    GAIN_LOSS: (["subjID", "choice", "gain", "loss"], {"subject": "subjID", "gain": "gain", "loss": "loss"}),
    # Its trial_type is the name of a plugin.
    JSPSYCH: (["trial_type", "trial_index", "time_elapsed"], {"trial_type": None}),
    "BIDS": (["onset", "duration", "response_time"], {"rt": "response_time"}),
    MATRIX: (["column 1", "column 2", "column 3"], {}),
}
KNOWN_HEADERS = [
    *REQUIRED,
    *OPTIONAL,
    *(name for headers, _ in _FORMATS.values() for name in headers if " " not in name),
]
_MOST_STIMULI = 50
_IOWA_DECKS, _IOWA_LEAST_GAIN, _IOWA_SCALE = 4, 50, 100.0


def recognise(headers: Collection[Any], columns: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Name the format, if any, and add what it implies to the user's mapping of columns."""
    keys = {header_key(name) for name in headers}
    own = {own_name(name) for name in headers}
    used = {header_key(source) for source in columns.values()}
    for name, (needed, implied) in _FORMATS.items():
        if name.startswith("hBayesDM") and "stimulus" in own and name not in ONE_STIMULUS:
            continue
        if name == JSPSYCH and "trial_type_original" in headers:  # it has been read before
            continue
        if name == GAIN_LOSS and "outcome" in columns:
            continue
        if keys.issuperset(map(header_key, needed)):
            extra = {
                target: source
                for target, source in implied.items()
                if source is None
                or source == target
                or (target not in own and header_key(source) not in used)
            }
            is_plain = name == PST and header_key(columns.get("stimulus", "type")) != "type"
            return None if is_plain else name, extra | dict(columns)
    return None, dict(columns)


def convert_gain_loss(rows: Rows, decimal: str | None) -> None:
    """Net the gain and the loss, whatever its sign. The options are 1 to N."""
    answered = ~rows.table["choice"].map(fold, na_action="ignore").fillna("").isin(EMPTY_OR_NONE).to_numpy()
    gain, loss = (require_numbers(rows, name, answered, decimal) for name in ("gain", "loss"))
    rows.put("outcome", gain - loss.abs())
    is_iowa = gain[answered].max() >= _IOWA_LEAST_GAIN
    if is_iowa and not rows.told.outcome_scale:
        rows.told = rows.told._replace(outcome_scale=_IOWA_SCALE)
    if not rows.told.options and not rows.told.offered:
        numbers = {int(label) for label in map(fold, rows.coded("choice")[1]) if label.isdecimal()}
        # A number far past the others is a code for a miss, which the user must declare.
        last = max((n for n in numbers if n <= max(len(numbers) + 1, _IOWA_DECKS)), default=0)
        rows.told = rows.told._replace(options=tuple(range(1, max(last, _IOWA_DECKS if is_iowa else 2) + 1)))


def convert_two_step(rows: Rows) -> None:
    """Second-stage choices 1 and 2 are those of state 1, and 3 and 4 those of state 2."""
    codes, labels = rows.coded("second_choice")
    known = {"1": 0, "2": 1, "3": 2, "4": 3} | dict.fromkeys(EMPTY_OR_NONE, -1)
    place = np.array([known.get(fold(label), -2) for label in labels] + [-1])[codes]
    if (bad := place == -2).any():
        raise InputError(
            "These are the headers of hBayesDM's ts format, where 'level2_choice' is 1 to 4, not "
            f"{rows.describe(bad, 'second_choice', 3)}. Declare a code for missed trials with misses= (--miss)."
        )
    like = rows.table["choice"]
    if "second_state" not in rows:
        rows.put("second_state", spread(["1", "1", "2", "2"], place, like, "str"))
    rows.put("second_choice", spread(["1", "2", "1", "2"], place, like, "str"))
    rows.told = rows.told._replace(options=rows.told.options or (1, 2))


def number_events(rows: Rows, files: np.ndarray, decimal: str | None) -> None:
    """Count the trials of BIDS files through a session, by run and onset, unless `trial` already does."""
    frame = pd.DataFrame(
        {"run": parse(rows, "run")[0].to_numpy(float) if "run" in rows else np.zeros(len(rows))}
    )
    visit = ["subject", "session"]
    if (files != files[first_rows(rows.cells(*visit, "run"))]).any():
        visit += rows.told.within  # such as a drug in the file names
    first = first_rows(rows.cells(*visit, "run", "block"))
    if (twice := files != files[first]).any():
        row = int(twice.argmax())
        raise InputError(
            f"Two files hold the same subject, session and run: {rows.place(first[row])} and {rows.place(row)}. "
            "Give a glob that picks one task, such as 'sub-*/**/*task-learn*_events.tsv'."
        )
    if (files != files[first_rows(rows.cells(*visit, "run"))]).any():  # each block has its own clock
        frame["run"] = files
    if "trial" not in rows:
        frame["time"] = require_numbers(rows, "onset", np.ones(len(rows), bool), decimal).to_numpy(float)
    elif (
        pd.Index(rows.cells(*visit, "trial")).has_duplicates
        and pd.Index(rows.cells(*visit, "run", "trial")).is_unique
    ):
        frame["time"] = parse(rows, "trial", decimal)[0].to_numpy(float)
        rows.put("trial_original", rows.table["trial"])
    else:
        return
    if frame["time"].notna().all():
        moments = frame.fillna(0).sort_values(["run", "time"], kind="stable").assign(n=range(len(frame)))["n"]
        rows.put("trial", moments.sort_index().groupby(rows.cells(*visit)).rank().to_numpy(np.int64))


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
    sets = {frozenset(pair) for pair in pairs[:-1]}
    if len(frozenset().union(*sets)) < 2 * len(sets) and not rows.told.offered:  # digits recur across pairs
        rows.told = rows.told._replace(offered=("option_1", "option_2"))
        for place, name in enumerate(rows.told.offered):
            rows.put(name, spread([pair[place] for pair in pairs[:-1]], types, rows.table["choice"], "str"))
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
    if "second_choice" in rows:
        return
    n_subjects = len(rows.coded("subject")[1])
    suspects = [
        name
        for name in rows.table.columns
        if (name not in REQUIRED + OPTIONAL + RESERVED + rows.told.restart or name == "trial_type")
        and (n_cells := len(pd.unique(rows.cells("subject", name)))) > n_subjects
        and len(rows.coded(name)[1]) <= _MOST_STIMULI
        and n_cells < len(rows) / 2
    ]
    if suspects:
        raise InputError(
            "Missing column 'stimulus'. The task may have a single pair, but "
            f"{listing(suspects)} could be the stimulus. If so, pass columns={{'stimulus': NAME}} (--column "
            "stimulus=NAME); if there is one pair, columns={'stimulus': None} (--column stimulus=)."
        )
