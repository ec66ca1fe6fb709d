"""The learners again, in plain Python and trial by trial, sharing no code with hierq."""

import cmath
import math

import numpy as np
import pandas as pd


def _exp(x):
    return cmath.exp(x) if isinstance(x, complex) else math.exp(x)


def _log(x):
    return cmath.log(x) if isinstance(x, complex) else math.log(x)


def _log_sigmoid(x):
    return -_log(1 + _exp(-x)) if x.real > 0 else x - _log(1 + _exp(x))


def steps(rows, learner, p, scale=1, toward="B"):
    """Yield (log probability, Q before, prediction error) for each of one subject's rows; None if missed.

    `p` is a dict of values or a function of the row. Complex values give derivatives by the complex step.
    """
    base, *parts = learner.split("+")
    memory = {}
    for row in rows:
        v = p(row) if callable(p) else p
        q0 = v.get("q0", 0.0)
        m = memory.setdefault(
            (row.get("session"), row["stimulus"]),
            {"A": q0, "B": q0, "last": None, "V": 0.0, "cA": 0.0, "cB": 0.0},
        )
        if pd.isna(row["choice"]):
            yield None
            continue
        c, other = row["choice"], "A" if row["choice"] == "B" else "B"
        rewarding = row.get("trial_type") == "reward"
        r0 = v.get("r0", 0.0) * (-1 if base == "r0_inverse" and not rewarding else 1)
        r0 = v.get("r0_reward" if rewarding else "r0_punish", r0)

        lead = m[c] - m[other]
        if "beta" in v:
            x = v["beta"] * lead
        elif v["temperature"] == 0:
            x = 0.0 if abs(lead) <= 1e-12 else math.copysign(math.inf, lead)
        else:
            x = lead / v["temperature"]
        if m["last"] is not None:
            x += v.get("perseveration", 0) * (1 if m["last"] == c else -1)
        x += v.get("trace_weight", 0) * (m["c" + c] - m["c" + other])
        x += (v.get("bias", 0) + v.get("pavlovian", 0) * m["V"]) * (1 if row.get("side", c) == toward else -1)
        log_p = _log_sigmoid(x)
        if "lapse" in v:
            log_p = _log((1 - v["lapse"]) * _exp(log_p) + v["lapse"] / 2)

        gain = v.get("alpha", v.get("alpha_gain", v.get("alpha_pos")))
        loss = v.get("alpha", v.get("alpha_loss", v.get("alpha_neg")))
        reward = row["outcome"] / scale or r0
        yield log_p, m[c], reward - m[c]
        for key in (c, "V"):
            error = reward - m[key]
            m[key] += (
                gain if (row["outcome"] if "outcome_rates" in parts else error.real) > 0 else loss
            ) * error
        if "forgone" in parts and not pd.isna(row["outcome_unchosen"]):
            m[other] += v["alpha_forgone"] * ((row["outcome_unchosen"] / scale or r0) - m[other])
        else:
            m[other] += v.get("forgetting", 0) * (q0 - m[other])
        m["c" + c] += v.get("trace_rate", 0) * (1 - m["c" + c])
        m["c" + other] -= v.get("trace_rate", 0) * m["c" + other]
        m["last"] = c


def log_likelihood(rows, learner, p, **options):
    return sum(step[0] for step in steps(rows, learner, p, **options) if step)


def gradient(rows, learner, p, **options):
    return [log_likelihood(rows, learner, p | {n: p[n] + 1e-40j}, **options).imag / 1e-40 for n in p]


def link(name, x):
    """The documented default link of a parameter: its value and slope."""
    cdf, pdf = 0.5 * math.erfc(-x / math.sqrt(2)), math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    if name == "temperature":
        return math.exp(x), math.exp(x)
    if name in ("perseveration", "trace_weight", "bias", "pavlovian"):
        return x, 1.0
    if name == "beta":
        return 10 * cdf, 10 * pdf
    return (2 * cdf - 1, 2 * pdf) if name.startswith(("r0", "q0")) else (cdf, pdf)


def by_subject(trials):
    return {subject: part.to_dict("records") for subject, part in trials.groupby("subject")}


def ragged_trials(seed, lengths=(90, 7, 1, 40, 33)):
    """Random choices on a task like the papers', with misses, two sessions and some forgone outcomes."""
    rng, parts = np.random.default_rng(seed), []
    for subject, n in enumerate(lengths):
        stimulus = rng.integers(4, size=n)
        sign = np.where(stimulus < 2, 1, -1)
        part = {
            "subject": f"p{subject}",
            "session": 1 + (np.arange(n) >= 60),
            "stimulus": stimulus,
            "trial_type": np.where(sign > 0, "reward", "punishment"),
            "choice": np.where(rng.random(n) < 0.1, None, rng.choice(["A", "B"], n)),
            "outcome": sign * rng.integers(2, size=n),
            "outcome_unchosen": np.where(rng.random(n) < 0.5, np.nan, sign * rng.integers(2, size=n)),
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)
