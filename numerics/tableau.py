"""Prince's (2018) Runge-Kutta method of order 7, with an embedded solution of order 5 and a continuous one of
order 6. It needs a quarter fewer rates than Dormand and Prince's for the same error, and half the steps.

Each set of weights multiplies the first stage's increment k_0, and then the later stages' differences
k_j - k_0. So a constant rate is integrated without rounding.
"""

import numpy as np

from protodyn.numerics import Floats


def _padded(*rows: tuple[float, ...]) -> Floats:
    return np.array([(*row, *[0] * (STAGES + 1 - len(row))) for row in rows], np.float64)


STAGES = 10
# fmt: off
# The first column is each stage's time. The last row is the solution, whose rate also begins the next step.
A = _padded(
    (0,),
    (1/6,),
    (1/4, 3/16),
    (1/2, -3/4, 1),
    (1/2, 0, 1/3, 1/12),
    (3/16, 135/1024, -3/256, -57/4096, 45/4096),
    (3/16, 0, -117/1024, 207/16384, -135/16384, 15/64),
    (3/5, 0, 36/625, -288/15625, 4023/15625, -14592/78125, 33792/78125),
    (6/7, 0, 4580136/2000033, -419616/2000033, -2586870/2000033, -8901120/2000033, 3840000/1294139,
        30234375/22000363),
    (1, 0, -19396/1281, 944/1281, 105447/10675, 494336/19215, -213085184/15852375, -2575625/380457,
        530621/617625),
    (1, 0, 0, 0, 88/375, 0, 2097152/7239375, 3125/21384, 285719/1215000, 61/1560),
)
ERROR = _padded(
    (1, 0, 1/2, 1/40, -1/5, -128/225, 45568/96525, 34625/76032, 31213/172800, 175/3328)
) - A[-1]
# Row q is the coefficient of theta^(q + 2) at the fraction theta of a step; that of theta is k_0.
DENSE = _padded(
    (0, 0, 0, 0, -432/25, 0, 524288/53625, 3125/198, -16807/4500, 19764/302107, 45225/46478),
    (0, 0, 0, 0, 528/5, 0, -3670016/96525, -59375/594, 16807/675, -160857/604214, -157380/23239),
    (0, 0, 0, 0, -5448/25, 0, 29360128/482625, 1559375/7128, -4823609/81000, -2003423/2416856, 844295/46478),
    (0, 0, 0, 0, 23696/125, 0, -12058624/268125, -59375/297, 1025227/16875, 3669821/1510535, -485844/23239),
    (0, 0, 0, 0, -896/15, 0, 3670016/289575, 175000/2673, -134456/6075, -1233176/906321, 198464/23239),
)
# fmt: on
