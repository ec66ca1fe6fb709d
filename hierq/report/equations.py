"""A learner's traced step, written out as equations."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hierq.learners import Learner
from hierq.learners.graph import Trace, elements
from hierq.learners.program import Node, inputs_of, ordered, substitute, symbol

# How tightly each form binds, loosest first.
_CASES, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(6)
_INFIX = {"add": "+", "sub": "−", "mul": "×", "true_div": "/"}
_COMPARISONS = {"gt": ">", "ge": "≥", "eq": "=", "neq": "≠"}
_FUNCTIONS = {"sigmoid": "logistic({})", "expm1": "(exp({}) − 1)", "log1p": "log(1 + ({}))", "abs": "|{}|"}
# A part that recurs gets a name of its own from this length on, which keeps the text linear in the step's size.
_LONGEST_REPEAT = 30
_WRAPPERS = ("Cast", "Subtensor")
_FIELDS = {
    "choice": "choice is 0 for the first option, 1 for the second, and so on",
    "outcome": "outcome is the chosen option's",
    "forgone": "forgone is the unchosen option's outcome",
    "forgone_shown": "forgone_shown is 1 where that was shown",
    "valence": "valence is 1 on reward trials and −1 on punishment trials",
    "offered": "offered is 1 for an option on offer",
    "toward": "toward is 1 for the favoured option",
    "sides": "sides numbers each option's side or key",
    "second_state": "second_state is 0 or 1",
    "second_choice": "second_choice is 0 or 1",
}
_ARGUMENTS = {
    "lapse": "share of random responses",
    "second_logit": "second-stage logit",
    "boundary": "boundary separation",
    "non_decision": "non-decision time",
    "start": "starting point",
}

type Written = tuple[str, int]


def _within(part: Written, binding: int) -> str:
    """The text of an operand, bracketed if it binds less tightly than its place needs."""
    text, own = part
    return f"[{text}]" if own == _COMPARISON else text if own >= binding else f"({text})"


def _function(output: Any) -> str:
    """The name of a PyTensor function that is no plain arithmetic, from one element of its result."""
    while (name := type(getattr(output.owner.op, "scalar_op", output.owner.op)).__name__) in _WRAPPERS:
        output = output.owner.inputs[0]
    return name.lower()


def _write(n: Node, parts: list[Written]) -> Written:
    """One operation, given its written arguments."""
    operation, values = n.operation, [_within(part, _SUM) for part in parts]
    if operation == "constant":
        return f"{n.value:g}".replace("-", "−").replace("inf", "∞"), _SUM if n.value < 0 else _ATOM
    if operation in _INFIX:
        binding = _SUM if operation in ("add", "sub") else _PRODUCT
        right = binding + (operation in ("sub", "true_div") or parts[1][0].startswith("−"))
        return f"{_within(parts[0], binding)} {_INFIX[operation]} {_within(parts[1], right)}", binding
    if operation in _COMPARISONS:
        if operation in ("gt", "ge") and n.arguments[0].operation == "constant":
            return f"{values[1]} {'<' if operation == 'gt' else '≤'} {values[0]}", _COMPARISON
        return f"{values[0]} {_COMPARISONS[operation]} {values[1]}", _COMPARISON
    if operation == "switch":
        test, *branches = n.arguments
        if test.operation == "gt" and set(branches) == set(test.arguments):
            return f"{'max' if branches[0] is test.arguments[0] else 'min'}({values[1]}, {values[2]})", _ATOM
        condition = parts[0][0] if parts[0][1] == _COMPARISON else f"{values[0]} ≠ 0"
        return f"{values[1]} if {condition}, else {values[2]}", _CASES
    if operation == "pow":
        return "^".join(_within(part, _ATOM) for part in parts), _POWER
    if operation == "neg":
        return f"−{_within(parts[0], _PRODUCT)}", _SUM
    if operation == "stop":
        return parts[0]
    if operation == "call":
        operation = _function(n.value.output)
    return _FUNCTIONS.get(operation, operation + "({})").format(", ".join(values)), _ATOM


def expression(root: Node, names: Mapping[Node, str]) -> str:
    """`root` in ordinary notation. `names` covers its inputs, and any other node that has a name."""
    nodes = ordered([root], names)
    uses = Counter(a for n in nodes if n not in names for a in n.arguments)
    written: dict[Node, Written] = {}
    shared: list[str] = []
    for n in nodes:
        written[n] = (names[n], _ATOM) if n in names else _write(n, [written[a] for a in n.arguments])
        if uses[n] > 1 and n not in names and len(written[n][0]) > _LONGEST_REPEAT:
            name = f"#{len(shared) + 1}"
            shared.append(f"\n    where {name} = {_within(written[n], _CASES)}")
            written[n] = name, _ATOM
    return _within(written[root], _CASES) + "".join(shared)


class _Writer:
    """Writes a trace's arrays. A rule that is the same for every option, or every choice, is written once."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.options = trace, range(trace.n_options)
        self.letters = [name[1:].upper() for name in elements("", (trace.n_options,))]
        self.inputs = inputs_of(
            n for (group, _), a in trace.arrays.items() if group not in ("score", "draw") for n in a.flat
        )
        self.outputs = [
            name for group, name in trace.arrays if group == "after" and name not in (*trace.states, "logit")
        ]

    def by_option(self, group: str, name: str) -> bool:
        if group != "argument" and name in self.trace.states:
            return self.trace.states[name].per_option
        return self.trace.arrays[group, name].shape == (self.trace.n_options,)

    def labels(self, group: str, name: str, roles: Mapping[int, str]) -> list[str]:
        """What each element of an array is called, with some options called by their roles."""
        shape = self.trace.arrays[group, name].shape
        shown = _ARGUMENTS.get(name, name) if group == "argument" else name
        if self.by_option(group, name):
            return [f"{shown}({roles.get(k, self.letters[k])})" for k in self.options]
        return [f"{shown}({', '.join(map(str, at))})" if at else shown for at in np.ndindex(shape)]

    def names(self, roles: Mapping[int, str]) -> dict[Node, str]:
        found = {}
        for field in self.inputs:
            kind, _, name = field.partition(":")
            stem, _, place = field.removesuffix("]").partition("[")
            if kind == "p":
                found[field] = f"parameter {name}" if name in (*self.trace.states, *self.outputs) else name
            elif kind == "column":
                found[field] = f"{name}(t)"
            else:
                found[field] = (
                    f"{stem}({roles.get(int(place), self.letters[int(place)])})" if place.isdigit() else field
                )
        for name in self.trace.states:
            own = elements(f"state:{name}", self.trace.arrays["start", name].shape)
            found |= dict(zip(own, self.labels("start", name, roles), strict=True))
        return {symbol(field): name for field, name in found.items()}

    def line(self, group: str, name: str, at: int, roles: Mapping[int, str], choice: int | None) -> str:
        arrays, names = self.trace.arrays, self.names(roles)
        # Outputs such as a prediction error are written first, and later lines use their names.
        earlier = self.outputs[: self.outputs.index(name)] if name in self.outputs else self.outputs
        roots = {o: arrays["after", o].item() for o in earlier if not arrays["after", o].shape}
        roots[""] = arrays[group, name].flat[at]
        roots = roots if choice is None else substitute(roots, {symbol("choice"): choice})
        is_update = group == "after" and name in self.trace.states
        if is_update or name in self.outputs:
            names |= {n: o for o, n in roots.items() if o and n.arguments}
        label, text = self.labels(group, name, roles)[at], expression(roots[""], names)
        if is_update and text == label:
            return f"{label} stays as it is"
        return f"{label} {'←' if is_update else '='} {text}"

    def lines(self, group: str, name: str) -> Iterator[str]:
        array, two = self.trace.arrays[group, name], self.trace.n_options == 2
        chooses = "choice" in inputs_of(array.flat)

        def roles(k: int, called: str) -> dict[int, str]:
            return {k: called} | ({1 - k: "other"} if two else {})

        # Each rule is a list of cases, as (element, roles, choice), that should read the same.
        rules: list[list[tuple[int, dict[int, str], int | None]]]
        if not self.by_option(group, name):
            places = range(array.size) if chooses else ()
            rules = [[(at, roles(k, "chosen"), k) for k in self.options] for at in places]
        elif chooses:
            pairs = [(j, k) for k in self.options for j in self.options if j != k]
            rules = [
                [(k, roles(k, "chosen"), k) for k in self.options],
                [(j, {k: "chosen", j: "other"}, k) for j, k in pairs],
            ]
        else:
            rules = [[(k, roles(k, "option"), None) for k in self.options]]
        firsts = [self.line(group, name, *cases[0]) for cases in rules]
        alike = (self.line(group, name, *c) == line for line, r in zip(firsts, rules, strict=True) for c in r)
        if rules and all(alike):
            yield from firsts
        else:
            yield from (self.line(group, name, at, {}, None) for at in range(array.size))


def equations(learner: Learner, n_options: int) -> tuple[dict[str, list[str]], str]:
    """The lines of the learner's equations under their headings, and a key to their notation."""
    trace = learner.graph(n_options).trace
    writer = _Writer(trace)
    arguments = [key for key in trace.arrays if key[0] == "argument"]
    stages = {
        "At the start": [("start", name) for name in trace.states],
        "Before each choice": [("after", "logit"), *arguments],
        "After each outcome": [("after", name) for name in (*writer.outputs, *trace.states)],
    }
    found = {title: [line for key in keys for line in writer.lines(*key)] for title, keys in stages.items()}
    text = "\n".join(line for lines in found.values() for line in lines)
    key = [
        "The difference between the two logits is the drift of a Wiener process, which gives the choice and its time"
        if "rt" in trace.response.observed
        else "Each option is chosen with a probability proportional to exp(logit)"
    ]
    if "←" in text:
        key.append("Right-hand sides use the values from before the trial")
    used = {field.partition("[")[0] for field in writer.inputs}
    notation = [words for field, words in _FIELDS.items() if field in used and field in text]
    notation += ["(A), (B) and so on are the options, in the order of their labels"] * ("(A)" in text)
    notation += ["(t) marks a column's value on this trial"] * ("(t)" in text)
    notation += ["[…] is 1 if true and 0 if not"] * ("[" in text)
    key += [f"Here {'; '.join(notation)}"] if notation else []
    for words, flag in (
        ("Shared between stimuli", "across_stimuli"),
        ("Updated on test trials too", "in_test"),
    ):
        if states := [name for name, state in trace.states.items() if getattr(state, flag)]:
            key.append(f"{words}: {', '.join(states)}")
    return {title: lines for title, lines in found.items() if lines}, ". ".join(key) + "."
