"""What the study commands leave in their folders."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from cohorts import cohort

from hierq.cli import main

STUDY = "recover parameters study.csv --no-grid --replicates 1 --draws 10 --tune 20 --cores 1"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort("q", 4, 1, n_trials=40).assign(address="Secret Street").to_csv("study.csv", index=False)
    return lambda line: CliRunner().invoke(
        main, f"{line} --learner q --seed 1 --out out", catch_exceptions=False
    )


@pytest.mark.parametrize(
    ("line", "name"), [("simulate study.csv", "simulated_trials.csv"), (STUDY, "groups.csv")]
)
def test_a_folder_gets_no_private_column_and_loses_no_file(run, line, name):
    (own := Path("out", name)).parent.mkdir()
    own.write_text("mine")
    assert "would replace your file" in run(line).output and list(own.parent.iterdir()) == [own]
    own.unlink()
    assert run(line).exit_code == run(line).exit_code == 0
    assert own.exists() and not any(b"Secret" in file.read_bytes() for file in Path("out").rglob("*.*"))
