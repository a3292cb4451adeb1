"""From the labelling sheet to the served lists, on a finished run."""

import csv
from pathlib import Path

import numpy as np
import pytest

import towerline
from configs.errors import UserError
from configs.sections.training import Similar
from pipeline.jobs.cooccurrence import count
from trainer.records.similarity import MODEL, Similarity
from trainer.similar import lists
from trainer.similar.sheet import write_sheet
from trainer.similar.stage import fit
from trainer.status import check_labels, similarity_pending
from transforms.dataset import Dataset

TOPICS = 6  # Of the finished run's 150 items, where item i has the topic i % TOPICS.


def alike(seed, item):
    return int(seed.lstrip("'i")) % TOPICS == int(item.lstrip("'i")) % TOPICS


def with_labels(config, path, **settings):
    return config.model_copy(update={"similar": Similar(labels=str(path), **settings)})


def write_labels(path, seeds, prefix="i"):
    rows = [f"{prefix}{seed},{prefix}{seed + TOPICS},1\n" for seed in range(seeds)]
    path.write_text("seed,item,relevant\n" + "".join(rows))
    return path


def read_sheet(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_filled_sheet_becomes_the_served_lists(copied_run, tmp_path):
    sheet = tmp_path / "sheet.csv"
    count(copied_run)
    assert write_sheet(copied_run, str(sheet), seeds=30, candidates=8) == 240
    rows = read_sheet(sheet)
    assert len({(row["seed"], row["item"]) for row in rows if row["seed"] != row["item"]}) == 240
    assert all(row["seed_title"] and row["item_title"] and not row["relevant"] for row in rows)
    with pytest.raises(UserError, match="may hold judgements"):
        write_sheet(copied_run, str(sheet))

    with sheet.open("w", encoding="utf-8-sig") as file:  # As Excel saves it in much of Europe.
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"relevant": int(alike(row["seed"], row["item"]))} for row in rows)
        writer.writerow({"seed": rows[0]["seed"], "item": "mistyped", "relevant": 1})
    config = with_labels(copied_run, sheet)
    towerline.run(config)

    record = Similarity.latest(config.output)
    assert record.labels.relevant + record.labels.irrelevant == 240
    assert record.labels.unknown_ids == ["mistyped"]
    assert {"Shared genres", "Shared title", "Tower similarity"} < set(record.weights)
    ours, raw = (record.metrics[name]["Mean rank"] for name in (MODEL, "Co-occurrence"))
    assert ours.low < ours.value < ours.high < raw.value
    ids = np.array(Dataset.open(config.output).catalogue().ids.to_pylist())
    top = ids[lists.load(config.output)[0][:, :10]]
    assert (
        np.mean([[alike(s, item) for item in row] for s, row in zip(ids, top, strict=True)]) > 0.6
    )
    served = towerline.Recommender.load(config).similar(ids[3])
    assert [found.item for found in served] == top[3].tolist()
    assert "Tower similarity" in Path(config.output, "report", "index.html").read_text()

    write_sheet(config, str(tmp_path / "more.csv"), seeds=200)
    more = {row["seed"] for row in read_sheet(tmp_path / "more.csv")}
    assert len(more) > 100 and not more & {row["seed"] for row in rows}


def test_the_lists_are_refitted_only_when_their_inputs_change(copied_run, tmp_path):
    assert similarity_pending(copied_run) is None
    labels = write_labels(tmp_path / "labels.csv", 40)
    config = with_labels(copied_run, labels, preset="paper")
    assert similarity_pending(config)
    count(config)
    assert len(fit(config).weights) == 7
    write_labels(labels, 40)
    assert similarity_pending(config) is None
    assert similarity_pending(with_labels(copied_run, labels))
    write_labels(labels, 41)
    assert similarity_pending(config)


def test_too_few_labels_are_refused_with_the_reason(copied_run, tmp_path):
    config = with_labels(copied_run, write_labels(tmp_path / "few.csv", 9))
    with pytest.raises(UserError, match=r"few\.csv has 9 usable seeds .* needs 10"):
        check_labels(config)
    config = with_labels(copied_run, write_labels(tmp_path / "other.csv", 12, prefix="sku"))
    count(config)
    with pytest.raises(UserError, match=r"12 unknown seed\. Unknown ids include 'sku0'"):
        fit(config)
