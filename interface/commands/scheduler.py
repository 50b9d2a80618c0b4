"""--scheduler, which sends a command's work to a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pkgutil import resolve_name
from typing import Any

import click

from protodyn import ProtodynError, __version__

_WAIT_SECONDS = 10


def scheduler_option(command: Callable[..., None]) -> Callable[..., None]:
    """Turns --scheduler into the argument `executor`, which is None without it."""

    @click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, not on this machine.")
    @wraps(command)
    def with_executor(scheduler: str | None, **options: Any) -> None:
        if scheduler is None:
            command(executor=None, **options)
            return
        with _client(scheduler) as client:
            if not client.nthreads():
                click.echo(f"the cluster at {scheduler} has no workers yet; waiting for one", err=True)
            command(executor=client.get_executor(), **options)

    return with_executor


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ProtodynError('--scheduler needs Dask; install protodyn with its extra, ".[dask]"') from None
    logging.disable()  # Dask logs each failure with a traceback
    try:
        with _connected(Client, address) as client:
            _require_protodyn(client)
            yield client
    except KilledWorker:
        raise ProtodynError(
            "Dask's workers keep dying on one task; check their memory, and that they have protodyn"
        ) from None
    finally:
        logging.disable(logging.NOTSET)


def _connected(connect: Callable[..., Any], address: str) -> Any:
    try:
        return connect(address, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ProtodynError(
            f"cannot reach a Dask scheduler at {address} ({error}); give its address, as tcp://HOST:8786"
        ) from None


def _require_protodyn(client: Any) -> None:
    """The scheduler unpickles each task too, and a worker that cannot do so dies."""
    question = resolve_name, "protodyn:__version__"
    try:
        versions = {client.run_on_scheduler(*question), *client.run(*question).values()}
    except ImportError:
        versions = set()
    if versions != {__version__}:
        raise ProtodynError(f"the scheduler and every worker need protodyn {__version__}; install it there")
