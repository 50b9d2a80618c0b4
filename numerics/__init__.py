"""From equations to numbers: compiling, integrating, limits and simulation."""
