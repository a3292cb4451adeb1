"""Writes an archive of a tiny project, as the installed release stores it.

    python tests/released/make_folder.py /srv/shop tests/released/format-1.tar.xz

Run it once, on the commit that releases a format. The folder's path is stored: pick a neutral one.
"""

import json
import shutil
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import towerline
from towerline.simulate import simulate
from transforms.dataset import Dataset

REQUESTS = [
    {"user": "u3"},
    {"history": ["i3", "i7"], "context": {"device": "tv"}},
    {"user": "u5", "require": ["genres=genre0"], "exclude": ["i0"]},
    {},
]


def write_project(folder):
    """Ten days with a context column, of which the last two wait in `later`."""
    simulate(folder, events=4000, users=150, items=120, days=10, seed=0)
    rng = np.random.default_rng(0)
    (folder / "later").mkdir()
    for number, day in enumerate(sorted((folder / "events").iterdir())):
        events = pd.read_csv(day)
        events["device"] = rng.choice(["tv", "phone"], len(events))
        day.unlink()
        events.to_csv(folder / ("later" if number >= 8 else "events") / day.name, index=False)
    users = {"user_id": [f"u{n}" for n in range(150)], "plan": rng.choice(["free", "paid"], 150)}
    pd.DataFrame(users).to_csv(folder / "users.csv", index=False)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["log"]["context"] = {"device": {"type": "categorical"}}
    plan = {"plan": {"type": "categorical"}}
    config["users"] = {"path": "users.csv", "id": "user_id", "features": plan}
    config["model"] = {"dimensions": 8, "hash_buckets": 16}
    config["data"] = {"hash_buckets": 16}
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def answers(config):
    recommender = towerline.Recommender.load(config)
    return {
        "recommend": [[asdict(each) for each in recommender.recommend(**r)] for r in REQUESTS],
        "similar": [asdict(each) for each in recommender.similar("i3")],
        "embed_query": recommender.embed_query(history=["i3", "i7"], context={"device": "tv"}),
    }


def main(folder, archive):
    write_project(folder)
    config = towerline.load(folder / "config.yaml")
    versions = []
    for arriving in ([], ["2024-01-09.csv"]):
        for name in arriving:
            shutil.move(folder / "later" / name, folder / "events")
        towerline.run(config)
        versions.append(answers(config))
    events = Dataset.open(config.output).manifest.rows_used
    expected = {"requests": REQUESTS, "versions": versions, "events": events}
    (folder / "expected.json").write_text(json.dumps(expected))
    for raw in (folder / "events").iterdir():
        raw.unlink()
    shutil.rmtree(folder / "run" / "tensorboard")  # Its files are named after the host.
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(folder, ".")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
