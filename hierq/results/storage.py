"""A fit as one NetCDF file: ArviZ's groups, and a ``hierq`` group with the trials and the model."""

import io
import json
import os
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import xarray as xr

from hierq._version import __version__
from hierq.errors import InputError
from hierq.learners import Learner
from hierq.learners.description import describe, restore
from hierq.models.posterior import coordinates
from hierq.models.problem import Problem, Settings
from hierq.output import atomic
from hierq.sampling.options import Options

FORMAT_VERSION = 1


def write(path: str | os.PathLike[str], problem: Problem, options: Options, idata: xr.DataTree) -> None:
    """Save. The trials go in as Parquet bytes, which keep their index and every column's type."""
    description = {
        "learner": describe(problem.learner),
        "settings": asdict(problem.settings),
        "options": asdict(options),
        "outcome_scale": problem.lanes.scale,
        "categories": _categories(problem.lanes.table),
    }
    tree = idata.copy()
    tree["hierq"] = xr.Dataset(
        {"trials": ("byte", np.frombuffer(_parquet(problem.lanes.table), np.uint8))},
        attrs={"description": json.dumps(description, default=lambda value: np.asarray(value).tolist())},
    )
    tree.attrs = {"hierq_version": __version__, **tree.attrs, "hierq_format": FORMAT_VERSION}
    with atomic(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


def read(path: str | os.PathLike[str], learner: Learner | None) -> tuple[Problem, Options, xr.DataTree]:
    """Load what `write` saved."""
    if not os.path.isfile(path):
        raise InputError(f"There is no file {os.fspath(path)!r}. Give the path of a saved fit.")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        version = tree.attrs.pop("hierq_format")
        if version <= FORMAT_VERSION:
            description = json.loads(tree["hierq"].attrs["description"])
            trials = pd.read_parquet(io.BytesIO(tree["hierq"]["trials"].values.tobytes()))
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{os.fspath(path)!r} is damaged or is not a fit saved by hierq. Use Fit.save."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{os.fspath(path)!r} has format {version}, from a newer hierq. Upgrade hierq to open it."
        )
    del tree["hierq"]
    for name, dtype in description["categories"].items():
        trials[name] = pd.Categorical.from_codes(trials[name], **dtype)
    problem = Problem(trials, restore(description["learner"], learner), Settings(**description["settings"]))
    for dimension, labels in coordinates(problem).items():
        stored = tree["posterior"].coords.get(dimension)
        if stored is not None and list(map(str, stored.values)) != list(map(str, labels)):
            raise InputError(
                f"The draws in {os.fspath(path)!r} do not match its trials in {dimension!r}, so it was changed "
                "after saving. Read the draws alone with xarray.load_datatree, or fit again."
            )
    return problem, Options(**description["options"]), tree


def _parquet(table: pd.DataFrame) -> bytes:
    def typed(values: Any) -> Any:
        """Values with no Parquet type, such as a mix of numbers and text, are kept as text."""
        try:
            pd.DataFrame({"values": values.to_numpy()}).to_parquet()
        except (pyarrow.ArrowException, OverflowError):
            return values.astype("str")
        return values

    table = table.rename(columns=str)
    changed = {name: typed(table[name]) for name in table if table[name].dtype == object}
    table = table.assign(**changed, **{name: table[name].cat.codes for name in _categories(table)})
    return (table if table.index.nlevels > 1 else table.set_axis(typed(table.index))).to_parquet()


def _categories(table: pd.DataFrame) -> dict[str, Any]:
    """Parquet would lose the order of categories that are not text, and draws are stored in that order."""
    return {
        str(name): {
            "categories": [
                v if isinstance(v, int | float) else str(v) for v in column.cat.categories.tolist()
            ],
            "ordered": column.cat.ordered,
        }
        for name, column in table.items()
        if column.dtype == "category"
    }
