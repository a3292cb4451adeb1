"""The stages, each of which does only the work that is new, and `run`, which is all of them."""

from collections.abc import Sequence

from configs.config import Config
from configs.errors import UserError
from configs.loading import ConfigLike
from configs.section import changed_keys
from pipeline.alarms import data_set_lag
from pipeline.preprocess import status as preprocessing
from towerline.frames import Frame, save_frames, with_frames
from towerline.operations.work import Done, served_lag, session
from trainer.status import check_export, current_training, training_pending
from transforms.dataset import Dataset
from transforms.runtime.progress import say


def run(
    config: ConfigLike,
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
        DataHeld: A check began to hold some data, or holds have left the served model over three
            days behind the log. The rest was learned and published.
        PublishRefused: The gate refused the new model, and the old one is still served.

    Example:
        >>> towerline.run("shop.yaml")
        {'preprocess': '1 new log file', 'train': 'the data changed', ...}
        >>> towerline.run(towerline.propose(events, items=products))  # From DataFrames
    """
    config = with_frames(config, log=log, items=items, users=users)
    with session(config, beam_flags, served_lag) as work:
        save_frames(config, work.config)
        work.run()
    return work.done


def preprocess(
    config: ConfigLike,
    beam_flags: Sequence[str] = (),
    *,
    log: Frame | None = None,
    items: Frame | None = None,
    users: Frame | None = None,
) -> Done:
    """Turns new log files into day shards. Arguments and result are those of `run`."""
    config = with_frames(config, log=log, items=items, users=users)
    with session(config, beam_flags, data_set_lag) as work:
        save_frames(config, work.config)
        work.do("preprocess")
    return work.done


def train(config: ConfigLike) -> Done:
    """Trains on the stored data set, from a checkpoint where one still fits."""
    with session(config) as work:
        require_data(work.config)
        work.do("train")
    return work.done


def evaluate(config: ConfigLike) -> Done:
    """Scores the trained model on held-out events, beside baselines, and writes the report.

    `metrics` returns the figures, and takes a cut-off or a test file.
    """
    with session(config) as work:
        require_data(work.config)
        current_training(work.config)
        work.do("evaluate", "report")
    return work.done


def export(config: ConfigLike, beam_flags: Sequence[str] = ()) -> Done:
    """Publishes the trained model as a new version, or raises `PublishRefused`.

    It first takes in an edited catalogue, but no new events. Arguments are those of `run`.
    """
    with session(config, beam_flags, served_lag) as work:
        check_export(work.config)
        if _has_new_catalogue(work.config) and not training_pending(work.config):
            work.take_in_catalogue()
        require_data(work.config)
        current_training(work.config)
        work.do("similar", "export", "report")
    return work.done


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
    return set(changed_keys(stored, now)) - {"users"} == {"items"}
