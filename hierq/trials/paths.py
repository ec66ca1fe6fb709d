"""Which files a folder or glob stands for, and what their names say."""

import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from hierq.errors import DataWarning, InputError, listing
from hierq.trials import limits
from hierq.trials.files import SUFFIXES
from hierq.trials.foreign import refuse_by_name
from hierq.trials.headers import own_name
from hierq.trials.labels import natural_key
from hierq.trials.workspaces import WORKSPACES

type PathLike = str | os.PathLike[str]

# Hidden files and Excel's lock files; and what is usually kept beside the data.
_HIDDEN = re.compile(r"\.|~\$")
_BESIDE = re.compile(r"(readme|licen[cs]e)\b|participants\.\w+$", re.IGNORECASE)
_BIDS_EVENTS = re.compile(
    r"sub-(?P<subject>[^_]+)(_ses-(?P<session>[^_]+))?(.*_run-(?P<run>\d+))?_.*events\.tsv"
)


def find_files(sources: Iterable[PathLike], besides: Path | None) -> list[Path]:
    """List the files in some paths, folders and globs, leaving out the participants table `besides`."""
    files = []
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"Cannot read trials from {type(source).__name__}. Give a DataFrame or paths.")
        path = Path(source).expanduser()
        if path.is_file():
            files.append(path)
            continue
        found = list(islice(_search(path), limits.MAX_FILES + 1))
        limits.require_at_most(len(found), limits.MAX_FILES, "files", source)
        found = [file for file in found if not (besides and besides.exists() and file.samefile(besides))]
        taken = [file for file in found if not _BESIDE.match(file.name)]
        if path.is_dir():
            taken = [file for file in taken if file.suffix.lower() in SUFFIXES]
            # Beside tables, a workspace is usually their source, or an analysis of them.
            taken = [file for file in taken if file.suffix.lower() not in WORKSPACES] or taken
        skipped = sorted(set(found) - set(taken), key=natural_key)
        if not taken:
            for file in skipped:
                refuse_by_name(file)
            others = f" It has only {listing(file.name for file in skipped)}." if skipped else ""
            raise InputError(f"No data file found at {os.fspath(source)!r}.{others} Check the path.")
        if skipped:
            warnings.warn(
                f"Left out of {os.fspath(source)!r}: {listing(file.name for file in skipped)}. If one holds trials, "
                "give a list of the files.",
                DataWarning,
                stacklevel=3,
            )
        files += sorted(taken, key=natural_key)
    if not files:
        raise InputError("No files were given. Give a file, a folder or a glob.")
    limits.require_at_most(len(files), limits.MAX_FILES, "files", "the input")
    limits.require_at_most(sum(file.stat().st_size for file in files), limits.MAX_BYTES, "bytes", "the input")
    return files


def _search(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        pattern = str(path)
    elif (path / "dataset_description.json").exists():
        pattern = f"{glob.escape(str(path))}/sub-*/**/*_events.tsv"
    else:
        pattern = f"{glob.escape(str(path))}/**/*"
    for file in map(Path, glob.iglob(pattern, recursive=True)):
        if file.is_file() and not _HIDDEN.match(file.name):
            yield file


def name_fields(path: Path, pattern: str) -> dict[str, str]:
    """Read the fields of a pattern such as ``{subject}_day{session}.csv`` from the end of a file's path."""
    if not re.search(r"\{\w+\}", pattern):
        raise InputError(f"The pattern {pattern!r} has no field. Write one in braces: '{{subject}}_*.csv'.")
    names, regex = [], ""
    for position, part in enumerate(re.split(r"\{(\w+)\}", pattern)):
        if position % 2:
            names.append(own_name(part))
        regex += "([^/]+?)" if position % 2 else re.escape(part).replace(r"\*", "[^/]*")
    suffix = re.escape(path.suffix)
    match = re.search(rf"(?:^|/){regex}(?:{suffix})?$", path.absolute().as_posix(), re.IGNORECASE)
    if match is None:
        raise InputError(
            f"The name of {path} does not fit the pattern {pattern!r}. Rename the file, change the pattern "
            "(* stands for any text), or give a glob that leaves the file out."
        )
    return dict(zip(names, match.groups(), strict=True))


def bids_fields(path: Path) -> dict[str, str]:
    """Read the subject, session and run from the name of a BIDS events file; other names give nothing."""
    match = _BIDS_EVENTS.fullmatch(path.name)
    return {name: value for name, value in match.groupdict().items() if value} if match else {}
