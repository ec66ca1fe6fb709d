"""Simulated cohorts. They are not the papers' data, which are not public."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import require_known
from hierq.tasks.schedule import make_task, subject_labels

# Natural-scale means. Myers et al. (2013) report the rates and the temperature; see data/README.md for R0.
_SHARED = {"alpha_gain": 0.27, "alpha_loss": 0.23, "temperature": 0.34}
_LINK_SD = {
    "alpha_gain": 0.8,
    "alpha_loss": 0.8,
    "temperature": 0.6,
    "r0": 0.7,
    "r0_reward": 0.6,
    "r0_punish": 0.6,
}
_ORDERS = {
    "intermixed": (36, {"r0_reward": 0.35, "r0_punish": -0.35}),
    "reward-first": (17, {"r0_reward": -0.1, "r0_punish": 0.05}),
    "punish-first": (19, {"r0_reward": 0.05, "r0_punish": 0.0}),
}
_SYMPTOMS = {"control": (39, {"r0": 0.52}), "ptss": (48, {"r0": 0.23})}
# Counts within each group, from Myers et al. (2013); the combinations are drawn at random.
_TRAITS = {
    "medication": {"no": (28, 11), "yes": (11, 37)},
    "combat": {"no": (26, 26), "yes": (13, 22)},
    "temperament": {"inhibited": (12, 28), "inconsistent": (13, 14), "uninhibited": (14, 6)},
}
_AGES = ((52.2, 10.8), (54.0, 8.4))
_SEEDS = {"trial_order": 2015, "ptsd": 2013}


def trial_order(random_seed: int | None = None) -> pd.DataFrame:
    """A simulated cohort in the design of Moustafa et al. (2015), played by ``r0_split``.

    Parameters
    ----------
    random_seed : int, optional
        Gives a fresh cohort from the same population.

    Returns
    -------
    DataFrame
        160 trials each of 36 ``intermixed``, 17 ``reward-first`` and 19 ``punish-first`` subjects, named in
        ``condition``.
    """
    return _cohort("trial_order", "r0_split", random_seed)


def ptsd(random_seed: int | None = None) -> pd.DataFrame:
    """A simulated cohort in the design of Myers et al. (2013), played by ``r0``.

    Parameters
    ----------
    random_seed : int, optional
        Gives a fresh cohort from the same population.

    Returns
    -------
    DataFrame
        160 trials each of 39 ``control`` subjects and 48 with symptoms (``ptss``), named in ``group``.
        ``medication``, ``combat``, ``temperament`` and ``age`` have no effect of their own.
    """
    return _cohort("ptsd", "r0", random_seed)


def true_parameters(name: str, random_seed: int | None = None) -> pd.DataFrame:
    """The values that generated a simulated cohort.

    Parameters
    ----------
    name : {"trial_order", "ptsd"}
        The cohort.
    random_seed : int, optional
        The seed that the cohort was made with.

    Returns
    -------
    DataFrame
        Indexed by subject, with each subject's group and parameters.
    """
    require_known(name, _SEEDS, "simulated cohort")
    rng = _generator(name, random_seed, 0)
    if name == "trial_order":
        return _population("r0_split", "condition", _ORDERS, rng)
    people = _population("r0", "group", _SYMPTOMS, rng)
    for trait, counts in _TRAITS.items():
        by_group = zip(*counts.values(), strict=True)
        people[trait] = np.concatenate([rng.permutation(np.repeat(list(counts), n)) for n in by_group])
    ages = [rng.normal(*age, size) for age, (size, _) in zip(_AGES, _SYMPTOMS.values(), strict=True)]
    return people.assign(age=np.concatenate(ages).round().astype(int))


def _generator(name: str, random_seed: int | None, stream: int) -> np.random.Generator:
    return np.random.default_rng([_SEEDS[name] if random_seed is None else random_seed, stream])


def _population(
    learner: str, column: str, groups: Mapping[str, Any], rng: np.random.Generator
) -> pd.DataFrame:
    from hierq.learners import get_learner

    parts = []
    for group, (size, means) in groups.items():
        part: dict[str, Any] = {column: group}
        for name, parameter in get_learner(learner).parameters.items():
            centre = parameter.centre_for_mean((_SHARED | means)[name], _LINK_SD[name])
            part[name] = parameter.natural(rng.normal(centre, _LINK_SD[name], size))
        parts.append(pd.DataFrame(part))
    people = pd.concat(parts)
    return people.set_axis(pd.Index(subject_labels(len(people)), name="subject"))


def _cohort(name: str, learner: str, random_seed: int | None) -> pd.DataFrame:
    from hierq.likelihood.simulation import simulate

    people, rng = true_parameters(name, random_seed), _generator(name, random_seed, 1)
    order = people["condition"].to_dict() if "condition" in people else "intermixed"
    trials = simulate(learner, people, make_task(list(people.index), order, random_seed=rng), random_seed=rng)
    traits = people.drop(columns=list(_LINK_SD), errors="ignore")
    return trials.assign(**traits.loc[trials["subject"]].set_axis(trials.index))[
        ["subject", *traits, *trials.columns[1:]]
    ]
