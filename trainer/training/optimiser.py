"""The training step, and all the state that it changes."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import tensorflow as tf

from trainer.inputs.batch import Batch
from trainer.inputs.history import Events
from trainer.model.embeddings import EmbeddingTable
from trainer.model.two_tower import TwoTower
from trainer.model.weights import restore, restore_model
from trainer.ops.adagrad import RowAdagrad
from trainer.ops.variables import by_path, untrained
from trainer.training.distribution import Cluster
from transforms.storage.arrays import Arrays


class Optimiser:
    """Adagrad for embedding tables, which touches only a batch's rows, and Adam for the rest."""

    def __init__(self, model: TwoTower, events: Events, cluster: Cluster) -> None:
        """`events` holds the histories that the batches point to."""
        self.model, self.cluster = model, cluster
        self.steps = 0
        self._weights = by_path(model)
        tables = {
            id(layer.table) for layer in model.submodules if isinstance(layer, EmbeddingTable)
        }
        trainable = {path: v for path, v in self._weights.items() if v.trainable}
        sparse = {path: v for path, v in trainable.items() if id(v) in tables}
        dense = {path: v for path, v in trainable.items() if path not in sparse}
        self._groups = [
            (RowAdagrad(model.settings.learning_rate, cluster.coordinator is not None), sparse),
            (tf.keras.optimizers.legacy.Adam(model.settings.dense_learning_rate), dense),
        ]
        self._slots = {}
        with cluster.strategy.scope():
            self._events = Events(*(None if part is None else untrained(part) for part in events))
            self._loss = tf.Variable(0.0, trainable=False, aggregation=tf.VariableAggregation.SUM)
            for index, (optimiser, group) in enumerate(self._groups):
                optimiser._create_all_weights([*group.values()])  # Before they are restored.
                self._slots[f"optimiser/{index}/steps"] = optimiser.iterations
                for slot in optimiser.get_slot_names():
                    for path, variable in group.items():
                        self._slots[f"optimiser/{slot}/{path}"] = optimiser.get_slot(variable, slot)
        self._step: Callable | None = None

    def train(self, batches: Iterable[Batch]) -> float:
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

    def state(self) -> Arrays:
        arrays = {path: v.numpy() for path, v in (self._weights | self._slots).items()}
        return arrays | {"steps": np.array(self.steps)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        restore_model(self.model, state)
        restore(self._slots, state)
        self.steps = int(state["steps"])

    def _traced(self, example: Batch) -> Callable:
        def replica_step(batch: Batch, step: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                loss = self.model.compute_loss((batch, self._events, step), training=True)
            gradients = tape.gradient(loss, [group for _, group in self._groups])
            for (optimiser, group), own in zip(self._groups, gradients, strict=True):
                optimiser.apply_gradients([(own[path], group[path]) for path in group])
            self._loss.assign_add(loss)

        def step(batch: Batch, number: tf.Tensor) -> None:
            self.cluster.strategy.run(replica_step, (batch, number))

        spec = tf.nest.map_structure(lambda column: tf.TensorSpec([None], column.dtype), example)
        return tf.function(step, [spec, tf.TensorSpec([], tf.int64)], autograph=False)
