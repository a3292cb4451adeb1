"""Runs the stages that have work, under the output folder's lock.

Asking what is new needs no TensorFlow, so each stage imports its work only once it has some.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from configs.config import Config
from configs.errors import DataHeld, PublishRefused, Rejected
from pipeline.preprocess import status as preprocessing
from towerline.access import ConfigLike, writing
from towerline.operations import evaluator, overlap
from towerline.report import status as reporting
from trainer.evaluation import status as evaluation
from trainer.export import status as exporting
from trainer.similar import status as similarity
from trainer.training import status as training
from trainer.training.record import TrainingRecord
from transforms.dataset import Dataset
from transforms.runtime.progress import say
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


class Work:
    """The stages of one command."""

    def __init__(self, config: Config, beam_flags: Sequence[str]) -> None:
        self.config, self.beam_flags = config, beam_flags
        self.done: Done = {}
        self._evaluator: evaluator.Evaluator | None = None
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
        is_trained = TrainingRecord.latest(self.config.output) is not None
        self._overlaps = is_trained and not self.beam_flags
        self.do("preprocess")
        self.renew_model()

    def renew_model(self) -> None:
        """Every stage that follows preprocessing."""
        config = self.config
        if not (training.pending(config) and evaluator.is_worthwhile(Dataset.open(config.output))):
            return self.do("train", "evaluate", "similar", "export", "report")
        with evaluator.started(config) as self._evaluator:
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
        # If the second process failed, doing it again in this one shows why.
        if not (self._overlaps and overlap.is_safe(self.config) and overlap.beside_imports(work)):
            work()

    def _train(self) -> None:
        from pipeline.jobs.cooccurrence import count_neighbours
        from trainer.training.stage import train

        if training.start(self.config, Dataset.open(self.config.output)).checkpoint is None:
            count_neighbours(self.config, self.beam_flags)
        train(self.config)

    def _evaluate(self) -> None:
        from trainer.evaluation.stage import evaluate

        # If the second process failed, evaluating again in this one shows why.
        if not (self._evaluator and self._evaluator.finish()):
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


@contextmanager
def session(config: ConfigLike, beam_flags: Sequence[str] = ()) -> Iterator[Work]:
    """Holds the lock for a command's stages, and ends by saying what data is held."""
    with writing(config, beam_flags) as config:
        work = Work(config, beam_flags)
        try:
            yield work
            if not work.done:
                say(f"Nothing to do: {config.output} is up to date.")
            _call_out_held(work)
        except Rejected as rejection:
            rejection.done = work.done
            raise


def _call_out_held(work: Work) -> None:
    """Only a new hold is a failure. One that rang on every run would hide the next."""
    manifest = Manifest.latest(work.config.output)
    if manifest is None or not manifest.held:
        return
    choices = "Mend the file, or decide with `towerline accept` or `towerline withdraw`."
    if "preprocess" in work.done and manifest.newly_held:
        held = " ".join(map(str, manifest.newly_held))
        raise DataHeld(f"{held} All other data has gone on. {choices}")
    say(f"Still held: {', '.join(each.name for each in manifest.held)}. {choices}")
