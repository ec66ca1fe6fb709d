"""Whether a fit has converged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from hierq.display import Result
from hierq.errors import listing

GROUP_R_HAT, SUBJECT_R_HAT, LEAST_ESS = 1.01, 1.02, 400


@dataclass(frozen=True, repr=False, eq=False)
class Diagnostics(Result):
    """Convergence of a fit.

    Attributes
    ----------
    groups : DataFrame
        R-hat and bulk and tail ESS of each group-level value, indexed by variable and label.
    subjects : DataFrame
        R-hat of each subject's parameters.
    divergences : int
        How many stored draws had a divergent path: with the default sampler, one of the shortest steps.
    retries : int
        How many of the default sampler's paths diverged at any step size, and were followed by another try.
    """

    groups: pd.DataFrame
    subjects: pd.DataFrame
    divergences: int
    retries: int = 0

    @property
    def failures(self) -> list[str]:
        """The values that miss a threshold: group R-hat 1.01, group ESS 400, subject R-hat 1.02."""
        groups, subjects = self.groups, self.subjects.unstack()
        good = (groups["r_hat"] <= GROUP_R_HAT) & (groups[["ess_bulk", "ess_tail"]] >= LEAST_ESS).all(axis=1)
        failed = [*groups.index[~good], *subjects.index[~(subjects <= SUBJECT_R_HAT)]]
        return [f"{name}[{label}]" if label != "" else name for name, label in failed]

    @property
    def shortfall(self) -> float:
        """About how many times the draws would meet the thresholds on R-hat and ESS."""
        groups, excess = self.groups, (self.subjects.max(axis=None) - 1) / (SUBJECT_R_HAT - 1)
        ess = groups[["ess_bulk", "ess_tail"]].to_numpy().ravel()
        return float(np.max([excess, *((groups["r_hat"] - 1) / (GROUP_R_HAT - 1)), *(LEAST_ESS / ess)]))

    @property
    def converged(self) -> bool:
        """Whether every threshold is met, with no divergences."""
        return not (self.divergences or self.failures)

    @property
    def message(self) -> str:
        """The verdict, in a sentence or two."""
        facts = f"subject R-hat at most {self.subjects.max(axis=None):.3f}, {self.divergences} divergences"
        if self.retries:
            facts += f" ({self.retries:,} paths diverged and were tried again)"
        if len(self.groups):
            ess = self.groups[["ess_bulk", "ess_tail"]].min(axis=None)
            facts = (
                f"group R-hat at most {self.groups['r_hat'].max():.3f}, group ESS at least {ess:.0f}, {facts}"
            )
        if self.converged:
            return f"Converged: {facts}."
        which = f" Unreliable: {listing(self.failures)}." if self.failures else ""
        return (
            f"NOT CONVERGED: {facts}.{which} Do not report these estimates. "
            "Try more draws (or draws=None), a higher target_accept, a simpler learner or tighter priors."
        )

    def _sections(self) -> list[str | pd.DataFrame]:
        return [self.message, self.groups]


def diagnose(idata: xr.DataTree, parameters: Sequence[str]) -> Diagnostics:
    """Judge the stored draws with ArviZ."""
    from arviz_stats.base import array_stats

    posterior = idata["posterior"]
    names = [f"{p}{suffix}" for p in parameters for suffix in ("_group", "_group_mean", "_sd", "_within_sd")]
    names = [name for name in (*names, "correlation") if name in posterior]
    if posterior.attrs["pooling"] != "none":
        names += [str(name) for name in posterior.data_vars if str(name).startswith("coefficient_")]
    rows = {}
    for name in names:
        variable = posterior[name]
        labels = variable[variable.dims[2]].values if variable.ndim > 2 else [""]
        for label, values in zip(labels, np.moveaxis(np.atleast_3d(variable.values), -1, 0), strict=True):
            rows[name, str(label)] = [
                array_stats.rhat(values),
                array_stats.ess(values),
                array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
            ]
    index = pd.MultiIndex.from_tuples(list(rows), names=["variable", "label"])
    groups = pd.DataFrame(list(rows.values()), index, ["r_hat", "ess_bulk", "ess_tail"], dtype=float)

    r_hats = {}
    for name in parameters:
        values = np.moveaxis(posterior[name].values, -1, 0)
        r_hats[name] = r_hat = np.concatenate([_r_hat(values[i : i + 64]) for i in range(0, len(values), 64)])
        for i in np.flatnonzero(~(r_hat < SUBJECT_R_HAT - 0.005)):
            r_hat[i] = array_stats.rhat(values[i])
    subjects = pd.DataFrame(r_hats, posterior[parameters[0]].get_index(posterior[parameters[0]].dims[2]))
    statistics = idata["sample_stats"].to_dataset()
    return Diagnostics(
        groups, subjects, *(int(np.sum(statistics.get(name, 0))) for name in ("diverging", "retries"))
    )


def autocorrelation_times(values: np.ndarray) -> np.ndarray:
    """For each of (variable, chain, draw), the longer of the two times that R-hat feels: bulk and folded."""
    from arviz_stats.base import array_stats

    folded = np.abs(values - np.median(values, axis=(1, 2), keepdims=True))
    return values[0].size / np.fmin(np.fmin(array_stats.ess(values), array_stats.ess(folded)), values[0].size)


def _r_hat(values: np.ndarray) -> np.ndarray:
    """Rank-normalised split R-hat of (variable, chain, draw), as a screen.

    ArviZ takes milliseconds for each of thousands of values, so it judges only those near the threshold.
    """
    half = values.shape[2] // 2
    split = np.concatenate([values[..., :half], values[..., -half:]], axis=1).reshape(len(values), -1)
    size = split.shape[1]
    scores = ndtri((np.arange(size) + 5 / 8) / (size + 1 / 4))
    found = []
    for _ in ("bulk", "tails"):
        order, z = np.argsort(split), np.empty_like(split)
        np.put_along_axis(z, order, scores[None], axis=1)
        z = z.reshape(len(values), -1, half)
        found.append(z.mean(axis=2).var(axis=1, ddof=1) / z.var(axis=2, ddof=1).mean(axis=1))
        median = np.take_along_axis(split, order[:, size // 2 - 1 : size // 2 + 1], axis=1).mean(axis=1)
        split = np.abs(split - median[:, None])
    return np.sqrt(np.max(found, axis=0) + 1 - 1 / half)
