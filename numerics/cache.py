"""A disposable cache on disk. A damaged, stale or unwritable entry costs time and nothing else."""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import platformdirs

from protodyn import derivations, numerics, theory


def folder() -> Path:
    return Path(os.environ.get("PROTODYN_CACHE") or platformdirs.user_cache_dir("protodyn"))


def load(key: str) -> Any:
    """What was stored under `key` by this same code, or None."""
    try:
        content = _path(key).read_bytes()
    except OSError:
        return None
    seal, payload = content[:32], content[32:]
    return pickle.loads(payload) if seal == _seal(key, payload) else None


def store(key: str, payload: bytes) -> None:
    """Keep a pickle under `key`. It appears whole or not at all, whoever else is writing."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        with NamedTemporaryFile(dir=folder(), delete=False) as draft:
            draft.write(_seal(key, payload) + payload)
        os.replace(draft.name, _path(key))


@cache
def _code_version() -> bytes:
    digest = hashlib.sha256(sys.version.encode())
    for layer in (theory, derivations, numerics):
        for source in sorted(Path(layer.__path__[0]).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()


def _seal(key: str, payload: bytes = b"") -> bytes:
    return hashlib.sha256(_code_version() + key.encode() + payload).digest()


def _path(key: str) -> Path:
    return folder() / _seal(key).hex()
