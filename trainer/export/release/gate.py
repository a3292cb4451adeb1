"""The checks that a staged model must pass before it is published."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from configs.errors import PublishRefused, UserError
from trainer.export import warmup
from trainer.export.index.recall import median_ms, standard_error
from trainer.export.release.expected import Expected
from transforms.arrays import positions_in
from transforms.served import Request, Served
from transforms.storage import versions

TOLERANCE = 1e-3
ROUNDING = 1e-5
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Checked:
    """A model that has passed, loaded as a server would, and what was measured of it."""

    model: Served
    recall: float
    request_ms: float


def check_finite(*parts: tf.Module) -> None:
    """Refuses a model if any of its parts holds a NaN or an infinity."""
    variables = (variable for part in parts for variable in part.variables)
    if not all(np.isfinite(v.value()).all() for v in variables if v.dtype.is_floating):
        raise PublishRefused(
            "the model has weights that are not finite, so training diverged. "
            "Check the rewards and the `train` settings."
        )


def check(folder: str, expected: Expected, target_recall: float) -> Checked:
    """Loads a staged model, runs every signature, and compares it with the trainer."""
    _check_ops(folder)
    try:
        model = Served(folder, optimised=False)
        with ThreadPoolExecutor() as threads:  # Each signature's graph takes a while to prepare.
            list(threads.map(model.call, *zip(*warmup.read(folder), strict=True)))
        recall = _check_answers(model, expected, target_recall)
    except PublishRefused:  # It ran, and its answers were wrong.
        raise
    except (UserError, tf.errors.OpError) as error:
        raise PublishRefused(f"the saved model does not run: {error.__cause__ or error}") from error
    batch = expected.requests[0]
    rows = ({name: [batch[name][row]] for name in batch} for row in range(len(batch["user_id"])))
    return Checked(model, recall, median_ms(partial(model.call, "serving_default"), rows))


def answers(model: Served, signature: str, requests: Sequence[Request]) -> dict[str, np.ndarray]:
    """The outputs for several requests, joined."""
    replies = [model.call(signature, request) for request in requests]
    return {name: np.concatenate([reply[name] for reply in replies]) for name in replies[0]}


def _check_ops(folder: str) -> None:
    """Python and XLA would work in this process, and fail in TF Serving."""
    graph = SavedModel.FromString(Path(folder, versions.MODEL).read_bytes()).meta_graphs[0]
    python = [op.name for op in graph.meta_info_def.stripped_op_list.op if "PyFunc" in op.name]
    compiled = (f.attr.get("_XlaMustCompile") for f in graph.graph_def.library.function)
    if python or any(attribute and attribute.b for attribute in compiled):
        raise PublishRefused(
            "the model calls Python or needs XLA, and TF Serving has neither. Take "
            "`tf.py_function`, `tf.numpy_function` and `jit_compile` out of your own layers."
        )


def _check_answers(model: Served, expected: Expected, target_recall: float) -> float:
    """Returns the recall of the model's index."""
    queries = answers(model, "embed_query", expected.requests)["embedding"]
    if not np.allclose(queries, expected.queries, atol=TOLERANCE):
        raise PublishRefused("the saved model's query vectors differ from the trainer's.")

    answer = answers(model, "serving_default", expected.requests)
    items = positions_in(pa.array(answer["item_ids"].ravel(), pa.string()), expected.ids)
    items = items.reshape(answer["item_ids"].shape)
    candidates, right = expected.ranked
    for row, scores in enumerate(answer["scores"]):
        _, here, there = np.intersect1d(items[row], candidates[row], return_indices=True)
        if not np.allclose(scores[here], right[row, there], TOLERANCE, TOLERANCE):
            raise PublishRefused("the saved model's scores differ from the trainer's.")

    # By score, so that items that tie are equally right.
    k = min(len(items[0]), len(right[0]))
    last = right[:, [k - 1]]
    found = (answer["scores"][:, :k] >= last - ROUNDING * (1 + np.abs(last))).mean(1)
    if found.mean() + STANDARD_ERRORS * standard_error(found) < target_recall:
        raise PublishRefused(
            f"the index finds {found.mean():.3f} of the exact top {k}, and "
            f"`index.target_recall` is {target_recall}. Lower that, or set `index.kind: exact`."
        )
    return float(found.mean())
