"""Does weight decay help LVQ1 under drift?

At a fixed rate, yes, if the drift is fast: at eta=1 and drift 1, the best decay takes the error from 0.381
to 0.269. At drift 0.01 the best decay is none. With these equal priors, a tuned rate without decay does
exactly as well wherever decay helps, so decay only makes up for a rate that is too small.
"""

import numpy as np
from matplotlib import pyplot

from protodyn import Clusters, derive

drifts = np.geomspace(0.01, 1, 9)
data = {"lam": 1, "p_plus": 0.5, "v_plus": 0.4, "v_minus": 0.4, "nu": drifts}
end = 200  # by then the error has settled
lvq1 = derive("lvq1", Clusters(drift="nu", decay="gamma"))

plain = lvq1.curve([end], eta=1, gamma=0, **data).error[:, 0]
decayed = lvq1.tune(end, eta=1, over={"gamma": (0, 5)}, **data)
tuned = lvq1.tune(end, gamma=0, over={"eta": (0.01, 20)}, **data)
print("drift  no decay  best decay (gamma)  best rate (eta)")
for row in zip(
    drifts, plain, decayed.error, decayed.values["gamma"], tuned.error, tuned.values["eta"], strict=True
):
    print("{:5.3f}  {:8.5f}  {:10.5f} ({:5.3f})  {:8.5f} ({:4.2f})".format(*row))

figure, ax = pyplot.subplots(figsize=(5.2, 3.6), layout="constrained")
ax.plot(drifts, plain, label=r"$\eta = 1$, no decay")
ax.plot(drifts, decayed.error, label=r"$\eta = 1$, best decay")
ax.plot(drifts, tuned.error, "o", fillstyle="none", label=r"best $\eta$, no decay")
ax.set(xscale="log", xlabel="drift", ylabel=r"$\epsilon_g$")
ax.legend(frameon=False)
figure.savefig("decay_under_drift.png", dpi=150)
