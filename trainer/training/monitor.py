"""The progress bar, the TensorBoard scalars and the learning curve."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import tensorflow as tf
from rich import progress

from trainer.inputs.batch import Batch
from trainer.records.training import Point
from transforms.runtime.progress import console, say


class Monitor:
    """With no `folder` for TensorBoard, as on all trainers but the chief, it shows nothing."""

    def __init__(self, folder: str | None, curve: Iterable[Point] = ()) -> None:
        self.curve = list(curve)
        self._uncounted = 0
        self._shows = folder is not None
        self._writer = (
            tf.summary.create_file_writer(folder) if folder else tf.summary.create_noop_writer()
        )
        self._bar = progress.Progress(
            progress.TextColumn("  {task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            disable=not (self._shows and console.is_terminal),
        )
        self._task = self._bar.add_task("")

    @contextmanager
    def bar(self, label: str, examples: int) -> Iterator[None]:
        self._bar.reset(self._task, description=label, total=examples)
        if self._bar.disable:
            yield
        else:
            with self._bar:
                yield
        self._writer.flush()

    def counting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield batch
            self._uncounted += len(batch.item)
            self._bar.advance(self._task, len(batch.item))

    def learned(self, step: int, phase: str, loss: float) -> None:
        examples = self._uncounted + (self.curve[-1].examples if self.curve else 0)
        self._uncounted = 0
        self.curve.append(Point(step=step, examples=examples, phase=phase, loss=loss))
        self.scalar("loss", loss)

    def validated(self, recall: float) -> None:
        self.curve[-1].validation_recall = recall
        self.scalar("validation/recall_at_100", recall)

    def scalar(self, name: str, value: float) -> None:
        with self._writer.as_default():
            tf.summary.scalar(name, value, self.curve[-1].step if self.curve else 0)

    def say(self, message: str) -> None:
        if self._shows:
            say(f"  {message}")

    def close(self) -> None:
        self._writer.close()
