import pandas as pd
import pytest

import towerline
from configs.config import Config
from trainer.export.stage import export
from transforms.served import Served
from transforms.storage import versions


@pytest.fixture(scope="session")
def model(finished_run):
    return Served(versions.newest(finished_run.output))


@pytest.fixture(scope="session")
def small_run(built_once):
    """Twelve items with no features, whose exports are quick. Nine users, one with no events.

    Both workers share it, so copy its output before you use it.
    """
    return small_config(built_once("small run", run_small_shop))


def run_small_shop(folder):
    items = ["=HYPERLINK(1)", "007", *(f"item {n}" for n in range(10))]
    users = ["@admin", "gone", *(f"u{n}" for n in range(6))]
    events = [
        (u, items[(3 * n + m) % 12], 1.7e9 + 86400 * m + n)
        for n, u in enumerate(users)
        for m in range(2 + n)
    ]
    pd.DataFrame(events, columns=["user", "item", "time"]).to_csv(folder / "log.csv", index=False)
    pd.DataFrame({"id": items, "name": [f"+{item}" for item in items]}).to_csv(folder / "items.csv")
    pd.DataFrame({"id": [*users, "idle"]}).to_csv(folder / "users.csv")
    config = small_config(folder)
    towerline.preprocess(config), towerline.train(config)
    export(config)


def small_config(folder):
    return Config.model_validate(
        {
            "log": {
                "path": str(folder / "log.csv"),
                "user": "user",
                "item": "item",
                "time": "time",
            },
            "items": {"path": str(folder / "items.csv"), "id": "id", "title": "name"},
            "users": {"path": str(folder / "users.csv"), "id": "id"},
            "train": {"epochs": 1},
            "output": str(folder / "run"),
        }
    )
