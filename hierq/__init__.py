"""Hierarchical gain-loss Q-learning models for trial-by-trial choices."""

import lazy_loader

from hierq._version import __version__ as __version__
from hierq.folders import give_pytensor_a_folder

give_pytensor_a_folder()

# The public names are listed in __init__.pyi and imported on first use, so that `import hierq` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
