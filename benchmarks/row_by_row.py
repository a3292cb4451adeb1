"""Preprocessing's peer: Beam and tf.Transform as their guides show them, one dict an event.

It writes the same ids, times and histories. It does not shard by day, keep an event store, drop
duplicates or mark repeats, all of which towerline does within its time.
"""

import bisect
import csv
import tempfile

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions

METADATA = tft.DatasetMetadata.from_feature_spec(
    {
        "user": tf.io.FixedLenFeature([], tf.string),
        "item": tf.io.FixedLenFeature([], tf.string),
        "time": tf.io.FixedLenFeature([], tf.int64),
        "history": tf.io.VarLenFeature(tf.string),
    }
)


def by_user(line):
    user, item, time = next(csv.reader([line]))
    return user, (int(time), item)


def with_histories(user_events, length):
    user, events = user_events
    times, items = zip(*sorted(events), strict=True)
    for time, item in zip(times, items, strict=True):
        stop = bisect.bisect_left(times, time)
        history = list(items[max(stop - length, 0) : stop])
        yield {"user": user, "item": item, "time": time, "history": history}


def preprocessing_fn(inputs):
    items = tft.vocabulary(inputs["item"], vocab_filename="items")
    return {
        "user": tft.compute_and_apply_vocabulary(inputs["user"]),
        "item": tft.apply_vocabulary(inputs["item"], items),
        "time": inputs["time"],
        "history": tft.apply_vocabulary(inputs["history"], items),
    }


def preprocess(pattern, output, length):
    # One worker is its faster setting: threads would only contend for the GIL.
    options = PipelineOptions(["--runner=FnApiRunner", "--no_save_main_session"])
    with (
        tempfile.TemporaryDirectory() as scratch,
        beam.Pipeline(options=options) as pipeline,
        tft_beam.Context(scratch),
    ):
        events = (
            pipeline
            | beam.io.ReadFromText(pattern, skip_header_lines=1)
            | beam.Map(by_user)
            | beam.GroupByKey()
            | beam.FlatMap(with_histories, length)
        )
        transformed, transform_fn = (events, METADATA) | tft_beam.AnalyzeAndTransformDataset(
            preprocessing_fn, output_record_batches=True
        )
        encoded = transformed | tft_beam.EncodeTransformedDataset()
        _ = encoded | beam.io.WriteToTFRecord(f"{output}/part")
        _ = transform_fn | tft_beam.WriteTransformFn(output)
