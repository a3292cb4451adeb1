"""From each method's ranks and lists to the figures that are reported."""

import numpy as np

from trainer.inputs.queries import Queries
from trainer.ops.intervals import Bootstrap, Estimate
from trainer.records.evaluation import Lead, Reach, Slice

HISTORY_LENGTHS = {"0": 0, "1 to 4": 1, "5 to 19": 5, "20 to 99": 20, "100 or more": 100}


def askers(queries: Queries) -> np.ndarray:
    """Who asked each query: its user, else its seed item, else somebody who asks only once."""
    nobody = -(2**32) - np.arange(len(queries))
    anonymous = np.where(queries.seed_item >= 0, -1 - queries.seed_item, nobody)
    return np.where(queries.user >= 0, queries.user, anonymous)


def gains(ranks: np.ndarray, cutoffs: list[int]) -> dict[str, np.ndarray]:
    """What each query adds to each metric. It has one target, so its ideal gain is 1."""
    found = {"Recall": np.ones(len(ranks)), "NDCG": 1 / np.log2(ranks + 1), "MRR": 1 / ranks}
    return {f"{name}@{k}": gain * (ranks <= k) for name, gain in found.items() for k in cutoffs}


def at_cutoffs(ranks: np.ndarray, cutoffs: list[int], users: Bootstrap) -> dict[str, Estimate]:
    columns = gains(ranks, cutoffs)
    return dict(zip(columns, users.means(columns.values()), strict=True))


def leads(
    model: np.ndarray, others: dict[str, np.ndarray], cutoffs: list[int], users: Bootstrap
) -> list[Lead]:
    """From the model's ranks, and each other method's on the same queries."""
    cases = [(name, k) for name in others for k in cutoffs]
    gaps = users.means(1.0 * (model <= k) - (others[name] <= k) for name, k in cases)
    return [Lead(baseline=n, k=k, difference=gap) for (n, k), gap in zip(cases, gaps, strict=True)]


def repeat_masks(queries: Queries) -> dict[str, np.ndarray]:
    repeat = np.zeros(len(queries), bool)
    for rows, items, counts in queries.seen:
        matches = items == queries.item[rows, None]
        repeat[rows] = matches.any(1) & (matches.argmax(1) < counts)
    return {"Repeat": repeat, "First time": ~repeat}


def target_masks(queries: Queries, counts: np.ndarray, head: np.ndarray) -> dict[str, np.ndarray]:
    in_head, new = head[queries.item], counts[queries.item] == 0
    return {"Head": in_head, "Tail": ~in_head & ~new, "New": new}


def history_masks(queries: Queries) -> dict[str, np.ndarray]:
    band = np.digitize(queries.past_ends - queries.past_starts, list(HISTORY_LENGTHS.values()))
    return {name: band == number for number, name in enumerate(HISTORY_LENGTHS, start=1)}


def slices(
    ranks: dict[str, np.ndarray], masks: dict[str, np.ndarray], cutoffs: list[int], users: Bootstrap
) -> dict[str, Slice]:
    def recalls(k: int, mask: np.ndarray) -> dict[str, Estimate]:
        hits = (own <= k for own in ranks.values())
        return dict(zip(ranks, users.means(hits, mask), strict=True))

    return {
        name: Slice(
            queries=int(mask.sum()),
            recall=recalls(cutoffs[-1], mask),
            top_recall=recalls(cutoffs[0], mask),
        )
        for name, mask in masks.items()
        if mask.any()
    }


def reach(lists: np.ndarray, counts: np.ndarray, head: np.ndarray, catalogue: int) -> Reach:
    listed = lists[lists >= 0]
    return Reach(
        coverage=len(np.unique(listed)) / catalogue,
        head_share=head[listed].mean(),
        median_events=np.median(counts[listed]),
    )
