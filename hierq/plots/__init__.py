"""Plots. Each returns a Matplotlib figure, which a notebook shows and ``savefig("name.pdf")`` keeps."""

from hierq.plots.data import accuracy, reaction_times, reward_punishment, reward_punishment_bias, total_points
from hierq.plots.individuals import estimates, performance, r0, r0_bias, subjects
from hierq.plots.likelihood import parity, surface
from hierq.plots.models import comparison, selection
from hierq.plots.posterior import contrasts, covariate, groups
from hierq.plots.predictive import learning_curves, measure, spread, stay_shift
from hierq.plots.robustness import robustness
from hierq.plots.sampler import diagnostics
from hierq.plots.studies import calibration, mimicry, model_recovery, parameter_recovery, power, sample_size

__all__ = [
    "accuracy",
    "calibration",
    "comparison",
    "contrasts",
    "covariate",
    "diagnostics",
    "estimates",
    "groups",
    "learning_curves",
    "measure",
    "mimicry",
    "model_recovery",
    "parameter_recovery",
    "parity",
    "performance",
    "power",
    "r0",
    "r0_bias",
    "reaction_times",
    "reward_punishment",
    "reward_punishment_bias",
    "robustness",
    "sample_size",
    "selection",
    "spread",
    "stay_shift",
    "subjects",
    "surface",
    "total_points",
]
