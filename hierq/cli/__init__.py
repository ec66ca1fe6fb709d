"""The `hierq` command. Commands import the library inside their bodies, so that `--help` is instant."""

from hierq.cli.main import main

__all__ = ["main"]
