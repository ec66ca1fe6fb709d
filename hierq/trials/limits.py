"""The largest input that hierq reads."""

from hierq.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_FILES = 50_000
MAX_BYTES = 2_000_000_000
# These formats become one Python object per cell, which takes many times their size in memory.
MAX_DOCUMENT_BYTES = 500_000_000


def require_at_most(count: int, limit: int, what: str, where: object) -> None:
    """Refuse input that is past a limit."""
    if count > limit:
        raise InputError(
            f"Too many {what} in {where}: {count:,}, and the limit is {limit:,}. "
            "Split the study, or export only the rows and columns that you need."
        )
