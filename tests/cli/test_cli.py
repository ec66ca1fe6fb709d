import inspect
import os
import subprocess
import sys
from glob import glob
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import cohort

import hierq as hq
from hierq.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort("q", 8, 1).replace({"group": {"a": "=1+1"}}).rename(columns={"subject": "ID"}).to_csv(
        "study.csv", index=False
    )
    return lambda line, *more: CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)


def test_fit_writes_its_own_files_and_no_others(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "slopes.csv").write_text("mine")
    line = "fit study.csv --column subject=ID --learner q --seed 1 --out out"
    assert run(line, "--by", "group", "--prior", "all.sd=HalfNormal(0.5)").exit_code == 0
    fit = hq.load("out/fit.nc")
    assert pd.read_csv("out/summary.csv")["median"].tolist() == pytest.approx(
        fit.summary()["median"].tolist()
    )
    assert pd.read_csv("out/contrasts.csv")["a"].tolist() == ["'=1+1"] * 2
    assert fit.priors["sd"].eq("HalfNormal(0.5)").all()

    (tmp_path / "out" / "compare.csv").write_text("of other fits")
    result = run(line, "--draws", "10")
    assert "Removed out/contrasts.csv" in result.output and "is of earlier fits" in result.output
    assert result.exit_code == 3 and "NOT CONVERGED" in result.output
    assert sorted(glob("*", root_dir="out")) == [
        "compare.csv",
        "fit.nc",
        "slopes.csv",
        "subjects.csv",
        "summary.csv",
    ]
    assert not pd.read_csv("out/summary.csv")["converged"].any()


def test_options_default_to_what_python_does():
    wanted = inspect.signature(hq.fit).parameters
    given = main.commands["fit"].make_context("fit", ["study.csv"]).params
    for name in set(wanted) & set(given) - {"learner"}:
        assert (given[name] or None) == (wanted[name].default or None), name


def test_results_never_replace_the_input(run):
    os.rename("study.csv", "subjects.csv")
    result = run("fit subjects.csv --column subject=ID --out .")
    assert "would replace your file" in result.output and os.listdir() == ["subjects.csv"]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *(("fit --by group", name) for name in ("subjects.csv", "summary.csv", "contrasts.csv", "fit.nc")),
        ("grid", "grid.csv"),
        ("compare --learner q --learner r0", "criteria.csv"),
    ],
)
def test_a_file_of_the_users_stops_a_command_before_it_fits(run, monkeypatch, line, name):
    for function in ("fit", "fit_grid"):
        monkeypatch.setattr(hq, function, None)
    Path(name).write_text("subject,converged\nmine,True\n")
    result = run(f"{line} study.csv --column subject=ID --out .")
    assert result.exit_code == 1 and f"would replace your file '{name}'" in result.output
    assert sorted(os.listdir()) == sorted([name, "study.csv"]) and "mine" in Path(name).read_text()


@pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
def test_a_table_or_report_of_the_users_is_kept(run):
    line = "fit study.csv --column subject=ID --learner q --draws 10 --tune 20 --out ."
    Path("report.html").write_text("mine")
    assert run(line).exit_code == run(line).exit_code == 3
    assert "would replace your file" in run("report fit.nc").output
    with pytest.raises(hq.InputError, match="would replace your file"):
        hq.load("fit.nc").report()
    Path("subjects.csv").write_text(Path("subjects.csv").read_text() + "my note\n")
    assert "would replace your file 'subjects.csv'" in run(line).output
    assert Path("report.html").read_text() == "mine"


def test_labels_outside_the_outputs_code_page_are_escaped(run):
    Path("study.csv").write_text(Path("study.csv").read_text().replace("S1", "Łódź刺激"), encoding="utf-8")
    line = [
        sys.executable,
        "-c",
        "import hierq.cli; hierq.cli.main()",
        "check",
        "study.csv",
        "--column",
        "subject=ID",
    ]
    done = subprocess.run(
        line, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert "\\u0141ód\\u017a" in done.stdout.decode("cp1252")


def test_grid(run):
    assert (
        run("grid study.csv --column subject=ID --learner q --by group --grid temperature=0:2:0.1").exit_code
        == 0
    )
    trials = hq.read_trials("study.csv", columns={"subject": "ID"})
    wanted = hq.fit_grid(trials, "q", grid={"temperature": [i / 10 for i in range(21)]}).estimates
    assert pd.read_csv("hierq-out/grid.csv")["nll"].tolist() == pytest.approx(wanted["nll"].tolist())


def test_tied_rates_are_one_rate(run):
    for out, learner in (("a", "q"), ("b", "gain_loss --tie alpha_loss=alpha_gain")):
        run(f"grid study.csv --column subject=ID --learner {learner} --out {out}")
    assert pd.read_csv("b/grid.csv")["nll"].tolist() == pytest.approx(
        pd.read_csv("a/grid.csv")["nll"].tolist()
    )


@pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
def test_compare_takes_trials_or_saved_fits(run):
    common = "study.csv --column subject=ID --seed 1 --draws 100 --tune 50 --chains 2"
    run(f"compare {common} --learner q --learner gain_loss --out direct")
    for learner in ("q", "gain_loss"):
        run(f"fit {common} --learner {learner} --out {learner}")
    run("compare q gain_loss/fit.nc --out saved")
    for name in ("compare.csv", "criteria.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"direct/{name}"), pd.read_csv(f"saved/{name}"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit study.csv", "Missing column 'subject'"),
        ("fit study.csv --column ID=subject", "--column subject=ID"),
        ("fit study.csv --column subject=ID --column choice=side", "none like it. Use one of: 'ID'"),
        ("fit study.csv --column subject=ID --learner q --learner r0", "takes one learner"),
        ("fit absent.csv", "absent.csv"),
        ("fit study.csv --column subject=ID --learner sarsa", "Unknown learner"),
        ("fit study.csv --column subject=ID --fix r0=x", "not a valid float"),
        ("grid study.csv --column subject=ID --grid temperature=0:1:1e-12", "FIRST:LAST:STEP"),
        ("compare study.csv --column subject=ID --learner q", "two or more"),
    ],
)
def test_errors_are_messages_and_write_nothing(run, line, message):
    result = run(line)
    assert result.exit_code in (1, 2) and message in result.output and os.listdir() == ["study.csv"]


def test_import_and_help_load_nothing_heavy():
    code = "import sys, hierq.cli; hierq.cli.main(['--help'], standalone_mode=False);"
    code += "assert not {'pymc', 'jax', 'pytensor', 'numba', 'pandas'} & set(sys.modules)"
    assert b"Commands" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
def test_pytensor_in_single_precision_changes_nothing(run):
    line = "fit study.csv --column subject=ID --learner r0+lapse --seed 1 --draws 20 --tune 30 --out"
    run(line, "double")
    command = [sys.executable, "-c", "import hierq.cli; hierq.cli.main()", *line.split(), "single"]
    assert subprocess.run(command, env=os.environ | {"PYTENSOR_FLAGS": "floatX=float32"}).returncode == 3
    assert Path("single/subjects.csv").read_text() == Path("double/subjects.csv").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("writable", [True, False])
def test_two_processes_share_a_new_cache_or_do_without_one(run, tmp_path, writable):
    """A folder below a file cannot be made, whoever runs the tests."""
    home = tmp_path / ("home" if writable else "study.csv/home")
    env = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "HIERQ_", "PYTENSOR"))} | {
        "HOME": str(home)
    }
    line = [
        sys.executable,
        "-c",
        "import hierq.cli; hierq.cli.main()",
        "fit",
        "study.csv",
        "--column",
        "subject=ID",
        "--learner",
        "q",
    ]
    processes = [
        subprocess.Popen([*line, "--seed", "1", "--out", out], env=env) for out in "ab"[: 1 + writable]
    ]
    assert [process.wait() for process in processes] == [0] * len(processes)
    if writable:
        assert (tmp_path / "a/summary.csv").read_text() == (tmp_path / "b/summary.csv").read_text()
