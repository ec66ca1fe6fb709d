"""Seeds, folders, failures, processes, Dask and the commands."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from click.testing import CliRunner

import hierq as hq
from hierq.cli import main
from hierq.studies import Cohort, replicate

QUICK = {"draws": 40, "tune": 40, "chains": 2, "cores": 1, "random_seed": 1, "grid": False}
# A script as users write them: no `__main__` guard, and a learner of its own.
SCRIPT = """
import sys
import hierq as hq

def step(state, trial, p):
    return {{"logit": p.weight * state.last, "last": 2 * trial.choice - 1}}

learner = hq.Learner("sticky", {{"weight": (-3, 3)}}, {{"last": 0}}, step)
settings = {settings} | dict(cores=int(sys.argv[2]), folder=sys.argv[1], replicates=16)
print(hq.studies.parameter_recovery(learner, hq.studies.Cohort(4, 40), **settings).rows.to_csv())
"""


def study(replicates=2, learner="q", cohort=None, **changes):
    return hq.studies.parameter_recovery(
        learner, cohort or Cohort(3, 40), replicates=replicates, **QUICK | changes
    )


def saved(folder):
    return {file.name: file.read_bytes() for file in folder.glob("replicates/0-*.json")}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def reference():
    return study(3)


def test_replicates_differ_and_so_do_seeds(reference):
    truths = reference.rows.query("level == 'subject'")["true"]
    assert truths.is_unique
    assert not truths.isin(study(1, random_seed=2).rows["true"]).any()


def test_a_rerun_resumes_with_the_folders_seed(tmp_path, reference):
    study(2, folder=tmp_path)
    (tmp_path / "replicates" / "0-00001.json").write_text('{"status": "conv')
    kept = saved(tmp_path)["0-00000.json"]
    pd.testing.assert_frame_equal(
        study(3, folder=tmp_path, random_seed=None).rows, reference.rows, check_exact=True
    )
    assert saved(tmp_path)["0-00000.json"] == kept  # its timings would change if it ran again


def test_a_folder_with_other_settings_is_refused(tmp_path):
    study(1, folder=tmp_path)
    before = saved(tmp_path)
    for named, change in {
        "random_seed": {"random_seed": 2},
        "draws": {"draws": 41},
        "grid": {"grid": True},
        "subjects": {"cohort": Cohort(4, 40)},
        "means": {"cohort": Cohort(3, 40, means={"alpha": 0.5})},
        "fitted": {"learner": hq.learner("q", priors={"all": {"sd": "HalfNormal(2)"}})},
    }.items():
        with pytest.raises(hq.InputError, match=f"differs in .*{named}"):
            study(1, folder=tmp_path, **change)
    (tmp_path / "study.json").unlink()
    with pytest.raises(hq.InputError, match="another folder"):
        study(1, folder=tmp_path)
    assert saved(tmp_path) == before


def test_failures_are_counted_shown_and_tried_again(tmp_path, monkeypatch, reference):
    solve, calls = replicate.solve, []

    def second_fails(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise MemoryError("no room")
        return solve(*arguments)

    monkeypatch.setattr(replicate, "solve", second_fails)
    result = study(3, folder=tmp_path)
    assert result.replicates["status"].tolist() == ["unconverged", "failed", "unconverged"]
    assert "1 failed" in repr(result) and "MemoryError: no room" in repr(result)
    pd.testing.assert_frame_equal(study(3, folder=tmp_path).rows, reference.rows)
    assert len(calls) == 4
    monkeypatch.setattr(replicate, "solve", lambda *_: 1 / 0)
    with pytest.raises(hq.InputError, match=r"All 2 replicates failed.*ZeroDivisionError"):
        study(2)


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_workers(reference):
    pd.testing.assert_frame_equal(study(3, cores=2).rows, reference.rows, check_exact=True)


@pytest.mark.slow
def test_dask_gives_the_local_results_though_a_worker_is_killed(tmp_path):
    from distributed import Client, LocalCluster

    n, local = 16, {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    expected = study(n)
    # Without a dashboard the scheduler still serves its health page, so that gets a free loopback port.
    page = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**local, scheduler_kwargs=page) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor() as pool,
    ):
        victim = cluster.workers[0]
        address = victim.worker_address
        running = pool.submit(study, n, client=cluster.scheduler_address, folder=tmp_path)
        wait_for(lambda: running.done() or len(saved(tmp_path)) >= 3)
        assert client.processing()[address], "the worker should die with work in hand"
        victim.process.process._process.kill()
        assert len(saved(tmp_path)) < n
        result = running.result(300)
        assert address not in client.nthreads()
        pd.testing.assert_frame_equal(result.rows, expected.rows, check_exact=True)
        pd.testing.assert_frame_equal(study(1, client=client).rows, study(1).rows, check_exact=True)


@pytest.mark.slow
def test_a_killed_driver_leaves_no_workers_and_resumes_with_nothing_lost(tmp_path):
    import psutil

    (script := tmp_path / "script.py").write_text(SCRIPT.format(settings=QUICK))
    folder = tmp_path / "killed"
    with subprocess.Popen([sys.executable, script, folder, "2"]) as driver:
        wait_for(lambda: driver.poll() is not None or len(saved(folder)) >= 3)
        workers = psutil.Process(driver.pid).children()
        driver.kill()
    before = saved(folder)
    assert 3 <= len(before) < 16 and len(workers) >= 2
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    resumed, whole = (
        subprocess.check_output([sys.executable, script, place, "1"])
        for place in (folder, tmp_path / "whole")
    )
    assert resumed == whole and len(saved(folder)) == 16
    assert before.items() <= saved(folder).items()


def invoke(command, *paths, status=0):
    result = CliRunner().invoke(main, [*command.split(), *map(str, paths)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


SAMPLING = "--draws 40 --tune 40 --chains 2 --cores 1 --seed 1"


def test_the_recover_command_matches_python(tmp_path, reference):
    command = f"recover parameters --learner q --subjects 3 --n-trials 40 --no-grid --replicates 3 {SAMPLING}"
    assert "3 simulated cohorts" in invoke(f"{command} --out", tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "rows.csv"), reference.rows)
    assert (tmp_path / "parameter_recovery.png").stat().st_size > 0
    assert "differs in 'sds'" in invoke(f"{command} --sd alpha=1 --out", tmp_path, status=1)


def test_simulated_files_serve_as_a_design_for_power(tmp_path):
    means = "--mean alpha:a=0.2 --mean alpha:b=0.6 --sd alpha=0"
    invoke(f"simulate --learner q --subjects a=2,b=3 --n-trials 40 {means} --seed 1 --out", tmp_path)
    assert pd.read_csv(tmp_path / "true_parameters.csv")["alpha"].tolist() == pytest.approx(
        [0.2] * 2 + [0.6] * 3
    )
    command = (
        "power --learner q --by group --parameter alpha --difference 0.2 --try-subjects 3,4 --replicates 1"
    )
    invoke(f"{command} {SAMPLING} --out", tmp_path / "power", tmp_path / "simulated_trials.csv")
    table = pd.read_csv(tmp_path / "power" / "table.csv")
    assert set(table["subjects"]) == {"3 vs 4"} and table["difference"].tolist() == [0, 0, 0.2, 0.2]


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("models --learner q --learner gain_loss --criterion bic", "ModelRecovery"),
        ("calibration --learner q --fix alpha=0.3 --prior all.sd=HalfNormal(0.5)", "Calibration"),
        ("mimicry --generating q+trace --generating-fix trace_rate=1 --learner gain_loss", "Mimicry"),
    ],
)
def test_the_other_commands_write_their_studies(command, kind, tmp_path):
    invoke(f"recover {command} --subjects 3 --n-trials 40 --replicates 1 {SAMPLING} --out", tmp_path)
    assert json.loads((tmp_path / "study.json").read_text())["study"] == kind
    assert len(pd.read_csv(tmp_path / "table.csv")) and len(list(tmp_path.glob("*.png"))) == 1


@pytest.mark.slow
def test_a_step_beyond_plain_arithmetic_runs_and_is_told_from_another(tmp_path):
    import pytensor.tensor as pt

    def sticky(bend):
        def step(state, trial, p):
            return {"logit": bend(p.weight) * state.last, "last": 2 * trial.choice - 1}

        return hq.Learner("sticky", {"weight": (-3, 3)}, {"last": 0}, step)

    first, again = (study(2, sticky(pt.arcsinh), folder=tmp_path, cores=2) for _ in range(2))
    assert first.counts["failed"] == 0 and first.replicates.equals(again.replicates)
    with pytest.raises(hq.InputError, match="differs"):
        study(2, sticky(pt.arctan), folder=tmp_path)
