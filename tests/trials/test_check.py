import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from study_files import changed, saved, study

from hierq.cli import reading
from hierq.errors import DataWarning
from hierq.trials import check, read_trials
from hierq.trials.learning import miscoding, warn_if_miscoded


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


def learners(n_options, seed, reverses=False):
    """Twelve simulated Q learners, with options that are shown in random places."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(12):
        q, best = np.zeros(n_options), rng.integers(n_options)
        for trial in range(120):
            best = (best + (reverses and trial % 30 == 0)) % n_options
            choice = np.argmax(q / 0.2 + rng.gumbel(size=n_options))
            outcome = int(rng.random() < (0.8 if choice == best else 0.2))
            q[choice] += 0.4 * (outcome - q[choice])
            rows.append((subject, choice, rng.integers(n_options), outcome, int(choice == best)))
    return pd.DataFrame(rows, columns=["subject", "choice", "key", "outcome", "optimal"])


@pytest.mark.parametrize(("n_options", "reverses"), [(2, False), (2, True), (4, False), (4, True)])
def test_miscoding_is_named_and_sound_data_pass(n_options, reverses):
    raw = learners(n_options, 100, reverses)

    def found(table, *dropped):
        return " ".join(miscoding(read_trials(table.drop(columns=list(dropped)), options=range(n_options))))

    assert found(raw) == found(raw, "optimal") == ""
    assert "'optimal' contradicts 'choice'" in found(raw.assign(choice=raw["key"]))
    assert "at chance" in found(raw.assign(choice=raw["key"]), "optimal")
    assert "'outcome' is probably reversed" in found(raw.assign(outcome=1 - raw["outcome"]))
    assert "below chance" in found(raw.assign(outcome=1 - raw["outcome"]), "optimal")
    assert "'optimal'" in found(raw.assign(optimal=1 - raw["optimal"]))


def test_below_chance_is_told_from_chance(cases):
    found = check(cases / "below_chance.csv")
    assert found.flagged.index[found.flagged["flags"].str.contains("chance")].tolist() == [
        "d0",
        "d1",
        "d2",
        "d3",
    ]
    assert found.flagged["flags"][-4:].str.endswith("below chance").all() and not found.miscoding
    with pytest.warns(DataWarning, match="4 of 4 subjects choose below chance"):
        warn_if_miscoded(found.trials.query("group != 'placebo'"))


def test_check_says_when_values_restart(cases):
    def said(**options):
        return str(check(cases / "new_pair_each_block.csv", columns={"stimulus": None}, **options))

    assert "carry over when 'block' changes" in said() and "restart='block'" in said()
    assert "afresh for each subject and whenever 'block' changes" in said(restart="block")


def test_answered_trials_without_a_time_are_kept_and_counted():
    found = check(changed(study().assign(rt=[0, -1, None, *[0.5] * 33]), 2 + 12, choice=None))
    assert found.subjects["n_no_time"].tolist() == [3, 0, 0] and "missing time: 3" in str(found)
    assert found.trials["choice"].count() == 35
