"""Trial-wise values for fMRI and EEG designs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import require_result, whole_number
from hierq.learners.graph import StepGraph, elements
from hierq.learners.program import inputs_of
from hierq.likelihood import stepper
from hierq.likelihood.lanes import Lanes
from hierq.mle.estimates import Estimates
from hierq.mle.grid import GridFit
from hierq.mle.optimum import MleFit
from hierq.results.fit import Fit
from hierq.results.marginals import interval
from hierq.trials.declared import PREFIX, is_test
from hierq.trials.labels import natural_key

# With more labels than this, as when each block has new pictures, columns by label would be nearly empty.
MOST_LABELS = 32
_SUFFIXES = ("", "_sd", "_low", "_high")


def regressors(fit: Fit | Estimates, *, draws: int = 500, prob: float = 0.95) -> pd.DataFrame:
    """Q values, prediction errors and choice probabilities on every trial, with their uncertainty.

    Parameters
    ----------
    fit : Fit, GridFit or MleFit
        For a hierarchical fit, values are posterior means. For a grid fit they are at each subject's
        estimates, and the uncertainty comes from grid points drawn in proportion to their likelihood. For
        `fit_mle` they are at the estimates, with no uncertainty.
    draws : int
        How many draws to use.
    prob : float
        The mass of the highest-density intervals.

    Returns
    -------
    DataFrame
        The trials that were fitted, with their index and their own columns, followed by:

        - ``option_a``, ``option_b`` and so on: the labels on offer. ``q_a`` and ``q_b`` are their values before
          the trial's feedback, and ``q_chosen`` that of the choice. With two options, ``q_unchosen`` is the other
          one's, and ``q`` is B's less A's. Other states of each option are named alike.
        - ``p_<label>``, the probability of choosing that option (NaN where it was not on offer), for up to 32
          labels; ``p_choice``; and, with two options, ``p_b``.
        - ``prediction_error``, and any other state or output of the learner.

        Each has ``_sd``, ``_low`` and ``_high`` columns. What depends on the choice is NaN on missed trials,
        what depends on the outcome on test trials too, and everything outside a window. A column of yours
        with one of these names gets the suffix ``_given``.
    """
    require_result(fit, Fit, GridFit, MleFit)
    lanes, graph = fit.lanes, fit.learner.graph(fit.lanes.n_options)
    values, n_points = fit.values(whole_number(draws, "draws", 2)), 0
    if isinstance(fit, Fit):
        fit.warn_unless_converged()
    else:
        values, n_points = np.concatenate([fit.values(), values][: 1 + isinstance(fit, GridFit)]), 1
    # For each quantity, (suffix, trial).
    found: dict[str, np.ndarray] = {}
    for keep in stepper.lane_batches(len(graph.reported) * len(values), lanes):
        recorded = stepper.run(
            fit.learner, lanes, values, [n for n in graph.reported if n != "logit"], keep=keep
        )
        for name, sample, known in _quantities(graph, lanes, keep, recorded):
            summaries = [sample[0] if n_points else sample.mean(axis=0)]
            if len(spread := sample[n_points:]):
                summaries += [spread.std(axis=0, ddof=1), *interval(spread[None], prob)]
            if name not in found:
                found[name] = np.full((len(summaries), len(lanes.rows)), np.nan)
            found[name][:, keep] = np.where(known & lanes.in_window[keep], summaries, np.nan)

    def by_row(values: np.ndarray) -> np.ndarray:
        whole = np.full(len(lanes.table), None if values.dtype == object else np.nan)
        whole[lanes.rows] = values
        return whole

    columns = dict(zip(elements("option", (lanes.n_options,)), lanes.options.T, strict=True))
    for name, rows in _by_label(found, lanes).items():
        columns |= {name + suffix: row for suffix, row in zip(_SUFFIXES, rows, strict=False)}
    own = lanes.table[[name for name in lanes.table if not str(name).startswith(PREFIX)]]
    added = pd.DataFrame({name: by_row(column) for name, column in columns.items()}, own.index)
    return pd.concat([own.rename(columns={name: f"{name}_given" for name in columns}), added], axis=1)


def _quantities(
    graph: StepGraph, lanes: Lanes, keep: np.ndarray, recorded: dict[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray, Any]]:
    """Each quantity's name, its (draw, trial) values, and the trials on which it means something."""
    shape, answered, choice = (lanes.n_options,), lanes.answered[keep], lanes.choice[keep]
    taught, trials = answered & ~is_test(lanes.table)[lanes.rows[keep]], np.arange(len(choice))
    known: dict[str, Any] = dict.fromkeys([*graph.group("start"), *elements("p", shape)], True)
    for name in recorded.keys() - known.keys():
        known[name] = taught if {"outcome", "forgone"} & {*inputs_of([graph.reported[name]])} else answered
    states, arrays = graph.trace.states, graph.trace.arrays
    stems = [name for (group, name), array in arrays.items() if group == "after" and array.shape == shape]
    stems = [name for name in stems if name != "logit" and (name not in states or states[name].per_option)]
    stems += ["p", *(["q"] if "q" not in stems and {*elements("q", shape)} <= recorded.keys() else [])]
    for stem in stems if lanes.n_options > 2 else ():
        for name, labels in zip(elements(stem, shape), lanes.options[keep].T, strict=True):
            known[name] = known[name] & pd.notna(labels)
    yield from ((name, sample, known[name]) for name, sample in recorded.items())
    for stem in stems:
        each = np.stack([recorded[name] for name in elements(stem, shape)], axis=-1)
        derived = {"p_choice" if stem == "p" else f"{stem}_chosen": (each[:, trials, choice], answered)}
        if lanes.n_options == 2 and stem != "p":
            derived[f"{stem}_unchosen"] = each[:, trials, 1 - choice], answered
            derived[stem] = each[..., 1] - each[..., 0], True
        for name, (sample, where) in derived.items():
            if name not in recorded:
                yield name, sample, where & known[f"{stem}_a"]


def _by_label(found: dict[str, np.ndarray], lanes: Lanes) -> dict[str, np.ndarray]:
    """`found`, with the probabilities named by their options' labels rather than by their places."""
    places, labels = pd.factorize(lanes.options.ravel())
    if len(labels) > MOST_LABELS:
        return found
    names, places = elements("p", (lanes.n_options,)), places.reshape(lanes.options.shape)
    chances = np.stack([found[name] for name in names], axis=-1)
    kept = {name: v for name, v in found.items() if name not in names or (name == "p_b" and len(names) == 2)}
    for code, label in sorted(enumerate(labels), key=lambda pair: natural_key(pair[1])):
        here = places == code
        own = np.where(here.any(axis=1), chances[:, np.arange(len(here)), here.argmax(axis=1)], np.nan)
        text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
        taken = any(f"p_{text}" == name + suffix for name in kept for suffix in _SUFFIXES)
        same = f"p_{text}" in kept and np.array_equal(kept[f"p_{text}"], own, equal_nan=True)
        kept[f"p_option_{text}" if taken and not same else f"p_{text}"] = own
    return kept
