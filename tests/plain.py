"""The learners of other tasks in plain Python, from their published equations, sharing no code with hierq.

Values are kept in dicts by label. Complex parameter values give derivatives by the complex step.
"""

import cmath
import math
from collections import defaultdict

import numpy as np
import pandas as pd


def softmax(scores):
    top = max(score.real for score in scores.values())
    weights = {option: cmath.exp(score - top) for option, score in scores.items()}
    return {option: weight / sum(weights.values()) for option, weight in weights.items()}


def sign(x):
    return (x.real > 0) - (x.real < 0)


def learn(base, m, option, r, v):
    """One option's state after it gave `r`."""
    q, error = m["q"][option], r - m["q"][option]
    if base in ("pvl_delta", "vpp"):
        size = 0 if r == 0 else (sign(r) * r) ** v["shape"]
        return {"q": q + v["alpha"] * ((size if r.real >= 0 else -v["loss_aversion"] * size) - q)}
    if base == "ewa":
        n = m["n"][option]
        return {"q": (v["phi"] * n * q + r) / (v["rho"] * n + 1), "n": v["rho"] * n + 1}
    if base == "pearce_hall":
        a = 1 + m["a"][option]
        rate = min(v["alpha"] * a, 1, key=lambda x: x.real)
        return {"q": q + rate * error, "a": a + v["eta"] * (sign(error) * error - a) - 1}
    if base == "confirmation":
        return {"q": q + v["alpha_confirm" if error.real > 0 else "alpha_disconfirm"] * error}
    good = r.real >= 0 if base == "orl" else error.real > 0
    return {"q": q + v.get("alpha", v.get("alpha_gain" if good else "alpha_loss")) * error}


def scores(base, m, options, v):
    if base in ("pvl_delta", "vpp"):
        return {o: (3 ** v["consistency"] - 1) * m["q"][o] + m["h"][o] for o in options}
    if base == "orl":
        return {
            o: m["q"][o] + v["frequency_weight"] * m["f"][o] + v["perseveration"] * m["h"][o] for o in options
        }
    return {o: m["q"][o] / v.get("temperature", 1) for o in options}


def log_likelihood(rows, name, v, options=None):
    """One subject's rows. Without `options`, they are the row's `left` and `right`, and recur across pairs."""
    base, *parts = name.split("+")
    if base in OWN_LOOP:
        return OWN_LOOP[base]([row for row in rows if not pd.isna(row["choice"])], v, options)
    memory = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    context, last, total = defaultdict(float), {}, 0
    for row in rows:
        if pd.isna(row["choice"]):
            continue
        shown, c, run = options or [row["left"], row["right"]], row["choice"], row["session"]
        m, stimulus = (
            memory[run, options and row["stimulus"]],
            (run, row["stimulus"] if options else frozenset(shown)),
        )
        key = {o: o for o in shown} if options else dict(zip(shown, ("left", "right"), strict=True))
        logits = scores(base, m, shown, v)
        for o in shown:
            logits[o] += (
                v.get("repeat", 0) * (last.get(run) == key[o]) + v.get("trace_weight", 0) * m["trace"][o]
            )
            logits[o] += (v.get("bias", 0) + v.get("pavlovian", 0) * context[stimulus, "v"]) * (o == "A")
        chance = (1 - v.get("lapse", 0)) * softmax(logits)[c] + v.get("lapse", 0) / len(shown)
        if row.get("free", 1):
            total += timed(row, logits, v) if "diffusion" in parts else cmath.log(chance)
        last[run] = key[c]
        if row.get("phase") == "test":
            continue

        def felt(r):
            return r * v.get("reward_sensitivity" if r > 0 else "punishment_sensitivity", 1)

        r, others = felt(row["outcome"]), [o for o in shown if o != c]
        forgone = None if pd.isna(row.get("outcome_unchosen")) else felt(row["outcome_unchosen"])
        if "pavlovian" in parts:
            context[stimulus, "v"] = learn(base, {"q": {c: context[stimulus, "v"]}}, c, r, v)["q"]
        if "relative" in parts:
            value = context[stimulus]
            mean = (r + sum(m["q"][o] if forgone is None else forgone for o in others)) / len(shown)
            context[stimulus] += v["alpha_context"] * (mean - value)
            r, forgone = r - value, None if forgone is None else forgone - value
        for field, value in learn(base, m, c, r, v).items():
            m[field][c] = value
        for o in others:
            if forgone is not None and ("forgone" in parts or base == "confirmation"):
                error = forgone - m["q"][o]
                rate = v.get(
                    "alpha_forgone", v.get("alpha_confirm" if error.real < 0 else "alpha_disconfirm")
                )
                m["q"][o] += rate * error
                continue
            if "fictive" in parts:
                m["q"][o] = learn(base, m, o, -r, v)["q"]
            m["q"][o] *= 1 - v.get("forgetting", 0)
        for o in shown:
            m["trace"][o] += v.get("trace_rate", 0) * ((o == c) - m["trace"][o])
            if base == "vpp":
                m["h"][o] = (
                    v["retention"] * m["h"][o] + (o == c) * v["gain_impact" if r >= 0 else "loss_impact"]
                )
            if base == "orl":
                rate = v["alpha_gain" if (r >= 0) == (o == c) else "alpha_loss"]
                m["f"][o] += rate * ((sign(r) if o == c else -sign(r) / len(others)) - m["f"][o])
                m["h"][o] = (1 if o == c else m["h"][o]) / 3 ** v["decay"]
    return total


def wiener(t, drift, boundary, distance):
    """The log density at the boundary that `drift` points to, from many terms of whichever series converges."""
    u = t / boundary**2
    if u.real < 1:
        w = distance + 2 * np.arange(-12, 13)
        first = -(distance**2) / (2 * u)
        series = (w * np.exp(-(w**2) / (2 * u) - first)).sum() / cmath.sqrt(2 * math.pi * u**3)
    else:
        k, first = np.arange(1, 20), -(math.pi**2) * u / 2
        series = math.pi * (k * np.exp((k**2 - 1) * first) * np.sin(k * math.pi * distance)).sum()
    return first + cmath.log(series / boundary**2) + drift * boundary * distance - drift**2 * t / 2


def timed(row, logits, v):
    c, guess, a = row["choice"], v.get("lapse", 0.02), v["boundary"]
    drift = 2 * logits[c] - sum(logits.values())
    start = v.get("start_point", 0.5) if "A" in logits else 0.5
    distance = 1 - start if c == "A" else start
    if not row["rt"] > 0:
        hit = (1 - distance) * (1 + drift * a * distance)
        if abs(drift) > 1e-9:
            hit = (1 - cmath.exp(-2 * drift * a * (1 - distance))) / (1 - cmath.exp(-2 * drift * a))
        return cmath.log((1 - guess) * hit + guess / 2)
    t = row["rt"] - v["non_decision"]
    decided = cmath.exp(wiener(t, drift, a, distance)) if t.real > 0 else 0
    return cmath.log((1 - guess) * decided + guess / 2 / row["longest"])


def kalman(rows, v, options):
    memory, total = {}, 0
    for row in rows:
        fresh = dict.fromkeys(options, v["centre"]), dict.fromkeys(options, v["uncertainty"] ** 2)
        (mean, variance), c = memory.setdefault((row["session"], row["stimulus"]), fresh), row["choice"]
        logits = {o: mean[o] / v["temperature"] + v["exploration"] * cmath.sqrt(variance[o]) for o in options}
        total += cmath.log(softmax(logits)[c])
        gain = variance[c] / (variance[c] + v["noise"] ** 2)
        mean[c] += gain * (row["outcome"] - mean[c])
        variance[c] *= 1 - gain
        for o in options:
            mean[o] = (1 - v["decay"]) * mean[o] + v["decay"] * v["centre"]
            variance[o] = (1 - v["decay"]) ** 2 * variance[o] + 1
    return total


def working_memory(rows, v, options):
    total, blank, session = 0, 1 / len(options), None
    for row in rows:
        if row["session"] != session:
            session, last, q, w = row["session"], None, defaultdict(lambda: blank), defaultdict(lambda: blank)
        s, c, r = row["stimulus"], row["choice"], row["outcome"]
        policy = [softmax({o: 25 * (x[s, o] + v["stick"] * (o == last)) for o in options})[c] for x in (w, q)]
        weight = v["reliance"] * min(1, v["capacity"] / row["set_size"], key=lambda x: x.real)
        total += cmath.log(
            v["lapse"] * blank + (1 - v["lapse"]) * (weight * policy[0] + (1 - weight) * policy[1])
        )
        for key in w:
            w[key] += v["decay"] * (blank - w[key])
        w[s, c] += (1 if r > 0 else v["loss_memory"]) * (r - w[s, c])
        q[s, c] += v["alpha"] * (1 if r > 0 else v["loss_learning"]) * (r - q[s, c])
        last = c
    return total


def two_step(rows, v, options):
    total, memory = 0, {}
    for row in rows:
        m = memory.setdefault((row["session"], row["stimulus"]), defaultdict(float))
        c, state, d = row["choice"], row["second_state"], row["second_choice"]
        usual = {"A": "X", "B": "Y"}
        chance = {1: 0.7, 0: 0.5, -1: 0.3}[sign(m["common"])]
        best = {s: max(m[s, 1], m[s, 2], key=lambda x: x.real) for s in "XY"}
        planned = {o: sum(best[s] * (chance if s == usual[o] else 1 - chance) for s in "XY") for o in options}
        mixed = {o: v["model_based"] * planned[o] + (1 - v["model_based"]) * m[o] for o in options}
        total += cmath.log(
            softmax({o: v["beta"] * (mixed[o] + v["stick"] * (m["last"] == o)) for o in options})[c]
        )
        total += cmath.log(softmax({o: v["beta"] * m[state, o] for o in (1, 2)})[d])
        first, second = m[state, d] - m[c], row["outcome"] - m[state, d]
        m[c] += v["alpha"] * (first + v["eligibility"] * second)
        m[state, d] += v["alpha"] * second
        m["last"], m["common"] = c, m["common"] + (1 if usual[c] == state else -1)
    return total


OWN_LOOP = {"kalman": kalman, "working_memory": working_memory, "two_step": two_step}


def ragged_trials(seed, n_options, recurring=False, lengths=(70, 9, 1, 41)):
    """Random choices with misses and two sessions, and the arguments that read them."""
    rng, labels, parts = np.random.default_rng(seed), list("ABCDEF"[:n_options]), []
    for subject, n in enumerate(lengths):
        shown = np.array([rng.permutation(labels)[:2] for _ in range(n)])
        part = {
            "subject": f"p{subject}",
            "session": 1 + (np.arange(n) >= 50),
            "choice": shown[np.arange(n), rng.integers(2, size=n)],
            "outcome": rng.choice([-1, -0.4, 0, 0.3, 1], n),
            "rt": np.where(rng.random(n) < 0.1, rng.choice([np.nan, 0, -1], n), rng.lognormal(-0.2, 0.7, n)),
            "set_size": rng.integers(2, 7, n),
        }
        if recurring:
            part |= {"left": shown[:, 0], "right": shown[:, 1], "free": 1 * (np.arange(n) % 50 % 9 != 4)}
            part["phase"] = np.where((np.arange(n) % 50 > 31) & (part["free"] == 1), "test", "learning")
        else:
            part |= {"stimulus": np.arange(n) // 12 + rng.integers(3, size=n)}
        if recurring or n_options == 2:
            part["outcome_unchosen"] = rng.choice([-1, 0, 1, np.nan, np.nan], n)
        parts.append(pd.DataFrame(part))
    trials = pd.concat(parts, ignore_index=True)
    trials["choice"] = trials["choice"].where((rng.random(len(trials)) > 0.1) | (trials["subject"] == "p2"))
    trials["longest"] = trials["rt"][trials["choice"].notna()].max()
    if recurring:
        return trials, {
            "outcome_scale": 1,
            "offered": ["left", "right"],
            "test": {"phase": "test"},
            "forced": {"free": 0},
        }
    return trials, {"outcome_scale": 1, "options": labels}
