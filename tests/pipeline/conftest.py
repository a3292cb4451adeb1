"""A small log on disk, and the plain row-by-row account of what its examples must be."""

import csv
import datetime
import random
from collections import defaultdict, namedtuple
from pathlib import Path

import pytest
import tensorflow as tf

from configs.config import Config
from pipeline.preprocess.stage import preprocess
from pipeline.preprocess.status import pending
from transforms.dataset import Dataset

Event = namedtuple("Event", "user item time clicked")
START, DAY = 1_704_067_200, 86_400  # 2024-01-01


class Shop:
    history = 5

    def __init__(self, folder):
        self.folder = Path(folder)
        self.log = self.folder / "log"
        self.output = self.folder / "output"
        self.log.mkdir(exist_ok=True)

    @staticmethod
    def day(number, events=40):
        """Distinct events, many of them at the same instant, with new ids on each day."""
        draw = random.Random(number)
        rows = (
            Event(
                f"u{draw.randrange(8 + number)}",
                f"i{draw.randrange(12 + number)}",
                START + number * DAY + draw.randrange(12) * 7200,
                int(draw.random() < 0.85),
            )
            for _ in range(events)
        )
        return sorted(set(rows), key=lambda event: (event.time, event))

    def write(self, name, rows, header=Event._fields):
        with open(self.log / name, "w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return list(rows)

    def config(self, log=None, data=None, **others):
        columns = {"user": "user", "item": "item", "time": "time", "label": "clicked"}
        return Config.model_validate(
            {
                "log": {"path": str(self.log), **columns, **(log or {})},
                "data": {"history": self.history, "task_events": 70, **(data or {})},
                "output": str(self.output),
                **others,
            }
        )

    def run(self, flags=(), **settings):
        config = self.config(**settings)
        preprocess(config, flags)
        assert pending(config) is None
        dataset = Dataset.open(config.output)
        manifest = dataset.manifest
        assert manifest.rows_read == manifest.rows_used + sum(manifest.rows_set_aside.values())
        return dataset

    @staticmethod
    def examples(dataset):
        """Decoded by TensorFlow's own reader and protobuf, with ids in place of identities."""
        users, items = dataset.users().ids.to_pylist(), dataset.catalogue().ids.to_pylist()
        days = {file: day.name for day in dataset.days for file in day.files}
        decoded = []
        for file, day in days.items():
            for record in tf.compat.v1.io.tf_record_iterator(file):
                features = tf.train.Example.FromString(record).features.feature
                row = {n: [*f.int64_list.value, *f.float_list.value] for n, f in features.items()}
                row |= {n: row[n][0] for n in ("time", "label", "repeat", "reward")}
                row["user"] = [*users, None][row["user"][0]]
                row |= {n: [*items, None][row[n][0]] for n in ("item", "seed_item")}
                decoded.append(row | {"day": day, "history": [items[i] for i in row["history"]]})
        return sorted(decoded, key=lambda e: (e["time"], e["user"] or "", e["item"], e["label"]))

    def assert_holds(self, dataset, events):
        """The data set is exactly these events, each with the past that it should have."""
        examples = self.examples(dataset)
        found = [Event(e["user"], e["item"], e["time"] // 10**6, e["label"]) for e in examples]
        assert sorted(found) == sorted(set(events))
        positives = defaultdict(list)
        for event in found:
            positives[event.user] += [event] * event.clicked
        for event, example in zip(found, examples, strict=True):
            past = [e for e in positives[event.user] if e.time < event.time]
            assert example["day"] == str(
                datetime.date(1970, 1, 1) + datetime.timedelta(event.time // DAY)
            )
            assert example["repeat"] == any(e.item == event.item for e in past)
            # The order within an instant is the seed's, so each place is checked by its instant.
            pairs = {(e.item, e.time) for e in past}
            times = [e.time for e in past][-self.history :]
            places = list(zip(example["history"], times, strict=True))
            assert set(places) <= pairs and len(set(places)) == len(places)
        on_disk = {str(path) for path in self.output.glob("data/*/*.tfrecord")}
        assert on_disk <= {file for day in dataset.days for file in day.files}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture(scope="session")
def four_days(tmp_path_factory):
    """A finished run to read, and its events."""
    shop = Shop(tmp_path_factory.mktemp("four_days"))
    events = [
        e for n in range(4) for e in shop.write(f"{n}.csv", shop.day(n, 120 if n == 2 else 30))
    ]
    return shop, shop.run(), events
