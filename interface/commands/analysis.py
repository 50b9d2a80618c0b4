"""The commands best-linear-error, early-stopping, tune, solve and verify."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from protodyn import ProtodynError
from protodyn.commands.options import (
    SETTINGS,
    TABLES,
    out_option,
    print_or_write,
    print_table,
    report,
    rule_options,
)
from protodyn.commands.values import assignments, number_of

if TYPE_CHECKING:
    from protodyn.dynamics import Dynamics


@click.command("best-linear-error")
@click.argument("words", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("--model", metavar="FILE.toml", help="Two clusters other than the paper's.")
@out_option(TABLES)
def best_linear_error(words: Sequence[str], model: str | None, out: Path | None) -> None:
    """Compute the least error of any plane between two clusters."""
    from protodyn import records
    from protodyn.analysis import cluster_setting
    from protodyn.numerics.best_linear import best_linear_errors, shown

    setting = cluster_setting(model, assignments(words))
    errors = {"error": best_linear_errors(setting).reshape(setting.shape)}
    table = records.swept_table(setting, errors)
    if out is not None:
        record = records.header("best linear error", setting, {}) | {"name": None, "rule": None} | errors
        records.save(out, lambda: table, lambda: record)
    else:
        print_table(table | {"error": list(map(shown, table["error"].tolist()))})


@click.command("early-stopping", context_settings=SETTINGS)
@rule_options
@click.option("--alpha", default="inf", show_default=True, metavar="TIME", help="The latest time to stop at.")
@out_option(TABLES)
def early_stopping(dynamics: Dynamics, parameters: dict[str, Any], alpha: str, out: Path | None) -> None:
    """Find the time at which the error is least."""
    report(dynamics.early_stopping(_time(alpha), parameters=parameters), out)


@click.command(context_settings=SETTINGS)
@rule_options
@click.option("--over", multiple=True, required=True, metavar="NAME=FROM:TO", help="Once for each parameter.")
@click.option("--alpha", required=True, metavar="TIME", help="When the error counts; inf for the limit.")
@out_option(TABLES)
def tune(
    dynamics: Dynamics, parameters: dict[str, Any], over: Sequence[str], alpha: str, out: Path | None
) -> None:
    """Find the parameter values that give the least error."""
    ranges = {}
    for word in over:
        name, _, typed = (part.strip() for part in word.partition("="))
        if typed.count(":") != 1 or name in ranges:
            raise ProtodynError(f"cannot read --over {word}; give each name once, as in --over eta=0.01:5")
        low, high = (number_of(end, name) for end in typed.split(":"))
        ranges[name] = (low, high)
    report(dynamics.tune(_time(alpha), over=ranges, parameters=parameters), out)


@click.command(context_settings=SETTINGS)
@rule_options
@click.option("--format", "form", type=click.Choice(["text", "latex"]), help="By default, as --out ends.")
@out_option((".txt", ".tex"))
def solve(dynamics: Dynamics, parameters: dict[str, Any], form: str | None, out: Path | None) -> None:
    """Solve linear ODEs in closed form.

    Parameters without a value stay symbols. The start is the origin, unless R0 or Q0 is given.
    """
    solution = dynamics.solve(parameters=parameters)
    as_latex = form == "latex" or (form is None and out is not None and out.suffix.lower() == ".tex")
    content = solution.latex(standalone=out is not None) if as_latex else str(solution)
    print_or_write(content, out)


@click.command()
def verify() -> None:
    """Prove that the derived equations are the paper's.

    The paper is Biehl, Ghosh and Hammer, JMLR 8 (2007). Each claim is an identity, proved symbolically.
    """
    from protodyn.derivations import appendix, proofs

    verdicts = []
    for statement, holds in proofs.claims(appendix.paper()):
        verdicts.append(holds())
        click.echo(f"{'proved' if verdicts[-1] else 'FAILED'}  {statement}")
    if not all(verdicts):
        raise ProtodynError(
            f"{verdicts.count(False)} of {len(verdicts)} claims failed; do not trust this install"
        )
    click.echo(f"all {len(verdicts)} claims hold")


def _time(typed: str) -> float:
    return math.inf if typed.strip().lower() in ("inf", "infinity") else number_of(typed, "alpha")
