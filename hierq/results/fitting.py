"""`fit`: the hierarchical model, from trials to a result."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hierq._version import __version__
from hierq.errors import require_known
from hierq.learners import Learner, get_learner
from hierq.likelihood.lanes import Window
from hierq.models.posterior import unit_dimension
from hierq.models.problem import Problem, Settings
from hierq.progress import progress_bar
from hierq.results.fit import Fit
from hierq.sampling.options import Options
from hierq.trials.learning import warn_if_miscoded


def fit(
    trials: pd.DataFrame,
    learner: str | Learner = "r0_split",
    *,
    by: str | Sequence[str] | None = None,
    formula: str | Mapping[str, str] | None = None,
    within: str | Sequence[str] | None = None,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    fixed: Mapping[str, float] | None = None,
    pooling: str = "partial",
    group_sd: bool | None = None,
    correlated: bool | float = False,
    window: Window = None,
    carry_over: bool | None = None,
    outcome_scale: float | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    target_accept: float | None = None,
    nuts_sampler: str | None = None,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> Fit:
    """Fit a learner to everyone at once, with group-level priors.

    Parameters
    ----------
    trials : DataFrame
        One row per trial; see `read_trials`.
    learner : str or Learner
        See `learner`.
    by : str or sequence of str, optional
        Columns whose every combination of levels has its own group-level means.
    formula : str or mapping of str to str, optional
        A linear model for the link-scale means, such as ``"group * medication + age"``, for all parameters
        or by parameter (``"all"`` names the rest). Parameters without one follow `by`.
    within : str or sequence of str, optional
        Factors that change within a subject. Each level has its own parameters, around the subject's.
    priors : mapping, optional
        Changes to priors, links and bounds, such as ``{"r0": {"mean": "Normal(0, 0.5)"}}``.
    fixed : mapping of str to float, optional
        Parameters to hold at a value for everyone.
    pooling : {"partial", "none", "complete"}
        Subjects vary around their group; are fitted apart, each under the ``mean`` prior; or do not vary.
    group_sd : bool, optional
        By default each group of subjects has its own sd between subjects. False makes them share one.
    correlated : bool or float
        Correlate subjects' parameters, under an LKJ prior with this eta (True: 2).
    window : str or (int, int), optional
        Fit only ``"first 80"``, ``"last 80"`` or trials ``(41, 120)`` of each subject's session.
    carry_over : bool, optional
        Whether values run on into the window, and from one within-subject level to the next in a session. By
        default they do, unless trial numbers restart with the level.
    outcome_scale : float, optional
        What outcomes are divided by. By default the table's largest absolute outcome.
    draws : int, optional
        Draws per chain. By default, as many as convergence takes.
    tune, chains
        As in `pymc.sample`.
    cores : int, optional
        By default all. A large study can use more than one for each chain. The result does not depend on it.
    target_accept : float, optional
        As in `pymc.sample`; by default 0.8.
    nuts_sampler : {None, "nutpie", "numpyro"}
        By default Hamiltonian moves of the group level alternate with moves and jumps for each subject, on
        the compiled kernel. The others run NUTS on `model`: nutpie under Numba, and NumPyro under JAX.
    random_seed : int, optional
        The same seed gives the same draws. By default one is chosen, and kept in ``fit.options``.
    progressbar : bool
        Show progress in terminals and notebooks.

    Returns
    -------
    Fit

    Warns
    -----
    ConvergenceWarning
        If the draws cannot be trusted.
    DataWarning
        If the choices look miscoded.

    Examples
    --------
    >>> import hierq as hq
    >>> result = hq.fit(hq.datasets.trial_order(), "r0_split", by="condition", random_seed=1)  # doctest: +SKIP
    >>> result.contrast("r0_reward", "intermixed", "reward-first")  # doctest: +SKIP
    """
    seed = secrets.randbits(31) if random_seed is None else random_seed
    options = Options(seed, draws, tune, chains, cores, target_accept, nuts_sampler)
    settings = Settings(by, formula, within, window, carry_over, outcome_scale, pooling, group_sd, correlated)
    problem = Problem(trials, get_learner(learner, priors=priors, fixed=fixed), settings)
    warn_if_miscoded(problem.lanes.table)
    result = solve(problem, options, progressbar=progressbar)
    result.warn_unless_converged()
    return result


def model(
    trials: pd.DataFrame,
    learner: str | Learner = "r0_split",
    *,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    fixed: Mapping[str, float] | None = None,
    **design: Any,
) -> Any:
    """Build the PyMC model whose posterior `fit` samples, without sampling it.

    Parameters
    ----------
    trials, learner, priors, fixed
        As in `fit`.
    **design
        `fit`'s ``by``, ``formula``, ``within``, ``pooling``, ``group_sd``, ``correlated``, ``window``,
        ``carry_over`` and ``outcome_scale``.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> import hierq as hq
    >>> hq.model(hq.datasets.trial_order(), "q", by="condition").observed_RVs
    [choice]
    """
    from hierq.models.model import build_model

    for name in design:
        require_known(name, [f.name for f in fields(Settings)], "argument of the model")
    return build_model(Problem(trials, get_learner(learner, priors=priors, fixed=fixed), Settings(**design)))


def solve(problem: Problem, options: Options, *, progressbar: bool = False) -> Fit:
    """Sample a validated problem. It does not warn: callers read ``diagnostics``."""
    with progress_bar(progressbar) as progress:
        from hierq.sampling.stopping import sample

        started = time.perf_counter()
        idata, diagnostics = sample(problem, options, progress)
    idata["sample_stats"].attrs["sampling_time"] = time.perf_counter() - started
    flags = problem.dependence.informed.astype(np.int8)
    idata["constant_data"] = xr.Dataset({"informed": ((unit_dimension(problem), "parameter"), flags)})
    idata.attrs["hierq_version"] = __version__
    engines = {None: ["numba"], "nutpie": ["nutpie", "numba"], "numpyro": ["numpyro", "jax"]}[
        options.nuts_sampler
    ]
    idata.attrs |= {f"{name}_version": version(name) for name in ("pymc", *engines, "arviz")}
    return Fit(problem, options, idata, {"diagnostics": diagnostics})
