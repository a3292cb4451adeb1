"""Yi et al.'s link prediction, on Wikispeedia: which pages does this page link to?

python -m benchmarks.papers.links --data FOLDER [--quick] [--plots FOLDER]
"""

import tempfile
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import yaml

from benchmarks.papers.results import across, options, plot, summary
from benchmarks.papers.training import Trained
from benchmarks.timing import table
from trainer.retrieval import Columns, Retrieval

CUTOFFS = (10, 50, 100, 300)
TEMPERATURES = (0.05, 0.07, 0.14)
PENALTIES = (3, 10, 30)
LOSSES = {"Plain softmax": "none", "Corrected softmax": "streaming"}
FEATURES = {"title": {"type": "text"}, "categories": {"type": "multi_hot"}}
CONFIG = {
    "log": {"path": "links.parquet", "seed_item": "source", "item": "target"},
    "items": {"path": "pages.parquet", "id": "page", "features": FEATURES},
    "sampling": {"uniform_negatives": 0},
    "train": {"batch_size": 1024, "order": "shuffled"},
    "output": "run",
}


class Gramian(Retrieval):
    """Squared error on the links, plus `penalty` times the mean squared score of all pairs.

    That mean is the inner product of the two towers' Gram matrices (Krichene et al. 2019), which
    are estimated from the batch's queries and its uniformly drawn items.
    """

    def __init__(self, *arguments: Any, penalty: float) -> None:
        super().__init__(*arguments)
        self.penalty = penalty

    def loss_over(
        self,
        queries: tf.Tensor,
        candidates: tf.Tensor,
        columns: Columns,
        positive: tf.Tensor,
        *_: Any,
    ) -> tf.Tensor:
        scores = tf.reduce_sum(queries * tf.gather(candidates, positive), 1)
        uniform = tf.gather(candidates, columns.of[tf.size(positive) :])
        grams = tf.matmul(queries, queries, True) * tf.matmul(uniform, uniform, True)
        all_pairs = tf.reduce_sum(grams) / tf.cast(tf.shape(uniform)[0], tf.float32)
        return tf.reduce_sum(tf.square(scores - 1)) + self.penalty * all_pairs


def pairs(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line.split("\t") for line in lines if line and not line.startswith("#")]


def prepare(data: Path, folder: Path) -> Path:
    """Writes the links, the pages with their titles and categories, and a config."""
    sources, targets = zip(*pairs(data / "links.tsv"), strict=True)
    pq.write_table(pa.table({"source": sources, "target": targets}), folder / "links.parquet")
    categories = defaultdict(list)
    for page, category in pairs(data / "categories.tsv"):
        categories[page].append(category)
    pages = [
        {"page": page, "title": unquote(page).replace("_", " "), "categories": categories[page]}
        for page in sorted({*sources, *targets})
    ]
    pq.write_table(pa.Table.from_pylist(pages), folder / "pages.parquet")
    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    return folder / "config.yaml"


def validation_recall(model: Trained) -> float:
    return max(point.validation_recall or 0 for point in model.record.curve)


def main() -> None:
    chosen = options(__doc__, data="a folder with Wikispeedia's links.tsv and categories.tsv")
    runs, penalties = defaultdict(list), list(PENALTIES)
    # Validation links choose the epoch. Squared error needs many more of them.
    few, many = (f"train.epochs={1 if chosen.quick else most}" for most in (5, 20))
    with tempfile.TemporaryDirectory() as folder:
        config = prepare(chosen.data, Path(folder))
        for seed in chosen.seeds:
            trained = partial(Trained, config, f"seed={seed}")
            for temperature, (name, correction) in product(TEMPERATURES, LOSSES.items()):
                settings = f"model.temperature={temperature}", f"sampling.correction={correction}"
                runs[name, temperature].append(trained(few, *settings).recalls(*CUTOFFS))
            squared = partial(trained, many, "sampling.uniform_negatives=1024")
            fits = {
                penalty: squared(task=partial(Gramian, penalty=penalty)) for penalty in penalties
            }
            best, model = max(fits.items(), key=lambda fit: validation_recall(fit[1]))
            penalties = [best]  # The first seed's validation links choose it for the others.
            runs[f"Squared error, Gramian penalty {best}", ""].append(model.recalls(*CUTOFFS))
    table([{"Loss": name, "Temperature": t} | summary(own) for (name, t), own in runs.items()])
    curves = {name: across([runs[name, t] for t in TEMPERATURES], "Recall@10") for name in LOSSES}
    x = list(map(str, TEMPERATURES))
    plot(chosen.plots, "links", x, curves, "Temperature", "Recall@10", ylim=(0, None))


if __name__ == "__main__":
    main()
