"""`python -m benchmarks.quality --data FOLDER`: runs `towerline run` and scores its export."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.quality.anchors import best_recalls
from benchmarks.quality.logs import LOGS, cut
from benchmarks.timing import measured, table


def served_ranks(serving: Path, queries: pd.DataFrame) -> np.ndarray:
    """Each target's place in the newest version's top 100, or 101."""
    from transforms.served import Served

    model = Served(str(max(serving.glob("[0-9]*"), key=lambda version: int(version.name))))
    ranks = []
    for start in range(0, len(queries), 100):
        some = queries[start : start + 100]
        request = {"user_id": list(some.user), "history": list(some.past), "k": [100] * len(some)}
        found = model.call("recommend_filtered", request)["item_ids"]
        hit = found == np.array([item.encode() for item in some["item"]], object)[:, None]
        ranks.append(np.where(hit.any(1), hit.argmax(1) + 1, 101))
    return np.concatenate(ranks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--quick", action="store_true", help="leave out the anchors")
    parser.add_argument("--validation", action="store_true", help="cut the training log again")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.logs:
        split = cut(LOGS[name](arguments.data))
        split = cut(split.log) if arguments.validation else split
        with tempfile.TemporaryDirectory() as folder:
            config = split.write(Path(folder) / name)
            overrides = [f"--set={override}" for override in arguments.set]
            seconds, _ = measured([sys.executable, "-m", "towerline", "run", config, *overrides])
            ranks = served_ranks(config.parent / "run" / "serving", split.queries)
        warm = split.queries.warm.to_numpy()
        results = {
            label: [np.mean(own <= k) for k in (10, 100)]
            for label, own in (
                ("towerline", ranks[warm]),
                ("towerline, cold targets", ranks[~warm]),
            )
        }
        for model, (at_10, at_100) in (
            results | ({} if arguments.quick else best_recalls(split))
        ).items():
            row = {"Log": name, "Model": model, "Recall@10": at_10, "Recall@100": at_100}
            rows.append(row | ({"Seconds": seconds} if model == "towerline" else {}))
    table(rows)


if __name__ == "__main__":
    main()
