"""Passes over the training days, until the validation days say stop."""

import time
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from configs.errors import UserError
from trainer.inputs.queries import Queries
from trainer.model.weights import FORMAT, stamped
from trainer.ranking.exact import DEPTH, recall
from trainer.records.training import Point
from trainer.training.batching import ahead
from trainer.training.learner import Learner
from trainer.training.ranker import Ranker
from transforms.storage import files
from transforms.storage.arrays import Arrays, prefixed, read_arrays, within, write_arrays

PATIENCE_EPOCHS = 2
PATIENCE_STEPS = 400  # A small log's epochs are too short to judge by.
SAVE_EVERY_SECONDS = 120.0


class Position(BaseModel):
    """How far the passes have come. With the weights, it is all that a resumed run needs."""

    epoch: int = 1
    buffers: int = 0  # of this epoch, learned
    best_epoch: int = 0
    best_steps: int = 0
    best_gain: float = 0.0
    curve: list[Point] = []


def gain(ranks: np.ndarray) -> float:
    """NDCG to depth 100: it moves with both the top 10 and the top 100, and is steadier."""
    return float(np.sum((ranks <= DEPTH) / np.log2(ranks + 1.0)) / max(len(ranks), 1))


def run_epochs(ranker: Ranker, validation: Queries, saved: str, may_save: bool) -> int:
    """Leaves the towers at their best epoch, and returns it. A killed run resumes from `saved`."""
    learner = ranker.learner
    settings, monitor, optimiser = learner.settings, learner.monitor, learner.optimiser
    at, best = _resumed(learner, saved)
    examples = int(learner.counts.targets.sum())
    source, last_saved = TrainingDays(learner), time.monotonic()
    while at.epoch <= settings.epochs:
        with monitor.bar(f"epoch {at.epoch} of at most {settings.epochs}", examples):
            for index, buffer in enumerate(source.buffers()):
                if index < at.buffers:
                    continue
                learner.train(buffer, "train", in_day_order=not settings.shuffled)
                at.buffers += 1
                if may_save and time.monotonic() - last_saved > SAVE_EVERY_SECONDS:
                    _save(learner, saved, at, best)
                    last_saved = time.monotonic()
        if not at.buffers:
            raise UserError(
                "No training event is a positive with a reward above 0, so there is nothing to "
                "learn. Check log.reward and log.label."
            )
        ranks = ranker.ranks(validation)
        summary = f"epoch {at.epoch}: loss {monitor.curve[-1].loss:.3f}"
        if len(ranks):
            monitor.validated(recall(ranks, DEPTH))
            summary += f", validation Recall@{DEPTH} {recall(ranks, DEPTH):.4f}"
        monitor.say(summary)
        if gain(ranks) >= at.best_gain or not settings.shuffled:
            at.best_epoch, at.best_steps, at.best_gain = at.epoch, optimiser.steps, gain(ranks)
            best = optimiser.state() if settings.shuffled and at.epoch < settings.epochs else {}
        elif (
            at.epoch - at.best_epoch >= PATIENCE_EPOCHS
            and optimiser.steps - at.best_steps >= PATIENCE_STEPS
        ):
            break
        at.epoch, at.buffers = at.epoch + 1, 0
    if best:
        steps = optimiser.steps
        optimiser.restore(best)
        optimiser.steps = steps + 1  # The curve goes on from where it was, with another model.
    return at.best_epoch


class TrainingDays:
    """The events that the learner has counted.

    They are read once where they fit one buffer. Otherwise the next is read while one is learned.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._only: pa.RecordBatch | None = None

    def buffers(self) -> Iterable[pa.RecordBatch]:
        if self._only is not None:
            yield self._only
            return
        learner, dataset = self._learner, self._learner.dataset
        # Every epoch reads the files in one order, so that a resumed run meets the same buffers.
        shuffle = learner.rng(1) if learner.settings.shuffled else None
        stream = learner.read(dataset.days[0].first_time, learner.counts.until, shuffle)
        for count, buffer in enumerate(ahead(stream)):
            self._only = None if count else buffer
            yield buffer


def _save(learner: Learner, path: str, at: Position, best: Arrays) -> None:
    at.curve = learner.monitor.curve
    arrays = stamped(learner.optimiser.state() | prefixed("best/", best))
    write_arrays(path, arrays | {"position": np.array(at.model_dump_json())})


def _resumed(learner: Learner, path: str) -> tuple[Position, Arrays]:
    arrays = read_arrays(path) if files.exists(path) else {}
    if arrays.get("format") != FORMAT:  # Another release chose other settings.
        return Position(), {}
    at = Position.model_validate_json(str(arrays["position"]))
    learner.optimiser.restore(arrays)
    learner.monitor.curve = at.curve
    learner.monitor.say(f"resuming in epoch {at.epoch}")
    return at, within(arrays, "best/")
