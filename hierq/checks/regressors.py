"""Trial-wise values for fMRI and EEG designs."""

import numpy as np
import pandas as pd

from hierq.errors import require_result, whole_number
from hierq.likelihood import stepper
from hierq.mle.grid import GridFit
from hierq.results.fit import Fit
from hierq.results.marginals import interval
from hierq.trials.declared import PREFIX


def regressors(fit: Fit | GridFit, *, draws: int = 500, prob: float = 0.95) -> pd.DataFrame:
    """Q values, prediction errors and choice probabilities on every trial, with their uncertainty.

    Parameters
    ----------
    fit : Fit or GridFit
        For a hierarchical fit, values are posterior means. For a grid fit they are at each subject's
        estimates, and the uncertainty comes from grid points drawn in proportion to their likelihood.
    draws : int
        How many draws to use.
    prob : float
        The mass of the highest-density intervals.

    Returns
    -------
    DataFrame
        The rows and index of the trials that were fitted. ``q_a`` and ``q_b`` are the values of ``option_a``
        and ``option_b`` before the trial's feedback, as are ``q_chosen`` and ``q_unchosen``; ``p_b`` and
        ``p_choice`` are the probabilities of option B and of the choice made. Each, like
        ``prediction_error`` and any other state or output of the learner, has ``_sd``, ``_low`` and ``_high``
        columns. What depends on the choice is NaN on missed trials, and everything is outside a window.
    """
    from scipy.special import expit

    require_result(fit, Fit, GridFit)
    lanes, graph = fit.lanes, fit.learner.graph(fit.lanes.n_options)
    on_grid = isinstance(fit, GridFit)
    values = fit.values(whole_number(draws, "draws", 2))
    if isinstance(fit, GridFit):
        values = np.concatenate([fit.values(), values])
    else:
        fit.warn_unless_converged()
    before_choice = {*graph.group("start"), "p_a", "p_b"}
    columns: dict[str, np.ndarray] = {}
    for keep in stepper.lane_batches(4 * len(values), lanes):
        found = stepper.run(fit.learner, lanes, values, list(graph.reported), keep=keep)
        chose_b, logit = lanes.fields["choice"][keep] > 0, found.pop("logit")
        if {"q_a", "q_b"} <= set(graph.reported):
            found["q_chosen"] = np.where(chose_b, found["q_b"], found["q_a"])
            found["q_unchosen"] = np.where(chose_b, found["q_a"], found["q_b"])
        found |= {"p_b": expit(logit), "p_choice": expit(np.where(chose_b, logit, -logit))}
        for name, sample in found.items():
            known = (lanes.in_window & (lanes.answered | (name in before_choice)))[keep]
            spread = sample[int(on_grid) :]
            summaries = (
                sample[0] if on_grid else sample.mean(axis=0),
                spread.std(axis=0, ddof=1),
                *interval(spread[None], prob),
            )
            for suffix, summary in zip(("", "_sd", "_low", "_high"), summaries, strict=True):
                if name + suffix not in columns:
                    columns[name + suffix] = np.full(len(lanes.table), np.nan)
                columns[name + suffix][lanes.rows[keep][known]] = summary[known]
    options = np.full((len(lanes.table), 2), None)
    options[lanes.rows] = lanes.options
    own = lanes.table[[name for name in lanes.table if not str(name).startswith(PREFIX)]]
    found = {"option_a": options[:, 0], "option_b": options[:, 1], **columns}
    return own.rename(columns={name: f"{name}_given" for name in found}).assign(**found)
