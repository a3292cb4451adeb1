"""Writes an archive of a tiny project, as the installed release stores it.

    python tests/released/make_folder.py /srv/shop tests/released/format-2.tar.xz

Run it once, on the commit that releases a format. The folder's path is stored: pick a neutral one.
"""

import json
import shutil
import sys
import tarfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import towerline
from towerline.simulate import simulate
from trainer.training import learner
from transforms.dataset import Dataset

REQUESTS = [
    {"user": "u3"},
    {"history": ["i3", "i7"], "context": {"device": "tv"}},
    {"user": "u5", "require": ["genres=genre0"], "exclude": ["i0"]},
    {},
    {"user": "u7", "recent": ["i3"], "recent_events": ["purchase"]},
]


def write_project(folder):
    """Twelve days with event types, ratings and a context, of which the last three wait in `later`.

    A bot has half of the eleventh day.
    """
    shape = {"events": 9000, "users": 200, "items": 150, "days": 12}
    simulate(folder, **shape, purchases=0.3, session_length=3, seed=0)
    rng = np.random.default_rng(0)
    (folder / "later").mkdir()
    for number, day in enumerate(sorted((folder / "events").iterdir())):
        events = pd.read_csv(day)
        if number == 10:
            events = pd.concat([events, events.assign(user_id="bot")])
        events["device"] = rng.choice(["tv", "phone"], len(events))
        events["rating"] = rng.choice([1, 5], len(events), p=[0.05, 0.95])
        day.unlink()
        events.to_csv(folder / ("later" if number >= 9 else "events") / day.name, index=False)
    users = {"user_id": [f"u{n}" for n in range(200)], "plan": rng.choice(["free", "paid"], 200)}
    pd.DataFrame(users).to_csv(folder / "users.csv", index=False)
    by_brand = pd.read_csv(folder / "items.csv").groupby("brand")["item_id"]
    pairs = pd.DataFrame({"seed": by_brand.shift(), "item": by_brand.shift(0), "relevant": 1})
    pairs.dropna().to_csv(folder / "labels.csv", index=False)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["log"] |= {"context": {"device": {"type": "categorical"}}, "where": ["rating >= 4"]}
    plan = {"plan": {"type": "categorical"}}
    config["users"] = {"path": "users.csv", "id": "user_id", "features": plan}
    config["similar"] = {"labels": "labels.csv"}
    config["model"] = {"dimensions": 8, "hash_buckets": 16}
    config["data"] = {"hash_buckets": 16}
    config["index"] = {"k": 20}
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def answers(config):
    recommender = towerline.Recommender.load(config)
    return {
        "recommend": [[asdict(each) for each in recommender.recommend(**r)] for r in REQUESTS],
        "similar": [asdict(each) for each in recommender.similar("i3")],
        "explain": asdict(recommender.explain("i5", "u3")),
        "embed_query": recommender.embed_query(history=["i3", "i7"], context={"device": "tv"}),
    }


def main(folder, archive):
    write_project(folder)
    config = towerline.load(folder / "config.yaml")
    versions = []
    learner.RECENT_EVENTS = 2000  # So that a log this short has settled days.
    for arriving in ([], ["2024-01-10.csv", "2024-01-11.csv"]):
        for name in arriving:
            shutil.move(folder / "later" / name, folder / "events")
        with suppress(towerline.DataHeld):
            towerline.run(config)
        versions.append(answers(config))
    events = Dataset.open(config.output).manifest.rows_used
    expected = {"requests": REQUESTS, "versions": versions, "events": events}
    rows = pd.concat(map(pd.read_csv, sorted((folder / "events").iterdir())[:10]))
    expected["low_ratings"] = rows[rows["rating"] == 1][["user_id", "item_id"]].to_numpy().tolist()
    (folder / "expected.json").write_text(json.dumps(expected))
    for raw in (folder / "events").iterdir():
        raw.unlink()
    shutil.rmtree(folder / "run" / "tensorboard")  # Its files are named after the host.
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(folder, ".")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
