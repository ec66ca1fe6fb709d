"""How much a contrast owes to the priors."""

from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import require_result
from hierq.likelihood.compile.points_kernel import PointLikelihood
from hierq.results.fit import Fit

_POWERS = (0.99, 1.01)
_THRESHOLD = 0.05


def prior_sensitivity(
    fit: Fit,
    parameter: str,
    a: Any = None,
    b: Any = None,
    *,
    factor: str | None = None,
    quantity: str = "median",
) -> pd.DataFrame:
    """Measure how a contrast responds to power-scaling the group-level priors and the likelihood.

    Parameters
    ----------
    fit : Fit
        From `fit`.
    parameter, a, b, factor, quantity
        The contrast, as in `Fit.contrast`. With one group and no levels, the parameter itself.

    Returns
    -------
    DataFrame
        ``prior`` and ``likelihood`` are ArviZ's sensitivities, where above 0.05 counts as sensitive, and
        ``diagnosis`` reads them. ``mean_weaker`` and ``mean_stronger`` are the contrast's mean with the priors
        raised to the powers 0.8 and 1.25.

    References
    ----------
    Kallioinen, Paananen, Bürkner & Vehtari (2024), Statistics and Computing 34:57.
    """
    from arviz_stats.base import array_stats

    from hierq.models.prior import top_level_log_prior

    require_result(fit, Fit)
    design = fit.problem.design
    if a is None and b is None and len(design.groups) == 1:
        a = design.groups[0]
    table = fit.contrast(parameter, a, b, factor=factor, quantity=quantity)
    pairs = fit.pairs(parameter, a, b, factor)
    values, evaluate = fit.values(), PointLikelihood(fit.learner, fit.lanes)
    log_prior, log_likelihood = (
        top_level_log_prior(fit.problem, fit.idata["posterior"]),
        np.zeros(len(values)),
    )
    for subject in range(len(fit.lanes.subjects)):
        own = values[:, fit.lanes.subject_of_unit == subject]
        log_likelihood += evaluate.of_subject(subject, own.reshape(len(own), -1).T)

    def weights(component: np.ndarray, power: float) -> np.ndarray:
        found = np.exp(array_stats.power_scale_lw(component.ravel(), alpha=power, prob=0.05)[0])
        return (found / found.sum()).reshape(log_prior.shape)

    def sensitivity(draws: np.ndarray, component: np.ndarray) -> float:
        lower, upper = (weights(component, power) for power in _POWERS)
        return float(array_stats.power_scale_sense(draws, lower, upper, *_POWERS))

    def judge(pair: tuple[Any, ...]) -> dict[str, Any]:
        draws = fit.marginals.difference(parameter, [design.locate(level) for level in pair], quantity)
        prior, likelihood = sensitivity(draws, log_prior), sensitivity(draws, log_likelihood)
        conflict = (
            "possible prior-data conflict" if likelihood > _THRESHOLD else "strong prior, weak likelihood"
        )
        return {
            "mean_weaker": (weights(log_prior, 0.8) * draws).sum(),
            "mean_stronger": (weights(log_prior, 1.25) * draws).sum(),
            "prior": prior,
            "likelihood": likelihood,
            "diagnosis": conflict if prior > _THRESHOLD else "not sensitive to the priors",
        }

    rows = [
        {"diagnosis": note} if note else judge(pair) for pair, note in zip(pairs, table["note"], strict=True)
    ]
    judged = pd.DataFrame(rows, columns=["mean_weaker", "mean_stronger", "prior", "likelihood", "diagnosis"])
    return pd.concat([table[["parameter", "a", "b", "mean"]], judged, table["converged"]], axis=1)
