"""Does annealing eta beat every constant eta?

Yes, for LVQ1 at lam=1.2 and p_plus=0.8. At alpha=100 the best constant rate, 0.43, has the error 0.14806.
The best schedule eta0/(1 + alpha/tau), with eta0=5.5 and tau=2.9, has 0.14506. No plane does better than
0.13581.
"""

import numpy as np

from protodyn import best_linear_error, derive

data = {"lam": 1.2, "p_plus": 0.8}
schedule, end = "eta0/(1 + alpha/tau)", 100
lvq1 = derive("lvq1")

constant = lvq1.tune(end, over={"eta": (0.01, 10)}, **data)
annealed = lvq1.tune(end, eta=schedule, over={"eta0": (0.01, 10), "tau": (0.1, 1000)}, **data)
floor = best_linear_error(**data)
print(f"constant: {constant}\nannealed: {annealed}\nbest linear error: {floor:.8g}")

times = np.geomspace(0.5, end, 200)
ax = lvq1.curve(times, **constant.values, **data).plot(label="best constant rate")
lvq1.curve(times, eta=schedule, **annealed.values, **data).plot(ax, label="best annealed rate")
ax.axhline(floor, color="grey", linestyle=":", label="best linear error")
ax.set(xscale="log")
ax.legend(frameon=False)
ax.figure.savefig("annealing.png", dpi=150)
