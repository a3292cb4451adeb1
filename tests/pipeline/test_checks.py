"""Bad days are held and ordinary ones pass, on a log of 400 events a day."""

import numpy as np
import pyarrow as pa
import pytest

from pipeline.checks import catalogue
from pipeline.checks.dates import days_ahead
from pipeline.checks.days import RecentPast, Traffic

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


def past_of(days, dates=range(30)):
    past = RecentPast(IDS, dates)
    for each in days:
        past.add(each)
    return past


TODAY, NEW = day(20), np.arange(1000, 1400)
BAD_DAYS = {
    "Unknown users alone gave item 'id250'": plus(TODAY, NEW[:171], 250),
    "User 'id300' gained": plus(TODAY, 300, np.arange(171)),
    "It has 4,400 events": plus(TODAY, np.tile(TODAY.users, 10), 150 + np.arange(4000) % 150),
    "top items of the week before miss": plus(
        TODAY, np.tile(TODAY.users, 2), 150 + np.arange(800) % 150
    ),
    "Item 'id3' gained": Traffic(20, 400, TODAY.users, np.full(400, 3)),
    "a user's id as item": Traffic(20, 400, TODAY.items, TODAY.users),
    "by users not seen": Traffic(20, 400, NEW, TODAY.items),
    "on items not seen": Traffic(20, 400, TODAY.users, TODAY.items + 1000),
}


@pytest.mark.parametrize("days_before", [3, 20])
@pytest.mark.parametrize("reason", BAD_DAYS)
def test_a_bad_day_is_held_with_its_reason(reason, days_before):
    past = past_of(map(day, range(20 - days_before, 20)))
    assert reason in " ".join(past.faults(BAD_DAYS[reason]))


def test_ordinary_filling_and_busy_days_and_breaking_news_pass():
    past = past_of([])
    for number in range(30):
        news = plus(day(number), day(number).users[:100], 1000 + number)
        for passing in (day(number), day(number, 3), day(number, 60), day(number, 1200), news):
            assert past.faults(passing) == []
        past.add(day(number))


def test_a_held_day_does_not_make_the_next_one_of_a_news_site_look_strange():
    def news(number):
        """Half of the clicks are on yesterday's articles, and the rest on today's."""
        traffic = day(number)
        published = number - np.arange(400) % 2
        return Traffic(number, 400, traffic.users, 1000 + 50 * published + traffic.items % 50)

    assert past_of(map(news, range(1, 20))).faults(news(21)) == []


def test_a_day_far_ahead_is_held_until_the_log_goes_on_there():
    past = past_of(map(day, range(10)), [*range(10), 200, 201, 202])
    assert [bool(past.faults(day(number))) for number in (200, 201, 202)] == [True, True, False]


WEEKDAYS = {number: 400 for number in range(19) if number % 7 < 5}


@pytest.mark.parametrize(
    ("rows", "ahead"),
    [
        (dict.fromkeys(range(4), 400) | {185: 1}, {185}),
        (dict.fromkeys(range(4), 400) | {5: 2, 90: 1}, {5, 90}),
        ({-180: 1} | dict.fromkeys(range(4), 400) | {100: 60}, {100}),
        (dict.fromkeys(range(4), 400) | {4: 1}, set()),  # The next day has begun.
        (dict.fromkeys(range(4), 400) | {9: 300}, set()),  # After a holiday.
        (WEEKDAYS | {21: 1}, set()),  # After a weekend.
    ],
)
def test_a_few_rows_dated_ahead_wait_for_the_log(rows, ahead):
    assert days_ahead(rows) == ahead


def test_a_catalogue_is_judged_by_the_traffic_that_it_drops():
    recent, served = IDS.take(day(0, 2000).items), IDS[:ITEMS]
    assert "drops 285 of the 300 items" in catalogue.fault(recent, served, IDS[:15])
    assert catalogue.fault(recent, served, IDS[:150]) is None  # Half the rows, but few events.
    assert catalogue.fault(recent, IDS[1:ITEMS:2], IDS[:ITEMS:2]) is None  # Others took over.
