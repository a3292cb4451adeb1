"""The checks that a staged model must pass before it is published."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import tensorflow as tf

from configs.errors import PublishRefused
from trainer.export.index.exact import Vectors
from trainer.export.index.tuning import recalls, standard_error
from trainer.export.release import probe
from trainer.export.rows import NO_SCORE
from transforms.arrays import positions_in

TOLERANCE = 1e-3
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Expected:
    """What the trainer makes of some requests."""

    requests: list[dict[str, np.ndarray]]
    queries: np.ndarray  # [Q, D]
    scores: np.ndarray  # [Q, k]: of the exact best items that qualify, padded with NO_SCORE
    ids: pa.Array  # of the catalogue
    vectors: np.ndarray  # in the same order


def check_finite(towers: tf.Module, item_vectors: np.ndarray) -> None:
    weights = (np.asarray(v.value()) for v in towers.variables if v.dtype.is_floating)
    if not all(np.isfinite(values).all() for values in (item_vectors, *weights)):
        raise PublishRefused(
            "the model has weights that are not finite, so training diverged. "
            "Check the rewards and the `train` settings."
        )


def best_scores(vectors: Vectors, queries: np.ndarray, seen: np.ndarray, k: int) -> np.ndarray:
    """[Q, k]: the scores of each query's exact best items, apart from those `seen` [Q, ?]."""
    best = np.full((len(queries), k), NO_SCORE, np.float32)
    top = vectors.top(queries, k + seen.shape[1])
    for row, items, scores, own in zip(best, *top, seen, strict=True):
        kept = scores[~np.isin(items, own)][:k]
        row[: len(kept)] = kept
    return best


def check_answers(run: probe.Probe, folder: str, expected: Expected, target_recall: float) -> float:
    """Compares the saved model with the trainer. Returns the recall of its index."""
    run(probe.warm_up, folder, folder)
    queries = run(probe.answers, folder, "embed_query", expected.requests)["embedding"]
    if not np.allclose(queries, expected.queries, atol=TOLERANCE):
        raise PublishRefused("the saved model's query vectors differ from the trainer's.")

    answer = run(probe.answers, folder, "serving_default", expected.requests)
    items = positions_in(pa.array(answer["item_ids"].ravel(), pa.string()), expected.ids)
    items = items.reshape(answer["item_ids"].shape)
    pairs = zip(items, expected.queries, strict=True)
    scores = np.stack([expected.vectors[row] @ query for row, query in pairs])
    scores[items < 0] = NO_SCORE
    if not np.allclose(answer["scores"], scores, rtol=TOLERANCE, atol=TOLERANCE):
        raise PublishRefused("the saved model's scores differ from the trainer's.")

    found = recalls(scores, expected.scores)
    if found.mean() + STANDARD_ERRORS * standard_error(found) < target_recall:
        raise PublishRefused(
            f"the index finds {found.mean():.3f} of the exact top {scores.shape[1]}, and "
            f"`index.target_recall` is {target_recall}. Lower that, or set `index.kind: exact`."
        )
    return float(found.mean())
