"""Power: how often an effect is detected, and how often one is invented."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.learners import Learner, get_learner
from hierq.studies.cohort import Cohort
from hierq.studies.effects import estimates, require_two_each, share, t_test
from hierq.studies.replicate import HIERARCHICAL, Case, Replicate, maximum_likelihood
from hierq.studies.runner import Runner, Study
from hierq.studies.targets import Target

_CASE = ["subjects", "n_trials", "difference"]


@dataclass(frozen=True, repr=False, eq=False)
class Power(Study):
    """The result of `power`. See `Study` for what every result holds."""

    summaries: ClassVar[tuple[str, ...]] = ("table", "all_parameters")

    @property
    def parameter(self) -> str:
        """The parameter that was given the effect."""
        return str(self.rows.loc[self.rows["target"], "parameter"].iloc[0])

    @property
    def analysis(self) -> str:
        """The call whose interval was judged: the one to preregister, and to run on the real data."""
        return str(self.rows.loc[self.rows["target"], "analysis"].iloc[0])

    @property
    def all_parameters(self) -> pd.DataFrame:
        """`table` for every parameter, which shows whether an effect leaks into the others."""
        rows, keys = self.rows, [*_CASE, "parameter", "method"]
        by, null = [rows[key] for key in keys], rows["against"]
        sign = (rows["estimate_low"] > null).astype(int) - (rows["estimate_high"] < null)
        table = share(sign != 0, by, "detected")
        table["wrong_sign"] = (sign * (rows["true"] - null) < -1e-9).groupby(by).mean()
        table["true"] = rows["true"].groupby(by).first()
        return table.join(estimates(rows, keys))

    @property
    def table(self) -> pd.DataFrame:
        """The share of cohorts whose 95% interval excludes zero (or ``against``), with its own 95% interval.

        Where ``difference`` is that value, ``detected`` is the false-positive rate. ``wrong_sign`` is the part of
        ``detected`` that points the wrong way, and ``untested`` counts cohorts that gave no interval.
        ``n_trials`` is the number asked for or, in a recorded design, the mean per visit.
        """
        return self.all_parameters.xs(self.parameter, level="parameter").drop(columns="true")

    def _sections(self) -> list[str | pd.DataFrame]:
        return [self._heading(f"Power of {self.analysis}"), self.table]


def power(
    learner: str | Learner,
    parameter: str,
    difference: float | Sequence[float],
    cohort: Cohort | None = None,
    *,
    effect: Any = None,
    across: Any = None,
    at: Any = None,
    quantity: str = "median",
    against: float = 0.0,
    subjects: Sequence[Any] | None = None,
    n_trials: Sequence[int] | None = None,
    null: bool = True,
    grid: bool = True,
    replicates: int = 200,
    **options: Any,
) -> Power:
    """Estimate the chance that a contrast, slope, interaction or reliability is detected.

    Parameters
    ----------
    learner : str or Learner
        Simulated and fitted.
    parameter : str
        The parameter that has the effect, or a difference such as ``"alpha_gain - alpha_loss"``.
    difference : float or sequence of float
        The effect's true size, in the units in which the fit reports it. It replaces the cohort's own, and the
        two sides lie evenly around their average.
    cohort : Cohort, optional
        The design, its model and its population. By default 20 against 20 on the papers' task.
    effect : pair or str, optional
        Two levels ``(a, b)``, as in `Fit.contrast`; a covariate, as in `Fit.slope`; or ``"reliability"``. By
        default the first of two groups less the second, or the design's only covariate.
    across : pair or str, optional
        A second pair or covariate, for its interaction with `effect`, as in `Fit.interaction`.
    at : str or mapping, optional
        The group or level at which the effect is taken. By default it is averaged over the other factors.
    quantity : {"median", "mean", "link"}
        As in `Fit.contrast`. Whatever involves a slope is on the link scale.
    against : float
        The value that the 95% interval must exclude.
    subjects : sequence, optional
        Sizes to try, each a number per group or one for each group: ``[20, 40, (17, 19)]``.
    n_trials : sequence of int, optional
        Numbers of trials to try.
    null : bool
        Also simulate an effect of size `against`, for the false-positive rate.
    grid : bool
        For groups without visits or covariates, also run the papers' grid search (or `hierq.fit_mle`, where no
        grid serves) and t-test.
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
    target = Target.read(cohort, model, parameter, effect, across, at, quantity, against)
    groups, cases = list(cohort.sizes), {}
    differences = dict.fromkeys([*[target.against] * null, *np.ravel(difference).astype(float).tolist()])
    for size, length, gap in itertools.product(_each(subjects), _each(n_trials), differences):
        if np.shape(size) not in ((), (len(groups),)):
            raise InputError(f"Each entry of subjects is one number, or one for each group, not {size!r}.")
        varied = replace(cohort, n_trials=cohort.n_trials if length is None else length)
        if size is not None:
            counts = np.broadcast_to(size, len(groups)).tolist()
            varied = replace(varied, subjects=dict(zip(groups, counts, strict=True)))
        case = power_case(varied, model, target, gap, grid)
        cases[tuple(case.labels.values())] = case
    if not cases:
        raise InputError("Nothing to simulate. Give at least one size, length and difference.")
    return Runner(**options).run(Power, list(cases.values()), replicates)


def power_case(cohort: Cohort, learner: Learner, target: Target, size: float, grid: bool) -> Case:
    """The case in which the target has this true size."""
    require_two_each(cohort.sizes)
    truth = target.planted(cohort.truth(learner), size)
    lanes = cohort.game(learner, np.random.default_rng(0)).lanes
    each = cohort.n_trials or round(len(lanes.table) / len(lanes.units))
    labels = dict(zip(_CASE, (" vs ".join(map(str, cohort.sizes.values())), each, size), strict=True))
    settings = {"target": target, "true": target.values(truth)}
    grid = grid and not lanes.within and target.groups(truth.design) is not None
    planted = replace(cohort, **truth.arguments())
    return Case.single(_work, planted, learner, grid=grid, settings=settings, labels=labels)


def _each(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) else [values]


def _work(replicate: Replicate, case: Case) -> pd.DataFrame:
    trials, _ = case.cohort.play(case.learner, replicate.rng)
    fit, target = replicate.fit(trials, case.learner, case.cohort), case.settings["target"]
    grid, rows = maximum_likelihood(fit.problem)[0] if case.grid else None, []
    for name, true in case.settings["true"].items():
        facts = {"parameter": name, "target": name == target.parameter, "analysis": target.call(name)}
        facts |= {"true": true, "against": target.against}
        rows.append(facts | {"method": HIERARCHICAL} | target.measure(fit, name))
        if grid is not None:
            rows.append(facts | t_test(fit, grid, name, target.groups(fit.problem.design)))
    return pd.DataFrame(rows)
