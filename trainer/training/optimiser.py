"""The training step, and all the state that it changes."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import tensorflow as tf

from trainer.inputs.batch import Batch
from trainer.model.two_tower import TwoTower
from trainer.model.variables import name_of
from trainer.ops.adagrad import RowAdagrad
from trainer.training.distribution import Cluster

DENSE_LEARNING_RATE = 0.002


class Optimiser:
    """Adagrad for embedding tables, which touches only a batch's rows, and Adam for the rest."""

    def __init__(self, model: TwoTower, cluster: Cluster) -> None:
        self.model, self.cluster = model, cluster
        self.steps = 0
        variables = model.trainable_variables
        tables = [v for v in variables if name_of(v).endswith(("table", "features"))]
        dense = [v for v in variables if not name_of(v).endswith(("table", "features"))]
        self._groups = [
            (RowAdagrad(model.settings.learning_rate), tables),
            (tf.keras.optimizers.legacy.Adam(DENSE_LEARNING_RATE), dense),
        ]
        self.variables = model_variables(model)
        with cluster.strategy.scope():
            self._loss = tf.Variable(0.0, trainable=False, aggregation=tf.VariableAggregation.SUM)
            for index, (optimiser, group) in enumerate(self._groups):
                optimiser._create_all_weights(group)  # Slots must exist before they are restored.
                self.variables[f"optimiser/{index}/steps"] = optimiser.iterations
                for slot in optimiser.get_slot_names():
                    for variable in group:
                        name = f"optimiser/{slot}/{name_of(variable)}"
                        self.variables[name] = optimiser.get_slot(variable, slot)
        self._step: Callable | None = None

    def learn(self, batches: Iterable[Batch]) -> float:
        """Takes a step on each batch, and returns the mean loss of an example."""
        self._loss.assign(0.0)
        examples = 0
        for batch in batches:
            if self._step is None:
                self._step = self._traced(batch)
            self.cluster.run(self._step, batch, np.int64(self.steps))
            self.steps += 1
            examples += len(batch.item)
        self.cluster.wait()
        return float(self._loss.numpy()) / max(examples, 1)

    def state(self) -> dict[str, np.ndarray]:
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        return arrays | {"steps": np.array(self.steps)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        restore(self.variables, state)
        self.steps = int(state["steps"])

    def _traced(self, example: Batch) -> Callable:
        def replica_step(batch: Batch, step: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                loss = self.model.compute_loss((batch, step), training=True)
            gradients = tape.gradient(loss, [group for _, group in self._groups])
            for (optimiser, group), own in zip(self._groups, gradients, strict=True):
                optimiser.apply_gradients(zip(own, group, strict=True))
            self._loss.assign_add(loss)

        def step(batch: Batch, number: tf.Tensor) -> None:
            self.cluster.strategy.run(replica_step, (batch, number))

        spec = tf.nest.map_structure(lambda column: tf.TensorSpec([None], column.dtype), example)
        return tf.function(step, [spec, tf.TensorSpec([], tf.int64)], autograph=False)


def model_variables(model: TwoTower) -> dict[str, tf.Variable]:
    """What a checkpoint holds of the model: all that the data set cannot give again."""
    named = {name_of(variable): variable for variable in model.variables}
    return {
        name: v for name, v in named.items() if "stored/" not in name and "derived/" not in name
    }


def restore(variables: Mapping[str, tf.Variable], state: Mapping[str, np.ndarray]) -> None:
    """A table that has grown keeps the fresh start of its new rows."""
    for name, variable in variables.items():
        saved = state[name]
        if saved.shape == variable.shape:
            variable.assign(saved)
        elif not name.startswith("frequency/"):  # Its hashes move when it grows: it starts again.
            rows = len(saved) - name.endswith(("/row", "/trust"))  # Their last entry is nobody's.
            variable.scatter_update(tf.IndexedSlices(saved[:rows], tf.range(rows)))
