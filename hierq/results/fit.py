"""A hierarchical fit and the questions that it answers."""

import itertools
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hierq.display import Result
from hierq.errors import ConvergenceWarning, InputError, listing, require_known
from hierq.learners import Learner
from hierq.likelihood.lanes import Lanes
from hierq.models.problem import Problem
from hierq.results import storage, tables
from hierq.results.effects import Effect
from hierq.results.marginals import Marginals, describe, difference, effect_size
from hierq.sampling.diagnostics import Diagnostics, diagnose
from hierq.sampling.options import Options


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """The result of `fit`.

    Attributes
    ----------
    idata : xarray.DataTree
        The draws, for ArviZ. Each parameter ``p`` appears as ``p`` (subjects), ``p_group`` (each group's
        median), ``p_group_mean`` (its mean) and ``p_sd`` (on the link scale).
    options : Options
        The sampling arguments, with the seed that was used.
    """

    problem: Problem
    options: Options
    idata: xr.DataTree
    cache: dict[Any, Any] = field(default_factory=dict)
    evidence_kinds = ("loo",)
    # What hierq's own modules use. It may change, so completion and the API reference leave it out.
    _INTERNAL = frozenset(
        {"problem", "cache", "evidence_kinds", "lanes", "fingerprint", "marginals", "values"}
        | {"pairs", "contrasted", "warn_unless_converged"}
    )

    def __dir__(self) -> list[str]:
        return [name for name in object.__dir__(self) if name not in self._INTERNAL]

    @property
    def learner(self) -> Learner:
        """The learner, with the priors that were used."""
        return self.problem.learner

    @property
    def lanes(self) -> Lanes:
        """The trials as the likelihood saw them."""
        return self.problem.lanes

    @property
    def trials(self) -> pd.DataFrame:
        """A copy of the validated trials, in the order and with the index that they were given in."""
        return self.lanes.table.copy()

    @property
    def fingerprint(self) -> str:
        """Equal for fits of the same choices."""
        return self.lanes.fingerprint

    @property
    def priors(self) -> pd.DataFrame:
        """Each parameter's bounds and link, and the priors that this model uses."""
        used = {"sd": self.problem.pooled, "within_sd": self.problem.repeated}
        used["effect"] = bool(self.problem.design.formulas)
        return self.learner.priors.drop(columns=[role for role in used if not used[role]])

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample sizes and divergences, and ``converged``."""
        if "diagnostics" not in self.cache:
            self.cache["diagnostics"] = diagnose(self.idata, list(self.learner.parameters))
        return self.cache["diagnostics"]

    @cached_property
    def model(self) -> Any:
        """The `pymc.Model`, with the choices observed under a `pytensor.scan` likelihood."""
        from hierq.models.model import build_model

        return build_model(self.problem)

    @cached_property
    def marginals(self) -> Marginals:
        """Group-level draws at any setting of the design."""
        return Marginals(self.problem, self.idata)

    @cached_property
    def _informed_groups(self) -> dict[str, np.ndarray]:
        flags = self.informed.groupby(self.problem.design.group_of_unit).any()
        return {name: flags[name].to_numpy() for name in self.learner.parameters}

    @property
    def informed(self) -> pd.DataFrame:
        """Whether each subject's trials bear on each parameter at all."""
        flags = self.idata["constant_data"]["informed"].values.astype(bool)
        return pd.DataFrame(flags, self.lanes.units, list(self.learner.parameters))

    def values(self, draws: int | None = None) -> np.ndarray:
        """Subject-level draws as (draw, subject, parameter), evenly thinned to at most `draws`."""
        posterior = self.idata["posterior"]
        total = posterior.sizes["chain"] * posterior.sizes["draw"]
        keep = np.linspace(0, total - 1, min(draws or total, total)).astype(int)
        return np.stack(
            [posterior[p].values.reshape(total, -1)[keep] for p in self.learner.parameters],
            axis=-1,
            dtype=float,
        )

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each group's median and mean of each parameter, and ``between_sd``, its link-scale sd between subjects.

        Parameters
        ----------
        prob : float
            The mass of the highest-density intervals, whose ends are the ``_low`` and ``_high`` columns.

        Returns
        -------
        DataFrame
            Posterior means, indexed by parameter and group. What no trial informs is NaN, with a note.
        """
        return self._flagged(tables.groups(self.marginals, self.diagnostics, self.informed, prob))

    def subjects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each subject's posterior means and intervals. They are shrunken: use `contrast` to test groups.

        Parameters
        ----------
        prob : float
            The mass of the highest-density intervals.

        Returns
        -------
        DataFrame
            Indexed by subject (and within-subject level).
        """
        return self._flagged(tables.subjects(self.problem, self.idata, self.diagnostics, self.informed, prob))

    def contrast(
        self,
        parameter: str | None = None,
        a: Any = None,
        b: Any = None,
        *,
        factor: str | None = None,
        quantity: str = "median",
        rope: float | tuple[float, float] | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """Differences between groups, or between two parameters, from the group-level draws.

        Parameters
        ----------
        parameter : str, optional
            A parameter, or a difference such as ``"r0_reward - r0_punish"``. By default each parameter.
        a, b : str or mapping, optional
            The contrast is a - b. Each is a group, one factor's level (other factors are averaged over), or
            a mapping such as ``{"group": "ptss", "age": 40}``. With `a` alone, its value against 0. With
            neither, every pair of groups, and for a difference of parameters each group's own value too.
        factor : str, optional
            Without `a` and `b`, pair the levels of this factor, which may be a trial-level one, rather than
            the groups.
        quantity : {"median", "mean", "link"}
            Which summary of each population to compare.
        rope : float or (float, float), optional
            A region of practical equivalence; adds ``p_in_rope``.
        prob : float
            The mass of the highest-density interval.

        Returns
        -------
        DataFrame
            One row per contrast: ``mean``, ``sd``, ``hdi_low``, ``hdi_high``, ``p_direction`` and
            ``effect_size`` (the difference over the sd between subjects, with the sign of ``mean``).
        """
        rows, design = [], self.problem.design
        for expression in [parameter] if parameter else self.contrasted(factor):
            known: dict[str, tuple[Any, bool]] = {}
            for pair in self.pairs(expression, a, b, factor):
                for level in (level for level in pair if repr(level) not in known):
                    setting = design.locate(level)
                    side = self.marginals.side(expression, setting)
                    known[repr(level)] = side, self._informs(expression, setting)
                sides, informed = zip(*(known[repr(level)] for level in pair), strict=True)
                draws = difference(sides, quantity)
                row = describe(draws, prob, rope) | {"effect_size": effect_size(sides, quantity)}
                labels = dict(zip("ab", [*map(tables.label, pair), ""], strict=False))
                note = "" if all(informed) else tables.NOT_INFORMED
                note = tables.NOT_MODELLED if np.abs(draws).max() < 1e-12 else note
                rows.append({"parameter": expression, **labels, "quantity": quantity, **_noted(row, note)})
        return self._flagged(pd.DataFrame(rows))

    def contrasted(self, factor: str | None = None) -> list[str]:
        """The parameters that `contrast` takes by default: all, or those that a trial-level factor changes."""
        trial = self.problem.design.trial
        return [
            p for p in self.learner.parameters if factor not in trial.factors or factor in trial.columns(p)
        ]

    def pairs(
        self, expression: str, a: Any = None, b: Any = None, factor: str | None = None
    ) -> list[tuple[Any, ...]]:
        """The levels that `contrast` compares for these arguments."""
        two_parameters = len(self.marginals.terms(expression)) == 2
        if a is None and b is not None:
            raise InputError(f"The contrast is a - b, and a is missing. For {b!r} against 0, give it as a.")
        if a is not None:
            if b is not None:
                self.problem.design.require_comparable(a, b)
            return [tuple(level for level in (a, b) if level is not None)]
        found = self._levels(factor)
        if len(found) == 1 and not two_parameters:
            if len(by_trial := self.problem.design.trial.factors) == 1:
                return self.pairs(expression, factor=by_trial[0])
            remedy = f"Give factor=, one of {listing(by_trial)}" if by_trial else "Fit with by="
            raise InputError(f"This fit has one group. {remedy}, or contrast two parameters: 'a - b'.")
        return [(level,) for level in found if two_parameters] + list(itertools.combinations(found, 2))

    def marginal_means(
        self, parameter: str, factor: str | None = None, *, quantity: str = "median", prob: float = 0.95
    ) -> pd.DataFrame:
        """A parameter at each level of `factor`, averaging the other factors' levels with equal weights.

        Parameters
        ----------
        parameter, factor, quantity, prob
            As in `contrast`. Covariates are at their means.

        Returns
        -------
        DataFrame
            Indexed by level.
        """
        rows = {}
        for level in self._levels(factor):
            setting = self.problem.design.locate(level)
            row = describe(self.marginals.value(parameter, setting, quantity), prob)
            rows[tables.label(level)] = self._marked(row, parameter, setting)
        table = pd.DataFrame.from_dict(rows, orient="index").drop(columns="p_direction")
        return self._flagged(table.rename_axis(factor or "group"))

    def slope(
        self,
        parameter: str | None = None,
        covariate: str | None = None,
        *,
        at: Any = None,
        rope: Any = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """How a parameter's link-scale mean changes per unit of a covariate.

        Parameters
        ----------
        parameter : str, optional
            As in `contrast`. By default each parameter that has the covariate.
        covariate : str, optional
            A numeric column of the parameter's formula; by default each one. For a trial-level column ``x``,
            the slope is that of changes within a subject, and ``"mean(x)"`` is that between subjects' means.
        at : str or mapping, optional
            A group or level. By default the slope is averaged over the factors' levels.
        rope, prob
            As in `contrast`.

        Returns
        -------
        DataFrame
            One row per slope, like `contrast`'s. ``effect_size`` is per standard deviation of the covariate.
        """
        design = self.problem.design
        setting, rows = {} if at is None else design.locate(at), []
        for expression, column in self._slopes(parameter, covariate):
            if column in design.levels:
                ends = design.levels[column][::-1]
                sd = (design.frame if column in design.frame else self.lanes.table)[column].std()
            elif coding := design.trial.codings.get(column):
                sd = coding.scale / 2
                ends = [coding.centre + sd / 2, coding.centre - sd / 2]
            else:
                ends, sd = design.frame[column].agg(["max", "min"]).tolist(), design.frame[column].std()
            sides = [self.marginals.side(expression, setting | {column: end}) for end in ends]
            span = float(ends[0]) - float(ends[1])
            row = describe(difference(sides, "link") / span, prob, rope)
            row["effect_size"] = effect_size(sides, "link") / span * sd
            labels = {
                "parameter": expression,
                "covariate": column,
                "at": tables.label("" if at is None else at),
            }
            rows.append(labels | self._marked(row, expression, setting))
        return self._flagged(pd.DataFrame(rows))

    def interaction(
        self,
        parameter: str,
        effect: Any,
        across: Any,
        *,
        at: Any = None,
        quantity: str = "median",
        rope: Any = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """How one effect changes with another: a difference of differences or of slopes.

        Parameters
        ----------
        parameter : str
            As in `contrast`.
        effect, across : pair or str
            Each is two levels to subtract, such as ``("on", "off")``, or a covariate.
        at : str or mapping, optional
            A level of a third column. By default other factors are averaged over.
        quantity, rope, prob
            As in `contrast`. With a covariate, the result is on the link scale, per unit.

        Returns
        -------
        DataFrame
            One row, like `contrast`'s.
        """
        read = Effect.read(self.problem.design, [effect, across], at, quantity)
        draws = read.draws(self.marginals, parameter)
        informed = all(self._informs(parameter, corner) for _, corner in read.corners(self.problem.design))
        note = "" if informed else tables.NOT_INFORMED
        # Without the term, only the link's curve would make two differences differ.
        linked = replace(read, quantity="link").draws(self.marginals, parameter)
        note = tables.NOT_MODELLED if np.abs(linked).max() < 1e-12 else note
        labels = {"parameter": parameter, "effect": read.label, "quantity": read.quantity}
        return self._flagged(pd.DataFrame([labels | _noted(describe(draws, prob, rope), note)]))

    def _slopes(self, parameter: str | None, covariate: str | None) -> list[tuple[str, str]]:
        """The slopes that `slope` gives for these arguments."""
        design = self.problem.design
        used = [
            (expression, column)
            for expression in ([parameter] if parameter else self.learner.parameters)
            for name in self.marginals.terms(expression)
            for column in design.columns(name)
        ]
        if covariate in design.levels and any(column == covariate for _, column in used):
            labels = design.levels[covariate]
            if len(labels) > 2 or not all(isinstance(label, Real) for label in labels):
                raise InputError(
                    f"{covariate!r} is a factor in this fit. Use contrast(factor={covariate!r})."
                )
        numeric = [(e, column) for e, column in used if column == covariate or column not in design.levels]
        if not numeric:
            raise InputError(
                f"{repr(parameter) if parameter else 'This fit'} has no covariate. "
                f"Fit with formula={covariate or 'age'!r} to add one."
            )
        if covariate is not None:
            where = f"numeric column in the formula{f' of {parameter!r}' if parameter else ''}:"
            require_known(covariate, dict.fromkeys(column for _, column in numeric), where)
        return [pair for pair in dict.fromkeys(numeric) if covariate in (None, pair[1])]

    def reliability(self, prob: float = 0.95) -> pd.DataFrame:
        """Test-retest reliability: the share of each parameter's link-scale variance that is stable.

        Parameters
        ----------
        prob : float
            The mass of the highest-density interval.

        Returns
        -------
        DataFrame
            sd^2 / (sd^2 + within_sd^2), which is the correlation of true values between two visits.
        """
        if not self.problem.repeated:
            raise InputError("Reliability needs subjects with several visits. Fit with within='visit'.")
        return self._flagged(tables.reliability(self.idata, self.informed, prob))

    def correlations(self, prob: float = 0.95) -> pd.DataFrame:
        """Correlations between subjects' parameters, on the link scale.

        Parameters
        ----------
        prob : float
            The mass of the highest-density interval.

        Returns
        -------
        DataFrame
            Indexed by the two parameters.
        """
        if not self.problem.settings.correlated:
            raise InputError("This fit has independent subject effects. Fit with correlated=True.")
        return self._flagged(tables.correlations(self.idata, self.informed, prob))

    def save(self, path: str | os.PathLike[str], *, keep: str | Iterable[str] = ()) -> Path:
        """Write draws, trials, model description and seed to one NetCDF file, atomically. See `load`.

        Parameters
        ----------
        path : path
            The file.
        keep : str or list of str
            More columns to save. By default the file has only hierq's own columns, those that the fit uses,
            and ``onset``, ``duration`` and ``run``, so that names or birth dates are not shared with it.

        Returns
        -------
        pathlib.Path
        """
        storage.write(path, self.problem, self.options, self.idata, keep)
        return Path(path)

    def report(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Path:
        """Write one self-contained HTML report. `options` are those of `hierq.report.write_report`."""
        # The one import that points down the layers, so that the report is a method away.
        from hierq.report import write_report

        return write_report(self, path, **options)

    def warn_unless_converged(self) -> None:
        """Issue a `ConvergenceWarning`, at the user's own line, if the draws cannot be trusted."""
        if not self.diagnostics.converged:
            package = (str(Path(__file__).parents[1]),)
            warnings.warn(
                self.diagnostics.message, ConvergenceWarning, stacklevel=2, skip_file_prefixes=package
            )

    def _levels(self, factor: str | None) -> list[Any]:
        design = self.problem.design
        if factor is None:
            return design.groups
        require_known(factor, design.levels, "factor")
        return [{factor: level} for level in design.levels[factor]]

    def _informs(self, expression: str, setting: Mapping[str, Any]) -> bool:
        """Whether any trial of the groups at `setting` bears on each parameter of `expression`."""
        groups = self.problem.design.groups_at(setting)
        flags = map(self._informed_groups.__getitem__, self.marginals.terms(expression))
        return all(own[groups if groups.any() else ~groups].any() for own in flags)

    def _marked(
        self, row: Mapping[str, float], expression: str, setting: Mapping[str, Any]
    ) -> dict[str, Any]:
        return _noted(row, "" if self._informs(expression, setting) else tables.NOT_INFORMED)

    def _flagged(self, table: pd.DataFrame) -> pd.DataFrame:
        self.warn_unless_converged()
        return table.assign(converged=self.diagnostics.converged)

    def _sections(self) -> list[str | pd.DataFrame]:
        sizes, lanes = self.idata["posterior"].sizes, self.lanes
        held = "".join(f", {name} = {value:g}" for name, value in self.learner.fixed.items())
        held += "".join(f", {name} = {other}" for name, other in self.learner.tied.items())
        heading = (
            f"{self.learner.name}{held}: {len(lanes.subjects)} subjects, {len(lanes.observed)} choices, "
            f"outcome scale {lanes.scale:g}; {sizes['chain']} chains x {sizes['draw']} draws, "
            f"seed {self.options.random_seed}\n{self.diagnostics.message}"
        )
        if self.problem.settings.pooling == "none":
            return [heading]
        table = tables.groups(self.marginals, self.diagnostics, self.informed, 0.95)
        shown = [
            "median",
            "median_low",
            "median_high",
            "mean",
            "between_sd",
            *(["note"] if table["note"].any() else []),
        ]
        return [heading, table.filter(shown)]


def _noted(row: Mapping[str, float], note: str) -> dict[str, Any]:
    """The row or, if there is a reason why it means nothing, that reason alone."""
    return {**(dict.fromkeys(row, np.nan) if note else row), "note": note}


def load(path: str | os.PathLike[str], learner: Learner | None = None) -> Fit:
    """Open a saved fit. Nothing in the file is run as code.

    Parameters
    ----------
    path : path
        A file written by `Fit.save`, or the folder of ``hierq fit``.
    learner : Learner, optional
        Only for a learner of your own whose step runs as a plain scan, and only to compute with it again.

    Returns
    -------
    Fit
    """
    return Fit(*storage.read(Path(path) / "fit.nc" if os.path.isdir(path) else path, learner))
