"""The pure functions, each against the plain way of doing the same."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from pipeline.examples.buckets import time_order
from transforms import holdout
from transforms.arrays import positions_in
from transforms.hashing import hash_column, hash_rows, mix
from transforms.histories import Histories, point_in_time
from transforms.storage import tfrecords

DAY = 86_400_000_000
events = st.lists(
    st.tuples(st.integers(0, 6), st.integers(-1, 2), st.integers(0, 4), st.booleans()),
    min_size=1,
    max_size=60,
)


def as_lists(histories):
    pairs = zip(histories.starts, histories.stops, strict=True)
    return [histories.items[start:stop].tolist() for start, stop in pairs]


@given(events, st.integers(1, 5), st.randoms(use_true_random=False))
def test_histories_hold_the_strictly_earlier_positives(rows, length, random):
    rows.sort(key=lambda row: row[0])
    time, user, item, positive = map(np.array, zip(*rows, strict=True))
    pasts = [[i for t, u, i, p in rows if p and u == me >= 0 and t < now] for now, me, _, _ in rows]

    histories, repeat = point_in_time(user, item, time, positive, length)

    assert as_lists(histories) == [past[-length:] for past in pasts]
    assert repeat.tolist() == [i in past for i, past in zip(item, pasts, strict=True)]
    some = np.array(random.sample(range(len(rows)), random.randint(1, len(rows))))
    joined = Histories.concatenate([histories.take(some), histories.take(some[:1])])
    assert as_lists(joined) == [pasts[row][-length:] for row in [*some, some[0]]]


@given(st.dictionaries(st.integers(0, 2**64 - 1), st.integers(-3, 20), min_size=1))
def test_events_are_ordered_by_time_and_then_by_key(time_by_key):
    key, time = np.array(list(time_by_key), np.uint64), np.array(list(time_by_key.values()))
    order = time_order(pa.table({"time": time, "key": key}))
    assert order.tolist() == np.lexsort((key, time)).tolist()


def test_a_slice_of_histories_carries_only_the_items_it_needs():
    n = np.arange(100_000)
    histories, _ = point_in_time(n * 0, n, n, n >= 0, 50)
    assert len(histories.take(n[500:600]).items) == 149


int64 = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 20_000)


@given(st.lists(int64, min_size=1, max_size=40), st.integers(0, 3000), st.booleans())
def test_records_are_what_tensorflow_would_write(tmp_path_factory, numbers, reach, disjoint):
    values, rows = np.array(numbers, np.int64), np.arange(len(numbers))
    pool = np.resize(values, len(values) + reach)
    starts, stops = (rows, rows + 1) if disjoint else (rows, rows + rows * reach // len(rows))
    lists = {"ints": (pool, starts, stops), "floats": (pool.astype(np.float32), starts, stops)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfrecords, "_CHUNK", 7)
        chunks = tfrecords.tfrecords({"n": values, "flag": values > 0}, lists)
        content = b"".join(bytes(data[offsets[0] : offsets[-1]]) for _, data, offsets in chunks)
    path = tmp_path_factory.getbasetemp() / "encoded.tfrecord"
    path.write_bytes(content)

    records = tf.compat.v1.io.tf_record_iterator(str(path))  # It verifies the checksums.
    for record, number, start, stop in zip(records, numbers, starts, stops, strict=True):
        expected = {
            "n": {"int64_list": {"value": [number]}},
            "flag": {"int64_list": {"value": [int(number > 0)]}},
            "ints": {"int64_list": {"value": pool[start:stop]}},
            "floats": {"float_list": {"value": pool[start:stop].astype(np.float32)}},
        }
        example = tf.train.Example(features={"feature": expected})
        assert tf.train.Example.FromString(record) == example
        assert len(record) == example.ByteSize()


def test_stored_hashes_never_change():
    assert mix(np.zeros(1, np.uint64))[0] == 0xE220A8397B1DCDAF  # SplitMix64's first output
    assert hash_column(pa.array(["foo", None])).tolist() == [3600424527151052760, 0]


def test_a_row_hash_follows_content_alone():
    rows = pa.table({"a": ["x", "y", "x", None], "b": ["y", "x", "y", "y"], "c": [0.0, 0, None, 0]})
    assert len(set(hash_rows(rows))) == 4
    assert hash_rows(rows.select(["c", "b", "a"])[2:]).tolist() == hash_rows(rows)[2:].tolist()
    lists = hash_column(pa.array([["z"], ["a", "b"], ["b", "a"], ["a"], []])[1:])
    assert lists[0] == lists[1] and len(set(lists)) == 3


def test_positions_of_ids():
    known = pa.array(["b", "", "a"], pa.large_string())
    ids = pa.chunked_array([["a", None], ["c", "b", "a"]])
    assert positions_in(ids, known).tolist() == [2, -1, -1, 0, 2]


def held_out(times):
    tail = holdout.Tail.merge(holdout.Tail.of(part) for part in np.array_split(times[::-1], 3))
    validation, test = holdout.boundaries(tail, "UTC")
    return int(np.sum((times >= validation) & (times < test))), int(np.sum(times >= test))


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (np.arange(9000) * DAY // 100, (400, 400)),  # 360 wanted: four whole days are nearest
        (np.arange(1000) * DAY // 500, (40, 40)),  # two days: cut inside the last
        (np.arange(5_000_000), (100_000, 100_000)),
        (np.repeat([0, DAY, 2 * DAY], 500_000), (500_000, 500_000)),  # dates without times
        (np.repeat([0, DAY], 50), (0, 50)),
        (np.zeros(50, np.int64), (0, 0)),
    ],
)
def test_hold_outs_are_about_four_percent_and_leave_events_to_train_on(times, expected):
    assert held_out(times) == expected
