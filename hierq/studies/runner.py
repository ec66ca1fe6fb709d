"""The one runner under every study, and what every study's result has."""

import json
import os
import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from hierq._version import __version__
from hierq.display import Result
from hierq.errors import InputError, whole_number
from hierq.parallel import thread_count
from hierq.progress import progress_bar
from hierq.sampling.options import Options
from hierq.studies.folder import Folder
from hierq.studies.replicate import Case, Job
from hierq.studies.workers import finish

MAX_REPLICATES = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Study(Result):
    """What the result of every study holds.

    Attributes
    ----------
    rows : DataFrame
        Every replicate's results, with its ``replicate`` number and whether it ``converged``. The summaries
        use them all, since leaving out hard cohorts would flatter the method.
    replicates : DataFrame
        One row per replicate: ``status`` (converged, unconverged or failed), its ``message``, ``seconds``
        and ``sampling_seconds``.
    random_seed : int
        The seed that was used.
    """

    rows: pd.DataFrame
    replicates: pd.DataFrame
    random_seed: int
    summaries: ClassVar[tuple[str, ...]] = ("table",)

    @property
    def counts(self) -> dict[str, int]:
        """How many replicates converged, did not converge, and failed."""
        status = self.replicates["status"]
        return {name: int((status == name).sum()) for name in ("converged", "unconverged", "failed")}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table by name."""
        return {name: getattr(self, name) for name in (*self.summaries, "rows", "replicates")}

    def _heading(self, title: str) -> str:
        counts = self.counts
        text = (
            f"{title}: {len(self.replicates)} simulated cohorts, seed {self.random_seed}. "
            f"{counts['converged']} converged, {counts['unconverged']} did not (and are included), "
            f"{counts['failed']} failed."
        )
        errors = self.replicates.loc[self.replicates["status"] == "failed", "message"].value_counts()
        return "\n".join([text, *(f"Failed {n} times: {error}" for error, n in errors.head(5).items())])


@dataclass(frozen=True)
class Runner:
    """How a study is run. Every study takes these as keyword arguments.

    Parameters
    ----------
    random_seed : int, optional
        Each replicate gets its own seed from this, so results do not depend on where they run. By default
        that of the study in `folder`, or else a new one.
    draws, tune, chains, target_accept, nuts_sampler
        As in `hierq.fit`. By default each fit samples until it has converged.
    cores : int, optional
        How many local processes. By default one per core; with 1, replicates run in this process.
    client : distributed.Client or str, optional
        Run on Dask: a client, or a scheduler's address.
    folder : path, optional
        Save each replicate here as it arrives. A rerun resumes, and may ask for more replicates; other
        changes of settings are refused.
    progressbar : bool
        Show progress in terminals and notebooks.
    """

    random_seed: int | None = None
    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    target_accept: float | None = None
    nuts_sampler: str | None = None
    cores: int | None = None
    client: Any = None
    folder: str | os.PathLike[str] | None = None
    progressbar: bool = True

    def run[S: Study](self, result: type[S], cases: Sequence[Case], replicates: int) -> S:
        """Run `replicates` of each case, and gather them in a `result`."""
        total = whole_number(replicates, "replicates", 1) * len(cases)
        if total > MAX_REPLICATES:
            raise InputError(
                f"That makes {total:,} replicates; the limit is {MAX_REPLICATES:,}. Ask for fewer."
            )
        folder = None if self.folder is None else Folder(Path(self.folder))
        options, cores = self._options(folder), thread_count(self.cores)
        # Cases take turns, so that an interrupted study has some of each.
        jobs = [Job(case, options, (c, n)) for n in range(replicates) for c, case in enumerate(cases)]
        records = {}
        with progress_bar(self.progressbar) as progress:
            for case in cases:
                case.check()
            if folder:
                study = {"study": result.__name__, "hierq version": __version__, **asdict(options)}
                folder.claim(study | {"cases": [case.describe() for case in cases]})
                records = {job.key: record for job in jobs if (record := folder.load(job.key))}
            progress("Replicates", len(records), total)
            with closing(finish([job for job in jobs if job.key not in records], cores, self.client)) as done:
                for job, text in done:
                    if folder:
                        folder.save(job.key, text)
                    records[job.key] = json.loads(text)
                    progress("Replicates", len(records), total)
        return result(*_gather(cases, records), options.random_seed)

    def _options(self, folder: Folder | None) -> Options:
        seed = self.random_seed
        if seed is None:
            saved = folder.settings() if folder else None
            seed = saved["random_seed"] if saved else secrets.randbits(31)
        return Options(seed, self.draws, self.tune, self.chains, 1, self.target_accept, self.nuts_sampler)


def _gather(cases: Sequence[Case], records: dict[Any, Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    parts, replicates = [], []
    for (case, number), record in sorted(records.items()):
        labels = {**cases[case].labels, "replicate": number}
        if rows := record.pop("rows"):
            parts.append(pd.DataFrame(labels | {"converged": record["status"] == "converged"} | rows))
        replicates.append(labels | record)
    if not parts:
        raise InputError(f"All {len(replicates)} replicates failed. The first: {replicates[0]['message']}")
    return pd.concat(parts, ignore_index=True), pd.DataFrame(replicates)
