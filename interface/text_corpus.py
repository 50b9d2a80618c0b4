"""A user's documents and their labels. What could be read in two ways is refused."""

import ast
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from protodyn import ProtodynError
from protodyn.text_records import Record, plain_name, records

TEXT_COLUMNS = ("text",)
LABEL_COLUMNS = ("label", "labels", "class", "category")
_ABSENT = object()


@dataclass(frozen=True)
class Layout:
    """Where a corpus keeps its texts and labels."""

    text_columns: Sequence[str] = ()
    label_column: str | None = None
    label_separator: str | None = None  # "none" says that a cell is one label, whatever it holds
    encoding: str = "utf-8-sig"


@dataclass(frozen=True)
class Corpus:
    ids: list[str]
    texts: list[str]
    labels: list[tuple[str, ...]]

    @property
    def classes(self) -> list[str]:
        return sorted({label for labels in self.labels for label in labels})

    @property
    def multilabel(self) -> bool:
        return any(len(labels) > 1 for labels in self.labels)


def read_corpus(
    path: Path, layout: Layout | None = None, labels: Literal["required", "optional", "ignored"] = "required"
) -> Corpus:
    layout = layout or Layout()
    folder = path.is_dir()
    text_columns = [plain_name(name) for name in (not folder and layout.text_columns) or TEXT_COLUMNS]
    label_columns = [plain_name(layout.label_column)] if layout.label_column and not folder else LABEL_COLUMNS
    if set(text_columns) & set(label_columns):
        raise ProtodynError("one column cannot be both the text and the label; choose with --label-column")

    corpus, unlabelled = Corpus([], [], []), None
    for number, record in enumerate(records(path, text_columns, layout.encoding), 1):
        given = _field(record, ["id"], "")
        corpus.ids.append(" ".join(str(number if given in (_ABSENT, None) else given).split()))
        corpus.texts.append("\n".join(_text(record, name) for name in text_columns))
        value = (
            _ABSENT if labels == "ignored" else _field(record, label_columns, "; choose with --label-column")
        )
        if value is _ABSENT and labels == "required":
            raise _no_field(record, label_columns[0], "--label-column")
        corpus.labels.append(() if value is _ABSENT else _labels(record, value, layout.label_separator))
        if not corpus.labels[-1]:
            unlabelled = unlabelled or record.place

    if not corpus.texts:
        raise ProtodynError(f"{path} holds no documents")
    # Only where documents have several labels is it meaningful to have none.
    if labels == "required" and unlabelled and not corpus.multilabel:
        remedy = "move it into its class's folder, or out" if folder else "label it or remove it"
        raise ProtodynError(f"{unlabelled}: the document has no label; {remedy}")
    refuse_lookalikes(corpus.classes, str(path))
    if layout.label_separator is None and not folder and not corpus.multilabel:
        _refuse_joined(corpus.classes, path)
    return corpus


def _field(record: Record, names: Sequence[str], remedy: str) -> Any:
    found = [(name, value) for name, value in record.fields if name in names]
    if len(found) > 1:
        (first, _), (second, _) = found[:2]
        fix = remedy if first != second else "; rename one"
        raise ProtodynError(
            f"{record.place}: there are two columns, {first!r} and {second!r}, for one purpose{fix}"
        )
    return found[0][1] if found else _ABSENT


def _no_field(record: Record, name: str, option: str) -> ProtodynError:
    present = ", ".join(name for name, _ in record.fields[:12])
    return ProtodynError(
        f"{record.place}: there is no {name!r} among ({present}); name the column with {option}"
    )


def _text(record: Record, column: str) -> str:
    value = _field(record, [column], "")
    if value is _ABSENT:
        raise _no_field(record, column, "--text-column")
    if not isinstance(value, str):
        raise ProtodynError(
            f'{record.place}: {column} is {value!r:.40}, not a text; write "" for an empty one'
        )
    return value


def _labels(record: Record, value: Any, separator: str | None) -> tuple[str, ...]:
    if isinstance(value, str) and separator != "none":
        value = _list_in_cell(value.strip()) if value.lstrip().startswith("[") else value
        value = value.split(separator) if separator and isinstance(value, str) else value
    names = set()
    for item in value if isinstance(value, list) else [value]:
        name = _label(str(item)) if isinstance(item, str | int | float) else "nan"
        if name.casefold() in ("nan", "#n/a"):
            raise ProtodynError(f"{record.place}: {item!r:.40} is not a label; give a name or a number")
        names.add(name)
    return tuple(sorted(names - {""}))


@lru_cache(maxsize=4096)
def _label(text: str) -> str:
    """A label without stray spaces, and without the ".0" that a whole number gains in a column of floats."""
    name = " ".join(unicodedata.normalize("NFC", text).split())
    return name[:-2] if re.fullmatch(r"-?\d+\.0", name) else name


def _list_in_cell(cell: str) -> Any:
    """The list in a cell such as ['earn', 'acq'], which is how pandas saves one; else the cell."""
    try:
        return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError):
        return cell


def refuse_lookalikes(classes: Iterable[str], where: str) -> None:
    seen: dict[str, str] = {}
    for name in classes:
        if (
            other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        ) != name:
            raise ProtodynError(
                f"{where}: the labels {other!r} and {name!r} look like one class; spell them alike"
            )


def _refuse_joined(classes: list[str], path: Path) -> None:
    known = set(classes)
    for name in classes:
        for mark in ";|,":
            if mark in name and (mark != "," or known & {part.strip() for part in name.split(mark)}):
                raise ProtodynError(
                    f"{path}: is {name!r:.60} one label or several? "
                    f"Give --label-separator '{mark}' to split it, or --label-separator none"
                )
