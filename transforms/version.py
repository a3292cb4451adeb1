"""Asks a published version about users. `recommend`, `explain`, `batch` and `vectors` all do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from configs.sections.serving import MAX_WIDTH
from transforms.arrays import positions_in, whole, windows
from transforms.dataset import Dataset
from transforms.storage import files, versions
from transforms.storage.store import read_table

CELLS_PER_CALL = 200_000
ROW_CELLS = 200
"""What a row costs beside its lists."""
STORED_CELLS = 2000
"""What a past that the model holds counts for. So few rows stay within its limits at any length."""

Inputs = dict[str, list]
"""By input, one value or one list for each row."""
Answer = dict[str, np.ndarray]


class Past(NamedTuple):
    """Item ids, oldest first. An event's type is "" where it is not known."""

    items: list[str]
    events: list[str]

    def then(self, later: "Past") -> "Past":
        return Past(
            (self.items + later.items)[-MAX_WIDTH:], (self.events + later.events)[-MAX_WIDTH:]
        )


NO_PAST = Past([], [])


class Version:
    """One version's folder. If it holds no pasts, it is sent those of the data set in `output`."""

    def __init__(self, folder: str, output: str | None, optimised: bool = False) -> None:
        from transforms.served import Served  # Only now, as TensorFlow takes seconds to import.

        self.output = output
        self.items = read_table(files.join(folder, versions.ITEMS)).combine_chunks()
        with versions.on_local_disk(folder) as local:
            self.model = Served(local, optimised, with_past=True)

    def ask(
        self, signature: str, users: Sequence[str], pasts: Sequence[Past], shared: Inputs
    ) -> Answer:
        """A row for each user and past, with the one row of `shared`, in calls of bounded size."""
        name = "recent" if signature == "recommend_user" else "history"
        beside = STORED_CELLS if signature == "recommend_user" else ROW_CELLS
        beside += shared.get("k", [0])[0] + len(shared.get("exclude", [[]])[0])
        answers = [
            self.model.call(signature, request(users[rows], pasts[rows], shared, name))
            for rows in calls([len(past.items) + beside for past in pasts])
        ]
        return {output: np.concatenate([each[output] for each in answers]) for output in answers[0]}

    def recommend(self, users: Sequence[str], recent: Past, shared: Inputs) -> Answer:
        """For each user's stored past, followed by the `recent` events."""
        if "recommend_user" in self.model.specs:
            return self.ask("recommend_user", users, [recent] * len(users), shared)
        pasts = [past.then(recent) for past in self.pasts(users)]
        return self.ask("recommend_filtered", users, pasts, shared)

    def top(self, users: Sequence[str], shared: Inputs) -> pa.Table:
        """Each user's list, as rows of `user`, `rank`, `item`, `score` and `title`."""
        answer = self.recommend(users or [""], NO_PAST, shared)  # No request may be empty.
        row, place = np.nonzero(answer["item_ids"][: len(users)] != b"")
        items = pa.array(answer["item_ids"][row, place], pa.binary()).cast(pa.string())
        return pa.table(
            {
                "user": pa.array(users, pa.string()).take(row),
                "rank": (place + 1).astype(np.int32),
                "item": items,
                "score": answer["scores"][row, place],
                "title": self.titles(items),
            }
        )

    def pasts(self, users: Sequence[str]) -> list[Past]:
        """What `recommend` goes by. An unknown user has an empty past."""
        if versions.PAST not in self.model.specs:
            return logged_pasts(self.output, users)
        found = []
        for rows in calls([STORED_CELLS] * len(users)):
            stored = self.model.call(versions.PAST, {"user_id": list(users[rows])})
            items, events = (pa.array(stored[name], pa.string()) for name in Past._fields)
            found += _cut(np.append(0, np.cumsum(stored["lengths"])), items, events)
        return found

    def rows(self, items: pa.Array) -> np.ndarray:
        """Where each id stands among the version's items, or -1."""
        return positions_in(items, whole(self.items["id"]))

    def titles(self, items: pa.Array) -> pa.ChunkedArray:
        rows = self.rows(items)
        return self.items["title"].take(pa.array(rows, mask=rows < 0))


def request(
    users: Sequence[str], pasts: Sequence[Past], shared: Inputs, name: str = "history"
) -> Inputs:
    """One row for each user, with their past as the input `name`, and one `shared` row for all."""
    own: Inputs = {
        "user_id": list(users),
        name: [past.items for past in pasts],
        f"{name}_events": [past.events for past in pasts],
    }
    return own | {key: row * len(users) for key, row in shared.items()}


def logged_pasts(output: str | None, users: Sequence[str]) -> list[Past]:
    """These users' pasts in today's data set, from one read of it."""
    if output is None or not any(users):
        return [NO_PAST] * len(users)
    dataset = Dataset.open(output)
    asked = pa.array([user or None for user in users], pa.string())  # Erased users are "".
    identities = positions_in(asked, dataset.ids("users"))
    pasts = dataset.user_pasts(identities[identities >= 0])
    starts, stops = pasts.whole(identities)
    splits, at = windows(np.maximum(starts, stops - MAX_WIDTH), stops)
    types = None if pasts.types is None else pasts.types[at]
    return named_pasts(dataset, splits, pasts.items[at], types)


def named_pasts(
    dataset: Dataset, splits: np.ndarray, items: np.ndarray, types: np.ndarray | None
) -> list[Past]:
    """Rows of identities and event types, by the names that a caller knows."""
    events = (
        pa.repeat("", len(items)) if types is None else pa.array(dataset.event_types).take(types)
    )
    return _cut(splits, dataset.ids("items").take(items), events)


def _cut(splits: np.ndarray, items: pa.Array, events: pa.Array) -> list[Past]:
    rows = (pa.LargeListArray.from_arrays(splits, flat).to_pylist() for flat in (items, events))
    return list(map(Past, *rows))


def calls(widths: list[int]) -> Iterator[slice]:
    """Runs of rows, each of which makes a request of bounded size once it is padded."""
    start, widest = 0, 0
    for row, width in enumerate(widths):
        widest = max(widest, width)
        if row > start and (row + 1 - start) * widest > CELLS_PER_CALL:
            yield slice(start, row)
            start, widest = row, width
    if widths:
        yield slice(start, len(widths))
