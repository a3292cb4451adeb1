"""Bad days are held and ordinary ones pass, on a log of 400 events a day."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from pipeline.checks.days import Standard
from pipeline.checks.holding import catalogue_fault
from pipeline.checks.measures import Traffic
from pipeline.checks.verdicts import faulty_days

USERS, ITEMS = 300, 300  # Ids 0 to 299 are items, 300 to 599 are users, and the rest are unused.
IDS = pa.array([f"id{number}" for number in range(5000)])
POPULARITY = 1 / np.arange(1, ITEMS + 1) / np.sum(1 / np.arange(1, ITEMS + 1))


def day(number, events=400):
    draw = np.random.default_rng(number)
    users = ITEMS + draw.integers(USERS, size=events)
    return Traffic(number, events, users, draw.choice(ITEMS, events, p=POPULARITY))


def plus(traffic, users, items):
    users, items = np.broadcast_arrays(users, items)
    both = np.append(traffic.users, users), np.append(traffic.items, items)
    return Traffic(traffic.day, len(both[0]), *both)


def bot(number):
    """It comes back with the same cookies."""
    return plus(day(number), 1000 + np.arange(171), 250)


def swapped(traffic):
    return replace(traffic, users=traffic.items, items=traffic.users)


def first_run(days):
    return set(faulty_days(IDS, days, {each.day for each in days}))


def daily(past, days):
    """What is held after each of these days arrives."""
    held, history = set(), []
    for count, each in enumerate(days, 1):
        held = set(faulty_days(IDS, past + days[:count], held | {each.day}))
        history.append(held)
    return history


WEEKS = [day(number) for number in range(14)]
TODAY, NEW = day(20), np.arange(1000, 1400)
BAD_DAYS = {
    "Unknown users alone gave item 'id250'": plus(TODAY, NEW[:171], 250),
    "User 'id300' gained": plus(TODAY, 300, np.arange(171)),
    "It has 4,400 events": plus(TODAY, np.tile(TODAY.users, 10), 150 + np.arange(4000) % 150),
    "top items miss": plus(TODAY, np.tile(TODAY.users, 2), 150 + np.arange(800) % 150),
    "Item 'id3' gained": Traffic(20, 400, TODAY.users, np.full(400, 3)),
    "a user's id as item": Traffic(20, 400, TODAY.items, TODAY.users),
    "by users not seen": Traffic(20, 400, NEW, TODAY.items),
    "on items not seen": Traffic(20, 400, TODAY.users, TODAY.items + 1000),
}


@pytest.mark.parametrize("days_before", [3, 20])
@pytest.mark.parametrize("reason", BAD_DAYS)
def test_a_bad_day_is_held_with_its_reason(reason, days_before):
    past = Standard(IDS, map(day, range(20 - days_before, 20)))
    assert reason in " ".join(past.faults(BAD_DAYS[reason]).values())


def test_ordinary_filling_and_busy_days_and_breaking_news_pass():
    past = Standard(IDS)
    for number in range(30):
        news = plus(day(number), day(number).users[:100], 1000 + number)
        for passing in (day(number), day(number, 3), day(number, 60), day(number, 1200), news):
            assert past.faults(passing) == {}
        past.days.append(day(number))


def test_a_held_day_does_not_make_the_next_one_of_a_news_site_look_strange():
    def news(number):
        """Half of the clicks are on yesterday's articles, and the rest on today's."""
        traffic = day(number)
        published = number - np.arange(400) % 2
        return Traffic(number, 400, traffic.users, 1000 + 50 * published + traffic.items % 50)

    assert Standard(IDS, map(news, range(1, 20))).faults(news(21), skipped=1) == {}


def renamed_hit(number, offset):
    """One item always has two fifths of the events."""
    traffic = plus(day(number), day(number).users[:170], 0)
    return replace(traffic, items=traffic.items + offset)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (day, lambda number: day(number, 4000)),
        (day, lambda number: replace(day(number), users=day(number).users + 1000)),
        (lambda number: renamed_hit(number, 0), lambda number: renamed_hit(number, 1000)),
    ],
    ids=["ten times the traffic", "new user ids", "new item ids"],
)
def test_a_change_that_lasts_three_days_is_the_new_normal(before, after):
    past, days = list(map(before, range(14))), list(map(after, range(14, 22)))
    assert daily(past, days) == [{14}, {14, 15}] + [set()] * 6
    assert first_run(past + days) == set()
    assert daily(past, days[:2] + list(map(before, range(16, 22))))[-1] == {14, 15}


@pytest.mark.parametrize(
    "spoiled",
    [
        bot,
        lambda number: swapped(day(number, 40 if number % 7 > 4 else 400)),
        lambda number: plus(day(number), 300, np.arange(171)),
        lambda number: plus(day(number), np.tile(day(number).users, 9), 250),
    ],
    ids=["bot", "swapped, with quiet weekends", "crawler", "growth on one item"],
)
def test_concentration_and_swapped_columns_never_become_normal(spoiled):
    assert daily(WEEKS, list(map(spoiled, range(14, 26))))[-1] == set(range(14, 26))


@pytest.mark.parametrize("events", [5, 100])
def test_a_thin_past_is_no_standard(events):
    assert not any(daily([day(0, events)], [day(number, 600) for number in range(1, 10)]))


@pytest.mark.parametrize("bad", [{0}, {1}, {7}, {13}, {0, 1, 2}, {0, 5, 6, 13}])
@pytest.mark.parametrize("spoiled", [bot, lambda number: swapped(day(number))])
def test_a_first_run_is_checked_too(bad, spoiled):
    assert first_run([spoiled(n) if n in bad else day(n) for n in range(14)]) == bad


def test_a_bot_before_the_first_day_is_held():
    assert set(faulty_days(IDS, [replace(bot(0), day=-9), *WEEKS], {-9})) == {-9}


def test_one_bad_day_sets_no_standard_unless_a_person_accepted_it():
    days = [*WEEKS, bot(14), bot(15)]
    assert set(faulty_days(IDS, days, {15})) == {15}
    assert not faulty_days(IDS, days, {15}, accepted={14})


def test_small_integers_as_both_ids_are_not_taken_for_swapped():
    def films(number):
        """The day's users have the ids of popular films, and often no past."""
        users = np.random.default_rng(number).choice(150, 40, replace=False)
        return replace(day(number), users=np.repeat(users, 10))

    days = list(map(films, range(30)))
    assert not any(daily(days[:1], days[1:]))
    assert "columns" in Standard(IDS, days[:29]).faults(swapped(days[29]))


def test_a_hit_is_no_bot_where_no_user_ever_returns():
    def visits(number):
        traffic = plus(day(number), 0, np.full(100 * (number > 6), 250))
        return replace(traffic, users=500 * number + np.arange(traffic.events))

    assert first_run(list(map(visits, range(10)))) == set()


def test_one_busy_person_is_an_ordinary_day_of_a_sparse_log():
    sizes = np.random.default_rng(0).choice([1, 3, 8, 40, 700], 200, p=[0.3, 0.3, 0.2, 0.18, 0.02])
    days = [replace(day(n, size), users=np.full(size, 300 + n)) for n, size in enumerate(sizes)]
    assert first_run(days) == set()


def test_a_catalogue_is_judged_by_the_traffic_that_it_drops():
    recent, served = IDS.take(day(0, 2000).items), IDS[:ITEMS]
    assert "drops 285 of the 300 items" in catalogue_fault(recent, served, IDS[:15])
    assert catalogue_fault(recent, served, IDS[:150]) is None  # Half the rows, but few events.
    assert catalogue_fault(recent, IDS[1:ITEMS:2], IDS[:ITEMS:2]) is None  # Others took over.
