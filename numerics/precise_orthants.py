"""The functions of `orthants` for mpmath numbers, at the current `mpmath.mp.dps`.

The accuracy is absolute. orthant2 also keeps every digit of a small probability, down to 1e-400.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Any, TypeAlias

from mpmath import mp
from mpmath.libmp import to_fixed

# mpmath ships no types. Arguments may be anything that mpmath converts to a real number.
Real: TypeAlias = Any
Correlations: TypeAlias = dict[tuple[int, int], Real]

# Covers the rounding in sums of up to a million terms.
_GUARD_BITS = 24
# 2^-1330 = 1e-400: the most that orthant2 spends on cancellation in the tail.
_TAIL_BITS = 1330


def orthant2(h1: Real, h2: Real, r12: Real) -> Real:
    """P(x1 < h1, x2 < h2) for standard normals with correlation r12."""
    extra = 8
    while True:
        with mp.extraprec(extra):
            p = _orthant((h1, h2), (r12,), rounded=False)
        if mp.isnan(p) or p > mp.ldexp(1, -extra - 8):
            return +p
        if extra == _TAIL_BITS:
            return mp.zero if p < mp.ldexp(1, -extra - mp.prec) else +p
        # A value above the noise shows how many bits cancelled; one below it only that all of them did.
        lost = -mp.mag(p) if p > mp.ldexp(1, -extra - mp.prec) else 2 * (extra + mp.prec)
        extra = min(lost + 8, _TAIL_BITS)


def orthant3(h1: Real, h2: Real, h3: Real, r12: Real, r13: Real, r23: Real) -> Real:
    """P(x1 < h1, x2 < h2, x3 < h3) for standard normals with correlations r_ij."""
    return _orthant((h1, h2, h3), (r12, r13, r23))


def orthant4(
    h1: Real, h2: Real, h3: Real, h4: Real, r12: Real, r13: Real, r14: Real, r23: Real, r24: Real, r34: Real
) -> Real:
    """P(x1 < h1, ..., x4 < h4) for standard normals with correlations r_ij."""
    return _orthant((h1, h2, h3, h4), (r12, r13, r14, r23, r24, r34))


def _orthant(limits: Sequence[Real], correlations: Sequence[Real], rounded: bool = True) -> Real:
    with mp.extraprec(_GUARD_BITS):
        limits, correlations = [mp.convert(x) for x in limits], [mp.convert(x) for x in correlations]
        if any(mp.isnan(x) for x in (*limits, *correlations)):
            return mp.nan
        r: Correlations = {(i, i): mp.one for i in range(len(limits))}
        for (i, j), value in zip(combinations(range(len(limits)), 2), correlations, strict=True):
            r[i, j] = r[j, i] = max(-mp.one, min(value, mp.one))
        p = max(mp.zero, min(_probability(dict(enumerate(limits)), r), mp.one))
    return +p if rounded else p


def _far() -> float:
    """The limit beyond which exp(-h^2 / 2) is below the working precision."""
    return math.sqrt(2 * math.log(2) * mp.prec)


def _normal_cdf(x: Real) -> Real:
    # erf is much faster than erfc in mpmath, and absolute accuracy is enough.
    return mp.mpf(x > 0) if abs(x) > _far() else (1 + mp.erf(x * mp.sqrt(0.5))) / 2


def _probability(h: dict[int, Real], r: Correlations) -> Real:
    """P(x_i < h[i] for every key i), by removing one variable at a time."""
    if any(limit < -_far() for limit in h.values()):
        return mp.zero
    h = {i: limit for i, limit in h.items() if limit < _far()}
    if len(h) < 2:
        return mp.fprod(_normal_cdf(limit) for limit in h.values())
    pairs = list(combinations(h, 2))
    i, j = max(pairs, key=lambda pair: abs(r[pair]))
    if abs(r[i, j]) == 1:
        rest = {k: h[k] for k in h if k != j}
        if r[i, j] > 0:
            return _probability(rest | {i: min(h[i], h[j])}, r)
        return _probability(rest, r) - _probability(rest | {i: -h[j]}, r) if h[i] > -h[j] else mp.zero
    if len(h) == 2:
        return _bivariate(h[i], h[j], r[i, j], mp.sqrt((1 - r[i, j]) * (1 + r[i, j])))
    if len(h) == 3 and not any(h.values()):
        return (1 + 2 * mp.fsum(mp.asin(r[pair]) for pair in pairs) / mp.pi) / 8
    loosest = min(h, key=lambda i: max(abs(r[i, k]) for k in h if k != i))
    rest = {k: h[k] for k in h if k != loosest}
    return _normal_cdf(h[loosest]) * _probability(rest, r) + _coupling(loosest, h, r)


def _bivariate(h: Real, k: Real, r: Real, sine: Real) -> Real:
    """Owen's formula for orthant2, given sine = sqrt(1 - r^2)."""
    if not h and not k:
        return mp.atan2(sine, -r) / (2 * mp.pi)
    if not sine:
        return _normal_cdf(min(h, k)) if r > 0 else max(_normal_cdf(h) - _normal_cdf(-k), mp.zero)
    # Near r = +-1, 1 - |r| is known better from the sine than from r.
    sign, gap = (1 if r > 0 else -1), sine * sine / (1 + abs(r))
    p = mp.mpf(-0.5 if (h < 0) != (k < 0) else 0)
    for x, other in ((h, k), (k, h)):
        g = (other - sign * x + sign * gap * x) / sine
        cdf = _normal_cdf(x)
        if abs(g) <= abs(x):
            p += cdf / 2 - _owen(x, g / x)
        else:
            # T(x, g/x) + T(g, x/g) = (Phi(x) + Phi(g)) / 2 - Phi(x) Phi(g), less 1/2 if the signs differ.
            p += (cdf - 0.5) * _normal_cdf(g) + _owen(g, x / g) + (0.5 if (g < 0) != (x < 0) else 0)
    return p


def _owen(h: Real, a: Real) -> Real:
    """Owen's T(h, a) for |a| <= 1, summed in fixed point. With p = a^2 / (1 + a^2), q = h^2 (1 + a^2) / 2,

    T = a exp(-q) / (2 pi (1 + a^2)) sum_n p^n (2n)!! / (2n + 1)!! sum_{i <= n} q^i / i!.

    This is Euler's series for the arctangent with Poisson weights: positive terms, one bit or more each.
    """
    if abs(h) > _far():
        return mp.zero
    bits, stretch = mp.prec, 1 + a * a
    p, pq = to_fixed((a * a / stretch)._mpf_, bits), to_fixed(((a * h) ** 2 / 2)._mpf_, bits)
    total = term = newest = 1 << bits
    n = 0
    while term > total >> bits:
        n += 2
        newest = (newest * pq >> (bits - 1)) // (n + 1)
        term = (term * p >> bits) * n // (n + 1) + newest
        total += term
    return mp.ldexp(total, -bits) * a * mp.exp(-h * h * stretch / 2) / (2 * mp.pi * stretch)


def _coupling(i: int, h: dict[int, Real], r: Correlations) -> Real:
    """The change in P as the correlations of x_i grow from zero, on the path of `orthants._coupling`."""
    edges = [_edge(i, j, h, r) for j in h if j != i and r[i, j]]
    if not edges:
        return mp.zero
    bits = mp.prec - _GUARD_BITS // 2
    closest = mp.sqrt(min(1 - abs(r[i, j]) for j in h if j != i))
    scale = mp.sqrt(max(min(free for _, free in edges), mp.ldexp(closest, -bits))) / 2
    # The integrand is bounded within this distance of the real x axis; Gaussian factors halve it.
    strip = 0.6 if any(h.values()) else 1.3
    top, total = mp.asinh(1 / scale), mp.zero
    while top > 0:
        width = min(top, 2)
        y = scale * mp.sinh(top)
        share = min(y, y * y / closest)
        # n nodes leave an error rho^(-2n) of the panel's share of P, with log(rho) = asinh(2 strip / width).
        nodes = (bits + min(mp.mag(share), 0)) * math.log(2) / (2 * math.asinh(2 * strip / width))
        for node, weight in _gauss(8 * max(math.ceil(nodes / 8), 1), mp.prec):
            x = top - width * node
            y = scale * mp.sinh(x)
            w = 2 / (1 + y * y)
            t, lag, slack = w - 1, w * y * y, (w * y) ** 2
            total += width * weight * mp.cosh(x) * y * w * w * sum(rate(t, lag, slack) for rate, _ in edges)
        top -= width
    return total * scale / (2 * mp.pi)


def _edge(
    i: int, j: int, h: dict[int, Real], r: Correlations
) -> tuple[Callable[[Real, Real, Real], Real], Real]:
    """2 pi r_ij dP/dr_ij as a function of t, 1 - t and 1 - t^2, and the variance of x_i given the others.

    The notation is that of `orthants._edge`.
    """
    others = [k for k in h if k not in (i, j)]
    a, b = others[0], others[-1]
    with mp.workprec(4 * mp.prec):  # the minors have degree up to four, and P depends on their roots
        c = {(k, l): r[k, l] - r[k, j] * r[l, j] for k in h for l in h}
        d = {(k, l): c[i, i] * c[k, l] - c[i, k] * c[i, l] for k in others for l in others}
        g = {k: h[k] - r[k, j] * h[j] for k in h}
        before = max(c[a, a] * c[b, b] - c[a, b] ** 2, 0)
        after = max(min((d[a, a] * d[b, b] - d[a, b] ** 2) / c[i, i], before), 0)
    variance = {k: max(d[k, k], 0) for k in others}
    free = min(after / before if before else 1, *(variance[k] / c[k, k] for k in others))
    centred = not any(h.values())

    def rate(t: Real, lag: Real, slack: Real) -> Real:
        t2 = t * t
        deviation = mp.sqrt(slack + t2 * c[i, i])
        density, limits = r[i, j] / deviation, [0, 0]
        if not centred:
            z = (g[i] + lag * r[i, j] * h[j]) / deviation
            if abs(z) > _far():
                return mp.zero
            density *= mp.exp(-(h[j] ** 2 + z * z) / 2)
            limits = [
                (g[k] * deviation - t * c[i, k] * z) / mp.sqrt(slack * c[k, k] + t2 * variance[k])
                for k in others
            ]
        if a == b:
            return density * _normal_cdf(limits[0])
        sine, cosine = mp.sqrt(slack * before + t2 * after) * deviation, slack * c[a, b] + t2 * d[a, b]
        norm = mp.hypot(sine, cosine) or mp.one
        return density * _bivariate(limits[0], limits[1], cosine / norm, sine / norm)

    return rate, free


@cache
def _gauss(n: int, precision: int) -> tuple[tuple[Real, Real], ...]:
    """Gauss-Legendre (node, weight) pairs on [0, 1] for even n, by Newton's method in fixed point."""
    bits = precision + _GUARD_BITS
    one = 1 << bits
    rule = []
    for index in range(n // 2):
        x = int(mp.ldexp(math.cos(math.pi * (index + 0.75) / (n + 0.5)), bits))
        step = one
        while abs(step) >> (_GUARD_BITS // 2):
            previous, value = one, x
            for k in range(2, n + 1):
                previous, value = value, ((2 * k - 1) * (x * value >> bits) - (k - 1) * previous) // k
            sine2 = one - (x * x >> bits)
            slope = (n * (previous - (x * value >> bits)) << bits) // sine2
            step = (value << bits) // slope
            x -= step
        weight = mp.ldexp(1, 3 * bits) / (sine2 * slope * slope)
        rule += [(mp.ldexp(one + x, -bits - 1), weight), (mp.ldexp(one - x, -bits - 1), weight)]
    return tuple(rule)
