"""What real files do, and what must come of it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_files import assert_same, changed, refusal, saved, study

from hierq.output import write_csv
from hierq.trials import check, levels, outcome_scale, read_trials


@pytest.fixture
def file(tmp_path):
    return lambda table, name="study.csv": saved(table, tmp_path / name)


def test_gaps_in_an_unused_column_lose_no_trial(file):
    table = read_trials(file(changed(study().assign(age=30), [1, 2], age="", rt="NA", group="")))
    assert len(table) == 36 and table["age"].sum() == 30 * 34 and table["choice"].notna().all()


@pytest.mark.parametrize("word", ["", " ", "None", "NA", "n/a", "NaN", "null"])
def test_a_miss_is_a_miss_even_with_an_outcome(file, word):
    table = read_trials(file(changed(study(), 1, choice=word, outcome=25)))
    assert np.flatnonzero(table["choice"].isna()).tolist() == [1] and len(table) == 36


@pytest.mark.parametrize("no_response", ["", "None"])
def test_go_nogo_needs_no_response_declared(file, no_response):
    path = file(study().replace({"choice": {"A": "space", "B": no_response}}))
    assert "values={'choice': {'': 'nogo'}}" in refusal(path)
    table = read_trials(path, values={"choice": {"": "nogo"}})
    assert_same(table, study().replace({"choice": {"A": "space", "B": "nogo"}}))


def test_a_declared_miss_is_not_a_nogo(file):
    path = file(changed(study().replace({"choice": {"B": ""}}), 4, choice=-999))
    table = read_trials(path, values={"choice": {"": "nogo"}}, misses=-999)
    assert np.flatnonzero(table["choice"].isna()).tolist() == [4]


def test_an_empty_outcome_on_an_answered_trial(file):
    path = file(changed(study(), [6, 9], outcome=""))
    message = refusal(path)
    assert "line 8 of" in message and "line 11 of" in message and "test={'outcome': ''}" in message
    assert read_trials(path, values={"outcome": {"": 0}})["outcome"][[6, 9]].tolist() == [0, 0]


@pytest.mark.parametrize("code", [-1, -999, 1.5])
@pytest.mark.parametrize("as_file", [True, False])
def test_a_numeric_miss_code_must_be_declared(file, code, as_file):
    clean = study(40).assign(
        choice=lambda t: t["choice"].map({"A": 1, "B": 2}), outcome=lambda t: t.outcome // 25
    )
    raw = changed(clean, 7, choice=code, rt=code).infer_objects()
    data = file(raw) if as_file else raw
    assert f"misses=['{code}" in refusal(data)
    table = read_trials(data, misses=code)
    assert table["choice"].isna().sum() == table["rt"].isna().sum() == 1
    assert table["outcome"].drop(7).tolist() == clean["outcome"].drop(7).tolist()


def test_ids_are_kept_apart_and_as_typed(file):
    ids = ["007", "7", "1" * 28 + "1", "1" * 28 + "2", "NA"]
    assert read_trials(file(study(subjects=ids)))["subject"].unique().tolist() == ids


def test_ids_that_cannot_be_trusted(file):
    assert "rounded" in refusal(file(study(subjects=["1.23457E+28"])))
    assert "'subject' is empty in line 5" in refusal(file(changed(study(), 3, subject="NA")))
    respelt = changed(study(), 3, subject="S1")
    assert_same(read_trials(file(respelt)), study())
    assert "one person or two" in refusal(file(respelt.drop(columns="trial")))


def test_rows_out_of_order(file):
    assert_same(read_trials(file(study().astype(str).sort_values("trial"))), study())


def test_trial_numbers_that_restart(file):
    clean = study().assign(block=lambda t: (t["trial"] + 5) // 6, trial=lambda t: (t["trial"] - 1) % 6 + 1)
    assert_same(read_trials(file(clean.sample(frac=1, random_state=0))), clean)
    assert "columns={'block': NAME}" in refusal(file(clean.drop(columns="block")))


@pytest.mark.parametrize("dropped", [[], ["trial"]])
def test_the_same_file_twice(file, dropped):
    table = study(40).drop(columns=dropped)
    assert "'s1'" in refusal([file(table), file(table)])
    assert "'s1'" in refusal([file(table.head(5)), file(table.head(5), "copy.csv")])
    assert "'s1'" in refusal(pd.concat([table, table]))


def test_one_subject_in_two_groups(file):
    raw = changed(study(), list(range(18, 24)), group="control")
    assert "Subject 's2' is in two groups" in refusal(file(raw))
    assert len(read_trials(file(raw), within="group")) == 36
    assert len(read_trials(file(raw.assign(session=(raw["trial"] > 6) + 1)))) == 36


def test_spellings_of_a_level_are_one_level(file):
    clean = study().assign(site="Oslo")
    raw = changed(changed(clean, 0, group="Control", site="OSLO"), 1, group="control ", stimulus="s2.")
    raw = changed(raw, 2, group="CONTROL", choice=clean["choice"][2].lower(), trial_type="Punishment")
    assert_same(read_trials(file(raw)), clean)


def test_none_is_a_level_of_a_factor(file):
    assert levels(read_trials(file(study().assign(drug="None")))["drug"]) == ["None"]


_TEXT = study().to_csv(index=False, lineterminator="\n")
_HEADER, _BODY = _TEXT.split("\n", 1)
_SPELLINGS = {
    "upper-case headers": f"{_HEADER.upper()}\n{_BODY}",
    "spaced headers": f" {_HEADER.replace(',', ' , ').replace('_', ' ').title()}\n{_BODY}",
    "tabs": _TEXT.replace(",", "\t"),
    "spaces": _TEXT.replace(",", "  "),
    "semicolons and decimal commas": _TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": study().to_csv(index=False, decimal=","),
    "title rows": f"Choice and outcome by subject\nsubject,all\n\n{_TEXT}",
    "blank rows": _TEXT.replace("\ns2", "\n\n,,,,,,,\n \ns2"),
    "trailing commas": _TEXT.replace("\n", ",\n"),
    "trailing commas below the header": f"{_HEADER}\n" + _BODY.replace("\n", ",,\n"),
    "repeated header": _TEXT.replace("\ns2", f"\n\ufeff{_HEADER}\ns2"),
    "plus and minus": _TEXT.replace(",25", ",+25").replace("-", "\N{MINUS SIGN}"),
    "accountants' minus": _TEXT.replace("-25", "(25)"),
    "units and totals": f"{_HEADER}\n,,-,,,points,(s),\n{_BODY}Total,,234,,,50,41.2,\n",
    "old Mac lines": _TEXT.replace("\n", "\r"),
    "Windows lines": _TEXT.replace("\n", "\r\n"),
}


@pytest.mark.filterwarnings("ignore:Left out line")
@pytest.mark.parametrize("name", _SPELLINGS)
def test_ways_to_write_the_same_table(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(_SPELLINGS[name].encode())
    assert_same(read_trials(tmp_path / "a.csv"), study())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(tmp_path, encoding):
    clean = study(subjects=["José", "Zoë"])
    assert_same(read_trials(saved(clean, tmp_path / "a.csv", encoding=encoding)), clean)


def test_a_file_cut_off_inside_a_character_is_refused(tmp_path):
    path = saved(study(), tmp_path / "a.csv", encoding="utf-16")
    path.write_bytes(path.read_bytes()[:-1])
    assert "damaged at byte" in refusal(path)


@pytest.mark.parametrize("words", [("1.0E+00", "0.0E+00"), ("TRUE", "FALSE"), ("1,0", "0,0"), ("Yes", "no")])
def test_the_ways_to_write_optimal(file, words):
    clean = study()
    chose_first = clean["choice"] == clean["choice"][0]
    path = file(clean.assign(optimal=chose_first.map({True: words[0], False: words[1]})))
    assert read_trials(path)["optimal"].tolist() == chose_first.astype(float).tolist()


def test_an_ambiguous_thousands_mark_is_not_guessed(file):
    path = file(changed(study().assign(rt=980), 3, rt="1,250"))
    assert "'1,250' in line 5" in refusal(path) and "decimal=" in refusal(path)
    assert read_trials(path, decimal=".")["rt"][3] == 1.25
    assert read_trials(path, decimal=",")["rt"][3] == 0.00125


@pytest.mark.parametrize(
    ("old", "new"), [("\ns2,patient,3", '\ns2,"patient,3'), ("\ns2,patient,3", "\ns2,a,b,3")]
)
def test_a_broken_line_is_named(tmp_path, old, new):
    (tmp_path / "a.csv").write_text(_TEXT.replace(old, new))
    assert "line 16 of" in refusal(tmp_path / "a.csv").lower()


def test_outcomes_never_rescale_everyone_silently(file):
    clean = study().drop(columns="trial_type")
    assert "running total" in refusal(
        file(clean.assign(outcome=clean.groupby("subject")["outcome"].cumsum()))
    )
    stray = file(changed(clean, 12, outcome=250))
    assert "'250' in line 14 of" in refusal(stray)
    assert outcome_scale(read_trials(stray, outcome_scale=25, outcome_range=(-25, 250))) == 25
    small = study(subjects=["s3"]).assign(outcome=lambda t: t["outcome"] // 25)
    message = refusal([file(study()), file(small, "small.csv")])
    assert "'1' in line 2 of" in message and "small.csv" in message


def test_a_reward_on_a_punishment_trial(file):
    assert "reward on a punishment trial: 'outcome' is '25' in line 4" in refusal(
        file(changed(study(), 2, outcome=25))
    )


def test_a_subject_missing_from_the_participants_table(file):
    people = file(pd.DataFrame({"subject": ["s1", "s10"], "age": [30, 40]}), "people.csv")
    assert "Subject 's2' is missing from the participants table" in refusal(
        file(study()), participants=people
    )
    assert len(read_trials(file(study()), participants=people, exclude={"subject": "s2"})) == 24


def test_formulas_and_markup_stay_text(tmp_path):
    table = read_trials(study(subjects=["<b>x", "=1+1"]).assign(choice="A", group="@x").iloc[:, :-1])
    write_csv(table, tmp_path / "a.csv", index=False)
    assert "\n=" not in (tmp_path / "a.csv").read_text()
    assert_same(read_trials(tmp_path / "a.csv"), table)
    page = check(table.assign(stimulus="<b>" + table["stimulus"]))._repr_html_()
    assert "<b>" not in page and "&lt;b&gt;" in page


@given(st.text("'=+-@1a,;\"\n", min_size=1, max_size=5).map(lambda text: text.strip() + "x"))
def test_any_label_survives_writing_and_reading(tmp_path_factory, label):
    table, path = study(4, [label]).assign(**{f"{label}_": label}), tmp_path_factory.mktemp("csv") / "a.csv"
    table = table.rename(columns=lambda name: name.replace("\n", ""))
    write_csv(table, path, index=False)
    assert_same(read_trials(path), table)
