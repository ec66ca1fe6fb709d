"""One progress bar for the stages of a long call."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(show: bool) -> Iterator[Callable[[str, int, int], None]]:
    """Yield ``update(stage, done, total)``. The bar appears in terminals and notebooks, not in logs."""
    if not show or not ("ipykernel" in sys.modules or sys.stderr.isatty()):
        yield lambda stage, done, total: None
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1, desc="Preparing", bar_format=layout, leave=False) as bar:

        def update(stage: str, done: int, total: int) -> None:
            changed = stage != bar.desc or 100 * done // total != 100 * bar.n // bar.total
            bar.desc, bar.n, bar.total = stage, done, total
            if changed:
                bar.refresh()

        yield update
