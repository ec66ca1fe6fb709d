"""Random-effects Bayesian model selection."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from scipy.special import expit

from hierq.comparison import dirichlet
from hierq.comparison.evidence import evidence_table, subject_groups
from hierq.display import Result
from hierq.trials import levels

WINNING_PROBABILITY = 0.9


@dataclass(frozen=True, repr=False, eq=False)
class ModelSelection(Result):
    """The result of `bms`.

    Attributes
    ----------
    table : DataFrame
        ``frequency``, ``exceedance`` and ``protected_exceedance``, indexed by model in the order given.
    omnibus_risk : float
        The posterior probability that all models are equally frequent.
    subject_probabilities : DataFrame
        Subjects x models: the posterior probability that the model produced the subject's data.
    alpha : Series
        The counts of the Dirichlet posterior.
    free_energy : float
        The variational bound on the log evidence, less the sum of each subject's best log evidence.
    evidence : str or None
        The kind of evidence, where fits were given.
    group_table : DataFrame or None
        `table` and the omnibus risk for each group alone, indexed by group and model.
    p_groups_differ : float or None
        The posterior probability that the groups have different model frequencies. It is not a p-value.
    doubts : list of str
        Why the fits' evidence cannot be trusted, as in `compare`. With any, there is no clear winner.
    """

    table: pd.DataFrame
    omnibus_risk: float
    subject_probabilities: pd.DataFrame
    alpha: pd.Series
    free_energy: float
    evidence: str | None = None
    group_table: pd.DataFrame | None = None
    p_groups_differ: float | None = None
    doubts: list[str] = field(default_factory=list)

    @property
    def clear_winner(self) -> Any:
        """The model whose protected exceedance probability is above 0.9, if nothing is in doubt; or None."""
        protected = self.table["protected_exceedance"]
        return protected.idxmax() if protected.max() > WINNING_PROBABILITY and not self.doubts else None

    def _sections(self) -> list[str | pd.DataFrame]:
        kind = f", evidence: {self.evidence}" if self.evidence else ""
        winner = "none" if self.clear_winner is None else self.clear_winner
        sections: list[str | pd.DataFrame] = [
            f"Random-effects model selection ({len(self.subject_probabilities)} subjects{kind})",
            self.table,
            f"Omnibus risk: {self.omnibus_risk:.3g}\n"
            f"Clear winner (protected exceedance above {WINNING_PROBABILITY}): {winner}",
            *(f"Unreliable: {doubt}." for doubt in self.doubts),
        ]
        if self.group_table is not None:
            differ = f"Posterior probability that the groups' frequencies differ: {self.p_groups_differ:.3g}"
            sections += [self.group_table, differ]
        return sections


def _select(log_evidence: pd.DataFrame) -> ModelSelection:
    values = log_evidence.to_numpy()
    # Only differences within a subject matter, and large offsets would cost precision.
    values = values - values.max(axis=1, keepdims=True)
    alpha, probabilities, free_energy = dirichlet.fit_frequencies(values)
    exceedance = dirichlet.exceedance(alpha)
    risk = dirichlet.omnibus_risk(values, free_energy)
    models = pd.Index(list(log_evidence.columns), name="model", tupleize_cols=False)
    table = {
        "frequency": alpha / alpha.sum(),
        "exceedance": exceedance,
        "protected_exceedance": (1 - risk) * exceedance + risk / len(models),
    }
    return ModelSelection(
        table=pd.DataFrame(table, index=models),
        omnibus_risk=risk,
        subject_probabilities=pd.DataFrame(probabilities, index=log_evidence.index, columns=models),
        alpha=pd.Series(alpha, index=models, name="alpha"),
        free_energy=free_energy,
    )


def bms(log_evidence: Any, *, groups: Any = None, evidence: str | None = None) -> ModelSelection:
    """Estimate how frequent each model is in a population whose members may follow different models.

    The prior is Dirichlet with 1 per model. Nothing is sampled, so the result needs no seed.

    Parameters
    ----------
    log_evidence : DataFrame, array or mapping
        Log evidence as subjects x models, higher being better; or a mapping from names to results of
        `fit_grid`, `fit_mle` or `fit`, of the same trials.
    groups : Series or str, optional
        Each subject's group, or with fits a column of their trials. Adds the between-group test.
    evidence : {"bic", "aic", "grid", "loo"}, optional
        With fits, which evidence to use. By default "loo" for hierarchical fits and "bic" for the others.

    Returns
    -------
    ModelSelection

    References
    ----------
    Stephan et al. (2009), NeuroImage 46:1004. Rigoux et al. (2014), NeuroImage 84:971.

    Examples
    --------
    >>> bms(pd.DataFrame({"q": [-90.0] * 12, "r0": [-80.0] * 12})).clear_winner
    'r0'
    """
    table, kind, doubts = evidence_table(log_evidence, evidence)
    pooled = replace(_select(table), evidence=kind, doubts=doubts)
    if groups is None:
        return pooled
    labels = subject_groups(groups, log_evidence, table.index)
    parts = {group: _select(table[labels == group]) for group in levels(labels)}
    tables = {group: part.table.assign(omnibus_risk=part.omnibus_risk) for group, part in parts.items()}
    separate = sum(part.free_energy for part in parts.values())
    return replace(
        pooled,
        group_table=pd.concat(tables, names=["group"]),
        p_groups_differ=float(expit(separate - pooled.free_energy)),
    )
