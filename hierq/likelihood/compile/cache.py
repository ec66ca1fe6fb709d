"""Compile generated source with Numba, once per machine."""

import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

import numba
from filelock import FileLock

from hierq.folders import cache_folder
from hierq.output import atomic


def compiled[T](source: str, build: Callable[[ModuleType], T], depends_on: Iterable[Path] = ()) -> T:
    """Import `source` from a file named by its hash, where Numba can cache it, and call `build` on it.

    Numba notices no change in what a function calls, so the files in `depends_on` are hashed too.
    A lock lets processes share the folder.
    """
    digest = hashlib.sha256((source + numba.__version__).encode())
    for file in (Path(__file__).with_name("vector_math.py"), *depends_on):
        digest.update(file.read_bytes())
    name = f"hierq_{digest.hexdigest()[:24]}"
    path = cache_folder() / f"{name}.py"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with atomic(path) as temporary:
                Path(temporary).write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = loaded = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loaded)
        return build(loaded)
