import numpy as np
import pytest
import tensorflow as tf
import tensorflow_recommenders as tfrs

from trainer.frequency import StreamingFrequency
from trainer.ops import softmax
from trainer.retrieval import Retrieval


def normal(rng, *shape):
    return tf.constant(rng.normal(size=shape), tf.float32)


def value_and_gradients(loss, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        value = loss(*inputs)
    return [value, *map(tf.convert_to_tensor, tape.gradient(value, inputs))]


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (7, 30), (64, 9), (200, 50)])
def test_tiled_loss_equals_the_plain_one(rows, columns, monkeypatch):
    monkeypatch.setattr(softmax, "TILE_LOGITS", 1)  # Tiles of 64 rows.
    rng = np.random.default_rng(rows)
    positive = rng.integers(columns, size=rows, dtype=np.int32)
    weights = rng.random(rows, np.float32)
    offsets = normal(rng, rows, 3), normal(rng, columns, 3)
    masked = rng.random((rows, columns)) < 0.3
    masked[np.arange(rows), positive] = False
    excluded = tf.RaggedTensor.from_row_lengths(np.int32(masked.nonzero()[1]), masked.sum(1))

    def plain(q, c):
        logits = q @ tf.transpose(c) + offsets[0] @ tf.transpose(offsets[1])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            positive, tf.where(masked, -1e9, logits)
        )
        return 3 * tf.reduce_sum(weights * losses)

    def tiled(q, c):
        return 3 * softmax.softmax_loss(
            q, c, tf.constant(positive), tf.constant(weights), offsets, excluded
        )

    inputs = normal(rng, rows, 5), normal(rng, columns, 5)
    assert_same(value_and_gradients(tiled, *inputs), value_and_gradients(plain, *inputs))


def test_equals_the_stock_task_where_items_are_distinct():
    rng = np.random.default_rng(0)
    ids, chance, rewards = tf.range(50), rng.uniform(0.01, 0.9, 50).astype("f"), rng.random(40, "f")
    mixed = 1 - (1 - chance) * (1 - 1 / 200) ** 10
    ours = Retrieval(0.5, lambda ids: tf.gather(chance, ids), catalogue_size=200)
    stock = tfrs.tasks.Retrieval(temperature=0.5, remove_accidental_hits=True)
    inputs = normal(rng, 40, 6), normal(rng, 50, 6)
    assert_same(
        value_and_gradients(lambda q, c: ours(q, c, ids, rewards), *inputs),
        value_and_gradients(lambda q, c: stock(q, c, rewards, mixed, ids), *inputs),
    )


def test_another_rows_copy_of_the_positive_is_not_a_negative():
    same = tf.ones([3, 2])
    assert Retrieval()(same, same, tf.constant(["a", "a", "a"])).numpy() == pytest.approx(0)
    assert Retrieval()(same, same, tf.constant(["a", "a", "b"])).numpy() == pytest.approx(
        3 * np.log(2)
    )


def test_the_mixture_probability_is_the_share_of_batches_that_hold_an_item():
    rng = np.random.default_rng(0)
    share = np.array([0.6, 0.3, 0.1, 0, 0])
    task = Retrieval(
        frequency=lambda ids: tf.gather(np.float32(1 - (1 - share) ** 4), ids), catalogue_size=5
    )
    drawn = np.hstack([rng.choice(5, (20_000, 4), p=share), rng.integers(5, size=(20_000, 3))])
    columns = task.columns(tf.constant([0, 1]), tf.constant([2, 3, 4]))
    observed = [(drawn == item).any(1).mean() for item in range(5)]
    np.testing.assert_allclose(np.exp(columns.log_probability), observed, atol=0.01)


def test_a_huge_catalogues_tail_is_not_flattened():
    task = Retrieval(frequency=lambda ids: tf.constant([1e-7, 0.0]), catalogue_size=10**9)
    chances = np.exp(task.columns(tf.constant([0]), tf.constant([1])).log_probability)
    np.testing.assert_allclose(chances, [1.01e-7, 1e-9], rtol=1e-3)


def test_extra_candidates_need_the_catalogues_size():
    with pytest.raises(tf.errors.InvalidArgumentError, match="catalogue_size"):
        Retrieval(frequency=StreamingFrequency(64))(tf.ones([2, 2]), tf.ones([3, 2]), tf.range(3))


class OwnModel(tfrs.Model):
    """A user's model: a table for each tower."""

    def __init__(self, task, queries, items):
        super().__init__()
        start = tf.keras.initializers.RandomNormal(stddev=0.1, seed=1)
        self.query = tf.keras.layers.Embedding(queries, 8, start)
        self.item = tf.keras.layers.Embedding(items, 8, start)
        self.task = task

    def compute_loss(self, inputs, training=False):
        query, item = inputs
        return self.task(self.query(query), self.item(item), item, training=training)


def test_the_corrected_loss_approaches_the_full_softmax_and_the_plain_one_does_not():
    rng = np.random.default_rng(0)
    truth = np.exp(rng.normal(size=(4, 40))) / np.arange(1, 41) ** 1.5
    truth /= truth.sum(1, keepdims=True)
    query, item = np.divmod(rng.choice(160, 40_000, p=truth.ravel() / 4), 40)
    data = tf.data.Dataset.from_tensor_slices((query, item)).batch(50)

    def divergence(task):
        model = OwnModel(task, 4, 40)
        model.compile(tf.keras.optimizers.legacy.Adagrad(0.3), steps_per_execution=100)
        model.fit(data, verbose=0)
        fitted = tf.nn.log_softmax(model.query.embeddings @ tf.transpose(model.item.embeddings))
        return np.sum(truth * (np.log(truth) - fitted.numpy())) / 4

    streaming = StreamingFrequency(1024)
    assert isinstance(Retrieval(), tfrs.tasks.Task)
    assert divergence(Retrieval(frequency=streaming)) < 0.02
    assert divergence(Retrieval()) > 0.15
    assert streaming.step == 800


def test_evaluation_feeds_metrics_and_leaves_the_estimate_alone():
    model = OwnModel(None, 3, 3)
    model.item.build(None)
    candidates = tf.data.Dataset.from_tensor_slices(model.item.embeddings).batch(3)
    metric = tfrs.metrics.FactorizedTopK(candidates, ks=[3])
    model.task = Retrieval(frequency=StreamingFrequency(64), metrics=[metric])
    model.compile()
    data = tf.data.Dataset.from_tensors((tf.range(3), tf.range(3)))
    results = model.evaluate(data, verbose=0, return_dict=True)
    assert results["factorized_top_k/top_3_categorical_accuracy"] > 0.6
    assert model.task.frequency.step == 0


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"name": "task", "temperature": None}, {}),
        ({"remove_accidental_hits": True}, {"candidate_ids": tf.range(8)}),
        ({"num_hard_negatives": 2, "temperature": 0.5}, {"sample_weight": tf.range(6.0)}),
        ({"loss": tf.keras.losses.CategoricalHinge()}, {"compute_batch_metrics": False}),
        ({}, {"candidate_sampling_probability": tf.linspace(0.1, 0.8, 8)}),
        ({}, {"score_mask": tf.eye(6, 8, dtype=bool) | (tf.range(8) > 5)}),
    ],
)
def test_takes_what_the_stock_task_takes(options, arguments):
    inputs = normal(np.random.default_rng(0), 6, 4), normal(np.random.default_rng(1), 8, 4)
    ours, stock = Retrieval(**options), tfrs.tasks.Retrieval(**options)
    assert_same(
        value_and_gradients(lambda q, c: ours(q, c, **arguments), *inputs),
        value_and_gradients(lambda q, c: stock(q, c, **arguments), *inputs),
    )
    assert ours.name == options.get("name", ours.name)


def test_metrics_that_need_the_logits_leave_the_corrected_loss_as_it_is():
    rng, ids, mean = np.random.default_rng(0), tf.constant([3, 1, 3, 2, 1]), tf.keras.metrics.Mean()
    queries, candidates = normal(rng, 4, 4), tf.gather(normal(rng, 4, 4), ids)
    shared = {"frequency": lambda ids: tf.cast(ids, tf.float32) / 9, "catalogue_size": 9}
    loss = Retrieval(**shared, loss_metrics=[mean])(queries, candidates, ids)
    assert (
        loss.numpy()
        == mean.result().numpy()
        == pytest.approx(Retrieval(**shared)(queries, candidates, ids).numpy(), 1e-5)
    )


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_model_under_mixed_precision_with_a_single_metric(policy):
    metric = tfrs.metrics.FactorizedTopK(tf.data.Dataset.from_tensors(tf.eye(3, 8)), ks=[1])
    tf.keras.mixed_precision.set_global_policy(policy)  # After it: TFRS's index needs float32.
    try:
        model = OwnModel(Retrieval(frequency=StreamingFrequency(64), metrics=metric), 3, 3)
        model.compile(tf.keras.optimizers.legacy.Adagrad(0.3))
        data = tf.data.Dataset.from_tensors((tf.range(3), tf.range(3)))
        losses = model.fit(data, epochs=10, verbose=0).history["loss"]
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")
    assert model.query.compute_dtype != "float32" and losses[-1] < losses[0] / 2
