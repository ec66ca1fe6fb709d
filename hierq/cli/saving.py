"""How commands write their results. They replace nothing but hierq's own files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click


def reserve(folder: Path, files: Iterable[str]) -> None:
    """Refuse, before any work, to write these files over the user's own, or over what the command reads."""
    from hierq.output import require_replaceable

    given = click.get_current_context().params
    inputs = {Path(file).resolve() for file in (*given.get("files", ()), given.get("participants")) if file}
    for path in (folder / name for name in files):
        if path.resolve() in inputs:
            raise click.UsageError(
                f"The results would replace your file {str(path)!r}. Choose another --out."
            )
        require_replaceable(path)


def write_tables(folder: Path, tables: Mapping[str, Any]) -> None:
    """Write each table as NAME.csv."""
    from hierq.output import owned, write_csv

    reserve(folder, [f"{name}.csv" for name in tables])
    for name, table in tables.items():
        with owned(folder / f"{name}.csv") as temporary:
            write_csv(table, temporary, index=any(table.index.names))


def remove_stale(folder: Path, files: Iterable[str]) -> None:
    """Remove those of the files that hierq wrote about an earlier fit, since they would mislead."""
    from hierq.output import is_own

    for path in filter(is_own, (folder / name for name in files)):
        path.unlink()
        click.echo(f"Removed {path}, which described the earlier fit.", err=True)
