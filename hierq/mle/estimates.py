"""What the grid and the optimiser share: their input, and each subject's estimates with measures of fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from hierq.display import Result
from hierq.errors import require_known
from hierq.learners import Learner, get_learner
from hierq.likelihood.fields import require_no_feedback
from hierq.likelihood.lanes import Lanes, Window, encode
from hierq.trials import as_trials
from hierq.trials.declared import declared
from hierq.trials.headers import column_names


@dataclass(frozen=True, repr=False, eq=False)
class Estimates(Result):
    """Each subject's maximum likelihood estimates, however they were found."""

    estimates: pd.DataFrame
    learner: Learner
    lanes: Lanes
    evidence_kinds: ClassVar[tuple[str, ...]] = ("bic", "aic")
    # As in "grid estimates".
    method: ClassVar[str]

    @property
    def trials(self) -> pd.DataFrame:
        """A copy of the validated trials."""
        return self.lanes.table.copy()

    @property
    def fingerprint(self) -> str:
        """Equal for fits of the same choices."""
        return self.lanes.fingerprint

    def log_evidence(self, kind: str = "bic") -> pd.Series:
        """Each subject's log evidence, higher being better: -BIC / 2, -AIC / 2, or a grid's ``"grid"`` average."""
        require_known(kind, self.evidence_kinds, "evidence")
        values = self.estimates["log_evidence"] if kind == "grid" else -self.estimates[kind] / 2
        return values.groupby(self.lanes.subject_of_unit).sum().set_axis(self.lanes.subjects)

    def values(self, draws: int | None = None) -> np.ndarray:
        """The estimates, as one draw of (draw, subject, parameter)."""
        return self.estimates[list(self.learner.parameters)].to_numpy(float)[None]

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The mean, sd, standard error and count of each estimate and measure of fit, within levels of `by`."""
        columns = [*self.learner.parameters, "nll", "p_choice", "aic", "bic"]
        keys = [self.lanes.unit_values(column) for column in column_names(by, "by")]
        grouped = (
            self.estimates[columns]
            .where(self.estimates["n_trials"] > 0)
            .groupby(keys or pd.Series("all", self.estimates.index, name="group"), dropna=False)
        )
        parts = {
            column: grouped[column].agg(mean="mean", sd="std", sem="sem", n="count") for column in columns
        }
        return pd.concat(parts, names=["quantity"])

    def _sections(self) -> list[str | pd.DataFrame]:
        ties, bounds = (self.estimates["n_ties"] > 1).sum(), (self.estimates["on_bound"] != "").sum()
        return [
            f"{self.learner.name}, {self.method} estimates: {len(self.lanes.subjects)} subjects, outcome scale "
            f"{self.lanes.scale:g}; {ties} fits with tied minima, {bounds} with an estimate on a bound",
            self.estimates,
        ]


def prepare(
    trials: pd.DataFrame,
    learner: str | Learner,
    fixed: Mapping[str, float] | None,
    within: str | Sequence[str] | None,
    window: Window,
    carry_over: bool | None,
    outcome_scale: float | None,
) -> tuple[Learner, Lanes]:
    """The learner and the encoded trials, from the arguments of `fit_grid` or `fit_mle`."""
    model = get_learner(learner, fixed=fixed)
    table = as_trials(trials, within=column_names(within, "within"), outcome_scale=outcome_scale)
    require_no_feedback(table, model)
    return model, encode(table, model, within=declared(table).within, window=window, carry_over=carry_over)


def with_measures(found: pd.DataFrame, learner: Learner, lanes: Lanes) -> pd.DataFrame:
    """The table of estimates, from each unit's parameters, ``nll``, ``n_parameters`` and any further facts."""
    n, k, nll = pd.Series(lanes.n_trials, lanes.units), found["n_parameters"], found["nll"]
    answered = n.where(n > 0)
    measures = {"nll": nll, "p_choice": np.exp(-nll / answered), "aic": 2 * nll + 2 * k}
    measures |= {"bic": 2 * nll + k * np.log(answered).fillna(0), "n_trials": n}
    estimates = found.reindex(columns=list(learner.parameters)).assign(**learner.fixed, **measures)
    return estimates.join(found.drop(columns=estimates.columns, errors="ignore"))
