"""Which `tf.distribute` strategy a process trains with, from `TF_CONFIG` and its devices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import tensorflow as tf


@dataclass(frozen=True)
class Cluster:
    strategy: tf.distribute.Strategy
    is_chief: bool = True  # Only the chief writes.
    coordinator: tf.distribute.coordinator.ClusterCoordinator | None = None

    def run(self, step: Callable, *arguments: object) -> None:
        if self.coordinator is None:
            step(*arguments)
        else:
            self.coordinator.schedule(step, arguments)

    def wait(self) -> None:
        if self.coordinator is not None:
            self.coordinator.join()


@cache
def cluster() -> Cluster:
    """Call it before any TensorFlow operation. Parameter servers and their workers stay in it."""
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    jobs = resolver.cluster_spec().as_dict()
    if "ps" in jobs:
        if resolver.task_type != "chief":
            _serve(resolver)
        strategy = tf.distribute.ParameterServerStrategy(resolver)
        return Cluster(strategy, True, tf.distribute.coordinator.ClusterCoordinator(strategy))
    if sum(map(len, jobs.values())) > 1:
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        return Cluster(strategy, strategy.extended.should_checkpoint)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return Cluster(tf.distribute.MirroredStrategy([device.name for device in devices]))
    return Cluster(tf.distribute.get_strategy())


def _serve(resolver: tf.distribute.cluster_resolver.ClusterResolver) -> None:
    """Holds variables, or runs the steps that the chief sends, until the job ends."""
    spec, job, index = resolver.cluster_spec(), resolver.task_type, resolver.task_id
    tf.distribute.Server(spec, job, index, protocol="grpc").join()
