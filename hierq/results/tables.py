"""The tables of a hierarchical fit."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hierq.models.problem import Problem
from hierq.results.marginals import Marginals, describe, interval
from hierq.sampling.diagnostics import Diagnostics

NOT_INFORMED = "not informed by any trial"
NOT_MODELLED = "equal by the model's design"


def label(level: Any) -> str:
    """How a level is named in a table."""
    if isinstance(level, Mapping):
        return ", ".join(str(v) if isinstance(v, str) else f"{column} = {v}" for column, v in level.items())
    return ", ".join(map(str, level)) if isinstance(level, tuple) else str(level)


def _estimates(name: str, draws: np.ndarray, known: Any, prob: float) -> dict[str, np.ndarray]:
    columns = (draws.mean(axis=(0, 1), dtype=float), *interval(draws, prob).astype(float))
    return {
        name + end: np.where(known, c, np.nan) for end, c in zip(("", "_low", "_high"), columns, strict=True)
    }


def groups(
    marginals: Marginals, diagnostics: Diagnostics, informed: pd.DataFrame, prob: float
) -> pd.DataFrame:
    """One row per parameter and group."""
    design, posterior = marginals.problem.design, marginals.idata["posterior"]
    lanes = marginals.problem.lanes
    known, parts = informed.groupby(design.group_of_unit).any(), {}
    for name in informed:
        columns: dict[str, Any] = {}
        for column, suffix in (
            ("median", "group"),
            ("mean", "group_mean"),
            ("between_sd", "sd"),
            ("within_sd", "within_sd"),
        ):
            if f"{name}_{suffix}" in posterior:
                columns |= _estimates(column, posterior[f"{name}_{suffix}"].values, known[name], prob)
        columns["n_subjects"] = (
            pd.Series(lanes.subject_of_unit).where(lanes.n_trials > 0).groupby(design.group_of_unit).nunique()
        )
        part = pd.DataFrame(columns).set_axis(design.groups).join(diagnostics.groups.loc[f"{name}_group"])
        parts[name] = part.assign(note=np.where(known[name], "", NOT_INFORMED))
    return pd.concat(parts, names=["parameter", "group"])


def subjects(
    problem: Problem, idata: xr.DataTree, diagnostics: Diagnostics, informed: pd.DataFrame, prob: float
) -> pd.DataFrame:
    """One row per unit."""
    columns: dict[str, Any] = {
        c: v.array for c, v in problem.design.frame.items() if c not in informed.index.names
    }
    for name in informed:
        columns |= _estimates(name, idata["posterior"][name].values, informed[name], prob)
    notes = [
        f"{', '.join(informed.columns[~row])} {NOT_INFORMED}" * (not row.all()) for row in informed.to_numpy()
    ]
    extra = {
        "n_trials": problem.lanes.n_trials,
        "r_hat": diagnostics.subjects.max(axis=1).to_numpy(),
        "note": notes,
    }
    return pd.DataFrame(columns | extra, index=informed.index)


def reliability(idata: xr.DataTree, informed: pd.DataFrame, prob: float) -> pd.DataFrame:
    """One row per parameter, and per group where groups have their own sd."""
    parts = {}
    for name in informed:
        stable, passing = (idata["posterior"][f"{name}_{suffix}"] ** 2 for suffix in ("sd", "within_sd"))
        share = stable / (stable + passing)
        columns = _estimates("reliability", np.atleast_3d(share.values), informed[name].any(), prob)
        parts[name] = pd.DataFrame(columns, share["group"].values if "group" in share.dims else [""])
    table = pd.concat(parts, names=["parameter", "group"])
    return table if "group" in share.dims else table.droplevel("group")


def correlations(idata: xr.DataTree, informed: pd.DataFrame, prob: float) -> pd.DataFrame:
    """One row per pair of parameters."""
    pairs, draws = list(itertools.combinations(informed.columns, 2)), idata["posterior"]["correlation"].values
    rows = [describe(draws[..., k], prob) for k in range(len(pairs))]
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(pairs, names=["a", "b"]))
    table.loc[[not informed[list(pair)].any().all() for pair in pairs]] = np.nan
    return table
