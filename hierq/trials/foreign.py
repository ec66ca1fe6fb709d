"""Files that hierq does not read: what they are, and how to export them."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.headers import header_score

_EPRIME = (
    "Merge the .edat files in E-Merge, open the result in E-DataAid, and export it with File > Export as "
    "tab-delimited text."
)
_KINDS = {
    ".nc": "a saved fit, not trials. hierq.load(path).trials gives its trials.",
    **dict.fromkeys([".edat", ".edat2", ".edat3", ".emrg", ".emrg2", ".emrg3"], f"E-Prime data. {_EPRIME}"),
    **dict.fromkeys(
        [".sav", ".zsav", ".por"], "an SPSS file. In SPSS, use File > Export > CSV Data, with variable names."
    ),
    ".dta": "a Stata file. In Stata, run: export delimited using trials.csv",
    ".sas7bdat": "a SAS file. In SAS, use PROC EXPORT with DBMS=CSV.",
    ".psydat": "PsychoPy's own record. Give the .csv file that it saves beside it.",
}
_LEAST_NUMBERED = 5


def refuse_by_name(path: Path) -> None:
    """Refuse the files of other programs."""
    if kind := _KINDS.get(path.suffix.lower()):
        raise InputError(f"{path} is {kind}")


def refuse_log(text: str, where: str) -> None:
    """Refuse E-Prime's text log, which lists each trial's fields one below the other."""
    if "*** Header Start ***" in text[:1000]:
        raise InputError(f"{where} is an E-Prime log, not a table. {_EPRIME}")


def refuse_wide(frame: pd.DataFrame, expected: Collection[str], where: str) -> None:
    """Refuse a table without a column of choices, if its trials run across the page."""
    remedy = "hierq needs one row per trial."
    if frame.shape[1] > 1 and header_score(frame.iloc[:100, 0], expected) >= 2:
        raise InputError(
            f"The trials of {where} run across the page: its first column holds the names. {remedy} Transpose "
            "it: in Excel with Paste Special > Transpose, or pandas.read_csv(FILE, header=None, index_col=0).T."
        )
    stems = Counter(re.sub(r"\d+", "#", str(name)) for name in frame.columns)
    numbered = [stem for stem, count in stems.items() if count >= _LEAST_NUMBERED and stem != "column #"]
    if numbered:
        raise InputError(
            f"The trials of {where} seem to run across the page, in the numbered columns {listing(numbered)}. "
            f"{remedy} Reshape it to long form, with pandas.wide_to_long, R's pivot_longer or SPSS's Data > "
            "Restructure. If it has a row per trial, name the choices with columns={'choice': NAME} (--column)."
        )
