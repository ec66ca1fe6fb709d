"""The errors and warnings that hierq raises."""

import os
from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """Data or settings that hierq cannot use. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """A fit whose draws should not be trusted yet."""


class DataWarning(UserWarning):
    """Data that were read, but perhaps not as meant: a file left out, or choices that look miscoded."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join the first few items for a message, and count the rest."""
    shown = [repr(str(item)) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def require_known(value: object, known: Iterable[object], what: str) -> None:
    """Raise an `InputError` that lists the known values, unless `value` is one of them."""
    known = list(known)
    if value not in known:
        remedy = f"Use one of: {listing(known, 30)}." if known else "There is none to choose."
        raise InputError(f"Unknown {what} {value!r}. {remedy}")


def whole_number(value: object, name: str, least: int) -> int:
    """`value` as an int, or a clear refusal."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def load_hint(*values: object) -> str:
    """A sentence for a message, if a path stands where a fit should."""
    paths = any(isinstance(value, str | os.PathLike) for value in values)
    return " Open a saved fit with hierq.load first." if paths else ""


def require_result(value: object, *kinds: type) -> None:
    """Raise an `InputError` unless `value` is one of these kinds of result."""
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        remedy = load_hint(value) or " Pass the result of a fit."
        raise InputError(f"This takes one {wanted}, not a {type(value).__name__}.{remedy}")
