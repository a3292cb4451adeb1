import numpy as np
import pytest

from trainer.export.release import pairs
from trainer.export.release.pairs import Pairs
from trainer.records.training import TrainingRecord


@pytest.fixture
def queries(finished_run):
    return TrainingRecord.latest(finished_run.output).trial().queries


def tallies(queries, users, served, new):
    """Of queries that ask for nothing in particular. A model hits where its mask is true."""
    some = queries.take(np.zeros(len(users), int))
    some.user[:] = users
    return Pairs(some, np.where(served, 1, 99), np.where(new, 1, 99)).tallies([10])


def refusals(queries, size, served, new, users=None):
    """The share of 300 draws in which the new model is refused. A fifth of the hits differ."""
    random, refused = np.random.default_rng(0), []
    users = np.arange(size) if users is None else users
    for _ in range(300):
        draws = random.random(size)[users]
        hits = draws < served, (draws >= 0.15) & (draws < 0.15 + new)
        refused.append(pairs.fell(tallies(queries, users, *hits), 0.05))
    return np.mean(refused)


def test_a_fall_from_0718_to_0622_is_refused(queries):
    assert refusals(queries, 400, 0.718, 0.622) > 0.9


def test_an_equal_model_passes_even_where_users_repeat_themselves(queries):
    assert refusals(queries, 400, 0.718, 0.718) < 0.02
    assert refusals(queries, 400, 0.718, 0.718, users=np.arange(400) // 10) < 0.02


def test_a_sure_fall_of_under_five_percent_passes(queries):
    rows = np.arange(10_000)
    assert not pairs.fell(tallies(queries, rows, rows < 5000, rows < 4760), 0.05)
    assert pairs.fell(tallies(queries, rows, rows < 5000, rows < 4740), 0.05)
    assert not pairs.fell(tallies(queries, rows, rows < 5000, rows < 0), 1)


def test_two_large_baskets_neither_hide_a_fall_nor_make_one(queries):
    users = np.repeat(np.arange(32), [4] * 30 + [300] * 2)
    small, every = users < 30, users >= 0
    assert pairs.fell(tallies(queries, users, small, ~small), 0.05)
    (tally,) = tallies(queries, users, every, small)
    assert tally.new / tally.served == pytest.approx(30 / 32) and not pairs.fell([tally], 0.05)


def test_many_events_of_few_users_are_not_enough(queries):
    assert pairs.are_enough(queries)
    assert not pairs.are_enough(queries.take(np.arange(500) % 3))


def test_small_days_add_up(queries):
    rows = np.arange(40)
    day = tallies(queries, rows, rows < 20, rows < 17)
    assert not pairs.fell(day, 0.05) and pairs.fell(pairs.pooled(3 * day), 0.05)


def test_queries_are_paired_by_their_event(queries):
    others = queries.take(np.array([5, 2, 5]))
    assert pairs.same_events(queries.take(np.array([2, 3, 5])), others).tolist() == [1, -1, 0]
