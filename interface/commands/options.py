"""The arguments and the output that the commands of the theory share."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from protodyn import ProtodynError
from protodyn.commands.values import assignments, is_rule
from protodyn.files import PICTURE_SUFFIXES, replacing, require_writable

if TYPE_CHECKING:
    from protodyn.records import Result

Command = Callable[..., None]

SETTINGS = {"ignore_unknown_options": True}  # so that a rule may begin with a minus sign
TABLES = (".csv", ".json")
TABLES_AND_PLOTS = (*TABLES, *PICTURE_SUFFIXES)

alpha_option = click.option(
    "--alpha", default="100", show_default=True, metavar="TIMES", help="An end time, a list or a range."
)


def rule_options(command: Command) -> Command:
    """Turns RULE, name=value..., --model and --small-rate into the arguments `dynamics` and `parameters`."""

    @click.argument("words", nargs=-1, metavar="RULE [NAME=VALUE]...")
    @click.option("--model", metavar="FILE.toml", help="Any model other than the paper's.")
    @click.option("--small-rate", is_flag=True, help="The limit eta -> 0, in the time eta*alpha.")
    @wraps(command)
    def with_rule(words: Sequence[str], model: str | None, small_rate: bool, **options: Any) -> None:
        from protodyn.dynamics import derive

        rule = words[0] if words and is_rule(words[0]) else None
        parameters = assignments(words[rule is not None :])
        dynamics = derive(rule, model)
        command(dynamics=dynamics.small_rate() if small_rate else dynamics, parameters=parameters, **options)

    return with_rule


def out_option(suffixes: Sequence[str]) -> Callable[[Command], Command]:
    """--out, checked before any work is done."""

    def checked(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path is not None:
            require_writable(path, suffixes)
        return path

    text = f"Write a {', '.join(suffixes)} file instead of printing."
    return click.option("--out", type=click.Path(path_type=Path), metavar="FILE", callback=checked, help=text)


def require_some_point(result: "Result") -> None:
    if len(result.failures) == len(result.setting.values):
        raise ProtodynError("every point of the sweep failed")


def report(result: "Result", out: Path | None, hidden: tuple[str, ...] = ()) -> None:
    """Save or print a result. A printed table leaves out columns that are empty or begin with `hidden`."""
    require_some_point(result)
    if out is not None:
        result.save(out)
    elif not result.setting.shape:
        click.echo(str(result))
    else:
        table = result.written_table()
        for name in result.columns().keys() - {"error"}:
            if name.startswith(hidden) or set(map(str, table[name])) <= {"", "nan", "None"}:
                del table[name]
        print_table(table)


def print_or_write(content: str, out: Path | None) -> None:
    """Text to the terminal, or to the file of --out."""
    if out is None:
        click.echo(content)
        return
    with replacing(out) as draft:
        draft.write_text(content.rstrip() + "\n", encoding="utf-8")


def print_table(columns: Mapping[str, Any], rows: Sequence[int] | None = None, most: int = 60) -> None:
    """Print the chosen rows of flat columns, aligned, and at most `most` of them."""
    chosen = range(len(next(iter(columns.values())))) if rows is None else rows
    cells = [[name, *(_cell(column[row]) for row in chosen[:most])] for name, column in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    for line in zip(*cells, strict=True):
        click.echo("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))
    if len(chosen) > most:
        click.echo(f"... and {len(chosen) - most:,} more rows; --out FILE.csv writes them all")


def shown_rows(points: int, times: int, listed: bool) -> list[int]:
    """Rows for a short table: all listed times, a few of an even grid, or the last of a larger sweep."""
    every = 1 if listed else 20 if points == 1 else 50 if points <= 6 else times
    return [point * times + time for point in range(points) for time in range(times - 1, -1, -every)[::-1]]


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
