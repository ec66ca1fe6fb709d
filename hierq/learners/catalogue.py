"""The built-in learners, and the parts that can be added to them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from hierq.errors import InputError, require_known
from hierq.learners.learner import Learner
from hierq.learners.parameters import Parameter, even_steps
from hierq.learners.rule import Rule

_RATE = Parameter(0, 1)
_VALUE = Parameter(-1, 1)
_WEIGHT = Parameter(grid=even_steps(-2, 2))
_TEMPERATURE = Parameter(0, mean="Normal(-1, 1)", grid=even_steps(0, 1))
_GAIN_LOSS = {"alpha_gain": _RATE, "alpha_loss": _RATE, "temperature": _TEMPERATURE}
_HBAYESDM_RATE = Parameter(0, 1, sd="HalfNormal(0.2)")

LEARNERS = {
    "q": {"alpha": _RATE, "temperature": _TEMPERATURE},
    "gain_loss": _GAIN_LOSS,
    "r0": _GAIN_LOSS | {"r0": _VALUE},
    "r0_inverse": _GAIN_LOSS | {"r0": _VALUE},
    "r0_split": _GAIN_LOSS | {"r0_reward": _VALUE, "r0_punish": _VALUE},
    "r0_perseveration": _GAIN_LOSS | {"r0": _VALUE, "perseveration": _WEIGHT},
    "pst_gainloss_Q": {
        "alpha_pos": _HBAYESDM_RATE,
        "alpha_neg": _HBAYESDM_RATE,
        "beta": Parameter(0, 10, sd="HalfNormal(0.2)"),
    },
}
PARTS: dict[str, dict[str, Parameter]] = {
    "trace": {"trace_weight": _WEIGHT, "trace_rate": _RATE},
    "lapse": {"lapse": Parameter(0, 1, mean="Normal(-1.5, 1)")},
    "bias": {"bias": _WEIGHT},
    "pavlovian": {"pavlovian": _WEIGHT},
    "initial_q": {"q0": _VALUE},
    "forgetting": {"forgetting": _RATE},
    "forgone": {"alpha_forgone": _RATE},
    "outcome_rates": {},
}


def learner(
    name: str | Learner = "r0_split",
    *,
    fixed: Mapping[str, float] | None = None,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    toward: str | None = None,
) -> Learner:
    """Get a built-in learner, with any added parts. Print it to see its priors.

    Parameters
    ----------
    name : str or Learner
        ``q``, ``gain_loss``, ``r0``, ``r0_inverse``, ``r0_split``, ``r0_perseveration`` or
        ``pst_gainloss_Q``, followed by any of ``+trace``, ``+lapse``, ``+bias``, ``+pavlovian``,
        ``+initial_q``, ``+forgetting``, ``+forgone`` and ``+outcome_rates``.
    fixed : mapping of str to float, optional
        Parameters to hold at a value.
    priors : mapping, optional
        Changes to priors, links and bounds; see `Learner.with_priors`.
    toward : str, optional
        The response that ``bias`` and ``pavlovian`` favour: a choice label, or a value of ``side``.

    Returns
    -------
    Learner

    Examples
    --------
    >>> list(learner("q+lapse+initial_q", fixed={"q0": 0.5}).parameters)
    ['alpha', 'temperature', 'lapse']
    """
    if not isinstance(name, str | Learner):
        raise InputError(
            f"The learner must be a name, such as 'gain_loss', or a Learner, not a {type(name).__name__}. "
            "Check the order of the arguments."
        )
    found = name if isinstance(name, Learner) else _built_in(name)
    if toward is not None:
        found = replace(found, toward=str(toward))
    return found.with_priors(priors).fix(fixed)


@cache
def _built_in(name: str) -> Learner:
    base, *parts = (word.strip() for word in name.split("+"))
    require_known(base, LEARNERS, "learner")
    for part in parts:
        require_known(part, PARTS, "part of a learner")
    if base == "q" and "outcome_rates" in parts:
        raise InputError("'outcome_rates' chooses between two rates, and 'q' has one. Use 'gain_loss'.")
    parts = [part for part in PARTS if part in parts]
    parameters = LEARNERS[base] | {n: p for part in parts for n, p in PARTS[part].items()}
    rule = Rule(base, frozenset(parts))
    return Learner("+".join([base, *parts]), parameters, rule.start, rule.step)
