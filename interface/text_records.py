"""The records of a corpus on disk: rows of CSV or TSV, lines of JSON, or the files of a folder."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from protodyn import ProtodynError

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


@dataclass(frozen=True)
class Record:
    """One document's fields by name, in lower case, and where to find it for a message."""

    place: str
    fields: list[tuple[str, Any]]


def plain_name(name: str) -> str:
    return " ".join(name.split()).casefold()


def records(path: Path, text_columns: Sequence[str], encoding: str) -> Iterator[Record]:
    """Every record of a file or folder. The header of a table is known by one of `text_columns`."""
    if path.is_dir():
        return _folder(path, encoding)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(path, _contents(path, encoding))
    if suffix in (".csv", ".tsv", ".tab", ".txt"):
        return _table(path, _contents(path, encoding), text_columns)
    raise ProtodynError(f"cannot read {path}: give a .jsonl, .csv or .tsv file, gzipped or not, or a folder")


def _contents(path: Path, encoding: str) -> str:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            return str(file.read())
    except UnicodeError as error:
        raise ProtodynError(
            f"{path} is not {encoding.removesuffix('-sig')} text; save it as UTF-8, "
            "or name its encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from error
    except (OSError, EOFError, zlib.error, LookupError) as error:
        raise ProtodynError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _folder(folder: Path, encoding: str) -> Iterator[Record]:
    for file in _files(folder):
        name = file.relative_to(folder)
        label = name.parts[0] if len(name.parts) > 1 else ""
        fields = [
            ("id", name.as_posix()),
            ("text", _contents(file, encoding)),
            ("label", [label] if label else ""),
        ]
        yield Record(str(file), fields)


def _files(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ProtodynError(f"cannot read {folder}: {error.strerror}") from error
    for entry in entries:
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_FILES:
            yield from _files(entry) if entry.is_dir() else [entry]


def _json(path: Path, contents: str) -> Iterator[Record]:
    def parsed(text: str, line: int) -> Any:
        try:
            return json.loads(text, strict=False)
        except json.JSONDecodeError as error:
            raise ProtodynError(
                f"{path}, line {line + error.lineno - 1}: not valid JSON at column {error.colno} "
                f"({error.msg}); write one object a line"
            ) from error

    if contents.lstrip().startswith("["):
        items = ((f"item {i}", item) for i, item in enumerate(parsed(contents, 1), 1))
    else:
        lines = enumerate(contents.split("\n"), 1)
        items = ((f"line {i}", parsed(line, i)) for i, line in lines if line.strip())
    for place, item in items:
        if not isinstance(item, dict):
            raise ProtodynError(
                f'{path}, {place}: expected an object, such as {{"text": "...", "label": "..."}}'
            )
        yield Record(f"{path}, {place}", [(plain_name(name), value) for name, value in item.items()])


def _table(path: Path, contents: str, text_columns: Sequence[str]) -> Iterator[Record]:
    lines = io.StringIO(contents).readlines()
    filled = [i for i, line in enumerate(lines) if line.strip(' \t\n,;|"')]
    if not filled:
        return
    csv.field_size_limit(2**31 - 1)
    start, delimiter, header = _header(path, lines, filled, text_columns)
    width = max(i + 1 for i, name in enumerate(header) if name)
    rows: Iterator[tuple[int, list[str]]]
    if delimiter == "\t" and width > 1 and _one_row_a_line(lines[start:], len(header)):
        # Much TSV has no quoting, and a stray quotation mark must not swallow the rows after it.
        rows = (
            (i, [_unquoted(cell) for cell in lines[i].rstrip("\n").split("\t")])
            for i in range(start + 1, len(lines))
        )
    else:
        rows = _quoted_rows(path, lines, start + 1, delimiter)
    for i, cells in rows:
        place = f"{path}, line {i + 1}"
        if not "".join(cells).strip() and not (len(header) == 1 and lines[i].strip() == '""'):
            continue
        if len(cells) < width or "".join(cells[width:]).strip():
            raise ProtodynError(
                f"{place}: the row has {len(cells)} cell(s) and the header {width}; fill in every column, "
                f'and put a text that holds {delimiter!r} or a line break in "quotes"'
            )
        if [plain_name(cell) for cell in cells[:width]] == header[:width]:
            raise ProtodynError(f"{place}: the header is repeated; delete that row")
        yield Record(place, list(zip(header[:width], cells, strict=False)))


def _header(
    path: Path, lines: list[str], filled: list[int], text_columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The header's line, its delimiter and its names. A lone column has no delimiter to split its texts."""
    for i in filled[:20]:
        for delimiter in ("\x1f", ",", ";", "\t", "|"):
            names = [plain_name(name) for name in next(_reader([lines[i]], delimiter, strict=False))]
            if not set(text_columns) & set(names):
                continue
            if i != filled[0]:
                raise ProtodynError(
                    f"{path}: the header seems to be on line {i + 1}; delete the rows above it"
                )
            return i, delimiter, names
    raise ProtodynError(
        f"{path} has no column {text_columns[0]!r}; its first row is {lines[filled[0]].strip()[:80]!r}. "
        "Name the column with --text-column, or add a header row"
    )


def _reader(lines: list[str], delimiter: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _quoted_rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = _reader(lines[start:], delimiter, strict=True), start
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        raise ProtodynError(
            f"{path}, line {line + 1}: a quotation mark is not closed at the end of its cell; "
            'inside a quoted text, write it twice ("")'
        ) from error


def _one_row_a_line(lines: list[str], width: int) -> bool:
    return all(line.count("\t") == width - 1 for line in lines if line.strip())


def _unquoted(cell: str) -> str:
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if quoted else cell
