"""Time contenders side by side, and print the rows of a Markdown table."""

import time
from collections.abc import Callable


def side_by_side(*contenders: Callable[[], object], rounds: int = 7, least: float = 0.05) -> list[float]:
    """The best seconds a call of each, taking turns, after one call to warm up."""
    best = [float("inf")] * len(contenders)
    for contender in contenders:
        contender()
    for _ in range(rounds):
        for i, contender in enumerate(contenders):
            start, calls = time.perf_counter(), 0
            while (spent := time.perf_counter() - start) < least or not calls:
                contender()
                calls += 1
            best[i] = min(best[i], spent / calls)
    return best


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
