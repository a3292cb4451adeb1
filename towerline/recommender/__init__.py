"""Queries an exported model from Python, with plain lists in and out."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from configs.errors import UserError
from configs.sections.serving import MAX_K
from towerline.access import ConfigLike, loaded
from towerline.recommender import arguments
from towerline.recommender.arguments import Id, Value
from towerline.recommender.explanation import Explanation, explain
from towerline.recommender.pasts import Past, StoredPasts, calls
from towerline.recommender.refusals import refusals
from towerline.recommender.requests import Inputs, Requests, batch
from transforms.arrays import positions_in, whole
from transforms.dataset import Dataset
from transforms.storage import files, versions
from transforms.storage.store import read_table

_NO_PAST = Past([], [])
_USUAL_PAST = 500
"""Sizes the calls that send no history, as the model holds it."""


@dataclass(frozen=True)
class Recommendation:
    """An item's id, its score, and its title where the catalogue has one."""

    item: str
    score: float
    title: str | None


class Recommender:
    """One published version, called through its signatures.

    Ids may be text, bytes or numbers: `5`, `5.0`, `"5"` and `b"5"` are one id, as they are in a
    log. An argument that cannot be understood raises `UserError`.

    Args:
        version: A version's folder, such as `run/serving/3`.
        output: The output folder, from which `history` reads users' pasts.

    Example:
        >>> recommender = Recommender.load("shop.yaml")
        >>> recommender.recommend("u1", k=5)
    """

    def __init__(self, version: str | os.PathLike[str], output: str | None = None) -> None:
        folder = os.fspath(version)
        if not files.exists(files.join(folder, versions.MODEL)):
            raise UserError(f"{folder} is not an exported version, such as <output>/serving/1.")
        from transforms.served import Served  # Only now, as TensorFlow takes seconds to import.

        self._output = output
        items = read_table(files.join(folder, versions.ITEMS))
        self._ids, self._titles = whole(items["id"]), items["title"]
        with versions.on_local_disk(folder) as local:
            self._model = Served(local, optimised=False)
        self._requests = Requests(self._model, output)

    @classmethod
    def load(cls, config: ConfigLike) -> Self:
        """The version being served from a config's output folder."""
        output = loaded(config).output
        return versions.load_newest(output, lambda folder: cls(folder, output))

    def recommend(
        self,
        user: Id | None = "",
        history: Iterable[Id] | None = None,
        k: int = 10,
        exclude: Iterable[Id] = (),
        require: Iterable[str] = (),
        seed_item: Id | None = None,
        context: Mapping[str, Value] | None = None,
        *,
        history_events: Iterable[Id] | None = None,
        recent: Iterable[Id] = (),
        recent_events: Iterable[Id] | None = None,
    ) -> list[Recommendation]:
        """The best k items for one user or one history, best first.

        Args:
            user: Who is asking. An unknown user with no history gets what is popular now.
            history: Item ids, oldest first. By default it is the user's stored past.
            k: How many items to return. There are fewer only when too few qualify.
            exclude: Items that must not come back.
            require: Conditions on the catalogue's columns. All of them must hold.
            seed_item: The item on screen, for a model trained with `log.seed_item`.
            context: The values of the features under `log.context`, by name.
            history_events: The type of each event of `history`, for a model with `log.event`.
            recent: Items that came after the history, such as those of this visit.
            recent_events: The type of each event of `recent`.

        Example:
            >>> recommender.recommend("u1", recent=["i7"], require=["genres=Comedy", "price<20"])
        """
        shared = self._requests.filters(arguments.count(k, MAX_K), exclude, require)
        shared |= self._requests.situation(seed_item, context)
        later = self._requests.past("recent", recent, recent_events)
        user = arguments.one_id("user", user)
        if history is None and history_events is None:
            ((_, answer),) = self._for_users([user], later, shared)
        else:
            past = self._past(user, history, history_events).then(later)
            answer = self._call("recommend_filtered", batch([user], [past], shared))
        return self._listed(answer, k)

    def recommend_many(
        self,
        users: Iterable[Id],
        k: int = 10,
        exclude: Iterable[Id] = (),
        require: Iterable[str] = (),
        seed_item: Id | None = None,
        context: Mapping[str, Value] | None = None,
    ) -> pd.DataFrame:
        """Each user's best k items, from their stored pasts.

        Args:
            users: Their ids. The other arguments are those of `recommend`, and hold for all.

        Returns:
            The columns `user`, `rank`, `item`, `score` and `title`, with users in the order given.

        Example:
            >>> recommender.recommend_many(["u1", "u2"], k=3).to_csv("top.csv")
        """
        shared = self._requests.filters(arguments.count(k, MAX_K), exclude, require)
        shared |= self._requests.situation(seed_item, context)
        named = arguments.spelled("users", arguments.listed("users", users))
        items, scores = np.full((len(named), k), b"", object), np.zeros((len(named), k), np.float32)
        for rows, answer in self._for_users(named, _NO_PAST, shared):
            items[rows], scores[rows] = answer["item_ids"], answer["scores"]
        row, place = np.nonzero(items != b"")
        found = pa.array(items[row, place], pa.binary()).cast(pa.string())
        columns = {"user": pa.array(named, pa.string()).take(row), "rank": place + 1, "item": found}
        columns |= {"score": scores[row, place], "title": self._titles_of(found)}
        return pa.table(columns).to_pandas()

    def explain(
        self,
        item: Id,
        user: Id | None = "",
        history: Iterable[Id] | None = None,
        seed_item: Id | None = None,
        context: Mapping[str, Value] | None = None,
        *,
        history_events: Iterable[Id] | None = None,
        recent: Iterable[Id] = (),
        recent_events: Iterable[Id] | None = None,
    ) -> Explanation:
        """Why an item gets its score: its strongest signals and history items.

        Args:
            item: Any item of the catalogue, recommended or not. The other arguments describe the
                query, as for `recommend`.

        Example:
            >>> recommender.explain("i5", "u1").history
            {'i3': 0.82, 'i7': 0.11, 'i9': -0.04}
        """
        item, user = arguments.one_id("item", item), arguments.one_id("user", user)
        if "explain" not in self._model.specs:
            raise UserError("An earlier release exported this version. The next one can explain.")
        if not self.in_catalogue(item):
            raise UserError(f"Item {item!r} is not in the served catalogue.")
        if user and history is None and self._output is None:
            raise UserError("Give `history`, or use `Recommender.load`, which can read the user's.")
        later = self._requests.past("recent", recent, recent_events)
        shared = self._requests.situation(seed_item, context) | {"item_id": [item]}
        return explain(
            item,
            self._past(user, history, history_events).then(later),
            lambda pasts: self._call("explain", batch([user] * len(pasts), pasts, shared)),
        )

    def similar(self, item: Id, k: int = 10) -> list[Recommendation]:
        """The items most like `item`, best first. `k` is at most the config's `index.k`."""
        outputs = self._model.signatures["similar_items"].outputs
        arguments.count(k, outputs["item_ids"].tensor_shape.dim[1].size)
        request = {"item_id": [arguments.one_id("item", item)]}
        return self._listed(self._call("similar_items", request), k)

    def embed_query(
        self,
        user: Id | None = "",
        history: Iterable[Id] | None = None,
        seed_item: Id | None = None,
        context: Mapping[str, Value] | None = None,
        *,
        history_events: Iterable[Id] | None = None,
    ) -> list[float]:
        """A query's vector. Its inner product with `embed_item` is the first stage's score.

        The arguments are those of `recommend`.
        """
        user = arguments.one_id("user", user)
        past = self._past(user, history, history_events)
        request = batch([user], [past], self._requests.situation(seed_item, context))
        return self._call("embed_query", request)["embedding"][0].tolist()

    def embed_item(self, item: Id, features: Mapping[str, Value] | None = None) -> list[float]:
        """An item's vector.

        Args:
            item: Its id, which the catalogue may lack.
            features: Its raw features, by name. Without any, a catalogued item has its stored ones.

        Example:
            >>> recommender.embed_item("new", {"genres": ["Comedy"], "price": 9.5})
        """
        request = {"item_id": [arguments.one_id("item", item)]}
        request |= self._requests.features("embed_item", features)
        return self._call("embed_item", request)["embedding"][0].tolist()

    def in_catalogue(self, item: Id) -> bool:
        """Whether this version has the item."""
        return bool(positions_in(pa.array([arguments.one_id("item", item)]), self._ids)[0] >= 0)

    def history(self, user: Id | None) -> list[str]:
        """A user's past in the data set, oldest first. It is empty for an unknown user."""
        return self._past(arguments.one_id("user", user), None, None).items

    def _past(self, user: str, history: Iterable[Id] | None, events: Iterable[Id] | None) -> Past:
        if history is not None:
            return self._requests.past("history", history, events)
        if events is not None:
            raise UserError("`history_events` goes with `history`.")
        if not user or self._output is None:
            return _NO_PAST
        return StoredPasts(Dataset.open(self._output), [user])[0]

    def _for_users(
        self, users: Sequence[str], later: Past, shared: Inputs
    ) -> Iterator[tuple[range, dict[str, np.ndarray]]]:
        """Answers for runs of users. A version that holds no pasts is sent the data set's."""
        holds_pasts = "recommend_user" in self._model.specs
        stored = None
        if not holds_pasts and self._output is not None and any(users):
            stored = StoredPasts(Dataset.open(self._output), users)
        lengths = np.full(len(users), _USUAL_PAST) if stored is None else stored.lengths
        for rows in calls(lengths + _USUAL_PAST + shared["k"][0] + len(shared["exclude"][0])):
            some = users[rows.start : rows.stop]
            pasts = [later if stored is None else stored[row].then(later) for row in rows]
            if holds_pasts:
                yield rows, self._call("recommend_user", batch(some, pasts, shared, "recent"))
            else:
                yield rows, self._call("recommend_filtered", batch(some, pasts, shared))

    def _call(self, signature: str, request: Inputs) -> dict[str, np.ndarray]:
        with refusals():
            return self._model.call(signature, request)

    def _listed(self, answer: dict[str, np.ndarray], k: int) -> list[Recommendation]:
        items = [item.decode() for item in answer["item_ids"][0, :k] if item]
        titles = self._titles_of(pa.array(items, pa.string())).to_pylist()
        return list(map(Recommendation, items, answer["scores"][0].tolist(), titles))

    def _titles_of(self, items: pa.Array) -> pa.ChunkedArray:
        rows = positions_in(items, self._ids)
        return self._titles.take(pa.array(rows, mask=rows < 0))
