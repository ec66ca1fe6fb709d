"""The errors and warnings that hierq raises."""

from collections.abc import Iterable
from numbers import Integral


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


def whole_number(value: object, name: str, least: int) -> int:
    """`value` as an int, or a clear refusal."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_result(value: object, *kinds: type) -> None:
    """Raise an `InputError` unless `value` is one of these kinds of result."""
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"This takes one {wanted}, not a {type(value).__name__}. Pass the result of a fit.")
