"""Queries an exported model from Python, with plain lists in and out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from configs.errors import UserError
from configs.serving import MAX_K, MAX_WIDTH
from towerline.access import Source, loaded
from transforms.arrays import positions_in, whole
from transforms.dataset import Dataset
from transforms.storage import files, versions
from transforms.storage.store import read_table

Value = str | float | Sequence[str] | Sequence[float]
_OWN_INPUTS = {"user_id", "history", "seed_item", "item_id"}


@dataclass(frozen=True)
class Recommendation:
    item: str
    score: float
    title: str | None


class Recommender:
    """One version, called through its signatures."""

    def __init__(self, version: str | os.PathLike[str], output: str | None = None) -> None:
        """`version` is a folder such as `serving/3`. Users' pasts are read from `output`."""
        folder = os.fspath(version)
        if not files.exists(files.join(folder, versions.MODEL)):
            raise UserError(f"{folder} is not an exported version, such as <output>/serving/1.")
        from transforms.served import Served  # Only now, as TensorFlow takes seconds to import.

        self._output = output
        self._items = read_table(files.join(folder, versions.ITEMS))
        with versions.on_local_disk(folder) as local:
            self._model = Served(local, optimised=False)

    @classmethod
    def load(cls, config: Source) -> Self:
        """The version being served from a config's output folder."""
        output = loaded(config).output
        return cls(versions.newest(output), output)

    def recommend(
        self,
        user: str = "",
        history: Sequence[str] | None = None,
        k: int = 10,
        exclude: Sequence[str] = (),
        require: Sequence[str] = (),
        seed_item: str | None = None,
        context: Mapping[str, Value] | None = None,
    ) -> list[Recommendation]:
        """Best first. `history` is oldest first; without it, the user's stored past is sent.

        `require` holds tokens such as "genres=Comedy", and an item must have all of them.
        """
        _check_k(k, MAX_K)
        request = self._query(user, history, seed_item, context)
        request |= {"exclude": [_ids("exclude", exclude)], "require": [_ids("require", require)]}
        return self._listed(self._model.call("recommend_filtered", request | {"k": [k]}), k)

    def similar(self, item: str, k: int = 10) -> list[Recommendation]:
        """Best first, and at most `index.k`."""
        outputs = self._model.signatures["similar_items"].outputs
        _check_k(k, outputs["item_ids"].tensor_shape.dim[1].size)
        return self._listed(self._model.call("similar_items", {"item_id": [str(item)]}), k)

    def embed_query(
        self,
        user: str = "",
        history: Sequence[str] | None = None,
        seed_item: str | None = None,
        context: Mapping[str, Value] | None = None,
    ) -> list[float]:
        """An item's score is the inner product of this and `embed_item`."""
        request = self._query(user, history, seed_item, context)
        return self._model.call("embed_query", request)["embedding"][0].tolist()

    def embed_item(self, item: str, features: Mapping[str, Value] | None = None) -> list[float]:
        """Of any item, one that the catalogue lacks included, from its id and raw features."""
        request = {"item_id": [str(item)]} | self._features("embed_item", features or {})
        return self._model.call("embed_item", request)["embedding"][0].tolist()

    def in_catalogue(self, item: str) -> bool:
        return bool(positions_in(pa.array([str(item)]), self._ids)[0] >= 0)

    def history(self, user: str) -> list[str]:
        """A user's stored past, oldest first. It is empty for an unknown user."""
        if not user or self._output is None:
            return []
        dataset = Dataset.open(self._output)
        identity = positions_in(pa.array([str(user)]), dataset.ids("users"))
        items = dataset.pasts(identity)[1] if identity[0] >= 0 else np.zeros(0, np.int32)
        return dataset.ids("items").take(items[-MAX_WIDTH:]).to_pylist()

    @cached_property
    def _ids(self) -> pa.Array:
        return whole(self._items["id"])

    def _query(
        self,
        user: str,
        history: Sequence[str] | None,
        seed_item: str | None,
        context: Mapping[str, Value] | None,
    ) -> dict[str, list]:
        if seed_item and "seed_item" not in self._model.signatures["embed_query"].inputs:
            raise UserError("This model takes no seed item, as `log.seed_item` was not set.")
        past = self.history(user) if history is None else _ids("history", history)
        request: dict[str, list] = {"user_id": [str(user)], "history": [past]}
        request["seed_item"] = [str(seed_item or "")]
        return request | self._features("embed_query", context or {})

    def _features(self, signature: str, values: Mapping[str, Value]) -> dict[str, list]:
        specs = self._model.specs[signature]
        known = sorted(specs.keys() - _OWN_INPUTS)
        request = {}
        for name, value in values.items():
            if name not in known:
                raise UserError(f"The model has no feature {name!r}. It has: {known or 'none'}.")
            spec = specs[name]
            convert = float if spec.dtype.is_floating else str
            is_one = isinstance(value, str) or not np.iterable(value)
            try:
                row = [convert(part) for part in ([value] if is_one else value)]  # type: ignore[union-attr,arg-type]
            except (ValueError, TypeError):
                raise UserError(f"{name!r} takes numbers, and got {value!r}.") from None
            if spec.shape.rank == 1 and len(row) != 1:
                raise UserError(f"{name!r} takes one value, and got {value!r}.")
            request[name] = row if spec.shape.rank == 1 else [row]
        return request

    def _listed(self, answer: dict[str, np.ndarray], k: int) -> list[Recommendation]:
        items = [item.decode() for item in answer["item_ids"][0, :k] if item]
        rows = positions_in(pa.array(items, pa.string()), self._ids)
        titles = self._items["title"].take(rows).to_pylist()
        return list(map(Recommendation, items, answer["scores"][0].tolist(), titles))


def _check_k(k: int, limit: int) -> None:
    if not 0 <= k <= limit:
        raise UserError(f"k must be from 0 to {limit:,}, and is {k}.")


def _ids(name: str, values: Sequence[str]) -> list[str]:
    if isinstance(values, str):
        raise UserError(f"`{name}` takes a list, such as [{values!r}].")
    if len(values) > MAX_WIDTH:
        raise UserError(f"`{name}` holds {len(values):,} entries, and the limit is {MAX_WIDTH:,}.")
    return [str(value) for value in values]
