"""From equations to numbers: compiling, integrating, limits and simulation."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
