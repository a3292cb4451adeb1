"""Writes the catalogue's attributes as an inverted index, in files of their own beside the weights.

A *term* is one distinct value of one column. The files hold these arrays:

    columns   the names, after an empty one that stands for any other name
    numbers   every number and time that occurs, sorted
    keys      the key of each term, sorted, so that a range of values is a range of terms
    splits    list n is `members[splits[n]:splits[n + 1]]`
    members   first each term's items, then the terms of each column of each item

The functions that read a value as text, a number or a time also serve a request's conditions.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from configs.config import Config
from trainer.export import warmup
from trainer.export.graph import CPU
from transforms.arrays import positions_in, stable_order, whole
from transforms.columns import Catalogue
from transforms.reading.values import ids, is_list, mask
from transforms.storage import versions
from transforms.storage.store import read_table, write_table

PREFIX = "attributes"
FILES = (f"{PREFIX}.index", f"{PREFIX}.data-00000-of-00001")
ARRAYS = {
    "columns": tf.string,
    "numbers": tf.float64,
    "keys": tf.int64,
    "splits": tf.int32,
    "members": tf.int32,
}
KINDS = TEXT, NUMBER, TIME = range(3)
CODES = 1 << 48
"""A value's code is below this: the hash of its text, or else its rank among all numbers."""

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?"
_LONGEST_NUMBER = 30  # characters. TensorFlow reads no longer ones.
_TIME = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"


def field(column: tf.Tensor | int, kind: tf.Tensor | int) -> tf.Tensor:
    """Added to a code, it makes a key. Keys sort by column, then kind, then value."""
    return (column * len(KINDS) + kind) * CODES


def spelled(text: tf.Tensor) -> tf.Tensor:
    """One spelling for all that `log.where` takes as equal: `True` is `1`, and `2.50` is `2.5`."""
    text = tf.strings.lower(tf.strings.strip(text), encoding="utf-8")
    text = tf.strings.regex_replace(text, r"^(-?\d+)\.0+$|^(-?\d*\.\d*[1-9])0+$", r"\1\2")
    return tf.strings.regex_replace(tf.strings.regex_replace(text, "^true$", "1"), "^false$", "0")


def hashed(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(text, CODES - 1)


def ordered(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each value's kind, and the number by which it is ordered, which is 0 for plain text.

    A time is ordered by its digits: `2024-01-31 12:30` is 20240131123000.
    """
    is_number, is_time = (tf.strings.regex_full_match(text, form) for form in (_NUMBER, _TIME))
    is_number &= tf.strings.length(text) <= _LONGEST_NUMBER
    digits = tf.strings.substr(tf.strings.regex_replace(text, r"\D", "") + "000000", 0, 14)
    number = tf.where(is_time, digits, tf.where(is_number, text, "0"))
    kind = tf.where(is_time, np.int64(TIME), tf.cast(is_number, tf.int64))
    return kind, tf.strings.to_number(number, tf.float64)


class _Entries(NamedTuple):
    """Item `items[i]` has the value `distinct[places[i]]`: a hash for text, and else a number."""

    column: int
    kind: int
    items: np.ndarray
    places: np.ndarray
    distinct: np.ndarray


def rewrite(folder: Path, catalogue: Catalogue, config: Config) -> None:
    """Gives a copy of a version the titles and attributes of today's catalogue.

    Its graph, weights and index stay as they are. A version of format 1 gets only the titles.
    """
    path = str(folder / versions.ITEMS)
    items = read_table(path)
    found = positions_in(items["id"], catalogue.ids)
    identities = pa.array(found, mask=found < 0)
    write_table(path, pa.table({"id": items["id"], "title": catalogue.titles.take(identities)}))
    if (folder / "assets" / FILES[0]).exists():
        write(folder / "assets", columns_of(catalogue, identities, config), len(items))
        warmup.write(folder, dict(warmup.read(str(folder))), catalogue.attributes.column_names)


def columns_of(
    catalogue: Catalogue, identities: pa.Array, config: Config
) -> list[tuple[str, pa.Array]]:
    """The attributes of these items. `released` comes twice: as a year, and as a local time."""
    table = catalogue.attributes
    columns = [(name, whole(table[name]).take(identities)) for name in table.column_names]
    if config.items and config.items.released and "released" in table.column_names:
        at = pa.array(catalogue.released_at, from_pandas=True).cast(pa.int64(), safe=False)
        local = pc.local_timestamp(at.cast(pa.timestamp("us", config.items.timezone)))
        parts = (pc.year, pc.month, pc.day, pc.hour, pc.minute, pc.second)
        digits = sum(
            part(local).to_numpy(zero_copy_only=False) * 100.0**power
            for power, part in enumerate(reversed(parts))
        )
        digits = np.where(np.isnan(digits), catalogue.released.astype(float) * 1e10 + 101e6, digits)
        times = pa.array(digits, from_pandas=True).cast(pa.int64())
        columns.append(("released", times.take(identities)))
    return columns


def write(folder: Path, columns: list[tuple[str, pa.Array]], size: int) -> None:
    """Stores `size` items' columns of text, lists of text, float64, or times as int64 digits."""
    names = list(dict.fromkeys(["", *(name for name, _ in columns)]))
    with tf.device(CPU):
        entries = [part for name, cells in columns for part in _entries(names.index(name), cells)]
        arrays = [tf.constant(names), *_inverted(entries, len(names) - 1, size)]
        tf.raw_ops.SaveV2(
            prefix=str(folder / PREFIX),
            tensor_names=list(ARRAYS),
            shape_and_slices=[""] * len(ARRAYS),
            tensors=[tf.cast(a, dtype) for a, dtype in zip(arrays, ARRAYS.values(), strict=True)],
        )


def _entries(column: int, cells: pa.Array) -> Iterator[_Entries]:
    size, items = len(cells), np.arange(len(cells))
    if is_list(cells):
        items, cells = pc.list_parent_indices(cells).to_numpy(), cells.flatten()
    items, encoded = items[mask(cells.is_valid())], cells.drop_null().dictionary_encode()
    places, distinct = encoded.indices.to_numpy(), encoded.dictionary
    if pa.types.is_integer(cells.type):
        yield _Entries(column, TIME, items, places, distinct.to_numpy().astype(float))
        return
    if pa.types.is_floating(cells.type):
        yield _Entries(column, NUMBER, items, places, distinct.to_numpy())
        text = _tensor(ids(distinct).values)
    else:
        text = _tensor(distinct)
        kinds, numbers = (part.numpy() for part in ordered(text))
        for kind in (NUMBER, TIME):
            own = kinds[places] == kind
            renumbered = np.cumsum(kinds == kind)[places[own]] - 1
            yield _Entries(column, kind, items[own], renumbered, numbers[kinds == kind])
        text = spelled(text)
    yield _Entries(column, TEXT, items, places, hashed(text).numpy())
    lacking = np.flatnonzero(np.bincount(items, minlength=size) == 0)  # Their value is "".
    yield _Entries(column, TEXT, lacking, 0 * lacking, hashed([""]).numpy())


def _inverted(entries: list[_Entries], columns: int, size: int) -> list[np.ndarray]:
    def joined(parts: Iterator[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int32), *parts])

    def keys_of(part: _Entries) -> np.ndarray:
        is_text = part.kind == TEXT
        codes = part.distinct if is_text else np.searchsorted(numbers, part.distinct)
        return field(part.column, part.kind) + codes

    numbers = np.unique(joined(part.distinct for part in entries if part.kind != TEXT))
    keys = np.unique(joined(map(keys_of, entries)))
    terms = joined(np.searchsorted(keys, keys_of(p)).astype(np.int32)[p.places] for p in entries)
    items = joined(part.items.astype(np.int32) for part in entries)
    cells = joined(((part.column - 1) * size + part.items).astype(np.int32) for part in entries)
    sizes = [np.bincount(terms, minlength=len(keys)), np.bincount(cells, minlength=columns * size)]
    members = np.concatenate([items[stable_order(terms)], terms[stable_order(cells)]])
    return [numbers, keys, np.append(0, np.cumsum(np.concatenate(sizes))), members]


def _tensor(text: pa.Array) -> tf.Tensor:
    return tf.convert_to_tensor(text.to_numpy(zero_copy_only=False), tf.string)
