"""The numbers that a step reads on each trial, from the columns of a trials table."""

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.learners import Learner
from hierq.learners.description import has_step, is_built_in
from hierq.trials import levels
from hierq.trials.labels import fold


def option_labels(table: pd.DataFrame) -> np.ndarray:
    """Each row's options A and B, in natural order. An option that nobody chose is None."""
    labels = levels(table["choice"])
    choice = pd.Series(pd.Index(labels).get_indexer(table["choice"]), dtype=float).replace(-1, np.nan)
    keys = [np.zeros(len(table)), pd.factorize(table["stimulus"])[0], pd.factorize(table["subject"])[0]]
    # The widest scope with no more than two labels: the study, a stimulus, or one subject's stimulus.
    for depth in (1, 2, 3):
        grouped = choice.groupby(keys[:depth])
        if grouped.nunique().max() <= 2:
            break
    first, second = grouped.transform("min"), grouped.transform("max")
    pairs = np.column_stack([first.fillna(-1), second.where(second > first, -1)]).astype(int)
    return np.array([*labels, None], dtype=object)[pairs]


def trial_fields(
    table: pd.DataFrame, options: np.ndarray, scale: float, learner: Learner, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """The fields of `rows`, after checking that the table has what `learner` reads."""
    answered = table["choice"].notna().to_numpy()
    chose_b = answered & (table["choice"].to_numpy(dtype=object, na_value=None) == options[:, 1])
    forgone = _numbers(table, "outcome_unchosen")
    kind = table["trial_type"]
    fields = {
        "choice": chose_b.astype(float),
        "outcome": np.nan_to_num(_numbers(table, "outcome")) * answered / scale,
        "forgone": np.nan_to_num(forgone) / scale,
        "forgone_shown": np.isfinite(forgone).astype(float),
        "valence": kind.isin(["reward"]).to_numpy(float) - kind.isin(["punishment"]).to_numpy(float),
    }
    reads = learner.graph.trial if has_step(learner) else {}
    if "target" in reads:
        fields["target"] = _target(table, options, chose_b, learner) * answered
    if "forgone" in reads and not fields["forgone_shown"].any():
        raise InputError(
            f"{learner.name!r} learns from the forgone outcome, and the table has none. "
            "Add a column 'outcome_unchosen', left empty on trials that did not show it."
        )
    if "valence" in reads and (unknown := rows[(answered & (fields["valence"] == 0))[rows]]).size:
        subject, stimulus = table.iloc[unknown[0]][["subject", "stimulus"]]
        raise InputError(
            f"{learner.name!r} needs each trial's type, and the outcomes do not tell it for stimulus "
            f"{str(stimulus)!r} of subject {str(subject)!r} ({unknown.size} trials in all). Add a 'trial_type' "
            "column of 'reward' or 'punishment', or use a learner that needs none, such as 'gain_loss' or 'r0'."
        )
    return {name: values[rows] for name, values in fields.items()}


def require_no_feedback(table: pd.DataFrame, learner: Learner) -> None:
    """Refuse to estimate R0 from data in which every trial gave feedback."""
    has_r0 = is_built_in(learner) and any(name.startswith("r0") for name in learner.parameters)
    if has_r0 and not (table["outcome"].eq(0) & table["choice"].notna()).any():
        raise InputError(
            f"{learner.name!r} estimates R0, the value of no feedback, but no outcome is 0. "
            "Use 'gain_loss' or 'q', or code trials without feedback as 0."
        )


def _numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    return table[column].to_numpy(float, na_value=np.nan) if column in table else np.full(len(table), np.nan)


def _target(table: pd.DataFrame, options: np.ndarray, chose_b: np.ndarray, learner: Learner) -> np.ndarray:
    """+1 where option B is the response that the learner leans toward, and -1 where A is."""
    sides, choices = levels(table["side"]) if "side" in table else [], levels(table["choice"])
    wanted = fold(learner.toward or "go")
    if named := [label for label in sides if fold(label) == wanted]:
        if len(sides) > 2 or (table["side"].isna() & table["choice"].notna()).any():
            raise InputError(
                f"'side' needs one of two labels on every answered trial; it has {listing(sides)}."
            )
        return np.where(table["side"].isin(named).to_numpy() == chose_b, 1.0, -1.0)
    if named := [label for label in choices if fold(label) == wanted]:
        return (options[:, 1] == named[0]).astype(float) - (options[:, 0] == named[0])
    raise InputError(
        f"{learner.name!r} leans toward one response, and the table has no {wanted!r}. Name it with "
        f"hierq.learner(..., toward=...) or --toward: one of {listing([*sides, *choices])}."
    )
