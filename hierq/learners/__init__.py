"""Parameters, steps, responses, parts and the catalogue."""

from hierq.learners.assembly import learner as get_learner
from hierq.learners.learner import Learner
from hierq.learners.parameters import Parameter
from hierq.learners.responses import Choice, Diffusion, TwoStage
from hierq.learners.step import State

__all__ = ["Choice", "Diffusion", "Learner", "Parameter", "State", "TwoStage", "get_learner"]
