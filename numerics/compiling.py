"""Compile functions with numba, through the disk cache.

numba's own cache runs whatever machine code it finds, damaged or not, and cannot hold generated
functions, so each function is given a cache of ours behind numba's interface.
"""

import hashlib
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numba
from numba.core import caching, ccallback, compiler, serialize

from protodyn.numerics import cache

# Fused multiply-adds and reciprocals, but no flag that reorders sums or assumes there is no NaN or infinity.
FAST = {"contract", "arcp", "nsz"}

_pointers: dict[str, Any] = {}  # kept for ever, since an address is valid only while its function is
_lock = threading.Lock()


class _SealedCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, identity: str) -> None:
        self.identity = identity

    def _key(self, signature: Any, codegen: Any) -> str:
        arguments = tuple(getattr(signature, "args", signature))
        return f"{self.identity} {arguments} {numba.__version__} {codegen.magic_tuple()}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        stored = cache.load(self._key(signature, context.codegen()))
        if stored is None:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            cache.store(self._key(signature, result.codegen), serialize.dumps(result._reduce()))

    def prepare(self, function: Any) -> Any:
        function._cache = self
        return function


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, cached, without the GIL, and with IEEE arithmetic in place of exceptions.

    A closure's constants are part of its identity.
    """
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    constants = [getattr(cell, "__qualname__", cell) for cell in cells]
    identity = f"{function.__module__}.{function.__qualname__} {constants} {sorted(options)}"
    if cells:  # machine code is linked by name, so each closure needs its own
        function.__qualname__ += "_" + hashlib.sha256(identity.encode()).hexdigest()[:16]
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    return _SealedCache(identity).prepare(compiled)


def define(source: str, name: str, namespace: Mapping[str, Any]) -> Any:
    """The function `name` that generated `source` defines, under a name that only this source has.

    Generated source holds none of a user's text: every symbol is renamed when it is printed.
    """
    scope = {**namespace, "__name__": __name__}
    exec(compile(source, f"<protodyn {name}>", "exec"), scope)
    function = scope[name]
    function.__qualname__ = function.__name__ = f"{name}_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    return function


def pointer_to(source: str, name: str, namespace: Mapping[str, Any], signature: Any, **options: Any) -> Any:
    """`numba.cfunc` of the function that `define` gives, cached."""
    with _lock:
        if source not in _pointers:
            function, types = define(source, name, namespace), (signature.args, signature.return_type)
            callback = ccallback.CFunc(function, types, {}, {"error_model": "numpy", **options})
            _SealedCache(function.__qualname__).prepare(callback).compile()
            _pointers[source] = callback
    return _pointers[source]
