"""How close a sampled softmax comes to the full one, with and without the correction.

python -m benchmarks.papers.softmax [--quick] [--plots FOLDER]
"""

from collections import defaultdict

import numpy as np
import tensorflow as tf
from scipy.special import log_softmax

from benchmarks.papers.results import across, options, plot, summary
from benchmarks.papers.training import Trained, simulated
from benchmarks.timing import table
from trainer.retrieval import Columns, Retrieval

BATCH_SIZES = (64, 256, 1024)
TEMPERATURE = 0.1
LOSSES = {"Corrected": "streaming", "Uncorrected": "none"}
SETTINGS = (
    "items=null",
    "exclude_seen=false",
    "data.history=20",
    "model.dimensions=32",
    f"model.temperature={TEMPERATURE}",
    "sampling.uniform_negatives=0",
    "train.epochs=2",
)


class FullSoftmax(Retrieval):
    """Every item is a column of every batch."""

    def columns(self, positives: tf.Tensor, uniform: tf.Tensor, training: bool = True) -> Columns:
        return Columns(tf.range(self.catalogue_size), positives, tf.zeros([self.catalogue_size]))


def log_chances(model: Trained) -> np.ndarray:
    """[Q, N]: each query's predicted distribution over the whole catalogue."""
    scores = model.snapshot.query_vectors @ model.snapshot.item_vectors.T
    return log_softmax(scores / TEMPERATURE, axis=1)


def figures(model: Trained, full: Trained) -> dict[str, float]:
    own, wanted = log_chances(model), log_chances(full)
    return model.recalls(10) | {
        "Log loss": -own[np.arange(len(own)), model.snapshot.queries.item].mean(),
        "KL from the full softmax": (np.exp(wanted) * (wanted - own)).sum(1).mean(),
    }


def main() -> None:
    chosen = options(__doc__)
    runs = defaultdict(list)
    for seed in chosen.seeds:
        events = 20_000 if chosen.quick else 60_000
        with simulated(events=events, users=1000, items=500, skew=1.2, drift=0, seed=seed) as (
            config,
            _,
        ):
            for size in BATCH_SIZES:
                settings = (*SETTINGS, f"seed={seed}", f"train.batch_size={size}")
                full = Trained(config, *settings, task=FullSoftmax)
                runs[size, "Full softmax"].append(figures(full, full))
                for name, correction in LOSSES.items():
                    model = Trained(config, *settings, f"sampling.correction={correction}")
                    runs[size, name].append(figures(model, full))
    table([{"Batch": size, "Loss": name} | summary(own) for (size, name), own in runs.items()])
    label = "KL from the full softmax"
    curves = {name: across([runs[size, name] for size in BATCH_SIZES], label) for name in LOSSES}
    plot(chosen.plots, "softmax", list(map(str, BATCH_SIZES)), curves, "Batch size", label)


if __name__ == "__main__":
    main()
