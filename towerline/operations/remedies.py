"""What an operator does about bad data or a bad model. Each renews what is served, and lasts."""

import datetime
import os
from collections.abc import Sequence

from configs.errors import PublishRefused, UserError
from configs.loading import ConfigLike
from pipeline.preprocess import decisions
from pipeline.preprocess.erase import erase as erase_events
from towerline.operations.work import Done, StageRunner, session, writing
from trainer.export.release import publishing
from trainer.export.release import rollback as rolling_back
from trainer.records.export import Export
from trainer.records.training import TrainingRecord
from transforms.runtime.progress import say
from transforms.storage import versions


def accept(config: ConfigLike, names: Sequence[str] = (), beam_flags: Sequence[str] = ()) -> Done:
    """Lets held data in, learns it, and publishes the result.

    Args:
        config: A config, or its path.
        names: Days such as "2024-01-05", or "catalogue". Without any, all that is held.
        beam_flags: Options for the Beam jobs.

    Example:
        >>> towerline.accept("shop.yaml", ["2024-11-29"])
    """
    _require_list("names", names)
    with session(config, beam_flags) as work:
        decisions.accept(work.config, names, beam_flags)
        _renew(work, "accept", "held data was let in")
    return work.done


def withdraw(
    config: ConfigLike,
    file: str | os.PathLike[str] | None = None,
    day: str | datetime.date | None = None,
    where: Sequence[str] = (),
    undo: bool = False,
    beam_flags: Sequence[str] = (),
) -> Done:
    """Takes events out of the data set, unlearns them, and publishes the result.

    They stay in the event store. Name exactly one of `file`, `day` and `where`.

    Args:
        config: A config, or its path.
        file: A log file that was read, even if it has been deleted since.
        day: A date, such as "2024-01-05".
        where: Conditions as in `log.where`, which must all hold. They cover later files too.
        undo: Reverses that withdrawal. For a file that is not withdrawn, it brings back what the
            file's last rewrite superseded.
        beam_flags: Options for the Beam jobs.

    Example:
        >>> towerline.withdraw("shop.yaml", where=["user_id = crawler"])
    """
    _require_list("where", where)
    decide = decisions.undo if undo else decisions.withdraw
    path, date = None if file is None else os.fspath(file), None if day is None else str(day)
    with session(config, beam_flags) as work:
        decide(work.config, path, date, where, beam_flags)
        _renew(work, "withdraw", "a withdrawal was undone" if undo else "events were withdrawn")
    return work.done


def rollback(config: ConfigLike) -> Export:
    """Serves the model before the current one, under a new version number.

    Training resumes from that model, and the days learned since are held until they are accepted.

    Args:
        config: A config, or its path.

    Returns:
        The record of the version that is now served.

    Example:
        >>> towerline.rollback("shop.yaml").version
        4
    """
    with writing(config) as config:
        target = rolling_back.previous(config.output)
        if days := rolling_back.days_learned_since(config.output, target):
            reason = f"The model that learned it was rolled back to version {target.version}."
            decisions.hold(config, days, reason)
        served = rolling_back.roll_back(config, target, days)
        StageRunner(config, ()).do("report")
        return served


def erase(config: ConfigLike, users: Sequence[str], beam_flags: Sequence[str] = ()) -> None:
    """Removes users from the stored data for good, and renews what was derived from it.

    Args:
        config: A config, or its path.
        users: Their ids. They are also left out of any file that is read later.
        beam_flags: Options for the Beam jobs.

    Example:
        >>> towerline.erase("shop.yaml", ["u1", "u2"])
    """
    _require_list("users", users)
    with session(config, beam_flags) as work:
        erase_events(work.config, users, beam_flags)
        try:
            _renew(work, "erase", "a user was erased")
        except PublishRefused as refusal:
            if publishing.knows_erased(work.config.output):
                raise
            say(str(refusal))  # The served model has lost them, so the erasure itself is done.
        except Exception:  # However the new model fails, the served one must lose them.
            from trainer.export.stage import replace_if_erased  # Which imports TensorFlow.

            replace_if_erased(work.config)
            raise
        versions.clear(work.config.output)  # A killed erasure may have left half a version.
    say(f"Erased from {work.config.output}. Your own log files are as they were.")


def _renew(work: StageRunner, remedy: str, reason: str) -> None:
    """Reads no new log file, so that a malformed one cannot stop a remedy."""
    work.done[remedy] = reason
    if TrainingRecord.latest(work.config.output) or Export.latest(work.config.output):
        work.renew_model()


def _require_list(name: str, values: Sequence[str]) -> None:
    if isinstance(values, str):
        raise UserError(f"`{name}` takes a list, such as [{values!r}].")
