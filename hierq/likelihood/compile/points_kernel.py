"""One subject's log likelihood at very many parameter values, compiled from the step.

LLVM vectorises across points. Parameters that never touch the state, such as the temperature, can be
crossed with those points in an inner loop, so that Q is computed once for all their values. Where one
of those values doubles the logits of the one before, as half the temperature does, a square replaces the exp.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numba
import numpy as np

from hierq.learners import Learner
from hierq.learners.graph import StepGraph
from hierq.likelihood import stepper
from hierq.likelihood.compile.cache import compiled
from hierq.likelihood.compile.codegen import FACTORS_PER_LOG, HEADER, Printer
from hierq.likelihood.compile.vector_math import JIT_OPTIONS
from hierq.likelihood.lanes import Lanes

_WIDTH, _INNER = 64, 21
_MATRIX = numba.float64[:, ::1]

_SOURCE = """{header}
def kernel(trials, outer, inner, out):
    s, odds = scratch({scratch}), scratch({width})
    linear, product, logs = scratch({inner} * {width}), scratch({inner} * {width}), scratch({inner} * {width})
    for first in range(0, outer.shape[1], {width}):
        for w in range({width}):
            m = min(first + w, outer.shape[1] - 1)
            {gather}
        for k0 in range(0, len(inner), {inner}):
            count = min({inner}, len(inner) - k0)
            for j in range(count * {width}):
                linear[j], product[j], logs[j] = 0.0, 1.0, 0.0
            for t in range(len(trials)):
                sign = trials[t, 0]
                {fields}
                if trials[t, 1] != 0:
                    for w in range({width}):
                        {start}
                for w in range({width}):
                    {learn}
                for k in range(count if sign != 0 else 0):
                    if k > 0 and inner[k0 + k, -2] != 0:
                        for w in range({width}):
                            odds[w] *= odds[w]
                            product[k * {width} + w] *= 1.0 + odds[w]
                        continue
                    {pick}
                    for w in range({width}):
                        {choose}
                        y = sign * logit
                        linear[k * {width} + w] += where(y > 0, 0.0, y)
                        odds[w] = -abs(y)
                    for w in range({width}):  # a loop of its own, so that iterations overlap
                        odds[w] = decay(odds[w])
                        product[k * {width} + w] *= 1.0 + odds[w]
                if t % {factors} == {factors} - 1 or t == len(trials) - 1:
                    for j in range(count * {width}):
                        logs[j] += log(product[j])
                        product[j] = 1.0
            for k in range(count):
                if k > 0 and inner[k0 + k, -2] != 0:
                    for w in range({width}):
                        linear[k * {width} + w] = 2.0 * linear[(k - 1) * {width} + w]
                row = int(inner[k0 + k, -1])
                for w in range(min({width}, outer.shape[1] - first)):
                    out[row, first + w] = linear[k * {width} + w] - logs[k * {width} + w]
"""

_kernels: dict[str, Any] = {}


class PointLikelihood:
    """Evaluates sets of whole lanes that share an owner.

    Parameters
    ----------
    inner : sequence of str
        Parameters to cross with the points. They must be among the graph's `choice_parameters`.
    """

    def __init__(self, learner: Learner, lanes: Lanes, inner: Sequence[str] = ()) -> None:
        self.learner, self.lanes, self.inner = learner, lanes, list(inner)
        self.graph = graph = learner.graph.with_slots(lanes.slots.shape[1])
        self.outer = [name for name in graph.parameters if name not in inner]
        self.kernel = None
        if graph.plain is not None:
            source = _source(graph, self.outer, self.inner)
            if source not in _kernels:
                build = numba.njit(numba.void(*[_MATRIX] * 4), cache=True, nogil=True, **JIT_OPTIONS)
                _kernels[source] = compiled(source, lambda module: build(module.kernel))
            self.kernel = _kernels[source]
            self.degree = graph.logit_degree(inner[0]) if len(inner) == 1 else None

    def __call__(self, at: np.ndarray, outer: np.ndarray, inner: np.ndarray | None = None) -> np.ndarray:
        """The log likelihood of trials `at`, as (inner point, outer point).

        `outer` is (parameter, point) and `inner` is (point, parameter), both on the natural scale.
        """
        lanes, inner = self.lanes, np.zeros((1, 0)) if inner is None else inner
        out = np.empty((len(inner), outer.shape[1]))
        if self.kernel is None:
            return self._stepwise(at, outer, inner, out) if len(at) else np.zeros_like(out)
        starts = np.diff(lanes.lane[at], prepend=-1) != 0
        trials = np.column_stack(
            [lanes.sign[at], starts, *(lanes.fields[name][at] for name in self.graph.trial)]
        )
        self.kernel(
            *(np.ascontiguousarray(a, dtype=float) for a in (trials, outer, _in_runs(inner, self.degree))),
            out,
        )
        return out

    def of_subject(self, subject: int, natural: np.ndarray) -> np.ndarray:
        """A subject's log likelihood at each point of `natural`, whose rows run over (unit, parameter)."""
        lanes, n_points = self.lanes, natural.shape[1]
        units = np.flatnonzero(lanes.subject_of_unit == subject)
        by_unit, total = natural.reshape(len(units), -1, n_points), np.zeros(n_points)
        for owner in units if lanes.slots.shape[1] == 1 else [subject]:
            points = by_unit[lanes.slots[owner] - units[0]].reshape(-1, n_points)
            total += self(lanes.answered_by_owner[owner], points)[0]
        return total

    def of_owner(self, owner: int, natural: np.ndarray) -> np.ndarray:
        """The log likelihood of each of an owner's units, as (unit, point), from (unit, parameter, point).

        A unit's term depends only on its own parameters and those of the units whose trials came before.
        """
        lanes, at = self.lanes, self.lanes.answered_by_owner[owner]
        units = np.flatnonzero(lanes.owner_of_unit == owner)
        points = natural[lanes.slots[owner] - units[0]].reshape(-1, natural.shape[2])
        parts = [copy.copy(self) for _ in units]
        for part, unit in zip(parts, units, strict=True):
            part.lanes = (
                replace(lanes, in_window=lanes.in_window & (lanes.unit == unit)) if lanes.carried else lanes
            )
        return np.array([part(at, points)[0] for part in parts])

    def _stepwise(self, at: np.ndarray, outer: np.ndarray, inner: np.ndarray, out: np.ndarray) -> np.ndarray:
        by_slot = replace(self.lanes, unit=self.lanes.fields["slot"].astype(int))
        keep = np.isin(np.arange(len(by_slot.rows)), at)
        order = [[*self.outer, *self.inner].index(name) for name in self.graph.parameters]
        for part in stepper.chunks(out.size, len(at)):
            k, m = np.divmod(np.arange(part.start, min(part.stop, out.size)), out.shape[1])
            values = np.hstack([outer.T[m], inner[k]])[:, order].reshape(
                len(m), -1, len(self.learner.parameters)
            )
            out.flat[part] = stepper.pointwise(self.learner, by_slot, values, keep).sum(axis=1)
        return out


def _in_runs(inner: np.ndarray, degree: int | None) -> np.ndarray:
    """The points in the kernel's order, with two more columns: doubles the logits before it; its own row."""
    if degree is None:
        return np.column_stack([inner, np.zeros(len(inner)), np.arange(len(inner))])
    mantissa, power = np.frexp(inner[:, 0])
    order = np.lexsort((power * degree, mantissa))
    mantissa, power = mantissa[order], power[order]
    # Each square doubles the rounding error, so every eighth power starts afresh.
    doubles = (np.diff(mantissa) == 0) & (np.diff(power) * degree == 1) & (power[1:] % 8 != 1)
    return np.column_stack([inner[order], np.append(False, doubles), order])


def _source(graph: StepGraph, outer: list[str], inner: list[str]) -> str:
    out = Printer(graph.names, _WIDTH)
    crossed = {graph.parameters[name]: f"crossed{i}" for i, name in enumerate(inner)}
    fields = {variable: f"field{i}" for i, variable in enumerate(graph.trial.values())}
    cells = {v: out.cell() for v in (*(graph.parameters[name] for name in outer), *graph.state.values())}
    logit = graph.outputs["logit"]
    kept = out.hoist([logit], crossed)
    learn = {cell: node for node, cell in kept.items()}
    learn |= {cells[variable]: graph.outputs[name] for name, variable in graph.state.items()}

    def lines(texts: list[str], indent: int) -> str:
        return ("\n" + "    " * indent).join(texts or ["pass"])

    return _SOURCE.format(
        header=HEADER, width=_WIDTH, inner=_INNER, factors=FACTORS_PER_LOG, scratch=out.size + 1,
        gather=lines([f"{cells[graph.parameters[name]]} = outer[{i}, m]" for i, name in enumerate(outer)], 3),
        fields=lines([f"{text} = trials[t, {i + 2}]" for i, text in enumerate(fields.values())], 4),
        start=out.block({cells[v]: graph.start[name] for name, v in graph.state.items()}, cells | fields, 6),
        learn=out.block(learn, cells | fields, 5),
        pick=lines([f"{text} = inner[k0 + k, {i}]" for i, text in enumerate(crossed.values())], 5),
        choose=out.block({"logit": logit}, {**kept, **crossed}, 6),
    )  # fmt: skip
