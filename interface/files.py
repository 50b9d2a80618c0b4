"""Write a result so that a failed run leaves the old file as it was."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from protodyn import ProtodynError

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def require_writable(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse before the work, not after it."""
    if path.suffix.lower() not in suffixes:
        raise ProtodynError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise ProtodynError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise ProtodynError(f"cannot write {path}: it is a folder; give a file's name")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft of the same name, which replaces `path` once the block has succeeded."""
    target = Path(path).resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".protodyn-") as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise ProtodynError(f"cannot write {path}: {error.strerror}; choose another path") from error
