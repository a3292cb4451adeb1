"""Runs the stages that have work, under the output folder's lock.

Asking what is new needs no TensorFlow, so each stage imports its work only once it has some.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module

from configs.config import Config
from configs.errors import PublishRefused, Rejected
from configs.loading import ConfigLike, load
from pipeline import alarms
from pipeline.preprocess import status as preprocessing
from pipeline.runner import check_flags
from towerline.operations import second_process
from towerline.report.page import report_pending, write_report
from trainer.evaluation.stage import evaluate, store
from trainer.records.export import Export, Refusal
from trainer.records.training import TrainingRecord
from trainer.status import (
    check_export,
    check_labels,
    evaluation_pending,
    export_pending,
    similarity_pending,
    training_pending,
    training_start,
)
from transforms.dataset import Dataset, keeping_catalogue
from transforms.runtime.environment import check_keras
from transforms.runtime.exits import storage_errors
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.lock import locked
from transforms.storage.manifest import Manifest

Done = dict[str, str]
"""The stages that ran, in order, each with its reason."""

# The sizes at which a second process evaluates during the export.
LEAST_EVENTS = 50_000  # A smaller log is evaluated before a process could start.
MOST_ITEMS = 300_000  # A larger catalogue needs too much memory for two stages at once.


class StageRunner:
    """The stages of one command."""

    def __init__(self, config: Config, beam_flags: Sequence[str]) -> None:
        self.config, self.beam_flags = config, beam_flags
        self.done: Done = {}
        self._evaluator: second_process.SecondProcess | None = None
        self._overlaps = False

    def do(self, *names: str) -> None:
        """Runs those that have work, in the table's order. A refused export stops no other."""
        stages = [stage for stage in STAGES if stage.name in names]
        if self._evaluator:  # Its figures are collected when only the report is left to do.
            stages.sort(key=lambda stage: ("evaluate" in stage.needs, stage.name == "evaluate"))
        refusal = None
        for stage in stages:
            if reason := stage.pending(self.config):
                try:
                    with self._announced(stage.name, reason):
                        stage.work(self)
                except PublishRefused as error:
                    refusal = error
        if refusal:
            raise refusal

    def run(self) -> None:
        """Every stage. After new data, a model that exists will need TensorFlow."""
        for stage in STAGES:
            stage.check(self.config)
        is_trained = files.exists(TrainingRecord.path(self.config.output))
        self._overlaps = is_trained and not self.beam_flags
        self.do("preprocess")
        self.renew_model()

    def renew_model(self) -> None:
        """Every stage that follows preprocessing."""
        later = [stage.name for stage in STAGES if stage.needs]
        if not (training_pending(self.config) and _evaluates_apart(self.config)):
            return self.do(*later)
        # It starts now, so that its imports are done in time. The run takes longer, so goes first.
        work = partial(evaluate, self.config)
        with second_process.started(work, "spawn", niceness=10) as self._evaluator:
            self.do("train")
            self._evaluator.begin()
            self.do(*later)

    def take_in_catalogue(self) -> None:
        """Brings the model up to an edited catalogue, and reads no new log file."""
        with self._announced("preprocess", "the items table changed"):
            self._preprocess(read_log=False)
        if training_pending(self.config):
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

        if training_start(self.config, Dataset.open(self.config.output)).checkpoint is None:
            count_neighbours(self.config, self.beam_flags)
        train(self.config)

    def _evaluate(self) -> None:
        here = partial(evaluate, self.config)
        found = self._evaluator.result(otherwise=here) if self._evaluator else here()
        store(found, self.config.output)

    def _similar(self) -> None:
        from pipeline.jobs.cooccurrence import count
        from trainer.similar.stage import fit

        count(self.config, self.beam_flags)
        fit(self.config)

    def _export(self) -> None:
        from trainer.export.stage import export

        export(self.config)

    def _report(self) -> None:
        say(f"Wrote {write_report(self.config)}")


@dataclass(frozen=True)
class Stage:
    name: str
    needs: tuple[str, ...]  # the stages whose output it reads
    pending: Callable[[Config], str | None]  # why it must run, or None
    work: Callable[[StageRunner], None]
    check: Callable[[Config], None] = lambda _: None  # raises a mistake before any long work


_MODEL = ("preprocess", "train")
STAGES = (
    Stage("preprocess", (), preprocessing.pending, StageRunner._preprocess),
    Stage("train", ("preprocess",), training_pending, StageRunner._train),
    Stage("evaluate", _MODEL, evaluation_pending, StageRunner._evaluate),
    Stage("similar", _MODEL, similarity_pending, StageRunner._similar, check_labels),
    Stage("export", (*_MODEL, "similar"), export_pending, StageRunner._export, check_export),
    Stage(
        "report", (*_MODEL, "evaluate", "similar", "export"), report_pending, StageRunner._report
    ),
)


def _evaluates_apart(config: Config) -> bool:
    manifest = Dataset.open(config.output).manifest
    fits = manifest.rows_used >= LEAST_EVENTS and manifest.entities["items"].count <= MOST_ITEMS
    return fits and not multiprocessing.current_process().daemon  # Which may have no children.


def served_lag(config: Config) -> str | None:
    """A sentence, while holds or refusals keep the served model far behind the log."""
    manifest, served = Manifest.latest(config.output), Export.latest(config.output)
    if manifest is None or served is None:
        return None
    is_refused = Refusal.latest(config.output) is not None
    return alarms.lag(manifest, "The served model", served.learned_until - 1, is_refused)


@contextmanager
def writing(config: ConfigLike, beam_flags: Sequence[str] = ()) -> Iterator[Config]:
    """Holds the output folder's lock."""
    config = load(config)
    # Now, since the work that would trip over these may be an hour away.
    check_keras()
    check_flags(beam_flags)
    with storage_errors(), locked(config.output), keeping_catalogue():
        yield config


@contextmanager
def session(
    config: ConfigLike,
    beam_flags: Sequence[str] = (),
    lag: Callable[[Config], str | None] = lambda _: None,
) -> Iterator[StageRunner]:
    """Holds the lock for a command's stages, and ends by saying what data is held."""
    with writing(config, beam_flags) as config:
        work = StageRunner(config, beam_flags)
        try:
            with alarms.raised(config, lag):
                yield work
                if not work.done:
                    say(f"Nothing to do: {config.output} is up to date.")
        except Rejected as rejection:
            rejection.done = work.done
            raise
