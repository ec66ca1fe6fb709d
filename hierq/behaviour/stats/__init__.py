"""The classical tests of the two papers, on tidy tables."""

from hierq.behaviour.stats.association import chi_square, correlation
from hierq.behaviour.stats.means import levene, t_test, two_sample_t
from hierq.behaviour.stats.multiple import bonferroni
from hierq.behaviour.stats.variance import Anova, anova

__all__ = ["Anova", "anova", "bonferroni", "chi_square", "correlation", "levene", "t_test", "two_sample_t"]
