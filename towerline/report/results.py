"""Everything that the stages have measured. This is metrics.json, and what the page shows."""

from typing import Self

from pydantic import BaseModel

from configs.config import Config
from trainer.records.evaluation import Evaluation
from trainer.records.export import Export
from trainer.records.similarity import Similarity
from trainer.records.training import Daily, Point, TrainingRecord
from trainer.settings import Settings
from trainer.status import evaluation_pending, refusal, similarity_pending
from transforms.storage.manifest import Manifest
from transforms.storage.records import Record


class DataSummary(BaseModel):
    rows_read: int
    rows_used: int
    rows_set_aside: dict[str, int]
    table_rows_set_aside: dict[str, dict[str, int]]
    oov_rates: dict[str, float]
    days: int | None
    users: int
    items: int
    notes: list[str]

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(
            rows_read=manifest.rows_read,
            rows_used=manifest.rows_used,
            rows_set_aside=manifest.rows_set_aside,
            table_rows_set_aside={
                name: table.rejects.reasons
                for name, table in manifest.entities.items()
                if table.rejects
            },
            oov_rates=manifest.oov_rates,
            days=len(manifest.days) if manifest.timed else None,
            users=manifest.entities["users"].count,
            items=manifest.entities["items"].count,
            notes=manifest.notes,
        )


class TrainingSummary(BaseModel):
    settings: Settings
    best_epoch: int
    curve: list[Point]
    daily: list[Daily]


class Results(Record):
    """A part is None until its stage has run. Measurements of an older model are left out."""

    evaluation: Evaluation | None
    verdicts: list[str]
    training: TrainingSummary | None
    serving: Export | None
    refusal: str | None
    similar: Similarity | None
    data: DataSummary | None

    @classmethod
    def gather(cls, config: Config) -> Self:
        output = config.output
        manifest, training = Manifest.latest(output), TrainingRecord.latest(output)
        evaluation = None if evaluation_pending(config) else Evaluation.latest(output)
        has_similar = config.similar.labels and not similarity_pending(config)
        return cls(
            evaluation=evaluation,
            verdicts=evaluation.verdicts() if evaluation else ["The model has not been evaluated."],
            training=TrainingSummary(**dict(training)) if training else None,
            serving=Export.latest(output),
            refusal=refusal(config),
            similar=Similarity.latest(output) if has_similar else None,
            data=DataSummary.of(manifest) if manifest else None,
        )
