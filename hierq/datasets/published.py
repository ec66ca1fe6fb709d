"""Other researchers' public data, fetched from pinned commits and returned as trials tables."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import platformdirs

from hierq.errors import InputError
from hierq.trials import read_trials


@dataclass(frozen=True)
class _File:
    name: str
    url: str
    sha256: str
    credit: str


_GITHUB = "https://raw.githubusercontent.com"
_MCCOY = _File(
    "mccoy2019/stan_info.csv",
    f"{_GITHUB}/mccoyb4/Parkinson_RL/d27f4a881af50032e9104d37f90d54ca9fa0dbd5/Bayesian_model/stan_info.csv",
    "095c125918abe1eb6918ab2760ae1a26b5fca7e9eb3b931134cc23607b8353ca",
    "McCoy, Jahfari, Engels, Knapen & Theeuwes 2019, Brain 142:3605. MIT licence.",
)
_TURI = _File(
    "turi2017/placebo_tdcs_learn.csv",
    f"{_GITHUB}/ihrke/2016-placebo-tdcs-study/0f206796082ee473c250468b841550fbf8c6bc86"
    "/data/export/placebo_tdcs_learn.csv",
    "d484541d3c4ba653ecb19ce402ac85ff349e1820340075bc199cc80956eca19b",
    "Turi, Mittner, Paulus & Antal 2017, Scientific Reports 7:41028. CC0.",
)
_TURI_TEST = _File(
    "turi2017/placebo_tdcs_transfer.csv",
    _TURI.url.replace("_learn.csv", "_transfer.csv"),
    "10823c2725de6453eb60425365b63d343d727dec83a8f04d9fbf882fa3dce635",
    _TURI.credit,
)
_TURI_SESSIONS = {"N": 1, "A": 2, "B": 3}
_WORST_TO_BEST = "BDFECA"


def mccoy2019() -> pd.DataFrame:
    """Load the probabilistic selection task of 23 people with Parkinson's disease and 23 controls.

    The authors' file is downloaded once, or read from the folder named by ``HIERQ_DATA_DIR``.

    Returns
    -------
    pandas.DataFrame
        Trials of all 69 visits, with `group` (parkinson, control) and `medication` (off, on; controls are
        off). `session` numbers the visits as the file lists them, which need not be the order in time.
        The authors removed missed trials. ``attrs["credit"]`` is the citation.

    References
    ----------
    McCoy, Jahfari, Engels, Knapen & Theeuwes (2019). Brain 142:3605. Data under the MIT licence.
    """
    raw = pd.read_csv(_fetch(_MCCOY))
    table = pd.DataFrame(
        {
            "subject": raw["Subject"].astype("str"),
            "group": raw["Disease"].map({0: "parkinson", 1: "control"}),
            "medication": raw["Medication"].map({0: "off", 1: "on"}),
            "session": raw.groupby("Subject")["Init"].cumsum(),
            # The file's Choice is the pair shown, and its Correct is the choice.
            "stimulus": raw["Choice"].map({1: "AB", 3: "CD", 5: "EF"}),
            "choice": raw["Correct"].map({1: "better", 2: "worse"}),
            "outcome": raw["Reward"],
        }
    )
    return _finish(table, _MCCOY, table["choice"] == "better")


def turi2017(test_phase: bool = False) -> pd.DataFrame:
    """Load the probabilistic selection task of 29 people, each in three conditions of a placebo study.

    The authors' file is downloaded once, or read from the folder named by ``HIERQ_DATA_DIR``.

    Parameters
    ----------
    test_phase
        Add the 180 test trials that followed each condition, marked in `phase`. `choice` is then the symbol, of
        those in `option_1` and `option_2`; A to F pay on 80, 20, 70, 30, 60 and 40% of trials.

    Returns
    -------
    pandas.DataFrame
        Trials with the authors' `condition` (N, A, B) and `rt` in seconds. `session` numbers the conditions
        as the file lists them, which is not the order in time. ``attrs["credit"]`` is the citation.

    References
    ----------
    Turi, Mittner, Paulus & Antal (2017). Scientific Reports 7:41028. Data under CC0.
    """
    raw = pd.read_csv(_fetch(_TURI))
    table = pd.DataFrame(
        {
            "subject": raw["Participant"],
            "condition": raw["condition"],
            "session": raw["condition"].map(_TURI_SESSIONS),
            "stimulus": raw["pair"].map({1: "AB", 2: "CD", 3: "EF"}),
            "choice": raw["ACC"].map({1: "better", 0: "worse"}),
            # Some missed trials carry a reward that was never shown.
            "outcome": raw["reward"].where(raw["ACC"] >= 0),
            "rt": raw["RT"],
        }
    )
    if not test_phase:
        return _finish(table, _TURI, table["choice"] == "better")
    better, worse = table["stimulus"].str[0], table["stimulus"].str[1]
    choice = better.where(table["choice"] == "better", worse).where(table["choice"].notna())
    learning = table.assign(phase="learning", option_1=better, option_2=worse, choice=choice)
    names = {"Participant": "subject", "symb1": "option_1", "symb2": "option_2", "RT": "rt"}
    test = pd.read_csv(_fetch(_TURI_TEST)).rename(columns=names)
    test = test.assign(phase="test", session=test["condition"].map(_TURI_SESSIONS))
    table = pd.concat([learning, test], ignore_index=True)
    pairs = table["option_1"] + table["option_2"]
    best = pairs.map(lambda pair: max(pair, key=_WORST_TO_BEST.index))
    # The learning file does not say on which side a symbol was.
    table = table.assign(stimulus=pairs.map(lambda pair: "".join(sorted(pair))), side=None)
    offered = ["option_1", "option_2"]
    return _finish(table, _TURI, table["choice"] == best, offered=offered, test={"phase": "test"})


def _finish(table: pd.DataFrame, file: _File, optimal: pd.Series, **options: Any) -> pd.DataFrame:
    trial = table.groupby(["subject", "session"]).cumcount() + 1
    table.insert(list(table.columns).index("stimulus"), "trial", trial)
    table.insert(list(table.columns).index("outcome") + 1, "optimal", optimal)
    trials = read_trials(table, **options)
    trials.attrs["credit"] = file.credit
    return trials


def _fetch(file: _File) -> Path:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # from tqdm, in notebooks without widgets
        import pooch

    if folder := os.environ.get("HIERQ_DATA_DIR"):
        # Never through pooch, which would replace a file of the user's that failed the checksum.
        path = Path(folder).expanduser() / file.name
        if not path.is_file() or pooch.file_hash(path) != file.sha256:
            problem = "differs from the authors' file" if path.is_file() else "does not exist"
            raise InputError(f"{path} {problem}. Save {file.url} there, or unset HIERQ_DATA_DIR.")
        return path
    target = platformdirs.user_cache_path("hierq") / "data" / file.name
    try:
        return Path(pooch.retrieve(file.url, f"sha256:{file.sha256}", target.name, target.parent))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not fetch {file.url}: {error}\nSave it as {file.name} in a folder, and set the "
            "environment variable HIERQ_DATA_DIR to that folder."
        ) from error
