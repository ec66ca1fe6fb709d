"""Checks that each stimulus offers two options of its own."""

from collections import Counter, defaultdict
from itertools import combinations
from typing import NoReturn

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.labels import fold
from hierq.trials.rows import Rows

# For each (visit, stimulus), a row in which it was shown and the codes of the options chosen.
type _Lanes = dict[tuple[int, int], tuple[int, set[int]]]

_MOST_MISSES_OF_ONE_KEY = 0.1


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
        if missed and not one_key_subject and not attrs.get("misses_checked"):
            raise InputError(
                f"The only choice is {str(labels[0])!r}, and the other {np.sum(codes < 0)} trials are "
                "misses. If no response is a choice, as in a go/no-go task, declare it: "
                "values={'choice': {'': 'nogo'}} (--value choice:=nogo)."
            )
        return
    # Lets a one-key subject, taken out of this table, keep their misses.
    attrs["misses_checked"] = True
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
    shown = rows.codes("stimulus") == stimulus
    counts = np.bincount(codes[shown] + 1)[1:]
    ranked = [code for code in np.argsort(-counts, kind="stable") if counts[code]]
    # A miss code can be commoner than the worse option.
    ranked.sort(key=lambda code: fold(labels[code]).startswith("-") or "." in fold(labels[code])[-2:])
    raise InputError(
        f"Stimulus {str(rows.coded('stimulus')[1][stimulus])!r} has more than two choice labels: besides "
        f"{listing(labels[code] for code in ranked[:2])} there is "
        f"{rows.describe(shown & np.isin(codes, ranked[2:]), 'choice')}. If that marks a missed trial, "
        f"declare it: misses=[{str(labels[ranked[2]])!r}] (--miss={labels[ranked[2]]}). If it is another "
        "spelling, map it with values= (--value). If it is a real option, list them all in options= (--option)."
    )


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
                    "If options recur across pairs, name the columns that show them with offered= (--offered). "
                    "Declare a code for missed trials with misses= (--miss)."
                )


def _refuse_reversed_names(rows: Rows) -> None:
    """AB and BA, with choices A and B, are one pair on two sides of the screen."""
    stimuli, names = rows.coded("stimulus")
    choices, labels = rows.coded("choice")
    anagrams = defaultdict(list)
    for code, name in enumerate(names):
        if isinstance(name, str) and not name.isdigit():
            anagrams["".join(sorted(fold(name)))].append(code)
    known = {fold(label) for label in labels}
    for group in anagrams.values():
        for a, b in combinations(group[:24], 2):
            one, other = fold(names[a]), fold(names[b])
            if not any(one.startswith(label) and other.endswith(label) for label in known):
                continue
            chosen = {fold(labels[code]) for code in np.unique(choices[stimuli == a]) if code >= 0}
            subjects = rows.codes("subject")
            together = np.isin(subjects[stimuli == a], subjects[stimuli == b]).any()
            if together and len(chosen) == 2 and all(label in one for label in chosen):
                raise InputError(
                    f"Stimuli {names[a]!r} and {names[b]!r} offer the same two options. Make them one: "
                    f"values={{'stimulus': {{{names[b]!r}: {names[a]!r}}}}} (--value stimulus:OLD=NEW)."
                )
