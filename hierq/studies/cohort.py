"""Who plays which task in a simulated study, and the model that will be fitted to them."""

import hashlib
import itertools
import json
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
from hierq.likelihood.lanes import codes, encode
from hierq.likelihood.simulation import Game, task_columns
from hierq.models.formula import Formula
from hierq.models.plan import Plan
from hierq.models.problem import Settings
from hierq.results.fit import Fit
from hierq.results.sharing import shareable
from hierq.studies import values
from hierq.studies.population import Population
from hierq.tasks.feedback import Rates
from hierq.tasks.schedule import ORDERS, make_task, subject_labels
from hierq.trials import as_trials, limits, presentation_order
from hierq.trials.declared import declare, declared
from hierq.trials.headers import OPTIONAL, REQUIRED, column_names, find_column

_FITTING = ("pooling", "group_sd", "correlated", "window", "carry_over")


@dataclass(frozen=True, eq=False)
class Cohort:
    """A design to simulate, the model that will be fitted to it, and the population of its subjects.

    Parameters
    ----------
    subjects : int, sequence of int or mapping of str to int, optional
        How many subjects, or how many in each group. By default 36, or those of `trials`.
    n_trials : int, optional
        Trials per visit. By default 160. With `trials`, only this many of each session are kept.
    order : str or mapping of str to str, optional
        The trial order of the papers' task, for all or by group. By default a group named after an order
        gets that order, and any other ``"intermixed"``.
    trials : DataFrame, optional
        Your own data, whose stimuli, order and misses replace the papers' task. To reach other numbers of
        `subjects`, each group's recorded subjects are used in turn, with their visits and covariates.
    by : str or sequence of str, optional
        The columns of `trials` that hold the groups.
    means : mapping, optional
        Each parameter's natural-scale population mean, with covariates at their means. Give one number, or a
        mapping by group or by one factor's levels. By default the rates and temperature of Myers et al. (2013),
        and the centre of the prior for other parameters.
    sds : mapping, optional
        Each link-scale sd between subjects, given like `means`. By default 0.8 for learning rates, else 0.6.
    rates : mapping, optional
        Outcome probabilities for `trials`, as in `hierq.simulate`.
    within : mapping, str or sequence of str, optional
        Visits to add, each a fresh run of the task: ``{"drug": ["off", "on"]}``, or by group
        ``{"drug": {"patient": ["off", "on"], "control": ["off"]}}``. Or columns of `trials`, as in `hierq.fit`.
    covariates : mapping, optional
        Normal scores to draw for each subject, as ``{"score": (mean, sd)}``, or with such a pair for each group.
    formula : str or mapping of str to str, optional
        As in `hierq.fit`. It may use ``group``, `within`, `covariates` and the columns of `trials`.
    slopes : mapping, optional
        Link-scale change per unit of a covariate, as ``{"alpha": {"score": 0.02}}``, with each slope given like
        `means`. By default 0.
    within_sds : mapping, optional
        Each link-scale sd between a subject's visits. By default half of `sds`: a reliability of 0.8.
    correlations : mapping, optional
        Between subjects' link-scale values, as ``{("alpha", "temperature"): 0.4}``. By default 0.
    fitting : mapping, optional
        `hierq.fit`'s ``pooling``, ``group_sd``, ``correlated``, ``window`` and ``carry_over``.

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
    by: str | Sequence[str] | None = None
    means: Mapping[str, Any] = field(default_factory=dict)
    sds: Mapping[str, Any] = field(default_factory=dict)
    rates: Rates = None
    within: Mapping[str, Any] | str | Sequence[str] = ()
    covariates: Mapping[str, Any] = field(default_factory=dict)
    formula: str | Mapping[str, str] | None = None
    slopes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    within_sds: Mapping[str, Any] = field(default_factory=dict)
    correlations: Mapping[tuple[str, str], float] = field(default_factory=dict)
    fitting: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("means", "sds", "covariates", "slopes", "within_sds", "correlations", "fitting"):
            if not isinstance(getattr(self, name), Mapping):
                raise InputError(f"{name} takes a mapping, not {getattr(self, name)!r}. See help(Cohort).")
        recorded = [] if isinstance(self.within, Mapping) else column_names(self.within, "within")
        if self.trials is None and (self.by is not None or self.rates is not None):
            raise InputError("by and rates describe your own data. Give trials too, or groups in subjects.")
        if self.trials is None and recorded:
            raise InputError(f"Give the levels of each visit too: within={{{recorded[0]!r}: ['off', 'on']}}.")
        if self.trials is not None:
            if self.order is not None:
                raise InputError("Your own trials keep their order. Leave order out.")
            object.__setattr__(self, "trials", as_trials(self.trials, within=recorded))
        if self.n_trials is not None:
            object.__setattr__(self, "n_trials", whole_number(self.n_trials, "n_trials", 1))
        for name in self.fitting:
            require_known(name, _FITTING, "argument in fitting:")
        self._by_group(self.order, "order")
        self._check_added_columns()
        values.check(self)

    @classmethod
    def like(cls, fit: Fit, **changes: Any) -> Cohort:
        """The design and the model of a fit, with its estimated population.

        Parameters
        ----------
        fit : Fit
            Any fit but one with ``pooling="none"``, which has no population. Give studies ``fit.learner``.
        **changes
            Other arguments of `Cohort`, which replace what the fit supplies. In ``means``, ``sds`` and the like,
            only the parameters that are named change, and an empty mapping clears them all.

        Returns
        -------
        Cohort
        """
        require_result(fit, Fit)
        settings, trials = fit.problem.settings, fit.trials
        fitting = {name: getattr(settings, name) for name in _FITTING}
        if settings.window is not None and settings.carry_over is False:
            # Nothing outside such a window bears on it.
            trials, fitting["window"] = trials.iloc[np.sort(fit.lanes.rows)], None
        design = {
            "trials": trials,
            "by": settings.by or None,
            "formula": settings.formula,
            "fitting": fitting,
        }
        found = values.estimated(fit).arguments()
        merged = {name: found[name] | dict(new) for name, new in changes.items() if name in found and new}
        return cls(**design | {"within": settings.within} | found | changes | merged)

    @classmethod
    def given(cls, cohort: Cohort | None, *default: Any) -> Cohort:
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

    def settings(self, learner: Learner) -> Settings:
        """The model that studies fit, without the formulas of parameters that this learner lacks."""
        by = self._by if self.trials is not None else ["group"] * (list(self.sizes) != ["all"])
        formula = self.formula
        if isinstance(formula, Mapping):
            formula = {name: f for name, f in formula.items() if name in (*learner.parameters, "all")}
        fitting = {"correlated": bool(self.correlations) and len(learner.parameters) > 1, **self.fitting}
        return Settings(by=by, formula=formula, within=list(self._visits), **fitting)

    def shareable(self, learners: Iterable[Learner]) -> Cohort:
        """The cohort without the columns that these learners' play never reads, to be sent to workers."""
        if self.trials is None:
            return self
        keep = [*self.columns, *(rate for rate in (self.rates or {}).values() if isinstance(rate, str))]
        for lanes in (Game.of(learner, self.trials, rates=self.rates).lanes for learner in learners):
            keep += [*lanes.columns, *task_columns(lanes)]
        return replace(self, trials=shareable(self.trials, keep))

    @property
    def columns(self) -> list[str]:
        """The columns that `by` and `formula` name."""
        return list(dict.fromkeys([*self._by, *(c for formula in self._formulas for c in formula.columns)]))

    def require_parameters(self, learners: Iterable[Learner]) -> None:
        """Refuse a value or a formula that none of the learners would use."""
        known = dict.fromkeys(name for learner in learners for name in self.truth(learner).names)
        named = [*self.means, *self.sds, *self.within_sds, *self.slopes, *itertools.chain(*self.correlations)]
        for name in named:
            require_known(name, known, "free parameter in the cohort's population:")
        for name in self.formula if isinstance(self.formula, Mapping) else ():
            require_known(name, [*known, "all"], "parameter in formula")

    def truth(self, learner: Learner) -> Population:
        """The population, with defaults filled in, on one draw of the design."""
        plain, table = get_learner("q"), self._task(np.random.default_rng(0))
        if self.trials is None:
            table = Game.of(plain, table, list(self._visits)).lanes.table
        plan = self._plan(table, learner)
        return values.stated(self, plan, plan.design(encode(plan.table, plain, within=plan.within)))

    def population(self, learner: Learner) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The natural-scale means and the link-scale sds, as group x parameter, with defaults filled in."""
        truth = self.truth(learner)
        order = list(self.sizes) if set(self.sizes) == set(truth.sds.index) else truth.sds.index
        return truth.means().loc[order], truth.sds.loc[order]

    def stage(self, learner: Learner, rng: np.random.Generator) -> tuple[Game, Population]:
        """One draw of the design: its task, and the population that plays it."""
        task = self._task(rng)
        if self.trials is None:
            game = Game.of(learner, task, list(self._visits))
        else:
            # The task is worked out from the recorded trials: copies of people would be false evidence of it.
            recorded = Game.of(learner, self.trials, rates=self.rates)
            game = recorded.resampled(task.reset_index(drop=True), task.index.to_numpy())
        plan = self._plan(game.lanes.table, learner)
        lanes = encode(
            plan.table, plan.learner, within=plan.within, carry_over=self.fitting.get("carry_over")
        )
        at = game.at[np.argsort(game.lanes.rows)][lanes.rows]
        game = replace(game, learner=plan.learner, lanes=lanes, at=at)
        return game, values.stated(self, plan, plan.design(lanes))

    def game(self, learner: Learner, rng: np.random.Generator) -> Game:
        """The task of one cohort. Its table names each subject's ``group``."""
        return self.stage(learner, rng)[0]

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
            Each subject's (or visit's) group, covariates and parameters.
        """
        model = get_learner(learner)
        self.require_parameters([model])
        return self.play(model, np.random.default_rng(random_seed))

    def play(self, learner: Learner, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Do as `simulate`, passing over values that belong to other learners."""
        game, population = self.stage(learner, rng)
        drawn, lanes = population.draw(game.lanes, rng), game.lanes
        about = population.design.frame.set_axis(lanes.units).assign(group=lanes.unit_values("group"))
        about = about.drop(columns=[*lanes.within, *drawn], errors="ignore")
        return self.played(game, drawn.to_numpy(), rng), about.join(drawn)

    def played(self, game: Game, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """The trials of subjects with these natural-scale `values` (subject, parameter)."""
        trials = game.trials(values, rng)
        # A formula's columns stay as recorded, even one such as rt that the learner does not produce.
        trials = trials.assign(**{c: game.lanes.table[c] for c in self.columns if c not in trials})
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
        described |= {"subjects": list(self.sizes.items()), "correlations": list(self.correlations.items())}
        described["rates"] = self.rates and repr(self.rates)
        return json.loads(json.dumps(described, default=lambda value: np.asarray(value).tolist()))

    def scores(self, name: str) -> pd.DataFrame:
        """The ``mean`` and ``sd`` of one of `covariates` in each group."""
        pairs = self._by_group(self.covariates[name], name)
        for pair in pairs.values():
            numbers = np.shape(pair) == (2,) and all(isinstance(v, Real) and math.isfinite(v) for v in pair)
            if not numbers or pair[1] <= 0:
                raise InputError(
                    f"Give the covariate {name!r} a mean and a positive sd, like (20, 8), not {pair!r}."
                )
        return pd.DataFrame.from_dict(pairs, orient="index", columns=["mean", "sd"])

    def _by_group(self, value: Any, what: str) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            return dict.fromkeys(self.sizes, value)
        if set(map(str, value)) != set(self.sizes):
            raise InputError(f"Give {what} once, or for exactly the groups {listing(self.sizes)}.")
        return {str(group): item for group, item in value.items()}

    def _check_added_columns(self) -> None:
        taken = {*REQUIRED, *OPTIONAL, "group", *(() if self.trials is None else self.trials)}
        if self.trials is None:
            taken -= {"session"}
        for name in (*self._visits, *self.covariates):
            if name in taken:
                raise InputError(f"The trials have a column {name!r} already. Give the new one another name.")
            taken.add(name)
        for name in self.covariates:
            self.scores(name)
            if name not in self.columns:
                raise InputError(f"The fits would ignore {name!r}. Put it in the formula: formula={name!r}.")

    def _plan(self, table: pd.DataFrame, learner: Learner) -> Plan:
        settings = self.settings(learner)
        return Plan.read(table, learner, settings.by, settings.formula, saved=True)

    @cached_property
    def _by(self) -> list[str]:
        if self.trials is None:
            return []
        return [find_column(name, self.trials.columns, "by") for name in column_names(self.by, "by")]

    @cached_property
    def _formulas(self) -> list[Formula]:
        given: Any = self.formula.values() if isinstance(self.formula, Mapping) else [self.formula]
        return [Formula.parse(**f) if isinstance(f, Mapping) else Formula.parse(f) for f in given if f]

    @cached_property
    def _visits(self) -> dict[str, dict[str, list[Any]]]:
        """For each factor that `within` adds, each group's levels."""
        found = {}
        for name, given in self.within.items() if isinstance(self.within, Mapping) else ():
            own = found[name] = {g: np.ravel(v).tolist() for g, v in self._by_group(given, name).items()}
            if max(map(len, own.values())) < 2 or any(len(set(v)) < max(1, len(v)) for v in own.values()):
                raise InputError(
                    f"Give {name!r} two or more different levels, like ['off', 'on'], not {given!r}."
                )
        return found

    def _task(self, rng: np.random.Generator) -> pd.DataFrame:
        """A schedule, or recorded trials indexed by their positions in `trials`, with visits and scores."""
        groups = pd.Series(np.repeat(list(self.sizes), list(self.sizes.values())).tolist())
        if self.trials is None:
            groups = groups.set_axis(subject_labels(len(groups)))
            orders = self._by_group(self.order, "order")
            order = groups.map(
                {g: o or (g if g in ORDERS else ORDERS[0]) for g, o in orders.items()}
            ).to_dict()
        else:
            groups = groups.set_axis(self._own_task["subject"].unique())
        visits = {g: list(itertools.product(*(by[g] for by in self._visits.values()))) for g in self.sizes}
        parts = []
        for number, visit in enumerate(dict.fromkeys(itertools.chain(*visits.values()))):
            if self.trials is None:
                task = make_task(list(order), order, n_trials=self.n_trials or 160, random_seed=rng)
                task = task.assign(group=task["subject"].map(groups))
            else:
                task = self._own_task
            if visit:
                own = codes(task, ["session"] if "session" in task else [])
                task = task.assign(session=number * (own.max() + 1) + own + 1)
                task = task.assign(**dict(zip(self._visits, visit, strict=True)))
                task = task[
                    task["subject"].isin(groups.index[[visit in visits[g] for g in groups]]).to_numpy()
                ]
            parts.append(task)
        task = pd.concat(parts, ignore_index=self.trials is None)
        limits.require_at_most(len(task), limits.MAX_ROWS, "rows", "the cohort")
        for name in self.covariates:
            drawn = rng.normal(*self.scores(name).loc[groups].to_numpy(float).T)
            task[name] = drawn[groups.index.get_indexer(task["subject"])]
        if self.trials is not None and self._visits:
            task = declare(task, within=[*declared(task).within, *self._visits])
        return task

    @cached_property
    def _recorded(self) -> dict[str, list[np.ndarray]]:
        """For each group of `trials`, each subject's row positions in presentation order."""
        if (table := self.trials) is None:
            return {}
        subject, columns = codes(table, ["subject"]), []
        stated = {c: is_factor for formula in self._formulas for c, is_factor in formula.stated.items()}
        for name in (c for c in self.columns if c in table and c not in declared(table).within):
            own = table[name]
            unsteady = (own.isna() | (own.groupby(subject).transform("nunique") > 1)).to_numpy()
            if name in self._by and unsteady.any():
                who = str(table["subject"][unsteady].iloc[0])
                raise InputError(
                    f"{name!r} is missing or changes for subject {who!r}. Give each one group, or name it in within."
                )
            is_factor = stated.get(name, own.dtype.kind not in "iuf" or own.nunique() <= 2)
            if not unsteady.any() and (is_factor or name in self._by):
                columns.append(name)
        order, group = presentation_order(table), codes(table, columns)
        everyone = np.split(order, np.flatnonzero(np.diff(subject[order])) + 1)
        found: dict[str, list[np.ndarray]] = {}
        for rows in sorted(everyone, key=lambda rows: group[rows[0]]):
            name = ", ".join(str(table[column].iloc[rows[0]]) for column in columns)
            found.setdefault(name or "all", []).append(rows)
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
        if "group" not in (*self.columns, *declared(task).within, *declared(task).restart):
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
