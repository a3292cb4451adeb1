"""A simulated world written out as a user would have it: daily logs, a catalogue and a config."""

import os
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import yaml

from configs.errors import UserError
from configs.loading import absolute
from configs.mistakes import validated
from towerline.simulate.scenario import Scenario
from towerline.simulate.world import World
from transforms.storage import files

START = np.datetime64("2024-01-01")
SYLLABLES = ["".join(pair) for pair in product("bdfklmnprstvz", "aeiou")]
WORDS = np.array(["".join(pair).title() for pair in product(SYLLABLES, repeat=2)])
FEATURES = {
    "title": {"type": "text"},
    "genres": {"type": "multi_hot", "separator": "|"},
    "brand": {"type": "categorical"},
    "price": {"type": "numeric"},
}
NEWS_FEATURES = {"title": {"type": "text"}, "section": {"type": "categorical"}}


def simulate(folder: str | os.PathLike[str], **settings: Any) -> World:
    """Writes `events/`, a catalogue and `config.yaml` into `folder`, and returns the truth.

    Args:
        folder: Where they go. It must hold none of them yet.
        settings: The fields of `Scenario`.

    Example:
        >>> world = simulate("news", half_life=3, loyalty=0.9, future_days=1)
        >>> towerline.run("news/config.yaml")
    """
    scenario = validated(Scenario, settings, "The simulation")
    root, suffix = absolute(folder), scenario.format
    for name in ("events", "future", f"items.{suffix}", "config.yaml"):
        if files.exists(files.join(root, name)):
            raise UserError(f"{files.join(root, name)} exists already. Simulate into a new folder.")

    world = World.draw(scenario)
    config = _config(scenario)
    user_ids, item_ids = (
        _named("u", np.arange(scenario.users)),
        _named("i", np.arange(scenario.items)),
    )
    _write(_catalogue(world, item_ids), files.join(root, f"items.{suffix}"))
    for day, events in enumerate(world.days()):
        columns = {
            "user_id": user_ids.take(events.user),
            "item_id": item_ids.take(events.item),
            "timestamp": START + events.second.astype("m8[s]"),
            "session_id": events.visit,
            "clicked": events.chosen.astype(np.int8),
            "event": pa.array(["view", "purchase"]).take(events.purchase.astype(np.int8)),
        }
        log = pa.table({name: c for name, c in columns.items() if name in config["log"].values()})
        if len(log):
            part = "events" if day < scenario.days - scenario.future_days else "future"
            _write(log, files.join(root, part, f"{START + day}.{suffix}"))
    files.write(files.join(root, "config.yaml"), yaml.safe_dump(config, sort_keys=False).encode())
    return world


def _config(scenario: Scenario) -> dict[str, Any]:
    log = {"path": "events", "user": "user_id", "item": "item_id", "time": "timestamp"}
    if scenario.session_length > 1:
        log["session"] = "session_id"
    if scenario.skipped:
        log["label"] = "clicked"
    if scenario.purchases:
        log["event"] = "event"
    items = {"path": f"items.{scenario.format}", "id": "item_id"}
    described = {"released": "year", "features": FEATURES}
    if scenario.half_life:
        described = {"released": "published", "features": NEWS_FEATURES}
    repeats = {"exclude_seen": False} if scenario.repeats else {}
    return {"log": log, "items": items | described, **repeats, "output": "run"}


def _catalogue(world: World, ids: pa.Array) -> pa.Table:
    """Features hint at an item's topic without giving it away, and say nothing of the tail.

    A news site's catalogue does name the topic, as the article's section.
    """
    random = np.random.default_rng([world.scenario.seed, 3])
    size, topics = len(ids), world.topic.max() + 1

    def hint(reliability: float) -> np.ndarray:
        truthful = random.random(size) < reliability
        return np.where(truthful, world.topic, random.integers(topics, size=size))

    words = pa.array(random.permutation(WORDS))
    title = words.take(hint(0.6) % len(words)), words.take(random.integers(len(words), size=size))
    named = {"item_id": ids, "title": pc.binary_join_element_wise(*title, " ")}
    if world.scenario.half_life:
        published = START + world.published.astype("m8[s]")
        return pa.table(named | {"section": _named("section", world.topic), "published": published})
    genres = _named("genre", hint(0.8)), _named("genre", topics + random.integers(8, size=size))
    brand = hint(0.7) + topics * random.integers(max(1, size // topics // 20), size=size)
    return pa.table(
        {
            **named,
            "genres": pc.binary_join_element_wise(*genres, "|"),
            "brand": _named("brand", brand),
            "price": random.lognormal(2 + world.topic / topics, 0.5).round(2),
            "year": np.where(world.first_day > 0, 2024, random.integers(1990, 2024, size)),
        }
    )


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _write(table: pa.Table, path: str) -> None:
    write = pyarrow.csv.write_csv if path.endswith(".csv") else pyarrow.parquet.write_table
    with files.writing(path) as file:
        write(table, file)
