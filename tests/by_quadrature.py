"""Equation 12 of Biehl, Ghosh and Hammer (2007) by numerical integration, sharing no code with protodyn.

Prototypes are explicit vectors whose first coordinates lie along B_1..B_M, and Python evaluates the rule.
"""

from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import erf, ndtr, ndtri
from scipy.stats import norm, qmc

FUNCTIONS = {
    "Theta": lambda x: 1.0 * (x > 0),
    "min": np.minimum,
    "max": np.maximum,
    "Phi": ndtr,
    "phi": norm.pdf,
    "erf": erf,
} | {name: getattr(np, name) for name in ("abs", "sign", "exp", "tanh", "log", "sqrt", "cos", "cosh")}


def rule_values(text, w, labels, xi, sigma, parameters):
    """f[k, example]."""
    distances = ((xi[None] - w[:, None]) ** 2).sum(axis=2)
    labels = np.array(labels)
    d = {c: distances[labels == c].min(axis=0) for c in set(labels)}
    rows = []
    for own, S in zip(distances, labels, strict=True):
        names = {"S": S, "sigma": sigma, "d": d, "d_own": own, "u": d[sigma] - d[-sigma], "K": len(w)}
        names |= {"winner": 1.0 * (own == distances.min(axis=0)), "class_winner": 1.0 * (own == d[S])}
        names |= {"rank": (distances < own).sum(axis=0), "gap": np.linalg.norm(w[0] - w[1])}
        with np.errstate(over="ignore"):
            rows.append(eval(text.replace("^", "**"), FUNCTIONS | names | parameters) + 0 * own)
    return np.array(rows)


def rates(text, w, labels, clusters, parameters, nodes):
    """dR and the upper triangle of dQ. A cluster is (label, prior, variance, centre)."""
    eta, M = parameters["eta"], len(clusters[0][3])
    step, noise = np.zeros_like(w), np.zeros((len(w), len(w)))
    for sigma, prior, variance, centre in clusters:
        centre = np.pad(centre, (0, w.shape[1] - M))
        xi, weights = nodes(centre, variance)
        f = rule_values(text, w, labels, xi, sigma, parameters)
        step += eta * prior * ((f * weights) @ xi - (f @ weights)[:, None] * w)
        noise += eta**2 * prior * variance * (f * weights) @ f.T
    dQ = step @ w.T + w @ step.T + noise
    return np.concatenate([step[:, :M].ravel(), dQ[np.triu_indices(len(w))]])


def along_the_gap(w, edges):
    """Gauss-Legendre nodes on the line that two prototypes' distances vary along, cut where |u| is an edge.

    Across that line xi is independent of the rule, so it may be replaced by its mean.
    """
    axis = (w[0] - w[1]) / np.linalg.norm(w[0] - w[1])
    x, weights = np.polynomial.legendre.leggauss(30)

    def nodes(centre, variance):
        def u(t):
            xi = centre + np.sqrt(variance) * t * axis
            return ((xi - w[0]) ** 2).sum() - ((xi - w[1]) ** 2).sum()

        cuts = [brentq(lambda t, e=e: u(t) - e, -1e6, 1e6, xtol=1e-15) for a in edges for e in (a, -a)]
        cuts = sorted({*np.linspace(-14, 14, 113), *(cut for cut in cuts if abs(cut) < 14)})
        t = np.concatenate([(a + b) / 2 + (b - a) / 2 * x for a, b in pairwise(cuts)])
        mass = np.concatenate([(b - a) / 2 * weights for a, b in pairwise(cuts)]) * norm.pdf(t)
        return centre + np.sqrt(variance) * t[:, None] * axis, mass

    return nodes


def quasi_random(dimension, power=18):
    """Sobol nodes, good to about 1e-3 for rules with steps."""
    points = ndtri(qmc.Sobol(dimension, seed=1).random_base2(power))
    return lambda centre, variance: (
        centre + np.sqrt(variance) * points,
        np.full(len(points), 1 / len(points)),
    )


def overlaps(w, M):
    return np.concatenate([w[:, :M].ravel(), (w @ w.T)[np.triu_indices(len(w))]])
