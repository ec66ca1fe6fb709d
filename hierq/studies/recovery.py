"""Parameter recovery: how close estimates come to the values that generated the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.learners import Learner
from hierq.studies.cohort import Cohort
from hierq.studies.replicate import HIERARCHICAL, Case, Replicate, maximum_likelihood
from hierq.studies.runner import Runner, Study


@dataclass(frozen=True, repr=False, eq=False)
class ParameterRecovery(Study):
    """The result of `parameter_recovery`. See `Study` for what every result holds."""

    summaries = ("table", "groups", "trade_offs")

    @property
    def table(self) -> pd.DataFrame:
        """Recovery of subjects' parameters: correlation, bias, RMSE and the coverage of 95% intervals."""
        return self._scores("subject")

    @property
    def groups(self) -> pd.DataFrame:
        """Recovery of the population means, for which the grid offers the mean of its estimates."""
        return self._scores("group").drop(columns="correlation")

    @property
    def trade_offs(self) -> pd.DataFrame:
        """Correlations between parameters' errors, by method. Parameters that trade off err together."""
        rows = self.rows[self.rows["level"] == "subject"]
        errors = rows.assign(error=rows["estimate"] - rows["true"])
        wide = errors.pivot(index=["method", "replicate", "unit"], columns="parameter", values="error")
        return wide[rows["parameter"].unique()].groupby("method").corr().loc[rows["method"].unique()]

    def _scores(self, level: str) -> pd.DataFrame:
        rows = self.rows[self.rows["level"] == level]
        scores = {key: _score(part) for key, part in rows.groupby(["parameter", "method"], sort=False)}
        return pd.DataFrame.from_dict(scores, orient="index").rename_axis(["parameter", "method"])

    def _sections(self) -> list[str | pd.DataFrame]:
        return [
            self._heading("Parameter recovery"),
            *("Subjects' parameters", self.table, "Population means", self.groups),
            *("Correlations between errors", self.trade_offs),
        ]


def _score(rows: pd.DataFrame) -> dict[str, float]:
    known = rows.dropna(subset="estimate")
    true, error = known["true"], known["estimate"] - known["true"]
    varies = min(true.nunique(), known["estimate"].nunique()) > 1
    return {
        "correlation": true.corr(known["estimate"]) if varies else np.nan,
        "bias": error.mean(),
        "rmse": np.sqrt((error**2).mean()),
        "coverage": true.between(known["low"], known["high"])
        .astype(float)
        .where(known["low"].notna())
        .mean(),
        "n": len(known),
        "not_informed": len(rows) - len(known),
    }


def parameter_recovery(
    learner: str | Learner = "r0_split",
    cohort: Cohort | None = None,
    *,
    grid: bool = True,
    replicates: int = 20,
    **options: Any,
) -> ParameterRecovery:
    """Simulate cohorts with known parameters, fit them, and compare the estimates with the truth.

    Parameters
    ----------
    learner : str or Learner
        Simulated and fitted.
    cohort : Cohort, optional
        The design and the population. By default 36 subjects on the papers' task.
    grid : bool
        Also run the papers' grid search, or `hierq.fit_mle` where no grid serves.
    replicates : int
        How many cohorts.
    **options
        Those of `Runner`.

    Returns
    -------
    ParameterRecovery

    Examples
    --------
    >>> parameter_recovery("r0_split", Cohort(72), random_seed=1).table  # doctest: +SKIP
    """
    case = Case.single(_work, cohort, learner, grid=grid)
    return Runner(**options).run(ParameterRecovery, [case], replicates)


def _work(replicate: Replicate, case: Case) -> pd.DataFrame:
    trials, truth = case.cohort.play(case.learner, replicate.rng)
    fit, means = replicate.fit(trials, case.learner), case.cohort.population(case.learner)[0]
    subjects, summary, parts = fit.subjects(), fit.summary(), []
    grid = maximum_likelihood(fit.problem)[0] if case.grid else None

    def add(level: str, method: str, true: pd.Series, *found: pd.Series) -> None:
        labels = {"level": level, "method": method, "parameter": true.name, "unit": true.index.astype(str)}
        values = {c: v.reindex(true.index) for c, v in zip(("estimate", "low", "high"), found, strict=False)}
        parts.append(pd.DataFrame(labels | {"true": true} | values))

    for name in case.learner.parameters:
        ends = ("", "_low", "_high")
        add("subject", HIERARCHICAL, truth[name], *(subjects[name + end] for end in ends))
        add("group", HIERARCHICAL, means[name], *(summary.loc[name]["mean" + end] for end in ends))
        if grid is not None:
            add("subject", grid.method, truth[name], grid.estimates[name])
            add("group", grid.method, means[name], grid.estimates[name].groupby(truth["group"]).mean())
    return pd.concat(parts)
