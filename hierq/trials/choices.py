"""Checks that each stimulus offers two options of its own."""

import re
from collections import Counter, defaultdict
from itertools import combinations
from typing import NoReturn

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.labels import fold, natural_key
from hierq.trials.rows import Rows

# For each (visit, stimulus), a row in which it was shown and the codes of the options chosen.
type _Lanes = dict[tuple[int, int], tuple[int, set[int]]]

_MOST_MISSES_OF_ONE_KEY = 0.1
_MISS_CODE = re.compile(
    r"-?(99+|888+|777+)|-9|-?\d+\.\d+|miss.*|.*late|.*slow|time.?out|no.?resp.*|nr|[-?.]|\[\]"
)
_RARE, _MOST_LABELS = 0.03, 50


def check_choices(rows: Rows) -> None:
    """Refuse a third option, options shared between pairs, and a no-go response taken for a miss."""
    codes, labels = rows.coded("choice")
    attrs = rows.table.attrs
    if not labels:
        raise InputError(
            "Every trial is a miss: 'choice' is empty in all rows. Check that it is the right column "
            "(columns={'choice': NAME}, --column choice=NAME), and the miss codes."
        )
    if rows.told.offered or rows.told.options:
        return
    if len(labels) == 1:
        missed = np.mean(codes < 0)
        one_key_subject = len(rows.coded("subject")[1]) == 1 and missed <= _MOST_MISSES_OF_ONE_KEY
        if missed and not one_key_subject and not attrs.get("several_choices"):
            raise InputError(
                f"The only choice is {str(labels[0])!r}, and the other {np.sum(codes < 0)} trials are "
                "misses. If no response is a choice, as in a go/no-go task, declare it: "
                "values={'choice': {'': 'nogo'}} (--value choice:=nogo)."
            )
        return
    # Lets a one-key subject, taken out of this table, keep their misses.
    attrs["several_choices"] = True
    _refuse_reversed_names(rows)
    if len(labels) > 2:
        _refuse_third_options(rows, _lanes(rows, ["subject"]))
        _refuse_shared_options(
            rows, _lanes(rows, ["subject", "session", *rows.told.within, *rows.told.restart])
        )


def _lanes(rows: Rows, visit: list[str]) -> _Lanes:
    visits = rows.cells(*visit)
    stimuli, choices = rows.codes("stimulus"), rows.codes("choice")
    new = ~pd.Index(rows.cells(*visit, "stimulus", "choice")).duplicated()
    lanes: _Lanes = {}
    for row in np.flatnonzero(new & (choices >= 0)).tolist():
        lanes.setdefault((int(visits[row]), int(stimuli[row])), (row, set()))[1].add(int(choices[row]))
    return lanes


def _refuse_third_options(rows: Rows, lanes: _Lanes) -> None:
    """Allow each subject their own two labels for a stimulus, unless a label looks like a stray."""
    pairs: dict[int, Counter[frozenset[int]]] = defaultdict(Counter)
    for (_, stimulus), (_, options) in lanes.items():
        if len(options) > 2:
            _third_option(rows, stimulus)
        pairs[stimulus][frozenset(options)] += 1
    for stimulus, counts in pairs.items():
        if len(frozenset().union(*counts)) <= 2:
            continue
        usual = max(counts, key=lambda pair: (len(pair), counts[pair], sorted(pair)))
        others = [pair for pair in counts if not pair <= usual]
        own_labels = frozenset().union(*(pair for pair in others if len(pair) == 2 and not pair & usual))
        is_the_rule = counts[usual] > 1 and sum(counts[pair] for pair in others) < counts[usual]
        if is_the_rule and any(not pair <= own_labels for pair in others):
            _third_option(rows, stimulus)


def _third_option(rows: Rows, stimulus: int) -> NoReturn:
    codes, labels = rows.coded("choice")
    shown = (rows.codes("stimulus") == stimulus) & (codes >= 0)
    counts = pd.Series(codes[shown]).value_counts()
    strays = _strays(rows, counts)
    usual = [str(labels[code]) for code in counts.index if code not in strays]
    every = sorted((str(label) for label in labels), key=natural_key)
    as_options = f"options={every if len(every) <= 12 else 'LABELS'} (--option {','.join(every[:12])})"
    problem = f"Stimulus {str(rows.coded('stimulus')[1][stimulus])!r} has more than two choice labels"
    if not strays:
        firsts = shown & ~pd.Index(np.where(shown, codes, -1)).duplicated()
        raise InputError(
            f"{problem}: {rows.describe(firsts, 'choice')}. If all are options, say so: {as_options}. Declare one "
            "that marks a missed trial with misses= (--miss), and map another spelling with values= (--value)."
        )
    missed = [str(labels[code]) for code in strays]
    raise InputError(
        f"{problem}: besides {listing(usual)} there is {rows.describe(shown & np.isin(codes, strays), 'choice')}. "
        f"If that marks a missed trial, declare it: misses={missed} ({' '.join(f'--miss={x}' for x in missed)}). If "
        f"it is another spelling, map it with values= (--value). If it is an option, say so: {as_options}."
    )


def _strays(rows: Rows, counts: pd.Series) -> list[int]:
    """The labels that behave like codes for a miss, by the first sign that leaves two real options or more."""
    codes, labels = rows.coded("choice")

    def is_constant(name: str, code: int) -> bool:
        return name in rows and rows.table[name][codes == code].astype(str).nunique() <= 1

    signs = [
        lambda code: _MISS_CODE.fullmatch(fold(labels[code])),
        lambda code: is_constant("rt", code),
        lambda code: is_constant("outcome", code),
        lambda code: (
            fold(labels[code]) in ("0", "-1") and "2" in {fold(labels[other]) for other in counts.index}
        ),
        lambda code: counts[code] < _RARE * counts.sum(),
    ]
    found = ([code for code in counts.index[:_MOST_LABELS] if sign(code)] for sign in signs)
    return next((strays for strays in found if 0 < len(strays) <= len(counts) - 2), [])


def _refuse_shared_options(rows: Rows, lanes: _Lanes) -> None:
    offered: dict[tuple[int, int], tuple[int, set[int]]] = {}
    for (visit, _), (row, options) in lanes.items():
        for option in options if len(options) == 2 else ():
            other_row, other_options = offered.setdefault((visit, option), (row, options))
            if other_options != options:
                raise InputError(
                    f"Option {str(rows.coded('choice')[1][option])!r} belongs to two stimuli of subject "
                    f"{rows.label('subject', row)}: {rows.label('stimulus', other_row)} "
                    f"({rows.place(other_row)}) and {rows.label('stimulus', row)} ({rows.place(row)}). "
                    "If options recur across pairs, give each option shown a column, and name those in "
                    "offered= (--offered). Declare a code for missed trials with misses= (--miss)."
                )


def _refuse_reversed_names(rows: Rows) -> None:
    """AB and BA, with choices A and B, are one pair on two sides of the screen."""
    stimuli, names = rows.coded("stimulus")
    choices, labels = rows.coded("choice")
    anagrams = defaultdict(list)
    for code, name in enumerate(names):
        if isinstance(name, str) and not name.isdigit():
            anagrams["".join(sorted(fold(name)))].append(code)
    subjects = rows.codes("subject")
    for group in anagrams.values():
        for a, b in combinations(group[:24], 2):
            chosen = {
                fold(labels[code]) for code in np.unique(choices[np.isin(stimuli, [a, b])]) if code >= 0
            }
            together = np.isin(subjects[stimuli == a], subjects[stimuli == b]).any()
            if together and len(chosen) == 2 and _are_swapped(fold(names[a]), fold(names[b]), *chosen):
                raise InputError(
                    f"Stimuli {names[a]!r} and {names[b]!r} offer the same two options. Make them one: "
                    f"values={{'stimulus': {{{names[b]!r}: {names[a]!r}}}}} (--value stimulus:OLD=NEW)."
                )


def _are_swapped(one: str, other: str, x: str, y: str) -> bool:
    """Whether exchanging the labels `x` and `y` turns one name into the other."""
    either = "|".join(map(re.escape, sorted([x, y], key=len, reverse=True)))
    swapped, count = re.subn(either, lambda match: y if match[0] == x else x, one)
    return count == 2 and swapped == other
