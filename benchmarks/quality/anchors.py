"""The best simple methods for each job. Each is tuned on the queries, which flatters it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg

from benchmarks.quality.scoring import Figures, Scorer, highest
from benchmarks.quality.splits import DAY, HOUR, Split

PUBLISHED = {
    "beauty": {"BSARec (Shin et al., AAAI 2024)": {"Recall@10": 0.1008, "NDCG@10": 0.0611}},
    "toys": {"ICSRec (Qin et al., WSDM 2024)": {"Recall@10": 0.1055, "NDCG@10": 0.0657}},
}
MOST_ITEMS = 15_000  # Item-kNN and EASE are dense matrices.
HALF_LIVES = (3, 7, 30, 180, 720)  # days
DECAYS = (1.0, 0.98, 0.9, 0.7)  # of an event's weight, for each event after it
TREND_POWERS = (0.0, 0.5, 1.0)
PENALTIES = (200, 1000, 5000)


def anchors(split: Split) -> dict[str, Figures]:
    if split.repeats:
        return {"Own items": _own_items(split)}
    if "published" in split.log.items:
        return {"Freshness by section": _freshness(split)}
    return _popular_and_linear(split)


def _own_items(split: Split) -> Figures:
    """A user's own items by their decayed count, and then what is popular now."""
    score = Scorer(split.counted(), pd.Index(split.log.items["item"]), repeats=True)
    popular = np.log1p(_decayed(split.log.events, score.items, 14 * DAY))
    tried = []
    for own in map(score.pasts, (1.0, 0.999, 0.997, 0.99)):
        for prior in (0.01, 0.1, 0.3):
            tried.append(score(lambda rows, own=own, p=prior: own[rows].toarray() + p * popular))
    return highest(tried)


def _freshness(split: Split) -> Figures:
    """The last hours' clicks and the young articles, by the sections that the user reads."""
    events, articles = split.log.events, split.log.items
    score = Scorer(split.counted(), pd.Index(articles["item"]), repeats=False)
    published = articles.published.to_numpy("datetime64[s]").astype(np.int64)
    youth = np.exp2(-np.maximum(events.time.max() - published, 0) / HOUR)
    section = pd.factorize(articles.category_id)[0]
    reads = score.pasts(0.9) @ np.eye(section.max() + 1, dtype=np.float32)[section]
    taste = np.log1p(reads)[:, section]
    tie_break = 1e-9 * (1 + np.random.default_rng(0).random(len(articles)))
    tried = []
    for hours, prior, boost in product((0.25, 1, 4), (0, 0.003, 0.01), (0, 1, 2)):
        clicks = _decayed(events, score.items, hours * HOUR)
        appeal = np.log(clicks / clicks.sum() + prior * youth + tie_break)
        tried.append(score(lambda rows, appeal=appeal, boost=boost: appeal + boost * taste[rows]))
    return highest(tried)


def _popular_and_linear(split: Split) -> dict[str, Figures]:
    events = split.log.events
    score = Scorer(split.counted(), events["item"].value_counts().index[:MOST_ITEMS], repeats=False)

    def for_all(counts: np.ndarray) -> Figures:
        return score(lambda _: counts)

    overall, *decayed = (_decayed(events, score.items, DAY * d) for d in (np.inf, *HALF_LIVES))
    recent = max(decayed, key=lambda counts: for_all(counts)["Recall@100"])
    trend = (recent / recent.mean() + 0.05) / (overall / overall.mean() + 0.05)
    tried = defaultdict(list)
    pasts = [score.pasts(decay) for decay in DECAYS]
    for name, weights in _linear_models(events, score.items):
        np.fill_diagonal(weights, 0)
        for past in pasts:
            scores = past.toarray() @ weights + 1e-9 * recent
            tried[name] += [score(partial(_scaled, scores, trend**power)) for power in TREND_POWERS]
    popular = {"Popularity": for_all(overall), "Recent popularity": for_all(recent)}
    return popular | {name: highest(own) for name, own in tried.items()}


def _scaled(scores: np.ndarray, factors: np.ndarray, rows: slice) -> np.ndarray:
    return scores[rows] * factors


def _decayed(events: pd.DataFrame, items: pd.Index, half_life: float) -> np.ndarray:
    weights = np.exp2((events.time - events.time.max()) / half_life)
    return weights.groupby(events["item"]).sum().reindex(items, fill_value=0).to_numpy(np.float32)


def _linear_models(events: pd.DataFrame, items: pd.Index) -> Iterator[tuple[str, np.ndarray]]:
    user, item = pd.factorize(events.user)[0], items.get_indexer(events["item"])
    had = np.zeros((user.max() + 1, len(items)), np.float32)
    had[user[item >= 0], item[item >= 0]] = 1
    together = had.T @ had
    scale = (np.diag(together) + 10) ** -0.5
    yield "Item-kNN × trend", together * scale * scale[:, None]
    for penalty in PENALTIES:
        precision = linalg.inv(together + np.diag(np.full(len(items), penalty, np.float32)))
        yield "EASE × trend", precision / -np.diag(precision)
