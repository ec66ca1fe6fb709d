"""The numbers that a step reads on each trial, from the columns of a trials table."""

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.learners import Learner
from hierq.learners.description import has_step
from hierq.learners.graph import StepGraph
from hierq.learners.program import symbol
from hierq.learners.step import SCALAR_FIELDS
from hierq.trials import levels
from hierq.trials.declared import declared, is_test
from hierq.trials.labels import fold, natural_key
from hierq.trials.times import has_time


class Options:
    """Each row's options in natural order: `codes` is (row, place) positions in `labels`, or -1 for no option."""

    def __init__(self, table: pd.DataFrame) -> None:
        told, self.table = declared(table), table
        offered = [table[name] for name in told.offered]
        stated = {label for column in offered for label in levels(column)} or set(told.options)
        self.labels = sorted(stated, key=natural_key) if stated else levels(table["choice"])
        chosen = self._code(table["choice"])
        if offered:
            self.columns = np.column_stack([self._code(column) for column in offered])
            self.codes = np.sort(self.columns.astype(np.uint32), axis=1).astype(np.int32)  # -1 sorts last
        elif stated:
            self.codes = np.broadcast_to(np.arange(len(stated)), (len(table), len(stated)))
        else:
            self.codes = _pairs(table, pd.Series(chosen, dtype=float).replace(-1, np.nan))
        self.answered = chosen >= 0
        self.choice = (self.codes == chosen[:, None]).argmax(axis=1) * self.answered
        # Of two options, one that nobody chose has no label but was on offer.
        self.offered = self.codes >= 0 if offered else np.ones(self.codes.shape, bool)

    def _code(self, column: pd.Series) -> np.ndarray:
        found, labels = pd.factorize(column)
        return np.append(pd.Index(self.labels).get_indexer(labels), -1)[found]

    def named(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The labels, with None for no option."""
        return np.array([*self.labels, None], dtype=object)[self.codes[rows]]

    def sides(self) -> tuple[list[object], np.ndarray]:
        """The sides or keys, and each option's position among them. Without ``side``, an option is its own key."""
        if "side" not in self.table:
            return self.labels, self.codes
        labels, places = levels(self.table["side"]), np.arange(self.codes.shape[1])
        side = pd.Index(labels).get_indexer(self.table["side"])
        if (side[self.answered] >= 0).all() and len(labels) <= 2 == len(places):
            other = places != self.choice[:, None]
            return labels, np.where(side[:, None] < 0, -1, side[:, None] ^ other)
        if hasattr(self, "columns"):
            column = (self.codes[:, :, None] == self.columns[:, None, :]).argmax(axis=2)
            used, of_column = column[np.arange(len(side)), self.choice][self.answered], len(labels) + places
            of_column[used] = side[self.answered]
            if (of_column[used] == side[self.answered]).all():
                return labels, of_column[column]
        raise InputError(
            f"'side' has {listing(labels)}, and does not tell where the unchosen options were. Give one of two "
            "sides on every answered trial, or name a column for each side in offered=."
        )


def _pairs(table: pd.DataFrame, chosen: pd.Series) -> np.ndarray:
    """Two options, from the widest scope with no more: the study, a stimulus, or one subject's stimulus."""
    keys = [np.zeros(len(table)), pd.factorize(table["stimulus"])[0], pd.factorize(table["subject"])[0]]
    for depth in (1, 2, 3):
        grouped = chosen.groupby(keys[:depth])
        if grouped.nunique().max() <= 2:
            break
    first, second = grouped.transform("min"), grouped.transform("max")
    return np.column_stack([first.fillna(-1), second.where(second > first, -1)]).astype(int)


def trial_fields(options: Options, scale: float, learner: Learner, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The fields of `rows`, after checking that the table has what `learner` reads."""
    table, answered = options.table, options.answered
    forgone, kind = _numbers(table, "outcome_unchosen"), table["trial_type"]
    fields = {
        "choice": options.choice,
        "outcome": np.nan_to_num(_numbers(table, "outcome")) * answered / scale,
        "forgone": np.nan_to_num(forgone) / scale,
        "forgone_shown": np.isfinite(forgone),
        "valence": kind.isin(["reward"]).to_numpy(float) - kind.isin(["punishment"]).to_numpy(float),
    }
    if has_step(learner):
        graph, used = learner.graph(options.codes.shape[1]), np.isin(np.arange(len(table)), rows) & answered
        _require_forgone(graph, learner, options, fields["forgone_shown"])
        by_option = {"offered": lambda: options.offered, "sides": lambda: options.sides()[1]}
        by_option["toward"] = lambda: _toward(options, learner)
        for name in graph.fields:
            needed = used if name in graph.predictors else used & ~is_test(table)
            if name.startswith("column:"):
                fields[name] = _column(table, name.removeprefix("column:"), needed, learner)
            elif name in _OF_RESPONSES:
                fields |= {} if name in fields else _OF_RESPONSES[name](options, learner)
            elif name not in fields:
                stem = name.partition("[")[0]
                fields |= {f"{stem}[{k}]": values for k, values in enumerate(by_option[stem]().T)}
            elif name == "valence" and (unknown := np.flatnonzero(needed & (fields[name] == 0))).size:
                subject, stimulus = table.iloc[unknown[0]][["subject", "stimulus"]]
                raise InputError(
                    f"{learner.name!r} needs each trial's type, and the outcomes do not tell it for stimulus "
                    f"{str(stimulus)!r} of subject {str(subject)!r} ({unknown.size} trials in all). Add a 'trial_type' "
                    "column of 'reward' or 'punishment', or use a learner that needs none, such as 'gain_loss' or 'r0'."
                )
    return {name: values[rows].astype(float) for name, values in fields.items()}


def require_no_feedback(table: pd.DataFrame, learner: Learner) -> None:
    """Refuse to estimate the value of no feedback from data in which every trial gave feedback."""
    if has_step(learner) and not (table["outcome"].eq(0) & table["choice"].notna()).any():
        told = declared(table)
        if names := learner.graph(len(told.offered or told.options) or 2).no_feedback_parameters:
            raise InputError(
                f"{learner.name!r} estimates {listing(names)}, the value of no feedback, but no outcome is 0. "
                "Use 'gain_loss' or 'q', or code trials without feedback as 0."
            )


def _numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    return table[column].to_numpy(float, na_value=np.nan) if column in table else np.full(len(table), np.nan)


def _column(table: pd.DataFrame, name: str, needed: np.ndarray, learner: Learner) -> np.ndarray:
    if name not in table:
        raise InputError(
            f"The step of {learner.name!r} reads the column {name!r}, which no row of the table has. A step can "
            f"read {listing([*SCALAR_FIELDS, 'chosen', 'offered', 'toward', 'sides'])}, and any numeric column: "
            f"{listing(table.select_dtypes(['number', 'bool']).columns, 30)}."
        )
    values = pd.to_numeric(table[name].astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := needed & ~np.isfinite(values)).any():
        held = table[name][bad].dropna()
        fault = f"is not a number ({listing(held.unique(), 3)})" if len(held) else "is empty"
        raise InputError(
            f"The step of {learner.name!r} reads the column {name!r}, which {fault} in rows "
            f"{listing(table.index[bad], 5)} (subject {listing(table['subject'][bad].unique(), 3)}). "
            "Give it a number on every answered trial."
        )
    return np.where(np.isfinite(values), values, 0)


def _require_forgone(graph: StepGraph, learner: Learner, options: Options, shown: np.ndarray) -> None:
    if "forgone" not in graph.fields:
        return
    without = graph.inputs_given({symbol("forgone_shown"): 0})
    lost = any(name.startswith("p:") for name in graph.inputs_given({}) - without)
    if not shown.any() and (lost or "forgone" in without):
        raise InputError(
            f"{learner.name!r} learns from the forgone outcome, and the table has none. "
            "Add a column 'outcome_unchosen', left empty on trials that did not show it."
        )
    if (many := shown & (options.offered.sum(axis=1) > 2)).any():
        raise InputError(
            f"'outcome_unchosen' is filled in rows {listing(options.table.index[many], 5)}, which offer more than "
            "two options, so it could be any of theirs. Empty it there."
        )


def _toward(options: Options, learner: Learner) -> np.ndarray:
    """Which option is the response that the learner leans toward."""
    wanted, sides = (
        fold(learner.toward or "go"),
        levels(options.table["side"]) if "side" in options.table else [],
    )
    labels, codes = options.sides() if wanted in map(fold, sides) else (options.labels, options.codes)
    if named := [code for code, label in enumerate(labels) if fold(label) == wanted]:
        return codes == named[0]
    raise InputError(
        f"{learner.name!r} leans toward one response, and the table has no {wanted!r}. Name it with "
        f"hierq.learner(..., toward=...) or --toward: one of {listing([*sides, *options.labels])}."
    )


def second_stage(table: pd.DataFrame) -> tuple[list[object], list[list[object]]]:
    """The labels of the two second-stage states, and of each one's options, in natural order."""
    if absent := [name for name in ("second_state", "second_choice") if name not in table]:
        raise InputError(f"A two-stage learner needs the column {listing(absent)}. Map yours with columns=.")
    answered = table[table["choice"].notna()]
    states, shared = levels(answered["second_state"]), levels(answered["second_choice"])
    own = [levels(answered["second_choice"][answered["second_state"] == state]) for state in states]
    if len(states) != 2 or max(map(len, own)) > 2:
        raise InputError(
            f"A two-stage task has two states of two options each. 'second_state' has {listing(states)}, and "
            f"'second_choice' has {listing(shared)}."
        )
    return states, [shared] * 2 if len(shared) <= 2 else own


def _second_stage(options: Options, learner: Learner) -> dict[str, np.ndarray]:
    table, (states, labels) = options.table, second_stage(options.table)
    if options.codes.shape[1] != 2:
        raise InputError(
            f"{learner.name!r} needs two options at the first stage, not {listing(options.labels)}."
        )
    state = table["second_state"].isin(states[1:]).to_numpy()
    second = np.where(state, *(table["second_choice"].isin(own[1:]) for own in labels[::-1]))
    return {"second_state": state, "second_choice": second, "direct": state == options.choice}


def _times(options: Options, learner: Learner) -> dict[str, np.ndarray]:
    if "rt" not in options.table or not (timed := has_time(options.table)).any():
        raise InputError(
            f"{learner.name!r} models response times, and the table has none. Add a column 'rt', or map "
            "yours with columns={'rt': ...}."
        )
    rt = np.where(timed, _numbers(options.table, "rt"), 0)
    return {"rt": rt, "timed": timed | ~options.answered, "longest": np.full(len(rt), rt.max())}


_OF_RESPONSES = dict.fromkeys(["second_state", "second_choice", "direct"], _second_stage)
_OF_RESPONSES |= dict.fromkeys(["rt", "timed", "longest"], _times)
