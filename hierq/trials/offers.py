"""Tasks that say what was on offer: `offered`, `keys` and `options`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.declared import FORCED, is_forced, is_test
from hierq.trials.labels import cell_text, fold, is_text, natural_key, spread
from hierq.trials.rows import Rows


def check_offered(rows: Rows, offered: Sequence[str], keys: Mapping[Any, str] | None) -> None:
    """Make `choice` a label on offer, spelled as it is there, and fill in `side` and `stimulus`."""
    _spell_alike(rows, [*offered] if keys else [*offered, "choice"])
    codes, labels = pd.factorize(pd.concat([rows.table[name].astype(object) for name in offered]))
    shown = codes.reshape(len(offered), -1).T
    sets = np.sort(shown, axis=1)
    for bad, fault in [
        ((shown < 0).all(axis=1), "are all empty"),
        (((np.diff(sets) == 0) & (sets[:, 1:] >= 0)).any(axis=1), "name one option twice"),
    ]:
        if bad.any():
            raise InputError(
                f"The offered= columns {listing(offered)} {fault} in {rows.describe(bad)}. Give each option on "
                "offer its own label or, if these rows are not trials, leave them out with exclude= (--exclude)."
            )
    answered = rows.codes("choice") >= 0
    if keys:
        place = _pressed(rows, offered, keys)
        chosen = np.where(answered, shown[np.arange(len(rows)), place], -1)
    else:
        chosen = labels.get_indexer(rows.table["choice"].astype(object))
        place = (shown == chosen[:, None]).argmax(axis=1)
    if (absent := answered & ((chosen < 0) | (shown[np.arange(len(rows)), place] != chosen))).any():
        _refuse_absent(rows, offered, absent, absent & (chosen < 0) & (not keys))
    choice = rows.table["choice"]
    if keys:
        rows.put("choice_original" if "side" in rows else "side", choice)
        rows.put("choice", spread(labels.tolist(), chosen, choice, object).infer_objects())
    elif "side" not in rows:
        rows.put("side", spread(list(offered), np.where(answered, place, -1), choice, "str"))
    if "stimulus" not in rows:
        distinct, which = np.unique(sets, axis=0, return_inverse=True)
        names = [sorted((cell_text(labels[i]) for i in each if i >= 0), key=natural_key) for each in distinct]
        rows.put("stimulus", spread([" vs ".join(each) for each in names], which, choice, "str"))
    if (alone := ((shown >= 0).sum(axis=1) == 1) & ~is_test(rows.table)).any():
        rows.put(FORCED, is_forced(rows.table) | alone)


def check_options(rows: Rows, options: Sequence[Any], offered: Sequence[str]) -> tuple[Any, ...]:
    """Refuse a label that is not among the options; give the options as the table spells them."""
    wanted = {fold(option): option for option in options}
    if len(wanted) < 2 or "" in wanted or any(pd.isna(option) is not False for option in options):
        raise InputError(f"options= lists two or more labels, such as [1, 2, 3], not {list(options)!r}.")
    spelled: dict[str, Any] = {}
    for name in [*offered, "choice"]:
        codes, labels = rows.coded(name)
        if strays := [code for code, label in enumerate(labels) if fold(label) not in wanted]:
            stray = labels[strays[0]]
            raise InputError(
                f"The options are {listing(wanted.values())}, but {name!r} is "
                f"{rows.describe(np.isin(codes, strays), name)}. If that marks a missed trial, declare it: "
                f"misses=[{str(stray)!r}] (--miss={stray}). If it is an option, add it to options= (--option)."
            )
        spelled |= {fold(label): label for label in labels}
    as_text = any(isinstance(label, str) for label in spelled.values())
    unseen = cell_text if as_text else lambda option: pd.to_numeric(pd.Series([option]), "coerce").item()
    found = [spelled[key] if key in spelled else unseen(option) for key, option in wanted.items()]
    if any(pd.isna(option) for option in found):
        raise InputError(f"The choices are numbers, and options= has words: {listing(options)}. Correct it.")
    return tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in found)


def _spell_alike(rows: Rows, names: Sequence[str]) -> None:
    """Give an option one spelling and one type in all these columns."""
    if not any(is_text(rows.table[name]) and rows.coded(name)[1] for name in names):
        return
    seen = Counter(label for name in names for label in rows.coded(name)[1])
    if len({fold(label) for label in seen}) == len(seen):
        kinds = {isinstance(label, str) for label in seen}
        if len(kinds) == 1:
            return
    spelling = {fold(label): cell_text(label) for label, _ in reversed(seen.most_common())}
    for name in names:
        codes, labels = rows.coded(name)
        rows.put(name, spread([spelling[fold(label)] for label in labels], codes, rows.table[name], "str"))


def _pressed(rows: Rows, offered: Sequence[str], keys: Mapping[Any, str]) -> np.ndarray:
    """The place in `offered` that each row's key picks."""
    places = {fold(key): offered.index(name) for key, name in keys.items()}
    codes, labels = rows.coded("choice")
    place = np.array([places.get(fold(label), -1) for label in labels] + [0])[codes]
    if (unknown := place < 0).any():
        stray = labels[codes[unknown.argmax()]]
        raise InputError(
            f"The keys are {listing(keys)}, but 'choice' is {rows.describe(unknown, 'choice')}. If that marks a "
            f"missed trial, declare it: misses=[{str(stray)!r}] (--miss={stray}). If it is a key, add it to "
            "keys= (--key)."
        )
    return place


def _refuse_absent(rows: Rows, offered: Sequence[str], absent: np.ndarray, never: np.ndarray) -> None:
    """`never` marks the choices that are on offer in no row at all."""
    codes, labels = rows.coded("choice")
    strays = [labels[code] for code in np.unique(codes[never])]
    remedy = "Correct those rows, or check that offered= (--offered) names the right columns."
    if len(strays) >= len(offered) or absent.sum() > np.sum(codes >= 0) / 4:
        named = {fold(label): label for label in labels}
        keys = {named.get(fold(name), f"KEY{i + 1}"): name for i, name in enumerate(offered)}
        flags = " ".join(f"--key {key}={name}" for key, name in keys.items())
        remedy = f"If 'choice' is the key or side pressed, say what each picks: keys={keys} ({flags})."
    elif strays:
        remedy = (
            f"If that marks a missed trial, declare it: misses=[{str(strays[0])!r}] (--miss={strays[0]}). "
            "Otherwise correct those rows."
        )
    raise InputError(
        f"A choice was not on offer in {listing(offered)}: {rows.describe(absent, 'choice')}. {remedy}"
    )
