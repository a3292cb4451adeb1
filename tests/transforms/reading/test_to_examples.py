"""From raw files to the shards that training reads."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from configs.config import Config
from configs.errors import UserError
from pipeline.preprocess.stage import preprocess
from transforms.dataset import Dataset


@pytest.fixture
def events():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "user": random.integers(17_850, 17_870, 300),
            "item": [f"{n:07}" for n in random.integers(0, 30, 300)],
            "time": pd.to_datetime(1_706_000_000 + random.choice(400_000, 300, False), unit="s"),
            "reward": random.integers(1, 9, 300) / 4,
        }
    )


def build(path, **settings):
    log = {"path": str(path), "user": "user", "item": "item", "time": "time", "reward": "reward"}
    config = Config.model_validate({"log": log | settings, "output": f"{path}.out"})
    preprocess(config)
    return Dataset.open(config.output)


def examples(dataset):
    shards = tf.data.TFRecordDataset([file for day in dataset.days for file in day.files])
    return [tf.train.Example.FromString(record) for record in shards.as_numpy_iterator()]


def test_other_files_give_identical_examples(events, tmp_path):
    events.to_csv(tmp_path / "clean.csv", index=False)
    clean = examples(build(tmp_path / "clean.csv"))
    assert len(clean) == len(events)

    shuffled = events.sample(frac=1, random_state=1)
    shuffled.assign(day=shuffled.time.dt.day).to_parquet(tmp_path / "hive", partition_cols=["day"])
    assert examples(build(tmp_path / "hive")) == clean

    shuffled.to_json(tmp_path / "log.jsonl.gz", orient="records", lines=True, date_format="iso")
    assert examples(build(tmp_path / "log.jsonl.gz")) == clean

    german = pd.concat([shuffled, shuffled[:9]]).astype({"user": float}).rename(columns=str.upper)
    text = german.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M:%S")
    (tmp_path / "de.csv.gz").write_bytes(gzip.compress(f"Umsätze\n\n{text}".encode("cp1252")))
    assert examples(build(tmp_path / "de.csv.gz", decimal=",", encoding="cp1252")) == clean


def test_every_row_is_used_or_listed(events, save):
    odd = "1,a,0,1\n1,a,2099-12-31,1\n1,=a,soon,1\n,a,2024-01-24,1\n"
    path = save(events.to_csv(index=False) + odd)
    dataset = build(path)
    assert (dataset.manifest.rows_read, dataset.manifest.rows_used) == (304, 300)
    assert {day.name[-10:-3] for day in dataset.days} == {"2024-01"}
    with open(f"{path}.out/set_aside.csv", encoding="utf-8-sig") as file:
        reasons = sorted(row["reason"][:10] for row in csv.DictReader(file))
    assert reasons == ["no user", "stray date", "stray date", "time is no"]


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        ("user,item,time,reward\n" + "1,a,soon,1\n" * 20, r"(?s)20 of 620 rows.*2\.csv, row 2"),
        ("user,item,when,reward\n1,a,2024-01-24,1\n", r"2\.csv has no column 'time'"),
    ],
)
def test_one_bad_file_publishes_nothing(events, save, tmp_path, middle, message):
    save(events.to_csv(index=False), "log/1.csv")
    save(middle, "log/2.csv")
    save(events.assign(reward=7).to_csv(index=False), "log/3.csv")
    with pytest.raises(UserError, match=message):
        build(tmp_path / "log")
    left = {path.name for path in Path(f"{tmp_path}/log.out").rglob("*") if path.is_file()}
    assert left <= {"set_aside.csv"}
