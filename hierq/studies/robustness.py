"""Whether a finding survives the usual rival explanations."""

import hashlib
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hierq._version import __version__
from hierq.comparison.predictive_density import elpd
from hierq.comparison.ranking import LEAST_LEAD, LEAST_STANDARD_ERRORS
from hierq.display import Result
from hierq.errors import ConvergenceWarning, InputError, listing, require_known, require_result
from hierq.parallel import thread_count
from hierq.progress import progress_bar
from hierq.results.fit import Fit
from hierq.results.fitting import solve
from hierq.results.sharing import shareable, used_columns
from hierq.sampling.options import Options
from hierq.studies.folder import Folder
from hierq.studies.questions import ESTIMATES, Question, questions
from hierq.studies.variants import (
    AS_FITTED,
    RIVALS,
    USUAL,
    WIDER,
    Variant,
    own,
    own_words,
    usual,
    with_rivals,
)
from hierq.studies.verdicts import NO_FINDING, directions, joined, judge, signs, standing
from hierq.studies.workers import finish
from hierq.trials.declared import declared
from hierq.trials.table import as_list


@dataclass(frozen=True, repr=False, eq=False)
class Robustness(Result):
    """The result of `robustness`.

    Attributes
    ----------
    findings : DataFrame
        A row per contrast or slope: the ``finding`` in words, its ``verdict`` (holds, withdrawn, undecided or
        no finding), the ``sentence`` that says so, and the fit's own estimate.
    table : DataFrame
        A row per variant and contrast, indexed by variant: ``mean``, ``hdi_low``, ``hdi_high``,
        ``p_direction`` and ``elpd``, which is NaN where the data differ from the fit's. ``holds`` says whether
        the fit's direction has a probability of `prob`. Each variant's rows are in the order of `findings`.
    variants : DataFrame
        A row per variant: ``elpd``, ``elpd_diff`` and ``dse`` as in `compare`, whether it ``counts`` toward the
        verdicts, whether it ``converged``, any ``doubt`` about its elpd, and its name in ``words``.
    skipped : dict
        Why each of the usual variants that is absent was not fitted.
    questions : list
        What was asked, in the order of `findings`.
    prob : float
        The mass of the intervals.
    simulated : bool
        Whether the trials are simulated.
    """

    findings: pd.DataFrame
    table: pd.DataFrame
    variants: pd.DataFrame
    skipped: dict[str, str]
    questions: list[Question]
    prob: float
    simulated: bool

    @property
    def verdict(self) -> str:
        """One sentence for each finding or, if the fit has none, for each contrast."""
        claimed = self.findings[self.findings["verdict"] != NO_FINDING]
        return "\n".join((claimed if len(claimed) else self.findings)["sentence"])

    @property
    def methods(self) -> str:
        """What was done, for a paper's methods."""
        words = self.variants["words"].drop(AS_FITTED)
        if words.empty:
            return ""
        wider = " Wider priors had twice the scale." * (WIDER in words.index)
        return (
            f"We refitted the model {joined(list(words))}.{wider} We set aside a variant whose leave-one-subject-out "
            f"elpd was reliable and lay below the best by more than {LEAST_LEAD} and by more than "
            f"{LEAST_STANDARD_ERRORS} standard errors of the difference. We said that a finding held if "
            f"its direction had a posterior probability of at least {self.prob:g} in every other variant, and all "
            "of those converged."
        )

    def _sections(self) -> list[str | pd.DataFrame]:
        unclear = self.findings["verdict"] == NO_FINDING
        hidden = unclear & ~unclear.all()
        table = self.table[~np.tile(hidden, len(self.variants))]
        if (~hidden).sum() == 1:
            table = table.drop(columns=["parameter", "a", "b", "covariate"])
        needless = [c for c in ("a", "b", "covariate", "note") if c in table and not table[c].any()]
        notes = [
            f"Not fitted: {', '.join(name for name, why in self.skipped.items() if why == reason)}. {reason}"
            for reason in dict.fromkeys(self.skipped.values())
        ]
        if hidden.any():
            notes.insert(0, f"Contrasts that show no clear effect as fitted: {hidden.sum()}. See .findings.")
        return [self.verdict, table.drop(columns=needless), *(["\n".join(notes)] if notes else [])]


def robustness(
    fit: Fit,
    parameter: str | Sequence[str] | None = None,
    a: Any = None,
    b: Any = None,
    *,
    factor: str | None = None,
    covariate: str | None = None,
    quantity: str = "median",
    prob: float = 0.95,
    variants: Any = None,
    skip: str | Sequence[str] = (),
    folder: str | os.PathLike[str] | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> Robustness:
    """Test a fit's findings against the usual rival explanations.

    The model is fitted again with a choice trace, a free starting value, lapses and forgetting, where each
    applies; with those of them together that improve its predictions; under wider priors; and without the
    subjects whom `check` flags. A contrast whose interval excludes 0 is a finding. It holds if its direction
    has a probability of at least `prob` in every variant that predicts about as well as the best.

    Parameters
    ----------
    fit : Fit
        From `fit`, with pooling.
    parameter : str or sequence of str, optional
        Parameters, or differences such as ``"alpha_gain - alpha_loss"``. By default every contrast between
        groups, every slope, and the difference between twin parameters such as those two.
    a, b, factor, quantity, prob
        As in `Fit.contrast`.
    covariate : str, optional
        Test only the slope on this column, as in `Fit.slope`; in the group `a`, if that is given.
    variants : mapping or sequence, optional
        More variants, by name. Each is parts to add (``"+repeat"``), a learner, a `Fit`, or a mapping of what to
        change: the arguments of `learner`, those of `fit` that describe the model, and ``without`` (subjects).
    skip : str or sequence of str, optional
        Usual variants to leave out, such as ``"+forgetting"`` or ``"wider priors"``.
    folder : path, optional
        Save each variant's estimates here as they arrive, so that a rerun fits only what is missing. Neither
        trials nor subjects' labels are written.
    draws, tune, chains
        As in `fit`. By default each variant is sampled until it has converged.
    cores : int, optional
        By default all. The result does not depend on it.
    random_seed : int, optional
        The seed of every refit. By default the fit's own.
    progressbar : bool
        Show progress in terminals and notebooks.

    Returns
    -------
    Robustness

    Warns
    -----
    ConvergenceWarning
        If a variant did not converge or could not be fitted.

    Examples
    --------
    >>> result = hq.fit(hq.datasets.trial_order(), "gain_loss", random_seed=1)  # doctest: +SKIP
    >>> hq.robustness(result, "alpha_gain - alpha_loss").verdict  # doctest: +SKIP
    """
    require_result(fit, Fit)
    skip = as_list(skip or ())
    for name in skip:
        require_known(name, USUAL, "variant to skip")
    seed = fit.options.random_seed if random_seed is None else random_seed
    options = replace(fit.options, random_seed=seed, draws=draws, tune=tune, chains=chains, cores=None)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        asked = questions(fit, parameter, a, b, factor, covariate, quantity, prob)
    run = _Run(fit, asked, options, thread_count(cores), _folder(folder), progressbar)
    added = own(fit, variants)
    found = {AS_FITTED: fit} | dict(usual(fit, [*skip, *added])) | added
    fitted = {name: one for name, one in found.items() if not isinstance(one, str)}
    records = run(fitted)

    # With two faults, such as a habit and a wrong start, each single rival may leave a false finding standing.
    totals = standing(records)["elpd"]
    better = [n for n in RIVALS if n not in added and totals.get(n, np.nan) > totals[AS_FITTED] + LEAST_LEAD]
    if len(better) > 1 and (name := "".join(better)) not in fitted:
        fitted[name] = with_rivals(fit, better)
        records |= run({name: fitted[name]})

    words = {n: v.words if isinstance(v, Variant) else own_words(n) for n, v in fitted.items()}
    ranked = standing(records).assign(words=pd.Series(words | {AS_FITTED: AS_FITTED}))
    if not ranked["converged"].all():
        warnings.warn(
            f"{listing(ranked.index[~ranked['converged']])} did not converge or could not be fitted, so no "
            "finding is upheld. See .variants, and try more draws (or draws=None).",
            ConvergenceWarning,
            stacklevel=2,
        )
    skipped = {name: reason for name, reason in found.items() if isinstance(reason, str)}
    return Robustness(
        *_tables(asked, records, ranked), ranked, skipped, asked, prob, declared(fit.lanes.table).simulated
    )


def _folder(path: str | os.PathLike[str] | None) -> Folder | None:
    if path is not None and os.path.isfile(path):
        raise InputError(f"{os.fspath(path)!r} is a file. Give folder= the name of a folder.")
    return None if path is None else Folder(Path(path))


def _tables(
    asked: Sequence[Question], records: Mapping[str, Any], variants: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The findings, and the rows that they rest on."""
    findings, parts = [], []
    for number, question in enumerate(asked):
        rows = pd.DataFrame([record["rows"][number] for record in records.values()], variants.index)
        findings.append(
            judge(question, rows, variants) | question.labels | rows.loc[AS_FITTED, ESTIMATES].to_dict()
        )
        sign, notes = signs(rows)[AS_FITTED], zip(rows["note"], variants["doubt"], strict=True)
        parts.append(
            pd.DataFrame(question.labels, variants.index)
            .join([rows[ESTIMATES], variants[["elpd", "counts"]]])
            .assign(
                holds=directions(rows, question.prob) * sign > 0,
                converged=variants["converged"],
                note=["; ".join(filter(None, both)) for both in notes],
            )
        )
    return pd.DataFrame(findings), pd.concat(parts).loc[variants.index]


@dataclass(frozen=True, eq=False)
class _Job:
    """One variant's answers and elpd. This is what runs on a worker."""

    name: str
    variant: Variant | Fit
    asked: Sequence[Question]
    options: Options
    fingerprint: str

    @property
    def portable(self) -> bool:
        return isinstance(self.variant, Variant) and self.variant.learner.source is None

    def __call__(self) -> str:
        """Its record, as JSON. A failure is a result too, since it leaves the findings undecided."""
        try:
            with warnings.catch_warnings(action="ignore"):
                record = self._record()
        except Exception as error:
            doubt = f"it could not be fitted ({type(error).__name__}: {error})"
            rows = [_absent("")] * len(self.asked)
            record = {"rows": rows, "converged": False, "doubt": doubt, "failed": True}
        return json.dumps(record)

    def _record(self) -> dict[str, Any]:
        fit = self.variant if isinstance(self.variant, Fit) else solve(self.variant.problem(), self.options)
        record: dict[str, Any] = {"rows": [], "converged": fit.diagnostics.converged}
        record["doubt"] = "" if record["converged"] else "the fit did not converge"
        for question in self.asked:
            try:
                record["rows"].append(question.answer(fit))
            except InputError:
                record["rows"].append(_absent("this variant has no such parameter or level"))
        return record | (self._elpd(fit) if fit.fingerprint == self.fingerprint else {})

    def _elpd(self, fit: Fit) -> dict[str, Any]:
        try:
            found = elpd(fit, "loo", "subject", self.options.cores)
        except InputError:
            return {"doubt": "too few subjects or draws for an elpd"}
        return {
            "elpd": found.subjects["elpd"].rename(str).sort_index().tolist(),
            "error": float(np.hypot(np.nan_to_num(found.mcse), found.integration_error)),
            "doubt": found.doubt,
        }


def _absent(note: str) -> dict[str, Any]:
    return dict.fromkeys(ESTIMATES, np.nan) | {"note": note}


@dataclass(frozen=True, eq=False)
class _Run:
    """Gets each variant's record, from the folder if it is there."""

    fit: Fit
    asked: Sequence[Question]
    options: Options
    cores: int
    folder: Folder | None
    progressbar: bool

    def __call__(self, variants: Mapping[str, Variant | Fit]) -> dict[str, Any]:
        records, keys = {}, {}
        if self.folder:
            self.folder.claim({"study": "Robustness", "hierq version": __version__, **asdict(self.options)})
            keys = {name: self._key(variant) for name, variant in variants.items()}
            records = {name: record for name, key in keys.items() if (record := self.folder.load(key))}
        left = {name: variant for name, variant in variants.items() if name not in records}
        jobs = [_Job(name, one, self.asked, self.options, self.fit.fingerprint) for name, one in left.items()]
        # What cannot leave this process runs here first, each with all the cores; the rest share them.
        here, away = ([job for job in jobs if job.portable == wanted] for wanted in (False, True))
        with progress_bar(self.progressbar) as progress:
            progress("Variants", len(records), len(variants))
            for batch, cores in ((here, self.cores), (away, -(-self.cores // max(len(away), 1)))):
                batch = [replace(job, options=replace(self.options, cores=cores)) for job in batch]
                with closing(finish(batch, self.cores, None)) as done:
                    for job, text in done:
                        records[job.name] = json.loads(text)
                        if self.folder and "failed" not in records[job.name]:
                            self.folder.save(keys[job.name], text)
                        progress("Variants", len(records), len(variants))
        return {name: records[name] for name in variants}

    def _key(self, variant: Variant | Fit) -> tuple[int, int]:
        """A number for all that a record depends on, so that a changed table or model never finds an old one."""
        fit = variant if isinstance(variant, Fit) else self.fit
        model: Any = (fit.problem.settings, fit.learner.name)
        if isinstance(variant, Variant):
            model = (variant.settings, variant.learner.text, variant.without)
        # A user's variant may read columns that the fit does not.
        problem = variant.problem() if isinstance(variant, Variant) and not variant.trusted else fit.problem
        table = shareable(problem.lanes.table, used_columns(problem)).sort_index(
            axis=1, key=lambda c: c.map(str)
        )
        digest = hashlib.sha256(repr((model, self.asked, self.fit.fingerprint, list(table))).encode())
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
        if isinstance(variant, Fit):
            digest.update(variant.values(100).tobytes())
        return int.from_bytes(digest.digest()[:8]), 0
