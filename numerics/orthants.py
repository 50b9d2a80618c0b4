"""P(x_i < h_i for all i) for two, three and four standard normals with correlations r_ij.

Everything follows from Plackett's identity: dP/dr_ij is the density of (x_i, x_j) at (h_i, h_j) times the
conditional probability of the other inequalities. The quadrature rules are fixed in advance, so no input
can make them fail to stop. Limits may be infinite, correlations are clamped to [-1, 1], and NaN gives NaN.

The stated errors take the arguments as exact. Rounding a correlation by 1e-16 itself moves P by up to
1e-16 / sqrt(1 - r^2), and a matrix that rounding has made indefinite defines P no better than that.

The functions use only `math` and tuples, so that numba can compile them and the source can stand alone.
Compile them without `fastmath`, which would remove the NaN tests and the compensation in `_minor`.
"""

import math

import numpy as np

# Twelve Gauss-Legendre (node, weight) pairs on [0, 1]. The error is about rho^-24 for an integrand that is
# analytic in the Bernstein ellipse rho; the panels below keep rho near 4 or above, where this is 4e-15.
_GAUSS = tuple(
    (float(1 + node) / 2, float(weight) / 2)
    for node, weight in zip(*np.polynomial.legendre.leggauss(12), strict=True)
)

# Phi(-40) = 4e-350 underflows, so a limit beyond 40 is as good as infinite.
_FAR = 40.0

# An unevaluated sum of two floats, good to 32 digits.
_Wide = tuple[float, float]
# What `_rate` needs to know about one correlation; see `_edge`.
_Other = tuple[float, float, float, float]
_Edge = tuple[float, float, float, float, float, float, _Other, _Other]


def _clamp(x: float, bound: float) -> float:
    """x within [-bound, bound]; unlike min and max, this always keeps a NaN."""
    return bound if x > bound else -bound if x < -bound else float(x)


def _normal_cdf(x: float) -> float:
    return 0.5 * math.erfc(-x * math.sqrt(0.5))


def orthant2(h1: float, h2: float, r12: float) -> float:
    """P(x1 < h1, x2 < h2), to 1e-15 absolutely and, down to underflow, to 1e-9 relatively."""
    h1, h2, r12 = _clamp(h1, _FAR), _clamp(h2, _FAR), _clamp(r12, 1.0)
    if math.isnan(h1 + h2 + r12):
        return math.nan
    p = _bivariate(h1, h2, r12, math.sqrt((1.0 - abs(r12)) / (1.0 + abs(r12))))
    # Above 1e-5, an absolute error of 1e-15 is a relative error of 1e-10.
    return _clamp(p, 1.0) if p > 1e-5 else _bivariate_tail(h1, h2, r12)


def _bivariate(h: float, k: float, sign: float, u: float) -> float:
    """orthant2 to absolute accuracy, given the sign of r and u = sqrt((1 - |r|) / (1 + |r|)).

    For r > 0, with A = (h - k)^2 / 8 and B = (h + k)^2 / 8, Plackett's identity reads

        dP/du = -exp(-A (1 + 1/u^2) - B (1 + u^2)) / (pi (1 + u^2)).

    It is integrated from the nearer of u = 1 (independence) and u = 0 (equality).
    For r < 0, P(h, k, r) = Phi(h) - P(h, -k, -r).
    """
    sign = math.copysign(1.0, sign)
    A, B = 0.125 * (h - sign * k) ** 2, 0.125 * (h + sign * k) ** 2
    total = 0.0
    if u > 0.45:  # |r| < 0.66, where the singularity at u = 0 leaves rho > 5
        for node, weight in _GAUSS:
            v2 = (u + (1.0 - u) * node) ** 2
            total += weight / (1.0 + v2) * math.exp(-(A / v2 + B) * (1.0 + v2))
        return _normal_cdf(h) * _normal_cdf(k) + sign * (1.0 - u) * total / math.pi
    if u > 1e-17:
        # Expand exp(-B (1 + v^2)) / (1 + v^2) in powers of -v^2. The coefficients are Poisson sums, at most
        # 1, and the moments m_n = int_0^u (-v^2)^n exp(-A (1 + 1/v^2)) dv follow by parts.
        boundary = u * math.exp(-A - A / (u * u))
        moment = boundary - math.sqrt(math.pi * A) * math.exp(-A) * math.erfc(math.sqrt(A) / u)
        poisson = coefficient = math.exp(-B)
        n = 0.0
        while abs(boundary) > 1e-17:  # at most 24 terms; |m_n| < |boundary| / (2n + 1)
            total += coefficient * moment
            n += 1.0
            boundary *= -u * u
            moment = (boundary + 2.0 * A * moment) * (1.0 / (2.0 * n + 1.0))
            poisson *= B / n
            coefficient += poisson
    return _degenerate(h, k, sign) - sign * total / math.pi


def _degenerate(h: float, k: float, sign: float) -> float:
    """orthant2 at r = sign = +-1."""
    low, high = (h, k) if h < k else (k, h)
    if sign > 0.0:
        return _normal_cdf(low)
    if h + k > 1e-6:
        return _normal_cdf(low) - _normal_cdf(-high)
    # The difference would cancel on so short an interval; the midpoint rule is good to 1e-10 relatively.
    return (h + k) * math.exp(-0.125 * (h - k) * (h - k)) / math.sqrt(math.tau) if h + k > 0.0 else 0.0


def _bivariate_tail(h: float, k: float, r: float) -> float:
    """orthant2 to relative accuracy: from r = -1 upwards, nothing is subtracted.

    With A and B as in `_bivariate` and s = exp(x) = (1 + r) / (1 - r),

        dP/dx = exp(-A - B - A s - B / s) sqrt(s) / (2 pi (1 + s)).
    """
    if abs(r) == 1.0:
        return _degenerate(h, k, r)
    # The offset keeps the quotients finite and changes no digit of the integrand.
    A, B = 0.125 * (h - k) ** 2 + 1e-100, 0.125 * (h + k) ** 2 + 1e-100
    end = (1.0 + r) / (1.0 - r)
    peak = min(math.sqrt(B / A), end)
    level = A * peak + B / peak
    total = 0.0
    if A + B + level < 745.0:  # exp(-745) is the smallest float
        # Keep the range in which the exponential is within exp(-30) = 1e-13 of its peak, and sqrt(s) within
        # the same factor of its largest value.
        level += 30.0
        root = 0.5 * (level + math.sqrt(level * level - 4.0 * A * B))
        top = math.log(min(root / A, end))
        span = min(top - math.log(B / root), 60.0 + abs(top))
        panels = 3 + int(0.6 * span)  # found by trial to give 1e-10
        for panel in range(panels):
            for node, weight in _GAUSS:
                s = math.exp(top - span * (panel + node) / panels)
                total += weight * math.sqrt(s) / (1.0 + s) * math.exp(-A - B - A * s - B / s)
        total *= span / (2.0 * math.pi * panels)
    return _degenerate(h, k, -1.0) + total


def orthant3(h1: float, h2: float, h3: float, r12: float, r13: float, r23: float) -> float:
    """P(x1 < h1, x2 < h2, x3 < h3), to 1e-14 absolutely; negative correlations cancel in the tail."""
    h1, h2, h3 = _clamp(h1, _FAR), _clamp(h2, _FAR), _clamp(h3, _FAR)
    r12, r13, r23 = _clamp(r12, 1.0), _clamp(r13, 1.0), _clamp(r23, 1.0)
    if math.isnan(h1 + h2 + h3 + r12 + r13 + r23):
        return math.nan
    while abs(r23) < max(abs(r12), abs(r13)):  # rotate the closest pair to the end
        h1, h2, h3, r12, r13, r23 = h2, h3, h1, r23, r12, r13
    if h1 == h2 == h3 == 0.0:
        return _within(0.125 + (math.asin(r12) + math.asin(r13) + math.asin(r23)) / (4.0 * math.pi), 0.5)
    if r23 == 1.0:
        return orthant2(h1, min(h2, h3), r12)
    if r23 == -1.0:
        return _within(orthant2(h1, h2, r12) - orthant2(h1, -h3, r12), 1.0)
    rest = orthant2(h2, h3, r23)
    coupling = _coupling(h1, h2, h3, math.inf, r12, r13, 0.0, r23, 0.0, 0.0)
    return _within(_normal_cdf(h1) * rest + coupling, min(rest, _normal_cdf(h1)))


def orthant4(
    h1: float,
    h2: float,
    h3: float,
    h4: float,
    r12: float,
    r13: float,
    r14: float,
    r23: float,
    r24: float,
    r34: float,
) -> float:
    """P(x1 < h1, ..., x4 < h4), to 1e-14 absolutely; much faster when every limit is zero."""
    h1, h2, h3, h4 = _clamp(h1, _FAR), _clamp(h2, _FAR), _clamp(h3, _FAR), _clamp(h4, _FAR)
    r12, r13, r14 = _clamp(r12, 1.0), _clamp(r13, 1.0), _clamp(r14, 1.0)
    r23, r24, r34 = _clamp(r23, 1.0), _clamp(r24, 1.0), _clamp(r34, 1.0)
    if math.isnan(h1 + h2 + h3 + h4 + r12 + r13 + r14 + r23 + r24 + r34):
        return math.nan
    # Move the closest pair to the end: first x1 out of it, by rotating all four, then x2, by rotating three.
    while max(abs(r23), abs(r24), abs(r34)) < max(abs(r12), abs(r13), abs(r14)):
        h1, h2, h3, h4, r12, r13, r14, r23, r24, r34 = h2, h3, h4, h1, r23, r24, r12, r34, r13, r14
    while abs(r34) < max(abs(r23), abs(r24)):
        h2, h3, h4, r12, r13, r14, r23, r24, r34 = h3, h4, h2, r13, r14, r12, r34, r23, r24
    if r34 == 1.0:
        return orthant3(h1, h2, min(h3, h4), r12, r13, r23)
    if r34 == -1.0:
        return _within(orthant3(h1, h2, h3, r12, r13, r23) - orthant3(h1, h2, -h4, r12, r13, r23), 1.0)
    rest = orthant3(h2, h3, h4, r23, r24, r34)
    return _within(_normal_cdf(h1) * rest + _coupling(h1, h2, h3, h4, r12, r13, r14, r23, r24, r34), rest)


def _within(p: float, bound: float) -> float:
    return min(max(p, 0.0), bound)


def _coupling(
    h1: float,
    h2: float,
    h3: float,
    h4: float,
    r12: float,
    r13: float,
    r14: float,
    r23: float,
    r24: float,
    r34: float,
) -> float:
    """The change in P as the correlations t r_1j grow from t = 0 to 1. Needs every |r| < 1.

    With t = (1 - y^2) / (1 + y^2), the integrand is singular only at imaginary y, where a covariance
    determinant vanishes, and no nearer to 0 than half the deviation of x1 given the others. Setting
    y = scale sinh(x) keeps all those points pi/2 away from the real x axis, however small the scale is.
    """
    edge2, free2, before, after = _edge(h1, h2, h3, h4, r12, r13, r14, r23, r24, r34)
    edge3, free3, _, _ = _edge(h1, h3, h4, h2, r13, r14, r12, r34, r23, r24)
    edge4, free4, _, _ = _edge(h1, h4, h2, h3, r14, r12, r13, r24, r34, r23)
    centred = h1 == h2 == h3 == h4 == 0.0
    # Structure below y holds a share y^2 / sqrt(1 - r_1j^2) of P; 1e-15 of it may go unresolved.
    floor = 1e-15 * math.sqrt(1.0 - max(abs(r12), abs(r13), abs(r14)))
    scale = 0.5 * math.sqrt(max(min(free2, free3, free4, after / before if before > 0.0 else 1.0), floor))
    top = math.asinh(1.0 / scale)
    # Gaussian factors stay bounded only within pi/4 of the axis, so they need narrower panels. Panels widen
    # as y falls, since they hold less of P. Widths and growth were found by trial to give 1e-14.
    width = 1.5 if centred else 0.7
    total = 0.0
    while top > 0.0:
        width = min(width, top)
        for node, weight in _GAUSS:
            grown = math.exp(top - width * node)
            shrunk = 1.0 / grown
            y = 0.5 * scale * (grown - shrunk)
            w = 2.0 / (1.0 + y * y)
            t, lag, slack = w - 1.0, w * y * y, (w * y) ** 2 + 1e-100  # the offset keeps variances positive
            volume = math.sqrt(slack * before + t * t * after)
            rate = 0.0
            for edge in (edge2, edge3, edge4):
                rate += _rate(edge, t, lag, slack, volume, centred)
            total += width * weight * (grown + shrunk) * y * w * w * rate
        top -= width
        width *= 1.2 if centred else 1.1
    return total * scale / (4.0 * math.pi)


def _edge(
    h1: float,
    hj: float,
    ha: float,
    hb: float,
    r1j: float,
    r1a: float,
    r1b: float,
    rja: float,
    rjb: float,
    rab: float,
) -> tuple[_Edge, float, float, float]:
    """What does not depend on t in the term of r_1j; a and b are the other two variables.

    Returns the data for `_rate`, the variance of x1 given (xj, xa), and the determinant of the correlation
    matrix at t = 0 and at t = 1. Here c is the covariance given xj, d / c11 is that given xj and x1, and g
    is a limit less its mean given xj. P depends on square roots of these minors, hence the 32 digits.
    """
    one, x1, xa, xb = (1.0, 0.0), (r1j, 0.0), (rja, 0.0), (rjb, 0.0)
    c11, caa, cbb = _minor(one, one, x1, x1), _minor(one, one, xa, xa), _minor(one, one, xb, xb)
    c1a, c1b = _minor(one, (r1a, 0.0), x1, xa), _minor(one, (r1b, 0.0), x1, xb)
    cab = _minor(one, (rab, 0.0), xa, xb)
    daa, dbb, dab = _minor(c11, caa, c1a, c1a), _minor(c11, cbb, c1b, c1b), _minor(c11, cab, c1a, c1b)
    before = max(_minor(caa, cbb, cab, cab)[0], 0.0)
    after = _within(_minor(daa, dbb, dab, dab)[0] / c11[0], before)
    va, vb = max(daa[0], 0.0), max(dbb[0], 0.0)
    g1, ga, gb = _residual(h1, hj, r1j), _residual(ha, hj, rja), _residual(hb, hj, rjb)
    edge = (r1j, c11[0], cab[0], dab[0], hj, g1, (ga, c1a[0], caa[0], va), (gb, c1b[0], cbb[0], vb))
    return edge, va / caa[0], before, after


def _rate(edge: _Edge, t: float, lag: float, slack: float, volume: float, centred: bool) -> float:
    """2 pi r_1j dP/dr_1j at t, given lag = 1 - t, slack = 1 - t^2 and the root of the determinant."""
    r, c11, cab, dab, hj, g1, (ga, c1a, caa, daa), (gb, c1b, cbb, dbb) = edge
    if r == 0.0:
        return 0.0
    deviation = math.sqrt(slack + t * t * c11)
    # Sine and cosine of the angle between xa and xb given x1 and xj, up to a common factor.
    sine, cosine = volume * deviation, slack * cab + t * t * dab
    if centred:
        return r / deviation * (0.25 + math.atan(cosine / (sine + 1e-200)) * (0.5 / math.pi))
    z = (g1 + lag * r * hj) / deviation
    density = r / deviation * math.exp(-0.5 * (hj * hj + z * z))
    if density == 0.0:
        return 0.0
    sa, sb = math.sqrt(slack * caa + t * t * daa), math.sqrt(slack * cbb + t * t * dbb)
    za, zb = (ga * deviation - t * c1a * z) / sa, (gb * deviation - t * c1b * z) / sb
    # Given x1 and xj, a limit beyond _FAR always holds; for three variables, one of the two is infinite.
    if max(za, zb) > _FAR:
        return density * _normal_cdf(min(za, zb))
    return density * _bivariate(za, zb, cosine, min(sine / (sa * sb + abs(cosine)), 1.0))


def _residual(h: float, k: float, r: float) -> float:
    """h - r k, without cancellation when r is near +-1 and h near +-k."""
    sign = math.copysign(1.0, r)
    return (h - sign * k) + (sign - r) * k


def _minor(a: _Wide, b: _Wide, c: _Wide, d: _Wide) -> _Wide:
    """a b - c d, with an error of 1e-32 of the larger product."""
    left, right = _product(a, b), _product(c, d)
    high = left[0] - right[0]
    taken = high - left[0]
    low = (left[0] - (high - taken)) - (right[0] + taken) + (left[1] - right[1])
    total = high + low
    return total, low - (total - high)


def _product(a: _Wide, b: _Wide) -> _Wide:
    """Dekker's product: multiplying by 2^27 + 1 splits a float into halves whose products are exact."""
    x, y = a[0], b[0]
    x_big, y_big = 134217729.0 * x, 134217729.0 * y
    x_high, y_high = x_big - (x_big - x), y_big - (y_big - y)
    x_low, y_low = x - x_high, y - y_high
    high = x * y
    low = (x_high * y_high - high) + x_high * y_low + x_low * y_high + x_low * y_low
    return high, low + (x * b[1] + a[1] * y)
