"""The command simulate."""

from __future__ import annotations

from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from protodyn.commands.options import (
    SETTINGS,
    TABLES_AND_PLOTS,
    alpha_option,
    out_option,
    print_table,
    require_some_point,
    rule_options,
    shown_rows,
)
from protodyn.commands.scheduler import scheduler_option
from protodyn.commands.values import number_of, times_of

if TYPE_CHECKING:
    from protodyn.dynamics import Dynamics


@click.command(context_settings=SETTINGS)
@rule_options
@alpha_option
@click.option("--dim", default="1000", show_default=True, metavar="N", help="The dimension.")
@click.option("--runs", default=100, show_default=True, help="How many independent runs.")
@click.option("--seed", type=int, help="By default one is drawn, and printed.")
@click.option("--plain", is_flag=True, help="Train real N-vectors, which is slower and no more exact.")
@click.option("--check", is_flag=True, help="Test agreement with the theory; exit with 3 if it fails.")
@scheduler_option
@out_option(TABLES_AND_PLOTS)
def simulate(
    dynamics: Dynamics,
    parameters: dict[str, Any],
    alpha: str,
    dim: str,
    runs: int,
    seed: int | None,
    plain: bool,
    check: bool,
    executor: Executor | None,
    out: Path | None,
) -> None:
    """Simulate learning in N dimensions, and give means with their standard errors (_se).

    Values are written as for curve. A plot shows the theory too, and a .json file holds every run.
    """
    times, method = times_of(alpha), "plain" if plain else "reduced"
    size: Any = number_of(dim, "dim")
    result = dynamics.simulate(
        times, dim=size, runs=runs, seed=seed, method=method, executor=executor, parameters=parameters
    )
    require_some_point(result)
    if seed is None:
        click.echo(f"to repeat these runs, add --seed {result.seed}", err=True)
    verdict = result.agreement(executor) if check else None
    if out is not None:
        result.save(out)
    else:
        hidden = ("R_", "Q_") if result.setting.process.K > 2 else ()
        table = {
            name: column
            for name, column in result.table().items()
            if not name.startswith((*hidden, "error_+", "error_-"))
            and (name == "error_se" or name[-3:] != "_se")
        }
        print_table(table, shown_rows(len(result.setting.values), len(result.alpha), isinstance(times, list)))
    if verdict is not None:
        click.echo(verdict)
        if not verdict:
            raise SystemExit(3)
