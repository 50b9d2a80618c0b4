"""What every result shares: its table of a sweep, its report of failed points, and its saved forms."""

import csv
import inspect
import os
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from protodyn import ProtodynError, SweepWarning, __version__
from protodyn.files import replacing
from protodyn.numerics.setting import Setting, settle
from protodyn.theory.models import bind, model_from

FORMAT = 1  # of saved JSON
_ROWS = 10_000  # of a table, written at a time

_dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)

Table = dict[str, NDArray[Any]]
Point = TypeVar("Point")


class Result:
    """What was found at each point of a setting. Its attributes have the axes of the sweep in front."""

    record_kind: ClassVar[str]
    setting: Setting
    failures: Mapping[tuple[int, ...], str]  # why, by index in the sweep

    def columns(self) -> dict[str, Any]:
        """The results by name."""
        raise NotImplementedError

    def table(self) -> Table:
        """Flat columns with a row for each point, ready for `pandas.DataFrame`."""
        return swept_table(self.setting, self.columns())

    def record(self) -> dict[str, Any]:
        """What the JSON file holds."""
        return header(self.record_kind, self.setting, self.failures) | self._recorded()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv table or a .json record."""
        save(path, self.written_table, self.record)

    def written_table(self) -> Table:
        """The table as a file or a terminal gets it."""
        return self.table()

    def __repr__(self) -> str:
        shown = f"a sweep of shape {self.setting.shape}" if self.setting.shape else self._summary()
        return f"<{type(self).__name__} of {self.setting.process.name}: {shown}>"

    def __str__(self) -> str:
        return repr(self) if self.setting.shape else self._summary()

    def _recorded(self) -> dict[str, Any]:
        return self.columns()

    def _summary(self) -> str:
        """A single point's result in words."""
        raise NotImplementedError


def separated(
    setting: Setting, found: Sequence[Point | str], failed: Point
) -> tuple[list[Point], dict[tuple[int, ...], str]]:
    """The points with `failed` in place of each cause of failure, and those causes, once reported."""
    causes = {point: each for point, each in enumerate(found) if isinstance(each, str)}
    return [failed if isinstance(each, str) else each for each in found], report_failures(setting, causes)


def report_failures(setting: Setting, failures: Mapping[int, str]) -> dict[tuple[int, ...], str]:
    """Raise for a single point. For a sweep, warn once, and return the causes by index."""
    if not failures:
        return {}
    first = min(failures)
    if not setting.shape:
        raise ProtodynError(failures[first])
    message = (
        f"{len(failures)} of {len(setting.values)} points failed and hold NaN; at {setting.label(first)}, "
    )
    warnings.warn(message + failures[first], SweepWarning, stacklevel=_caller_level())
    return {tuple(map(int, np.unravel_index(p, setting.shape))): failures[p] for p in sorted(failures)}


def _caller_level() -> int:
    """The `stacklevel` of the first frame outside this package, from the function that asks."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("protodyn."), frames)
    return len(list(inside))


def swept_table(setting: Setting, columns: Mapping[str, Any], shape: Sequence[int] = ()) -> Table:
    """Flat columns: the swept parameters, then `columns`, whose axes are the sweep's and then `shape`."""
    swept = {
        str(x): setting.values[:, i]
        for i, x in enumerate(setting.symbols)
        if np.ndim(setting.arguments[str(x)])
    }
    space = setting.process.space
    for name, symbols, start in (("R0", space.R, setting.R0), ("Q0", space.Q, setting.Q0)):
        if np.ndim(setting.arguments.get(name, 0)) > 2:
            swept |= {f"{x}(0)": start[:, i // symbols.cols, i % symbols.cols] for i, x in enumerate(symbols)}
    repeats = int(np.prod(shape))
    table = {name + " (parameter)" * (name in columns): np.repeat(x, repeats) for name, x in swept.items()}
    return table | {name: np.broadcast_to(x, (*setting.shape, *shape)).ravel() for name, x in columns.items()}


def save(
    path: str | os.PathLike[str], table: Callable[[], Table], record: Callable[[], Mapping[str, Any]]
) -> None:
    """Write the table as .csv or the record as .json, by the path's suffix."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".json"):
        raise ProtodynError(f"cannot save {path}: its name must end in .csv or .json")
    if suffix == ".csv":
        save_table(path, table())
        return
    with replacing(path) as draft:
        draft.write_bytes(_dumps(_plain(record())))


def save_table(path: str | os.PathLike[str], table: Table) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table)
        columns = list(table.values())
        if any(column.dtype != float or np.isinf(column).any() for column in columns):
            writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
            return
        # Rows of floats in JSON are CSV but for their brackets, and orjson prints them ten times as fast.
        for first in range(0, len(columns[0]), _ROWS):
            rows = _dumps(np.column_stack([column[first : first + _ROWS] for column in columns])).decode()
            file.write(rows[2:-2].replace("],[", "\n").replace("null", "nan") + "\n")


def header(kind: str, setting: Setting, failures: Mapping[tuple[int, ...], str]) -> dict[str, Any]:
    """What a saved result says of how it was made, and of its failed points."""
    process = setting.process
    return {
        "format": FORMAT,
        "version": __version__,
        "kind": kind,
        "name": process.name,
        "rule": None if process.functions else process.text,
        "model": dict(process.model),
        "small_rate": process.small_rate,
        "parameters": dict(setting.arguments) | {"R0": setting.start[0], "Q0": setting.start[1]},
        "failures": [{"index": index, "cause": cause} for index, cause in failures.items()],
    }


def setting_from(record: Mapping[str, Any]) -> Setting:
    """The setting that a header describes."""
    process = bind(record["rule"], model_from(record["model"]))
    return settle(
        replace(process, name=record["name"], small_rate=record["small_rate"]), record["parameters"]
    )


def _plain(value: Any) -> Any:
    """What orjson can write, with exact numbers as text. It writes null for NaN and infinity."""
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if type(value) is int:  # a seed may have more than orjson's 64 bits
        return orjson.Fragment(str(value))
    array = np.asarray(value)
    if array.ndim:
        return np.ascontiguousarray(array, float) if array.dtype.kind == "f" else _plain(array.tolist())
    return str(value) if array.dtype == object and value is not None else array.item()
