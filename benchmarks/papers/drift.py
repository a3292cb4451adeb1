"""Streaming against static sampling probabilities, on logs whose popularity drifts.

python -m benchmarks.papers.drift [--quick] [--plots FOLDER]
"""

from collections import defaultdict

from benchmarks.papers.results import across, options, plot, summary
from benchmarks.papers.training import Trained, simulated
from benchmarks.timing import table

DRIFTS = (0.0, 0.03, 0.15)
PROBABILITIES = {
    "Streaming, α = 0.01": ("sampling.alpha=0.01",),
    "Streaming, α = 0.1": ("sampling.alpha=0.1",),
    "Static counts": ("sampling.correction=counts",),
    "No correction": ("sampling.correction=none",),
}
SETTINGS = (
    "items=null",
    "exclude_seen=false",
    "data.history=20",
    "model.dimensions=32",
    "sampling.uniform_negatives=0",
    "train.batch_size=256",
)


def main() -> None:
    chosen = options(__doc__)
    runs = defaultdict(list)
    events = 30_000 if chosen.quick else 200_000
    for drift in DRIFTS:
        for seed in chosen.seeds:
            with simulated(events=events, days=50, skew=1.2, drift=drift, seed=seed) as (config, _):
                for name, settings in PROBABILITIES.items():
                    model = Trained(config, *SETTINGS, f"seed={seed}", *settings)
                    runs[drift, name].append(model.recalls(10, 100))
    table([{"Drift": d, "Probabilities": name} | summary(own) for (d, name), own in runs.items()])
    curves = {name: across([runs[d, name] for d in DRIFTS], "Recall@10") for name in PROBABILITIES}
    xlabel = "Share of items whose popularity changes each day"
    plot(chosen.plots, "drift", DRIFTS, curves, xlabel, "Recall@10", ylim=(0, None))


if __name__ == "__main__":
    main()
