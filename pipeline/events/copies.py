"""Rows that agree in every configured column."""

import re
from collections.abc import Sequence

import numpy as np

from transforms.arrays import first_of_run
from transforms.hashing import mix
from transforms.storage.events import Source

_SPARK_PART = re.compile(r"(.*)/part-\d+-(?:tid-\d+-)?([0-9a-f-]{36})[-\d]*[-.]c\d+[.\w]*")


def source_numbers(sources: Sequence[Source]) -> list[int]:
    """A number for each source, which the files of one Delta table or one Spark job share.

    Which of those files a copy of a row falls into is chance, and changes with each rewrite.
    """
    first: dict[object, int] = {}
    numbers = []
    for number, source in enumerate(sources):
        job = _SPARK_PART.fullmatch(source.path)
        whole = source.table or (job and job.groups())
        numbers.append(first.setdefault(whole, number) if whole and source.is_current else number)
    return numbers


def numbered(keys: np.ndarray, sources: np.ndarray | None = None) -> np.ndarray:
    """Keys in which the second, third and later copies of a row within one source differ.

    The n-th copy gets the same key in any source, so a file delivered twice still adds nothing.
    """
    in_order = np.sort(keys)
    if not np.any(in_order[1:] == in_order[:-1]):
        return keys
    sources = np.zeros(len(keys), np.int32) if sources is None else sources
    order = np.lexsort((sources, keys))
    copy = np.empty(len(keys), np.uint64)
    copy[order] = np.arange(len(keys)) - first_of_run(keys[order], sources[order])
    return np.where(copy > 0, mix(keys + copy), keys)
