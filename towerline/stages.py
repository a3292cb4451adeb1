"""The stages, each of which does only the work that is new, and `run`, which is all of them.

Asking what is new needs no TensorFlow, so each stage imports its work only once it has some.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from configs.config import Config
from configs.errors import PublishRefused, UserError
from pipeline.preprocess import status as preprocessing
from towerline.access import Source, writing
from towerline.report import status as reporting
from trainer.evaluation import status as evaluation
from trainer.export import status as exporting
from trainer.export.release import publishing
from trainer.export.release.record import Export
from trainer.similar import status as similarity
from trainer.training import status as training
from trainer.training.record import TrainingRecord
from transforms.dataset import Dataset
from transforms.runtime.progress import say

Done = dict[str, str]
"""The stages that ran, in order, each with its reason."""


def run(config: Source, beam_flags: Sequence[str] = ()) -> Done:
    """Brings everything from the data set to the served version up to date."""
    with writing(config, beam_flags) as config:
        exporting.check(config)
        similarity.check(config)
        done = _preprocess(config, beam_flags) | _train(config) | _evaluate(config)
        done |= _similar(config, beam_flags)
        with _report_even_if_refused(config):
            done |= _export(config)
        return _summed_up(config, done | _report(config))


def preprocess(config: Source, beam_flags: Sequence[str] = ()) -> Done:
    """Turns new log files into day shards."""
    with writing(config, beam_flags) as config:
        return _summed_up(config, _preprocess(config, beam_flags))


def train(config: Source) -> Done:
    """Trains on the stored data set, from the last checkpoint where that still fits."""
    with writing(config) as config:
        _require_data(config)
        return _summed_up(config, _train(config))


def evaluate(config: Source) -> Done:
    """Scores the trained model on held-out events, beside baselines, and writes the report."""
    with writing(config) as config:
        _require_model(config)
        return _summed_up(config, _evaluate(config) | _report(config))


def export(config: Source, beam_flags: Sequence[str] = ()) -> Done:
    """Publishes the trained model as a new version, or raises `PublishRefused`."""
    with writing(config, beam_flags) as config:
        exporting.check(config)
        _require_model(config)
        with _report_even_if_refused(config):
            done = _similar(config, beam_flags) | _export(config)
        return _summed_up(config, done | _report(config))


def rollback(config: Source) -> Export:
    """Serves the model before the current one, under a new version number."""
    with writing(config) as config:
        served = publishing.rollback(config)
        _report(config)
        return served


def erase(config: Source, users: Sequence[str], beam_flags: Sequence[str] = ()) -> None:
    """Removes users from the stored data for good, and renews what was derived from it."""
    from pipeline.events.erase import erase

    if isinstance(users, str):
        raise UserError(f"`users` takes a list, such as [{users!r}].")
    with writing(config, beam_flags) as config:
        erase(config, users, beam_flags)
        if TrainingRecord.latest(config.output):
            run(config, beam_flags)
    say(f"Erased from {config.output}. Your own log files are as they were.")


def _preprocess(config: Config, beam_flags: Sequence[str]) -> Done:
    def work() -> None:
        from pipeline.preprocess.stage import preprocess

        preprocess(config, beam_flags)

    return _stage("preprocess", preprocessing.pending(config), work)


def _train(config: Config) -> Done:
    def work() -> None:
        from trainer.training.stage import train

        train(config)

    return _stage("train", training.pending(config), work)


def _evaluate(config: Config) -> Done:
    def work() -> None:
        from trainer.evaluation.stage import evaluate

        evaluate(config)

    return _stage("evaluate", evaluation.pending(config), work)


def _similar(config: Config, beam_flags: Sequence[str]) -> Done:
    def work() -> None:
        from pipeline.jobs.cooccurrence import count
        from trainer.similar.stage import fit

        count(config, beam_flags)
        fit(config)

    return _stage("similar", similarity.pending(config), work)


def _export(config: Config) -> Done:
    def work() -> None:
        from trainer.export.stage import export

        export(config)

    return _stage("export", exporting.pending(config), work)


def _report(config: Config) -> Done:
    def work() -> None:
        from towerline.report import write_report

        say(f"Wrote {write_report(config)}")

    return _stage("report", reporting.pending(config), work)


def _stage(name: str, reason: str | None, work: Callable[[], None]) -> Done:
    if reason is None:
        return {}
    say(f"[{name}] {reason}")
    start = time.monotonic()
    work()
    say(f"[{name}] done in {time.monotonic() - start:.1f} s")
    return {name: reason}


def _require_data(config: Config) -> None:
    """A single stage may lag behind the log, or run where the log is out of reach, but says so."""
    Dataset.open(config.output)
    try:
        reason = preprocessing.pending(config)
    except UserError as error:
        reason = str(error)
    if reason:
        say(f"Using the stored data set, although `towerline preprocess` has work: {reason}")


def _require_model(config: Config) -> None:
    _require_data(config)
    training.current(config)


@contextmanager
def _report_even_if_refused(config: Config) -> Iterator[None]:
    try:
        yield
    except PublishRefused:
        _report(config)
        raise


def _summed_up(config: Config, done: Done) -> Done:
    if not done:
        say(f"Nothing to do: {config.output} is up to date.")
    return done
