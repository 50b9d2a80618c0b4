"""The commands rules, derive and curve."""

from __future__ import annotations

from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from protodyn import ProtodynError
from protodyn.commands.options import (
    SETTINGS,
    TABLES_AND_PLOTS,
    alpha_option,
    out_option,
    print_or_write,
    print_table,
    require_some_point,
    rule_options,
    shown_rows,
)
from protodyn.commands.scheduler import scheduler_option
from protodyn.commands.values import times_of
from protodyn.theory.catalogue import CATALOGUE

if TYPE_CHECKING:
    from protodyn.dynamics import Dynamics

_FORMATS = {".txt": "text", ".tex": "latex", ".py": "python"}


@click.command()
def rules() -> None:
    """List the built-in rules."""
    width = max(len(entry.text) for entry in CATALOGUE.values())
    for name, entry in CATALOGUE.items():
        click.echo(f"{name:12}{entry.text:{width}}  {entry.summary}")


@click.command(context_settings=SETTINGS)
@rule_options
@click.option(
    "--format", "form", type=click.Choice(list(_FORMATS.values())), help="By default, as --out ends."
)
@click.option("--standalone/--fragment", default=None, help="Whole LaTeX document, the default for a file.")
@out_option(tuple(_FORMATS))
def derive(
    dynamics: Dynamics,
    parameters: dict[str, Any],
    form: str | None,
    standalone: bool | None,
    out: Path | None,
) -> None:
    """Derive a rule's ODEs, as text, LaTeX or a Python module."""
    if parameters:
        raise ProtodynError(f"derive keeps every parameter as a symbol; leave out {', '.join(parameters)}")
    match form or (_FORMATS[out.suffix.lower()] if out else "text"):
        case "latex":
            content = dynamics.latex(out is not None if standalone is None else standalone)
        case "python":
            content = dynamics.python()
        case _:
            content = str(dynamics)
    print_or_write(content, out)


@click.command(context_settings=SETTINGS)
@rule_options
@alpha_option
@click.option("--tolerance", default=1e-8, show_default=True, help="Relative to max(1, |value|).")
@scheduler_option
@out_option(TABLES_AND_PLOTS)
def curve(
    dynamics: Dynamics,
    parameters: dict[str, Any],
    alpha: str,
    tolerance: float,
    executor: Executor | None,
    out: Path | None,
) -> None:
    """Compute learning curves.

    A VALUE is a number, a list a,b,c, a range from:to:count[:log], or a formula in alpha. Several lists make
    a grid. R0 and Q0 take a number or a matrix, such as [[1,0],[0,1]].
    """
    times = times_of(alpha)
    result = dynamics.curve(times, tolerance=tolerance, executor=executor, parameters=parameters)
    require_some_point(result)
    if out is not None:
        result.save(out)
        return
    table = result.table()
    if result.setting.process.K > 2:
        table = {name: column for name, column in table.items() if not name.startswith(("R_", "Q_"))}
    print_table(table, shown_rows(len(result.setting.values), len(result.alpha), isinstance(times, list)))
