"""The counting job and the negatives' file, on real data sets."""

import csv
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from configs.config import Config
from configs.errors import UserError
from configs.loading import load
from pipeline.jobs import cooccurrence
from pipeline.jobs.negatives import Written, write_negatives
from pipeline.preprocess.stage import preprocess
from trainer.similar.lists import CooccurringItem, cooccurring
from transforms.cooccurrence import counts
from transforms.cooccurrence.stored import StoredCounts
from transforms.dataset import Dataset


def prepared(folder, rows, **log):
    (folder / "log.csv").write_text("\n".join(rows) + "\n")
    log = {"path": str(folder / "log.csv"), "item": "item", **log}
    config = Config.model_validate({"log": log, "output": str(folder / "run")})
    preprocess(config)
    return config


def counted(config):
    cooccurrence.count(config)
    dataset = Dataset.open(config.output)
    ids = dataset.catalogue().ids.to_pylist()
    pairs = StoredCounts.required(config, dataset).load(config.output).pairs.todok()
    return {(ids[seed], ids[item]): n for (seed, item), n in pairs.items()}


@pytest.mark.parametrize("parts", [1, 3])
def test_counts_do_not_depend_on_how_the_job_is_split(tmp_path, monkeypatch, parts):
    monkeypatch.setattr(cooccurrence, "_part_count", lambda *_: parts)
    monkeypatch.setattr(cooccurrence, "EVENTS_A_PART", 100)
    monkeypatch.setattr(counts, "PAIRS_AT_ONCE", 100)
    events = np.random.default_rng(0).integers([30, 20, 9], size=(400, 3)).tolist()
    rows = [f"u{user},i{item},2024-01-0{day + 1}" for user, item, day in events]
    config = prepared(tmp_path, ["user,item,time", *rows], user="user", time="time")
    held = {(user, f"i{item}") for user, item, _ in events}
    expected = Counter((a, b) for u, a in held for v, b in held if u == v and a != b)
    assert counted(config) == expected

    top = cooccurring(config, "i19", 3)
    most = sorted((n for (seed, _), n in expected.items() if seed == "i19"), reverse=True)
    assert [row.sessions for row in top] == most[:3]
    assert top[0] == CooccurringItem(top[0].item, None, expected["i19", top[0].item])
    assert cooccurring(config, "nothing", 3) == []


def test_sessions_replace_users_and_new_rows_are_counted(tmp_path):
    rows = ["user,visit,item,clicked", "u,1,a,1", "u,1,b,1", "u,1,skipped,0", "u,2,c,1"]
    config = prepared(tmp_path, rows, user="user", session="visit", label="clicked")
    assert counted(config) == {("a", "b"): 1, ("b", "a"): 1}
    record = Path(StoredCounts.path(config.output))
    written = record.stat().st_mtime_ns
    cooccurrence.count(config)
    assert record.stat().st_mtime_ns == written

    prepared(tmp_path, [*rows, "v,3,a,1", "v,3,b,1"], user="user", session="visit", label="clicked")
    with pytest.raises(UserError, match="no current co-occurrence counts"):
        StoredCounts.required(config, Dataset.open(config.output))
    assert counted(config) == {("a", "b"): 2, ("b", "a"): 2}

    next(record.parent.glob("*.npz")).unlink()
    assert counted(config) == {("a", "b"): 2, ("b", "a"): 2}


def test_released_counts_still_open_and_equal_new_ones(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "released" / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    config = load(tmp_path / "config.yaml")
    top, pairs = cooccurring(config, "i3", 5), counted(config)
    assert len(top) == 5 and StoredCounts.latest(config.output).size is None

    Path(StoredCounts.path(config.output)).unlink()
    assert counted(config) == pairs
    assert cooccurring(config, "i3", 5) == top


def test_a_log_without_users_pairs_each_item_with_its_seed(tmp_path):
    config = prepared(tmp_path, ["page,item", "a,b", "c,d"], seed_item="page")
    assert set(counted(config)) == {("a", "b"), ("b", "a"), ("c", "d"), ("d", "c")}
    with pytest.raises(UserError, match=r"log\.user"):
        write_negatives(config, str(tmp_path / "negatives.csv"))


def test_the_negatives_file_balances_every_user_and_item(tmp_path):
    liked = ["u1,i1", "u2,i1", "u2,i3", "u3,007", "=u4,i4"]
    rows = ["user,item,clicked", *(f"{pair},1" for pair in [*liked, liked[0]]), "u5,i5,0"]
    config = prepared(tmp_path, rows, user="user", label="clicked")
    assert write_negatives(config, str(tmp_path / "out.csv")) == Written(5, 5, 0)

    header, *written = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    positives, negatives = ([row[:2] for row in written if row[2] == label] for label in "10")
    assert header == ["user", "item", "label"]
    assert sorted(map(",".join, positives)) == ["'=u4,i4", *liked[:4]]
    assert np.array_equal(np.sort(positives, axis=0), np.sort(negatives, axis=0))
    assert len({tuple(row[:2]) for row in written}) == 10
    with pytest.raises(UserError, match="one of the config's inputs"):
        write_negatives(config, config.log.path)
