import dataclasses
import functools
import hashlib
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import public_data
import pytest

from hierq.datasets import published
from hierq.errors import InputError
from hierq.trials import read_trials

MADE_UP = b"Participant,pair,condition,ACC,RT,reward\nP1,1,N,1,0.5,1\nP1,1,N,-1,NA,1\nP1,1,N,0,0.7,0\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A made-up file in the layout of Turi's, served on loopback in place of the real one."""
    file = tmp_path / "server" / published._TURI.name
    file.parent.mkdir(parents=True)
    file.write_bytes(MADE_UP)
    server = HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=file.parent))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url, digest = f"http://127.0.0.1:{server.server_port}/{file.name}", hashlib.sha256(MADE_UP).hexdigest()
    monkeypatch.setattr(published, "_TURI", dataclasses.replace(published._TURI, url=url, sha256=digest))
    monkeypatch.setattr(published.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delenv("HIERQ_DATA_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield file
    server.shutdown()
    server.server_close()


def test_a_download_is_cached_and_credited(served):
    trials = published.turi2017()
    assert trials["choice"].fillna("miss").tolist() == ["better", "miss", "worse"]
    assert "Turi" in trials.attrs["credit"]
    served.unlink()
    pd.testing.assert_frame_equal(published.turi2017(), trials)


@pytest.mark.parametrize("spoil", [lambda file: file.write_bytes(b"other"), lambda file: file.unlink()])
def test_a_wrong_or_failed_download_is_refused_and_not_kept(served, tmp_path, spoil):
    spoil(served)
    with pytest.raises(InputError, match="HIERQ_DATA_DIR"):
        published.turi2017()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_local_copy_is_checked_and_never_replaced(served, tmp_path, monkeypatch):
    monkeypatch.setenv("HIERQ_DATA_DIR", str(tmp_path / "server"))
    assert len(published.turi2017()) == 3 and not (tmp_path / "cache").exists()
    served.write_bytes(b"edited")
    with pytest.raises(InputError, match="differs"):
        published.turi2017()
    assert served.read_bytes() == b"edited"


@pytest.mark.realdata
def test_mccoy(real_data, monkeypatch):
    monkeypatch.setenv("HIERQ_DATA_DIR", str(real_data))
    trials = published.mccoy2019()
    visits = trials.drop_duplicates(["subject", "session"]).groupby(["group", "medication"]).size()
    assert visits.to_dict() == {("control", "off"): 23, ("parkinson", "off"): 23, ("parkinson", "on"): 23}
    off = read_trials(real_data / "mccoy2019" / "off_medication.csv")
    pd.testing.assert_frame_equal(
        trials.query("medication == 'off'")[off.columns].reset_index(drop=True), off
    )


@pytest.mark.realdata
def test_turi(real_data, monkeypatch):
    monkeypatch.setenv("HIERQ_DATA_DIR", str(real_data))
    trials = published.turi2017()
    assert trials.groupby(["subject", "session", "condition"]).size().tolist() == [360] * 29 * 3
    assert trials["choice"].isna().sum() == trials["outcome"].isna().sum() == 422


@pytest.mark.realdata
def test_turis_test_phase_agrees_with_the_raw_files(real_data, monkeypatch):
    monkeypatch.setenv("HIERQ_DATA_DIR", str(real_data))
    trials = published.turi2017(test_phase=True).sort_values(["subject", "condition"], kind="stable")
    raw = public_data.turi(real_data).sort_values(["subject", "condition"], kind="stable")
    for name in ("phase", "choice", "hierq_test"):
        assert trials[name].fillna("").tolist() == raw[name].fillna("").tolist()
    with_a = trials.query("phase == 'test' and stimulus.str.contains('A')")
    assert with_a.groupby("condition")["optimal"].mean()[["N", "A", "B"]].tolist() == pytest.approx(
        [0.72, 0.76, 0.79], abs=0.015
    )
