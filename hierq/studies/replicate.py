"""One replicate: its random numbers, its fits and its record. This is what runs on a worker."""

import json
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.learners import Learner, get_learner
from hierq.learners.description import describe, restore
from hierq.learners.program import flatten
from hierq.mle.estimates import Estimates
from hierq.mle.grid import search_grid
from hierq.mle.optimum import optimise
from hierq.models.problem import Problem
from hierq.results.fit import Fit
from hierq.results.fitting import solve
from hierq.sampling.options import Options
from hierq.studies.cohort import Cohort

HIERARCHICAL = "hierarchical"


@dataclass(frozen=True)
class Portable:
    """A learner as text, so that one defined in a notebook can reach other processes.

    `source` is kept only for a step that cannot be written as plain arithmetic.
    """

    text: str
    source: Learner | None = None

    @classmethod
    def of(cls, learner: str | Learner, n_options: int = 2) -> Portable:
        """Describe a learner."""
        found = get_learner(learner)
        described = describe(found, n_options)
        if described.get("program", True) is not None:
            return cls(json.dumps(described))
        return cls(
            json.dumps(described | {"graph": flatten(found.graph(n_options).nodes.values())[0]}, default=str),
            found,
        )

    @property
    def learner(self) -> Learner:
        """The learner, whose step is traced once in each process."""
        return self.source or _restored(self.text)


@lru_cache(maxsize=64)
def _restored(text: str) -> Learner:
    return restore(json.loads(text))


def pose(trials: pd.DataFrame, learner: Learner, cohort: Cohort) -> Problem:
    """The hierarchical model of a simulated cohort."""
    return Problem(trials, learner, cohort.settings(learner))


@dataclass(eq=False)
class Replicate:
    """What a study's function works with. It keeps the verdict on each fit that it makes."""

    rng: np.random.Generator
    options: Options
    warnings: list[str] = field(default_factory=list)
    sampling_seconds: float = 0.0

    def fit(self, trials: pd.DataFrame, learner: Learner, cohort: Cohort) -> Fit:
        """Fit the hierarchical model."""
        fit = solve(
            pose(trials, learner, cohort), replace(self.options, random_seed=int(self.rng.integers(2**31)))
        )
        self.sampling_seconds += fit.idata["sample_stats"].attrs["sampling_time"]
        if not fit.diagnostics.converged:
            self.warnings.append(f"{learner.name}: {fit.diagnostics.message.partition(' Do not')[0]}")
        return fit


def maximum_likelihood(*problems: Problem) -> list[Estimates]:
    """Each subject's own estimates: from the papers' grid if it serves every problem, and else by `fit_mle`."""
    if all(p.lanes.n_options == 2 and p.lanes.response.observed == ("choice",) for p in problems):
        with suppress(InputError):  # a parameter has no grid, or the grid is too large
            return [search_grid(p.learner, p.lanes, cores=1) for p in problems]
    return [optimise(p.learner, p.lanes, cores=1) for p in problems]


@dataclass(frozen=True, eq=False)
class Case:
    """One condition of a study. `work(replicate, case)` returns a replicate's table of results."""

    work: Callable[[Replicate, Case], pd.DataFrame]
    cohort: Cohort
    generating: Portable
    fitted: Mapping[str, Portable]
    grid: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        learners = [portable.learner for portable in (self.generating, *self.fitted.values())]
        object.__setattr__(self, "cohort", self.cohort.shareable(learners))

    @classmethod
    def single(cls, work: Any, cohort: Cohort | None, learner: str | Learner, **rest: Any) -> Case:
        """A case that fits the learner that it simulates."""
        cohort = Cohort.given(cohort)
        portable = Portable.of(learner, cohort.n_options)
        cohort.require_parameters([portable.learner])
        return cls(work, cohort, portable, {portable.learner.name: portable}, **rest)

    @property
    def learner(self) -> Learner:
        """The first learner that is fitted."""
        return next(iter(self.fitted.values())).learner

    def describe(self) -> dict[str, Any]:
        """Everything that the results depend on, as plain data."""
        return {
            "cohort": self.cohort.describe(),
            "generating": self.generating.text,
            "fitted": [[name, portable.text] for name, portable in self.fitted.items()],
            "grid": self.grid,
            **json.loads(json.dumps(self.settings, default=repr)),
        }

    def check(self) -> None:
        """Raise now what would make every replicate fail."""
        trials, _ = self.cohort.play(self.generating.learner, np.random.default_rng(0))
        for portable in self.fitted.values():
            pose(trials, portable.learner, self.cohort)


@dataclass(frozen=True, eq=False)
class Job:
    """One replicate of one case. `key` is their numbers, which with the study's seed fix the result."""

    case: Case
    options: Options
    key: tuple[int, int]

    @property
    def portable(self) -> bool:
        """Whether its learners can be sent to a local process."""
        return all(p.source is None for p in (self.case.generating, *self.case.fitted.values()))

    def __call__(self) -> str:
        """Run it, and return its record as JSON. An error is a result too."""
        seed = np.random.SeedSequence(self.options.random_seed, spawn_key=self.key)
        replicate, started = Replicate(np.random.default_rng(seed), self.options), time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = self.case.work(replicate, self.case).to_dict("list")
            status = "unconverged" if replicate.warnings else "converged"
            message = " ".join(replicate.warnings)
        except Exception as error:
            rows, status, message = {}, "failed", f"{type(error).__name__}: {error}"
        times = {"seconds": time.perf_counter() - started, "sampling_seconds": replicate.sampling_seconds}
        return json.dumps({"status": status, **times, "message": message, "rows": rows})
