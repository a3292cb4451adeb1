"""Fits and applies a table's features: tf.Transform analyses once, and the vocabulary grows."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tensorflow_transform.impl_helper import analyze_in_place
from tfx_bsl.tfxio.tensor_adapter import TensorAdapter, TensorAdapterConfig

from configs.errors import UserError
from configs.sections.tables import Feature
from pipeline.events.work import Work, features_of
from transforms.arrays import positions_in, whole
from transforms.features.graph import OTHER_LENGTH, Tensors, Vocabulary, graph_inputs, load_graph
from transforms.features.preprocessing import needs_statistics, preprocessing_fn
from transforms.storage.manifest import FittedFeatures
from transforms.storage.store import read_table

ANALYSED_ROWS = 20_000
_COUNTS = pa.schema({"token": pa.string(), "count": pa.int64()})

_graph = lru_cache(maxsize=3)(load_graph)


@beam.ptransform_fn
def Fit(
    chunks: beam.PCollection,
    work: Work,
    table: str,
    before: FittedFeatures | None,
    rows_of: Callable[[Any], pa.Table],
    boundaries: beam.pvalue.AsSingleton | None = None,
) -> beam.PCollection:
    """Statistics are fitted once, on the rows before the hold-outs. Every row brings tokens."""
    graph = before.graph if before else work.name(f"transform/{table}", ending="")
    saved = None
    if not before and not needs_statistics(features_of(work.config)[table]):
        # As in TFX, a graph with no analyser is saved at once, which spares Beam some 60 steps.
        once = chunks.pipeline | beam.Impulse()
        saved = beam.pvalue.AsList(once | "Save graph" >> beam.Map(_save_graph, work, table, graph))
    elif not before:
        samples = chunks | "Thin" >> beam.Map(_training_sample, rows_of, boundaries)
        saved = beam.pvalue.AsList(_analyse(samples, work, table, graph))
    return (
        chunks
        | "Count tokens" >> beam.Map(_count_tokens, rows_of, work, table, graph, saved)
        | "Sum counts" >> beam.CombineGlobally(_sum_counts)
        | "Grow vocabulary" >> beam.Map(_grow_vocabulary, work, table, graph, before)
    )


def transformed(
    rows: pa.Table, work: Work, table: str, fitted: FittedFeatures
) -> tuple[pa.Array, pa.Array]:
    """Each row's feature indices and weights."""
    bags = _apply(rows, work, table, fitted.graph)
    vocabulary = _vocabulary(work.store.path(fitted.vocabulary.name), fitted.hash_buckets)
    splits, values = bags["tokens"].row_splits.numpy(), vocabulary(bags["tokens"].values).numpy()
    return (
        pa.LargeListArray.from_arrays(splits, values.astype(np.int32)),
        pa.LargeListArray.from_arrays(splits, bags["weights"].values.numpy()),
    )


def _save_graph(_: bytes, work: Work, table: str, graph: str) -> None:
    features = features_of(work.config)[table]
    specs = TensorAdapter(_adapter(features)).OriginalTypeSpecs()
    analyze_in_place(preprocessing_fn(features), False, None, specs, work.store.path(graph))


def _analyse(samples: beam.PCollection, work: Work, table: str, graph: str) -> beam.PCollection:
    features = features_of(work.config)[table]
    batch = (
        samples
        | "Sample" >> beam.CombineGlobally(_sample).without_defaults()
        | "To graph inputs" >> beam.Map(_inputs, features, table)
    )
    with tft_beam.Context(temp_dir=work.store.path(work.name("transform/scratch", ending=""))):
        analysed = (batch, _adapter(features)) | tft_beam.AnalyzeDataset(preprocessing_fn(features))
    return analysed | tft_beam.WriteTransformFn(work.store.path(graph))


def _training_sample(
    chunk: object, rows_of: Callable[[Any], pa.Table], boundaries: tuple[int, int] | None
) -> pa.Table:
    rows = rows_of(chunk)
    return _sample([rows.filter(rows["time"].to_numpy() < boundaries[0]) if boundaries else rows])


def _sample(tables: Iterable[pa.Table]) -> pa.Table:
    """The rows with the lowest hashes. Quantile sketches depend on order, and this fixes one."""
    rows = pa.concat_tables(tables)
    return rows.take(np.argsort(rows["key"].to_numpy())[:ANALYSED_ROWS])


def _adapter(features: dict[str, Feature]) -> TensorAdapterConfig:
    types, tensors = {}, {}
    for _, key, _, spec in graph_inputs(features):
        types[key] = pa.large_list(pa.float32() if spec.dtype.is_floating else pa.large_binary())
        tensors[key] = TensorRepresentation(
            **{"ragged_tensor": {"feature_path": {"step": [key]}}}
            if spec.shape.rank == 2
            else {"dense_tensor": {"column_name": key, "shape": {}}}
        )
    return TensorAdapterConfig(pa.schema(types), tensors)


def _inputs(rows: pa.Table, features: dict[str, Feature], table: str) -> pa.RecordBatch:
    prefix = "context." if table == "context" else "feature."
    columns = []
    for _, _, column, spec in graph_inputs(features):
        cells = whole(rows[prefix + column])
        if spec.shape.rank == 1:
            cells = cells.fill_null(np.nan if spec.dtype.is_floating else "")
            cells = pa.LargeListArray.from_arrays(np.arange(len(cells) + 1), cells)
        columns.append(cells)
    return pa.record_batch(columns, schema=_adapter(features).arrow_schema)


def _apply(rows: pa.Table, work: Work, table: str, graph: str) -> Tensors:
    features = features_of(work.config)[table]
    tensors = TensorAdapter(_adapter(features)).ToBatchTensors(_inputs(rows, features, table))
    try:
        return _graph(work.store.path(graph)).transform_fn(tensors)
    except tf.errors.InvalidArgumentError as error:
        if not (said := re.search(rf"\[(The vector .* {OTHER_LENGTH}):\] \[(\d+)", error.message)):
            raise
        raise UserError(
            f"{said[1]}: {said[2]}. If the {table} have new embeddings, give the feature a new "
            "name, and name the old column in its `column`."
        ) from None


def _count_tokens(
    chunk: object,
    rows_of: Callable[[Any], pa.Table],
    work: Work,
    table: str,
    graph: str,
    _: object,
) -> pa.Table:
    """The last argument makes this step wait for the graph to be saved."""
    bags = _apply(rows_of(chunk), work, table, graph)
    tokens, _, counts = tf.unique_with_counts(bags["tokens"].values)
    return pa.table([tokens.numpy(), counts.numpy()], schema=_COUNTS)


def _sum_counts(tables: Iterable[pa.Table]) -> pa.Table:
    counts = pa.concat_tables([_COUNTS.empty_table(), *tables])
    return counts.group_by("token").aggregate([("count", "sum")]).rename_columns(_COUNTS.names)


def _grow_vocabulary(
    counts: pa.Table, work: Work, table: str, graph: str, before: FittedFeatures | None
) -> FittedFeatures:
    if before and not len(counts):
        return before
    data, features = work.config.data, features_of(work.config)[table]
    known = whole(work.store.read(before.vocabulary)[0]) if before else pa.array([], pa.string())
    new = counts.filter(positions_in(counts["token"], known) < 0)
    new = new.sort_by([("count", "descending"), ("token", "ascending")])
    frequent = int(np.sum(new["count"].to_numpy() >= data.min_count))
    admitted = min(frequent, data.max_vocabulary - len(known))
    tokens = pa.table({"token": pa.concat_arrays([known, whole(new["token"][:admitted])])})
    file = work.store.write(work.name("transform/vocabulary", table), tokens)
    rates = {name: _total(new[admitted:], name) / max(_total(counts, name), 1) for name in features}
    size = data.hash_buckets + len(tokens)
    return FittedFeatures(features, graph, file, data.hash_buckets, size, rates)


def _total(counts: pa.Table, feature: str) -> int:
    return int(
        counts.filter(pc.starts_with(counts["token"], f"{feature}="))["count"].to_numpy().sum()
    )


@lru_cache(maxsize=3)
def _vocabulary(path: str, hash_buckets: int) -> Vocabulary:
    return Vocabulary(read_table(path)["token"], hash_buckets)
