"""Schedules: tables of trials that nobody has played yet."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.tasks.feedback import Feedback, Rates, stated
from hierq.tasks.offers import count_in, number
from hierq.tasks.stages import COMMON_TRANSITION
from hierq.trials import as_trials, levels, recode
from hierq.trials.declared import FORCED, TEST, declare
from hierq.trials.headers import column_names, find_column
from hierq.trials.labels import fold, natural_key
from hierq.trials.rows import Rows

STEMS = ("outcome_", "chance_")
READING = ("offered", "options", "test", "restart", "outcome_scale")


def rates_of(schedule: pd.DataFrame, rates: Rates) -> Mapping[Any, Any]:
    """What the options of a schedule give: its own columns, or else `rates`."""
    texts = {
        name.removeprefix(stem): name
        for stem in STEMS
        for name in schedule
        if isinstance(name, str) and name.startswith(stem) and name != "outcome_unchosen"
    }
    whole = all(text.isdecimal() and str(int(text)) == text for text in texts)
    columns = {int(text) if whole else text: name for text, name in texts.items()}
    if columns and rates is not None:
        raise InputError(
            "This task has its own schedule of outcomes. Leave out either those columns or rates=."
        )
    if (
        "subject" not in schedule
        or schedule.empty
        or not isinstance(found := columns or rates, Mapping)
        or not found
    ):
        raise InputError(
            "A schedule needs a row for each trial, a 'subject' column, and what the options give: columns such "
            "as 'outcome_A' or 'chance_A', or a mapping in rates=. Give such a table, or recorded trials."
        )
    return found


def stand_in(
    schedule: pd.DataFrame,
    rates: Mapping[Any, Any],
    reading: Mapping[str, Any],
    reads: Callable[[int], Collection[str]],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """A trials table in which the options are taken in turn.

    `reading` holds arguments of `read_trials`. `reads` gives the learner's fields for a number of options.
    """
    run = schedule.drop(columns=["outcome", "outcome_unchosen", "rt"], errors="ignore")
    told: dict[str, Any] = {
        option: [
            find_column(name, run.columns, f"{option}=") for name in column_names(reading.get(option), option)
        ]
        for option in ("offered", "restart", "within")
    }
    if test := reading.get("test"):
        if not isinstance(test, Mapping):
            raise InputError(f"test= takes a dictionary, such as {{'phase': 'test'}}, not {test!r}.")
        rules = {find_column(name, run.columns, "test="): value for name, value in test.items()}
        run[TEST] = recode.mark_rows(Rows(run), "test", rules)
    if "stimulus" not in run and not told["offered"]:
        run["stimulus"] = "1"
    labels = sorted({key[-1] if isinstance(key, tuple) else key for key in rates}, key=natural_key)
    options = run[told["offered"]].to_numpy(object) if told["offered"] else _repeated(labels, len(run))
    feedback = stated(run, options, np.zeros(options.shape, bool), rates)
    available = pd.notna(options) if told["offered"] else _available(run, feedback, labels)
    most = int(available.sum(axis=1).max())
    two_step = most == 4 and all("_" in str(label) for label in labels) and "second_state" in reads(2)
    if not told["offered"] and most > 2 and not two_step:
        told["options"] = labels

    series = number(
        *(run[name].array for name in ("subject", "session", "stimulus", *told["offered"]) if name in run)
    )
    place, other = _turns(run, options, available, count_in(series))
    rows, payoffs = np.arange(len(run)), feedback.draw(1, rng)[0]
    if not (payoffs % 1).any() and not (feedback.pools["outcome"] % 1).any():
        payoffs = payoffs.astype(int)
    run = run.assign(choice=options[rows, place].tolist(), outcome=payoffs[rows, place])
    if two_step:
        run = _in_two_steps(run, list(reading.get("options", (1, 2))), rng)
    if "forced_choice" in run:
        run[FORCED] = run["forced_choice"].notna()
    if "full_feedback" in run or (most == 2 and "forgone" in reads(2)):
        shown = np.asarray(run.get("full_feedback", True), dtype=bool)
        run["outcome_unchosen"] = np.where(shown, payoffs[rows, other], np.nan)
    if "trial_type" not in run:
        run["trial_type"] = _trial_types(feedback, available, series)
    sizes = np.abs(np.r_[feedback.known[available], feedback.pools["outcome"]])
    sizes = np.unique(sizes[sizes > 0])
    # The table's own outcomes give the scale only if all are of one size, and one of them came up.
    needs_scale = len(sizes) > 1 or (len(sizes) and not run["outcome"].any())
    scale = reading.get("outcome_scale", float(sizes.max()) if needs_scale else None)
    told |= {"options": list(reading["options"])} if "options" in reading else {}
    return as_trials(
        declare(run, **{name: value for name, value in told.items() if value}), outcome_scale=scale
    )


def _in_two_steps(run: pd.DataFrame, first: Sequence[Any], rng: np.random.Generator) -> pd.DataFrame:
    """Split choices like ``1_2`` into a state and an option, and add the first choice that led there."""
    parts = run["choice"].str.split("_", n=1, expand=True)
    state, second = (part.astype(int) if part.str.isdecimal().all() else part for _, part in parts.items())
    if len(first) != 2 or state.nunique() != 2:
        raise InputError(
            "A two-step schedule has two first options, and two states with two options each, in columns such as "
            "'chance_1_1', 'chance_1_2', 'chance_2_1' and 'chance_2_2'."
        )
    common = run["common"].to_numpy(bool) if "common" in run else rng.random(len(run)) < COMMON_TRANSITION
    place = (state == levels(state)[1]).to_numpy() == common
    choice = np.array(first, dtype=object)[place.astype(int)].tolist()
    return run.assign(choice=choice, second_state=state, second_choice=second, common=common)


def _repeated(labels: Sequence[Any], count: int) -> np.ndarray:
    return np.tile(np.array(labels, dtype=object), (count, 1))


def _available(run: pd.DataFrame, feedback: Feedback, labels: Sequence[Any]) -> np.ndarray:
    """A stimulus offers the options that give something on any of its trials."""
    available = (
        pd.DataFrame(feedback.given).groupby(number(run["stimulus"].array)).transform("any").to_numpy()
    )
    if (few := available.sum(axis=1) < 2).any():
        raise InputError(
            f"Stimulus {str(run['stimulus'].iloc[few.argmax()])!r} has fewer than two options. Say what each of "
            f"them gives; so far there are outcomes for {listing(labels)}."
        )
    if available.sum(axis=1).max() > 2 and not available.all():
        raise InputError("The options differ between trials. Name those on offer in columns, with offered=.")
    return available


def _turns(
    run: pd.DataFrame, options: np.ndarray, available: np.ndarray, turn: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The place to take on each trial, and the next one."""
    ranked, rows = np.argsort(~available, axis=1, kind="stable"), np.arange(len(run))
    if "forced_choice" in run:
        forced = run["forced_choice"].notna().to_numpy()
        wanted = np.array([fold(label) for label in run["forced_choice"][forced]], dtype=object)
        named = available[forced] & (np.frompyfunc(fold, 1, 1)(options[forced]) == wanted[:, None])
        if not named.any(axis=1).all():
            raise InputError("'forced_choice' must name an option of its trial, and be empty on free trials.")
        turn = turn.copy()
        turn[forced] = np.take_along_axis(named, ranked[forced], axis=1).argmax(axis=1)
    count = available.sum(axis=1).clip(1)
    return ranked[rows, turn % count], ranked[rows, (turn + 1) % count]


def _trial_types(feedback: Feedback, available: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Each row's type, from all that its stimulus could give rather than what it happened to."""
    could = []
    for sign in (1, -1):
        pools = feedback.pools["pool"][sign * feedback.pools["outcome"] > 0]
        rows = (available & ((sign * feedback.known > 0) | np.isin(feedback.pool, pools))).any(axis=1)
        could.append(np.isin(series, series[rows]))
    return np.array([None, "reward", "punishment", None])[could[0] + 2 * could[1]]
