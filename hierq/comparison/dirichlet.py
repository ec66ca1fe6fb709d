"""The mathematics of random-effects model selection, on arrays of subjects x models."""

from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize, special

PRIOR = 1.0


class Frequencies(NamedTuple):
    """The variational posterior over model frequencies (Stephan et al. 2009)."""

    alpha: np.ndarray
    probabilities: np.ndarray
    free_energy: float


def _expected_log(alpha: np.ndarray) -> np.ndarray:
    return special.digamma(alpha) - special.digamma(alpha.sum())


def _log_beta(alpha: np.ndarray) -> float:
    return special.gammaln(alpha).sum() - special.gammaln(alpha.sum())


def fit_frequencies(log_evidence: np.ndarray) -> Frequencies:
    """Find the Dirichlet posterior, each subject's model probabilities and the bound on the log evidence."""
    prior = np.full(log_evidence.shape[1], PRIOR)

    def probabilities(alpha: np.ndarray) -> np.ndarray:
        return special.softmax(log_evidence + _expected_log(alpha), axis=1)

    def update(alpha: np.ndarray) -> np.ndarray:
        return prior + probabilities(alpha).sum(axis=0)

    def residual(log_alpha: np.ndarray) -> np.ndarray:
        return np.log(update(np.exp(log_alpha))) - log_alpha

    # The plain iteration needs more steps the more subjects there are, so a root finder finishes it.
    alpha = prior
    for _ in range(100):
        for _ in range(200):
            alpha = update(alpha)
        with np.errstate(all="ignore"):
            root = optimize.root(residual, np.log(alpha), tol=1e-13)
        if np.abs(root.fun).max() < 1e-11:
            alpha = np.exp(root.x)
            break
    else:
        raise RuntimeError("The model frequencies did not converge.")

    expected = _expected_log(alpha)
    divergence = _log_beta(prior) - _log_beta(alpha) + (alpha - prior) @ expected
    free_energy = special.logsumexp(log_evidence + expected, axis=1).sum() - divergence
    return Frequencies(alpha, probabilities(alpha), float(free_energy))


def exceedance(alpha: np.ndarray) -> np.ndarray:
    """The probability that each component of a Dirichlet is the largest, by quadrature."""

    # A Dirichlet is a set of normalised gamma variables: integrate over the value of the largest.
    def density(x: float) -> np.ndarray:
        log_pdf = special.xlogy(alpha - 1, x) - x - special.gammaln(alpha)
        log_cdf = np.log(special.gammainc(alpha, x))
        return np.exp(log_pdf + log_cdf.sum() - log_cdf)

    low, high = special.gammaincinv(alpha.max(), 1e-16), special.gammainccinv(alpha.max(), 1e-16)
    areas = integrate.quad_vec(density, low, high, epsabs=1e-12, epsrel=1e-10)[0]
    return areas / areas.sum()


def omnibus_risk(log_evidence: np.ndarray, free_energy: float) -> float:
    """The posterior probability that all models are equally frequent (Rigoux et al. 2014)."""
    null = (special.logsumexp(log_evidence, axis=1) - np.log(log_evidence.shape[1])).sum()
    return float(special.expit(null - free_energy))
