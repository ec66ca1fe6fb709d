"""The ANOVA against R's afex and car (tests/r/reference.R), and its handling of awkward designs."""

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
EXPECTED = pd.read_csv(R / "anova.csv")
ALL, BOTH = ["group", "sex", "drug"], ["block", "type"]
HOLED = DATA.query("not (group == 'g1' and sex == 'f' and drug == 'no')")
INCOMPLETE = DATA.query("not (subject in ['s04', 's20'] and block == 4 and type == 'reward')")
REWARD, ONE = "type == 'reward'", "type == 'reward' and block == 1"
CASES = {
    "mixed3": (DATA, dict(within=BOTH, between=ALL)),
    "mixed2": (DATA, dict(within=BOTH, between=["group", "sex"], ss_type=2)),
    "within": (DATA, dict(within=BOTH)),
    "incomplete": (INCOMPLETE, dict(within=BOTH, between="group")),
    "limited3": (HOLED.query(REWARD), dict(within="block", between=ALL, max_order=2)),
    "limited2": (HOLED.query(REWARD), dict(within="block", between=ALL, max_order=2, ss_type=2)),
    "between3": (DATA.query(ONE), dict(between=ALL)),
    "empty2": (HOLED.query(ONE), dict(between=ALL, ss_type=2)),
}


@pytest.mark.parametrize("case", CASES)
def test_matches_r(case):
    data, design = CASES[case]
    table = stats.anova(data, "y", **design).table
    expected = EXPECTED[EXPECTED.case == case].drop(columns="case").set_index("effect")
    assert list(table.index) == list(expected.index)
    for column in expected:
        known = expected[column].dropna()
        np.testing.assert_allclose(table.loc[known.index, column], known, rtol=1e-8, err_msg=column)


def test_correction_follows_mauchly():
    table = stats.anova(DATA, "y", within=BOTH).table
    assert table.corrected.to_dict() == {"block": True, "type": False, "block:type": False}
    block, interaction = table.loc["block"], table.loc["block:type"]
    assert (block.p, block.df1, block.df2) == (block.p_gg, 3 * block.epsilon, 120 * block.epsilon)
    assert (interaction.p, interaction.df1) == (interaction.p_uncorrected, 3)
    assert stats.anova(DATA, "y", within=BOTH, correction="always").table.corrected["block:type"]
    assert not stats.anova(DATA, "y", within=BOTH, correction="never").table.corrected.any()


def test_corrects_where_subjects_are_too_few_for_mauchly():
    row = stats.anova(DATA.query(f"{REWARD} and subject < 's04'"), "y", within="block").table.loc["block"]
    assert np.isnan(row.mauchly_p) and row.corrected


def test_lists_incomplete_subjects():
    as_nan = DATA.assign(y=INCOMPLETE.y)
    for data in (INCOMPLETE, as_nan):
        result = stats.anova(data, "y", within=BOTH, between="group")
        assert result.excluded.to_numpy().tolist() == [[s, "block=4, type=reward"] for s in ("s04", "s20")]
        assert result.n_subjects == 39 and "s20" in repr(result)


def test_names_empty_cells():
    with pytest.raises(InputError, match=r"group=g1, sex=f, drug=no.*ss_type=2.*max_order"):
        stats.anova(HOLED, "y", within=BOTH, between=ALL)
    result = stats.anova(HOLED.query(ONE), "y", between=["group", "sex", "drug"], ss_type=2)
    assert result.empty_cells == ["group=g1, sex=f, drug=no"]


def test_untestable_effects_have_no_f():
    data = DATA.query(f"{ONE} and not (sex == 'f' and drug == 'no')")
    table = stats.anova(data, "y", between=["sex", "drug"], ss_type=2).table
    assert table.F.isna().tolist() == [False, False, True]
    for y in (0.35, DATA.block * 0.1):
        assert stats.anova(DATA.assign(y=y), "y", within=BOTH, between="sex").table.p.isna().all()


def test_levene_of_each_cell():
    result = stats.anova(DATA, "y", within=BOTH, between="group")
    expected = pd.read_csv(R / "tests.csv", index_col="case").p["levene"]
    assert result.levene.p["block=1, type=reward"] == pytest.approx(expected)


def test_names_stay_text():
    name = "<script>I(1 + x)"
    result = stats.anova(DATA.query(ONE).rename(columns={"sex": name}), "y", between=name)
    assert list(result.table.index) == [name] and "<script>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("data", "design", "message"),
    [
        (DATA, dict(within="block"), "several rows"),
        (DATA, dict(between="group"), "several rows"),
        (DATA, dict(), "needs a factor"),
        (DATA, dict(within="blok"), "Unknown column"),
        (DATA, dict(within=BOTH, between="type"), "named twice"),
        (DATA, dict(within=[*BOTH, "sex"]), "No subject has"),
        (DATA.assign(late=DATA.block > 2), dict(within=BOTH, between="late"), "changes within"),
        (DATA.query(REWARD), dict(within=BOTH), "fewer than two levels"),
        (DATA.assign(sex=DATA.sex.where(DATA.subject != "s03")), dict(within=BOTH, between="sex"), "s03"),
        (DATA.drop(columns="subject"), dict(within=BOTH), "whose each row"),
        (DATA.query("subject == 's01'"), dict(within=BOTH), "no degrees of freedom"),
        (DATA.assign(y="high"), dict(within=BOTH), "numbers"),
        (DATA.assign(a=DATA.subject, b=DATA.subject), dict(within=BOTH, between=["a", "b"]), "256 cells"),
    ],
)
def test_refuses(data, design, message):
    with pytest.raises(InputError, match=message):
        stats.anova(data, "y", **design)


@given(st.integers(0, 1000), st.floats(0.01, 100), st.floats(-1e3, 1e3))
def test_order_and_units_do_not_matter(seed, scale, shift):
    changed = DATA.sample(frac=1, random_state=seed).assign(y=lambda d: d.y * scale + shift)
    a, b = (stats.anova(d, "y", within=BOTH, between="group").table for d in (DATA, changed))
    np.testing.assert_allclose(a[["F", "epsilon", "p"]], b[["F", "epsilon", "p"]], rtol=1e-6)
