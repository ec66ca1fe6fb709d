"""Where compiled code is kept."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import platformdirs


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@cache
def cache_folder() -> Path:
    """HIERQ_CACHE_DIR or the user's cache folder; a temporary one if that cannot be written."""
    folder = Path(os.environ.get("HIERQ_CACHE_DIR") or platformdirs.user_cache_dir("hierq"))
    if not (_writable(folder) and _writable(folder / "__pycache__")):
        folder = Path(tempfile.mkdtemp(prefix="hierq-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def give_pytensor_a_folder() -> None:
    """PyTensor fails on import where the home folder is read-only, as on many clusters, unless told otherwise."""
    flags, own = os.environ.get("PYTENSOR_FLAGS", ""), Path.home() / ".pytensor"
    configured = (
        "compiledir" in flags or "PYTENSORRC" in os.environ or os.path.exists(Path.home() / ".pytensorrc")
    )
    if not configured and not os.access(own if os.path.exists(own) else Path.home(), os.W_OK):
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache_folder() / 'pytensor'},{flags}".rstrip(",")
