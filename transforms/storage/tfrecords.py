"""Columns to TFRecords of tf.train.Example, a batch at a time.

The stock encoder and writer visit every item of every history, and order a record's features at
random. Here each item is encoded once and its windows are copied, which is several times faster
and gives the same bytes on every run.
"""

import struct
from collections.abc import Callable, Iterator
from functools import cache, partial

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

_FLOAT_LIST, _INT64_LIST = 2, 3  # field numbers in tf.train.Feature
_CHUNK = 16_384  # examples, few enough for their bytes to stay in the processor's cache

Windows = tuple[np.ndarray, np.ndarray, np.ndarray]  # example r holds values[starts[r]:stops[r]]


def tfrecords(
    scalars: dict[str, np.ndarray], lists: dict[str, Windows]
) -> Iterator[tuple[slice, memoryview, np.ndarray]]:
    """For each chunk of examples: their rows, their bytes, and where each starts and all end."""
    packed = {name: _PackedWindows(*feature) for name, feature in lists.items()}
    for start in range(0, len(next(iter(scalars.values()))), _CHUNK):
        rows = slice(start, start + _CHUNK)
        features = {name: _packed(values[rows]) for name, values in scalars.items()}
        yield rows, *_framed(features | {name: each[rows] for name, each in packed.items()})


def _packed(values: np.ndarray) -> tuple[int, pa.Array]:
    """The kind of list that holds these numbers, and the bytes of each."""
    if values.dtype.kind == "f":
        return _FLOAT_LIST, _binary(values.astype("<f4"), np.arange(len(values) + 1) * 4)
    return _INT64_LIST, _varints(values)


class _PackedWindows:
    def __init__(self, values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
        self.kind, each = _packed(values)
        offsets = _offsets(each)
        self.starts, self.stops = offsets[starts], offsets[stops]
        padding = np.zeros((self.stops - self.starts).max(), np.uint8)
        self.data = np.append(np.frombuffer(each.buffers()[2], np.uint8), padding)

    def __getitem__(self, rows: slice) -> tuple[int, pa.Array]:
        starts, stops = self.starts[rows], self.stops[rows]
        if np.array_equal(starts[1:], stops[:-1]):
            return self.kind, _binary(self.data, np.append(starts, stops[-1]))
        sizes = stops - starts
        return self.kind, _trimmed(sliding_window_view(self.data, sizes.max())[starts], sizes)


def _framed(features: dict[str, tuple[int, pa.Array]]) -> tuple[memoryview, np.ndarray]:
    parts = []
    for name, (kind, payloads) in features.items():
        parts += [_by_size(_sizes(payloads), partial(_feature_head, name, kind)), payloads]
    head = _by_size(np.sum([_sizes(part) for part in parts], axis=0), partial(_field_head, 1))
    examples = _joined(head, *parts)
    checksums = np.fromiter(
        map(google_crc32c.value, examples.to_numpy(zero_copy_only=False)), np.uint32, len(examples)
    )
    tails = _binary(_masked(checksums).astype("<u4"), np.arange(len(examples) + 1) * 4)
    framed = _joined(_by_size(_sizes(examples), _record_head), examples, tails)
    return memoryview(framed.buffers()[2]), _offsets(framed)


@cache
def _feature_head(name: str, kind: int, size: int) -> bytes:
    """What stands before `size` bytes of values: a map entry, its Feature and its list."""
    inner = _field_head(1, size) if size else b""
    for number in (kind, 2):
        inner = _field_head(number, len(inner) + size) + inner
    inner = _field_head(1, len(name)) + name.encode() + inner
    return _field_head(1, len(inner) + size) + inner


def _field_head(number: int, size: int) -> bytes:
    head = [number << 3 | 2]
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


@cache
def _record_head(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + struct.pack("<I", _masked(google_crc32c.value(length)))


def _masked(checksum: np.ndarray | int) -> np.ndarray:
    """TFRecord stores each CRC-32C rotated, plus a constant."""
    return np.asarray(((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varints(values: np.ndarray) -> pa.Array:
    """Seven bits a byte, lowest first. The eighth bit says that more follow."""
    rest = values.astype(np.int64).view(np.uint64)
    width = max(1, -(-int(rest.max(initial=0)).bit_length() // 7))
    rest = rest.astype(np.uint32) if width < 5 else rest
    digits, used = np.empty((len(rest), width), np.uint8), np.empty((len(rest), width), bool)
    sizes, more = np.zeros(len(rest) + 1, np.uint8), np.ones(len(rest), bool)
    for place in range(width):
        used[:, place] = more
        sizes[1:] += more
        more = rest > 0x7F
        digits[:, place] = rest.astype(np.uint8) | more.view(np.uint8) << 7
        rest >>= 7
    return _binary(digits.ravel()[used.ravel()], np.cumsum(sizes, dtype=np.int64))


def _trimmed(rows: np.ndarray, sizes: np.ndarray) -> pa.Array:
    """The first `sizes[r]` bytes of each row of a matrix."""
    starts = np.arange(len(rows) + 1) * rows.shape[1]
    offsets = np.repeat(starts, 2)[:-1]
    offsets[1::2] += sizes
    return _binary(rows, offsets).take(np.arange(0, 2 * len(rows), 2))


def _by_size(sizes: np.ndarray, head: Callable[[int], bytes]) -> pa.Array:
    """The head for each size. Few sizes occur, so each head is made once."""
    encoded = pa.array(sizes).dictionary_encode()
    heads = pa.array([head(size) for size in encoded.dictionary.to_pylist()], pa.large_binary())
    return heads.take(encoded.indices)


def _joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))


def _binary(data: np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data.ravel())]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _offsets(binary: pa.Array) -> np.ndarray:
    return np.frombuffer(binary.buffers()[1], np.int64, len(binary) + 1)


def _sizes(binary: pa.Array) -> np.ndarray:
    return np.diff(_offsets(binary))
