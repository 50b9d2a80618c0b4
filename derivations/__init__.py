"""From theory to equations: Gaussian averages, ODEs, exact solutions and LaTeX."""
