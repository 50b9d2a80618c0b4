"""--scheduler, which sends a command's work to a Dask cluster."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from protodyn import ProtodynError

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


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ProtodynError('--scheduler needs Dask; install protodyn with its extra, ".[dask]"') from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs each failure with a traceback
    try:
        return Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ProtodynError(
            f"cannot reach a Dask scheduler at {address} ({error}); give its address, as tcp://HOST:8786"
        ) from None
