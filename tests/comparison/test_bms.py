import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from hierq.comparison.dirichlet import exceedance
from hierq.comparison.selection import bms
from hierq.errors import InputError

TABLE = pd.DataFrame(
    np.random.default_rng(0).normal([-100, -95, -99], 3, (20, 3)),
    [f"s{i}" for i in range(20)],
    ["a", "b", "c"],
)
GROUPS = pd.Series(["x"] * 8 + ["y"] * 12, TABLE.index)


def fitted(values, kinds=("bic", "aic", "grid"), fingerprint="same"):
    trials = pd.DataFrame(
        {"subject": TABLE.index.repeat(2), "group": GROUPS.repeat(2).array, "block": [1, 2] * 20}
    )
    return SimpleNamespace(
        log_evidence=lambda kind: values * (1 + kinds.index(kind)),
        evidence_kinds=kinds,
        fingerprint=fingerprint,
        trials=trials,
    )


FITS = {name: fitted(TABLE[name].sample(frac=1, random_state=i)) for i, name in enumerate(TABLE)}


@pytest.mark.realdata
def test_matches_bmsr(real_data):
    source = json.loads((real_data / "bms" / "bmsR.json").read_text())
    result, published = bms(np.array(source["log_evidence"])), source["published"]
    for column, name in {"frequency": "exp_r", "exceedance": "xp", "protected_exceedance": "pxp"}.items():
        np.testing.assert_allclose(result.table[column], published[name], atol=2e-3)
    np.testing.assert_allclose(result.alpha, published["alpha"], atol=2e-3)
    assert result.omnibus_risk == pytest.approx(published["bor"], rel=1e-3)


@pytest.mark.realdata
@pytest.mark.parametrize("task", ["conceptual", "spatial"])
def test_matches_wu_2020(real_data, task):
    losses, published = (
        np.loadtxt(real_data / "bms" / f"{task}{n}.csv", delimiter=",") for n in ("diffevidence", "PXP")
    )
    np.testing.assert_allclose(bms(-losses).table.protected_exceedance, published, atol=2e-3)


@given(st.floats(1, 1e5), st.floats(0.8, 1.2))
def test_exceedance_of_two_models_is_a_beta_tail(a, ratio):
    b = max(1, a * ratio)
    assert exceedance(np.array([a, b]))[0] == pytest.approx(stats.beta.sf(0.5, a, b), abs=1e-8)


def test_exceedance_matches_sampling():
    alpha = np.array([1.0, 3.5, 4.2, 2.0])
    winners = np.random.default_rng(0).dirichlet(alpha, 400_000).argmax(axis=1)
    np.testing.assert_allclose(exceedance(alpha), np.bincount(winners) / len(winners), atol=3e-3)


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(2, 6), st.sampled_from([0.01, 0.3, 3, 1000]))
def test_matches_the_plain_iteration(seed, n, k, spread):
    rng = np.random.default_rng(seed)
    values, alpha = rng.normal(0, spread, (n, k)), np.ones(k)
    for _ in range(1500):
        each = special.softmax(values + special.digamma(alpha), axis=1)
        alpha = 1 + each.sum(axis=0)
    result = bms(values + rng.normal(0, 1e4, (n, 1)))
    np.testing.assert_allclose(result.alpha, alpha, rtol=1e-6)
    np.testing.assert_allclose(result.subject_probabilities, each, atol=1e-6)
    np.testing.assert_allclose(result.table.sum(), 1)


@pytest.mark.parametrize("counts", [[(9, 1), (2, 8)], [(7, 3), (6, 4)]])
def test_certain_subjects_give_the_exact_beta_binomial(counts):
    values = np.vstack([np.repeat([[0, -np.inf], [-np.inf, 0]], group, axis=0) for group in counts])
    result = bms(values, groups=np.repeat(["x", "y"], 10))
    pooled = special.beta(*(np.sum(counts, axis=0) + 1))
    separate = np.prod([special.beta(a + 1, b + 1) for a, b in counts])
    assert result.p_groups_differ == pytest.approx(separate / (separate + pooled))
    assert result.omnibus_risk == pytest.approx(0.5**20 / (0.5**20 + pooled))
    assert result.group_table.frequency["y", 0] == pytest.approx((counts[1][0] + 1) / 12)


def test_no_evidence_means_no_winner():
    result = bms(np.random.default_rng(0).normal(0, 1e-3, (7200, 3)))
    assert result.clear_winner is None and result.omnibus_risk > 0.9


def test_takes_fits():
    result, plain = bms(FITS, groups="group"), bms(TABLE, groups=GROUPS[::-1])
    pd.testing.assert_frame_equal(result.group_table, plain.group_table)
    assert (result.evidence, result.clear_winner) == ("bic", "b")
    pd.testing.assert_frame_equal(bms(FITS, evidence="aic").table, bms(2 * TABLE).table)
    assert "frequencies differ" in repr(result) and "<table" in result._repr_html_()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (FITS | {"d": fitted(TABLE.a, fingerprint="other")}, {}, "different data"),
        (FITS | {"d": fitted(TABLE.a, ("loo",))}, {}, "not comparable"),
        (FITS | {"d": TABLE.a}, {}, "not fits"),
        (FITS | {"d": fitted(TABLE.a[1:])}, {}, "'s0' is missing"),
        (FITS["a"], {}, "several fits"),
        (FITS, {"evidence": "dic"}, "offers 'bic'"),
        (FITS, {"groups": "block"}, "more than one group"),
        (TABLE, {"evidence": "bic"}, "only to fits"),
        (TABLE, {"groups": "group"}, "needs fits"),
        (TABLE, {"groups": GROUPS[1:]}, "'s0' have no group"),
        (TABLE, {"groups": ["x"] * 20}, "one group"),
        (TABLE[["a"]], {}, "2 to 200 models"),
        (TABLE.reset_index(), {}, "must be numbers"),
        (TABLE.assign(subject=range(20)), {}, "set_index"),
        (pd.concat([TABLE, TABLE]), {}, "more than once"),
    ],
)
def test_refuses(source, options, message):
    with pytest.raises(InputError, match=message):
        bms(source, **options)
