import io
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cohorts import cohort

import hierq as hq
from hierq.models.problem import Problem, Settings
from hierq.report import sections
from hierq.results.sharing import shareable

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit():
    trials = cohort("q", 6, 1)
    labels = {"s00": "007", "s01": "7", "s02": "=1+1", "s03": "Zoë", "s04": "a/b", "s05": "1" * 29}
    trials = trials.assign(
        subject=trials["subject"].map(labels), note=[1, "x"] * 240, when=pd.Timestamp("2020-01-01")
    )
    trials.loc[5, "choice"] = None
    options = {"priors": {"alpha": {"sd": "HalfNormal(0.3)"}}, "window": (3, 70), "outcome_scale": 50}
    return hq.fit(trials.set_axis(trials.index[::-1]), "q", by="group", draws=30, tune=40, **options)


def test_a_saved_fit_opens_whole(fit, tmp_path):
    loaded = hq.load(fit.save(tmp_path / "new" / "fit.nc", keep=["note", "when"]))
    assert loaded.idata.identical(fit.idata)
    assert (loaded.options, loaded.fingerprint, loaded.lanes.scale) == (fit.options, fit.fingerprint, 50)
    pd.testing.assert_frame_equal(loaded.trials.drop(columns="note"), fit.trials.drop(columns="note"))
    for table in (
        hq.Fit.summary,
        hq.Fit.subjects,
        hq.Fit.contrast,
        lambda f: hq.regressors(f).drop(columns="note"),
        lambda f: f.priors,
    ):
        pd.testing.assert_frame_equal(table(loaded), table(fit))
    assert "posterior" in xr.load_datatree(tmp_path / "new" / "fit.nc", engine="h5netcdf")


@pytest.mark.parametrize("groups", [lambda n: pd.Categorical(n // 3, [1, 0]), lambda n: pd.qcut(n * 2.5, 2)])
def test_categories_keep_their_order(groups, tmp_path):
    trials = cohort("q", 6, 1, n_trials=40)
    n = trials["subject"].str[1:].astype(int)
    trials = trials.assign(subject=pd.Categorical(n, range(5, -1, -1)), group=groups(n), odd=[{}] * len(n))
    fit = hq.fit(trials, "q", by="group", draws=10, tune=20, chains=2)
    loaded = hq.load(fit.save(tmp_path / "fit.nc", keep="odd"))
    assert loaded.contrast().equals(fit.contrast()) and loaded.fingerprint == fit.fingerprint
    assert loaded.subjects()["alpha"].to_dict() == fit.subjects()["alpha"].to_dict()


def test_a_fit_shows_only_what_the_manual_describes(fit):
    shown = {name for name in dir(fit) if not name.startswith("_")}
    assert shown == {
        "idata",
        "options",
        "learner",
        "trials",
        "priors",
        "diagnostics",
        "model",
        "informed",
    } | {
        *(
            "summary",
            "subjects",
            "contrast",
            "marginal_means",
            "slope",
            "interaction",
            "reliability",
            "correlations",
        ),
        *("save", "report"),
    }


def test_a_failed_save_keeps_the_old_file(fit, tmp_path, monkeypatch):
    path = fit.save(tmp_path / "fit.nc")
    before = path.read_bytes()

    def fail(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_folders_and_files_are_told_apart(fit, tmp_path):
    with pytest.raises(hq.InputError, match="is a folder"):
        fit.save(tmp_path)
    with pytest.raises(hq.InputError, match="saved fit, not trials"):
        hq.read_trials(fit.save(tmp_path / "fit.nc"))
    assert hq.load(tmp_path).fingerprint == fit.fingerprint


def test_other_files_are_refused(fit, tmp_path):
    path = fit.save(tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        file.attrs["hierq_format"] = 99
    with pytest.raises(hq.InputError, match="newer hierq"):
        hq.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(hq.InputError, match="damaged"):
        hq.load(path)
    with pytest.raises(hq.InputError, match="no file"):
        hq.load(tmp_path / "absent.nc")


def test_format_1_still_opens():
    """The file was saved by version 0.1.0 from simulated trials. Never write it again."""
    folder = Path(__file__).parents[1] / "saved"
    loaded = hq.load(folder / "format-1.nc")
    np.testing.assert_allclose(loaded.summary()["median"], pd.read_csv(folder / "format-1.csv")["median"])
    assert hq.regressors(loaded)["p_choice"].between(0, 1).sum() == 159
    assert loaded.contrast("alpha", factor="group")["mean"].notna().all()


def test_a_saved_fit_shares_nothing_that_it_does_not_use(tmp_path):
    trials = cohort("q", 7, 1, n_trials=40).drop(columns="group").replace({"subject": {"s06": "withdrew17"}})
    ids = trials["subject"].unique()
    people = pd.DataFrame(
        {"subject": ids, "name": [f"Secret {i}" for i in ids], "iq": 90 + 3.5 * np.arange(7), "height": 1.7}
    )
    trials = hq.read_trials(trials, participants=people, exclude={"subject": "withdrew17"})
    trials["subject"] = pd.Categorical(trials["subject"], ids)
    fit = hq.fit(trials.set_index("name", drop=False), "q", formula="iq", draws=10, tune=20, chains=2)
    path = fit.save(tmp_path / "fit.nc")
    stored = xr.load_datatree(path, engine="h5netcdf")["hierq"]
    table = pd.read_parquet(io.BytesIO(stored["trials"].values.tobytes()))
    everything = f"{table.to_csv()} {table.attrs} {stored.attrs}"
    assert "iq" in table and not any(word in everything for word in ("Secret", "height", "withdrew17"))
    assert hq.load(path).slope().equals(fit.slope())
    assert hq.load(fit.save(path, keep="Height")).trials["height"].eq(1.7).all()
    with pytest.raises(hq.InputError, match="keep= names the column 'weight'"):
        fit.save(path, keep="weight")
    found = hq.check(shareable(fit.trials))
    printed = " ".join(f"{block.words} {block.content}" for block in sections.data(fit, found))
    assert "40 rows" in printed and "withdrew17" not in printed


def test_a_saved_fit_states_what_the_defaults_decided(fit, tmp_path):
    trials = cohort("q", 6, 1, n_trials=40)
    halves = trials.assign(half=np.where(trials["trial"] > 20, "second", "first"))
    runs = halves.assign(trial=(halves["trial"] - 1) % 20 + 1).drop(columns="block")
    for table, window in [(halves, None), (runs, None), (runs, "last 10")]:
        problem = Problem(table, fit.learner, Settings(by="group", within="half", window=window))
        idata = xr.DataTree.from_dict({"posterior": xr.Dataset()})
        loaded = hq.load(replace(fit, problem=problem, idata=idata).save(tmp_path / "fit.nc"))
        settings = loaded.problem.settings
        assert None not in (settings.carry_over, settings.group_sd, settings.outcome_scale)
        for name in ("rows", "lane", "scored"):
            np.testing.assert_array_equal(getattr(loaded.lanes, name), getattr(problem.lanes, name))


# h5netcdf complains as it closes a file that it could not open.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_no_damaged_block_goes_unnoticed(fit, tmp_path):
    path = fit.save(tmp_path / "fit.nc")
    whole = path.read_bytes()
    with h5py.File(path) as file:
        assert file["posterior/alpha"].fletcher32 and file["hierq/trials"].fletcher32
    for start in [*range(0, len(whole), 4096), len(whole) - 40]:
        if any(block := whole[start : start + 4096]):
            path.write_bytes(whole[:start] + bytes(len(block)) + whole[start + 4096 :])
            with pytest.raises(hq.InputError, match="damaged"):
                hq.load(path)


@pytest.mark.slow
def test_a_fit_outlives_a_full_disk(fit, tmp_path):
    pytest.importorskip("resource")
    fit.save(tmp_path / "fit.nc")
    code = """if True:
        import gc, resource, hierq as hq
        fit, limits = hq.load("fit.nc"), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        try:
            fit.save("full.nc")
        except OSError:
            gc.collect()
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            fit.save("later.nc")
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.nc", "later.nc"]
    assert hq.load(tmp_path / "later.nc").idata.identical(fit.idata)
