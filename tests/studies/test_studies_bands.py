"""The band test against simulation, and the prior draws against PyMC."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hierq.learners.priors import FAMILIES, Prior
from hierq.studies import bands
from hierq.studies.calibrating import draw


@pytest.mark.parametrize(("n", "alpha"), [(60, 0.2), (200, 0.05)])
def test_uniform_ranks_leave_the_band_as_often_as_stated(n, alpha):
    steps = np.random.default_rng(1).multinomial(n, [1 / bands.STEPS] * bands.STEPS, 40_000)
    counts, (low, high) = steps.cumsum(axis=1)[:, :-1], bands.band(n, alpha)
    assert ((counts < low) | (counts > high)).any(axis=1).mean() == pytest.approx(alpha, rel=0.08)


@given(st.integers(1, 80), st.floats(0.5, 2), st.integers(0, 1000))
def test_the_band_and_the_p_value_agree(n, bend, seed):
    ranks = np.random.default_rng(seed).random(n) ** bend
    counts, (low, high) = bands.counts_below(ranks), bands.band(n, 0.05)
    assert ((counts < low) | (counts > high)).any() == (bands.p_value(ranks) <= 0.05)
    assert bands.p_value(1 - ranks) == pytest.approx(bands.p_value(ranks))


@pytest.mark.parametrize("shape", [(0.6, 0.6), (2, 2), (1.4, 1)], ids=["narrow", "wide", "biased"])
def test_a_wrong_posterior_is_caught(shape):
    assert bands.p_value(np.random.default_rng(1).beta(*shape, 400)) < 0.001


@pytest.mark.parametrize("family", FAMILIES)
def test_prior_draws_follow_pymc(family):
    import pymc as pm

    arguments = dict(zip(FAMILIES[family], (3.0, 0.7, 1.6), strict=False))
    values = draw(Prior(family, tuple(arguments.values())), 2000, np.random.default_rng(1))
    theirs = pm.draw(getattr(pm, family).dist(**arguments, size=2000), random_seed=2, mode="FAST_COMPILE")
    assert stats.ks_2samp(values, theirs).pvalue > 0.001
