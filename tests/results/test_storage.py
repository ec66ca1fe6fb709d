from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cohorts import cohort

import hierq as hq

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
    for table in (hq.Fit.summary, hq.Fit.subjects, hq.Fit.contrast, hq.regressors, lambda f: f.priors):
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
