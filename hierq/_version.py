"""The version of hierq."""

__version__ = "0.1.0"
