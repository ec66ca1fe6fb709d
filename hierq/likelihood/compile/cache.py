"""Compile once per machine. What is kept has a checksum, and is built again if it does not match."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

import numba
from filelock import FileLock

from hierq.folders import cache_folder
from hierq.output import atomic


def cached_bytes(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, kept on disk under `key`, which must say everything that the result depends on."""
    path = cache_folder() / f"hierq_{_checksum(key.encode()).hex()[:32]}.bin"
    with FileLock(path.with_suffix(".lock")):
        stored = _read(path)
        if stored[:32] == _checksum(stored[32:]):
            return stored[32:]
        content = build()
        _write(path, _checksum(content) + content)
        return content


def compiled[T](source: str, build: Callable[[ModuleType], T], depends_on: Iterable[Path] = ()) -> T:
    """Import `source` from a file named by its hash, where Numba can cache it, and call `build` on it.

    Numba notices no change in what a function calls, so the files in `depends_on` are hashed too.
    A lock lets processes share the folder.
    """
    files = (Path(__file__).with_name("vector_math.py"), *depends_on)
    digest = _checksum(b"".join([(source + numba.__version__).encode(), *map(Path.read_bytes, files)]))
    path = cache_folder() / f"hierq_{digest.hex()[:32]}.py"
    with _checked(path):
        if _read(path) != source.encode():
            with atomic(path) as temporary:
                temporary.write_bytes(source.encode())
        sys.modules[path.stem] = module = ModuleType(path.stem)
        module.__file__ = str(path)
        exec(compile(source, path, "exec"), vars(module))
        built = build(module)
    if isinstance(built, numba.core.dispatcher.Dispatcher):
        # Without a signature, Numba reads and writes its cache at the first call.
        built.compile = _checked(path)(built.compile)
    return built


@contextmanager
def _checked(source: Path) -> Iterator[None]:
    """Let Numba see its files for `source` only as it left them: it runs whatever they hold."""
    folders = [source.parent / "__pycache__"]

    def files() -> list[Path]:
        elsewhere = Path(numba.config.CACHE_DIR).glob("*") if numba.config.CACHE_DIR else ()
        return sorted(f for folder in (*folders, *elsewhere) for f in folder.glob(f"{source.stem}.*.nb?"))

    def seal() -> bytes:
        return _checksum(b"".join(_checksum(_read(file)) for file in files()))

    with FileLock(source.with_suffix(".lock")):
        stored = _read(source.with_suffix(".sum"))
        if stored != seal():
            for file in files():
                file.unlink()
        yield
        if stored != (current := seal()):
            _write(source.with_suffix(".sum"), current)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _write(path: Path, content: bytes) -> None:
    # On a full disk the work goes on, and is done again next time.
    with suppress(OSError), atomic(path) as temporary:
        temporary.write_bytes(content)
