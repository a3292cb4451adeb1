"""What release times and event types add: on simulated sites, and on DeskDrop."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import configs
import towerline
from benchmarks.timing import table
from towerline.simulate import simulate
from trainer.ranking.exact import DEPTH, recall
from trainer.records.training import TrainingRecord

NEWS = {"users": 1500, "items": 1200, "days": 15, "topics": 8, "half_life": 3}
REQUESTS = 2000


def news(folder: Path, events: int) -> list[dict[str, object]]:
    """Recall@10 over the day after the log, on the articles that had no clicks in it."""
    simulate(folder, events=events, **NEWS, loyalty=0.9, skew=0.3, future_days=1)
    past, future = (
        pd.concat(map(pd.read_csv, sorted((folder / name).iterdir())))
        for name in ("events", "future")
    )
    log = pd.concat([past, future]).reset_index()
    unclicked = log[~log.item_id.isin(past.item_id) & ~log.duplicated(["user_id", "item_id"])]
    asked = unclicked.sample(min(REQUESTS, len(unclicked)), random_state=0)
    histories = [
        log.item_id[:at][log.user_id[:at] == user].tolist() for at, user in asked.user_id.items()
    ]
    rows: list[dict[str, object]] = []
    for name, settings in {
        "towerline": [],
        "First stage alone": ["model.rescore=false"],
        "Without release times": ["items.released=null"],
    }.items():
        config = towerline.load(folder / "config.yaml", [*settings, f"output=run-{len(rows)}"])
        towerline.run(config)
        lists = map(towerline.Recommender.load(config).recommend, asked.user_id, histories)
        hits = [
            item in {each.item for each in own}
            for item, own in zip(asked.item_id, lists, strict=True)
        ]
        rows.append({"Simulated news": name, "Recall@10 on new articles": np.mean(hits)})
    return rows


def event_types(name: str, path: Path, folder: Path, *settings: str) -> list[dict[str, object]]:
    """The report's held-out events, with and without `log.event`."""
    rows: list[dict[str, object]] = []
    for label, change in {"yes": [], "no": ["log.event=null"]}.items():
        config = towerline.load(path, [*settings, *change, f"output={folder / label}"])
        towerline.preprocess(config)
        towerline.train(config)
        record = TrainingRecord.latest(config.output)
        assert record is not None
        ranks = record.trial().ranks
        figures = {f"Recall@{k}": recall(ranks, k) for k in (10, DEPTH)}
        rows.append({"Log": name, "Event types": label, "Queries": len(ranks)} | figures)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--quick", action="store_true", help="smaller logs, and not DeskDrop")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, share = Path(temporary), 5 if options.quick else 1
        table(news(folder / "news", 60_000 // share))
        simulate(folder / "funnel", events=100_000 // share, purchases=0.4)
        rows = event_types("Simulated funnel", folder / "funnel/config.yaml", folder / "funnel")
        if not options.quick:
            path = Path(configs.__file__).with_name("deskdrop.yaml")
            log = f"log.path={options.data.resolve() / 'deskdrop/events.csv.gz'}"
            rows += event_types("DeskDrop", path, folder / "new", log)
            rows += event_types(
                "DeskDrop, with repeats", path, folder / "any", log, "exclude_seen=false"
            )
        table(rows)


if __name__ == "__main__":
    main()
