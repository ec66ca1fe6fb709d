"""Contrasts of made-up draws, whose answers are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hierq as hq
from hierq.results.marginals import Population, difference, effect_size

RATE = hq.Parameter(0, 1)
NOISE = np.random.default_rng(0).normal(size=(4, 2, 200))


def population(link, sd=0.5, noise=0.0):
    return Population(RATE, link + noise * np.ones((2, 200)), np.full((2, 200), sd))


@given(
    st.lists(st.tuples(st.floats(-3, 3), st.floats(0.1, 2), st.floats(0, 1.5)), min_size=4, max_size=4),
    st.sampled_from([[[0], [1]], [[0, 1]], [[0, 1], [2, 3]]]),
    st.sampled_from(["median", "mean", "link"]),
)
def test_an_effect_size_never_points_against_its_contrast(parts, layout, quantity):
    made = [population(link, sd, size * z) for (link, sd, size), z in zip(parts, NOISE, strict=True)]
    sides = [[made[i] for i in side] for side in layout]
    assert effect_size(sides, quantity) * difference(sides, quantity).mean() >= 0


def test_effect_sizes_are_cohens_d():
    assert effect_size([[population(0.3)], [population(-0.2)]], "median") == pytest.approx(1)
    # On the link scale the first difference is the larger, and on the natural scale the second.
    links = [-1.5, -2.5, 0.25, -0.25]
    sides = [[population(x) for x in pair] for pair in (links[:2], links[2:])]
    people = stats.norm.cdf(links + 0.5 * stats.norm.ppf((np.arange(9999) + 0.5) / 9999)[:, None])
    wanted = stats.norm.cdf(links) @ [1, -1, -1, 1] / np.sqrt(people.var(axis=0).mean())
    assert wanted < 0 and effect_size(sides, "median") == pytest.approx(wanted, rel=1e-2)
    assert effect_size(sides, "link") == pytest.approx(1)
