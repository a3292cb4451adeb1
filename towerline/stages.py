"""The stages, each of which does only the work that is new, and `run`, which is all of them.

Asking what is new needs no TensorFlow, so each stage imports its work only once it has some.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from configs.config import Config
from configs.errors import DataHeld, PublishRefused, Rejected, UserError
from pipeline.preprocess import status as preprocessing
from towerline.access import Source, writing
from towerline.frames import Frame, save_frames, with_frames
from towerline.report import status as reporting
from trainer.evaluation import status as evaluation
from trainer.export import status as exporting
from trainer.similar import status as similarity
from trainer.training import status as training
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage.manifest import Manifest

Done = dict[str, str]
"""The stages that ran, in order, each with its reason."""

MODEL_STAGES = ("train", "evaluate", "similar", "export", "report")
PENDING: dict[str, Callable[[Config], str | None]] = {
    "preprocess": preprocessing.pending,
    "train": training.pending,
    "evaluate": evaluation.pending,
    "similar": similarity.pending,
    "export": exporting.pending,
    "report": reporting.pending,
}
"""By stage, in order: why it must run, or None."""


def run(
    config: Source,
    beam_flags: Sequence[str] = (),
    *,
    log: Frame | None = None,
    items: Frame | None = None,
    users: Frame | None = None,
) -> Done:
    """Brings everything from the data set to the served version up to date.

    Args:
        config: A config, its path, or a dict such as `propose` returns.
        beam_flags: Options for the Beam jobs, such as "--runner=DataflowRunner".
        log: A DataFrame or Arrow table, in place of the config's `log.path`.
        items: Likewise for the catalogue.
        users: Likewise for the users.

    Returns:
        The stages that ran, each with its reason.

    Raises:
        DataHeld: A check began to hold some data. The rest was learned and published.
        PublishRefused: The gate refused the new model, and the old one is still served.

    Example:
        >>> towerline.run("shop.yaml")
        {'preprocess': '1 new log file', 'train': 'the data changed', ...}
        >>> towerline.run(towerline.propose(events, items=products))  # From DataFrames
    """
    config = with_frames(config, log=log, items=items, users=users)
    with session(config, beam_flags) as work:
        save_frames(config, work.config)
        exporting.check(work.config)
        similarity.check(work.config)
        work.do("preprocess", *MODEL_STAGES)
    return work.done


def preprocess(
    config: Source,
    beam_flags: Sequence[str] = (),
    *,
    log: Frame | None = None,
    items: Frame | None = None,
    users: Frame | None = None,
) -> Done:
    """Turns new log files into day shards. Arguments and result are those of `run`."""
    config = with_frames(config, log=log, items=items, users=users)
    with session(config, beam_flags) as work:
        save_frames(config, work.config)
        work.do("preprocess")
    return work.done


def train(config: Source) -> Done:
    """Trains on the stored data set, from a checkpoint where one still fits."""
    with session(config) as work:
        require_data(work.config)
        work.do("train")
    return work.done


def evaluate(config: Source) -> Done:
    """Scores the trained model on held-out events, beside baselines, and writes the report.

    `metrics` returns the figures, and takes a cut-off or a test file.
    """
    with session(config) as work:
        require_data(work.config)
        training.current(work.config)
        work.do("evaluate", "report")
    return work.done


def export(config: Source, beam_flags: Sequence[str] = ()) -> Done:
    """Publishes the trained model as a new version, or raises `PublishRefused`.

    It first takes in an edited catalogue, but no new events. Arguments are those of `run`.
    """
    with session(config, beam_flags) as work:
        exporting.check(work.config)
        if _has_new_catalogue(work.config) and not training.pending(work.config):
            work.take_in_catalogue()
        require_data(work.config)
        training.current(work.config)
        work.do("similar", "export", "report")
    return work.done


class Work:
    """The stages of one command."""

    def __init__(self, config: Config, beam_flags: Sequence[str]) -> None:
        self.config, self.beam_flags = config, beam_flags
        self.done: Done = {}

    def do(self, *stages: str) -> None:
        """Runs those that have work."""
        for stage in stages:
            if reason := PENDING[stage](self.config):
                try:
                    with self._announced(stage, reason):
                        getattr(self, f"_{stage}")()
                except PublishRefused:
                    self.do("report")
                    raise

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

        preprocess(self.config, self.beam_flags, read_log=read_log)

    def _train(self) -> None:
        from pipeline.jobs.cooccurrence import count_neighbours
        from trainer.training.stage import train

        if training.start(self.config, Dataset.open(self.config.output)).checkpoint is None:
            count_neighbours(self.config, self.beam_flags)
        train(self.config)

    def _evaluate(self) -> None:
        from trainer.evaluation.stage import evaluate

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
def session(config: Source, beam_flags: Sequence[str] = ()) -> Iterator[Work]:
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


def require_data(config: Config) -> Dataset:
    """A single stage may lag behind the log, or run where the log is out of reach, but says so."""
    dataset = Dataset.open(config.output)
    try:
        reason = preprocessing.pending(config)
    except UserError as error:
        reason = str(error)
    if reason:
        say(f"Using the stored data set, although `towerline preprocess` has work: {reason}")
    return dataset


def _has_new_catalogue(config: Config) -> bool:
    """Whether the catalogue was edited, while the settings that shape the shards were not."""
    stored = Dataset.open(config.output).manifest.settings
    try:
        now = preprocessing.find_changes(config, read_log=False).work.settings
    except UserError:  # The input is out of reach, which `require_data` will say.
        return False
    return {key for key in now | stored if now.get(key) != stored.get(key)} - {"users"} == {"items"}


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
