"""The errors and warnings that hierq raises."""

from collections.abc import Iterable


class InputError(ValueError):
    """Data or settings that hierq cannot use. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """A fit whose draws should not be trusted yet."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join the first few items for a message, and count the rest."""
    shown = [repr(str(item)) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def require_known(value: object, known: Iterable[object], what: str) -> None:
    """Raise an `InputError` that lists the known values, unless `value` is one of them."""
    known = list(known)
    if value not in known:
        raise InputError(f"Unknown {what} {value!r}. Use one of: {listing(known, 30)}.")
