"""Folding (Xin et al.): two audiences that are never shown each other's items.

python -m benchmarks.papers.folding [--quick] [--plots FOLDER]
"""

from collections import defaultdict

from benchmarks.papers.results import options, plot, summary
from benchmarks.papers.training import Trained, simulated
from benchmarks.timing import table

CUTOFFS = (10, 30, 100)
NEGATIVES = {
    "Skipped items alone": ("train.objective=pointwise", "train.negatives=skipped"),
    "Skipped and uniform": ("train.objective=pointwise", "train.negatives=skipped+uniform"),
    "Sampled softmax": (),
}
SETTINGS = ("items=null", "data.history=20", "model.dimensions=32", "train.epochs=3")


def main() -> None:
    chosen = options(__doc__)
    runs = defaultdict(list)
    events = 20_000 if chosen.quick else 120_000
    for seed in chosen.seeds:
        log = simulated(events=events, audiences=2, skipped=0.5, drift=0, seed=seed)
        with log as (config, world):
            for name, settings in NEGATIVES.items():
                model = Trained(config, *SETTINGS, f"seed={seed}", *settings)
                users, lists = model.simulated_lists(max(CUTOFFS))
                foreign = world.item_audience[lists] != world.user_audience[users, None]
                shares = {f"Foreign@{k}": foreign[:, :k].mean() for k in CUTOFFS}
                runs[name].append(shares | model.recalls(100))
    table([{"Negatives": name} | summary(own) for name, own in runs.items()])
    curves = {
        name: [[run[f"Foreign@{k}"] for k in CUTOFFS] for run in own] for name, own in runs.items()
    }
    plot(chosen.plots, "folding", CUTOFFS, curves, "List length", "Share from the other audience")


if __name__ == "__main__":
    main()
