"""Model recovery: how often each criterion picks the learner that generated the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hierq.comparison.ranking import compare
from hierq.comparison.selection import bms
from hierq.errors import InputError, require_known
from hierq.learners import Learner, get_learner
from hierq.studies.cohort import Cohort
from hierq.studies.effects import share
from hierq.studies.replicate import Case, Portable, Replicate, maximum_likelihood, pose
from hierq.studies.runner import Runner, Study
from hierq.trials.table import as_list

_HIERARCHICAL, _GRID = ("loo", "waic", "pxp_loo"), ("aic", "bic", "pxp_bic")
CRITERIA = (*_HIERARCHICAL, *_GRID)


@dataclass(frozen=True, repr=False, eq=False)
class ModelRecovery(Study):
    """The result of `model_recovery`. See `Study` for what every result holds."""

    summaries = ("table", "confusion")

    @property
    def confusion(self) -> pd.DataFrame:
        """For each criterion and generating learner, the share of cohorts that chose each fitted learner."""
        rows = self.rows
        wide = rows.pivot_table("chosen", ["criterion", "generating"], "fitted", sort=False)
        return wide.loc[rows["criterion"].unique(), rows["fitted"].unique()]

    @property
    def table(self) -> pd.DataFrame:
        """How often each criterion chose the generating learner, with a 95% interval."""
        own = self.rows[self.rows["generating"] == self.rows["fitted"]]
        return share(own["chosen"], [own["criterion"]], "correct").assign(n=own["criterion"].value_counts())

    def _sections(self) -> list[str | pd.DataFrame]:
        return [self._heading("Model recovery"), self.confusion, self.table]


def model_recovery(
    learners: Sequence[str | Learner] | Mapping[str, str | Learner],
    cohort: Cohort | None = None,
    *,
    criteria: str | Sequence[str] = CRITERIA,
    unit: str = "subject",
    replicates: int = 20,
    **options: Any,
) -> ModelRecovery:
    """Simulate each learner in turn, fit them all, and see which one each criterion prefers.

    Parameters
    ----------
    learners : sequence or mapping
        Two or more. A mapping gives them names of your own.
    cohort : Cohort, optional
        The design, and one population for all. Each learner takes the parameters that it has.
    criteria : sequence of {"loo", "waic", "pxp_loo", "aic", "bic", "pxp_bic"}
        The first three judge hierarchical fits and the others maximum likelihood. ``pxp`` is the protected
        exceedance probability, from each subject's LOO or BIC.
    unit : {"subject", "trial"}
        What LOO and WAIC predict, as in `hierq.compare`.
    replicates : int
        Cohorts for each generating learner.
    **options
        Those of `Runner`.

    Returns
    -------
    ModelRecovery

    Examples
    --------
    >>> model_recovery(["gain_loss", "r0", "r0_split"], random_seed=1).confusion  # doctest: +SKIP
    """
    given = [learners] if isinstance(learners, str | Learner) else learners
    named = given if isinstance(given, Mapping) else {get_learner(item).name: item for item in given}
    if not len(named) == len(given) >= 2:
        raise InputError(
            "Model recovery needs two or more learners with different names. Name them in a mapping."
        )
    wanted = list(dict.fromkeys(as_list(criteria)))
    for criterion in wanted or [None]:
        require_known(criterion, CRITERIA, "criterion")
    require_known(unit, ["subject", "trial"], "unit")
    cohort = Cohort.given(cohort)
    fitted = {str(name): Portable.of(item, cohort.n_options) for name, item in named.items()}
    cohort.require_parameters(portable.learner for portable in fitted.values())
    grid, settings = bool(set(wanted) & set(_GRID)), {"criteria": wanted, "unit": unit}
    cases = [
        Case(_work, cohort, p, fitted, grid, settings, {"generating": name}) for name, p in fitted.items()
    ]
    return Runner(**options).run(ModelRecovery, cases, replicates)


def _work(replicate: Replicate, case: Case) -> pd.DataFrame:
    trials, _ = case.cohort.play(case.generating.learner, replicate.rng)
    criteria, learners = case.settings["criteria"], {name: p.learner for name, p in case.fitted.items()}
    fits = {
        n: replicate.fit(trials, m, case.cohort)
        for n, m in learners.items()
        if set(criteria) & set(_HIERARCHICAL)
    }
    posed = {name: pose(trials, learner, case.cohort) for name, learner in learners.items() if case.grid}
    grids = dict(zip(posed, maximum_likelihood(*posed.values()), strict=True))
    parts = []
    for criterion in criteria:
        if criterion in _HIERARCHICAL:
            # `bms` then finds each subject's LOO already worked out, and on one core.
            how = ("loo", "subject") if criterion == "pxp_loo" else (criterion, case.settings["unit"])
            ranking = compare(fits, *how, cores=1, progressbar=False)
            if not (replicate.warnings or ranking["converged"].all()):
                replicate.warnings.append("A refit for LOO did not converge.")
        if criterion.startswith("pxp"):
            score = bms(fits if criterion in _HIERARCHICAL else grids).table["protected_exceedance"]
        elif criterion in _HIERARCHICAL:
            score = ranking["elpd"]
        else:
            score = pd.Series({name: grid.log_evidence(criterion).sum() for name, grid in grids.items()})
        score = score[list(learners)]
        if score.isna().any():
            raise ArithmeticError(f"{criterion} has no value for {score.index[score.isna()][0]}.")
        best = score == score.max()  # ties share the choice
        columns = {"criterion": criterion, "fitted": score.index, "score": score, "chosen": best / best.sum()}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts)
