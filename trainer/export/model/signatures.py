"""The served model's signatures: raw ids and features in, ids and scores out."""

from functools import partial

import tensorflow as tf

from configs.sections.serving import MAX_CELLS, MAX_ROWS
from trainer.export.graph import spec, step, traced
from trainer.export.model.checks import Specs, Tensors, checked
from trainer.export.model.ranking import ServedRanker
from trainer.export.model.saving import Signature
from trainer.export.model.spelling import respelled
from trainer.export.model.users import Dislikes, StoredPasts
from trainer.model.frozen import FrozenTowers
from trainer.model.query import Query
from trainer.ops.ranges import column
from trainer.ranking.rules import Constraints, Found
from transforms.features.graph import FeatureTransform
from transforms.storage import versions

ONE, LIST = spec(1, tf.string), spec(2, tf.string)
FILTERS = {"k": spec(1), "exclude": LIST, "require": LIST}
RECENT = {"history": "recent", "history_events": "recent_events"}
"""What `recommend_user` takes in place of a whole history."""


class ServedModel(tf.Module):
    """Each public method but `by_name` is the signature of that name."""

    def __init__(
        self,
        towers: FrozenTowers,
        transforms: dict[str, FeatureTransform],
        ranker: ServedRanker,
        k: int,
        exclude_seen: bool,
        has_seed_item: bool = False,
        pasts: StoredPasts | None = None,
        dislikes: Dislikes | None = None,
    ) -> None:
        super().__init__()
        self.towers, self.ranker, self.pasts, self.dislikes = towers, ranker, pasts, dislikes
        self.context, self.features = transforms.get("context"), transforms.get("items")
        self.k, self.exclude_seen, self.has_seed_item = k, exclude_seen, has_seed_item

        query = self._query_specs()
        self._query = step(self._read, [query])
        self._rows = step(lambda ids: ranker.listing.rows(towers.identify(ids)), [LIST])
        self._stored = step(self._stored_history, [ONE])
        self._recommended = traced(self._recommend, [query, *FILTERS.values()])

    def by_name(self) -> dict[str, Signature]:
        """Each signature's function and inputs."""
        query, features = self._query_specs(), self.features.input_specs if self.features else {}
        inputs = {
            "serving_default": query,
            "recommend_filtered": query | FILTERS,
            "similar_items": {"item_id": ONE},
            "embed_query": query,
            "embed_item": {"item_id": ONE} | features,
            "explain": query | {"item_id": ONE},
        }
        if self.pasts:
            inputs["recommend_user"] = {RECENT.get(n, n): s for n, s in query.items()} | FILTERS
            inputs[versions.PAST] = {"user_id": ONE}
        return {name: (partial(self._call, name, specs), specs) for name, specs in inputs.items()}

    def serving_default(self, request: Tensors) -> Tensors:
        nothing = request["history"][:, :0]
        return _of_width(self._recommended(request, [self.k], nothing, nothing), self.k)

    def recommend_filtered(self, request: Tensors) -> Tensors:
        query = {name: request[name] for name in self._query_specs()}
        return self._recommended(query, *(request[name] for name in FILTERS))

    def recommend_user(self, request: Tensors) -> Tensors:
        stored = self._stored(request["user_id"])
        whole = {name: tf.concat([past, request[RECENT[name]]], 1) for name, past in stored.items()}
        return self.recommend_filtered(request | whole)

    def similar_items(self, request: Tensors) -> Tensors:
        found = self.ranker.similar(self._rows(column(request["item_id"])), self.k)
        return _of_width(self._answer(found), self.k)

    def embed_query(self, request: Tensors) -> Tensors:
        return {"embedding": self._query(request).vector}

    def embed_item(self, request: Tensors) -> Tensors:
        features = self.features(request) if self.features else None
        return {"embedding": self.towers.item(request["item_id"], features)}

    def explain(self, request: Tensors) -> Tensors:
        query = self._query({name: request[name] for name in self._query_specs()})
        return self.ranker.explain(query, self._rows(column(request["item_id"])))

    def _call(self, signature: str, specs: Specs, request: Tensors) -> Tensors:
        """What every signature does first: it checks the request, and spells its ids."""
        table = self.features if signature == "embed_item" else self.context
        texts = [name for name in specs if table and name in table.text_inputs]
        strings = [name for name, spec in specs.items() if spec.dtype == tf.string]
        ids = [name for name in strings if name not in ("require", *texts)]
        # The first search finds `index.k` items for each row, however few the request wants.
        width = 1 if signature.startswith("embed") else self.k
        request = checked(request, specs, min(MAX_ROWS, MAX_CELLS // width), texts)
        return getattr(self, signature)(respelled(request, ids))

    def _query_specs(self) -> Specs:
        specs = {"user_id": ONE, "history": LIST}
        specs |= {"history_events": LIST} if self.towers.event_types else {}
        specs |= {"seed_item": ONE} if self.has_seed_item else {}
        return specs | (self.context.input_specs if self.context else {})

    def _read(self, request: Tensors) -> Query:
        seed_item, events = request.get("seed_item"), request.get("history_events")
        context = self.context(request) if self.context else None
        return self.towers.read(request["user_id"], request["history"], seed_item, context, events)

    def _past(self, request: Tensors) -> Tensors:
        """The stored pasts end to end, and their `lengths`."""
        stored = self._stored(request["user_id"])
        cells = tf.where(stored["history"] != "")
        items = tf.gather_nd(stored["history"], cells)
        typed = "history_events" in stored
        return {
            "lengths": tf.math.count_nonzero(stored["history"], 1),
            "items": items,
            "events": tf.gather_nd(stored["history_events"], cells)
            if typed
            else tf.zeros_like(items),
        }

    def _stored_history(self, user_id: tf.Tensor) -> Tensors:
        """The stored part of each user's history, as a caller would have sent it."""
        assert self.pasts is not None
        items, *types = self.pasts.of(self.towers.identify_user(user_id))
        past = {"history": self.ranker.ids(self.ranker.listing.rows(items))}
        if types:
            past["history_events"] = tf.gather(["", *self.towers.event_types], types[0] + 1)
        return past

    def _recommend(
        self, query: Tensors, k: tf.Tensor, exclude: tf.Tensor, require: tf.Tensor
    ) -> Tensors:
        if self.exclude_seen:
            exclude = tf.concat([query["history"], exclude], 1)
        k = tf.broadcast_to(k, tf.shape(query["user_id"]))
        excluded = self._rows(exclude)
        if self.dislikes:
            excluded = tf.concat([excluded, step(self.dislikes.of)(query["user_id"])], 1)
        found = self.ranker.recommend(self._query(query), Constraints(k, excluded), require)
        return self._answer(found)

    def _answer(self, found: Found) -> Tensors:
        return {"item_ids": self.ranker.ids(found.items), "scores": found.scores}


def _of_width(answer: Tensors, k: int) -> Tensors:
    return {name: tf.ensure_shape(tensor, [None, k]) for name, tensor in answer.items()}
