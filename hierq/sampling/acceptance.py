"""Metropolis's rule, for subjects one by one or for a whole study that is spread over threads."""

import math
from typing import Any, NamedTuple

import numpy as np

from hierq.likelihood.compile.pointers import call_at
from hierq.sampling.stacks import copy, jit

_call: Any = call_at


class Member(NamedTuple):
    """A thread that holds one shard of a chain's subjects, and a `share` of what all shards have in common.

    The function at `meeting` takes the shard's number, and returns when `total` is the sum of every member's `posts`.
    """

    shard: int
    share: float
    posts: np.ndarray
    total: np.ndarray
    meeting: int


@jit
def pooled(member: Member, values: np.ndarray) -> np.ndarray:
    """The sum of every member's `values`, in the first entries of what is returned."""
    if member.share == 1:
        return values
    copy(member.posts[: len(values)], values)
    _call(member.meeting, member.shard, 0, 0, 0)
    return member.total


@jit
def add_changes(
    log_odds: np.ndarray, point: np.ndarray, proposal: np.ndarray, terms: int, owners: np.ndarray
) -> None:
    """Add to each owner's `log_odds` the change in its terms, which start at `terms`."""
    for i in range(terms, len(point)):
        # A chain that starts where the likelihood is undefined takes any way out.
        log_odds[owners[i]] += proposal[i] - (-math.inf if math.isnan(point[i]) else point[i])


@jit
def accept(
    log_odds: np.ndarray, point: np.ndarray, proposal: np.ndarray, owners: np.ndarray, rng: Any
) -> float:
    """Move each owner's entries of the point by its odds. Returns the share that moved."""
    accepted, count = np.zeros(len(log_odds)), 0.0
    for k in range(len(log_odds)):
        accepted[k] = math.log(rng.random()) < log_odds[k]
        count += accepted[k]
    for i in range(len(point) if count else 0):
        point[i] = proposal[i] if accepted[owners[i]] else point[i]
    return count / len(log_odds)
