"""The served version's item and user vectors, as Parquet files for a vector database."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from configs.errors import UserError
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files, versions
from transforms.version import Version

ITEMS_PER_CALL = 20_000
USERS_PER_READ = 25_000


def write_vectors(output: str, to: str) -> list[str]:
    folder, dataset = versions.newest(output), Dataset.open(output)
    if not files.exists(files.join(folder, versions.ATTRIBUTES)):
        raise UserError(
            f"An earlier release exported {folder}, and it does not hold its items' features. "
            "The next model that `towerline run` publishes will hold them."
        )
    version = Version(folder, output)
    catalogue = dataset.catalogue()  # A version also lists the items that it withholds.
    is_listed = pc.is_in(version.items["id"], catalogue.ids.filter(catalogue.active))
    items = version.items.filter(is_listed)
    tables = {"items": _items(version, items), "users": _users(version, dataset)}
    paths = [files.join(to, f"{name}.parquet") for name in tables]
    for path, parts in zip(paths, tables.values(), strict=True):
        _write(path, parts)
    say(f"Wrote the vectors of {folder}. Search them by inner product.")
    return paths


def _items(version: Version, items: pa.Table) -> Iterator[pa.Table]:
    for start in range(0, len(items) or 1, ITEMS_PER_CALL):
        some = items.slice(start, ITEMS_PER_CALL)
        ids = some["id"].to_pylist() or [""]  # The model refuses a request of no rows.
        vectors = version.model.call("embed_item", {"item_id": ids})["embedding"][: len(some)]
        yield some.append_column("vector", _column(vectors))


def _users(version: Version, dataset: Dataset) -> Iterator[pa.Table]:
    """From each user's whole past, with no context and no seed item."""
    users = [user for user in dataset.ids("users").to_pylist() if user]  # Erased users are "".
    for start in range(0, len(users) or 1, USERS_PER_READ):
        some = users[start : start + USERS_PER_READ]
        asked = some or [""]
        answer = version.ask("embed_query", asked, version.pasts(asked), {})
        vectors = answer["embedding"][: len(some)]
        yield pa.table({"id": pa.array(some, pa.large_string()), "vector": _column(vectors)})


def _column(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])


def _write(path: str, parts: Iterable[pa.Table]) -> None:
    first = next(parts := iter(parts))
    with (
        files.writing(path) as file,
        pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer,
    ):
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)
