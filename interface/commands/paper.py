"""The command paper."""

from pathlib import Path

import click

from protodyn import ProtodynError


@click.command()
@click.argument("figures", nargs=-1, type=click.IntRange(1, 8), metavar="[FIGURE]...")
@click.option(
    "--out", type=click.Path(path_type=Path), default="figures", show_default=True, metavar="FOLDER"
)
@click.option(
    "--format", "suffix", type=click.Choice(["png", "pdf", "svg"]), default="png", show_default=True
)
def paper(figures: tuple[int, ...], out: Path, suffix: str) -> None:
    """Recompute the figures of Biehl, Ghosh and Hammer (2007).

    All eight, or those numbered. The data of each panel is written beside its picture, as CSV.
    """
    from protodyn.paper import FIGURES, write_figures

    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ProtodynError(f"cannot make the folder {out}: {error.strerror}; choose another") from None
    for path in write_figures(figures or FIGURES, out, suffix):
        click.echo(path)
