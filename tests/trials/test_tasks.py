"""Reading tasks beyond fixed pairs, and keeping what the reader was told."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_files import by_hand, changed, q_likelihood, refusal, saved, study

import hierq as hq
from hierq.trials import as_trials, presentation_order, read_trials
from hierq.trials.declared import declared, is_forced, is_test
from hierq.trials.times import in_seconds, time_unit

SHOWN = pd.DataFrame(
    {
        "subject": "s",
        "phase": ["learn"] * 4 + ["test"] * 2,
        "trial": [1, 2, 3, 4, 1, 2],
        "left": list("ABCDAD"),
        "right": list("BADCCB"),
        "choice": list("AACDAB"),
        "outcome": [1, 0, 1, 1, None, None],
    }
)
SELECTION = {"offered": ["left", "right"], "test": {"phase": "test"}}


@pytest.mark.parametrize(
    ("name", "options", "right"),
    [
        ("jspsych", {"columns": {"stimulus": "pair", "choice": "response", "outcome": "points"}}, -4.680768),
        ("anagram_pairs", {}, -13.839964),
        ("new_pair_each_block", {"columns": {"stimulus": None}, "restart": "block"}, -18.047028),
        ("forced", {"forced": {"free": 0}}, -6.986291),
    ],
)
def test_the_cases_give_their_right_values(cases, name, options, right):
    assert q_likelihood(read_trials(cases / f"{name}.csv", **options)) == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize("route", ["merge", "csv", "parquet", "shuffle"])
def test_what_the_reader_was_told_survives(tmp_path, route):
    one = SHOWN.assign(free=[0, 1, 1, 1, 1, 1], rt=[15_000, 0, 16_000, 17_000, 18_000, None])
    raw = pd.concat([one.assign(drug=drug, run=run) for drug in ("on", "off") for run in (2, 1)])
    options = {"within": "drug", "restart": "run", "forced": {"free": 0}, "outcome_scale": 2, "rt_unit": "ms"}
    table = read_trials(raw, **SELECTION, **options)
    assert table[["drug", "run", "phase"]].equals(raw[["drug", "run", "phase"]].reset_index(drop=True))
    if route == "merge":
        again = table.merge(pd.DataFrame({"subject": ["s"], "age": 30}))
    elif route == "csv":
        pd.testing.assert_frame_equal(again := read_trials(saved(table, tmp_path / "a.csv")), table)
    elif route == "parquet":
        table.to_parquet(tmp_path / "a.parquet")
        pd.testing.assert_frame_equal(again := read_trials(tmp_path / "a.parquet"), table)
    else:
        again = table.sort_values("choice", kind="stable").sort_values("drug", ascending=False, kind="stable")
    again.attrs = {}
    assert declared(as_trials(again)) == declared(table)
    assert q_likelihood(again) == pytest.approx(q_likelihood(table), abs=1e-12)


def test_a_users_column_changes_nothing_by_its_name():
    names = ["test", "forced", "within", "restart", "offered", "options", "outcome_scale", "simulated"]
    table = read_trials(study().assign(**dict.fromkeys(names, np.arange(36) % 2)))
    assert not table.filter(like="hierq").size and q_likelihood(table) == by_hand(study())


def test_stacked_tables_must_agree_on_the_scale():
    both = pd.concat([read_trials(study(subjects=[n]), outcome_scale=n) for n in (25, 50)])
    assert "different outcome_scale=" in refusal(both)
    assert declared(read_trials(both, outcome_scale=25)).outcome_scale == 25


def test_offered_fills_in_stimulus_and_side():
    table = read_trials(SHOWN.iloc[::-1], **SELECTION)
    assert table["stimulus"].tolist() == ["A vs B"] * 2 + ["C vs D"] * 2 + ["A vs C", "B vs D"]
    assert table["side"].tolist() == ["left", "right", "left", "left", "left", "right"]
    assert is_test(table).tolist() == [False] * 4 + [True] * 2


def test_a_test_phase_scores_options_in_new_pairs():
    def log_p(chosen, other):
        return -np.logaddexp(0, (other - chosen) / 0.4)

    learning = log_p(0, 0) + log_p(0.3, 0) + log_p(0, 0) + log_p(0, 0.3)
    expected = learning + log_p(0.21, 0.3) + log_p(0, 0.3)
    for raw in (SHOWN, SHOWN.fillna(-999)):
        assert q_likelihood(read_trials(raw, **SELECTION)) == pytest.approx(expected)


@given(st.lists(st.tuples(st.permutations([1, 2, 12, None]), st.integers(0, 2)), min_size=1, max_size=8))
def test_a_key_picks_its_column(trials):
    raw = pd.DataFrame([shown[:3] for shown, _ in trials], columns=list("xyz")).assign(subject=1, outcome=1)
    pressed = ["fgh"[place] if shown[place] else None for shown, place in trials]
    keys = dict(zip("fgh", "xyz", strict=True))
    if any(pressed):
        table = as_trials(read_trials(raw.assign(choice=pressed), offered=list("xyz"), keys=keys))
        assert table["choice"].fillna(0).tolist() == [shown[place] or 0 for shown, place in trials]
        assert table["side"].fillna("").tolist() == [key or "" for key in pressed]


def test_an_option_has_one_spelling_and_a_lone_option_is_forced():
    raw = pd.DataFrame({"subject": 1, "x": [1, 2], "y": [2.0, None], "choice": ["2", "2.0"], "outcome": 1})
    table = read_trials(raw, offered=["x", "y"])
    assert table["choice"][0] == table["y"][0] == table["x"][1] == table["choice"][1]
    assert is_forced(table).tolist() == [False, True]


def test_options_take_the_type_of_the_choices(tmp_path):
    raw = pd.DataFrame({"subject": 1, "choice": [1, None, 3], "outcome": 1})
    with pytest.warns(hq.DataWarning, match="'2'"):
        table = read_trials(raw, options=["1", "2", "3"])
    assert declared(table).options == (1, 2, 3)
    back = read_trials(saved(table.astype({"choice": "Int64"}), tmp_path / "a.csv"))
    assert declared(back).options == ("1", "2", "3")


@pytest.mark.parametrize(
    ("raw", "options", "words"),
    [
        (changed(SHOWN, 2, choice="A"), SELECTION, ["not on offer", "'A' in row 2"]),
        (changed(SHOWN, 2, right="C"), SELECTION, ["twice", "row 2"]),
        (changed(SHOWN, 2, left=None, right=None), SELECTION, ["all empty", "row 2"]),
        (changed(SHOWN, 1, outcome=None), SELECTION, ["'outcome' is empty", "row 1"]),
        (SHOWN, SELECTION | {"options": list("ABC")}, ["'D' in row 3"]),
        (SHOWN, SELECTION | {"offered": ["left"]}, ["one column for each"]),
        (SHOWN, SELECTION | {"keys": {"A": "up"}}, ["'up'", "'left', 'right'"]),
        (SHOWN, SELECTION | {"forced": {"trial": 1}}, ["both match", "row 4"]),
        (SHOWN, SELECTION | {"test": {"phase": "tset"}}, ["'tset'", "'learn', 'test'"]),
        (SHOWN, SELECTION | {"test": "phase"}, ["{'phase': 'test'}"]),
        (study(), {"keys": {"A": "left"}}, ["offered="]),
        (study(), {"options": ["A"]}, ["two or more"]),
        (study().assign(room=[1, 2, 1] * 12), {"restart": "room"}, ["comes back to '1' in row 2"]),
        (read_trials(SHOWN, **SELECTION).drop(columns="left"), {}, ["no longer has 'left'"]),
        (study().assign(hierq_within="drug"), {}, ["'hierq_within'", "Remove"]),
    ],
)
def test_bad_input_names_the_rows(raw, options, words):
    message = refusal(raw, **options)
    assert all(word in message for word in words), message


def test_a_two_stage_trial_missed_at_either_stage_is_a_miss():
    raw = pd.DataFrame({"subject": 1, "a": [1, None, 2, 2], "s": [1, None, 2, 1], "b": [2, None, None, 1]})
    columns = {"choice": "a", "second_state": "s", "second_choice": "b"}
    table = read_trials(raw.assign(outcome=[1, None, None, 0]), columns=columns)
    assert table["choice"].notna().tolist() == [True, False, False, True]
    assert "row 3" in refusal(changed(raw, 3, s=None).assign(outcome=1), columns=columns)


def test_hbayesdm_pst_with_digits_in_several_pairs():
    raw = pd.DataFrame({"subjID": 1, "type": [12, 31, 23], "choice": [1, 0, 1], "reward": [1, 0, 1]})
    assert q_likelihood(read_trials(raw)) == pytest.approx(2 * np.log(0.5) - np.logaddexp(0, -0.3 / 0.4))


def test_zero_and_false_are_one_value_in_a_rule():
    assert (
        is_forced(read_trials(study().assign(free=lambda t: t["trial"] > 2), forced={"free": 0})).sum() == 6
    )


def test_columns_named_after_the_options_are_not_taken_for_sides():
    raw, pays = study(40, [1, 2]).drop(columns="trial_type"), np.random.default_rng(0).integers(2, size=80)
    chance = np.where(raw["trial"] > 20, 0.8, 0.2)
    assert hq.check(raw.assign(p_A=chance, p_B=(1 - chance).round(1))).miscoding == []
    paid = np.where(raw["choice"] == "A", pays, 1 - pays)
    assert hq.check(raw.assign(outcome_A=pays, outcome_B=1 - pays, outcome=paid)).miscoding == []


def test_hbayesdm_ts(tmp_path):
    raw = pd.DataFrame({"subjID": 1, "level1_choice": [1, 2, 2, 1, 1], "level2_choice": [1, 2, 3, 4, 0]})
    path = saved(raw.assign(reward=[1, 0, 1, 0, 0]), tmp_path / "a.txt", sep="\t")
    assert "'0' in line 6" in refusal(path)
    table = read_trials(path, misses=0)
    assert (table["second_state"] + table["second_choice"]).tolist()[:4] == ["11", "12", "21", "22"]
    assert table["choice"].isna().tolist() == [False] * 4 + [True]
    assert np.isfinite(q_likelihood(table))


@pytest.mark.parametrize(
    ("arms", "gain", "loss", "scale"),
    [(4, [50, 100], [0, -250], 100), (4, [0, 1], [0, -1], 1), (6, [0, 1], [0, 1], 1)],
)
def test_hbayesdm_igt_and_bandits(tmp_path, arms, gain, loss, scale):
    rng = np.random.default_rng(0)
    raw = pd.DataFrame({"choice": rng.integers(1, arms + 1, 60), "gain": rng.choice(gain, 60), "subjID": 1})
    raw["loss"] = rng.choice(loss, 60)
    right = by_hand(raw.assign(outcome=raw["gain"] - raw["loss"].abs()), ["subjID"], scale)
    assert q_likelihood(read_trials(saved(raw, tmp_path / "a.txt", sep="\t"))) == right
    assert q_likelihood(raw) == right
    assert "misses=['99']" in refusal(changed(raw, 5, choice=99))


def test_seconds_and_milliseconds_give_the_same_table():
    clean = changed(changed(study(), 1, rt=0), 2, rt=-1).astype({"rt": float})
    pd.testing.assert_frame_equal(read_trials(clean.assign(rt=clean["rt"] * 1000)), read_trials(clean))
    raw = as_trials(clean.assign(rt=clean["rt"] * 1000))
    assert time_unit(raw) == "ms" and in_seconds(raw)["rt"].tolist() == pytest.approx(clean["rt"].tolist())
    assert "Leave rt_unit out" in refusal(clean, rt_unit="ms")


@pytest.mark.parametrize("factor", [40, np.repeat([1, 1, 1000], 12), np.repeat([1, 1000, 1000], 12)])
def test_an_unclear_unit_is_asked_for_only_when_times_are_needed(factor):
    raw = study().assign(rt=lambda t: t["rt"] * factor)
    table = read_trials(raw)
    assert q_likelihood(table) == by_hand(raw)
    with pytest.raises(hq.InputError, match="rt_unit="):
        in_seconds(table)
    assert in_seconds(read_trials(raw, rt_unit="s"))["rt"].tolist() == raw["rt"].tolist()


def test_blocks_labelled_by_identity_keep_the_files_order():
    raw = study(16, ["s1", "s2"]).assign(block=np.repeat([3, 1, 4, 2, 1, 2, 3, 4], 4), trial=[1, 2, 3, 4] * 8)
    table = read_trials(raw)
    assert table["block"].tolist() == raw["block"].tolist() and q_likelihood(table) == by_hand(raw)
    mixed = as_trials(table.sample(frac=1, random_state=0))
    assert mixed.index[presentation_order(mixed)].is_monotonic_increasing


def test_blocks_sorted_as_text_or_given_in_any_order_of_files_go_by_number(tmp_path):
    raw = study(24, ["s1"]).assign(block=np.repeat(range(1, 13), 2), trial=[1, 2] * 12)
    assert read_trials(raw.sort_values("block", key=lambda b: b.astype(str), kind="stable")).equals(
        read_trials(raw)
    )
    files = [saved(raw[raw["block"] == block], tmp_path / f"{block}.csv") for block in (3, 1, 2)]
    assert read_trials(files)["block"].is_monotonic_increasing


@pytest.mark.parametrize("count", [lambda t: (t.trial - 1) % 15, lambda t: (t.trial - 1) // 4, lambda t: 40])
def test_a_count_that_restarts_or_goes_by_stimulus_agrees_with_the_rows(count):
    assert len(read_trials(study(40).assign(trial_number=count).drop(columns="trial"))) == 120


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: changed(t, 0, outcome=250), "'250' in row 0"),
        (lambda t: changed(t, t.index[::4], outcome=-999), "'-999' in row 0"),
        (lambda t: changed(t.assign(outcome=t.index % 90), 7, outcome=-999), "'-999' in row 7"),
        (lambda t: t.assign(outcome=t["outcome"].abs().groupby(t["subject"]).cumsum()), "running total"),
        (lambda t: t.assign(outcome=t["outcome"] / np.repeat([1, 1, 25], 40)), "another scale"),
    ],
)
def test_a_stated_scale_leaves_the_checks_of_size_on(change, words):
    raw = change(study(40).drop(columns="trial_type"))
    assert words in refusal(raw, outcome_scale=25)
    with pytest.raises(hq.InputError, match="looks like"):
        q_likelihood(raw, outcome_scale=25)
    assert "row 0" in refusal(study(), outcome_range=(-1, 1))
