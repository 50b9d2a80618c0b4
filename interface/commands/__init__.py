"""The command line. Commands import the numerical libraries only when they run, so --help is quick."""

import sys
from typing import Any

import click

from protodyn import ProtodynError, __version__
from protodyn.commands.text import text


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ProtodynError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(1)


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """The theory of on-line learning, from a typed rule."""


main.add_command(text)
