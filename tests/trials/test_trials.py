import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_files import assert_same, changed, refusal, saved, study

from hierq.trials import as_trials, levels, outcome_scale, presentation_order, read_trials


def test_as_trials_keeps_rows_order_and_index_and_leaves_the_input_alone():
    raw = study().drop(columns="trial_type").sample(frac=1, random_state=1).set_axis(["x"] * 36)
    before = raw.copy()
    table = as_trials(raw, outcome_scale=25)
    pd.testing.assert_frame_equal(raw, before)
    assert raw.attrs == {}
    pd.testing.assert_frame_equal(table.drop(columns=["trial_type", "hierq_outcome_scale"]), raw)
    pd.testing.assert_frame_equal(as_trials(table), table)


@pytest.mark.parametrize("dtype", ["category", "object", "string"])
def test_labels_keep_the_callers_dtype(dtype):
    raw = changed(study(), 3, choice="a ").astype(dict.fromkeys(["subject", "stimulus", "choice"], dtype))
    table = as_trials(raw)
    assert table["choice"].dtype == dtype and table["subject"].dtype == dtype
    assert levels(table["choice"]) == ["A", "B"]


def test_nullable_numbers_and_truth_values():
    raw = study().assign(choice=lambda t: t["choice"] == "A", optimal=True).convert_dtypes()
    raw.loc[2, ["choice", "outcome"]] = pd.NA
    table = as_trials(raw)
    assert table["choice"].isna().sum() == 1 and outcome_scale(table) == 25
    assert table["optimal"].dtype == float and table["optimal"].sum() == 35


def test_levels_are_natural_and_a_categorical_keeps_its_order():
    assert levels(pd.Series(["s10", None, "s2", "S3", "7", "007", "-1"])) == [
        "-1",
        "007",
        "7",
        "s2",
        "S3",
        "s10",
    ]
    assert levels(pd.Series([10, 9.5, np.nan, -3])) == [-3, 9.5, 10]
    assert levels(pd.Series(pd.Categorical(["a", "z"], ["z", "m", "a"]))) == ["z", "a"]


@given(st.lists(st.text(max_size=4) | st.integers().map(str), max_size=8), st.randoms())
def test_levels_ignore_row_order(labels, random):
    assert levels(pd.Series(labels)) == levels(pd.Series(random.sample(labels, len(labels))))


@given(st.permutations(range(36)), st.booleans())
def test_any_row_order_gives_the_same_table(order, restarts):
    clean = study().assign(block=lambda t: (t["trial"] - 1) // 4 + 9)
    if restarts:
        clean["trial"] = (clean["trial"] - 1) % 4
    assert_same(read_trials(clean.iloc[order]), clean)


@given(st.sets(st.integers(0, 35), min_size=1))
def test_any_rows_of_a_valid_table_stay_valid_and_in_order(kept):
    raw = changed(study(), [1, 5, 20], choice=None)
    table = read_trials(raw.assign(block=(raw["trial"] - 1) // 4, trial=(raw["trial"] - 1) % 4))
    part = table.iloc[sorted(kept | {0}, reverse=True)]
    assert part.index[presentation_order(as_trials(part))].is_monotonic_increasing


def test_sessions_go_by_number_or_else_by_first_appearance():
    def order(*names):
        raw = pd.concat([study(4, ["s1"], seed).assign(session=name) for seed, name in enumerate(names)])
        return read_trials(raw)["session"].unique().tolist()

    assert order(10, 9) == [9, 10]
    assert order("day10", "day9") == ["day9", "day10"]
    assert order("2024-02-01", "2023-12-30") == ["2023-12-30", "2024-02-01"]
    assert order("pre", "post") == ["pre", "post"]


def test_blocks_in_words_follow_each_subjects_rows():
    blocks = ["gain"] * 6 + ["loss"] * 12 + ["gain"] * 6
    raw = study(subjects=["s1", "s2"]).assign(block=blocks, trial=lambda t: (t["trial"] - 1) % 6)
    assert_same(read_trials(raw), raw)
    assert "order of the blocks" in refusal(raw.sort_values("trial"))


def test_running_trial_numbers_outrank_block_labels():
    raw = study().assign(block=lambda t: np.where(t["trial"] <= 6, 2, 1))
    assert_same(read_trials(raw.iloc[::-1]), raw)


def test_within_explains_restarts_and_is_remembered_with_the_scale():
    raw = pd.concat(
        [study(seed=1).assign(drug="on"), study().assign(drug="off", outcome=lambda t: 2 * t.outcome)]
    )
    assert "within=" in refusal(raw)
    table = read_trials(raw, within="drug", outcome_scale=25)
    assert table["drug"].iloc[:24].tolist() == ["on"] * 12 + ["off"] * 12
    assert outcome_scale(as_trials(table[table["subject"] == "s2"])) == 25


def test_the_scale_ignores_missed_trials():
    table = as_trials(changed(study(), 0, choice=None, outcome=-999))
    assert outcome_scale(table) == 25 and "hierq_outcome_scale" not in table
    assert outcome_scale(as_trials(study().assign(outcome=0))) == 1


def test_trial_types_are_inferred_per_subject_and_borrowed_only_when_all_agree():
    def types(*outcomes):
        raw = pd.DataFrame(
            [(subject, "x", "AB"[i], o) for subject, pair in enumerate(outcomes) for i, o in enumerate(pair)],
            columns=["subject", "stimulus", "choice", "outcome"],
        )
        return as_trials(raw)["trial_type"].fillna("?").tolist()[::2]

    assert types((1, 0), (0, 0)) == ["reward", "reward"]
    assert types((1, 0), (0, -1), (0, 0)) == ["reward", "punishment", "?"]
    assert types((1, -1), (0, 1)) == ["?", "reward"]


def test_one_key_responders_are_valid():
    assert len(as_trials(study(40).assign(choice="A"))) == 120
    assert as_trials(changed(study(40, ["s1"]).assign(choice="A"), 3, choice=None))["choice"].count() == 39


def test_each_subject_may_have_their_own_option_labels():
    raw = study(40)
    raw["choice"] = raw["subject"] + raw["stimulus"] + raw["choice"]
    assert_same(read_trials(raw), raw)


def test_a_stray_label_is_not_taken_for_a_subjects_own_option():
    raw = study(80)
    raw.loc[(raw["subject"] == "s2") & (raw["choice"] == "B"), "choice"] = "late"
    assert "'late'" in refusal(raw)


@pytest.mark.parametrize(("other", "words"), [("AC", "recur across pairs"), ("BA", "same two options")])
def test_options_shared_between_pairs_are_refused(other, words):
    raw = pd.DataFrame(
        {"subject": 1, "stimulus": ["AB", "AB", other, other], "choice": [*"AB", *other], "outcome": 0}
    )
    assert words in refusal(raw)


@pytest.mark.parametrize(
    ("raw", "options", "words"),
    [
        (study().drop(columns="choice"), {}, ["'choice'", "columns="]),
        (study().iloc[:0], {}, ["empty"]),
        (pd.DataFrame(), {}, ["Missing column"]),
        (changed(study(40), 5, choice="C"), {}, ["'C'", "row 5", "more than two"]),
        (changed(study(), 13, trial=1), {}, ["'s2'", "repeated trial", "row 13"]),
        (changed(study(), 4, outcome="win"), {}, ["'win'", "row 4", "values="]),
        (changed(study(), 4, outcome=np.inf), {}, ["'inf'", "row 4"]),
        (changed(study(), 4, subject=None), {}, ["'subject' is empty", "row 4"]),
        (changed(study(), 4, trial=None), {}, ["'trial' is empty", "row 4"]),
        (changed(study(), 4, trial_type="neutral"), {}, ["'neutral'", "row 4"]),
        (study().assign(choice=None), {}, ["Every trial is a miss"]),
        (study().assign(optimal="A"), {}, ["'optimal'", "1 or 0"]),
        (study().assign(Subject="x"), {}, ["'Subject'", "both"]),
        (study(), {"columns": {"subject": "ID"}}, ["'ID'", "'subject'"]),
        (study(), {"within": "drug"}, ["'drug'", "'group'"]),
        (study(), {"outcome_scale": 0}, ["positive"]),
        (study(), {"values": {"win": 25}}, ["{'outcome': {'win': 25}}"]),
        (42, {}, ["DataFrame"]),
    ],
)
def test_bad_input_names_cause_and_remedy(raw, options, words):
    message = refusal(raw, **options)
    assert all(word in message for word in words), message


def test_a_large_file_is_read_in_batches_to_the_same_result(tmp_path):
    clean = pd.concat([study(400).assign(subject=lambda t, n=n: f"{n}" + t["subject"]) for n in range(90)])
    clean = read_trials(clean)
    assert_same(read_trials(saved(clean.sample(frac=1, random_state=0), tmp_path / "a.csv")), clean)
    assert "line 100002" in refusal(saved(changed(clean, 100_000, outcome=250), tmp_path / "a.csv"))
