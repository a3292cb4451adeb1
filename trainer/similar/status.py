"""Whether the item-to-item lists are current."""

import pyarrow.compute as pc

from configs.config import Config
from configs.section import fingerprint
from trainer.similar.labels.reading import read_judgements, require_seeds
from trainer.similar.record import Similarity
from trainer.training.record import TrainingRecord
from transforms.cooccurrence.stored import counts_fingerprint
from transforms.dataset import Dataset


def check(config: Config) -> None:
    """What can be said of the labels before any long work: they can be read, and may be enough."""
    if path := config.similar.labels:
        judgements = read_judgements(path)
        seeds = pc.count_distinct(judgements.filter(judgements["relevant"])["seed"]).as_py()
        require_seeds(path, seeds, "Mark relevant items with 1 in column 'relevant'.")


def inputs(config: Config, labels: str, training: TrainingRecord) -> str:
    return fingerprint(
        counts_fingerprint(config, Dataset.open(config.output)),
        training.fingerprint,
        read_judgements(labels).to_pydict(),
        config.similar.preset,
        config.similar.candidates,
        config.index.k,
    )


def pending(config: Config) -> str | None:
    """Why the lists must be fitted, or None when they are current or there are no labels."""
    if not config.similar.labels:
        return None
    training, fitted = TrainingRecord.latest(config.output), Similarity.latest(config.output)
    if training is None or fitted is None:
        return "the item-to-item lists have not been fitted"
    if fitted.fingerprint != inputs(config, config.similar.labels, training):
        return "the labels, the data, the model or the `similar` settings changed"
    return None
