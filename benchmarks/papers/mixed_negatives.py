"""In-batch against mixed negatives (Yang et al.), where most of the catalogue has no feedback.

python -m benchmarks.papers.mixed_negatives [--quick] [--plots FOLDER]
"""

from collections import defaultdict

from benchmarks.papers.results import across, options, plot, summary
from benchmarks.papers.training import Trained, simulated
from benchmarks.timing import table

UNIFORM = (0, 16, 128, 1024)
SETTINGS = ("data.history=20", "model.dimensions=32", "train.batch_size=512", "train.epochs=2")


def main() -> None:
    chosen = options(__doc__)
    runs = defaultdict(list)
    events = 20_000 if chosen.quick else 120_000
    for seed in chosen.seeds:
        log = simulated(events=events, items=20_000, topics=20, tail=0.9, drift=0, seed=seed)
        with log as (config, world):
            for uniform in UNIFORM:
                settings = f"seed={seed}", f"sampling.uniform_negatives={uniform}"
                model = Trained(config, *SETTINGS, *settings)
                unwanted = ~world.wanted[model.simulated_lists(100)[1]]
                runs[uniform].append(
                    model.recalls(10, 100) | {"Tail share of the top 100": unwanted.mean()}
                )
    table([{"B′": uniform} | summary(own) for uniform, own in runs.items()])
    curves = {name: across(list(runs.values()), name) for name in runs[0][0]}
    x = list(map(str, UNIFORM))
    plot(chosen.plots, "mixed-negatives", x, curves, "Uniform negatives a batch, B′", "")


if __name__ == "__main__":
    main()
