"""The job's branch for the users or the items."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from configs.section import fingerprint
from configs.tables import Users
from pipeline import entities
from pipeline.work import Work, entity_tables
from transforms.manifest import FittedFeatures, Manifest


@beam.ptransform_fn
def GrowTable(
    mentions: beam.PCollection, work: Work, name: str, base: Manifest
) -> tuple[beam.PCollection, list[beam.PCollection]]:
    """The grown identities and, where the table was read and has features, how they are fitted."""
    table, before, fitted_before = (
        entity_tables(work.config)[name],
        base.entities.get(name),
        base.features.get(name),
    )
    inputs = fingerprint(work.settings.get(name), work.settings["erased"])
    has_features = bool(table and table.features)
    same_indices = work.settings.get(f"{name} features") == base.settings.get(f"{name} features")
    keeps_details = bool(table) and same_indices and has_features == bool(fitted_before)
    listed, rejects, fitted = [], [], []
    if table and not (before and before.inputs == inputs and keeps_details):
        read = mentions.pipeline | beam.Create([table]) | beam.Map(entities.read_table, work, name)
        rejects = AsList(read | "Rejects" >> beam.FlatMapTuple(lambda _, rejects: rejects))
        rows = read | "Cut" >> beam.FlatMap(_chunks, work) | beam.Reshuffle()
        if has_features:
            from pipeline.features import Fit  # Only features need TensorFlow.

            fitted = [rows | "Fit" >> Fit(work, name, fitted_before, rows)]
        listed = AsList(rows | beam.Map(_describe, work, name, table, *map(AsSingleton, fitted)))
    grown = (
        mentions
        | "Own ids" >> beam.FlatMapTuple(lambda of, ids: [ids] * (of == name))
        | "Distinct ids" >> beam.CombineGlobally(entities.Mentions.merge)
        | beam.Map(entities.grow, work, name, before, keeps_details, inputs, listed, rejects)
    )
    return grown, [each | "Name" >> beam.Map(lambda fit: (name, fit)) for each in fitted]


def _chunks(read: tuple[pa.Table, object], work: Work) -> list[pa.Table]:
    """At least one, and copies: a slice would be pickled with all of its table."""
    rows = read[0]
    count = 1 + len(rows) // work.config.data.task_events
    return [rows.take(at) for at in np.array_split(np.arange(len(rows)), count)]


def _describe(
    rows: pa.Table, work: Work, name: str, table: Users, fitted: FittedFeatures | None = None
) -> pa.Table:
    if not fitted:
        return entities.described(rows, table, None)
    from pipeline.features import transformed

    return entities.described(rows, table, transformed(rows, work, name, fitted))
