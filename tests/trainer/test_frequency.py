import numpy as np
import pytest
import tensorflow as tf

from trainer.frequency import StreamingFrequency


def fed(estimator, batches):
    update = tf.function(estimator.update, reduce_retracing=True)
    for batch in batches:
        update(tf.constant(batch))
    return estimator


def test_the_papers_update_by_hand():
    estimator = fed(StreamingFrequency(1000, 1, 0.5, initial_gap=100), [[1], [2], [1]])
    # Item 1: 100 → 50.5 → 26.25. Item 2: 100 → 51. Item 3 is never hit.
    np.testing.assert_allclose(1 / estimator(tf.constant([1, 2, 3])), [26.25, 51, 100])


def test_early_hits_settle_at_once_and_a_repeat_counts_once():
    estimator = fed(StreamingFrequency(1000), [["a", "a"], ["a", "b"]] * 3)
    np.testing.assert_allclose(estimator(tf.constant(["a", "b", "c"])), [1, 0.5, 0])


def test_more_hashes_undo_collisions():
    batches = [[item] for item in range(100)] * 3

    def error(hashes):
        estimator = fed(StreamingFrequency(1200 // hashes, hashes, alpha=1.0), batches)
        return np.abs(estimator(tf.range(100)) - 0.01).sum()

    assert error(4) < error(1) / 2


def test_a_warm_start_is_kept_and_then_follows_the_stream():
    estimator = StreamingFrequency(1000, alpha=0.1)
    estimator.warm(tf.constant([1, 2]), tf.constant([0.1, 0.25]))
    np.testing.assert_allclose(estimator(tf.constant([1, 2])), [0.1, 0.25])
    assert fed(estimator, [[1]] * 100)(tf.constant([1])).numpy() == pytest.approx(1, abs=1e-3)


def test_its_state_is_in_a_tensorflow_checkpoint(tmp_path):
    saved, restored = fed(StreamingFrequency(64), [[1], [2], [2], [1]]), StreamingFrequency(64)
    tf.train.Checkpoint(restored).read(tf.train.Checkpoint(saved).write(str(tmp_path / "state")))
    assert restored.step == 4
    np.testing.assert_allclose(restored(tf.constant([1, 2])), [1 / 2, 2 / 3])
