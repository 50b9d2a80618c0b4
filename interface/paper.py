"""Figures 1 to 8 of Biehl, Ghosh and Hammer, JMLR 8 (2007) 323-360, through the public API.

Each function draws the two panels of a figure, and returns their data as named tables.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from protodyn import best_linear_error, derive, plot, records
from protodyn.numerics.parallel import map_tasks
from protodyn.style import COLOURS, legend, save_picture

Tables = dict[str, records.Table]

SEED = 2007
DIGITS = 5
PRIORS = np.linspace(0.01, 0.99, 50).round(2)  # without 1/2, where LVQ+/- has no time to stop at
PATH_DATA: dict[str, Any] = {"lam": 1.2, "p_plus": 0.8}
STARTS: dict[str, dict[str, Any]] = {
    "a": {"R0": 0, "Q0": 0},
    "b": {"R0": [[0, 0.5], [0, 0.7]], "Q0": [[1.8, 0], [0, 2.9]]},
}
_FINAL = r"final error $\epsilon_g$"


def figure_1(left: Axes, right: Axes) -> Tables:
    """The data: 400 examples in 200 dimensions."""
    rng, dim, count = np.random.default_rng(SEED), 200, 400
    sigma = np.where(rng.random(count) < 0.4, 1, -1)
    B, plane = np.eye(2, dim), np.linalg.qr(rng.standard_normal((dim, 2)))[0].T
    xi = B[(1 - sigma) // 2] + np.where(sigma > 0, 1.2, 0.8)[:, None] * rng.standard_normal((count, dim))
    tables = {}
    for side, ax, axes, names in (("left", left, plane, ("w_1", "w_2")), ("right", right, B, ("B_+", "B_-"))):
        x, y = axes @ xi.T
        for label, colour, marker in zip((1, -1), COLOURS, "os", strict=False):
            mine = sigma == label
            ax.plot(x[mine], y[mine], marker, color=colour, markersize=3, label=rf"$\sigma = {label:+}$")
        ax.plot(*axes @ B.T, "k*", markersize=10, label="cluster centres")
        ax.set(xlabel=rf"$\xi \cdot {names[0]}$", ylabel=rf"$\xi \cdot {names[1]}$", aspect="equal")
        ax.set(xlim=(-4.5, 4.5), ylim=(-4.5, 4.5), title="a random plane" if ax is left else "the $B$ plane")
        tables[side] = {"sigma": sigma, "x": x, "y": y}
    legend(left)
    return tables


def figure_2(left: Axes, right: Axes) -> Tables:
    """LVQ1: order parameters, and self-averaging."""
    data: dict[str, Any] = {"lam": 2, "v_plus": 4, "v_minus": 9, "p_plus": 0.8, "eta": 1}
    curve = derive("lvq1").curve(np.linspace(0, 50, 501), **data)
    runs = derive("lvq1").simulate(50, dim=100, runs=100, seed=SEED, **data)
    plot(curve, runs, ax=left, show="overlaps")

    dims = 2 ** np.arange(3, 9)
    R = np.array(
        [derive("lvq1").simulate([10], dim=int(N), runs=4000, seed=SEED, **data).R[:, 0, 0, 0] for N in dims]
    )
    mean, variance, theory = (
        R.mean(axis=1),
        R.var(axis=1, ddof=1),
        derive("lvq1").curve([10], **data).R[0, 0, 0],
    )
    error = np.sqrt(variance / R.shape[1])
    right.errorbar(1 / dims, mean, error, fmt="o", color=COLOURS[0], markersize=4, label="mean of 4,000 runs")
    right.plot(0, theory, "k*", markersize=10, label="theory")
    right.plot(1 / dims, variance, "s", color=COLOURS[1], markersize=4, label="variance")
    right.plot(
        [0, 1 / 8], [0, np.mean(variance[-3:] * dims[-3:]) / 8], ":", color=COLOURS[1], label=r"$\propto 1/N$"
    )
    right.set(xlabel="$1/N$", ylabel=r"$R_{++}$ at $\alpha = 10$")
    legend(right)
    sizes = {
        "N": dims,
        "mean": mean,
        "mean_se": error,
        "variance": variance,
        "theory": np.full(len(dims), theory),
    }
    return {"left": curve.table(), "left_simulation": runs.table(), "right": sizes}


def figure_3(left: Axes, right: Axes) -> Tables:
    """LVQ1: learning curves, and paths for small rates."""
    lvq1 = derive("lvq1")
    curves = lvq1.curve(np.linspace(0, 200, 801), eta=[0.2, 1, 2], **PATH_DATA)
    slow = lvq1.small_rate().curve(np.linspace(0, 50, 1001), **PATH_DATA)
    plot(curves, ax=left).set_ylim(0.14, 0.3)
    _inset(left, slow, (0.14, 0.3))
    left.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(0.15, 1))
    runs = lvq1.small_rate().simulate(
        np.arange(2, 15, 2), eta=0.01, dim=200, runs=100, seed=SEED, **PATH_DATA
    )
    plot(slow, runs, ax=right, show="paths")
    return {"left": curves.table(), "inset_and_right": slow.table(), "right_simulation": runs.table()}


def figure_4(left: Axes, right: Axes) -> Tables:
    """The final errors of the three rules, against the prior."""
    tables = {}
    for side, ax, (v_plus, v_minus) in (("left", left, (1, 1)), ("right", right, (0.25, 0.81))):
        data: dict[str, Any] = {"lam": 1, "p_plus": PRIORS, "v_plus": v_plus, "v_minus": v_minus}
        errors = {
            "best linear": best_linear_error(**data),
            "LVQ1": _slow_lvq1(data),
            "LVQ+/- stopped": derive("lvq+-").small_rate().early_stopping(Q0=0, **data).error,
            "LFM": _final("lfm", **data),
        }
        tables[side] = _against(ax, "p_plus", PRIORS, errors)
        ax.set_title(f"$v_+ = {v_plus}$, $v_- = {v_minus}$")
    return tables


def figure_5(left: Axes, right: Axes) -> Tables:
    """LVQ+/-: divergence, and the minimum of the error."""
    data: dict[str, Any] = {"lam": 1, "p_plus": 0.8, "Q0": 0}
    runs = derive("lvq+-").simulate(10, dim=100, runs=100, seed=SEED, eta=0.5, **data)
    curve = runs.theory()
    plot(curve, runs, ax=left, show="overlaps").set_ylim(-12, 12)
    times = np.linspace(0, 7, 701)[1:]  # at 0 the prototypes coincide
    curves = derive("lvq+-").curve(times, eta=[0.5, 1, 2], **data)
    slow = derive("lvq+-").small_rate().curve(times, **data)
    plot(curves, ax=right).set_ylim(0.17, 0.26)
    _inset(right, slow, (0.17, 0.26))
    right.legend(frameon=False, fontsize="small", loc="lower right")
    return {
        "left": curve.table(),
        "left_simulation": runs.table(),
        "right": curves.table(),
        "inset": slow.table(),
    }


def figure_6(left: Axes, right: Axes) -> Tables:
    """LVQ+/- with early stopping, from two starts."""
    slow, tables = derive("lvq+-").small_rate(), {}
    paths = [slow.curve(4, **start, **PATH_DATA) for start in STARTS.values()]
    errors = {"best linear": best_linear_error(lam=1, p_plus=PRIORS)}
    for (name, start), path in zip(STARTS.items(), paths, strict=True):
        stop = slow.early_stopping(**start, **PATH_DATA)
        left.plot(*stop.R.T, "ko", markersize=5, zorder=3, label="least error" if name == "a" else None)
        tables[f"left_{name}"] = path.table()
        tables[f"left_{name}_stop"] = stop.table() | {
            f"R_{'+-'[k]}{'+-'[m]}": stop.R[k, m, None] for k, m in np.ndindex(2, 2)
        }
        errors[f"start ({name})"] = slow.early_stopping(lam=1, p_plus=PRIORS, **start).error
    plot(*paths, ax=left, show="paths", label=["start (a)", "start (b)"])
    left.set_aspect("equal", adjustable="box")
    left.set(xlim=(-3.5, 2), ylim=(-1, 3))
    tables["right"] = _against(right, "p_plus", PRIORS, errors)
    right.set_ylabel(r"least error $\epsilon_g$")
    return tables


def figure_7(left: Axes, right: Axes) -> Tables:
    """LFM: paths, and learning curves with the parameters that match the paper's plot, not its caption."""
    times = np.linspace(0, 200, 2001)
    a, b = (derive("lfm").curve(times, eta=1, **start, **PATH_DATA) for start in ({}, STARTS["b"]))
    plot(a, b, ax=left, show="paths", label=["start (a)", "start (b)"])
    curves = derive("lfm").curve(times, eta=[0.5, 1, 2], **PATH_DATA, Q0=1e-4)
    plot(curves, ax=right).set_ylim(0.19, 0.26)
    return {"left_a": a.table(), "left_b": b.table(), "right": curves.table()}


def figure_8(left: Axes, right: Axes) -> Tables:
    """LFM-W: the final error against the prior and the window, in the limit and at alpha = 4000."""
    errors = {
        "best linear": best_linear_error(p_plus=PRIORS),
        "delta = infinity": _final("lfm", p_plus=PRIORS),
    }
    errors |= {f"delta = {delta}": _final("lfm-w", delta=delta, p_plus=PRIORS) for delta in (6, 5)}
    errors["delta = 0.25, alpha = 4000"] = _late(delta=0.25, p_plus=PRIORS)
    # Up to delta = 4 eta v a limit is the end of a slow power law, which is costly: so, few points.
    priors = np.array([0.15, 0.35, 0.65, 0.85])
    narrow = {"delta = 0.25, limit": _final("lfm-w", delta=0.25, p_plus=priors)}
    tables = {"left": _against(left, "p_plus", PRIORS, errors)}
    tables["left_narrow_limit"] = _against(left, "p_plus", priors, narrow, fmt="o", colour=3)

    windows = np.arange(1, 101) / 4
    for colour, (lam, v) in enumerate([(1, 1), (2, 5)]):
        data: dict[str, Any] = {"p_plus": 0.6, "lam": lam, "v_plus": v, "v_minus": v}
        some, name = np.array([0.25, 2 * v, 4 * v, *windows[windows > 4 * v]]), f"lam = {lam}, v = {v}"
        limit = {f"{name}, limit": _final("lfm-w", delta=some, **data)}
        finite = {f"{name}, alpha = 4000": _late(delta=windows, **data)}
        tables[f"right_v{v}_limit"] = _against(right, "delta", some, limit, colour=colour)
        tables[f"right_v{v}_alpha4000"] = _against(right, "delta", windows, finite, colour=colour)
    return tables


FIGURES = dict(enumerate([figure_1, figure_2, figure_3, figure_4, figure_5, figure_6, figure_7, figure_8], 1))


def write_figures(numbers: Iterable[int], folder: Path, suffix: str = "png") -> list[Path]:
    """Write these figures on all cores, starting with the slowest."""
    ordered = sorted(set(numbers), key=lambda number: (number not in (4, 8), -number))
    write = partial(write_figure, folder=folder.resolve(), suffix=suffix)
    return [
        folder / path.name
        for path in sorted(map_tasks(write, ordered, processes=True, description="figures"))
    ]


def write_figure(number: int, folder: Path, suffix: str = "png") -> Path:
    """Write one figure into the folder, with a CSV file for each of its tables."""
    left, right = Figure(figsize=(10.4, 3.8), layout="constrained").subplots(1, 2)
    for ax in (left, right):
        ax.spines[["top", "right"]].set_visible(False)
    for panel, table in FIGURES[number](left, right).items():
        records.save_table(folder / f"figure{number}_{panel}.csv", table)
    save_picture(left, path := folder / f"figure{number}.{suffix}")
    return path


def _final(name: str, **data: Any) -> Any:
    return derive(name).limit(digits=DIGITS, eta=1, **data).error


def _late(**data: Any) -> Any:
    return derive("lfm-w").curve([4000], **data).error[:, 0]


def _slow_lvq1(data: Mapping[str, Any]) -> Any:
    """The limit for eta -> 0; or where that flow oscillates, the fixed point continued to eta = 0."""
    limit = derive("lvq1").small_rate().limit(digits=DIGITS, **data)
    error, restless = limit.error.copy(), np.isnan(limit.error)
    restless[[point for (point,) in limit.failures]] = False
    if restless.any():
        error[restless] = derive("lvq1").series(0, DIGITS, parameters={**data, "p_plus": PRIORS[restless]})[0]
    return error


def _against(
    ax: Axes, name: str, x: Any, errors: Mapping[str, Any], fmt: str = "-", colour: int = 0
) -> records.Table:
    """Errors against a parameter, from this colour on. Values at a finite time are dashed."""
    colours = iter(COLOURS[colour:])
    for label, y in errors.items():
        if label == "best linear":
            ax.plot(x, y, "k:", label=label, zorder=3)
        else:
            line = "--" if "alpha" in label else fmt
            ax.plot(x, y, line, color=next(colours), markersize=4, label=_mathematics(label))
    ax.set(xlabel=_mathematics(name), ylabel=_FINAL)
    legend(ax)
    return {name: x, **errors}


def _mathematics(label: str) -> str:
    for word, tex in {
        "delta": r"\delta",
        "alpha": r"\alpha",
        "lam": r"\lambda",
        "infinity": r"\infty",
    }.items():
        label = label.replace(word, f"${tex}$")
    return label.replace("p_plus", "$p_+$").replace("v =", "$v$ =")


def _inset(ax: Axes, curve: Any, limits: tuple[float, float]) -> None:
    inset = plot(curve, ax=ax.inset_axes((0.65, 0.58, 0.35, 0.39)), label=r"$\eta \to 0$", color="k")
    inset.set(ylabel="", ylim=limits)
    inset.xaxis.label.set_fontsize("small")
    inset.tick_params(labelsize="x-small")
