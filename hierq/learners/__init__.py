"""Parameters, priors and the one learning rule."""

from hierq.learners.catalogue import learner as get_learner
from hierq.learners.learner import Learner
from hierq.learners.parameters import Parameter

__all__ = ["Learner", "Parameter", "get_learner"]
