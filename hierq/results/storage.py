"""A fit as one NetCDF file: ArviZ's groups, and a ``hierq`` group with the trials and the model."""

import hashlib
import io
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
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
from hierq.output import FIT_MARK, atomic
from hierq.results.format_1 import migrate
from hierq.results.sharing import shareable, used_columns
from hierq.sampling.options import Options
from hierq.trials import outcome_scale
from hierq.trials.declared import declare, declared
from hierq.trials.headers import find_column
from hierq.trials.table import as_list

FORMAT_VERSION = 2
_SEAL_SIZE = len(FIT_MARK) + 64


def write(
    path: str | os.PathLike[str], problem: Problem, options: Options, idata: xr.DataTree, keep: Iterable[str]
) -> None:
    """Save. The trials go in as Parquet bytes, which keep their index and every column's type."""
    table, settings = _resolved(problem)
    named = [
        find_column(name, [*table.columns, *filter(None, table.index.names)], "keep=")
        for name in as_list(keep)
    ]
    table = shareable(table, [*used_columns(problem), *named])
    description = {
        "learner": describe(problem.learner, problem.lanes.n_options),
        "settings": asdict(settings),
        "options": asdict(options),
        "categories": _categories(table),
    }
    tree = idata.copy()
    tree["hierq"] = xr.Dataset(
        {"trials": ("byte", np.frombuffer(_parquet(table), np.uint8))},
        attrs={"description": json.dumps(description, default=lambda value: np.asarray(value).tolist())},
    )
    tree.attrs = {"hierq_version": __version__, **tree.attrs, "hierq_format": FORMAT_VERSION}
    checksums = {
        node.path: {
            name: {"fletcher32": True}
            for name, values in node.to_dataset(inherit=False).variables.items()
            if values.ndim and values.size and values.dtype.kind in "biuf"
        }
        for node in tree.subtree
    }
    # Made in memory, since a failed write leaves HDF5 in a state that crashes the interpreter.
    content = tree.to_netcdf(engine="h5netcdf", encoding=checksums)
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.write(_seal(content))
        file.flush()
        os.fsync(file.fileno())


def read(path: str | os.PathLike[str], learner: Learner | None) -> tuple[Problem, Options, xr.DataTree]:
    """Load what `write` saved."""
    name = repr(os.fspath(path))
    if not os.path.isfile(path):
        raise InputError(f"There is no file {name}. Give the path of a saved fit.")
    damaged = InputError(f"{name} is damaged, or was changed after saving. Use another copy, or fit again.")
    sealed, intact = _check_seal(Path(path))
    if sealed and not intact:
        raise damaged
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        version = tree.attrs.pop("hierq_format")
        if version <= FORMAT_VERSION:
            description = json.loads(tree["hierq"].attrs["description"])
            trials = pd.read_parquet(io.BytesIO(tree["hierq"]["trials"].values.tobytes()))
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is damaged or is not a fit saved by hierq. Use Fit.save.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{name} has format {version}, from a newer hierq. Upgrade hierq to open it.")
    if version > 1 and not sealed:
        raise damaged
    del tree["hierq"]
    for column, dtype in description["categories"].items():
        trials[column] = pd.Categorical.from_codes(trials[column], **dtype)
    model, settings = restore(description["learner"], learner), Settings(**description["settings"])
    if version == 1:
        trials, settings = migrate(
            trials, model, replace(settings, outcome_scale=description["outcome_scale"])
        )
    if outcome_scale(trials) != settings.outcome_scale:
        trials = declare(trials, outcome_scale=settings.outcome_scale)
    problem = Problem(trials, model, settings, saved=True)
    for dimension, labels in coordinates(problem).items():
        stored = tree["posterior"].coords.get(dimension)
        if stored is not None and list(map(str, stored.values)) != list(map(str, labels)):
            raise InputError(
                f"The draws in {name} do not match its trials in {dimension!r}, so it was changed "
                "after saving. Read the draws alone with xarray.load_datatree, or fit again."
            )
    return problem, Options(**description["options"]), tree


def _resolved(problem: Problem) -> tuple[pd.DataFrame, Settings]:
    """The table and settings, with what the defaults decided spelled out, so that no later default changes it."""
    table, settings = problem.lanes.table, problem.settings
    if settings.carry_over is None:
        told = declared(table)
        levels = [name for name in told.within if name not in ("session", *told.restart)]
        afresh = [name for name in levels if name in problem.lanes.restarts]
        carried = afresh != levels or settings.window is not None or not levels
        if carried and afresh:
            table = declare(table, restart=(*told.restart, *afresh))
        settings = replace(settings, carry_over=carried)
    return table, replace(settings, outcome_scale=problem.lanes.scale)


def _seal(content: bytes | memoryview) -> bytes:
    """A checksum of the whole file, to follow its end. HDF5's own leave out text, and pass a chunk of zeros."""
    return FIT_MARK + hashlib.sha256(content).hexdigest().encode()


def _check_seal(path: Path) -> tuple[bool, bool]:
    """Whether the file ends with a checksum, and whether it matches."""
    content = memoryview(path.read_bytes())
    seal = bytes(content[-_SEAL_SIZE:])
    return seal.startswith(FIT_MARK), seal == _seal(content[:-_SEAL_SIZE])


def _parquet(table: pd.DataFrame) -> bytes:
    def typed(values: Any) -> Any:
        """Values with no Parquet type, such as a mix of numbers and text, are kept as text."""
        try:
            pd.DataFrame({"values": values.to_numpy()}).to_parquet()
        except pyarrow.ArrowException, OverflowError:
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
