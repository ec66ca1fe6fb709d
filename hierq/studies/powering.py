"""Power: how often a group difference is detected, and how often one is invented."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner, get_learner
from hierq.studies.cohort import Cohort
from hierq.studies.effects import estimates, measure, require_two_each, share
from hierq.studies.replicate import Case, Replicate, maximum_likelihood
from hierq.studies.runner import Runner, Study

_CASE = ["subjects", "n_trials", "difference"]


@dataclass(frozen=True, repr=False, eq=False)
class Power(Study):
    """The result of `power`. See `Study` for what every result holds."""

    summaries = ("table", "all_parameters")

    @property
    def parameter(self) -> str:
        """The parameter in which the groups were made to differ."""
        return str(self.rows.loc[self.rows["target"], "parameter"].iloc[0])

    @property
    def all_parameters(self) -> pd.DataFrame:
        """`table` for every parameter, which shows whether a difference leaks into the others."""
        rows, keys = self.rows, [*_CASE, "parameter", "method"]
        by, sign = [rows[key] for key in keys], (rows["low"] > 0).astype(int) - (rows["high"] < 0)
        table = share(sign != 0, by, "detected")
        table["wrong_sign"] = (sign * rows["true"] < 0).groupby(by).mean()
        table["true"] = rows["true"].groupby(by).first()
        return table.join(estimates(rows, keys))

    @property
    def table(self) -> pd.DataFrame:
        """The share of cohorts whose 95% interval excludes zero, with its own 95% interval.

        Where ``difference`` is 0, ``detected`` is the false-positive rate. ``wrong_sign`` is the part of
        ``detected`` that points the wrong way, and ``untested`` counts cohorts that gave no interval.
        ``n_trials`` is the number asked for or, in a recorded design, the mean per subject.
        """
        return self.all_parameters.xs(self.parameter, level="parameter").drop(columns="true")

    def _sections(self) -> list[str | pd.DataFrame]:
        return [self._heading(f"Power for a difference in the mean of {self.parameter}"), self.table]


def power(
    learner: str | Learner,
    parameter: str,
    difference: float | Sequence[float],
    cohort: Cohort | None = None,
    *,
    subjects: Sequence[Any] | None = None,
    n_trials: Sequence[int] | None = None,
    null: bool = True,
    grid: bool = True,
    replicates: int = 200,
    **options: Any,
) -> Power:
    """Estimate the chance of detecting a difference between two groups.

    Parameters
    ----------
    learner : str or Learner
        Simulated and fitted.
    parameter : str
        The parameter that differs.
    difference : float or sequence of float
        The first group's natural-scale mean less the second's. They lie either side of the cohort's mean.
    cohort : Cohort, optional
        Two groups. By default 20 against 20 on the papers' task.
    subjects : sequence, optional
        Sizes to try, each a number per group or a pair: ``[20, 40, (17, 19)]``.
    n_trials : sequence of int, optional
        Numbers of trials to try.
    null : bool
        Also simulate no difference, for the false-positive rate.
    grid : bool
        Also run the papers' grid search (or `hierq.fit_mle`, where no grid serves) and t-test.
    replicates : int
        Cohorts for each combination of size, length and difference.
    **options
        Those of `Runner`.

    Returns
    -------
    Power

    Examples
    --------
    >>> power("r0", "r0", 0.3, subjects=[(17, 19), (39, 48)], random_seed=1)  # doctest: +SKIP
    """
    model, cohort = get_learner(learner), Cohort.given(cohort, (20, 20))
    require_known(parameter, model.parameters, f"free parameter of {model.name!r}:")
    if len(groups := list(cohort.sizes)) != 2:
        raise InputError(
            f"Power compares two groups, and the cohort has {listing(groups)}. Name two in subjects."
        )
    middle = cohort.population(model)[0][parameter].mean()
    differences = dict.fromkeys([*[0.0] * null, *np.ravel(difference).astype(float).tolist()])
    cases = {}
    for size, length, gap in itertools.product(_each(subjects), _each(n_trials), differences):
        if np.shape(size) not in ((), (2,)):
            raise InputError(f"Each entry of subjects is a number per group or a pair, not {size!r}.")
        sizes = (
            cohort.sizes
            if size is None
            else dict(zip(groups, np.broadcast_to(size, 2).tolist(), strict=True))
        )
        means = {
            **cohort.means,
            parameter: dict(zip(groups, (middle + gap / 2, middle - gap / 2), strict=True)),
        }
        varied = replace(
            cohort, subjects=sizes, n_trials=cohort.n_trials if length is None else length, means=means
        )
        require_two_each(varied.sizes)
        lanes = varied.game(model, np.random.default_rng(0)).lanes
        each = varied.n_trials or round(len(lanes.table) / len(lanes.subjects))
        key = (" vs ".join(map(str, sizes.values())), each, gap)
        labels = dict(zip(_CASE, key, strict=True))
        cases[key] = Case.single(
            _work, varied, model, grid=grid, settings={"parameter": parameter}, labels=labels
        )
    if not cases:
        raise InputError("Nothing to simulate. Give at least one size, length and difference.")
    return Runner(**options).run(Power, list(cases.values()), replicates)


def _each(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) else [values]


def _work(replicate: Replicate, case: Case) -> pd.DataFrame:
    trials, _ = case.cohort.play(case.learner, replicate.rng)
    fit, means = replicate.fit(trials, case.learner), case.cohort.population(case.learner)[0]
    grid, rows = maximum_likelihood(fit.problem)[0] if case.grid else None, []
    for name, (first, second) in means.items():
        facts = {"parameter": name, "target": name == case.settings["parameter"], "true": first - second}
        rows += [facts | row for row in measure(fit, grid, str(name), list(means.index))]
    return pd.DataFrame(rows)
