"""Looks for the fastest settings of TFRS's ScaNN layer that reach the target recall."""

import bisect
from functools import partial
from itertools import product

import numpy as np
from scann import scann_ops_pybind

from benchmarks.search.contenders import TARGET_RECALL, K
from benchmarks.search.vectors import Workload
from benchmarks.timing import median_seconds, table
from trainer.ops.top import exact_top

LEAVES = (2000, 4000)
RESCORED = {1: (125, 150, 200, 300), 2: (300, 400, 500, 650, 900)}  # By dimensions a block.
DEEPEST = 300


def grid(workload: Workload) -> None:
    """On the searcher that the layer builds, where one build serves many settings."""
    queries = workload.tuning_queries[:300]
    kth = exact_top(workload.items, queries, K)[1][:, -1]

    def reaches(search: partial, searched: int) -> bool:
        return np.mean(search(searched)[1] >= kth[:, None] - 1e-5) >= TARGET_RECALL

    rows = []
    for leaves, block in product(LEAVES, RESCORED):
        builder = scann_ops_pybind.builder(workload.items, K, "dot_product").tree(leaves, 1)
        searcher = builder.score_ah(block).reorder(K).build()
        for rescored in RESCORED[block]:
            search = partial(searcher.search_batched, queries, K, rescored)
            searched = bisect.bisect(range(DEEPEST), False, 1, key=partial(reaches, search))
            if searched < DEEPEST:
                ms = 1000 * median_seconds(partial(search, searched), 3) / len(queries)
                rows.append({"Settings": (leaves, searched, block, rescored), "ms a query": ms})
    table(rows)
