import json
import math

import numpy as np
import pytensor.tensor as pt
import pytest
import reference
from cohorts import cohort
from markdown import run_page

import hierq as hq
from hierq.learners.description import describe, restore
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.lanes import encode
from hierq.trials import as_trials

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
QUICK = {"draws": 150, "tune": 80, "chains": 2, "random_seed": 1}


@pytest.fixture(scope="module")
def pearce_hall():
    return run_page("docs/own-learner.md")["attentive"]


def test_the_learner_in_the_docs_matches_a_plain_loop(pearce_hall):
    trials, memory, total = reference.ragged_trials(1), {}, 0
    for row in trials.dropna(subset="choice").itertuples():
        m = memory.setdefault((row.subject, row.session, row.stimulus), {"A": 0, "B": 0, "attention": 1})
        total += 5 * m[row.choice] - math.log(math.exp(5 * m["A"]) + math.exp(5 * m["B"]))
        error = row.outcome - m[row.choice]
        m[row.choice] += 0.5 * m["attention"] * error
        m["attention"] += 0.5 * (abs(error) - m["attention"])
    assert hq.log_likelihood(
        trials, pearce_hall, {"rate": 0.5, "eta": 0.5, "beta": 5}
    ).sum() == pytest.approx(total, rel=1e-9)
    kernel = likelihood(pearce_hall, encode(as_trials(trials), pearce_hall))
    assert kernel.trials.ndim == 3 and kernel(np.zeros((5, 3)))[0] == pytest.approx(total, rel=1e-9)


def test_it_gets_everything_with_no_more_code(pearce_hall, tmp_path):
    trials = cohort(pearce_hall, 16, 1, n_trials=160, beta=np.repeat([0.3, -0.9], 8))
    fit = hq.fit(trials, pearce_hall, by="group", **QUICK)
    assert fit.contrast("beta")["hdi_low"].item() > 0
    assert hq.parity(fit, hq.fit_grid(trials, pearce_hall)).parameters.loc["beta", "pearson"] > 0.5
    loaded = hq.load(fit.save(tmp_path / "fit.nc"))
    assert hq.compare({"before": fit, "after": loaded})["elpd_diff"].abs().max() < 1e-6
    np.testing.assert_allclose(hq.regressors(loaded)["attention"], hq.regressors(fit)["attention"])

    described = describe(pearce_hall)
    described["program"]["nodes"][-1][0] = "__import__('os').abort"
    with pytest.raises(hq.InputError, match="unknown operation"):
        restore(described).graph()


def test_every_operation_of_the_kernel_agrees_with_pytensor():
    def step(state, trial, p):
        a, b = state.v + p.w, trial.outcome + 1.5 * p.u
        terms = [
            a / (2 + b**2),
            pt.sqrt(1 + pt.sqr(a)),
            pt.exp(-abs(a)),
            pt.log(2 + a * a),
            pt.tanh(b),
            pt.sigmoid(a),
        ]
        terms += [pt.softplus(b), pt.erf(a), pt.erfc(b), pt.log1p(abs(b)), pt.expm1(-abs(b)), pt.sign(a) * b]
        terms += [
            pt.maximum(a, b),
            pt.minimum(a, b),
            pt.clip(b, -0.3, 0.4),
            (1 + abs(a)) ** p.u,
            pt.reciprocal(3 + a * a),
        ]
        terms += [pt.switch(((a >= 0.3) & ~(b < 0)) | pt.neq(trial.choice, 0), a, -b), (a <= b) * b]
        return {"logit": state.v, "v": pt.tanh(0.1 * sum(terms))}

    learner = hq.Learner("zoo", {"w": (None, None), "u": (None, None)}, lambda p: {"v": p.w / 2}, step)
    trials, x = reference.ragged_trials(2, [40]), np.array([[0.21, -0.37]])

    def plain(w, u, model=learner):
        return hq.log_likelihood(trials, model, {"w": w, "u": u}).item()

    kernel = likelihood(learner, encode(as_trials(trials), learner))
    assert kernel.trials.ndim == 3 and kernel(x)[0] == pytest.approx(plain(*x[0]), rel=1e-9)
    assert kernel(x)[1][0] == pytest.approx(
        [(plain(*(x[0] + e)) - plain(*(x[0] - e))) / 2e-6 for e in 1e-6 * np.eye(2)], rel=1e-5
    )
    assert plain(*x[0], restore(json.loads(json.dumps(describe(learner))))) == pytest.approx(
        plain(*x[0]), rel=1e-12
    )


@pytest.mark.slow
def test_a_step_that_the_kernel_cannot_take_runs_as_a_scan(tmp_path):
    def step(state, trial, p):
        change = p.alpha * pt.tan(
            pt.arctan(trial.outcome - pt.switch(trial.choice > 0, state.q_b, state.q_a))
        )
        q = {"q_a": state.q_a + (1 - trial.choice) * change, "q_b": state.q_b + trial.choice * change}
        return {"logit": (state.q_b - state.q_a) / p.temperature, **q}

    roundabout = hq.Learner("roundabout", hq.learner("q").parameters, {"q_a": 0, "q_b": 0}, step)
    assert describe(roundabout)["program"] is None
    trials, grid = cohort("q", 6, 1, n_trials=40), {"temperature": [0.1, 0.3, 1]}
    np.testing.assert_allclose(
        *(hq.fit_grid(trials, model, grid=grid).estimates["nll"] for model in (roundabout, "q"))
    )
    fits = {str(i): hq.fit(trials, model, **QUICK) for i, model in enumerate((roundabout, "q"))}
    assert fits["0"].summary()["median"].tolist() == pytest.approx(
        fits["1"].summary()["median"].tolist(), abs=0.06
    )
    assert hq.compare(fits, "waic")["elpd_diff"].abs().max() < 1

    path = fits["0"].save(tmp_path / "fit.nc")
    assert hq.load(path).summary().equals(fits["0"].summary())
    with pytest.raises(hq.InputError, match="Supply it again"):
        hq.regressors(hq.load(path))
    assert hq.regressors(hq.load(path, roundabout)).equals(hq.regressors(fits["0"]))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s, t, p: {"logit": p.w * t.choice, "v": s.v}, "comes after the choice"),
        (lambda s, t, p: {"logit": p.w}, "does not return 'v'"),
        (lambda s, t, p: {"logit": p.w if s.v > 0 else 0, "v": s.v}, "pt.switch, not `if`"),
        (lambda s, t, p: {"logit": p.w, "v": t.reward}, "'outcome'"),
    ],
)
def test_a_faulty_step_is_explained(step, message):
    with pytest.raises(hq.InputError, match=message):
        hq.log_likelihood(
            reference.ragged_trials(1), hq.Learner("faulty", {"w": (0, 1)}, {"v": 0}, step), {"w": 0.5}
        )
