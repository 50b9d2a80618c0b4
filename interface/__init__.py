"""Type an on-line learning rule; get its order-parameter ODEs, curves, limits and simulations."""

__version__ = "0.1.0"


class ProtodynError(ValueError):
    """A refusal or a failure. The message names the cause and the remedy.

    It lives at the package's root, which Python loads before any layer, so every layer can raise it.
    """
