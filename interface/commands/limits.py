"""The commands limit, series and critical-rate."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from protodyn.commands.options import SETTINGS, TABLES, Command, out_option, report, rule_options
from protodyn.commands.scheduler import scheduler_option

if TYPE_CHECKING:
    from protodyn.dynamics import Dynamics


def _shared(name: str) -> Callable[[Command], click.Command]:
    def with_options(command: Command) -> click.Command:
        digits = click.option(
            "--digits", default=12, show_default=True, help="Only those confirmed are shown."
        )
        command = digits(scheduler_option(out_option(TABLES)(command)))
        return click.command(name, context_settings=SETTINGS)(rule_options(command))

    return with_options


@_shared("limit")
def limit(dynamics: Dynamics, out: Path | None, **options: Any) -> None:
    """Find where a run ends as alpha -> infinity."""
    report(dynamics.limit(**options), out, hidden=("R_", "Q_", "error_", "note"))


@_shared("series")
@click.option("--order", default=3, show_default=True, help="The highest power of eta.")
def series(dynamics: Dynamics, out: Path | None, **options: Any) -> None:
    """Expand the final error in powers of eta."""
    result = dynamics.series(**options)
    if out is None and not result.setting.shape:
        columns = result.columns(as_text=True)
        click.echo("\n".join(f"{name:6}  {value}" for name, value in columns.items()))
    else:
        report(result, out)


@_shared("critical-rate")
def critical_rate(dynamics: Dynamics, out: Path | None, **options: Any) -> None:
    """Find the eta at which a fixed point loses its stability.

    The search starts from the fixed point that the run reaches at the given eta, or at a smaller one.
    """
    report(dynamics.critical_rate(**options), out)
