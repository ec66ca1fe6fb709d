"""Parameter recovery: how close estimates come to the values that generated the data."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hierq.learners import Learner
from hierq.results.effects import Effect
from hierq.results.fit import Fit
from hierq.results.tables import label
from hierq.studies.cohort import Cohort
from hierq.studies.effects import summarised
from hierq.studies.population import Population
from hierq.studies.replicate import HIERARCHICAL, Case, Replicate, maximum_likelihood
from hierq.studies.runner import Runner, Study
from hierq.studies.targets import Target


@dataclass(frozen=True, repr=False, eq=False)
class ParameterRecovery(Study):
    """The result of `parameter_recovery`. See `Study` for what every result holds."""

    summaries = ("table", "groups", "population", "trade_offs")

    @property
    def table(self) -> pd.DataFrame:
        """Recovery of subjects' parameters: correlation, bias, RMSE and the coverage of 95% intervals."""
        return self._scores("subject")

    @property
    def groups(self) -> pd.DataFrame:
        """Recovery of the population means, for which the grid offers the mean of its estimates."""
        return self._scores("group").drop(columns="correlation")

    @property
    def population(self) -> pd.DataFrame:
        """Recovery of sds, reliabilities, correlations, slopes, contrasts of medians and link-scale interactions."""
        rows = self.rows[~self.rows["level"].isin(["subject", "group"])]
        parts = rows.groupby(["parameter", "level", "unit"], sort=False)
        scores = {key: {"true": part["true"].mean()} | _score(part) for key, part in parts}
        table = pd.DataFrame(
            scores.values(), pd.MultiIndex.from_tuples(scores, names=["parameter", "quantity", "of"])
        )
        return table.drop(columns="correlation", errors="ignore")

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
            *("The rest of the population", self.population),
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
        "coverage": true.between(known["estimate_low"], known["estimate_high"])
        .astype(float)
        .where(known["estimate_low"].notna())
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
    game, population = case.cohort.stage(case.learner, replicate.rng)
    truth, design = population.draw(game.lanes, replicate.rng), population.design
    fit = replicate.fit(case.cohort.played(game, truth.to_numpy(), replicate.rng), case.learner, case.cohort)
    means = population.means(population.links(design.cells, np.arange(len(design.groups))))
    subjects, summary, parts = fit.subjects(), fit.summary(), []
    grid = maximum_likelihood(fit.problem)[0] if case.grid else None

    def add(level: str, method: str, true: pd.Series, *found: pd.Series) -> None:
        labels = {"level": level, "method": method, "parameter": true.name, "unit": true.index.map(label)}
        values = {
            c: v.reindex(true.index)
            for c, v in zip(("estimate", "estimate_low", "estimate_high"), found, strict=False)
        }
        parts.append(pd.DataFrame(labels | {"true": true} | values).reset_index(drop=True))

    for name in population.names:
        ends, own = ("", "_low", "_high"), summary.loc[name]
        add("subject", HIERARCHICAL, truth[name], *(subjects[name + end] for end in ends))
        add("group", HIERARCHICAL, means[name], *(own["mean" + end] for end in ends))
        for level, sds in (("between_sd", population.sds), ("within_sd", population.within_sds)):
            if level in own:
                add(level, HIERARCHICAL, sds[name], *(own[level + end] for end in ends))
        if grid is not None:
            add("subject", grid.method, truth[name], grid.estimates[name])
            group = np.array(design.groups)[design.group_of_unit]
            add("group", grid.method, means[name], grid.estimates[name].groupby(group).mean())
    return pd.concat([*parts, pd.DataFrame(_effects(fit, population))])


def _effects(fit: Fit, truth: Population) -> Iterator[dict[str, Any]]:
    """The estimates of each slope, two-level contrast, interaction of two, reliability and correlation."""
    design = truth.design
    steps = [c for c in (*design.frame, *design.trial.codings) if len(design.levels.get(c, "ab")) == 2]
    chosen = [*itertools.combinations(steps, 1), *itertools.combinations(steps, 2)]
    effects = [Effect.read(design, own, quantity="median" if len(own) == 1 else "link") for own in chosen]
    targets = [("effect", effect.label, Target("", effect, 0)) for effect in effects]
    if fit.problem.repeated:
        first = np.unique(fit.problem.between[:, 0], return_index=True)[1]
        names = [design.groups[g] if len(first) > 1 else "all" for g in first]
        targets += [
            ("reliability", name, Target("", None, 0, g)) for name, g in zip(names, first, strict=True)
        ]
    for level, unit, target in targets:
        for name, true in replace(target, parameter=truth.names[0]).values(truth).items():
            labels = {"level": level, "method": HIERARCHICAL, "parameter": name, "unit": unit, "true": true}
            yield labels | target.measure(fit, name)
    pairs = itertools.combinations(enumerate(truth.names), 2) if fit.problem.settings.correlated else ()
    for k, ((i, a), (j, b)) in enumerate(pairs):
        labels = {"level": "correlation", "method": HIERARCHICAL, "parameter": a, "unit": b}
        draws = fit.idata["posterior"]["correlation"].values[..., k]
        yield labels | {"true": truth.correlation[i, j]} | summarised(draws)
