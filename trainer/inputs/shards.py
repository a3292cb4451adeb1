"""Reads shards into buffers of bounded size, so that memory does not grow with the log."""

from collections.abc import Iterator
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.inputs.queries import is_target
from trainer.settings import Settings
from transforms import examples
from transforms.dataset import Dataset
from transforms.storage.store import damaged

BUFFER_BYTES = 1 << 28
PARSE_ROWS = 1 << 14
MIXED_FILES = 16
# A query's history comes from `Pasts`, which reaches further back than a shard's.
FIELDS = (
    *("user", "item", "seed_item", "time", "label", "repeat", "reward"),
    *("context_values", "context_weights"),
)


def read(
    dataset: Dataset,
    settings: Settings,
    since: int,
    until: int,
    shuffle: np.random.Generator | None = None,
    share: float = 1.0,
) -> Iterator[pa.RecordBatch]:
    """The examples to learn from in [since, until): oldest day first, or days mixed at random.

    With `shuffle`, only this `share` of the files may be read.
    """
    days = [day for day in dataset.days if day.last_time >= since and day.first_time < until]
    paths = [path for day in days for path in day.files]
    if shuffle is not None:
        shuffle.shuffle(paths)
        paths = paths[: ceil(share * len(paths))]
    held: list[pa.RecordBatch] = []
    size = 0
    for chunk in _chunks(paths, 1 if shuffle is None else MIXED_FILES):
        time, label, repeat = (_array(chunk, name) for name in ("time", "label", "repeat"))
        wanted = is_target(label, _array(chunk, "reward"), repeat, settings.exclude_seen)
        if "skipped" in settings.negatives:
            wanted |= ~label
        wanted &= (time >= since) & (time < until)
        held.append(chunk if wanted.all() else chunk.filter(wanted))
        size += held[-1].nbytes
        if size > BUFFER_BYTES:
            buffer, held, size = pa.concat_batches(held), [], 0
            yield buffer
    if any(len(chunk) for chunk in held):
        buffer, held = pa.concat_batches(held), []
        yield buffer


def _array(chunk: pa.RecordBatch, name: str) -> np.ndarray:
    return chunk[name].to_numpy(zero_copy_only=False)


def _chunks(paths: list[str], mixed: int) -> Iterator[pa.RecordBatch]:
    try:
        for start in range(0, len(paths), 4096):
            for parsed in _parsed(paths[start : start + 4096], mixed):
                yield pa.record_batch({name: _column(name, parsed[name]) for name in FIELDS})
    except (tf.errors.DataLossError, tf.errors.NotFoundError) as error:
        raise damaged(next(path for path in paths if not _is_whole(path))) from error


def _parsed(paths: list[str], mixed: int) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False
    lanes = tf.ragged.constant([paths[lane::mixed] for lane in range(min(mixed, len(paths)))])
    return (
        tf.data.Dataset.from_tensor_slices(lanes)
        .interleave(lambda lane: tf.data.TFRecordDataset(lane).batch(PARSE_ROWS), mixed)
        .map(partial(examples.parse, fields=FIELDS))
        .with_options(options)
    )


def _column(name: str, parsed: tf.Tensor | tf.RaggedTensor) -> pa.Array:
    if isinstance(parsed, tf.RaggedTensor):
        return pa.ListArray.from_arrays(np.int32(parsed.row_splits), _column(name, parsed.values))
    values = np.asarray(parsed)
    if name in ("label", "repeat"):
        return pa.array(values.astype(bool))
    return pa.array(values if name == "time" or values.dtype.kind == "f" else np.int32(values))


def _is_whole(path: str) -> bool:
    try:
        for _ in tf.data.TFRecordDataset(path).batch(PARSE_ROWS):
            pass
    except (tf.errors.DataLossError, tf.errors.NotFoundError):
        return False
    return True
