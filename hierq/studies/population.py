"""The truth of a simulated study: the model that `fit` assumes, with known values."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from hierq.errors import InputError
from hierq.learners import Learner
from hierq.likelihood.lanes import Lanes
from hierq.models.design import Design
from hierq.results import marginals
from hierq.results.effects import Effect

type Term = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Population:
    """Subjects are normal on the link scale, and so are each subject's visits around the subject.

    Tables are group x parameter. `lines` holds the link-scale centres under ``()``, and under each tuple of
    covariates the slopes on the product of their distances from `origin`.
    """

    learner: Learner
    design: Design
    origin: Mapping[str, float]
    lines: Mapping[Term, pd.DataFrame]
    sds: pd.DataFrame
    within_sds: pd.DataFrame
    correlation: np.ndarray

    @property
    def names(self) -> list[str]:
        """The parameters."""
        return list(self.learner.parameters)

    def links(self, rows: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
        """The link-scale means at rows of the design, which are in these groups, as (row, parameter)."""
        away = {column: rows[column].to_numpy(float)[:, None] - at for column, at in self.origin.items()}
        parts = (
            table.to_numpy()[groups] * np.prod([away[column] for column in term], axis=0)
            for term, table in self.lines.items()
        )
        return np.sum(list(parts), axis=0)

    def means(self, centres: np.ndarray | None = None) -> pd.DataFrame:
        """Each group's natural-scale means, by default at `origin`."""
        link = self.lines[()].to_numpy() if centres is None else centres
        total = np.hypot(self.sds, self.within_sds)
        found = {
            name: parameter.natural_mean(link[:, j], total[name].to_numpy())
            for j, (name, parameter) in enumerate(self.learner.parameters.items())
        }
        return pd.DataFrame(found, self.sds.index)

    def draw(self, lanes: Lanes, rng: np.random.Generator) -> pd.DataFrame:
        """Natural-scale values for the units of `lanes`, which are those of the design."""
        group, n = self.design.group_of_unit, len(self.names)
        z = np.linalg.cholesky(self.correlation) @ rng.standard_normal((n, len(lanes.subjects)))
        x = self.links(self.design.frame, group) + self.sds.to_numpy()[group] * z.T[lanes.subject_of_unit]
        if self.within_sds.any(axis=None):
            x += self.within_sds.to_numpy()[group] * rng.standard_normal(x.shape)
        parameters = self.learner.parameters.items()
        return pd.DataFrame({name: p.natural(x[:, j]) for j, (name, p) in enumerate(parameters)}, lanes.units)

    def arguments(self) -> dict[str, Any]:
        """The population as the arguments of `Cohort`."""
        pairs = itertools.combinations(enumerate(self.names), 2)
        slopes = {
            name: {":".join(t): by[name].to_dict() for t, by in self.lines.items() if t and by[name].any()}
            for name in self.names
        }
        return {
            "means": self.means().to_dict(),
            "slopes": {name: own for name, own in slopes.items() if own},
            "sds": self.sds.to_dict(),
            "within_sds": self.within_sds.to_dict() if self.within_sds.any(axis=None) else {},
            "correlations": {(a, b): float(r) for (i, a), (j, b) in pairs if (r := self.correlation[i, j])},
        }

    def models(self, effect: Effect, expression: str) -> bool:
        """Whether the fit's formulas leave room for the effect."""
        try:
            parts = self._parts(effect, expression)
        except InputError:  # it would average over a group that has nobody in it
            return False
        return bool(np.abs(np.sum([sign * row for sign, row, _ in parts], axis=0)).max() > 1e-9)

    def value(self, effect: Effect, expression: str) -> float:
        """The true size of an effect."""
        return float(
            sum(sign * getattr(at, effect.quantity) for sign, _, at in self._parts(effect, expression))
        )

    def planted(self, effect: Effect, expression: str, size: float) -> Population:
        """The nearest population in which the effect has this size. Its settings move by equal amounts."""
        parts, changes = self._parts(effect, expression), []
        if not self.models(effect, expression):
            raise InputError(
                f"The model gives {expression} no {effect.label!r}, so no fit could find one. Add it to the "
                "cohort's formula."
            )
        step = (size - self.value(effect, expression)) / len(parts)
        for sign, _, at in parts:
            wanted, p = float(getattr(at, effect.quantity) + sign * step), at.parameter
            if effect.quantity != "link":
                wanted = p.centre_for_mean(wanted, float(at.sd) * (effect.quantity == "mean"))
            changes.append(wanted - at.link)
        rows = np.array([row for _, row, _ in parts])
        towards = np.linalg.pinv(self._distance) @ rows.T
        shift = towards @ np.linalg.lstsq(rows @ towards, changes, rcond=1e-10)[0]
        more = tabulate(self.design, {name: shift[self._places[name]] for name in self.names}, self.origin)
        return replace(self, lines={t: self.lines.get(t, 0) + more.get(t, 0) for t in {**self.lines, **more}})

    def reliability(self, name: str) -> pd.Series:
        """Each group's stable share of a parameter's link-scale variance."""
        return self.sds[name] ** 2 / (self.sds[name] ** 2 + self.within_sds[name] ** 2)

    def with_reliability(self, name: str, share: float) -> Population:
        """The same total variance, of which this share is stable."""
        if not 0 < share < 1:
            raise InputError(f"A reliability lies between 0 and 1, not {share!r}.")
        total = np.hypot(self.sds[name], self.within_sds[name])
        return replace(
            self,
            sds=self.sds.assign(**{name: total * np.sqrt(share)}),
            within_sds=self.within_sds.assign(**{name: total * np.sqrt(1 - share)}),
        )

    @cached_property
    def _places(self) -> dict[str, slice]:
        """Each parameter's places in the vector of all coefficients."""
        ends = np.cumsum([0, *(len(self.design.roles(name)) for name in self.names)])
        return {name: slice(*span) for name, span in zip(self.names, itertools.pairwise(ends), strict=True)}

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """What the fit's formulas make of the truth."""
        design = self.design
        links = self.links(design.frame, design.group_of_unit).T
        matrices = (design.matrix(name, design.frame) for name in self.names)
        return np.concatenate([np.linalg.lstsq(x, y)[0] for x, y in zip(matrices, links, strict=True)])

    @cached_property
    def _distance(self) -> np.ndarray:
        """Measures a change of the coefficients by what it does to all groups alike, whatever their sizes."""
        rows = self.design.cells
        for column, at in self.origin.items():
            sd = self.design.frame[column].std()
            rows = pd.concat([rows.assign(**{column: at + sign * sd}) for sign in (1, -1)])
        return block_diag(*((x := self.design.matrix(name, rows)).T @ x for name in self.names))

    def _parts(self, effect: Effect, expression: str) -> list[tuple[int, np.ndarray, marginals.Population]]:
        """For each parameter at each corner: its sign, its weights on the coefficients, and who is there."""
        design, parts = self.design, []
        for (outer, name), (sign, setting) in itertools.product(
            zip((1, -1), terms(expression), strict=False), effect.corners(design, self.origin)
        ):
            row, load = np.zeros(len(self._coefficients)), np.zeros(len(self.names))
            for part, weight in design.trial.weights(name, setting).items():
                row[self._places[part]] = weight * design.weights(part, setting)
                load[self.names.index(part)] = weight
            there = design.groups_at(setting)
            stable, passing = (
                sds.to_numpy()[there if there.any() else ~there] * load for sds in (self.sds, self.within_sds)
            )
            sd = np.sqrt((stable @ self.correlation * stable + passing**2).sum(axis=1).mean())
            at = marginals.Population(self.learner.parameters[name], row @ self._coefficients, sd)
            parts.append((outer * sign, row, at))
        return parts


def terms(expression: str) -> list[str]:
    """The one parameter, or the two of ``"a - b"``."""
    return [name.strip() for name in str(expression).split("-", 1)]


def tabulate(
    design: Design, coefficients: Mapping[str, np.ndarray], origin: Mapping[str, float]
) -> dict[Term, pd.DataFrame]:
    """The `lines` of a population whose formulas have these coefficients."""
    used = [[c for c in origin if c in term] for f in design.formulas.values() for term in f.terms]

    def subsets(term: Any) -> list[Term]:
        return [part for k in range(len(term) + 1) for part in itertools.combinations(term, k)]

    def link(raised: Term) -> pd.DataFrame:
        rows = design.cells.assign(**{column: at + (column in raised) for column, at in origin.items()})
        return pd.DataFrame({p: design.matrix(p, rows) @ b for p, b in coefficients.items()}, design.groups)

    # A formula is linear in each covariate, so unit differences give its slopes exactly.
    return {
        term: sum((-1) ** (len(term) - len(part)) * link(part) for part in subsets(term))
        for term in dict.fromkeys(part for own in [[], *used] for part in subsets(own))
    }
