"""Hierarchical gain-loss Q-learning models for trial-by-trial choices."""

import importlib

import lazy_loader

from hierq._version import __version__ as __version__
from hierq.folders import give_pytensor_a_folder

give_pytensor_a_folder()

# The public names are listed in __init__.pyi and imported on first use, so that `import hierq` is instant.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # lazy_loader finds a subpackage's attributes, but not its modules.
    return importlib.import_module("hierq.behaviour.stats") if name == "stats" else _load(name)
