import csv

import pandas as pd
import pytest

from hierq.output import atomic, write_csv


def test_atomic_makes_folders_and_an_ordinary_file(tmp_path):
    with atomic(tmp_path / "new" / "a.txt") as temporary:
        temporary.write_text("done")
        assert not (tmp_path / "new" / "a.txt").exists()
    (tmp_path / "plain").write_text("")
    assert [path.read_text() for path in (tmp_path / "new").iterdir()] == ["done"]
    assert (tmp_path / "new" / "a.txt").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(error), atomic(tmp_path / "a.txt") as temporary:
        temporary.write_text("half")
        raise error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    index = pd.MultiIndex.from_tuples([("=1+1", -1), ("-x", 2)], names=["@name", None])
    frame = pd.DataFrame(
        {"+a": [-1.5, 2], "b": ["=A1", "-25"], "c": [-3, "\t=1"], "d": pd.Categorical(["@x", None])}, index
    )
    before = frame.copy()
    write_csv(frame, tmp_path / "a.csv")
    pd.testing.assert_frame_equal(frame, before)
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        ["'@name", "", "'+a", "b", "c", "d"],
        ["'=1+1", "-1", "-1.5", "'=A1", "-3", "'@x"],
        ["'-x", "2", "2.0", "-25", "'\t=1", ""],
    ]
