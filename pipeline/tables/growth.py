"""The job's branch for the users or the items."""

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from configs.section import fingerprint
from configs.sections.tables import Users
from pipeline.events.segments import write_rejects
from pipeline.events.shuffle import Chunk, spilling
from pipeline.events.work import Work, entity_tables
from pipeline.tables import entities
from transforms.hashing import hash_column
from transforms.reading import read_entities
from transforms.storage.events import Rejects
from transforms.storage.manifest import FittedFeatures, Manifest

_FORMAT = 2  # A table that was stored in an earlier format is read again.


@beam.ptransform_fn
def GrowTable(
    ids: beam.PCollection, work: Work, name: str, base: Manifest, kept: AsSingleton
) -> beam.PCollection:
    """One `Grown`. The table itself is read only when it, or its settings, have changed."""
    table, before = entity_tables(work.config)[name], base.entities.get(name)
    fitted, key = base.features.get(name), f"{name} features"
    has_features = bool(table and table.features)
    same_indices = work.settings.get(key) == base.settings.get(key) and has_features == bool(fitted)
    keeps_details = bool(table) and same_indices
    inputs = fingerprint(work.settings.get(name), work.settings["erased"], _FORMAT)
    if name == "users" and work.config.data.retention_days:
        inputs = work.run  # Who has events changes with each run, and only their rows are kept.
    listed, rejects = [], [before.rejects] if table and before and before.rejects else []
    if table and not (before and before.inputs == inputs and keeps_details):
        read = ids.pipeline | beam.Create([table]) | "Read" >> beam.Map(_read, work, name)
        rejects = AsList(read | "Rejects" >> beam.FlatMapTuple(lambda _, rejects: rejects))
        chunks = read | "Chunks" >> beam.FlatMapTuple(lambda chunks, _: chunks) | beam.Reshuffle()
        if has_features:
            from pipeline.tables.features import Fit  # Only features need TensorFlow.

            fitted = AsSingleton(chunks | "Fit" >> Fit(work, name, fitted, Chunk.open))
        listed = AsList(chunks | "Describe" >> beam.Map(_describe, work, name, fitted))
    return (
        ids
        | "Own ids" >> beam.Map(lambda by_table: by_table[name])
        | "Distinct ids" >> beam.CombineGlobally(entities.distinct)
        | "Grow"
        >> beam.Map(
            entities.grow, work, name, before, keeps_details, inputs, kept, listed, rejects, fitted
        )
    )


def _read(table: Users, work: Work, name: str) -> tuple[list[Chunk], tuple[Rejects, ...]]:
    """The table in chunks, of which there is at least one."""
    batch, size = read_entities(table), work.config.data.task_events
    rows = batch.rows.append_column("key", [hash_column(batch.rows["id"])])
    if name == "users":
        rows = rows.filter(~work.blocklist.holds(rows["id"]))
    with spilling(work, name) as pack:
        chunks = [pack(rows.slice(start, size)) for start in range(0, max(len(rows), 1), size)]
    return chunks, write_rejects(work, batch.set_aside, name)


def _describe(chunk: Chunk, work: Work, name: str, fitted: FittedFeatures | None) -> Chunk:
    rows = chunk.open()
    bags: tuple[pa.Array, pa.Array] | None = None
    if fitted:
        from pipeline.tables.features import transformed

        bags = transformed(rows, work, name, fitted)
    with spilling(work, chunk) as pack:
        return pack(entities.described(rows, bags))
