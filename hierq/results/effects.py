"""A contrast, a slope or an interaction, as a signed sum of the population's values at settings of the design."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierq.errors import InputError, listing, require_known
from hierq.models.design import Design
from hierq.results.marginals import Marginals
from hierq.results.tables import label

type Corner = tuple[int, dict[str, Any]]


@dataclass(frozen=True)
class Effect:
    """Each step is a covariate's name, or the two levels to subtract. Several steps make an interaction."""

    steps: Sequence[Any]
    at: Any = None
    quantity: str = "median"

    @classmethod
    def read(cls, design: Design, steps: Sequence[Any], at: Any = None, quantity: str = "median") -> Effect:
        """Check the steps against a design. The name of a factor with two levels stands for those levels."""
        require_known(quantity, ["median", "mean", "link"], "quantity")
        read = [_step(design, step) for step in steps]
        named = [{s} if isinstance(s, str) else {*design.locate(s[0]), *design.locate(s[1])} for s in read]
        named.append(set() if at is None else set(design.locate(at)))
        if twice := [column for a, b in itertools.combinations(named, 2) for column in a & b]:
            raise InputError(f"The effect uses {listing(twice)} twice. Name each column once.")
        return cls(read, at, "link" if any(isinstance(step, str) for step in read) else quantity)

    @property
    def label(self) -> str:
        """The effect in words."""
        words = [
            f"slope on {step}" if isinstance(step, str) else " - ".join(map(label, step))
            for step in self.steps
        ]
        joined = " x ".join(f"({word})" for word in words) if len(words) > 1 else "".join(words)
        return (joined or "value") + ("" if self.at is None else f" at {label(self.at)}")

    def corners(self, design: Design, origin: Mapping[str, float] | None = None) -> list[Corner]:
        """Each setting with its sign. Covariates are at `origin`, or else at their means."""
        base = dict(origin or {}) | ({} if self.at is None else design.locate(self.at))
        ends = []
        for step in self.steps:
            if isinstance(step, str):
                coding = design.trial.codings.get(step)
                centre = base.get(step, coding.centre if coding else design.frame[step].mean())
                pair = [{step: centre + 0.5}, {step: centre - 0.5}]
            else:
                pair = [design.locate(level) for level in step]
            ends.append(list(zip((1, -1), pair, strict=True)))
        return [
            (math.prod(sign for sign, _ in parts), base | {c: v for _, own in parts for c, v in own.items()})
            for parts in itertools.product(*ends)
        ]

    def draws(self, marginals: Marginals, expression: str) -> np.ndarray:
        """The effect's posterior, as (chain, draw)."""
        corners = self.corners(marginals.problem.design)
        return np.sum([sign * marginals.value(expression, at, self.quantity) for sign, at in corners], axis=0)


def _step(design: Design, step: Any) -> Any:
    if isinstance(step, str):
        require_known(step, [*design.frame.columns, *design.trial.codings], "column of the design")
        if step not in design.levels:
            return step
        if len(known := design.levels[step]) != 2:
            raise InputError(f"{step!r} has the levels {listing(known)}. Give the two to compare, as a pair.")
        return tuple({step: level} for level in known)
    if not isinstance(step, Sequence) or len(step) != 2:
        raise InputError(
            f"An effect is a column's name or a pair of levels like ('on', 'off'), not {step!r}."
        )
    design.require_comparable(*step)
    return tuple(step)
