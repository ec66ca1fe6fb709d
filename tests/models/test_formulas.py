"""How formulas are coded, and the designs that are too ambiguous to fit."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from hypothesis import given
from hypothesis import strategies as st

import hierq as hq
from hierq.models.formula import Formula
from hierq.models.problem import Problem, Settings

N = 24


@pytest.fixture(scope="module")
def trials():
    return cohort("q", N, 1, n_trials=40)


def pose(trials, traits=None, **settings):
    number = trials["subject"].str[-2:].astype(int)
    traits = {name: np.resize(values, N)[number] for name, values in (traits or {}).items()}
    return Problem(trials.assign(**traits), hq.learner("q"), Settings(**settings))


def covariance(text, frame, factors):
    matrix = Formula.parse(text).bind(frame, factors).matrix(frame, len(frame))
    return matrix @ matrix.T


@given(st.integers(2, 4), st.integers(2, 4), st.sampled_from(["a:b", "b:a", "a + b:a", "b + a:b", "b * a"]))
def test_spellings_of_one_model_have_one_prior(n_a, n_b, text):
    frame = pd.DataFrame(itertools.product(range(n_a), range(n_b)), columns=["a", "b"])
    np.testing.assert_allclose(covariance(text, frame, "ab"), covariance("a * b", frame, "ab"), atol=1e-12)


@pytest.mark.parametrize("n", [2, 3, 100])
def test_every_difference_between_levels_has_the_effect_prior(n):
    found = covariance("site", pd.DataFrame({"site": [f"x{i}" for i in range(n)]}), ["site"])
    variances = np.diag(found)[:, None] + np.diag(found) - 2 * found
    np.testing.assert_allclose(variances, 1 - np.eye(n), atol=1e-12)


@pytest.mark.parametrize(
    ("column", "values"),
    [("arm", [1, 2, 3]), ("arm", [0.0, 1.0, 2.0, 3.0, 4.0]), ("arm", [10, 20, 30]), ("group", range(12))],
)
def test_groups_coded_as_numbers_are_asked_about(trials, column, values):
    with pytest.raises(hq.InputError, match="labels or amounts") as caught:
        pose(trials, {column: values}, formula=column)
    factor, line = re.findall(r"[CI]\(\w+\)", str(caught.value))
    assert len(pose(trials, {column: values}, formula=factor).design.groups) == len(values)
    assert pose(trials, {column: values}, formula=line).design.covariates == [column]
    assert len(pose(trials, {column: values}, by=column).design.groups) == len(values)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (np.arange(20, 68, 2), [-999]),
        (np.arange(20, 68, 2), [999, -99]),
        (np.arange(20, 68, 2), [4500]),
        (np.arange(24) * 5000 + 9000, [-999]),
        (np.arange(24), [-1]),
        ([0, 1], [99]),
        (np.linspace(-2, 2, 24), [-9]),
    ],
)
def test_codes_for_missing_values_are_asked_about(trials, usual, odd):
    values = np.resize(usual, N).astype(float)
    pose(trials, {"score": values}, formula="score")
    values[5 : 5 + len(odd)] = odd
    with pytest.raises(hq.InputError, match=rf"'score' is .*'{odd[0]}'.* subject 's05'.*I\(score\)"):
        pose(trials, {"score": values}, formula="score")
    assert pose(trials, {"score": values}, formula="I(score)").design.covariates == ["score"]


@pytest.mark.parametrize(
    "values",
    [[18, 19, 19, 20, 21, 22, 23], np.arange(76, 100), np.arange(-12, 12), np.exp(np.linspace(-2, 3, N))],
)
def test_ordinary_covariates_pass(trials, values):
    assert pose(trials, {"score": values}, formula="score").design.covariates == ["score"]


@pytest.mark.parametrize("column", ["group", "diagnosis"])
@pytest.mark.parametrize("how", ["by", "formula"])
@pytest.mark.parametrize("dated", [False, True])
def test_ids_that_groups_share_are_asked_about(trials, column, how, dated):
    number = trials["subject"].str[1:].astype(int)
    session = number * 7 % N if dated else number // 12
    shared = trials.rename(columns={"group": column}).assign(
        subject=(number % 12).map("s{:02}".format), session=session
    )
    with pytest.raises(hq.InputError, match=f"within='{column}'.*share an ID") as caught:
        pose(shared, **{how: column})
    assert pose(shared, **{how: column}, within=column).repeated
    names = {"trials": shared}
    exec(re.search(r"as in (trials.*?astype\(str\))\. If", str(caught.value))[1], names)
    apart = pose(names["trials"], **{how: column})
    assert len(apart.lanes.subjects) == N and not apart.repeated


def test_sessions_that_are_plainly_the_same_peoples_need_no_within(trials):
    twice = pd.concat([trials.assign(session=1), trials.assign(session=2)], ignore_index=True)
    fixed_order = twice.assign(drug=twice["session"].map({1: "off", 2: "on"}))
    crossover = twice.assign(drug=np.where((twice["session"] == 1) == (twice["group"] == "a"), "off", "on"))
    assert pose(twice, by="session").lanes.within == ("session",)
    assert pose(fixed_order, formula="group + drug").lanes.within == ("drug",)
    assert pose(crossover, by="drug").lanes.within == ("drug",)
