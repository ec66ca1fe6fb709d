"""The simpler tests against R (tests/r/reference.R) and the papers' printed statistics."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hierq.behaviour import stats
from hierq.errors import InputError

R = Path(__file__).parents[1] / "r"
DATA = pd.read_csv(R / "simulated.csv")
FIRST = DATA.query("block == 1").sample(frac=1, random_state=0)
ONE = FIRST.query("type == 'reward'")
WIDE = FIRST.pivot(index="subject", columns="type", values="y")
CASES = {
    "student": lambda: stats.t_test(ONE, "y", between="sex", equal_var=True),
    "welch": lambda: stats.t_test(ONE, "y", between="sex", equal_var=False),
    "paired": lambda: stats.t_test(FIRST, "y", within="type"),
    "one": lambda: stats.t_test(ONE, "y", mu=55),
    "pearson": lambda: stats.correlation(WIDE, "reward", "punishment"),
    "spearman": lambda: stats.correlation(WIDE, "reward", "punishment", method="spearman"),
    "yates": lambda: stats.chi_square(ONE.assign(high=ONE.y > 56), "drug", "high"),
    "levene": lambda: stats.levene(ONE, "y", between="group").rename(columns={"df2": "df"}),
}


@pytest.mark.parametrize("case", CASES)
def test_matches_r(case):
    found = CASES[case]().rename(columns=dict.fromkeys(["t", "r", "chi2", "F"], "statistic"))
    expected = pd.read_csv(R / "tests.csv", index_col="case").loc[case].dropna()
    np.testing.assert_allclose(found[expected.index], [expected], rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize(
    ("counts", "chi2", "digits", "p"),
    [
        ([[16, 32], [3, 36]], 6.85, 2, 0.009),
        ([[19, 29], [13, 26]], 0.143, 3, 0.706),  # The paper prints p = 0.708.
        ([[8, 9], [5, 14]], 0.895, 3, 0.344),
        ([[13, 26], [22, 26]], 0.93, 2, 0.336),
        ([[12, 14, 13], [28, 6, 14]], 8.80, 2, 0.012),
    ],
)
def test_the_papers_chi_squares(counts, chi2, digits, p):
    row = stats.chi_square(counts).iloc[0]
    assert (round(row.chi2, digits), round(row.p, 3)) == (chi2, p)
    assert row.yates == (len(counts[0]) == 2)


def test_levene_chooses_the_test():
    a = np.random.default_rng(0).normal(size=30)
    student, welch = stats.two_sample_t(a + 1, a).iloc[0], stats.two_sample_t(a, 5 * a).iloc[0]
    assert (student.test, student.df, welch.test) == ("Student", 58, "Welch")
    assert student.cohen_d == pytest.approx(1 / a.std(ddof=1))


def test_levels_and_by():
    every = stats.t_test(FIRST, "y", between="group", by="type")
    assert list(every.type) == ["punishment"] * 3 + ["reward"] * 3
    assert list(every.a + every.b)[:3] == ["g1g2", "g1g3", "g2g3"]
    chosen = stats.t_test(ONE.set_index("subject"), "y", between="group", levels=["g3", "g2"])
    assert chosen.t.item() == pytest.approx(-every.t.iloc[-1])


def test_missing_values_are_counted():
    data = FIRST.query("not (subject == 's01' and type == 'reward')")
    data = data.assign(y=data.y.where(data.subject != "s02"))
    row = stats.t_test(data, "y", within="type").iloc[0]
    assert (row.n, row.n_missing) == (39, 2)
    assert row.difference == pytest.approx((WIDE.punishment - WIDE.reward).iloc[2:].mean())
    assert stats.two_sample_t([1, 2, None], [1, 3, 4]).n_missing.item() == 1


@pytest.mark.filterwarnings("error")
def test_constant_samples_are_never_significant():
    assert stats.two_sample_t([0.35] * 17, [0.35] * 19).p.isna().all()
    assert stats.t_test(ONE.assign(y=0.1 + 0.2), "y", mu=0.3).p.isna().all()
    assert stats.correlation(WIDE.assign(reward=0.1), "reward", "punishment").r.isna().all()
    assert stats.two_sample_t([1.0] * 5, [0.1, 0.2, 0.6, 0.3]).p.item() < 0.05


def test_bonferroni():
    table = stats.bonferroni([0.01, 0.03, np.nan])
    np.testing.assert_allclose(table.p_bonferroni, [0.02, 0.06, np.nan])
    assert list(table.significant) == [True, False, False] and table.alpha_bonferroni[0] == 0.025
    tests = pd.DataFrame({"p": [0.3]})
    assert stats.bonferroni(tests, n_tests=4).p_bonferroni.item() == 1 and list(tests) == ["p"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.t_test(DATA, "y", between="sex"), "several rows"),
        (lambda: stats.t_test(FIRST, "y", between="type"), "several rows"),
        (lambda: stats.t_test(ONE, "y", between="sex", mu=1), "or else `mu`"),
        (lambda: stats.t_test(ONE, "y", between="sex", levels=["f", "x"]), "Unknown level"),
        (lambda: stats.t_test(ONE, "y", between="sex", subject="ID"), "Unknown column 'ID'"),
        (lambda: stats.t_test(ONE, "y", within="sex"), "at least 2"),
        (lambda: stats.t_test(ONE[:0], "y"), "no rows"),
        (lambda: stats.two_sample_t([1], [1, 2]), "at least 2"),
        (lambda: stats.two_sample_t([1, np.inf], [1, 2]), "infinite"),
        (lambda: stats.chi_square([[0.3, 0.7], [0.5, 0.5]]), "proportions"),
        (lambda: stats.chi_square([[0, 5], [0, 6]]), "empty"),
        (lambda: stats.chi_square(ONE), "name the two columns"),
        (lambda: stats.bonferroni([1.2]), "between 0 and 1"),
    ],
)
def test_refuses(call, message):
    with pytest.raises(InputError, match=message):
        call()


@given(st.integers(0, 1000), st.integers(3, 20), st.integers(3, 20))
def test_two_group_anova_is_the_squared_t(seed, n, m):
    data = pd.DataFrame({"g": ["a"] * n + ["b"] * m, "y": np.random.default_rng(seed).normal(size=n + m)})
    t = stats.t_test(data, "y", between="g", equal_var=True).t.item()
    assert stats.anova(data, "y", between="g").table.F.item() == pytest.approx(t**2)
