from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from configs.config import Config
from pipeline.jobs import cooccurrence
from pipeline.preprocess.stage import preprocess
from trainer.ranking.neighbours import NeighbourCounts
from transforms.cooccurrence import counts, neighbours
from transforms.cooccurrence.neighbours import CloseInTime, Neighbours
from transforms.cooccurrence.stored import StoredNeighbours
from transforms.dataset import Dataset


def plain_counts(user, item, time, reach):
    found = Counter()
    for a in range(len(user)):
        for b in range(a + 1, min(a + reach + 1, len(user))):
            if user[a] == user[b] and item[a] != item[b]:
                found[item[b], item[a]] += (b - a) ** -0.5
                found[item[a], item[b]] += (b - a) ** -0.5 + 1j * (time[b] > time[a]) * (
                    b - a
                ) ** -1.5
    return found


def entries(table):
    rows, places = np.nonzero(table.items >= 0)
    return dict(
        zip(
            zip(rows, table.items[rows, places], strict=True),
            table.counts[rows, places],
            strict=True,
        )
    )


def random_log(seed):
    rng = np.random.default_rng(seed)
    user, time = rng.integers(9, size=200), rng.integers(15, size=200)
    order = np.lexsort((time, user))
    return user[order], rng.integers(12, size=200, dtype=np.int32), time[order]


@pytest.mark.parametrize("seed", range(4))
def test_counting_in_instalments_and_small_blocks_gives_the_plain_counts(seed, monkeypatch):
    monkeypatch.setattr(neighbours, "PAIRS_AT_ONCE", 20)
    monkeypatch.setattr(counts, "PAIRS_AT_ONCE", 200)
    user, item, time = random_log(seed)
    table = Neighbours.empty(12, 12)
    for since, until in ((0, 6), (6, 7), (7, 7), (7, 15)):
        known = time < until
        rule, no_seeds = CloseInTime(12, 12, reach=3, since=since), np.full(known.sum(), -1)
        table.add(rule, user[known], item[known], time[known], no_seeds)
    assert entries(table) == pytest.approx(dict(plain_counts(user, item, time, 3)), rel=1e-5)
    assert table.totals.tolist() == np.bincount(item).tolist()


def test_an_item_keeps_its_strongest_neighbours_strongest_first():
    seeds = np.int32([0] * 9 + [4] * 200)
    chosen = np.int32([1] * 2 + [2] * 4 + [3] * 3 + [3] * 200)  # 3 goes with anything.
    table = Neighbours.empty(5, 2)
    table.add(CloseInTime(5, 2, reach=20), np.full(209, -1), chosen, np.zeros(209), seeds)
    assert table.items[0].tolist() == [2, 1]
    weights = table.weights(slice(None))
    assert weights[0, 0] == pytest.approx([4 / (14 * 9) ** 0.5] * 2)
    assert weights[2, 0] == pytest.approx([4 / (14 * 9) ** 0.5, 0])  # 0 never follows 2.


@pytest.mark.parametrize("parts", [1, 3])
def test_the_beam_job_counts_what_the_trainer_would(copied_run, monkeypatch, parts):
    monkeypatch.setattr(cooccurrence, "_part_count", lambda *_: parts)
    monkeypatch.setattr(cooccurrence, "EVENTS_A_PART", 2000)
    monkeypatch.setattr(counts, "PAIRS_AT_ONCE", 50_000)
    dataset = Dataset.open(copied_run.output)
    assert StoredNeighbours.usable(dataset)
    with next(Path(copied_run.output, "neighbours").glob("*.npz")).open("ab") as file:
        file.write(b"damage")
    assert StoredNeighbours.usable(dataset) is None
    by_trainer = NeighbourCounts(dataset, dataset.user_pasts(), 150, {}, dataset.test_from)
    assert by_trainer.until == dataset.days[0].first_time
    by_trainer.advance(dataset.validation_from)

    cooccurrence.count_neighbours(copied_run)
    by_beam = NeighbourCounts(dataset, dataset.user_pasts(), 150, {}, dataset.test_from)
    assert by_beam.until == dataset.validation_from
    assert len(entries(by_beam.table)) > 5000
    np.testing.assert_equal(vars(by_beam.table), vars(by_trainer.table))


def test_seed_items_pair_for_guests_too_and_skipped_items_never_do(tmp_path, monkeypatch):
    monkeypatch.setattr(cooccurrence, "_part_count", lambda *_: 3)
    first_day = ["u,,a,1", ",c,d,1", "v,c,d,1", "u,a,d,0"]
    days = [first_day, ["u,,b,1"], *([f"w{n},,e,1"] for n in range(8))]
    rows = [f"{row},2024-01-{day:02}" for day, own in enumerate(days, 1) for row in own]
    (tmp_path / "log.csv").write_text("\n".join(["user,seed_item,item,label,time", *rows]))
    log = {name: name for name in ("user", "seed_item", "item", "label", "time")}
    config = Config.model_validate(
        {"log": {"path": str(tmp_path / "log.csv"), **log}, "output": str(tmp_path / "run")}
    )
    preprocess(config)
    dataset = Dataset.open(config.output)
    ids = dataset.ids("items").to_pylist()
    by_trainer = NeighbourCounts(dataset, dataset.user_pasts(), 5, {}, dataset.test_from)
    by_trainer.advance(dataset.validation_from)
    cooccurrence.count_neighbours(config)
    for table in (by_trainer.table, StoredNeighbours.usable(dataset).load(config.output)):
        found = {ids[row] + ids[other]: n for (row, other), n in entries(table).items()}
        assert found == {"ab": 1 + 1j, "ba": 1, "cd": 2 + 2j, "dc": 2}
