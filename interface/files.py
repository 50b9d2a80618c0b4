"""Write a result so that a failed run leaves the old file as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from protodyn import ProtodynError

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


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
