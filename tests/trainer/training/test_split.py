import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trainer.training.split import TrialSplit

END = 10**6


def held(times, users, day_share=1.0):
    split = TrialSplit.of(np.array(times), np.array(users), day_share, END)
    return np.array(users)[np.array(times) >= split.held_from], split.is_widened


def test_a_quarter_of_a_day_is_held_wherever_midnight_falls():
    times = [*range(997), 90_000, 90_001, 90_002]
    users, is_widened = held(times, range(1000))
    assert len(users) == 250 and not is_widened
    assert len(held(range(4000), range(4000), day_share=1 / 4)[0]) == 250


def test_large_baskets_widen_the_trial_to_more_users():
    users = np.repeat(np.arange(60), [10] * 58 + [200] * 2)
    found, is_widened = held(users, users)
    assert set(found) == set(range(30, 60)) and is_widened
    crawled = [*range(1000), *[-1] * 50, *[7000] * 500]
    assert len(held(range(1550), crawled)[0]) == 500 + 99


def test_events_of_one_instant_are_no_trial():
    assert not len(held([5] * 100, range(100))[0])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(-1, 9)), min_size=1))
def test_a_trial_always_follows_some_learning(events):
    times, users = zip(*sorted(events), strict=True)
    count = len(held(times, users)[0])
    assert count < len(events) and (count > 0) == (times[0] < times[-1])
