"""Yi et al.'s simulation of the streaming frequency estimator.

python -m benchmarks.papers.frequency [--quick] [--plots FOLDER]
"""

import numpy as np
import tensorflow as tf

from benchmarks.papers.results import options, plot, spread
from benchmarks.timing import table
from trainer.frequency import StreamingFrequency

ITEMS, BATCH, BUCKETS = 1000, 128, 5000
EVERY = 250  # Steps between two readings of the error.
ALPHAS = {f"α = {alpha}": (alpha, 1, 100) for alpha in (0.003, 0.01, 0.1)}
HASHES = {f"α = 0.01, {hashes} hashes": (0.01, hashes, 100) for hashes in (2, 4)}
ESTIMATORS = ALPHAS | HASHES | {"α = 0.01, 4 hashes, no starting value": (0.01, 4, None)}


def stream(steps: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Runs of batches, each with its true distribution: i², and from half way (999 − i)²."""
    random = np.random.default_rng(seed)
    rising = np.arange(ITEMS) ** 2 / np.sum(np.arange(ITEMS) ** 2)
    runs = []
    for start in range(0, steps, EVERY):
        truth = rising if start < steps // 2 else rising[::-1]
        # The highest weights over exponential noise are a weighted draw without replacement.
        keys = truth / random.exponential(size=(EVERY, ITEMS))
        runs.append((np.argpartition(-keys, BATCH)[:, :BATCH].copy(), truth))
    return runs


def errors(
    runs: list[tuple[np.ndarray, np.ndarray]], alpha: float, hashes: int, gap: int | None, seed: int
) -> list[float]:
    estimator = StreamingFrequency(BUCKETS // hashes, hashes, alpha, gap)
    first = seed * ITEMS  # Other ids, and so other collisions, for each seed.

    @tf.function
    def estimate_after(batches: tf.Tensor) -> tf.Tensor:
        for batch in batches:
            estimator.update(first + batch)
        return estimator(first + np.arange(ITEMS))

    return [
        np.abs(estimate_after(batches).numpy() - BATCH * truth).sum() / (2 * BATCH)
        for batches, truth in runs
    ]


def main() -> None:
    chosen = options(__doc__)
    steps = 4_000 if chosen.quick else 20_000
    streams = [stream(steps, seed) for seed in chosen.seeds]
    curves = {
        name: np.array([errors(runs, *settings, seed) for seed, runs in enumerate(streams)])
        for name, settings in ESTIMATORS.items()
    }
    readings = [1000, steps // 2, steps // 2 + 1000, steps]
    table(
        [
            {"Estimator": name}
            | {f"Step {at:,}": spread(curve[:, at // EVERY - 1]) for at in readings}
            for name, curve in curves.items()
        ]
    )
    x = range(EVERY, steps + 1, EVERY)
    for name, shown in (("alpha", ALPHAS), ("hashes", ["α = 0.01", *HASHES])):
        some = {label: curves[label] for label in shown}
        plot(
            chosen.plots,
            f"frequency-{name}",
            x,
            some,
            "Step",
            "Error",
            xticks=range(0, steps + 1, steps // 4),
            ylim=(0, None),
        )


if __name__ == "__main__":
    main()
