"""Simulated cohorts shaped after the two papers, and two public data sets."""

from hierq.datasets.published import mccoy2019, turi2017
from hierq.datasets.simulated import ptsd, trial_order, true_parameters

__all__ = ["mccoy2019", "ptsd", "trial_order", "true_parameters", "turi2017"]
