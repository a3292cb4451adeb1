"""The served model: towers, feature transforms and retriever behind five signatures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from configs.serving import MAX_K, MAX_WIDTH
from trainer.export.index.tuning import Rung
from trainer.export.retriever import Retriever, stranger
from trainer.export.rows import IN_ORDER, NOBODY, Found, map_rows, padded
from trainer.model.frozen import FrozenTowers
from trainer.model.variables import take
from transforms.features.graph import FeatureTransform

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]
ONE, LIST = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None], tf.string)


@dataclass(frozen=True)
class Behaviour:
    k: int
    exclude_seen: bool
    has_seed_item: bool
    ladder: Sequence[Rung]
    similar_ladder: Sequence[Rung]


class Listing(tf.Module):
    """The index keeps the catalogue's items first. This maps identities to its rows, and back."""

    def __init__(self, rows: np.ndarray, ids: np.ndarray) -> None:
        super().__init__()
        self.rows = tf.Variable(np.append(NOBODY, rows).astype(np.int32), trainable=False)
        self.ids = tf.Variable(np.append("", ids), dtype=tf.string, trainable=False)

    def answer(self, found: Found) -> Tensors:
        return {"item_ids": take(self.ids, found.items + 1), "scores": found.scores}


class Model(tf.Module):
    def __init__(
        self,
        towers: FrozenTowers,
        transforms: dict[str, FeatureTransform],
        retriever: Retriever,
        listing: Listing,
        similar: Found | None,
        behaviour: Behaviour,
    ) -> None:
        """`similar` holds a list for each row. Without it, similar items are by the item tower."""
        super().__init__()
        self.towers, self.retriever, self.listing = towers, retriever, listing
        self.context, self.features = transforms.get("context"), transforms.get("items")
        self.similar = similar and [tf.Variable(part, trainable=False) for part in similar]
        self.behaviour = behaviour

        self.embed = _shared(self._embed, self.input_specs()["embed_query"], _noinline=True)
        self.rows = _shared(self._rows_of, {"ids": LIST}, _noinline=True)

    def input_specs(self) -> dict[str, Specs]:
        """By signature."""
        query = {"user_id": ONE, "history": LIST}
        query |= {"seed_item": ONE} if self.behaviour.has_seed_item else {}
        query |= self.context.input_specs if self.context else {}
        filters = {"k": tf.TensorSpec([None], tf.int32), "exclude": LIST, "require": LIST}
        return {
            "serving_default": query,
            "recommend_filtered": query | filters,
            "similar_items": {"item_id": ONE},
            "embed_query": query,
            "embed_item": {"item_id": ONE} | (self.features.input_specs if self.features else {}),
        }

    def serving_default(self, request: Tensors) -> Tensors:
        ladder, k = self.behaviour.ladder, self.behaviour.k
        found = self.retriever.top(ladder, self._query(request), k, self._rows(self._seen(request)))
        return self._answer(found, k)

    def recommend_filtered(self, request: Tensors) -> Tensors:
        excluded = self._rows(tf.concat([self._seen(request), request["exclude"]], 1))
        found = self.retriever.top(
            self.behaviour.ladder, self._query(request), request["k"], excluded, request["require"]
        )
        return self._answer(found, None)

    def similar_items(self, request: Tensors) -> Tensors:
        rows = self._rows(request["item_id"][:, None])
        seeds = tf.maximum(rows[:, 0], 0)
        queries = similar_queries(self.retriever.vectors.of(seeds), rows[:, 0] != NOBODY)
        found = self.retriever.top(self.behaviour.similar_ladder, queries, self.behaviour.k, rows)
        if self.similar:
            items, scores = (take(part, seeds) for part in self.similar)
            items = tf.where(rows == NOBODY, NOBODY, items)
            found = map_rows(self._listed_first, [items, scores, *found])
        return self._answer(found, self.behaviour.k)

    def embed_query(self, request: Tensors) -> Tensors:
        return {"embedding": self._query(request)}

    def embed_item(self, request: Tensors) -> Tensors:
        features = self.features(request) if self.features else None
        return {"embedding": self.towers.item(request["item_id"], features)}

    def _embed(self, request: Tensors) -> tf.Tensor:
        context = self.context(request) if self.context else None
        user, history = request["user_id"], request["history"]
        return self.towers.query(user, history, request.get("seed_item"), context)

    def _query(self, request: Tensors) -> tf.Tensor:
        # A tower is a hundred tiny ops. Only the context's transform has branches.
        with tf.experimental.function_executor_type("" if self.context else IN_ORDER):
            return self.embed(*(request[name] for name in self.input_specs()["embed_query"]))

    def _seen(self, request: Tensors) -> tf.Tensor:
        return request["history"] if self.behaviour.exclude_seen else request["history"][:, :0]

    def _rows(self, ids: tf.Tensor) -> tf.Tensor:
        with tf.experimental.function_executor_type(IN_ORDER):
            return self.rows(ids)

    def _rows_of(self, request: Tensors) -> tf.Tensor:
        return take(self.listing.rows, self.towers.identify(request["ids"]) + 1)

    def _listed_first(self, *row: tf.Tensor) -> Found:
        """A short list is filled from the item tower, with scores that stay below the list's."""
        listed = self.retriever.qualifying(Found(*row[:2]), tf.constant([NOBODY]))
        rest = self.retriever.qualifying(Found(*row[2:]), listed.items)
        ceiling = tf.reduce_min(listed.scores)
        shift = tf.minimum(ceiling - tf.reduce_max(rest.scores) - 1, 0)
        items = tf.concat([listed.items, rest.items], 0)[: self.behaviour.k]
        scores = tf.concat([listed.scores, rest.scores + shift], 0)[: self.behaviour.k]
        return padded(Found(items, scores), self.behaviour.k)

    def _answer(self, found: Found, k: int | None) -> Tensors:
        answer = self.listing.answer(found)
        return {name: tf.ensure_shape(tensor, [None, k]) for name, tensor in answer.items()}


def similar_queries(vectors: tf.Tensor, known: tf.Tensor) -> tf.Tensor:
    """An item's taste without its trend. An unknown item has no taste, and gets what is popular."""
    trend = stranger(vectors.shape[1])
    return tf.where(known[:, None], vectors * (1 - trend), trend)


def save(model: Model, folder: Path) -> None:
    specs = model.input_specs()
    signatures = {
        name: _shared(_within_limits(getattr(model, name)), inputs)
        for name, inputs in specs.items()
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(model, str(folder), signatures, options)

    # TensorFlow takes only identifiers as names of inputs, and a user's columns can be any text.
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    for signature, names in specs.items():
        inputs = saved.meta_graphs[0].signature_def[signature].inputs
        tensors = [inputs[f"input_{number}"].SerializeToString() for number in range(len(names))]
        inputs.clear()
        for name, tensor in zip(names, tensors, strict=True):
            inputs[name].ParseFromString(tensor)
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString(deterministic=True))
    (folder / "fingerprint.pb").unlink(missing_ok=True)


def _shared(
    function: Callable[[Tensors], object], specs: Specs, **attributes: bool
) -> Callable[..., tf.Tensor]:
    """Traced once. It takes the inputs in the order of `specs`."""
    numbered = [tf.TensorSpec(s.shape, s.dtype, f"input_{n}") for n, s in enumerate(specs.values())]
    return tf.function(
        lambda *values: function(dict(zip(specs, values, strict=True))),
        input_signature=numbered,
        autograph=False,
        experimental_attributes=attributes,
    )


def _within_limits(function: Callable[[Tensors], Tensors]) -> Callable[[Tensors], Tensors]:
    def checked(request: Tensors) -> Tensors:
        rules = {
            f"`{name}` holds more than {MAX_WIDTH:,} entries a row.": tf.shape(t)[1] <= MAX_WIDTH
            for name, t in request.items()
            if t.shape.rank == 2
        }
        rules["The request has no rows."] = (
            tf.size(request.get("user_id", request.get("item_id"))) > 0
        )
        if "require" in request:
            k = request["k"]
            rules[f"`k` must be from 0 to {MAX_K:,}."] = tf.reduce_all((k >= 0) & (k <= MAX_K))
        checks = [tf.raw_ops.Assert(condition=ok, data=[message]) for message, ok in rules.items()]
        with tf.control_dependencies(checks):
            request = {name: tf.identity(tensor) for name, tensor in request.items()}
        return function(request)

    return checked
