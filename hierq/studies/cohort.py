"""Who plays which task in a simulated study."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known, require_result, whole_number
from hierq.learners import Learner, get_learner
from hierq.likelihood.fields import Options
from hierq.likelihood.lanes import codes
from hierq.likelihood.simulation import Game, task_columns
from hierq.results.fit import Fit
from hierq.results.sharing import shareable
from hierq.tasks.feedback import Rates
from hierq.tasks.schedule import ORDERS, make_task, subject_labels
from hierq.trials import as_trials, levels, limits, presentation_order
from hierq.trials.declared import declare, declared
from hierq.trials.headers import find_column

# The means are those that Myers et al. (2013) report; one rate stands midway between their two.
TYPICAL_MEANS = {"alpha": 0.25, "alpha_gain": 0.27, "alpha_loss": 0.23, "temperature": 0.34}
RATE_SD, OTHER_SD = 0.8, 0.6


@dataclass(frozen=True, eq=False)
class Cohort:
    """A design to simulate, and the population that its subjects come from.

    Parameters
    ----------
    subjects : int, sequence of int or mapping of str to int, optional
        How many subjects, or how many in each group. By default 36, or those of `trials`.
    n_trials : int, optional
        Trials per subject. By default 160. With `trials`, only this many of each session are kept.
    order : str or mapping of str to str, optional
        The trial order of the papers' task, for all or by group. By default a group named after an order
        gets that order, and any other ``"intermixed"``.
    trials : DataFrame, optional
        Your own data, whose stimuli, order and misses replace the papers' task. To reach other numbers of
        `subjects`, each group's recorded subjects are used in turn.
    by : str, optional
        The column of `trials` that holds the groups.
    means : mapping, optional
        Each parameter's natural-scale population mean, for all or as a mapping by group. By default the
        rates and temperature of Myers et al. (2013), and the centre of the prior for other parameters.
    sds : mapping, optional
        Each link-scale sd between subjects, for all or by group. By default 0.8 for learning rates, else 0.6.
    rates : mapping, optional
        Outcome probabilities for `trials`, as in `hierq.simulate`.

    Examples
    --------
    >>> cohort = Cohort({"control": 3, "ptss": 4}, means={"r0": {"control": 0.5, "ptss": 0.2}})
    >>> trials, truth = cohort.simulate("r0", random_seed=1)
    >>> len(trials), len(truth)
    (1120, 7)
    """

    subjects: int | Sequence[int] | Mapping[str, int] | None = None
    n_trials: int | None = None
    order: str | Mapping[str, str] | None = None
    trials: pd.DataFrame | None = field(default=None, repr=False)
    by: str | None = None
    means: Mapping[str, Any] = field(default_factory=dict)
    sds: Mapping[str, Any] = field(default_factory=dict)
    rates: Rates = None

    def __post_init__(self) -> None:
        if self.trials is None and (self.by is not None or self.rates is not None):
            raise InputError("by and rates describe your own data. Give trials too, or groups in subjects.")
        if self.trials is not None:
            if self.order is not None:
                raise InputError("Your own trials keep their order. Leave order out.")
            object.__setattr__(self, "trials", as_trials(self.trials))
        if self.n_trials is not None:
            object.__setattr__(self, "n_trials", whole_number(self.n_trials, "n_trials", 1))
        for what, values in [("order", self.order), *self.means.items(), *self.sds.items()]:
            if isinstance(values, Mapping) and set(map(str, values)) != set(self.sizes):
                raise InputError(f"Give {what} once, or for exactly the groups {listing(self.sizes)}.")
        for what, given in (("mean", self.means), ("sd", self.sds)):
            for name, values in ((name, self._by_group(v).values()) for name, v in given.items()):
                if not all(isinstance(value, Real) and math.isfinite(value) for value in values):
                    raise InputError(f"The {what} of {name} must be a finite number, not {listing(values)}.")
        if negative := [name for name, sd in self.sds.items() if min(self._by_group(sd).values()) < 0]:
            raise InputError(f"The sd of {listing(negative)} is negative. Give 0 or more.")

    @classmethod
    def like(cls, fit: Fit, **changes: Any) -> "Cohort":
        """The design of a fit's data, with its estimated means and sds. `changes` are other arguments."""
        require_result(fit, Fit)
        design, summary = fit.problem.design, fit.summary().dropna(subset="mean")
        if len(design.frame.columns) > 1 or design.covariates or not fit.problem.pooled:
            raise InputError(
                "Cohort.like needs a partly pooled fit with at most one factor and no covariate."
            )
        if fit.problem.settings.window is not None:
            raise InputError("This fit has a window. Give Cohort the trials that you mean, and their means.")
        parameters = summary.groupby("parameter", sort=False)
        found = {
            "trials": fit.trials,
            "by": next(iter(design.factors), None),
            "means": {name: rows["mean"].droplevel(0).to_dict() for name, rows in parameters},
            "sds": {
                name: {g: float(fit.marginals.sd(name, design.locate(g)).mean()) for g in design.groups}
                for name in map(str, parameters.groups)
            },
        }
        return cls(**found | changes)

    @classmethod
    def given(cls, cohort: "Cohort | None", *default: Any) -> "Cohort":
        """A study's `cohort` argument or, if that is None, the cohort of the `default` arguments."""
        if not isinstance(cohort, Cohort | None):
            raise InputError(
                f"Give a Cohort, like Cohort(36) or Cohort(trials=trials), not this {type(cohort).__name__}."
            )
        return cohort or cls(*default)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of subjects in each group."""
        own = {group: len(members) for group, members in self._recorded.items()}
        given: Any = (own or 36) if self.subjects is None else self.subjects
        if not isinstance(given, Mapping):
            counts = list(given) if np.ndim(given) else [given] * max(1, len(own))
            names = list(own) or (["all"] if len(counts) == 1 else [f"g{i + 1}" for i in range(len(counts))])
            if len(counts) != len(names):
                raise InputError(f"Give a number of subjects for each of the groups {listing(names)}.")
            given = dict(zip(names, counts, strict=True))
        if not given:
            raise InputError("A cohort needs at least one group. Give a number in subjects.")
        for group in given if own else ():
            require_known(str(group), own, "group")
        sizes = {str(group): whole_number(n, "The number of subjects", 1) for group, n in given.items()}
        limits.require_at_most(sum(sizes.values()), limits.MAX_ROWS, "subjects", "the cohort")
        return sizes

    @cached_property
    def n_options(self) -> int:
        """The most options that a trial has."""
        return 2 if self.trials is None else Options(self.trials).codes.shape[1]

    def shareable(self, learners: Iterable[Learner]) -> "Cohort":
        """The cohort without the columns that these learners' play never reads, to be sent to workers."""
        if self.trials is None:
            return self
        keep = [] if self.by is None else [find_column(self.by, self.trials.columns, "by")]
        keep += [rate for rate in (self.rates or {}).values() if isinstance(rate, str)]
        for lanes in (Game.of(learner, self.trials, rates=self.rates).lanes for learner in learners):
            keep += [*lanes.columns, *task_columns(lanes)]
        return replace(self, trials=shareable(self.trials, keep))

    def require_parameters(self, learners: Iterable[Learner]) -> None:
        """Refuse a mean or an sd that none of the learners would use."""
        known = dict.fromkeys(name for learner in learners for name in learner.parameters)
        for name in (*self.means, *self.sds):
            require_known(name, known, "free parameter in the cohort's means or sds:")

    def population(self, learner: Learner) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The natural-scale means and the link-scale sds, as group x parameter, with defaults filled in."""
        means, sds = {}, {}
        for name, p in learner.parameters.items():
            sds[name] = self._by_group(self.sds.get(name, RATE_SD if name.startswith("alpha") else OTHER_SD))
            typical = TYPICAL_MEANS.get(name, math.nan)
            if not p.lower < typical < p.upper:
                typical = p.natural_mean(p.prior("mean").location, np.mean(list(sds[name].values())))
            means[name] = self._by_group(self.means.get(name, typical))
        groups = list(self.sizes)
        return pd.DataFrame(means, groups, dtype=float), pd.DataFrame(sds, groups, dtype=float)

    def game(self, learner: Learner, rng: np.random.Generator) -> Game:
        """The task of one cohort. Its table names each subject's ``group``."""
        if self.trials is not None:
            # The task is worked out from the recorded trials: copies of people would be false evidence of it.
            task, recorded = self._own_task, Game.of(learner, self.trials, rates=self.rates)
            return recorded.resampled(task.reset_index(drop=True), task.index.to_numpy())
        groups = np.repeat(list(self.sizes), list(self.sizes.values())).tolist()
        group_of = pd.Series(groups, subject_labels(len(groups)))
        orders = {g: o or (g if g in ORDERS else ORDERS[0]) for g, o in self._by_group(self.order).items()}
        order = group_of.map(orders).to_dict()
        task = make_task(list(order), order, n_trials=self.n_trials or 160, random_seed=rng)
        return Game.of(learner, task.assign(group=task["subject"].map(group_of)))

    def simulate(self, learner: str | Learner, random_seed: Any = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Draw subjects from the population, and let them play.

        Parameters
        ----------
        learner : str or Learner
            See `hierq.learner`.
        random_seed : int or numpy.random.Generator, optional
            The same seed gives the same cohort.

        Returns
        -------
        trials : DataFrame
            The simulated trials, with a ``group`` column.
        truth : DataFrame
            Each subject's group and parameters.
        """
        model = get_learner(learner)
        self.require_parameters([model])
        return self.play(model, np.random.default_rng(random_seed))

    def play(self, learner: Learner, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Do as `simulate`, passing over means and sds that belong to other learners."""
        game, (means, sds) = self.game(learner, rng), self.population(learner)
        truth = game.lanes.unit_values("group").to_frame()
        for name, parameter in learner.parameters.items():
            centres = means[name].combine(sds[name], parameter.centre_for_mean)
            truth[name] = parameter.natural(rng.normal(centres[truth["group"]], sds[name][truth["group"]]))
        return self.played(game, truth[list(learner.parameters)].to_numpy(), rng), truth

    def played(self, game: Game, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """The trials of subjects with these natural-scale `values` (subject, parameter)."""
        trials = game.trials(values, rng)
        if self.trials is not None:
            # The largest outcome may not come up in this run.
            trials = declare(trials, outcome_scale=game.lanes.scale)
        return trials

    def describe(self) -> dict[str, Any]:
        """The cohort as plain data, in which a hash stands for the trials."""
        described = {f.name: getattr(self, f.name) for f in fields(self)}
        if self.trials is not None:
            rows = pd.util.hash_pandas_object(self._own_task, index=False).to_numpy()
            described["trials"] = [
                hashlib.sha256(rows.tobytes()).hexdigest(),
                declared(self.trials).outcome_scale,
            ]
        return described | {
            "subjects": list(self.sizes.items()),
            "order": self._by_group(self.order),
            "means": {n: {g: float(m) for g, m in self._by_group(v).items()} for n, v in self.means.items()},
            "sds": {n: {g: float(sd) for g, sd in self._by_group(v).items()} for n, v in self.sds.items()},
            "rates": self.rates and repr(self.rates),
        }

    def _by_group(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Mapping):
            return {str(group): item for group, item in value.items()}
        return dict.fromkeys(self.sizes, value)

    @cached_property
    def _recorded(self) -> dict[str, list[np.ndarray]]:
        """For each group of `trials`, each subject's row positions in presentation order."""
        if (table := self.trials) is None:
            return {}
        if within := declared(table).within:
            raise InputError(
                f"Studies give each subject one set of parameters, so {listing(within)} cannot be a "
                "within-subject factor. Read it as the session, or keep one level."
            )
        group = (
            pd.Series("all", table.index)
            if self.by is None
            else table[find_column(self.by, table.columns, "by")]
        )
        order = presentation_order(table)
        found: dict[str, list[np.ndarray]] = {str(level): [] for level in levels(group)}
        for rows in np.split(order, np.flatnonzero(np.diff(codes(table, ["subject"])[order])) + 1):
            if (own := group.iloc[rows]).isna().any() or own.nunique() > 1:
                who = str(table["subject"].iloc[rows[0]])
                raise InputError(
                    f"{self.by!r} is missing or changes for subject {who!r}. Give each one group."
                )
            found[str(own.iloc[0])].append(rows)
        return found

    @cached_property
    def _own_task(self) -> pd.DataFrame:
        """The cohort's trials, indexed by their positions in `trials`."""
        assert self.trials is not None
        chosen = [
            (group, self._recorded[group][i % len(self._recorded[group])])
            for group, size in self.sizes.items()
            for i in range(size)
        ]
        lengths = [len(rows) for _, rows in chosen]
        limits.require_at_most(sum(lengths), limits.MAX_ROWS, "rows", "the cohort")
        positions = np.concatenate([rows for _, rows in chosen])
        task = self.trials.iloc[positions].reset_index(drop=True)
        task["group"] = np.repeat([group for group, _ in chosen], lengths)
        if self.subjects is not None:
            task["subject"] = np.repeat(subject_labels(len(chosen)), lengths)
        if self.n_trials is None:
            return task.set_axis(positions)
        number = task.groupby(codes(task, [c for c in ("subject", "session") if c in task])).cumcount()
        if self.n_trials > number.max() + 1:
            raise InputError(
                f"Your longest session has {number.max() + 1} trials. Ask for at most that many."
            )
        return task.set_axis(positions)[number.to_numpy() < self.n_trials]
