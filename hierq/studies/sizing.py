"""The sample size for a wanted power, from how far simulated intervals lie from zero."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from hierq.errors import InputError, whole_number
from hierq.learners import Learner, get_learner
from hierq.studies.cohort import Cohort
from hierq.studies.powering import Power, power_case
from hierq.studies.runner import Runner
from hierq.studies.targets import Target

CRITICAL = float(ndtri(0.975))
PILOT_REPLICATES, MOST_PILOTS, LEAST_GROUP = 10, 4, 5
# A pilot changes the size by at most the first factor, and the square-root law is trusted within the second.
STRIDE, REACH = 3.0, 2.0


@dataclass(frozen=True, repr=False, eq=False)
class SampleSize(Power):
    """The result of `sample_size`. It holds what `Power` does, for the sizes that were simulated.

    Attributes
    ----------
    wanted : float
        The power that was asked for.
    sizes : dict
        The number of subjects in each group of the last round, on which the answer rests.
    """

    wanted: float
    sizes: dict[str, int]
    summaries = ("needed", "curve", "table")

    @property
    def needed(self) -> pd.DataFrame:
        """The ``subjects`` needed in each group, with a 95% interval for the error of the simulation."""
        z = self._distances
        factors = [_factor(z, self.wanted), *_ends(_factor(_resampled(z), self.wanted))]
        counts = np.maximum(2, np.ceil(np.outer(list(self.sizes.values()), factors)))
        columns = ["subjects", "subjects_low", "subjects_high"]
        table = pd.DataFrame(counts, pd.Index(self.sizes, name="group"), columns)
        return table.astype(int) if np.isfinite(counts).all() else table

    @property
    def curve(self) -> pd.DataFrame:
        """Power, with a 95% interval, by the total number of subjects, from half to twice the last round's."""
        z, total = self._distances, sum(self.sizes.values())
        totals = np.unique(np.round(total * np.geomspace(1 / REACH, REACH, 17)).astype(int))
        rows = [[_power(z, n / total), *_ends(_power(_resampled(z), n / total))] for n in totals]
        return pd.DataFrame(rows, pd.Index(totals, name="subjects"), ["power", "power_low", "power_high"])

    @property
    def extrapolated(self) -> bool:
        """Whether the answer is over twice, or under half, the size that was simulated, and so only a guide."""
        return not 1 / REACH <= _factor(self._distances, self.wanted) <= REACH

    @property
    def _distances(self) -> np.ndarray:
        return _distances(self.rows[self.rows["round"] == self.rows["round"].max()])

    def _sections(self) -> list[str | pd.DataFrame]:
        total, low, high = self.needed.sum()
        answer = (
            f"{self.wanted:.0%} power for a true size of {self.rows['difference'].iloc[0]:g} needs "
            f"{total:g} subjects in all (95% interval {low:g} to {high:g})."
        )
        if math.isinf(total):
            answer = f"The estimates did not point the right way, so no size for {self.wanted:.0%} power is in sight."
        elif self.extrapolated:
            answer += f" That is far from the {sum(self.sizes.values())} simulated: check it with power()."
        heading = self._heading(f"Sample size for {self.analysis}")
        return [f"{heading}\n{answer}", self.needed, "The sizes that were simulated", self.table]


def sample_size(
    learner: str | Learner,
    parameter: str,
    difference: float,
    cohort: Cohort | None = None,
    *,
    power: float = 0.8,
    effect: Any = None,
    across: Any = None,
    at: Any = None,
    quantity: str = "median",
    against: float = 0.0,
    most: int = 500,
    replicates: int = 60,
    **options: Any,
) -> SampleSize:
    """Estimate how many subjects give a wanted power.

    Pilots of 10 cohorts find roughly the right size, where `replicates` cohorts are then fitted. Each gives z,
    its estimate over its standard error. z is taken as normal, with a mean that grows as the square root of the
    number of subjects, and the interval comes from resampling the cohorts.

    Parameters
    ----------
    learner, parameter, effect, across, at, quantity, against
        As in `power`.
    difference : float
        The effect's true size, as in `power`.
    cohort : Cohort, optional
        As in `power`. The search starts from its sizes, and keeps their proportions.
    power : float
        The wanted chance that the 95% interval excludes `against`, on the correct side.
    most : int
        The search goes no further than this many subjects in all.
    replicates : int
        Cohorts in the last round. Four times as many halve the width of the answer's interval.
    **options
        Those of `Runner`.

    Returns
    -------
    SampleSize

    Examples
    --------
    >>> sample_size("r0", "r0", 0.3, random_seed=1).needed  # doctest: +SKIP
    """
    model, cohort, runner = get_learner(learner), Cohort.given(cohort, (20, 20)), Runner(**options)
    target = Target.read(cohort, model, parameter, effect, across, at, quantity, against)
    if not isinstance(power, Real) or not 0.5 <= power < 1:
        raise InputError(f"power must be at least 0.5 and below 1, such as 0.8, not {power!r}.")
    if not isinstance(difference, Real) or difference == target.against:
        raise InputError(f"Give one true size other than {target.against:g}, not {difference!r}.")
    whole_number(replicates, "replicates", PILOT_REPLICATES)
    start = np.array(list(cohort.sizes.values()))
    largest = whole_number(most, "most", int(start.sum())) / start.sum()
    rounds: list[Power] = []

    def run(scale: float, count: int) -> tuple[dict[str, int], float]:
        sizes = dict(zip(cohort.sizes, np.round(start * scale).astype(int).tolist(), strict=True))
        case = power_case(replace(cohort, subjects=sizes), model, target, float(difference), grid=False)
        own = runner
        if rounds:
            seed = np.random.default_rng([rounds[0].random_seed, len(rounds)]).integers(2**31)
            own = replace(own, random_seed=int(seed))
        if runner.folder is not None:
            own = replace(own, folder=Path(runner.folder, f"round-{len(rounds) + 1}"))
        rounds.append(
            own.run(Power, [replace(case, labels={**case.labels, "round": len(rounds) + 1})], count)
        )
        return sizes, float(_factor(_distances(rounds[-1].rows), power))

    scale = 1.0
    for _ in range(MOST_PILOTS):
        tried, factor = scale, np.clip(run(scale, PILOT_REPLICATES)[1], 1 / STRIDE, STRIDE)
        scale = min(max(scale * factor, LEAST_GROUP / start.min()), largest)
        if 1 / REACH <= scale / tried <= REACH:
            break
    sizes, _ = run(scale, replicates)
    rows = pd.concat([one.rows for one in rounds], ignore_index=True)
    records = pd.concat([one.replicates for one in rounds], ignore_index=True)
    return SampleSize(rows, records, rounds[0].random_seed, float(power), sizes)


def _distances(rows: pd.DataFrame) -> np.ndarray:
    """Each cohort's z, scaled so that it passes 1.96 exactly when the interval clears the null, skewed or not."""
    rows = rows[rows["target"]].dropna(subset="estimate")
    if len(rows) < 2:
        raise InputError(
            "The simulated trials do not inform this parameter. Choose another, or another task."
        )
    near = rows["estimate_low"].where(rows["true"] > rows["against"], rows["estimate_high"])
    return (CRITICAL * (rows["estimate"] - rows["against"]) / (rows["estimate"] - near)).to_numpy()


def _power(z: np.ndarray, factor: float) -> Any:
    return ndtr((z.mean(axis=-1) * math.sqrt(factor) - CRITICAL) / z.std(axis=-1, ddof=1))


def _factor(z: np.ndarray, power: float) -> Any:
    """By how much the number of subjects must grow: the inverse of `_power`."""
    with np.errstate(divide="ignore"):
        return ((CRITICAL + ndtri(power) * z.std(axis=-1, ddof=1)) / np.maximum(z.mean(axis=-1), 0)) ** 2


def _resampled(z: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).choice(z, (2000, len(z)))


def _ends(values: np.ndarray) -> np.ndarray:
    return np.quantile(values, [0.025, 0.975], method="nearest")
