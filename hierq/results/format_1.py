"""Opening a fit of format 1 with the meaning that it was saved with."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hierq.learners import Learner
from hierq.likelihood.lanes import codes, encode
from hierq.models.design import Design
from hierq.models.formula import Formula
from hierq.models.problem import Problem, Settings
from hierq.trials import presentation_order
from hierq.trials.declared import TEST, declare, from_format_1


def migrate(trials: pd.DataFrame, learner: Learner, settings: Settings) -> tuple[pd.DataFrame, Settings]:
    """The trials and settings that say today what these said then. All its settings were explicit."""
    trials = declare(from_format_1(trials), within=settings.within)
    if settings.carry_over and settings.within and settings.window is not None:
        trials = trials.assign(**{TEST: _after_window(trials, learner, settings)})
    if not settings.formula:
        return trials, settings
    design = Problem(trials, learner, settings, saved=True).design
    formulas = {p: {"text": f.text, "basis": _basis(design, p)} for p, f in design.formulas.items()}
    return trials, replace(settings, formula=formulas)


def _after_window(trials: pd.DataFrame, learner: Learner, settings: Settings) -> np.ndarray:
    """The trials after each level's window. They taught the next level nothing, as test trials do today."""
    lanes = encode(trials, learner, within=settings.within, window=settings.window, carry_over=False)
    time = pd.Series(np.argsort(presentation_order(trials)))
    runs = codes(trials, ["subject", *settings.within, *(["session"] if "session" in trials else [])])
    return (time > time.where(time.index.isin(lanes.rows)).groupby(runs).transform("max")).to_numpy()


def _basis(design: Design, parameter: str) -> list[list[float]]:
    """What turns today's design matrix into that of format 1, which had formulaic's polynomial contrasts."""
    import formulaic

    formula, frame = design.formulas[parameter], design.frame
    written = Formula.parse(formula.text)
    terms, coded, spelling = sorted(written.terms, key=len), pd.DataFrame(index=frame.index), {}
    for i, column in enumerate(written.columns):
        if labels := formula.codings[column].labels:
            coded[f"v{i}"] = pd.Categorical(pd.Index(labels).get_indexer(frame[column]))
        else:
            coded[f"v{i}"] = formula.codings[column](frame[column])[:, 0]
        spelling[column] = f"C(v{i}, contr.poly)" if labels else f"v{i}"
    text = " + ".join(["1", *(":".join(spelling[column] for column in term) for term in terms)])
    built = formulaic.model_matrix(text, coded, context={})
    matrix = built.to_numpy(float, copy=True)
    for term, used in zip([(), *terms], built.model_spec.term_slices.values(), strict=True):
        matrix[:, used] *= 0.5 ** (sum(column in design.factors for column in term) / 2)
    return np.linalg.lstsq(design.matrix(parameter, frame), matrix)[0].tolist()
