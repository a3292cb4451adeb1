"""Queries an exported model from Python, with plain lists in and out."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import pandas as pd
import pyarrow as pa

from configs.errors import UserError
from configs.loading import ConfigLike, load
from configs.sections.serving import MAX_K
from towerline.recommender import arguments
from towerline.recommender.arguments import Arguments, Id, Value
from towerline.recommender.explanation import Explanation, explain
from transforms.storage import files, versions
from transforms.version import Answer, Past, Version, logged_pasts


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
        self._version = Version(folder, output)
        self._arguments = Arguments(self._version)

    @classmethod
    def load(cls, config: ConfigLike) -> Self:
        """The version being served from a config's output folder."""
        output = load(config).output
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
        shared = self._arguments.filters(arguments.count(k, MAX_K), exclude, require)
        shared |= self._arguments.situation(seed_item, context)
        later = self._arguments.past("recent", recent, recent_events)
        user = arguments.one_id("user", user)
        if history is None and history_events is None:
            answer = self._version.recommend([user], later, shared)
        else:
            past = self._past(user, history, history_events).then(later)
            answer = self._version.ask("recommend_filtered", [user], [past], shared)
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
        shared = self._arguments.filters(arguments.count(k, MAX_K), exclude, require)
        shared |= self._arguments.situation(seed_item, context)
        named = arguments.spelled("users", arguments.listed("users", users))
        return self._version.top(named, shared).to_pandas()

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
        if "explain" not in self._version.model.specs:
            raise UserError("An earlier release exported this version. The next one can explain.")
        if not self.in_catalogue(item):
            raise UserError(f"Item {item!r} is not in the served catalogue.")
        knows_pasts = self._version.output or versions.PAST in self._version.model.specs
        if user and history is None and not knows_pasts:
            raise UserError("Give `history`, or use `Recommender.load`, which can read the user's.")
        later = self._arguments.past("recent", recent, recent_events)
        shared = self._arguments.situation(seed_item, context) | {"item_id": [item]}
        return explain(
            item,
            self._past(user, history, history_events).then(later),
            lambda pasts: self._version.ask("explain", [user] * len(pasts), pasts, shared),
        )

    def similar(self, item: Id, k: int = 10) -> list[Recommendation]:
        """The items most like `item`, best first. `k` is at most the config's `index.k`."""
        outputs = self._version.model.signatures["similar_items"].outputs
        arguments.count(k, outputs["item_ids"].tensor_shape.dim[1].size)
        request = {"item_id": [arguments.one_id("item", item)]}
        return self._listed(self._version.model.call("similar_items", request), k)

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
        shared = self._arguments.situation(seed_item, context)
        return self._version.ask("embed_query", [user], [past], shared)["embedding"][0].tolist()

    def embed_item(self, item: Id, features: Mapping[str, Value] | None = None) -> list[float]:
        """An item's vector.

        Args:
            item: Its id, which the catalogue may lack.
            features: Its raw features, by name. Without any, a catalogued item has its stored ones.

        Example:
            >>> recommender.embed_item("new", {"genres": ["Comedy"], "price": 9.5})
        """
        request = {"item_id": [arguments.one_id("item", item)]}
        request |= self._arguments.features("embed_item", features)
        return self._version.model.call("embed_item", request)["embedding"][0].tolist()

    def in_catalogue(self, item: Id) -> bool:
        """Whether this version has the item."""
        return bool(self._version.rows(pa.array([arguments.one_id("item", item)]))[0] >= 0)

    def history(self, user: Id | None) -> list[str]:
        """A user's past in the data set, oldest first. It is empty for an unknown user."""
        return logged_pasts(self._version.output, [arguments.one_id("user", user)])[0].items.copy()

    def _past(self, user: str, history: Iterable[Id] | None, events: Iterable[Id] | None) -> Past:
        if history is not None:
            return self._arguments.past("history", history, events)
        if events is not None:
            raise UserError("`history_events` goes with `history`.")
        return self._version.pasts([user])[0]

    def _listed(self, answer: Answer, k: int) -> list[Recommendation]:
        items = [item.decode() for item in answer["item_ids"][0, :k] if item]
        titles = self._version.titles(pa.array(items, pa.string())).to_pylist()
        return list(map(Recommendation, items, answer["scores"][0].tolist(), titles))
