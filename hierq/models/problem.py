"""Everything that defines a posterior: data, learner and design, and their layout as flat vectors."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hierq.errors import InputError, require_known
from hierq.learners import Learner
from hierq.learners.priors import FAMILIES, Prior
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.fields import require_no_feedback
from hierq.likelihood.lanes import Lanes, codes, encode
from hierq.models.dependence import Dependence, dependence
from hierq.models.plan import Plan
from hierq.trials import as_trials
from hierq.trials.headers import column_names

# The draws of this many subject-level values take 1.6 GB.
MAX_SUBJECT_VALUES = 50_000


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that describe the model, as plain data. See `fit` for their meaning."""

    by: Any = ()
    formula: Any = None
    within: Any = ()
    window: Any = None
    carry_over: bool | None = None
    outcome_scale: float | None = None
    pooling: str = "partial"
    group_sd: bool | None = None
    correlated: float = 0.0

    def __post_init__(self) -> None:
        plain = {
            "by": column_names(self.by, "by"),
            "formula": dict(self.formula) if isinstance(self.formula, Mapping) else self.formula,
            "within": column_names(self.within, "within"),
            "carry_over": None if self.carry_over is None else bool(self.carry_over),
            "group_sd": None if self.group_sd is None else bool(self.group_sd),
            "correlated": 2.0 if self.correlated is True else float(self.correlated),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)


@dataclass
class PriorVector:
    """Scalars with priors, stored family by family so that each family is one random vector."""

    priors: list[Prior] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def add(self, priors: Sequence[Prior], labels: Sequence[str]) -> np.ndarray:
        """Append entries and return their numbers; `position` turns those into places in the vector."""
        self.priors += priors
        self.labels += labels
        return np.arange(len(self.priors) - len(priors), len(self.priors))

    @property
    def families(self) -> tuple[str, ...]:
        """The families in use, in storage order."""
        return tuple(sorted({prior.family for prior in self.priors}))

    @property
    def position(self) -> np.ndarray:
        """Where each entry is stored."""
        return np.argsort(np.argsort([prior.family for prior in self.priors], kind="stable"))

    def members(self, family: str) -> list[int]:
        """The entries of one family."""
        return [i for i, prior in enumerate(self.priors) if prior.family == family]

    def arguments(self, prefix: str) -> dict[str, np.ndarray]:
        """Each family's arguments, as vectors."""
        return {
            f"{prefix}_{family}_{name}": np.array([self.priors[i].values[k] for i in self.members(family)])
            for family in self.families
            for k, name in enumerate(FAMILIES[family])
        }


class Problem:
    """A validated posterior, ready to be built in PyMC and sampled.

    Subject-level values are flat vectors in (unit, parameter) or (subject, parameter) order. `columns`,
    `between` and `inside` give each parameter's places in the vectors of coefficients and of scales.
    In `settings`, `group_sd` is no longer None: it says whether the sds are listed by group.
    """

    def __init__(self, trials: Any, learner: Learner, settings: Settings, saved: bool = False) -> None:
        _check(learner, settings)
        # A saved fit's table was validated when it was fitted, by the rules of that time.
        if not saved:
            trials = as_trials(trials, within=settings.within, outcome_scale=settings.outcome_scale)
            require_no_feedback(trials, learner)
        plan = Plan.read(trials, learner, settings.by, settings.formula, saved)
        table, learner, within = plan.table, plan.learner, plan.within
        self.learner, self.settings = learner, replace(settings, by=plan.by, within=within)
        self.lanes: Lanes = encode(
            table, learner, within=within, window=settings.window, carry_over=settings.carry_over
        )
        if len(self.lanes.units) * len(learner.parameters) > MAX_SUBJECT_VALUES:
            raise InputError(
                f"{len(self.lanes.units)} subjects (or visits) with {len(learner.parameters)} parameters pass the "
                f"limit of {MAX_SUBJECT_VALUES:,} subject-level values. Fit a subset, or use fit_grid."
            )
        self.design = plan.design(self.lanes)
        self.pooled = settings.pooling == "partial"
        self.repeated = self.pooled and len(self.lanes.units) > len(self.lanes.subjects)
        self._lay_out_coefficients()
        self._lay_out_scales()

    @cached_property
    def data(self) -> dict[str, np.ndarray]:
        """The vectors that the model reads."""
        n_units, n = len(self.lanes.units), len(self.learner.parameters)
        entries = []
        for j, (name, matrix) in enumerate(self.matrices.items()):
            row, column, value = sparse.find(matrix)
            entries.append((row * n + j, self.columns[name][column], value))
        row, column, value = (np.concatenate(part) for part in zip(*entries, strict=True))
        data = {"row": row, "column": column, "value": value, "blank": np.zeros(n_units * n)}
        data |= self.coefficients.arguments("coefficient") | self.scales.arguments("scale")
        if self.pooled:
            first_unit = np.unique(self.lanes.subject_of_unit, return_index=True)[1]
            data["between"] = self.between[self.design.group_of_unit[first_unit]].ravel()
        if self.repeated:
            data["inside"] = np.tile(self.inside, n_units)
            data["subject"] = (self.lanes.subject_of_unit[:, None] * n + np.arange(n)).ravel()
        return data

    @property
    def centre(self) -> np.ndarray:
        """The link-scale centre of each parameter's prior."""
        return np.array([p.prior("mean").location for p in self.learner.parameters.values()])

    @cached_property
    def dependence(self) -> Dependence:
        """Which parameters each unit's trials bear on."""
        return dependence(likelihood(self.learner, self.lanes), self.lanes, self.centre)

    def without_subject(self, subject: int) -> Problem:
        """The same model with one subject's choices taken out of the likelihood."""
        kept = self.lanes.subject_of_unit[self.lanes.unit] != subject
        other = copy.copy(self)
        other.lanes = replace(self.lanes, in_window=self.lanes.in_window & kept)
        return other

    def _lay_out_coefficients(self) -> None:
        self.coefficients, self.matrices, numbers = PriorVector(), {}, {}
        for name, parameter in self.learner.parameters.items():
            if self.settings.pooling == "none":
                self.matrices[name] = sparse.eye_array(len(self.lanes.units), format="csr")
                roles = ["mean"] * len(self.lanes.units)
            else:
                self.matrices[name], roles = (
                    self.design.matrix(name, self.design.frame),
                    self.design.roles(name),
                )
            priors = {role: parameter.prior(role) for role in set(roles)}
            labels = [f"{name}[{k}]" for k in range(len(roles))]
            numbers[name] = self.coefficients.add([priors[role] for role in roles], labels)
        position = self.coefficients.position
        self.columns = {name: position[entries] for name, entries in numbers.items()}

    def _lay_out_scales(self) -> None:
        design, self.scales = self.design, PriorVector()
        # A subject has one sd, so groups that differ only in what changes within subjects share theirs.
        steady = design.frame[design.factors].groupby(self.lanes.subject_of_unit).nunique().max() == 1
        split = [c for c in design.factors if steady[c] and c not in self.lanes.within]
        sd_of_group = codes(design.cells, [] if self.settings.group_sd is False else split)
        if self.settings.group_sd is None:
            self.settings = replace(self.settings, group_sd=self.pooled and bool(sd_of_group.any()))
        between, inside = [], []
        for name, parameter in self.learner.parameters.items() if self.pooled else ():
            labels = [f"{name}_sd[{k}]" for k in range(sd_of_group.max() + 1)]
            between.append(self.scales.add([parameter.prior("sd")] * len(labels), labels)[sd_of_group])
            if self.repeated:
                inside.append(self.scales.add([parameter.prior("within_sd")], [f"{name}_within_sd"])[0])
        position = self.scales.position
        self.between = position[np.array(between, dtype=int).T]
        self.inside = position[np.array(inside, dtype=int)]


def _check(learner: Learner, settings: Settings) -> None:
    require_known(settings.pooling, ["partial", "none", "complete"], "pooling")
    if learner.fixed.get("temperature") == 0:
        raise InputError(
            "A temperature of 0 has no gradient to sample along. Fix it above 0, or use fit_grid."
        )
    if settings.pooling != "partial" and (settings.correlated or settings.group_sd):
        raise InputError(
            "correlated and group_sd describe how subjects vary, so they need pooling='partial'."
        )
    if settings.pooling == "none" and settings.formula:
        raise InputError(
            "A formula describes group-level means, and pooling='none' has none. Drop one of them."
        )
    if settings.correlated and (len(learner.parameters) < 2 or not settings.correlated > 0):
        raise InputError("correlated needs at least two free parameters, and True or a positive LKJ eta.")
