"""Run a learner through its lanes for many draws at once, and record what happens on each trial.

Each element of a vector in this kernel is a draw.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from hierq.learners import Learner
from hierq.learners.program import Node, inputs_of, pick, substitute, switch, symbol
from hierq.likelihood.compile.printer import DOUBLE, INTEGER, REGISTER, Printer, aligned, kernel
from hierq.likelihood.lanes import Lanes
from hierq.likelihood.unrolled import as_inputs, unroll

# How many numbers one array of trial-wise values may hold; callers work through draws in chunks this big.
CHUNK_CELLS = 4_000_000


def chunks(n_draws: int, n_trials: int) -> Iterator[slice]:
    """Split draws so that each part's trial-wise arrays stay small."""
    size = max(1, CHUNK_CELLS // n_trials)
    return (slice(start, start + size) for start in range(0, n_draws, size))


def lane_batches(n_draws: int, lanes: Lanes) -> Iterator[np.ndarray]:
    """Split trials, by whole lanes, so that each part's arrays of all draws stay small."""
    batch = np.searchsorted(lanes.lane, lanes.lane) // max(1, CHUNK_CELLS // n_draws)
    return (batch == number for number in np.unique(batch))


def run(
    learner: Learner,
    lanes: Lanes,
    values: np.ndarray,
    record: Sequence[str],
    payoffs: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
    keep: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Step through every lane with natural-scale `values` (draw, unit, parameter).

    Returns a (draw, trial) array for each name in `record`: one of the graph's `reported`, ``log_probability``,
    or a field. `keep` picks whole lanes, and the trials returned. With `rng` the learner draws its own response
    to each scored trial, and all of the response's fields are returned too. It learns from the recorded
    responses or, given scaled `payoffs` (draw, trial, option), from its own.
    """
    step, graph = unroll(learner, lanes, slice(None)), learner.graph(lanes.n_options)
    kept, first, length = lanes.longest_first(np.ones(len(lanes.rows), bool) if keep is None else keep)
    wanted = {name: step.nodes.get(("reported", name), symbol(name)) for name in record if name != "rt"}
    wanted |= {name: step.log_probability for name in record if name == "log_probability"}
    after, by_draw = step.after, {}
    own: dict[Node, Node] = {}
    if rng is not None:
        playing = symbol("scored")
        for name in graph.group("draw"):
            drawn = substitute({name: step.nodes["draw", name]}, own)[name]
            own[symbol(name)] = wanted[name] = (
                switch(playing, drawn, symbol(name)) if name in lanes.fields else drawn
            )
        # Dealt in time order, so that a seed gives each trial the same luck however the lanes are stored.
        time = np.arange(len(kept)) - np.searchsorted(lanes.lane[kept], lanes.lane[kept])
        dealt = np.argsort(np.lexsort((-np.bincount(lanes.lane[kept])[lanes.lane[kept]], time)))
        for name in sorted(name for name in inputs_of(own.values()) if name.startswith("noise")):
            by_draw[name] = rng.random((len(kept), len(values)))[dealt]
    if payoffs is not None:
        by_draw |= {f"@payoff{k}": payoffs[:, kept, k].T for k in range(payoffs.shape[2])}
        paid, place = (
            [symbol(f"@payoff{k}") for k in range(payoffs.shape[2])],
            wanted.get("paid", wanted["choice"]),
        )
        for name, among in (("outcome", paid), ("forgone", paid[1::-1])):
            own[symbol(name)] = switch(playing, pick(place, among), symbol(name))
        rest = {name: n for name, n in wanted.items() if symbol(name) not in own or n is symbol(name)}
        after, wanted = substitute(after, own), wanted | substitute(rest, own)

    names = [
        name for name in inputs_of([*wanted.values(), *after.values()]) if not name.startswith(("@", "noise"))
    ]
    n, width = len(learner.parameters), REGISTER if len(values) > 2 else 1
    points = aligned(
        as_inputs(learner, list(learner.parameters), np.reshape(values, (len(values), -1)).T), width
    )
    drawn_inputs = aligned(np.stack(list(by_draw.values()), axis=1), width) if by_draw else points
    units = lanes.slots[lanes.owner[kept[first]]]
    layout = np.append([len(first), points.shape[1] // width], np.column_stack([first, length, units * n]))
    out = np.empty((len(wanted), len(kept), points.shape[1]))
    lists = (
        step.parameters,
        [symbol(name) for name in names],
        [symbol(name) for name in by_draw],
        [*wanted.values()],
    )
    function = kernel(
        lambda: _write(after, *lists, n, width),
        [*after, *after.values(), *chain(*lists)],
        *map(len, lists),
        n,
        width,
    )
    function(
        np.append(len(kept), layout).astype(np.int64), lanes.matrix(names, kept), points, drawn_inputs, out
    )
    found = {name: array[:, : len(values)].T for name, array in zip(wanted, out, strict=True)}
    return found if rng is None else graph.trace.response.finish(found, rng)


def _write(
    after: Mapping[Node, Node],
    parameters: list[Node],
    fields: list[Node],
    by_draw: list[Node],
    wanted: list[Node],
    n: int,
    width: int,
) -> Printer:
    f = Printer([INTEGER, *[DOUBLE] * 4], width)
    layout, trials, points, drawn, out = f.arguments
    with f.loop(layout[1]) as number, f.loop(layout[2]) as block:
        lane = layout + 3 + number * (2 + len(parameters) // n)
        known = {
            p: f.load(points + ((lane[2 + i // n] + i % n) * layout[2] + block) * width)
            for i, p in enumerate(parameters)
        }
        state = f.variables(dict.fromkeys(after, 0.0))
        with f.loop(lane[1]) as time:
            t = lane[0] + time
            now = known | f.spread_row(trials, t, fields) | f.read(state)
            now |= {
                v: f.load(drawn + ((t * len(by_draw) + i) * layout[2] + block) * width)
                for i, v in enumerate(by_draw)
            }
            for i, value in enumerate(f.evaluate(wanted, now)):
                f.store(out + ((layout[0] * i + t) * layout[2] + block) * width, value)
            f.assign(state, dict(after), now)
    f.builder.ret(DOUBLE(0))
    return f


def one_step(
    learner: Learner, lanes: Lanes, values: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A response to each trial after the recorded history: ``choice`` is (draw, trial) places in `lanes.options`."""
    return run(learner, lanes, values, [], rng=rng)


def pointwise(
    learner: Learner, lanes: Lanes, values: np.ndarray, keep: np.ndarray | None = None
) -> np.ndarray:
    """The log probability of each response (draw, trial); 0 for trials outside the likelihood."""
    return run(learner, lanes, values, ["log_probability"], keep=keep)["log_probability"]
