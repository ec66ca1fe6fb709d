"""Mimicry: simulate one learner and fit another, to see which effects appear out of nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hierq.errors import InputError, require_known
from hierq.learners import Learner
from hierq.studies.cohort import Cohort
from hierq.studies.effects import estimates, require_two_each, share, t_test
from hierq.studies.replicate import HIERARCHICAL, Case, Portable, Replicate, maximum_likelihood
from hierq.studies.runner import Runner, Study
from hierq.trials.table import as_list


@dataclass(frozen=True, repr=False, eq=False)
class Mimicry(Study):
    """The result of `mimicry`. See `Study` for what every result holds."""

    @property
    def table(self) -> pd.DataFrame:
        """Each effect's mean estimate, and the share of cohorts whose 95% interval is above or below 0."""
        rows, keys = self.rows, ["effect", "group", "method"]
        by = [rows[key] for key in keys]
        shares = [share(rows["estimate_low"] > 0, by, "above"), share(rows["estimate_high"] < 0, by, "below")]
        return pd.concat([*shares, estimates(rows, keys)], axis=1)

    def _sections(self) -> list[str | pd.DataFrame]:
        first = self.replicates.iloc[0]
        return [self._heading(f"{first['fitted']} fitted to {first['generating']}"), self.table]


def mimicry(
    generating: str | Learner,
    fitted: str | Learner,
    cohort: Cohort | None = None,
    *,
    effects: str | Sequence[str] | None = None,
    quantity: str = "median",
    grid: bool = True,
    replicates: int = 50,
    **options: Any,
) -> Mimicry:
    """Ask whether an effect in one learner's parameters could be an artefact of another learner.

    Parameters
    ----------
    generating, fitted : str or Learner
        The learner that plays, and the one that is fitted to its choices.
    cohort : Cohort, optional
        The design, and the population of `generating`.
    effects : str or sequence of str, optional
        Parameters of `fitted`, or differences such as ``"alpha_gain - alpha_loss"``. Each is compared
        between every pair of groups and, if it can take either sign, with 0 in each group. By default every
        parameter, and the difference of the two learning rates.
    quantity : {"median", "mean", "link"}
        As in `Fit.contrast`.
    grid : bool
        Without visits, also run the papers' grid search (or `hierq.fit_mle`, where no grid serves) and t-tests.
    replicates : int
        How many cohorts.
    **options
        Those of `Runner`.

    Returns
    -------
    Mimicry

    Examples
    --------
    >>> mimicry("q+trace", "r0_split", Cohort(36, means={"trace_weight": 0.5}))  # doctest: +SKIP
    """
    cohort = Cohort.given(cohort)
    player, model = (Portable.of(learner, cohort.n_options) for learner in (generating, fitted))
    cohort.require_parameters([player.learner])
    require_two_each(cohort.sizes)
    require_known(quantity, ["median", "mean", "link"], "quantity")
    truth = cohort.truth(model.learner)
    parameters, tests = truth.learner.parameters, []
    known = list(cohort.sizes) if set(cohort.sizes) == set(truth.design.groups) else truth.design.groups
    grid = grid and len(truth.design.frame) == sum(cohort.sizes.values())
    rates = ["alpha_gain - alpha_loss"] if {"alpha_gain", "alpha_loss"} <= set(parameters) else []
    for effect in dict.fromkeys([*parameters, *rates] if effects is None else as_list(effects)):
        terms = [name.strip() for name in effect.split("-", 1)]
        for name in terms:
            require_known(name, parameters, f"free parameter of {model.learner.name!r}:")
        signed = len(terms) == 2 or parameters[terms[0]].lower < 0 < parameters[terms[0]].upper
        compared = [*((group,) for group in known if signed), *itertools.combinations(known, 2)]
        if effects is not None and not compared:
            raise InputError(f"{effect} has one sign, so it needs a second group or a difference: 'a - b'.")
        tests += [[effect, list(groups)] for groups in compared]
    if not tests:
        raise InputError("Nothing to test. Give the cohort two groups, or name effects such as 'a - b'.")
    labels = {"generating": player.learner.name, "fitted": model.learner.name}
    case = Case(
        _work,
        cohort,
        player,
        {model.learner.name: model},
        grid,
        {"effects": tests, "quantity": quantity},
        labels,
    )
    return Runner(**options).run(Mimicry, [case], replicates)


def _work(replicate: Replicate, case: Case) -> pd.DataFrame:
    trials, _ = case.cohort.play(case.generating.learner, replicate.rng)
    fit = replicate.fit(trials, case.learner, case.cohort)
    grid = maximum_likelihood(fit.problem)[0] if case.grid else None
    rows = []
    for effect, groups in case.settings["effects"]:
        row = fit.contrast(effect, *groups, quantity=case.settings["quantity"]).iloc[0]
        facts = {"effect": effect, "group": " vs ".join(groups)}
        found = {"estimate": row["mean"], "estimate_low": row["hdi_low"], "estimate_high": row["hdi_high"]}
        rows.append(facts | {"method": HIERARCHICAL} | found)
        if grid is not None:
            rows.append(facts | t_test(fit, grid, effect, groups))
    return pd.DataFrame(rows)
