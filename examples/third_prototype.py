"""When does a third prototype help LVQ1 on unequal variances?

When it joins the wider class, and that class is wide enough. At eta=0.1 and alpha=2000, it hurts at a ratio
of variances of 1.19 and helps from 1.41 on. From 1.68 on it beats every plane, and at a ratio of 8 it takes
the error from 0.274 to 0.218. In the narrower class it hurts at every ratio tried.
"""

import numpy as np
from matplotlib import pyplot

from protodyn import Clusters, best_linear_error, derive

ratios = 2 ** np.linspace(0, 3, 13)
data = {"lam": 1, "p_plus": 0.5, "v_plus": 0.5 * ratios, "v_minus": 0.5}
models = {
    "two prototypes": (1, -1),
    "third in the wide class": (1, 1, -1),
    "third in the narrow class": (1, -1, -1),
}

errors = {
    name: derive("lvq1", Clusters(prototypes=labels)).curve([2000], eta=0.1, **data).error[:, 0]
    for name, labels in models.items()
}
errors["best linear error"] = best_linear_error(**data)
print("v_plus/v_minus", *errors, sep="  ")
for ratio, *row in zip(ratios, *errors.values(), strict=True):
    print(
        f"{ratio:14.2f}",
        *(f"{error:{len(name)}.5f}" for name, error in zip(errors, row, strict=True)),
        sep="  ",
    )

figure, ax = pyplot.subplots(figsize=(5.2, 3.6), layout="constrained")
for (name, error), style in zip(errors.items(), ("-", "--", "-.", "k:"), strict=True):
    ax.plot(ratios, error, style, label=name)
ax.set(xlabel="$v_+ / v_-$", ylabel=r"$\epsilon_g$")
ax.legend(frameon=False)
figure.savefig("third_prototype.png", dpi=150)
