"""Whether the evaluation is current."""

from configs.config import Config
from configs.section import fingerprint
from trainer.evaluation.record import Evaluation
from trainer.training.record import TrainingRecord


def inputs(config: Config, training: TrainingRecord) -> str:
    return fingerprint(training.fingerprint, config.evaluate, config.exclude_seen, config.seed)


def pending(config: Config) -> str | None:
    """Why evaluation must run, or None when it is current."""
    training, evaluation = TrainingRecord.latest(config.output), Evaluation.latest(config.output)
    if training is None or evaluation is None:
        return "the model has not been evaluated"
    if evaluation.fingerprint != inputs(config, training):
        return "the model or the `evaluate` settings changed"
    return None
