"""Outcomes: their scale, and the trial types that follow from their signs."""

import re

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.trials.declared import RESERVED, declared, is_test
from hierq.trials.headers import REQUIRED
from hierq.trials.labels import fold, spread
from hierq.trials.rows import Rows

# Trial types as bits, so that the evidence from several rows is their union.
_UNKNOWN, _REWARD, _PUNISHMENT, _BOTH = range(4)
_TYPES = dict.fromkeys(["reward", "gain"], _REWARD) | dict.fromkeys(
    ["punishment", "punish", "loss"], _PUNISHMENT
)


def outcome_scale(table: pd.DataFrame) -> float:
    """Give the number by which models divide the outcomes.

    Parameters
    ----------
    table
        A table from `as_trials` or `read_trials`.

    Returns
    -------
    float
        The scale that was stated, or else the largest absolute outcome of an answered trial (1 if all are 0).
    """
    if (stated := declared(table).outcome_scale) is not None:
        return float(stated)
    answered = table["choice"].notna().to_numpy() & ~is_test(table)
    return max(float(size.max(initial=0)) for size in _sizes(table, answered).values()) or 1.0


def _sizes(table: pd.DataFrame, answered: np.ndarray) -> dict[str, np.ndarray]:
    """Give the absolute outcomes that a learner can see, with 0 for the others."""
    names = [name for name in ("outcome", "outcome_unchosen") if name in table.columns]
    sizes = {name: np.abs(table[name].to_numpy(), dtype=float) for name in names}
    for size in sizes.values():
        size[~answered | np.isnan(size)] = 0
    return sizes


def check_outcomes(rows: Rows, answered: np.ndarray) -> None:
    """Refuse an answered trial with no outcome, and outcomes of several sizes with no stated scale."""
    outcomes = rows.table["outcome"]
    if (empty := answered & outcomes.isna().to_numpy()).any():
        name, value = _rule_for(rows, empty, answered)
        # Where 0 is in use, an empty cell means something else, and as 0 it could count as a loss.
        as_zero = (
            " If an empty cell is itself an outcome, that of winning or losing nothing, map it: "
            "values={'outcome': {'': 0}} (--value outcome:=0)."
        ) * (not (outcomes[answered] == 0).any())
        raise InputError(
            f"'outcome' is empty on answered trials: {rows.describe(empty)}. If they gave no feedback, as in a "
            f"test phase or after a late response, say test={{{name!r}: {value!r}}} (--test {name}={value}): they "
            f"are then scored and teach nothing.{as_zero} Otherwise fill them in."
        )
    if rows.told.outcome_scale:
        return
    sizes = _sizes(rows.table, answered)
    least = max(size.max() for size in sizes.values()) * (1 - 1e-6)
    if not any(((size > 0) & (size < least)).any() for size in sizes.values()):
        return
    seen = np.concatenate([size[size > 0] for size in sizes.values()])
    distinct, counts = np.unique(seen, return_counts=True)
    usual = distinct[counts.argmax()]
    for name, size in sizes.items():
        if (odd := (size > 0) & (size != usual)).any():
            raise InputError(
                f"The outcomes differ in size: the commonest is {usual:g}, but {name!r} is "
                f"{rows.describe(odd, name)}. A running total, a typing error or files on different scales "
                "would rescale everyone: correct them, or map them with values= (--value). If outcomes are "
                "really graded, state the one that counts as 1 with outcome_scale= (--outcome-scale)."
            )


def _rule_for(rows: Rows, wanted: np.ndarray, among: np.ndarray) -> tuple[str, str]:
    """A column and value that pick just these rows, such as the test phase."""
    for name in rows.table.columns.difference([*REQUIRED, *RESERVED, "trial", "rt"], sort=False):
        text = rows.table[name].astype(str).to_numpy(object, na_value="")
        if wanted.sum() > 1 and (value := text[wanted.argmax()]) and ((text == value) == wanted)[among].all():
            return name, value
    return "outcome", ""


def check_graded(rows: Rows, order: np.ndarray, span: tuple[float, float] | None) -> None:
    """Outcomes may differ in size once the scale is stated. Refuse those that still look like slips."""
    answered = rows.codes("choice") >= 0
    sizes = _sizes(rows.table, answered)
    if span is not None:
        for name in sizes:
            if (
                outside := answered & ((rows.table[name] < span[0]) | (rows.table[name] > span[1])).to_numpy()
            ).any():
                raise InputError(
                    f"{name!r} is outside outcome_range: {rows.describe(outside, name)}. Correct either."
                )
        return
    limit, cause = _limits(rows, sizes, order)
    for name, size in sizes.items():
        if (odd := (size > 0) & ((size < limit[0]) | (size > limit[1]))).any():
            seen = rows.table[list(sizes)][answered]
            low, high = seen.min(axis=None), seen.max(axis=None)
            raise InputError(
                f"{name!r} is {rows.describe(odd, name)}, which looks like {cause}. Correct the cells, map them with "
                "values= (--value) or, if they gave no feedback, mark them with test= (--test). If they are real, "
                f"read the trials with outcome_range=({low:g}, {high:g}) (--outcome-range {low:g} {high:g})."
            )


def _limits(rows: Rows, sizes: dict[str, np.ndarray], order: np.ndarray) -> tuple[tuple[float, float], str]:
    """The least and greatest believable size, and what the others are likely to be."""
    distinct, counts = np.unique(
        np.concatenate([size[size > 0] for size in sizes.values()]), return_counts=True
    )
    beyond = 1 - np.cumsum(counts) / max(int(counts.sum()), 1)
    for i in np.flatnonzero(distinct[1:] > 3 * distinct[:-1]):
        is_code = re.fullmatch(r"99+|888+|777+", f"{distinct[i + 1]:g}") and i + 2 == len(distinct)
        # Graded tasks have rare large outcomes, such as the Iowa task's 1,150 on up to a tenth of trials.
        is_rare = beyond[i] <= (0.1 if i == 0 else 0.005) and distinct[i + 1] >= 5 * distinct[i]
        if is_code or is_rare:
            return (0, distinct[i]), "a code or a typing error"
    subjects, size = rows.codes("subject"), sizes["outcome"]
    steps = np.abs(np.diff(rows.table["outcome"].to_numpy(float)[order]))[np.diff(subjects[order]) == 0]
    if (
        len(distinct) > 3
        and len(steps := steps[steps > 0]) >= 10
        and np.isclose(steps, distinct[0]).mean() > 0.9
    ):
        return (0, distinct[0]), "a running total"
    each = (
        pd.Series(size[size > 0]).groupby(subjects[size > 0]).agg(["min", "max", "size"]).query("size >= 5")
    )
    if len(each) and each["min"].max() >= 5 * (smallest := each["max"].min()):
        few_small = (each["max"] < 5 * smallest).mean() <= 0.5
        bounds = (smallest * 1.000001, np.inf) if few_small else (0, each["min"].max() * 0.999999)
        return bounds, "another scale than the other subjects'"
    return (0, np.inf), ""


def trial_types(rows: Rows, answered: np.ndarray) -> pd.Series:
    """Give each row's type: as stated, else from the signs of the outcomes of its stimulus."""
    outcome = rows.table["outcome"].to_numpy()
    signs = _signs(outcome, answered)
    stated = _stated_types(rows)
    if (wrong := (stated | signs == _BOTH)).any():
        row = int(wrong.argmax())
        what = "A reward on a punishment" if outcome[row] > 0 else "A loss on a reward"
        raise InputError(
            f"{what} trial: 'outcome' is {rows.describe(wrong, 'outcome')}. Reward trials give 0 or more and "
            "punishment trials 0 or less. Correct the rows or map the outcomes (values=, --value); if a "
            "stimulus can both win and lose, set 'trial_type' aside with columns={'trial_type': None} "
            "(--column trial_type=)."
        )
    types = stated
    if not types.all():
        evidence = stated | signs
        if "outcome_unchosen" in rows:
            evidence |= _signs(rows.table["outcome_unchosen"].to_numpy(float), answered)
        visit = ["subject", "session"]
        for scope in ([*visit, *rows.told.within, *rows.told.restart], visit, []):
            if not types.all():
                types = np.where(types == _UNKNOWN, _union(evidence, rows.cells(*scope, "stimulus")), types)
    return spread([None, "reward", "punishment", None], types, rows.table["outcome"], "str")


def _signs(outcome: np.ndarray, answered: np.ndarray) -> np.ndarray:
    return ((outcome > 0) * np.int8(_REWARD) | (outcome < 0) * np.int8(_PUNISHMENT)) * answered


def _union(evidence: np.ndarray, cells: np.ndarray) -> np.ndarray:
    found = np.zeros((cells.max() + 1, _BOTH + 1), bool)
    found.ravel()[cells * (_BOTH + 1) + evidence] = True
    return np.bitwise_or.reduce(found * np.arange(_BOTH + 1, dtype=np.int8), axis=1)[cells]


def _stated_types(rows: Rows) -> np.ndarray:
    if "trial_type" not in rows:
        return np.zeros(len(rows), np.int8)
    codes, labels = rows.coded("trial_type")
    types = np.array([_TYPES.get(fold(label), -1) for label in labels] + [_UNKNOWN], np.int8)[codes]
    if (unknown := types < 0).any():
        raise InputError(
            f"'trial_type' must be 'reward' or 'punishment', not {rows.describe(unknown, 'trial_type', 3)}. "
            "Map each label, with values={'trial_type': {OLD: 'reward', OTHER: 'punishment'}} (--value "
            "trial_type:OLD=reward), or set the column aside, so that types are inferred, with "
            "columns={'trial_type': None} (--column trial_type=)."
        )
    return types
