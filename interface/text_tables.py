"""Results as tables: Markdown for the terminal, and CSV, TSV or JSON Lines for a file."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from protodyn.files import replacing

if TYPE_CHECKING:
    from protodyn.text_study import Comparison

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table with its first column to the left and the others to the right."""
    cells = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    first, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report(comparison: "Comparison", per_class: bool) -> str:
    """The paper's tables: a row for each classifier or class, and a column for each reduction."""
    outcomes = comparison.outcomes
    classifiers = list(next(iter(outcomes.values())).marks)
    measure = "micro-F1 %" if comparison.multilabel else "accuracy %"
    scores = [[c, *(f"{comparison.score(r, c):.1f}" for r in outcomes)] for c in classifiers]
    dimensions = ["dimensions", *(str(outcome.dimensions) for outcome in outcomes.values())]
    tables = [markdown([measure, *outcomes], [dimensions, *scores])]
    for c in classifiers if per_class else []:
        rows = [
            [name, str(size), *(f"{comparison.score(r, c, name):.1f}" for r in outcomes)]
            for name, size in _largest_first(comparison)
        ]
        tables.append(markdown([f"{c}, {measure.removeprefix('micro-')}", "documents", *outcomes], rows))
    reducing = ["weight and reduce", *(f"{outcome.reduction_seconds:.3f}" for outcome in outcomes.values())]
    seconds = [[c, *(f"{outcome.seconds[c]:.3f}" for outcome in outcomes.values())] for c in classifiers]
    return "\n\n".join([*tables, markdown(["seconds", *outcomes], [reducing, *seconds])])


def result_rows(comparison: "Comparison", per_class: bool) -> tuple[list[str], list[list[Any]]]:
    """The same results, a row for each; the class is empty for a score over all classes."""
    header = ["reduction", "classifier", "class", "documents", "f1" if comparison.multilabel else "accuracy"]
    groups = [(None, len(comparison.truth)), *(_largest_first(comparison) if per_class else [])]
    rows = [
        [r, c, name, size, comparison.score(r, c, name), cost.dimensions, cost.reduction_seconds, seconds]
        for r, cost in comparison.outcomes.items()
        for c, seconds in cost.seconds.items()
        for name, size in groups
    ]
    return [*header, "dimensions", "reduction_seconds", "classifier_seconds"], rows


def _largest_first(comparison: "Comparison") -> list[tuple[str, int]]:
    sizes = zip(comparison.classes, comparison.truth.sum(axis=0).tolist(), strict=True)
    return sorted((pair for pair in sizes if pair[1]), key=lambda pair: -pair[1])


def standard_output() -> IO[Any]:
    """In UTF-8, since the locale's encoding may lack the letters of a label."""
    return click.open_file("-", "w", encoding="utf-8", errors="replace")


def write_table(
    path: Path | None, header: Sequence[str], rows: Iterable[Sequence[Any]], separator: str
) -> None:
    """Write to a file in the format of its suffix, or as CSV to standard output.

    A tuple of labels is a list in JSON, and is joined by `separator` in a cell.
    """
    if path is None:
        with standard_output() as stdout:
            _write_cells(stdout, ",", header, rows, separator)
        return
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="", errors="replace") as file:
        if path.suffix.lower() == ".jsonl":
            file.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)
        else:
            _write_cells(file, "\t" if path.suffix.lower() == ".tsv" else ",", header, rows, separator)


def _write_cells(
    file: IO[Any], delimiter: str, header: Sequence[str], rows: Iterable[Sequence[Any]], separator: str
) -> None:
    def cell(value: Any) -> Any:
        text = separator.join(value) if isinstance(value, tuple) else value
        # A spreadsheet runs a cell that starts like a formula. A plain negative number is shown as it is.
        if isinstance(text, str) and text.lstrip().startswith(("=", "+", "-", "@")):
            return text if re.fullmatch(r"-[1-9]\d*", text) else "'" + text
        return text

    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(cell, header))
    writer.writerows(map(cell, row) for row in rows)
