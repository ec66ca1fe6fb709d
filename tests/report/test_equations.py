"""The equations that a report prints compute what the learner's step computes."""

import math
import re

import numpy as np
import pytensor.tensor as pt
import pytest

import hierq as hq
from hierq.learners.program import apply, as_node, substitute, switch, symbol
from hierq.report.equations import equations, expression

FUNCTIONS = {"exp": math.exp, "logistic": lambda x: 1 / (1 + math.exp(-x)), "max": max, "min": min}
SIGNS = {"−": "-", "×": "*", "^": "**", "≥": ">=", "≤": "<=", "≠": "!=", " = ": " == ", ", else": " else"}


def value_of(text, known):
    """Read printed notation by Python's own rules of precedence, which are those of arithmetic."""

    def python(part):
        for sign, plain in (SIGNS | {"#": "u", "[": "(", "]": ")"}).items():
            part = part.replace(sign, plain)
        return part

    main, *shared = text.split("\n    where ")
    known = FUNCTIONS | known
    for name, _, part in (line.partition(" = ") for line in shared):
        known[python(name)] = eval(python(part), known)
    return eval(python(main), known)


def random_node(rng, pool):
    a, b, c = (pool[i] for i in rng.integers(len(pool), size=3))
    forms = [a + b, a - b, a * b, a / (2 + b * b), -a, a > b, switch(a > c, b, c), switch(a, b, c)]
    forms += [apply("sigmoid", apply("clip", a, -5, 5)), apply("maximum", a, b), apply("ge", 0.5, a)]
    return [*forms, apply("pow", 1 + a * a, -apply("minimum", b * b, 2))][rng.integers(len(forms) + 1)]


def test_random_arithmetic_reads_as_it_computes():
    rng = np.random.default_rng(1)
    for _ in range(300):
        known = dict(zip("xyz", rng.normal(size=3).tolist(), strict=True))
        pool = [*map(symbol, known), as_node(-2)]
        for _ in range(8):
            pool.append(random_node(rng, pool[-5:]))
        text = expression(pool[-1], {symbol(name): name for name in known})
        true = substitute({0: pool[-1]}, {symbol(name): x for name, x in known.items()})[0].value
        assert value_of(text, known) == pytest.approx(true, rel=1e-4, abs=1e-5), text


def test_the_text_grows_linearly_with_the_step():
    x = root = symbol("x")
    for _ in range(200):
        root = root * x + apply("sigmoid", root)
    assert len(expression(root, {x: "x"})) < 200 * 100


def per_option(state, trial, p):
    error = trial.outcome - state.q[trial.choice]
    return {"logit": p.beta * state.q, "q": state.q + p.rate * trial.chosen * error, "error": error}


def two_numbers(state, trial, p):
    error = trial.outcome - pt.switch(trial.choice > 0, state.q_b, state.q_a)
    q_a, q_b = state.q_a + (1 - trial.choice) * p.rate * error, state.q_b + trial.choice * p.rate * error
    return {"logit": p.beta * (state.q_b - state.q_a), "q_a": q_a, "q_b": q_b, "error": error}


@pytest.mark.parametrize(
    ("step", "start", "options"),
    [(per_option, {"q": hq.State(0.5, per_option=True)}, 4), (two_numbers, {"q_a": 0.5, "q_b": 0.5}, 2)],
)
def test_a_rule_for_every_option_is_written_once(step, start, options):
    lines, key = equations(hq.Learner("own", {"rate": (0, 1), "beta": (0, 9)}, start, step), options)
    assert lines["At the start"] == ["q(option) = 0.5"] and "exp(logit)" in key
    assert lines["After each outcome"] == [
        "error = outcome − q(chosen)",
        "q(chosen) ← q(chosen) + rate × error",
        "q(other) stays as it is",
    ]


def test_a_rule_that_differs_by_option_is_written_out():
    def step(state, trial, p):
        rates = pt.stack([p.q, pt.gammaln(trial.stake)])
        return {"logit": state.q, "q": state.q + rates * trial.chosen}

    lines, key = equations(hq.Learner("own", {"q": (0, 1)}, {"q": hq.State(per_option=True)}, step), 2)
    assert lines["After each outcome"] == [
        "q(A) ← q(A) + parameter q × (1 − choice)",
        "q(B) ← q(B) + gammaln(stake(t)) × choice",
    ]
    assert re.search(r"choice is 0.*\(t\) marks", key)
