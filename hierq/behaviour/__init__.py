"""Model-free measures of behaviour, as tidy tables. The classical tests are in `hierq.stats`.

Every measure takes a trials table and gives a row per subject and cell. These arguments recur:

``by``
    Columns to carry into the result, between or within subjects.
``per``
    The measure's own cells. ``None`` gives one value per subject and level of ``by``.
``block_size``
    Number the blocks afresh, with this many trials each, misses included.
``optimal``
    The label of the optimal choice, a mapping from each stimulus to it (None where it has none), or a column
    that names it on each trial.
"""

from hierq.behaviour.accuracy import percent_optimal, reward_punishment_bias, solvers
from hierq.behaviour.estimates import r0_bias
from hierq.behaviour.summaries import reaction_times, total_points
from hierq.behaviour.switching import StayShift, stay_shift, win_stay_lose_shift

__all__ = [
    "StayShift",
    "percent_optimal",
    "r0_bias",
    "reaction_times",
    "reward_punishment_bias",
    "solvers",
    "stay_shift",
    "total_points",
    "win_stay_lose_shift",
]
