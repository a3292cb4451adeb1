"""Runs the stages that have work, under the output folder's lock.

Asking what is new needs no TensorFlow, so each stage imports its work only once it has some.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module

from configs.config import Config
from configs.errors import PublishRefused, Rejected
from pipeline import alarms
from pipeline.preprocess import status as preprocessing
from towerline.access import ConfigLike, writing
from towerline.operations import second_process
from towerline.report import status as reporting
from trainer.evaluation import status as evaluation
from trainer.evaluation.record import Evaluation
from trainer.evaluation.stage import evaluate, measure, store
from trainer.export import status as exporting
from trainer.export.release.record import Export, Refusal
from trainer.similar import status as similarity
from trainer.training import status as training
from trainer.training.record import TrainingRecord
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.manifest import Manifest

Done = dict[str, str]
"""The stages that ran, in order, each with its reason."""

PENDING: dict[str, Callable[[Config], str | None]] = {
    "preprocess": preprocessing.pending,
    "train": training.pending,
    "evaluate": evaluation.pending,
    "similar": similarity.pending,
    "export": exporting.pending,
    "report": reporting.pending,
}
"""By stage, in order: why it must run, or None."""

# The sizes at which a second process evaluates during the export.
LEAST_EVENTS = 50_000  # A smaller log is evaluated before a process could start.
MOST_ITEMS = 300_000  # A larger catalogue needs too much memory for two stages at once.


class Work:
    """The stages of one command."""

    def __init__(self, config: Config, beam_flags: Sequence[str]) -> None:
        self.config, self.beam_flags = config, beam_flags
        self.done: Done = {}
        self._evaluator: second_process.SecondProcess | None = None
        self._measure = partial(
            _measure, config.output, config.evaluate.k, config.exclude_seen, config.seed
        )
        self._overlaps = False

    def do(self, *stages: str) -> None:
        """Runs those that have work. A refused export does not stop the ones after it."""
        for stage in stages:
            if reason := PENDING[stage](self.config):
                try:
                    with self._announced(stage, reason):
                        getattr(self, f"_{stage}")()
                except PublishRefused:
                    self.do(*stages[stages.index(stage) + 1 :])
                    raise

    def run(self) -> None:
        """Every stage. After new data, a model that exists will need TensorFlow."""
        is_trained = files.exists(TrainingRecord.path(self.config.output))
        self._overlaps = is_trained and not self.beam_flags
        self.do("preprocess")
        self.renew_model()

    def renew_model(self) -> None:
        """Every stage that follows preprocessing."""
        if not (training.pending(self.config) and _evaluates_apart(self.config)):
            return self.do("train", "evaluate", "similar", "export", "report")
        # It starts now, so that its imports are done in time. The run takes longer, so goes first.
        with second_process.started(self._measure, "spawn", niceness=10) as self._evaluator:
            self.do("train")
            self._evaluator.begin()
            self.do("similar", "export", "evaluate", "report")

    def take_in_catalogue(self) -> None:
        """Brings the model up to an edited catalogue, and reads no new log file."""
        with self._announced("preprocess", "the items table changed"):
            self._preprocess(read_log=False)
        if training.pending(self.config):
            self.do("train", "evaluate")

    @contextmanager
    def _announced(self, stage: str, reason: str) -> Iterator[None]:
        say(f"[{stage}] {reason}")
        self.done[stage], start = reason, time.monotonic()
        yield
        say(f"[{stage}] done in {time.monotonic() - start:.1f} s")

    def _preprocess(self, read_log: bool = True) -> None:
        from pipeline.preprocess.stage import preprocess

        work = partial(preprocess, self.config, self.beam_flags, read_log=read_log)
        if not (self._overlaps and second_process.can_fork(self.config)):
            return work()
        with second_process.started(work, "fork") as preprocessor:
            preprocessor.begin()
            import_module("trainer.training.stage")  # TensorFlow takes as long as a new day.
            preprocessor.result(otherwise=work)

    def _train(self) -> None:
        from pipeline.jobs.cooccurrence import count_neighbours
        from trainer.training.stage import train

        if training.start(self.config, Dataset.open(self.config.output)).checkpoint is None:
            count_neighbours(self.config, self.beam_flags)
        train(self.config)

    def _evaluate(self) -> None:
        if self._evaluator:
            store(self.config, self._evaluator.result(otherwise=self._measure))
        else:
            evaluate(self.config)

    def _similar(self) -> None:
        from pipeline.jobs.cooccurrence import count
        from trainer.similar.stage import fit

        count(self.config, self.beam_flags)
        fit(self.config)

    def _export(self) -> None:
        from trainer.export.stage import export

        export(self.config)

    def _report(self) -> None:
        from towerline.report import write_report

        say(f"Wrote {write_report(self.config)}")


def _evaluates_apart(config: Config) -> bool:
    manifest = Dataset.open(config.output).manifest
    fits = manifest.rows_used >= LEAST_EVENTS and manifest.entities["items"].count <= MOST_ITEMS
    return fits and not multiprocessing.current_process().daemon  # Which may have no children.


def _measure(output: str, k: Sequence[int], exclude_seen: bool, seed: int) -> Evaluation:
    """It writes no file, so it needs no lock."""
    record = TrainingRecord.latest(output)
    assert record
    return measure(Dataset.open(output), record.snapshot(), sorted(set(k)), exclude_seen, seed)


def served_lag(config: Config) -> str | None:
    """A sentence, while holds or refusals keep the served model far behind the log."""
    manifest, served = Manifest.latest(config.output), Export.latest(config.output)
    if manifest is None or served is None:
        return None
    is_refused = Refusal.latest(config.output) is not None
    return alarms.lag(manifest, "The served model", served.learned_until - 1, is_refused)


@contextmanager
def session(
    config: ConfigLike,
    beam_flags: Sequence[str] = (),
    lag: Callable[[Config], str | None] = lambda _: None,
) -> Iterator[Work]:
    """Holds the lock for a command's stages, and ends by saying what data is held."""
    with writing(config, beam_flags) as config:
        work = Work(config, beam_flags)
        try:
            with alarms.raised(config, lag):
                yield work
                if not work.done:
                    say(f"Nothing to do: {config.output} is up to date.")
        except Rejected as rejection:
            rejection.done = work.done
            raise
