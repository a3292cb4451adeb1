"""No GPU runs these. They read the step that one would get, and run it on the CPU."""

import numpy as np
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from trainer.model.two_tower import TwoTower
from trainer.ops import runtime
from trainer.settings import Settings
from trainer.training.distribution import cluster
from trainer.training.optimiser import Optimiser


def trained(build):
    items = build.entities("i", 9, [{number % 3: 1.0} for number in range(9)])
    model = TwoTower.of(
        Settings.of(dimensions=4, uniform_negatives=3), items, build.entities("u", 2)
    )
    model.items.assign_rows(np.full(9, 99), inherit=False)
    batch, events = build.batch([[1, 5], [2, 3, 2]], items=[4, 5], users=[0, 1])
    optimiser = Optimiser(model, events, cluster())
    optimiser.train([batch] * 2)
    return optimiser


def operations(graph):
    yield from graph.get_operations()
    for function in graph._functions.values():
        yield from operations(function.graph)


def without_gpu_kernel(optimiser):
    """The kinds of op that take or make a float matrix, and that only a CPU can run."""
    return {
        op.type
        for op in operations(optimiser._step.get_concrete_function().graph)
        if any(
            t.dtype.is_floating and t.shape.rank not in (0, 1) for t in (*op.inputs, *op.outputs)
        )
        or op.type == "SparseTensorDenseAdd"  # It is given the logits flat.
        if not {"GPU", "DEFAULT"}
        & {k.device_type for k in get_registered_kernels_for_op(op.type).kernel}
    }


def test_on_a_gpu_the_large_tensors_of_a_step_stay_there(build, monkeypatch):
    on_cpu = trained(build)
    assert "SparseTensorDenseAdd" in without_gpu_kernel(on_cpu)
    monkeypatch.setattr(runtime, "on_gpu", lambda: True)
    on_gpu = trained(build)
    assert without_gpu_kernel(on_gpu) == set()
    np.testing.assert_allclose(on_gpu.model.items.table, on_cpu.model.items.table, atol=1e-5)
