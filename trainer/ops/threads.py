"""Threads for work that alternates between matmuls and other NumPy calls."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def blas_threads() -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """Takes over the BLAS library's threads, so that the work between matmuls is parallel too."""
    threads = max((library["num_threads"] for library in _blas().info()), default=1)
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield pool, threads


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
