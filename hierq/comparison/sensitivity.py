"""How much a contrast owes to the priors."""

from typing import Any

import numpy as np
import pandas as pd

from hierq.bayes.results import Fit
from hierq.bayes.tables import label
from hierq.engine.points_kernel import PointLikelihood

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

    from hierq.bayes.prior import top_level_log_prior

    design = fit.problem.design
    alone = a is None and b is None and len(design.groups) == 1
    pairs = [(design.groups[0],)] if alone else fit.pairs(parameter, a, b, factor)
    contrasts = [
        fit.marginals.difference(parameter, [design.locate(x) for x in pair], quantity) for pair in pairs
    ]
    fit.warn_unless_converged()
    values, evaluate = fit.values(), PointLikelihood(fit.learner, fit.lanes)
    log_prior, log_likelihood = (
        top_level_log_prior(fit.problem, fit.idata["posterior"]),
        np.zeros(len(values)),
    )
    for subject in range(len(fit.lanes.subjects)):
        own = values[:, fit.lanes.subject_of_unit == subject]
        log_likelihood += evaluate.of_subject(subject, own.reshape(len(own), -1).T)

    def weights(component: np.ndarray, power: float) -> np.ndarray:
        found = np.exp(array_stats.power_scale_lw(component.ravel(), alpha=power))
        return (found / found.sum()).reshape(log_prior.shape)

    rows = []
    for pair, draws in zip(pairs, contrasts, strict=True):
        row: dict[str, Any] = {
            "parameter": parameter,
            **dict(zip("ab", [*map(label, pair), ""], strict=False)),
        }
        row |= {"mean": draws.mean()}
        row |= {
            f"mean_{name}": (weights(log_prior, power) * draws).sum()
            for name, power in (("weaker", 0.8), ("stronger", 1.25))
        }
        for name, component in (("prior", log_prior), ("likelihood", log_likelihood)):
            lower, upper = (weights(component, power) for power in _POWERS)
            row[name] = float(array_stats.power_scale_sense(draws, lower, upper, *_POWERS))
        conflict = (
            "possible prior-data conflict"
            if row["likelihood"] > _THRESHOLD
            else "strong prior, weak likelihood"
        )
        rows.append(
            row | {"diagnosis": conflict if row["prior"] > _THRESHOLD else "not sensitive to the priors"}
        )
    return pd.DataFrame(rows).assign(converged=fit.diagnostics.converged)
