import numpy as np
import pytest
import tensorflow as tf

from configs.errors import UserError
from trainer.inputs.history import History
from trainer.model.query import Query
from trainer.ranking import joins
from trainer.ranking.context import SOURCES, Context, Listing, LogTraits
from trainer.ranking.fitting import SAMPLED, Examples, Fitter, sample
from trainer.ranking.scorer import Scorer
from trainer.ranking.signals import SIGNALS, Signal, signals_of
from trainer.ranking.tables import ITEM_SIGNALS, kinds_of, tables_of
from transforms.cooccurrence.neighbours import Neighbours
from transforms.storage import migrations

DEFAULT, REPEATS = LogTraits(False, 0), LogTraits(True, 0)
ITEM_COLUMNS = sum(width for width, _ in ITEM_SIGNALS.values())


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
        "signals": np.arange(41 * ITEM_COLUMNS, dtype=np.float32).reshape(41, -1),
        "born": np.float32([np.nan, *-np.arange(40)]),
        "kinds": kinds,
        "newest": np.int32([10]),
    }
    return tables_of(columns, near)


def signals_for(build, tables, histories, seeds=None, log=REPEATS):
    """Items' tastes are orthogonal, item i has the trend i, and every query likes item 2."""
    batch, events = build.batch(histories)
    history = History(events, tf.constant(batch.query.start), tf.constant(batch.query.stop))
    vectors = np.column_stack([np.eye(40), np.arange(40)]).astype(np.float32)
    query = Query(tf.gather(vectors, [2] * len(histories)), history, seeds and tf.constant(seeds))
    return Context(query, Listing.of(tf.constant(vectors), np.arange(40)), tables, log)


def by_group(context, candidates):
    widths = {name: width for name, each in SIGNALS.items() if (width := each.width(context.log))}
    found = {name: signals_of(context, tf.constant(candidates), [name]).numpy() for name in widths}
    assert {name: values.shape[2] for name, values in found.items()} == widths
    return found


def test_the_signals_of_a_log_without_repeats_have_their_known_values(build, tables):
    """The default. Item 0 was the last event but one, and item 1 has followed it four times."""
    found = by_group(signals_for(build, tables, [[0, 3]], log=DEFAULT), [[1, 2, 3]])
    found = {name: values[0] for name, values in found.items()}
    weight, stored = 4 / 9, tables.signals.numpy()[2:5]
    around = 30 * weight * np.array([0.99, 0.85, 0.3])
    of_item_1 = [*around, *around, 10 * weight, (10 * weight) ** 2]
    expected = {
        "taste": [[0], [1], [0]],
        "forecast": [[2], [4], [6]],
        "trend": stored[:, :-5],
        "age": stored[:, -5:-1],
        "repeat rate": stored[:, -1:],
        "release gap": [[np.log(3), -np.log(2)], [np.log(2), -np.log(3)], [0, -np.log(4)]],
        "likeness": [[0] * 4, [0] * 4, [1, 1, 1, np.log(11)]],
        "neighbours": np.log1p([of_item_1, [0] * 8, [0] * 8]),
        "kind": np.log1p([[0] * 8, [0, 0, 0.998, 0.8, 0, 0, 0, 0], [0] * 8]),
        "history": np.log([[3, 3]] * 3),
    }
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-3, err_msg=name)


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


def test_the_sources_are_neighbours_the_newest_and_the_users_own(build, tables):
    context = signals_for(build, tables, [[5, 5, 0], []])
    found = [[set(row) - {-1} for row in source(context).numpy() - 1] for source in SOURCES]
    assert found == [[{1}, set()], [{9}, {9}], [{0, 5}, set()]]


@pytest.mark.parametrize("log", [DEFAULT, REPEATS, LogTraits(False, 2), LogTraits(True, 3)])
def test_a_stored_scorer_keeps_its_own_signals_when_one_is_added(monkeypatch, log):
    scorer = Scorer(log, 0.14, 3, dict.fromkeys(migrations.scorer_signals({}, *log)))
    named = scorer.state()
    unnamed = {name: array for name, array in named.items() if name != "stage/signals"}
    width = Scorer(log, 0.14, 0).width
    monkeypatch.setitem(SIGNALS, "new", Signal(lambda _: 1, None))
    assert Scorer(log, 0.14, 0).width == width + 1
    for state in (named, unnamed):
        restored = Scorer.restored(state, 0.14)
        assert restored.names == scorer.names
        np.testing.assert_array_equal(restored.hidden.kernel, scorer.hidden.kernel)


@pytest.mark.parametrize("widths", [{"kind": 9}, {"kind": 0}, {"kind": 9, "likeness": 3}])
def test_a_stored_scorer_is_refused_when_its_signals_have_changed(monkeypatch, widths):
    state = Scorer(DEFAULT, 0.14, 0).state()
    for name, width in widths.items():
        monkeypatch.setitem(SIGNALS, name, Signal(lambda _, width=width: width, None))
    with pytest.raises(UserError, match=r"fitted to other signals.*train again"):
        Scorer.restored(state, 0.14)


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
    signals = np.zeros((600, SAMPLED, sum(s.width(DEFAULT) for s in SIGNALS.values())), np.float16)
    signals[..., 2:] = rng.normal(size=signals[..., 2:].shape)
    signals[..., 0] = 0.2 * rng.normal(size=(600, SAMPLED))
    logits = signals[..., 0] / 0.14 + own_weight * signals[..., 5] + rng.gumbel(size=(600, SAMPLED))
    targets = np.float32(logits == logits.max(1, keepdims=True))
    return Examples(signals, np.zeros_like(targets), targets)


@pytest.mark.parametrize(("own_weight", "helps"), [(1, True), (0, False)])
def test_the_second_stage_steps_aside_where_it_adds_nothing(own_weight, helps):
    scorer = Scorer(DEFAULT, 0.14, 0)
    fitter = Fitter(scorer, 0)
    for seed in range(2):
        fitter.collected.append(examples_where(own_weight, seed))
        fitter.learn()
    assert scorer.helps == helps


def test_updates_keep_learning():
    scorer = Scorer(DEFAULT, 0.14, 0)
    fitter, test = Fitter(scorer, 0), examples_where(2, 99)
    fitter.fit(examples_where(0, 0))

    def likelihood():
        return np.sum(test.targets * tf.nn.log_softmax(scorer(np.float32(test.signals)))) / 600

    before = likelihood()
    for day in range(1, 30):
        fitter.update(examples_where(2, day))
    assert likelihood() > before + 0.2
