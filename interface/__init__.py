"""Type an on-line learning rule; get its order-parameter ODEs, curves, limits and simulations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"


class ProtodynError(ValueError):
    """A refusal or a failure. The message names the cause and the remedy.

    It lives at the package's root, which Python loads before any layer, so every layer can raise it.
    """


class SweepWarning(UserWarning):
    """Some points of a sweep failed. They hold NaN, and the result's `failures` say why."""


# The public names and their modules. They load on first use, so that importing the package is quick.
_MODULES = {
    "Clusters": "theory.clusters",
    "Curve": "curves",
    "Dynamics": "dynamics",
    "Limit": "limits",
    "Simulation": "simulations",
    "Student": "theory.networks",
    "best_linear_error": "analysis",
    "committee": "theory.networks",
    "derive": "dynamics",
    "load": "curves",
    "plot": "plots",
}
__all__ = ["ProtodynError", "SweepWarning"]
__all__ += _MODULES

if TYPE_CHECKING:
    from protodyn.analysis import best_linear_error as best_linear_error
    from protodyn.curves import Curve as Curve
    from protodyn.curves import load as load
    from protodyn.dynamics import Dynamics as Dynamics
    from protodyn.dynamics import derive as derive
    from protodyn.limits import Limit as Limit
    from protodyn.plots import plot as plot
    from protodyn.simulations import Simulation as Simulation
    from protodyn.theory.clusters import Clusters as Clusters
    from protodyn.theory.networks import Student as Student
    from protodyn.theory.networks import committee as committee


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'protodyn' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"protodyn.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
