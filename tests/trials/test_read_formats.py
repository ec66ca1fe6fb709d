import json

import pandas as pd
import pytest
from study_files import assert_same, changed, refusal, saved, study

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
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, name):
    raw = study(subjects=["007", "7"]).assign(age=31.5, choice=lambda t: t["choice"].map({"A": 1, "B": 2}))
    raw = changed(raw, 3, choice=None).infer_objects().astype({"choice": "Int64"})
    WRITERS[name](raw, tmp_path / name)
    assert_same(as_trials(tmp_path / name), raw.assign(choice=raw["choice"].map({1: "1", 2: "2"})))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.json", "a.csv"])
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
    assert "No trials remain" in refusal(path, where={"trial": 99}, **options)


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
