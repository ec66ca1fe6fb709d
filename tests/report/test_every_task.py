"""The report, the plots, the regressors and the saved file, for each kind of task."""

import html

import numpy as np
import pandas as pd
import pytest
import schedules
from pages import Page

import hierq as hq

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")]


def simulated(task, learner):
    centres = {name: p.natural(p.prior("mean").location) for name, p in learner.parameters.items()}
    return schedules.play(task, learner, pd.DataFrame(centres, range(1, 7)), seed=1)


def with_times(trials):
    """Times that no model made, in milliseconds, of which three cannot be used."""
    times = np.random.default_rng(0).gamma(4, 100, len(trials)) + 300
    times[:3] = 0, -1, np.nan
    return trials.assign(rt=times)


@pytest.mark.parametrize(
    ("task", "name", "words"),
    [
        (schedules.selection, "gain_loss+relative", "Test trials (180)"),
        (schedules.go_nogo, "q+sensitivity+pavlovian+bias", "Guitart-Masip"),
        (schedules.iowa, "orl", "600 choices"),
        (schedules.restless, "kalman", "600 choices"),
        (schedules.working_memory, "working_memory", "afresh with each block"),
        (schedules.two_step, "two_step", "choices at two stages"),
        (schedules.selection, "q+diffusion", "On 3 trials the time was zero, negative or missing"),
    ],
)
def test_a_saved_fit_gives_a_whole_report(task, name, words, tmp_path):
    timed = name.endswith("+diffusion")
    trials = simulated(task, hq.learner(name.removesuffix("+diffusion")))
    trials = trials.assign(group=np.where(trials["subject"] < 4, "a", "b"))
    options = {"draws": 20, "tune": 30, "chains": 2, "cores": 1, "random_seed": 1}
    fit = hq.fit(with_times(trials) if timed else trials, name, by="group", **options)
    loaded = hq.load(fit.save(tmp_path / "fit.nc"))
    page = loaded.report(tmp_path / "report.html", loo=False).read_text(encoding="utf-8")
    assert Page(tmp_path / "report.html").internals == []
    assert words in page and "could not be" not in page
    assert all(reference in html.unescape(page) for reference in fit.learner.sources.values())
    checks = [hq.predictive_check(one, draws=4).tables for one in (fit, loaded)]
    assert checks[0].keys() == checks[1].keys() and all(checks[0][t].equals(checks[1][t]) for t in checks[0])

    found = hq.regressors(loaded, draws=4)
    labels = found["choice"].astype(str).unique()
    np.testing.assert_allclose(found[[f"p_{label}" for label in labels]].sum(axis=1), 1)
    for label in labels:
        own = found[found["choice"].astype(str) == label]
        np.testing.assert_allclose(own[f"p_{label}"], own["p_choice"])
    assert "second_q_chosen" not in found
