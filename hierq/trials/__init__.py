"""The trials table, with one row per trial, and its readers."""

from hierq.trials.labels import levels
from hierq.trials.order import presentation_order
from hierq.trials.outcomes import outcome_scale
from hierq.trials.read import as_trials, read_trials
from hierq.trials.summary import Check, check

__all__ = ["Check", "as_trials", "check", "levels", "outcome_scale", "presentation_order", "read_trials"]
