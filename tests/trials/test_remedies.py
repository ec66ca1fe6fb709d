"""Each remedy that an error prints is taken from the message, followed, and must give the right likelihood."""

import ast
import re
import shlex

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from study_files import by_hand, changed, q_likelihood, refusal, saved, study

import hierq as hq
from hierq.cli import reading
from hierq.trials import read_trials

CLEAN = study(40).drop(columns=["trial_type", "group"])
BLOCKS = CLEAN.assign(part=(CLEAN["trial"] - 1) // 20 + 1, trial=(CLEAN["trial"] - 1) % 20 + 1)
LATE = [5, 50, 90]


def printed(message, keyword, **blanks):
    """The value that a message gives for an argument, and its command-line form if that is spelled out."""
    for blank, value in blanks.items():
        message = message.replace(blank, repr(value))
    for match in re.finditer(rf"\b{keyword}=(?=\S)", message):
        rest = message[match.end() :]
        for end in range(1, len(rest) + 1):
            try:
                value = ast.literal_eval(rest[:end])
            except ValueError, SyntaxError:
                continue
            flags = re.match(r" \((--[^)]+)\)", rest[end:])
            is_whole = flags and " " in flags[1].replace("=", " ") and not re.search("OLD|TEXT", flags[1])
            return value, shlex.split(flags[1]) if is_whole else None
    raise AssertionError(f"No {keyword}= in: {message}")


def by_command(*arguments):
    found = []
    command = click.command()(reading.trials_argument(lambda trials, within: found.append(trials)))
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert found, result.output
    return found[0]


@pytest.fixture
def follow(tmp_path):
    def run(raw, keyword, **blanks):
        path = saved(raw, tmp_path / "a.csv")
        value, flags = printed(refusal(path), keyword, **blanks)
        table = read_trials(path, **{keyword: value})
        if flags:
            pd.testing.assert_frame_equal(by_command(path, *flags), table)
        return table

    return run


@pytest.mark.parametrize(
    ("labels", "code", "outcome"),
    [((-1, 1), 0, 0), ((0, 1), -1, 0), ((1, 2), 0, -25), ((1, 2), -999, -999), (("f", "j"), "late", None)],
)
@pytest.mark.parametrize("every", [3, 50])
def test_the_miss_code_that_is_named_is_the_miss_code(follow, labels, code, outcome, every):
    clean = CLEAN.assign(choice=CLEAN["choice"].map(dict(zip("AB", labels, strict=True)))).drop(columns="rt")
    missed = clean.index[4::every]
    raw = changed(clean, missed, choice=code, outcome=outcome)
    assert q_likelihood(follow(raw, "misses")) == by_hand(clean.drop(missed))


def test_miss_is_zero(cases):
    assert printed(refusal(cases / "miss_is_zero.csv"), "misses")[0] == ["0"]


def test_a_real_third_option_is_not_called_a_miss(follow):
    raw = study(200).assign(choice=np.random.default_rng(1).choice(list("ABC"), 600))
    assert "misses=[" not in refusal(raw)
    assert q_likelihood(follow(raw, "options")) == by_hand(raw)


@pytest.mark.parametrize("cell", [None, "too slow"])
def test_a_late_response_without_feedback_is_not_a_loss(follow, cell):
    raw = changed(CLEAN, LATE, outcome=cell)
    assert "{'': 0}" not in refusal(raw)
    assert q_likelihood(follow(raw, "test")) == by_hand(changed(CLEAN, LATE, outcome=None))


def test_an_empty_cell_that_is_an_outcome(follow):
    assert q_likelihood(follow(CLEAN.replace({"outcome": {0: None}}), "values")) == by_hand(CLEAN)


def test_a_test_phase_is_named(follow):
    raw = CLEAN.assign(phase=np.where(CLEAN["trial"] > 30, "transfer", "learn"))
    raw["outcome"] = raw["outcome"].where(raw["phase"] == "learn")
    assert "test={'phase': 'transfer'}" in refusal(raw)
    assert q_likelihood(follow(raw, "test")) == by_hand(raw)


def test_outcomes_in_words(follow):
    assert q_likelihood(follow(CLEAN.replace({"outcome": {-25: "lose"}}), "values", NUMBER=-25)) == by_hand(
        CLEAN
    )


def test_a_time_in_words(follow):
    assert q_likelihood(follow(changed(CLEAN, 3, rt="slow"), "values")) == by_hand(CLEAN)


@pytest.mark.parametrize(
    ("keyword", "afresh"), [("columns", []), ("restart", ["part"]), ("within", ["part"])]
)
def test_repeated_trial_numbers_explain_block_session_and_within(follow, keyword, afresh):
    assert "'session'" in refusal(BLOCKS)
    table = follow(BLOCKS, keyword)
    found = q_likelihood(table, within="part" if keyword == "within" else ())
    assert found == by_hand(BLOCKS, ["subject", "stimulus", *afresh])


def test_trials_counted_per_stimulus(tmp_path):
    path = saved(
        CLEAN.assign(trial=CLEAN.groupby(["subject", "stimulus"]).cumcount() + 1), tmp_path / "a.csv"
    )
    value, flags = printed(refusal(path), "columns")
    for table in (read_trials(path, columns=value), by_command(path, *flags)):
        assert q_likelihood(table) == by_hand(CLEAN)


@pytest.mark.parametrize("name", ["trial_num", "Trial #", "trials.thisN", "onset", "n"])
def test_a_counter_that_disagrees_with_the_rows(follow, name):
    raw = CLEAN.rename(columns={"trial": name})
    assert q_likelihood(read_trials(raw)) == by_hand(CLEAN)
    assert q_likelihood(follow(raw.sort_values("outcome", kind="stable"), "columns")) == by_hand(CLEAN)


def test_a_counter_that_is_not_the_order(tmp_path):
    raw = CLEAN.drop(columns="trial").assign(trial_id=np.tile(np.random.default_rng(0).permutation(40), 3))
    assert "columns={'trial': None}" in refusal(raw)
    table = read_trials(raw, columns={"trial": None})
    assert q_likelihood(read_trials(saved(table, tmp_path / "a.csv"))) == by_hand(CLEAN)


def test_no_response_in_a_go_nogo_task(follow):
    assert q_likelihood(follow(CLEAN.replace({"choice": {"B": None}}), "values")) == by_hand(CLEAN)


def test_one_pair_under_two_names(follow):
    clean = CLEAN.assign(stimulus="AB", outcome=CLEAN["outcome"].abs())
    assert q_likelihood(follow(clean.assign(stimulus=["AB", "BA"] * 60), "values")) == by_hand(clean)


def test_no_stimulus_column(follow):
    assert q_likelihood(follow(CLEAN.drop(columns="stimulus"), "columns")) == by_hand(CLEAN, ["subject"])


def test_a_column_under_another_name(follow):
    assert q_likelihood(follow(CLEAN.rename(columns={"choice": "key"}), "columns", NAME="key")) == by_hand(
        CLEAN
    )


def test_a_mapping_the_wrong_way_round():
    raw = CLEAN.rename(columns={"subject": "ID"})
    value, _ = printed(refusal(raw, columns={"ID": "subject"}), "columns")
    assert q_likelihood(read_trials(raw, columns=value)) == by_hand(CLEAN)


def test_a_stimulus_hidden_in_hbayesdms_headers(follow):
    raw = CLEAN.rename(columns={"subject": "subjID", "stimulus": "pair"})
    assert q_likelihood(follow(raw, "columns", NAME="pair")) == by_hand(CLEAN)


@pytest.mark.parametrize("column", [{"trial_type": "cue"}, {"trial_type": "reward"}, {"optimal": "A"}])
def test_a_column_that_means_something_else(follow, column):
    assert q_likelihood(follow(CLEAN.assign(**column), "columns")) == by_hand(CLEAN)


@pytest.mark.parametrize("name", ["subject", "stimulus", "trial"])
def test_rows_that_are_not_trials(follow, name):
    assert q_likelihood(follow(changed(CLEAN, 39, **{name: None}), "exclude")) == by_hand(CLEAN.drop(39))


def test_two_spellings_of_a_subject(follow):
    raw = changed(CLEAN, 3, subject="S1").drop(columns="trial")
    assert q_likelihood(follow(raw, "values")) == by_hand(CLEAN)


def test_one_person_in_both_groups(follow):
    raw = CLEAN.assign(group=np.where(CLEAN["trial"] > 20, "on", "off"))
    assert q_likelihood(follow(raw, "within"), within="group") == by_hand(CLEAN)


def test_an_ambiguous_decimal_mark(follow):
    assert q_likelihood(follow(changed(CLEAN.assign(rt=980), 3, rt="1,250"), "decimal")) == by_hand(CLEAN)


def test_real_outcomes_that_look_like_slips(tmp_path):
    raw = changed(CLEAN, 0, outcome=250)
    assert "outcome_scale=" in refusal(raw)
    value, flags = printed(refusal(raw, outcome_scale=25), "outcome_range")
    table = read_trials(raw, outcome_scale=25, outcome_range=value)
    command = by_command(saved(raw, tmp_path / "a.csv"), "--outcome-scale", 25, *flags)
    assert q_likelihood(table, outcome_scale=25) == q_likelihood(command) == by_hand(raw)


@pytest.mark.parametrize(("field", "afresh"), [("block", []), ("session", ["part"])])
def test_a_subject_in_several_files(tmp_path, field, afresh):
    for (subject, part), rows in BLOCKS.groupby(["subject", "part"]):
        saved(rows.drop(columns=["trial", "part"]), tmp_path / f"{subject}_{part}.csv")
    pattern = f"{{subject}}_{{{field}}}"
    assert repr(pattern) in refusal(tmp_path)
    assert q_likelihood(read_trials(tmp_path, pattern=pattern)) == by_hand(
        BLOCKS, ["subject", "stimulus", *afresh]
    )


def test_a_matrix_without_names(cases):
    value, _ = printed(refusal(cases / "matlab"), "columns")
    numbered = [f"--column={name}={i}" for i, name in enumerate(value, 1)]
    raw = pd.DataFrame(
        {"subject": 1, "choice": [2, 1, 2, 2, 1, 1, 1, 1], "outcome": [1, 0, 0, 0, 1, 1, 1, 1]}
    )
    for table in (read_trials(cases / "matlab", columns=value), by_command(cases / "matlab", *numbered)):
        assert q_likelihood(table) == by_hand(raw, ["subject"], 1)


def test_a_table_across_the_page(tmp_path):
    CLEAN.T.to_csv(path := tmp_path / "a.csv", header=False)
    assert "pandas.read_csv(FILE, header=None, index_col=0).T" in refusal(path)
    assert q_likelihood(read_trials(pd.read_csv(path, header=None, index_col=0).T)) == by_hand(CLEAN)


def test_keys_taken_for_options(cases):
    with pytest.warns(UserWarning, match="side pressed") as caught:
        read_trials(cases / "keys.csv", columns={"choice": "key"})
    offered, _ = printed(str(caught[0].message), "offered")
    keys, flags = printed(str(caught[0].message), "keys")
    assert printed(refusal(cases / "keys.csv", columns={"choice": "key"}, offered=offered), "keys")[0] == keys
    table = read_trials(cases / "keys.csv", columns={"choice": "key"}, offered=offered, keys=keys)
    pd.testing.assert_frame_equal(by_command(cases / "keys.csv", "--column", "choice=key", *flags), table)
    assert q_likelihood(table) == pytest.approx(-67.853132, abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"options": ["A", "B"]}, {"offered": ["x", "y"]}, {"offered": ["x", "y"], "keys": {"A": "x", "B": "y"}}],
)
def test_a_miss_code_among_declared_options(options):
    clean = CLEAN.assign(x="A", y="B", stimulus="s")
    raw = changed(clean, LATE, choice="-1")
    value, _ = printed(refusal(raw, **options), "misses")
    assert q_likelihood(read_trials(raw, misses=value, **options)) == by_hand(clean.drop(LATE))


def test_trial_types_in_other_words():
    raw = CLEAN.assign(trial_type=np.where(CLEAN["stimulus"] < "S3", "win", "avoid"))
    value, _ = printed(refusal(raw), "values", OLD="win", OTHER="avoid")
    table = read_trials(raw, values=value)
    assert table["trial_type"].equals(study(40)["trial_type"]) and q_likelihood(table) == by_hand(CLEAN)


def test_options_that_recur_across_pairs():
    raw = pd.DataFrame(
        {"subject": 1, "stimulus": ["AB", "AB", "AC", "AC"], "choice": [*"ABAC"], "outcome": 1}
    )
    assert "offered=" in refusal(raw)
    table = read_trials(raw.assign(x=raw["stimulus"].str[0], y=raw["stimulus"].str[1]), offered=["x", "y"])
    assert q_likelihood(table) == pytest.approx(-np.logaddexp(0, np.array([0, 0.3, -0.3, 0.51]) / 0.4).sum())


def test_a_restart_label_that_comes_back():
    raw = CLEAN.assign(room=(CLEAN["trial"] - 1) // 10 % 2, stretch=(CLEAN["trial"] - 1) // 10)
    message = refusal(raw, restart="room")
    assert "its own label" in message and "its own stimulus" in message
    assert q_likelihood(read_trials(raw, restart="stretch")) == by_hand(
        raw, ["subject", "stimulus", "stretch"]
    )
    apart = read_trials(raw.assign(stimulus=raw["stimulus"] + raw["room"].astype(str)))
    assert q_likelihood(apart) == by_hand(raw, ["subject", "stimulus", "room"])


def test_blocks_in_words_whose_rows_are_mixed():
    raw = BLOCKS.assign(block=BLOCKS["part"].map({1: "red", 2: "blue"})).sort_values("trial")
    assert "number the trials through the whole session" in refusal(raw)
    assert q_likelihood(read_trials(raw.assign(trial=CLEAN["trial"]))) == by_hand(CLEAN)


def test_a_subject_who_is_not_in_the_participants_table():
    people = pd.DataFrame({"subject": ["s1", "s10"], "age": 30})
    assert "exclude=" in refusal(CLEAN, participants=people)
    table = read_trials(CLEAN, participants=people, exclude={"subject": "s2"})
    assert q_likelihood(table) == by_hand(CLEAN.query("subject != 's2'"))


def test_an_unclear_unit_of_time():
    slow, values = (
        CLEAN.assign(rt=CLEAN["rt"] * 50),
        {"alpha": 0.3, "temperature": 1, "boundary": 2, "non_decision": 0.01},
    )
    with pytest.raises(hq.InputError, match="rt_unit='ms'"):
        hq.log_likelihood(slow, "q+diffusion", values)
    tables = read_trials(slow, rt_unit="ms"), read_trials(slow.assign(rt=slow["rt"] / 1000), rt_unit="s")
    pd.testing.assert_series_equal(*(hq.log_likelihood(table, "q+diffusion", values) for table in tables))
