"""A checkpoint's weights: arrays under the paths of their variables."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from configs.errors import UserError
from trainer.model.two_tower import TwoTower
from trainer.ops.variables import by_path
from transforms.storage import migrations
from transforms.storage.arrays import Arrays, read_arrays

FORMAT = 2


def stamped(arrays: Arrays) -> Arrays:
    return arrays | {"format": np.array(FORMAT)}


def read_weights(path: str, skipping: tuple[str, ...] = ()) -> Arrays:
    """In today's format, whichever they were written in."""
    arrays = read_arrays(path, skipping)
    written = int(arrays.get("format", 1))
    if written > FORMAT:
        raise UserError(
            f"{path} has format {written}, and this towerline reads up to format {FORMAT}. "
            "Upgrade towerline, or choose another `output`."
        )
    return migrations.weights_of_format_1(arrays) if written == 1 else arrays


def restore_model(model: TwoTower, state: Mapping[str, np.ndarray]) -> None:
    variables = by_path(model)
    if state["estimator/gap"].shape != model.estimator.gap.shape:
        # The estimator's hashes move when its arrays grow, so it starts again.
        own = {id(variable) for variable in model.estimator.variables}
        variables = {path: v for path, v in variables.items() if id(v) not in own}
    restore(variables, state)


def restore(variables: Mapping[str, tf.Variable], state: Mapping[str, np.ndarray]) -> None:
    """A variable that has grown keeps the fresh start of its new rows."""
    for path, variable in variables.items():
        saved = state.get(path)
        if saved is not None and saved.shape == variable.shape:
            variable.assign(saved)
        elif saved is not None and saved.shape[1:] == variable.shape[1:] and saved.ndim:
            rows = min(len(saved), variable.shape[0])
            variable.scatter_update(tf.IndexedSlices(saved[:rows], tf.range(rows)))
        else:
            raise UserError(
                f"The checkpoint does not fit the model's weight {path}. If a layer of your own "
                "has changed, delete the output's `checkpoints` folder, and train again."
            )
