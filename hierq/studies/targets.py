"""What a power study asks of each fit: the call that the user will run on the real data."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner
from hierq.models.design import Design
from hierq.results.effects import Effect
from hierq.results.fit import Fit
from hierq.studies.cohort import Cohort
from hierq.studies.effects import summarised
from hierq.studies.population import Population, terms

RELIABILITY = "reliability"


@dataclass(frozen=True)
class Target:
    """An effect on a parameter or, if `effect` is None, its reliability in the group numbered `group`."""

    parameter: str
    effect: Effect | None
    against: float
    group: int = 0

    @classmethod
    def read(
        cls,
        cohort: Cohort,
        learner: Learner,
        parameter: str,
        effect: Any,
        across: Any,
        at: Any,
        quantity: str,
        against: float,
    ) -> Target:
        """Check the arguments of `power` against the cohort's design."""
        cohort.require_parameters([learner])
        truth = cohort.truth(learner)
        design, names = truth.design, terms(parameter)
        for name in names:
            require_known(name, truth.names, f"free parameter of {learner.name!r}:")
        if not (isinstance(against, Real) and math.isfinite(against)):
            raise InputError(f"against must be a finite number, not {against!r}.")
        if effect == RELIABILITY and RELIABILITY not in cohort.columns:
            if not truth.within_sds.any(axis=None):
                raise InputError(
                    "Reliability needs several visits. Give the cohort within={'visit': [1, 2]}."
                )
            if len(names) > 1 or across is not None or not 0 < against < 1:
                raise InputError(
                    "Reliability is that of one parameter, and is never below 0. Give the value that its interval "
                    "must clear, such as against=0.5, and no across."
                )
            if at is None and len(cohort.sizes) > 1 and cohort.fitting.get("group_sd") is not False:
                raise InputError(
                    f"Each group has its own reliability. Give at=, one of {listing(cohort.sizes)}."
                )
            there = design.groups_at({} if at is None else design.locate(at))
            return cls(names[0], None, float(against), int(there.argmax()))
        steps = [effect] if effect is not None else _default(cohort, design, len(names) == 2)
        steps += [across] * (across is not None)
        read = Effect.read(design, steps, at, quantity)
        if at is not None and len(steps) == 1 and not isinstance(read.steps[0], str):
            # `contrast` takes the place as a part of each level.
            sides = [{c: np.asarray(v).item() for c, v in side.items()} for _, side in read.corners(design)]
            read = Effect([tuple(sides)], None, quantity)
        return cls(" - ".join(names), read, float(against))

    def planted(self, truth: Population, size: float) -> Population:
        """The population in which the target has this size."""
        if not math.isfinite(size):
            raise InputError(f"The true size of the effect must be a finite number, not {size!r}.")
        if self.effect is None:
            return truth.with_reliability(self.parameter, size)
        return truth.planted(self.effect, self.parameter, size)

    def values(self, truth: Population) -> dict[str, float]:
        """The true size in the target's parameter, and in each other one that could show it."""
        if (effect := self.effect) is None:
            return {name: float(truth.reliability(name).iloc[self.group]) for name in truth.names}
        names = dict.fromkeys([*truth.names, self.parameter])
        return {name: round(truth.value(effect, name), 9) for name in names if truth.models(effect, name)}

    def measure(self, fit: Fit, name: str) -> dict[str, float]:
        """The estimate and its 95% interval."""
        if self.effect is not None:
            return summarised(self.effect.draws(fit.marginals, name), fit.informed[terms(name)].any().all())
        stable, passing = (
            np.atleast_3d(fit.idata["posterior"][f"{name}_{kind}"].values) ** 2
            for kind in ("sd", "within_sd")
        )
        share = stable / (stable + passing)
        return summarised(share[..., min(self.group, share.shape[2] - 1)], fit.informed[name].any())

    def groups(self, design: Design) -> list[str] | None:
        """The whole groups that are compared, where a t-test would ask the same question."""
        if self.effect is None or design.covariates or design.trial.codings or len(self.effect.steps) > 1:
            return None
        found = [np.flatnonzero(design.groups_at(setting)) for _, setting in self.effect.corners(design)]
        return [design.groups[own[0]] for own in found] if all(len(own) == 1 for own in found) else None

    def call(self, name: str) -> str:
        """How to get the same interval from a fit."""
        if (effect := self.effect) is None:
            return "fit.reliability()"
        steps, at = effect.steps, "" if effect.at is None else f", at={effect.at!r}"
        if len(steps) == 1 and isinstance(steps[0], str):
            return f"fit.slope({name!r}, {steps[0]!r}{at})"
        given = [name, *(steps if len(steps) > 1 else steps[0] if steps else ())]
        quantity = "" if effect.quantity == "median" else f", quantity={effect.quantity!r}"
        method = "interaction" if len(steps) > 1 else "contrast"
        return f"fit.{method}({', '.join(map(repr, given))}{at}{quantity})"


def _default(cohort: Cohort, design: Design, two_parameters: bool) -> list[Any]:
    if len(cohort.sizes) == 2 and len(design.frame.columns) == 1 and not design.trial.codings:
        return [tuple(cohort.sizes)]
    columns = [*design.covariates, *(c for c in design.factors if len(design.levels[c]) > 1)]
    columns += design.trial.codings
    if len(columns) == 1 and len(design.levels.get(columns[0], "ab")) == 2:
        return columns
    if two_parameters and not columns:
        return []
    covariates = f", or a covariate ({listing(design.covariates)})" if design.covariates else ""
    raise InputError(
        f"Say which effect to detect: effect=(a, b) for two groups or levels (the cohort has "
        f"{listing(design.groups)}){covariates}."
    )
