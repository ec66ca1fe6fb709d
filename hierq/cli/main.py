"""The command group, and how errors reach the terminal."""

import io
import sys
import warnings
from typing import Any

import click

from hierq._version import __version__
from hierq.cli import comparing, exporting, fitting, mle, reading, reporting, studies
from hierq.errors import InputError


class _Group(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Windows gives redirected output a code page that lacks most of the world's letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="hierq")
def main() -> None:
    """Fit learning models to trial-by-trial choices."""


for command in (fitting.demo, reading.check, fitting.fit, fitting.grid, mle.mle, comparing.compare):
    main.add_command(command)
for command in (studies.simulate, studies.recover, studies.power, studies.sample_size):
    main.add_command(command)
for command in (reporting.report, exporting.regressors):
    main.add_command(command)
