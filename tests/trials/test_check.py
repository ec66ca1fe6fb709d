import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from study_files import changed, saved, study

from hierq.cli import reading
from hierq.trials import check


def cohort():
    """Simulated people for whom A pays on S1 and S3, and B on the others; each is named for how they play."""
    rng = np.random.default_rng(0)
    table = study(160, ["careful", "one key", "random", "fast", "absent"]).drop(columns="trial_type")
    subject, best = table["subject"], np.where(table["stimulus"].isin(["S1", "S3"]), "A", "B")
    follows = rng.random(len(table)) < np.where(subject == "random", 0.5, 0.85)
    table["choice"] = np.where(subject == "one key", "A", np.where(follows == (best == "A"), "A", "B"))
    table["optimal"] = table["choice"] == best
    table["outcome"] = 25 * (rng.random(len(table)) < np.where(table["optimal"], 0.8, 0.2))
    table.loc[subject == "fast", "rt"] /= 10
    table.loc[(subject == "absent") & (table["trial"] > 100), "choice"] = None
    return table


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("dropped", [[], ["optimal"]])
def test_careless_subjects_are_flagged_and_kept(unit, dropped):
    found = check(cohort().drop(columns=dropped).assign(rt=lambda t: t["rt"] * unit))
    flags = found.flagged["flags"].str.split(", ").str[0].to_dict()
    assert flags == {"one key": "one key", "random": "chance", "fast": "very fast", "absent": "many misses"}
    assert len(found.trials) == 800 and found.subjects.loc["absent", "n_missed"] == 60


def test_always_choosing_the_better_option_is_not_one_key_but_always_one_side_is():
    table = cohort().assign(choice=lambda t: np.where(t["subject"] == "random", "worse", "better"))
    table = table.drop(columns="optimal")
    assert "one key" not in check(table).subjects.loc["careful", "flags"]
    assert "one key" in check(table.assign(side="left")).subjects.loc["careful", "flags"]


def test_a_copy_under_another_name_is_flagged():
    table = cohort()
    found = check(pd.concat([table, table[table["subject"] == "careful"].assign(subject="copy")]))
    assert found.subjects.loc[["careful", "copy"], "flags"].tolist() == ["same trials as another"] * 2


def test_a_subject_who_never_answered():
    assert check(changed(study(), list(range(12)), choice=None)).flagged["flags"].to_dict() == {
        "s1": "many misses"
    }


def test_the_command_reports_what_was_understood(tmp_path):
    raw = changed(study().rename(columns={"subject": "ID"}), 0, choice="-999").replace(
        {"outcome": {25: "win"}}
    )
    people = saved(pd.DataFrame({"ID": ["s1", "s2", "s10"], "age": 30}), tmp_path / "people.csv")
    options = "--column subject=ID --value outcome:win=25 --miss -999 --where trial=1..10 --exclude ID=s10"
    arguments = [str(saved(raw, tmp_path / "a.csv")), "--participants", str(people), *options.split()]
    result = CliRunner().invoke(reading.check, arguments, catch_exceptions=False)
    for words in ["2 subjects, 20 trials", "1 missed", "scale: 25", "'A', 'B'", "patient", "'age'"]:
        assert words in result.output
    assert (
        "6 rows where trial is not '1 to 10'" in result.output
        and "10 rows where subject is 's10'" in result.output
    )


def test_optional_files_and_pairs(tmp_path):
    @click.command()
    @reading.optional_trials_argument
    @click.option("--set", "settings", multiple=True, callback=reading.pairs)
    def command(trials, within, settings):
        click.echo(f"{None if trials is None else len(trials)} {within} {settings}")

    def run(*arguments):
        return CliRunner().invoke(command, arguments).output

    assert run("--set", "a=b=c") == "None () {'a': 'b=c'}\n"
    assert run(str(saved(study(), tmp_path / "a.csv")), "--within", "GROUP") == "36 ('group',) {}\n"
    assert "NAME=VALUE" in run("--set", "a") and "twice" in run("--set", "a=1", "--set", "a=2")
    assert "none was given" in run("--miss", "9")
