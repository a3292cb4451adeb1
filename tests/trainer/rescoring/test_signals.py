import numpy as np
import pytest
import tensorflow as tf

from trainer.inputs.history import History
from trainer.rescoring import joins
from trainer.rescoring.examples import SAMPLED, Examples, sample
from trainer.rescoring.scorer import Fitter, Scorer
from trainer.rescoring.signals import Shape, Signals
from trainer.rescoring.stage import SecondStage
from trainer.rescoring.tables import ITEM_SIGNALS, kinds_of, tables_of
from trainer.settings import Settings
from transforms.cooccurrence.neighbours import Neighbours


@pytest.mark.parametrize("keys_below", [9, 10**7], ids=["table", "hashing"])
def test_matched_sums_equal_a_plain_loop(keys_below):
    rng = np.random.default_rng(0)
    wanted, keys = (rng.integers(9, size=size, dtype=np.int32) for size in ((4, 6), (30, 2)))
    row, terms = rng.integers(3, size=30, dtype=np.int32), rng.random((30, 2, 3), np.float32)
    plain = [
        [terms[(row == b)[:, None] & (keys == key)].sum(0) for key in own]
        for b, own in enumerate(wanted)
    ]
    found = joins.matched_sums(*map(tf.constant, (wanted, row, keys, terms)), keys_below)
    np.testing.assert_allclose(found, plain, rtol=1e-5)


def test_kinds_are_the_rarest_tokens_that_others_share(build):
    tokens = [{0: 1, 1: 1, 5: 1}, {0: 1, 1: 1}, {0: 1, 2: 1}, {0: 1, 2: 1}, {0: 1}, {}]
    kinds = kinds_of(build.entities("i", 6, tokens).features)
    assert (kinds > 0).sum(1).tolist() == [3, 3, 3, 3, 1, 0]  # Token 5 is one item's alone.
    assert (kinds[0] == kinds[1]).all()
    assert (kinds[0] == kinds[2]).tolist()[:3] == [False, False, True]


@pytest.fixture(scope="module")
def tables():
    """Item 1 follows item 0, items 0 and 2 are of a kind, and item i came out i hours ago."""
    near = Neighbours.empty(40, 32)
    near.items[:2, 0], near.counts[:2, 0], near.totals[:2] = [1, 0], [4 + 4j, 4], 4
    kinds = np.zeros((41, 4), np.int32)
    kinds[[1, 3], 1] = 7
    columns = {
        "signals": np.zeros((41, sum(ITEM_SIGNALS.values())), np.float32),
        "born": np.float32([np.nan, *-np.arange(40)]),
        "kinds": kinds,
        "newest": np.int32([10]),
    }
    return tables_of(columns, near)


def signals_for(build, tables, histories, seeds=None):
    batch, events = build.batch(histories)
    history = History(events, tf.constant(batch.query.start), tf.constant(batch.query.stop))
    return Signals(tables, Shape(True, 0), history, seeds and tf.constant(seeds))


def by_group(signals, candidates):
    vectors = np.eye(40, 41, dtype=np.float32)
    query = tf.gather(vectors, [2] * len(candidates))
    found = signals(query, tf.constant(candidates), lambda items: tf.gather(vectors, items))
    groups = signals.shape.groups()
    return dict(zip(groups, np.split(found, np.cumsum([*groups.values()]), 2), strict=False))


def test_each_signal_has_its_known_value(build, tables):
    found = by_group(signals_for(build, tables, [[3, 3, 0], []]), [[1, 2, 3]] * 2)
    assert found["taste"][0, :, 0].tolist() == [0, 1, 0]
    np.testing.assert_allclose(
        np.expm1(found["neighbours"][0]), [[30 * 4 / 9] * 6, [0] * 6, [0] * 6], rtol=1e-3
    )
    np.testing.assert_allclose(np.expm1(found["kind"][0].sum(1)), [0, 3, 0], rtol=1e-5)
    np.testing.assert_allclose(
        np.expm1(found["own"][0, 2, [0, 4]]), [6, 3 * (0.7 + 0.49)], rtol=1e-5
    )
    assert found["likeness"][0, 2, :3].tolist() == [0, 1, 1]
    np.testing.assert_allclose(found["release gap"][0, :, 0], -np.log([2, 3, 4]), rtol=1e-5)
    np.testing.assert_allclose(np.expm1(found["history"][0, 0]), [3, 2], rtol=1e-5)
    for name in ("neighbours", "kind", "own", "likeness", "release gap", "history"):
        assert not found[name][1].any()


def test_a_seed_item_counts_as_the_last_event_and_an_unknown_item_as_nothing(build, tables):
    seeded = by_group(signals_for(build, tables, [[3], [3, 0], [77]], [0, -1, -1]), [[1]] * 3)
    np.testing.assert_array_equal(seeded["neighbours"][0], seeded["neighbours"][1])
    assert seeded["neighbours"][0].all() and not seeded["neighbours"][2].any()


def test_joiners_are_neighbours_the_newest_and_the_users_own(build, tables):
    joiners = signals_for(build, tables, [[5, 5, 0], []]).joiners().numpy()
    assert [set(row) for row in joiners] == [{-1, 0, 1, 5, 9}, {-1, 9}]


def test_a_sample_holds_the_targets_and_stands_for_all_candidates():
    found, targets = np.tile(np.arange(500), (2, 1)), np.zeros((2, 500), np.float32)
    found[1, 50:], targets[0, [7, 400]], targets[1, 3] = -1, [1, 2], 1
    items, offsets, taken = sample(found, targets, np.random.default_rng(0))
    assert [
        dict(zip(i[t > 0], t[t > 0], strict=True)) for i, t in zip(items, taken, strict=True)
    ] == [{7: 1, 400: 2}, {3: 1}]
    np.testing.assert_allclose(np.exp(offsets).sum(1), [500, 50], rtol=1e-4)


def examples_where(own_weight, seed):
    """Choices follow the first stage's logit, plus `own_weight` times one more signal."""
    rng = np.random.default_rng(seed)
    signals = np.zeros((600, SAMPLED, Shape(False, 0).signals), np.float16)
    signals[..., 2:] = rng.normal(size=signals[..., 2:].shape)
    signals[..., 0] = 0.2 * rng.normal(size=(600, SAMPLED))
    logits = signals[..., 0] / 0.14 + own_weight * signals[..., 5] + rng.gumbel(size=(600, SAMPLED))
    targets = np.float32(logits == logits.max(1, keepdims=True))
    return Examples(signals, np.zeros_like(targets), targets)


@pytest.mark.parametrize(("own_weight", "helps"), [(1, True), (0, False)])
def test_the_second_stage_steps_aside_where_it_adds_nothing(own_weight, helps):
    stage = SecondStage(Settings.of(), Shape(False, 0), False)
    for seed in range(2):
        stage._waiting = [examples_where(own_weight, seed)]
        stage.learn()
    assert stage.helps == helps


def test_updates_keep_learning():
    scorer = Scorer(Shape(False, 0).signals, 0.14, 0)
    fitter, test = Fitter(scorer, 0), examples_where(2, 99)
    fitter.fit(examples_where(0, 0))

    def likelihood():
        return np.sum(test.targets * tf.nn.log_softmax(scorer(np.float32(test.signals)))) / 600

    before = likelihood()
    for day in range(1, 30):
        fitter.update(examples_where(2, day))
    assert likelihood() > before + 0.2
