import numpy as np
import pandas as pd
import public_data
import pytest
from click.testing import CliRunner
from cohorts import cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

import hierq as hq
from hierq.cli import main
from hierq.mle.descent import descend

COLLINS = {"alphaRL": "alpha", "rho": "reliance", "K": "capacity", "forget": "decay", "epsilon": "lapse"}
COLLINS |= {"biasRL": "loss_learning", "biasWM": "loss_memory"}


@pytest.fixture(scope="module")
def trials():
    table = cohort("gain_loss", 10, 1, alpha_gain=0.5, alpha_loss=-1.8, temperature=-1.6)
    table.loc[::41, "choice"] = None
    return table.assign(half=np.where(table["trial"] <= 40, "early", "late"))


@pytest.fixture(scope="module")
def best(trials):
    return hq.fit_mle(trials, "gain_loss")


@given(st.integers(0, 999), st.integers(2, 3))
def test_descent_finds_the_end_of_a_curved_valley(seed, size):
    starts = np.random.default_rng(seed).uniform(-1, 2, (2, 5, size))
    points, values = descend(lambda x: (rosen(x.T), rosen_der(x.T).T), starts, 1e-12)
    assert values.max() < 1e-8 and np.abs(points - 1).max() < 1e-3


def test_the_optimum_is_at_least_the_refined_grids(trials, best):
    found, grid = best.estimates, hq.fit_grid(trials, "gain_loss", refine=True).estimates
    assert list(found) == [*grid.columns.drop("log_evidence"), "n_agree"]
    assert (found["nll"] < grid["nll"] + 0.01).all() and (found["nll"] - grid["nll"]).abs().median() < 1e-4
    np.testing.assert_allclose(-hq.log_likelihood(trials, "gain_loss", found), found["nll"])
    np.testing.assert_allclose(found["bic"] - found["aic"], 3 * (np.log(found["n_trials"]) - 2))
    for name in ("alpha_gain", "alpha_loss"):
        assert found[name].isin([0, 1]).equals(found["on_bound"].str.contains(name).astype(bool))
    assert found["on_bound"].any() and found["n_agree"].median() > 20


def test_cores_and_other_subjects_change_nothing(trials, best):
    pd.testing.assert_frame_equal(hq.fit_mle(trials, "gain_loss", cores=1).estimates, best.estimates)
    alone = hq.fit_mle(trials.query("subject == 's03'"), "gain_loss").estimates
    assert alone["nll"].item() == pytest.approx(best.estimates.loc["s03", "nll"], abs=1e-6)


def test_what_no_trial_bears_on_is_empty(trials):
    table = trials.query("subject != 's01' or trial_type == 'reward'")
    table = table.assign(choice=table["choice"].where(table["subject"] != "s02"))
    found, grid = (fit(table, "r0_split").estimates for fit in (hq.fit_mle, hq.fit_grid))
    assert found["n_parameters"].tolist()[:3] == [5, 4, 0] and found.loc["s02", "nll"] == 0
    assert found.iloc[:, :5].isna().equals(grid.iloc[:, :5].isna())
    assert (hq.fit_mle(trials, "q", fixed={"alpha": 0}).estimates["n_ties"] > 20).all()


def test_levels_that_carry_over(trials, best):
    table = trials.query("subject != 's01' or half == 'early'")
    joint = hq.fit_mle(table, "gain_loss", within="half").estimates
    np.testing.assert_allclose(-hq.log_likelihood(table, "gain_loss", joint, within="half"), joint["nll"])
    assert (joint["nll"].groupby("subject").sum() < best.estimates["nll"] + 1e-3).all()
    grid = hq.fit_grid(trials, "gain_loss", within="half")
    for level, window in [("early", "first 40"), ("late", "last 40")]:
        wanted = hq.fit_grid(trials, "gain_loss", window=window).estimates
        pd.testing.assert_frame_equal(grid.estimates.xs(level, level="half"), wanted, check_index_type=False)
    assert hq.regressors(grid, draws=5)["q_a"].notna().all()


def test_comparisons_take_it(trials, best):
    found = {"q": hq.fit_mle(trials, "q"), "gain_loss": best}
    table = hq.criteria(found)
    assert table.loc["BIC", "gain_loss"] == pytest.approx(best.estimates["bic"].sum())
    assert (table["clear_winner"] == "gain_loss").all() and hq.bms(found).evidence == "bic"
    with pytest.raises(hq.InputError, match="Not every fit offers"):
        hq.bms(found, evidence="grid")
    short = {"draws": 100, "tune": 50, "chains": 2, "random_seed": 1}
    with pytest.warns(hq.ConvergenceWarning):
        fits = {name: hq.fit(trials, name, **short) for name in ("gain_loss", "q+lapse")}
        whole, parity = hq.criteria(fits, unit="trial"), hq.parity(fits["gain_loss"], best)
    assert whole.loc["BIC", "gain_loss"] == table.loc["BIC", "gain_loss"]
    assert parity.subjects["nll_lost"].min() > 0 and "maximum likelihood" in parity.notes[0]


def test_choices_are_not_compared_with_choices_and_times(trials):
    timed = trials.assign(rt=np.random.default_rng(0).uniform(0.4, 2, len(trials)))
    found = {name: hq.fit_mle(timed, name, starts=2) for name in ("q", "q+diffusion")}
    for compare in (hq.bms, hq.criteria):
        with pytest.raises(hq.InputError, match=r"predicts .*time"):
            compare(found)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"starts": 0}, "at least 1"),
        ({"starts": 10**6}, "limit"),
        ({"fixed": {"temperature": 0}}, "fit_grid"),
    ],
)
def test_refusals(trials, options, words):
    with pytest.raises(hq.InputError, match=words):
        hq.fit_mle(trials, "q", **options)


def test_the_command(trials, best, tmp_path):
    trials.to_csv(tmp_path / "t.csv", index=False)
    words = [
        "mle",
        str(tmp_path / "t.csv"),
        "--learner",
        "gain_loss",
        "--by",
        "group",
        "--out",
        str(tmp_path),
    ]
    assert CliRunner().invoke(main, words).exit_code == 0
    written = pd.read_csv(tmp_path / "mle.csv")
    np.testing.assert_allclose(written["nll"], best.estimates["nll"], rtol=1e-5)
    assert "group" in written and (tmp_path / "mle_summary.csv").exists()


@pytest.mark.realdata
def test_collins_likelihoods_and_optima(real_data):
    trials = public_data.collins(real_data)
    hers = pd.read_csv(real_data / "collins2012/reference_fits.csv")
    hers = hers.query("model_index == 2").rename(columns=COLLINS).set_index("subject")
    at_hers = hq.log_likelihood(trials, "working_memory", hers)
    assert len(hers) == 79 and list(map(str, at_hers.index)) == list(map(str, hers.index))
    np.testing.assert_allclose(at_hers, hers["loglik"], rtol=0, atol=1e-8)
    found = hq.fit_mle(trials, "working_memory", fixed={"loss_learning": 0}).estimates
    assert (found["nll"] < 0.01 - at_hers).mean() >= 0.95


@pytest.mark.realdata
def test_kool_likelihoods(real_data):
    trials = public_data.kool(real_data)
    fits = pd.read_csv(real_data / "kool2016/reference_fits.csv")
    hybrids = fits[fits["model"].str.startswith("hybrid")].fillna(0)
    hybrids = hybrids.rename(columns={"lambda": "eligibility", "w": "model_based"})
    assert (hybrids["response_stick"] != 0).any()
    for _, theirs in hybrids.assign(repeat=hybrids["beta"] * hybrids["response_stick"]).groupby("model"):
        own = trials[trials["subject"].astype(int).isin(theirs["subject"])]
        found = hq.log_likelihood(own, "two_step+repeat", theirs).rename(int)
        np.testing.assert_allclose(found[theirs["subject"]], theirs["loglik"], rtol=0, atol=1e-8)
