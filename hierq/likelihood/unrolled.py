"""One trial of a lane as scalar arithmetic on all of the lane's state. The scan and every kernel run this."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hierq.errors import InputError
from hierq.learners import Learner
from hierq.learners.graph import StepGraph, elements
from hierq.learners.program import (
    FUNCTIONS,
    Node,
    apply,
    as_node,
    inputs_of,
    pick,
    substitute,
    switch,
    symbol,
)
from hierq.likelihood.lanes import Lanes
from hierq.likelihood.sharing import scope

MAX_STATE = 1000
# Fields that often hold one value, or repeat another, and then cost nothing.
_FLAGS = ("scored", "answered", "learns", "offered", "toward", "timed", "slot:", "fresh:")


@dataclass(frozen=True, eq=False)
class Unrolled:
    """Nodes of one trial. The state may start with any finite values: a fresh slot is never read.

    `parameters` are inputs, by (level, parameter). `after` maps each input of the state to its next value.
    `read` is the part of the state that this trial sees. `nodes` are the graph's, in these terms.
    """

    parameters: list[Node]
    after: dict[Node, Node]
    read: list[Node]
    nodes: dict[tuple[str, str], Node]

    @property
    def score(self) -> tuple[Node, Node]:
        """The log probability as ``term - log(divisor)``; 0 on trials that are not scored."""
        return self.nodes["score", "term"], self.nodes["score", "divisor"]

    @property
    def log_probability(self) -> Node:
        """The same as one node."""
        return self.score[0] - apply("log", self.score[1])

    def fields(self, *roots: Node) -> list[str]:
        """The fields that the state and `roots` depend on."""
        return [
            name for name in inputs_of([*roots, *self.after.values()]) if not name.startswith(("@", "noise"))
        ]


def unroll(
    learner: Learner, lanes: Lanes, at: np.ndarray | slice, *, linked: bool = False, padded: bool = False
) -> Unrolled:
    """The step for trials `at`, and for unscored copies of them if `padded`.

    Parameters are natural, except those that vary by trial, unless all are `linked`.
    """
    flags = {name: lanes.field(name)[at] for name in (*lanes.fields, "scored") if name.startswith(_FLAGS)}
    known: dict[str, str | float] = {}
    for name, values in flags.items():
        same = (other for other in flags if other == name or np.array_equal(flags[other], values))
        known[name] = float(values[0]) if values.min() == values.max() else next(same)
    known["scored"] = "scored" if padded else known["scored"]
    sizes = {name[5:].partition("[")[0]: 1 for name in flags if name.startswith("slot:")}
    for name in sizes:
        sizes[name] = int(max(flags[other].max() for other in flags if other.startswith(f"slot:{name}["))) + 1
    layout = lanes.slots.shape[1], lanes.by_option, tuple(sizes.items()), tuple(known.items())
    return _unroll(learner.graph(lanes.n_options), linked, *layout)


@lru_cache(maxsize=64)
def _unroll(
    graph: StepGraph,
    linked: bool,
    n_levels: int,
    by_option: bool,
    sizes: tuple[tuple[str, int], ...],
    known: tuple[tuple[str, str | float], ...],
) -> Unrolled:
    bound = {symbol(name): symbol(to) if isinstance(to, str) else as_node(to) for name, to in known}
    parameters = [
        [symbol(f"@x{level}:{j}") for j in range(len(graph.parameters))] for level in range(n_levels)
    ]
    for (name, parameter), xs in zip(graph.parameters.items(), zip(*parameters, strict=True), strict=True):
        as_given = not linked or name in graph.on_link
        bound[symbol(f"p:{name}")] = pick(
            symbol("level"), xs if as_given else [parameter.natural(x, FUNCTIONS) for x in xs]
        )

    after: dict[Node, Node] = {}
    cells, start = [], substitute(graph.group("start"), bound)
    for i, (name, state) in enumerate(graph.trace.states.items()):
        kind = scope(state, by_option)
        for k, element in enumerate(elements(name, graph.trace.arrays["start", name].shape)):
            # The options share one set of slots, since any of them can come in any place.
            place, own = (k, 0) if kind == "label" else (0, k)
            bank = [symbol(f"@s{i}:{own}:{slot}") for slot in range(dict(sizes)[kind])]
            slot, fresh = (bound[symbol(f"{field}:{kind}[{place}]")] for field in ("slot", "fresh"))
            bound[symbol(f"state:{element}")] = read = switch(fresh, start[element], pick(slot, bank))
            cells.append(
                (element, read, bank, slot, bound[symbol("answered" if state.in_test else "learns")])
            )
            after |= {cell: cell for cell in bank}
            if (size := len(after) + n_levels * len(graph.parameters)) > MAX_STATE:
                raise InputError(
                    f"The learner's state is too large to unroll: {size:,} or more values at once, with "
                    f"{dict(sizes)[kind]:,} of {name!r} and {n_levels:,} of each parameter. The limit is "
                    f"{MAX_STATE:,}. Say where values start afresh (restart=, carry_over=False), or share less."
                )

    reported = {("reported", name): n for name, n in graph.reported.items()}
    nodes = substitute(graph.nodes | reported, bound)
    for element, read, bank, slot, learns in cells:
        new = switch(learns, nodes["after", element], read)
        after |= {cell: switch(apply("eq", slot, j), new, after[cell]) for j, cell in enumerate(bank)}
    for name, nothing in (("term", 0), ("divisor", 1)):
        nodes["score", name] = switch(bound[symbol("scored")], nodes["score", name], nothing)
    return Unrolled([x for level in parameters for x in level], after, [cell[1] for cell in cells], nodes)


def as_inputs(learner: Learner, names: list[str], natural: np.ndarray) -> np.ndarray:
    """Natural values as `unroll` takes them. The rows of `natural` run over `names`, again and again."""
    varying = {name for name, _ in learner.slopes.values()}.intersection(names)
    values = natural.astype(float) if varying else natural
    for name in varying:
        rows = slice(names.index(name), None, len(names))
        with np.errstate(divide="ignore"):
            values[rows] = learner.parameters[name].linked(natural[rows])
    return values
