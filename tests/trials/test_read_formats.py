import json

import numpy as np
import pandas as pd
import pytest
import rdata
import scipy.io
from study_files import assert_same, by_hand, changed, q_likelihood, refusal, saved, study

import hierq as hq
from hierq.trials import as_trials, limits, read_trials

WRITERS = {
    "a.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.json": lambda table, path: table.to_json(path, orient="records", indent=1),
    "pandas.json": lambda table, path: table.to_json(path),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "columns.json": lambda table, path: path.write_text(
        json.dumps(table.to_dict("list"), default=lambda _: None)
    ),
    "wrapped.json": lambda table, path: path.write_text(json.dumps({"trials": table.to_dict("records")})),
    "a.tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "a.rds": lambda table, path: rdata.write_rds(path, _for_r(table)),
    "a.RData": lambda table, path: rdata.write_rda(path, {"n": 2, "trials": _for_r(table)}),
    "struct.mat": lambda table, path: scipy.io.savemat(path, {"results": {"trials": _for_matlab(table)}}),
    "columns.mat": lambda table, path: scipy.io.savemat(path, _for_matlab(table)),
    "records.mat": lambda table, path: scipy.io.savemat(
        path, {"trials": np.rec.fromarrays(list(_for_matlab(table).values()), names=list(table))}
    ),
}


def _for_r(table):
    text = table.select_dtypes("str").columns
    return table.astype(
        dict.fromkeys(text, "category") | dict.fromkeys(table.columns.difference(text), float)
    )


def _for_matlab(table):
    return {
        name: column.to_numpy(object) if column.dtype == "str" else column.to_numpy(float, na_value=np.nan)
        for name, column in table.items()
    }


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, name):
    raw = study(subjects=["007", "7"]).assign(age=31.5, choice=lambda t: t["choice"].map({"A": 1, "B": 2}))
    raw = changed(raw, 3, choice=None).infer_objects().astype({"choice": "Int64"})
    WRITERS[name](raw, tmp_path / name)
    assert_same(as_trials(tmp_path / name), raw.assign(choice=raw["choice"].map({1: "1", 2: "2"})))
    assert q_likelihood(read_trials(tmp_path / name)) == by_hand(raw)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.json", "a.csv", "a.mat", "a.rds", "a.RData"])
@pytest.mark.parametrize("content", [b"", b"PK\3\4\0\0broken", b"[1, 2]", b"\n\n"])
def test_a_broken_file_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert name in refusal(tmp_path / name)


def test_the_sheet_with_the_trials_is_found_unless_several_have_them(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"subject": ["s1"], "note": ["late"]}).to_excel(book, sheet_name="notes", index=False)
        study().to_excel(book, sheet_name="day 1", index=False)
    assert_same(read_trials(tmp_path / "a.xlsx"), study())
    with pd.ExcelWriter(tmp_path / "a.xlsx", mode="a") as book:
        study(seed=1).drop(columns="rt").to_excel(book, sheet_name="day 2", index=False)
    assert "'day 1', 'day 2'" in refusal(tmp_path / "a.xlsx")
    assert_same(read_trials(tmp_path / "a.xlsx", sheet="day 1"), study())


def test_a_merged_cell_counts_for_all_its_rows(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        study().set_index(["subject", "group", "trial"]).to_excel(book, merge_cells=True)
    assert_same(read_trials(tmp_path / "a.xlsx"), study())


def test_jspsych(tmp_path):
    events = [{"trial_type": "survey", "response": {"age": 30}}] + [
        {"trial_type": "html-keyboard-response", "stimulus": "<img>", "task": "learn", "pair": "AB"}
        | {"response": key, "points": points, "rt": rt}
        for key, points, rt in [("f", 25, 512), (None, 0, None), ("j", 0, 700.5)]
    ]
    events = [
        event | {"trial_index": i, "time_elapsed": 900 * i, "ID": 10**28} for i, event in enumerate(events)
    ]
    (tmp_path / "a.json").write_text(json.dumps(events))
    columns = {"subject": "ID", "stimulus": "pair", "choice": "response", "outcome": "points"}
    table = read_trials(tmp_path / "a.json", columns=columns, where={"task": "learn"})
    assert table["choice"].fillna("miss").tolist() == ["f", "miss", "j"]
    assert set(table["subject"]) == {str(10**28)} and set(table["trial_type"]) == {"reward"}


@pytest.mark.filterwarnings("ignore::hierq.DataWarning")
def test_a_folder_or_glob_with_subject_and_session_in_the_names(tmp_path):
    clean = pd.concat([study(subjects=["007", "7"], seed=day).assign(session=day) for day in (9, 10)])
    for (subject, day), part in clean.groupby(["subject", "session"]):
        saved(part.drop(columns=["subject", "session"]), tmp_path / f"{subject}_day{day}_2024.csv")
    (tmp_path / "README.txt").write_text("Notes")
    (tmp_path / "~$lock.xlsx").write_text("")
    clean = clean.sort_values(["subject", "session"], kind="stable")
    for source in (tmp_path, str(tmp_path / "*.csv")):
        assert_same(read_trials(source, pattern="{subject}_day{session}_*"), clean)
    assert "pattern=" in refusal(tmp_path)
    assert "does not fit" in refusal(tmp_path, pattern="{subject}_visit{session}_*")
    assert "No data file" in refusal(tmp_path / "*.tsv")


def test_a_file_name_that_contradicts_the_file(tmp_path):
    assert "'s2' in the file's name" in refusal(
        saved(study(4, ["s1"]), tmp_path / "s2.csv"), pattern="{subject}"
    )


def test_participants_are_joined_with_numeric_covariates(tmp_path):
    people = pd.DataFrame(
        {"ID": ["s10", "S2", "s1", "s4"], "Diagnosis": ["control", "patient", "control", "x"]}
    )
    path = saved(people.assign(age=["40,5", "n/a", "30", "1"], zip="01234"), tmp_path / "people.csv", sep=";")
    saved(study().drop(columns="group").rename(columns={"subject": "ID"}), tmp_path / "a.csv")
    table = read_trials(tmp_path, participants=path, columns={"subject": "ID", "group": "Diagnosis"})
    assert_same(table, study().assign(age=lambda t: t["subject"].map({"s1": 30, "s10": 40.5}), zip="01234"))


def test_participants_that_are_ambiguous_or_contradict_the_trials():
    people = pd.DataFrame({"subject": ["s1", "s2", "s10"], "group": ["control", "patient", "patient"]})
    assert "subject 's10'" in refusal(study(), participants=people)
    assert "'s1' has several rows" in refusal(study(), participants=people.assign(subject=["s1", "s1", "s2"]))
    assert "'007'" in refusal(study(subjects=["007"]), participants=pd.DataFrame({"subject": [7]}))


def test_participants_by_session():
    raw = pd.concat([study(4, ["s1"]).assign(session=n) for n in (1, 2)])
    people = pd.DataFrame({"subject": "s1", "session": [2, 1], "drug": ["on", "off"]})
    assert read_trials(raw, participants=people)["drug"].tolist() == ["off"] * 4 + ["on"] * 4


def test_values_and_filters_go_by_the_files_own_words(tmp_path):
    practice = study(2).assign(phase="Practice", outcome="?")
    words = {25: "win", 0: "none", -25: "LOSE"}
    main = study(16).assign(phase="main", outcome=lambda t: t["outcome"].map(words))
    path = saved(pd.concat([practice, main]).rename(columns={"outcome": "fb"}), tmp_path / "a.csv")
    options = {"columns": {"outcome": "fb"}, "values": {"fb": {"win": 25, "none": 0, "lose": -25}}}
    table = read_trials(path, exclude={"phase": "practice"}, where={"trial": range(1, 13)}, **options)
    assert_same(table, study(16).assign(phase="main").query("trial <= 12"))
    assert table.attrs["left_out"] == {"trial is not '1 to 12'": 12, "phase is 'practice'": 6}
    assert "'Practice'" in refusal(path, exclude={"phase": "practise"}, **options)
    assert "No trials remain" in refusal(path, where={"phase": "practice", "trial": 9}, **options)


def test_hbayesdm_pst(tmp_path):
    raw = pd.DataFrame(
        {"subjID": 1, "type": [12, 21, 21, 43, 34], "choice": [1, 1, 0, 0, -1], "reward": [1, 0, 1, 1, 0]}
    )
    for data in (raw, saved(raw, tmp_path / "a.txt", sep="\t")):
        assert "'-1'" in refusal(data)
        table = read_trials(data, misses=-1)
        assert table["stimulus"].tolist() == ["12", "12", "12", "34", "34"]
        assert table["choice"].fillna("miss").tolist() == ["1", "2", "1", "3", "miss"]
        assert table["outcome"].tolist() == [1, 0, 1, 1, 0]
    assert as_trials(raw.head(4))["choice"].tolist() == ["1", "2", "1", "3"]


def test_hbayesdm_bandit_and_gng(tmp_path):
    bandit = pd.DataFrame({"subjID": 1, "trial": range(12), "choice": [1, 2] * 6, "outcome": [1, -1, -1] * 4})
    table = read_trials(saved(bandit, tmp_path / "a.txt", sep="\t"))
    assert table["stimulus"].nunique() == 1 and table["trial_type"].isna().all()
    assert "'pair' could be the stimulus" in refusal(bandit.assign(pair=[1, 1, 2] * 4))
    assert (
        read_trials(bandit.assign(pair=[1, 1, 2] * 4), columns={"stimulus": None})["stimulus"].nunique() == 1
    )
    gng = read_trials(
        pd.DataFrame({"subjID": 1, "cue": [1, 1, 2], "keyPressed": [1, 0, 0], "outcome": [1, 0, -1]})
    )
    assert gng[["stimulus", "choice"]].to_numpy().tolist() == [[1, 1], [1, 0], [2, 0]]


def test_a_bids_folder_with_one_row_per_trial(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    people = saved(
        pd.DataFrame({"participant_id": ["sub-01", "sub-02"], "age": [20, 30]}), tmp_path / "participants.tsv"
    )
    clean = changed(study(subjects=["01", "02"]), 1, choice=None, rt=None)
    for subject, part in clean.groupby("subject"):
        events = (
            part.drop(columns="subject").rename(columns={"rt": "response_time"}).assign(onset=0, duration=1)
        )
        path = tmp_path / f"sub-{subject}/ses-1/beh/sub-{subject}_ses-1_task-learn_events.tsv"
        saved(events, path, sep="\t", na_rep="n/a")
    table = read_trials(tmp_path, participants=people)
    assert_same(
        table,
        read_trials(clean)
        .astype({"choice": "str"})
        .assign(onset=0, duration=1, session=1, age=[20] * 12 + [30] * 12),
    )


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("MAX_ROWS", "a.tsv"),
        ("MAX_ROWS", "a.parquet"),
        ("MAX_COLUMNS", "a.tsv"),
        ("MAX_BYTES", "a.tsv"),
        ("MAX_DOCUMENT_BYTES", "a.json"),
        ("MAX_DOCUMENT_BYTES", "a.xlsx"),
    ],
)
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, limit, name):
    WRITERS[name](study(), tmp_path / name)
    monkeypatch.setattr(limits, limit, 5)
    assert "the limit is 5" in refusal(tmp_path / name)


def test_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 1)
    for name in ("a.csv", "b.csv"):
        saved(study(), tmp_path / name)
    assert "Too many files" in refusal(tmp_path)


def test_jspsych_goes_by_its_own_index_and_reads_back_the_same(cases, tmp_path):
    columns = {"stimulus": "pair", "choice": "response", "outcome": "points"}
    table = read_trials(cases / "jspsych.csv", columns=columns)
    assert_same(read_trials(pd.read_csv(cases / "jspsych.csv").sort_values("points"), columns=columns), table)
    table.to_parquet(tmp_path / "a.parquet")
    for again in (table, saved(table, tmp_path / "a.csv"), tmp_path / "a.parquet"):
        assert_same(read_trials(again), table)
    assert len(hq.behaviour.win_stay_lose_shift(table)) == 2


@pytest.mark.parametrize("dropped", [[], ["trial"]])
def test_bids_runs_go_by_onset_and_values_carry_on(tmp_path, dropped):
    clean = study(24, ["01", "02"])
    for (subject, run), part in clean.groupby(["subject", (clean["trial"] - 1) // 12 + 9]):
        events = part.drop(columns="subject").assign(trial=range(12), onset=np.arange(12) * 2.5, duration=1)
        path = tmp_path / f"sub-{subject}/sub-{subject}_task-learn_run-{run}_events.tsv"
        saved(events.drop(columns=dropped).sort_values("outcome"), path, sep="\t")
    table = read_trials(tmp_path)
    assert table["trial"].tolist() == clean["trial"].tolist() and q_likelihood(table) == by_hand(clean)
    saved(events.drop(columns=dropped), path.with_name(path.name.replace("learn", "other")), sep="\t")
    assert "task-other" in refusal(tmp_path / "sub-02")


def test_a_variable_is_chosen_when_several_could_be_the_table(tmp_path):
    matrix = np.array([[1, 1, 1], [1, 2, 0], [1, 2, 1.0]])
    scipy.io.savemat(path := tmp_path / "a.mat", {"data": matrix, "practice": matrix[:2]})
    names = ["subject", "choice", "outcome"]
    assert "'data', 'practice'" in refusal(path, columns=names)
    assert len(read_trials(path, columns=names, sheet="data")) == 3
    assert "lists 2 names" in refusal(path, columns=names[:2], sheet="data")


def test_other_programs_files_are_named_with_their_export(cases, tmp_path):
    assert "E-Prime log" in (message := refusal(cases / "eprime_log.txt")) and "E-DataAid" in message
    (tmp_path / "a.sav").write_bytes(b"$FL2")
    assert "SPSS" in refusal(tmp_path / "a.sav") and "SPSS" in refusal(tmp_path)
    wide = study().pivot(index="subject", columns="trial", values=["choice", "outcome"])
    wide.columns = [f"{name}_{trial}" for name, trial in wide.columns]
    assert "across the page" in refusal(saved(wide.reset_index(), tmp_path / "a.csv"))


def test_no_file_is_left_out_unsaid(tmp_path):
    saved(study(subjects=["1", "2", "3"]), tmp_path / "Participants 1-3.csv")
    saved(study(subjects=["4"]), tmp_path / "more.csv")
    assert read_trials(str(tmp_path / "*.csv"))["subject"].nunique() == 4
    for name in ("participants.csv", "p5.dat", "p6.mat"):
        (tmp_path / name).write_text("")
    with pytest.warns(hq.DataWarning, match="'p5.dat', 'p6.mat', 'participants.csv'"):
        assert read_trials(tmp_path)["subject"].nunique() == 4


def test_what_matches_nothing_is_said():
    raw = study(subjects=["001", "002", "003"])
    assert "'001', '002'" in refusal(raw, exclude={"subject": [1, 2]})
    assert "'001', '002'" in refusal(raw.assign(ID=raw["subject"]), exclude={"ID": 1})
    assert read_trials(raw, exclude={"subject": ["001", "002"]})["subject"].unique().tolist() == ["003"]
    for options in [
        {"misses": -9},
        {"values": {"outcome": {"win": 25}}},
        {"exclude": {"trial": range(50, 60)}},
    ]:
        with pytest.warns(hq.DataWarning, match="no row has that"):
            read_trials(raw, **options)


def test_a_very_long_cell(tmp_path):
    assert len(read_trials(saved(study(4, ["s"]).assign(image="x" * 200_000), tmp_path / "a.csv"))) == 4
