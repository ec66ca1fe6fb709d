"""Wrote format-1.zip, from simulated trials, under hierq 0.1.0. It runs under that version only."""

import json
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor.tensor as pt

import hierq as hq

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
people = [f"s{i:02}" for i in range(12)]
values = pd.DataFrame({"alpha": rng.uniform(0.1, 0.5, 12), "temperature": 0.3}, people)
trials = hq.simulate("q", values, hq.make_task(people, n_trials=40, random_seed=1), random_seed=1)
n = trials["subject"].str[1:].astype(int)
trials = trials.assign(
    group=np.where(n < 6, "a", "b"),
    site=np.array(list("xyz"))[n % 3],
    code=n % 3 + 1,
    age=np.where(n == 4, -999, 20 + n**2 % 37),
    half=np.where(trials["trial"] <= 20, "first", "second"),
    rt=rng.integers(300, 900, len(trials)),
    side=rng.choice(["left", "right"], len(trials)),
    outcome_unchosen=np.where(
        rng.random(len(trials)) < 0.5, trials["outcome"].sample(frac=1, random_state=1), np.nan
    ),
    # Names that later versions might read.
    trial_num=rng.permutation(len(trials)),
    test=n % 2,
    forced=n % 2,
    restart=trials["trial"] % 2,
)
trials.loc[[5, 70], "choice"] = None
late = trials["trial"] > 20
odd = trials.assign(outcome=trials["outcome"].mask(trials.index == trials["outcome"].idxmin(), -999))
visits = trials.assign(session=late + 1, group=np.where(late, "a", "b"), trial=(trials["trial"] - 1) % 20 + 1)


def pearce_hall(state, trial, p):
    error = trial.outcome - pt.switch(trial.choice > 0, state.q_b, state.q_a)
    change = p.kappa * state.attention * error
    return {
        "logit": (state.q_b - state.q_a) / p.temperature + 0.1 * trial.valence,
        "q_a": state.q_a + (1 - trial.choice) * change,
        "q_b": state.q_b + trial.choice * change,
        "attention": state.attention + p.eta * (abs(error) - state.attention),
        "prediction_error": error,
    }


own = hq.Learner(
    "pearce_hall",
    {"kappa": (0, 1), "eta": (0, 1), "temperature": hq.Parameter(0, mean="Normal(-1, 1)")},
    {"q_a": 0, "q_b": 0, "attention": 1},
    pearce_hall,
)
parts = "r0_perseveration+trace+lapse+bias+pavlovian+initial_q+forgetting+forgone+outcome_rates"
FITS = {
    "within": (hq.read_trials(odd, within="half", outcome_scale=50), "r0_split", {"by": "group"}),
    "recounted": (visits.drop(columns=["session", "group"]), "q", {"within": "half", "carry_over": True}),
    "carry-over": (trials, "q", {"within": "half", "carry_over": True, "window": (3, 14)}),
    "sessions": (visits, "q", {"by": "group"}),
    "window": (trials.drop(columns="trial"), "r0_inverse", {"window": "last 20", "outcome_scale": 100}),
    "formula": (
        trials,
        "gain_loss",
        {
            "formula": {
                "alpha_gain": "site:group",
                "alpha_loss": "code + age",
                "all": "site * group + age:site",
            }
        },
    ),
    "group-sd": (trials, "pst_gainloss_Q", {"by": "group", "group_sd": True}),
    "correlated": (trials, "r0", {"correlated": True, "fixed": {"alpha_loss": 0.2}}),
    "unpooled": (trials, "q", {"pooling": "none"}),
    "complete": (trials, "q", {"pooling": "complete", "by": "site"}),
    "own-learner": (trials, own, {"by": "group"}),
    "parts": (trials, hq.learner(parts, toward="left"), {"by": "group"}),
}
TABLES = {
    "summary": hq.Fit.summary,
    "subjects": hq.Fit.subjects,
    "contrast": hq.Fit.contrast,
    "priors": lambda fit: fit.priors,
    "reliability": hq.Fit.reliability,
    "correlations": hq.Fit.correlations,
    "slope": lambda fit: fit.slope("temperature", "age", at="x"),
    "diagnostics": lambda fit: fit.diagnostics.groups,
    "p_choice": lambda fit: hq.regressors(fit)[["p_choice"]],
}

with zipfile.ZipFile(Path(__file__).with_name("format-1.zip"), "w", zipfile.ZIP_LZMA) as archive:
    for name, (table, learner, settings) in FITS.items():
        fit = hq.fit(table, learner, draws=6, tune=20, chains=2, cores=1, random_seed=1, **settings)
        with tempfile.TemporaryDirectory() as folder:
            archive.write(fit.save(Path(folder, "fit.nc")), f"{name}.nc")
        tables = {}
        for title, make in TABLES.items():
            try:
                found = make(fit)
                tables[title] = found.reset_index(drop=not any(found.index.names)).to_dict("list")
            except hq.InputError:
                pass
        archive.writestr(f"{name}.json", json.dumps(tables))
