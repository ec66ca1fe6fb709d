"""Which variants count, and whether a finding holds in them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.comparison.ranking import LEAST_LEAD, LEAST_STANDARD_ERRORS
from hierq.studies.questions import Question
from hierq.studies.variants import AS_FITTED

HOLDS, WITHDRAWN, UNDECIDED, NO_FINDING = "holds", "withdrawn", "undecided", "no finding"


def standing(records: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """A row per variant. One `counts` unless a sound elpd of its own is clearly below the best sound one.

    A record has ``converged``, a ``doubt`` and, where the data are the fit's, each subject's ``elpd`` and the
    total's Monte Carlo ``error``.
    """
    table = pd.DataFrame(list(records.values()), list(records), ["converged", "doubt", "error"])
    terms = pd.DataFrame({name: r["elpd"] for name, r in records.items() if "elpd" in r}, dtype=float)
    table["elpd"] = terms.sum(skipna=False)
    sound = table["elpd"].notna() & (table["doubt"] == "")
    table = table.assign(elpd_diff=np.nan, dse=np.nan, best=False, counts=True)
    if sound.any():
        best = table.loc[sound, "elpd"].idxmax()
        behind = terms.sub(terms[best], axis=0)
        table = table.assign(elpd_diff=behind.sum(skipna=False), dse=np.sqrt(len(behind) * behind.var()))
        lead = -table["elpd_diff"] - 2 * np.hypot(table["error"], table.loc[best, "error"])
        table["counts"] = ~(sound & (lead > np.maximum(LEAST_LEAD, LEAST_STANDARD_ERRORS * table["dse"])))
        table["best"] = (table.index == best) & (table["elpd"] >= table["elpd"].max())
    return table[["elpd", "elpd_diff", "dse", "best", "counts", "converged", "doubt"]].rename_axis("variant")


def signs(rows: pd.DataFrame) -> pd.Series:
    """1 or -1 where the interval excludes 0, and otherwise 0."""
    return (rows["hdi_low"] > 0).astype(int) - (rows["hdi_high"] < 0)


def directions(rows: pd.DataFrame, prob: float) -> pd.Series:
    """1 or -1 where that sign has a probability of `prob`, and otherwise 0.

    The finding has named the direction, so a variant's test is one-sided. Asking each of several wider
    intervals to exclude 0 would withdraw many true findings.
    """
    return np.sign(rows["mean"]).where(rows["p_direction"] >= prob, 0)


def judge(question: Question, rows: pd.DataFrame, variants: pd.DataFrame) -> dict[str, str]:
    """The finding in words, its verdict and the sentence. `rows` answer the question, by variant."""
    sign, rivals = signs(rows)[AS_FITTED], variants[variants["counts"]]
    found = directions(rows, question.prob) if sign else signs(rows)
    found, estimated = found[rivals.index], rows.loc[rivals.index, "mean"].notna()
    sound, claim = estimated & rivals["converged"], question.words(sign)

    def named(which: pd.Series) -> str:
        remarks = np.select(
            [rivals["best"], rivals["elpd"].notna() & rivals["converged"] & (rivals["doubt"] != "")],
            [" (which predicts best)", " (whose elpd is unreliable)"],
            "",
        )
        return joined(list((rivals["words"] + remarks)[which]))

    def clauses(**which: pd.Series) -> list[str]:
        return [f"{verb.replace('_', ' ')} {named(one)}" for verb, one in which.items() if one.any()]

    def verdict(word: str, sentence: str) -> dict[str, str]:
        return {"finding": claim if sign else f"no clear {claim}", "verdict": word, "sentence": sentence}

    if not variants.loc[AS_FITTED, "converged"] and not (sign and (sound & (found != sign)).any()):
        return verdict(UNDECIDED, f"The fit did not converge, so the {question.words()} is undecided.")
    if not sign:
        others = [f"{question.words(s)} {named(one)}" for s in (1, -1) if (one := sound & (found == s)).any()]
        return verdict(
            NO_FINDING, f"The fit shows no clear {claim}{', though ' * bool(others)}{joined(others)}."
        )
    opening = f"The finding that {claim}"
    if against := clauses(reverses=sound & (found == -sign), is_unclear=sound & (found == 0)):
        return verdict(WITHDRAWN, f"{opening} does not hold: it {', and '.join(against)}.")
    unconverged = estimated & ~sound
    if gaps := clauses(sampling_did_not_converge=unconverged, there_is_no_estimate=~estimated):
        return verdict(UNDECIDED, f"{opening} is undecided: {', and '.join(gaps)}.")
    if len(variants) == 1:
        return verdict(UNDECIDED, f"{opening} is undecided: no variant was fitted.")
    doubtful = list(rivals.loc[rivals["doubt"] != "", "words"])
    aside = f", counting those whose elpd is unreliable ({joined(doubtful)})" if doubtful else ""
    return verdict(
        HOLDS,
        f"{opening} holds in every variant that predicts about as well as the best "
        f"({len(rivals)} of {len(variants)}){aside}.",
    )


def joined(words: Sequence[str]) -> str:
    """A list in a sentence."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
