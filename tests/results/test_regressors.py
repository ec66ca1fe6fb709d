"""Regressors of grid fits, against a plain learner."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import hierq as hq

GRID = {"alpha": [0.3], "temperature": [0.5]}


def table(labels, n_offered):
    rng, rows = np.random.default_rng(0), []
    for trial in range(40):
        offered = rng.choice(labels, rng.integers(2, n_offered + 1), replace=False).tolist()
        choice = None if trial == 3 else offered[0]
        row = {
            "subject": "s",
            "trial": trial + 1,
            "choice": choice,
            "outcome": int(rng.integers(2)),
            "late": trial > 33,
        }
        rows.append(row | dict(zip("xyz", rng.permutation(offered).tolist(), strict=False)))
    trials = pd.DataFrame(rows).assign(onset=2.0 * np.arange(40), q_a="mine")
    return hq.read_trials(trials, offered=list("xyz"[:n_offered]), test={"late": True})


@pytest.mark.parametrize(
    ("labels", "n_offered"), [(["cat", "dog", "eel", "fox"], 3), (["b", "c", "choice"], 2)]
)
def test_probabilities_are_named_by_label_for_any_options(labels, n_offered):
    trials = table(labels, n_offered)
    found = hq.regressors(hq.fit_grid(trials, "q", grid=GRID, cores=1), draws=2)
    names = {label: f"p_option_{label}" if label in ("b", "choice") else f"p_{label}" for label in labels}
    q = dict.fromkeys(labels, 0.0)
    for row in found.to_dict("records"):
        offered = [row[side] for side in "xyz"[:n_offered] if pd.notna(row[side])]
        chances = dict(zip(offered, softmax([q[label] / 0.5 for label in offered]), strict=True))
        np.testing.assert_allclose([row[names[k]] for k in labels], [chances.get(k, np.nan) for k in labels])
        wanted = [np.nan] * 3
        if pd.notna(choice := row["choice"]):
            wanted = [chances[choice], q[choice], row["outcome"] - q[choice]]
            q[choice] += 0 if row["late"] else 0.3 * wanted[2]
        np.testing.assert_allclose([row["p_choice"], row["q_chosen"], row["prediction_error"]], wanted)
    assert found["onset"].equals(trials["onset"]) and found["q_a_given"].eq("mine").all()
    assert not found.columns.str.startswith("hierq_").any() and found.columns.is_unique


def test_an_optimisers_regressors_give_its_likelihood_and_no_intervals():
    trials = hq.datasets.trial_order().query("subject <= 's03' and trial_type == 'reward'")
    fit = hq.fit_mle(trials, "r0_split", cores=1)
    found = hq.regressors(fit)
    np.testing.assert_allclose(
        -np.log(found["p_choice"]).groupby(found["subject"]).sum(), fit.estimates["nll"]
    )
    assert "p_choice_sd" not in found
