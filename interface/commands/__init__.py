"""The command line. Commands import the numerical libraries only when they run, so --help is quick."""

import sys
import warnings
from typing import Any

import click

from protodyn import ProtodynError, __version__
from protodyn.commands.analysis import best_linear_error, early_stopping, solve, tune, verify
from protodyn.commands.curves import curve, derive, rules
from protodyn.commands.limits import critical_rate, limit, series
from protodyn.commands.paper import paper
from protodyn.commands.simulate import simulate
from protodyn.commands.text import text


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: click.echo(f"warning: {message}", err=True)
                return super().invoke(ctx)
        except ProtodynError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(1)


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """The theory of on-line learning, from a typed rule."""


for command in (
    *(rules, derive, curve, simulate),
    *(limit, series, critical_rate),
    *(best_linear_error, early_stopping, tune, solve, verify),
    *(paper, text),
):
    main.add_command(command)
