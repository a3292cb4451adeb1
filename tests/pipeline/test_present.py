"""No few rows and no misdated file move the log's present, or make retention delete a day."""

import time

import numpy as np
import pyarrow as pa
import pytest

from configs.errors import UserError
from pipeline.checks.present import HOUR, Clock, find_present
from pipeline.preprocess import decisions
from pipeline.preprocess.status import pending
from tests.pipeline.conftest import Event
from transforms.dataset import Dataset
from transforms.storage.manifest import Manifest, StoredDay

DAY, FIRST = 24 * HOUR, 19_723  # 2024-01-01


def day(number, events=600, hours=(0, 24)):
    """The times of a day's events."""
    draw = np.random.default_rng([abs(number), events])
    return (FIRST + number) * DAY + np.sort(draw.integers(*np.multiply(hours, HOUR), size=events))


class Log:
    """What preprocessing remembers from run to run, without its files. Days count from `FIRST`."""

    def __init__(self, retention=9999, one_file=False):
        self.files, self.base = [], Manifest()
        self.retention, self.one_file = retention, one_file

    def run(self, *files, today=1000):
        self.files += files
        self.files = [np.concatenate(self.files)] if self.one_file else self.files
        times = np.concatenate(self.files)
        rows = pa.table({"day": times // DAY, "time": times, "key": np.ones(len(times), np.uint64)})
        self.present = found = find_present(
            {number: (count, count) for number, count in counts(times).items()},
            list(map(counts, self.files)),
            lambda days: [rows.filter(np.isin(times // DAY, days))],
            self.base,
            Clock(int((FIRST + today) * DAY), "UTC"),
        )
        assert sum(count for count, _ in found.waiting.values()) == np.sum(times > found.time)
        used = counts(times[times <= found.time])
        first = found.first_day_kept(used, self.base, self.retention)
        self.files = [file[file >= first * DAY] for file in self.files]
        self.base = Manifest(
            days=[StoredDay(d, n, 0, n, 0, 0, 0, ()) for d, n in used.items() if d >= first],
            present=found.time,
            waiting={number: count for number, (count, _) in found.waiting.items()},
            waiting_until=found.waiting_until,
            expired_before=first,
        )
        return found.time

    @property
    def stored(self):
        return np.concatenate(self.files)


def counts(times):
    return dict(
        zip(*(each.tolist() for each in np.unique(times // DAY, return_counts=True)), strict=True)
    )


MONTH = [day(number) for number in range(30)]
STREWN = day(30, 70, (3, 24 * 300))
AHEAD = {
    "a file, 29 days": [day(58)],
    "a file, 6 days": [day(35)],
    "a day in 24 files": np.array_split(day(58), 24),
    "a week in one file, sent twice": [np.concatenate([day(n) for n in range(58, 65)])] * 2,
    "three files on three dates": [day(45), day(58), day(90)],
    "40 rows, 25 days": [day(54, 40)],
    "a row, 20 hours": [MONTH[-1][-1:] + 20 * HOUR],
    "rows strewn over a year": [STREWN],
}


@pytest.mark.parametrize("first_run", [True, False])
@pytest.mark.parametrize("case", AHEAD)
def test_rows_dated_ahead_move_nothing_and_expire_nothing(case, first_run):
    log = Log(retention=30)
    if not first_run:
        log.run(*MONTH)
    assert log.run(*MONTH * first_run, *AHEAD[case]) == MONTH[-1][-1]
    assert np.isin(MONTH, log.stored).all()
    assert log.run(day(30)) // DAY == FIRST + 30
    assert log.stored.min() == MONTH[1][0]


def test_a_misdated_file_is_held_until_the_log_reaches_its_very_day():
    log = Log(retention=30)
    log.run(*MONTH, day(45, 500))
    assert list(log.present.doubts) == [FIRST + 45]
    for number in range(30, 45):
        assert log.run(day(number)) == day(number)[-1]
    log.run(day(45))
    assert not log.present.waiting and log.base.days[-1].rows == 1100


@pytest.mark.parametrize("hour", [1, 12])
def test_a_row_twenty_hours_ahead_of_an_hourly_log_waits_for_it(hour):
    log, stray = Log(), day(30, 1, (hour + 20, hour + 21))
    log.run(*MONTH, day(30, 25 * hour, (0, hour)))
    for file in (day(30, 25, (each, each + 1)) for each in range(hour, hour + 17)):
        assert log.run(file, *[stray] * (len(log.files) == 31)) == file[-1]
    log.run(day(30, 100, (hour + 17, hour + 22)))
    assert not log.present.waiting


SPARSE = np.cumsum(np.random.default_rng(0).geometric(0.3, 60)) + 20 * (np.arange(60) == 59)
ORDINARY = {
    "three rows after midnight": [*MONTH[:-1], np.append(MONTH[-1], day(30, 3, (0, 1)))],
    "a shop opens": [*(day(n, 600, (9, 18)) for n in range(9)), day(9, 2, (9, 10))],
    "dates only": [np.full(600 if n < 9 else 1, (FIRST + n) * DAY) for n in range(10)],
    "a missed day": [*MONTH, day(31)],
    "a long weekend": [*MONTH, day(33)],
    "weekly": [day(7 * number) for number in range(6)],
    "sparse": [day(int(number), 1 + number % 7) for number in SPARSE],
    "a trickle that lasts": [*MONTH, *(day(number, 30) for number in range(30, 36))],
    "a pause long past": [*MONTH, *(day(number) for number in range(90, 93))],
}


@pytest.mark.parametrize("one_file", [True, False])
@pytest.mark.parametrize("case", ORDINARY)
def test_no_row_of_an_ordinary_log_waits(case, one_file):
    assert Log(one_file=one_file).run(*ORDINARY[case]) == ORDINARY[case][-1][-1]


@pytest.mark.parametrize("one_file", [True, False])
def test_a_log_resumes_on_its_third_day_and_retention_on_its_fourteenth(one_file):
    log = Log(retention=30, one_file=one_file)
    log.run(*MONTH)
    for number in range(90, 104):
        assert log.stored.min() == MONTH[0][0]
        assert log.run(day(number)) == day(29 if number < 92 else number)[-1]
    assert log.stored.min() == day(90)[0]


def test_the_clock_bears_out_a_live_log_and_is_never_passed():
    log = Log()
    assert log.run(*MONTH, day(40), day(41), today=30) == MONTH[-1][-1]
    assert log.present.waiting_until == day(40)[0] and len(log.present.doubts) == 2
    assert log.run(today=40.5) == day(40)[day(40) <= (FIRST + 40.5) * DAY][-1]
    assert log.run(today=42) == day(41)[-1] and log.present.waiting_until is None
    with pytest.raises(UserError, match="after this machine's clock"):
        Log().run(*MONTH, today=-5)


def test_the_present_comes_back_when_the_senders_clock_is_put_right():
    log = Log(retention=7)
    log.run(*MONTH)
    assert [log.run(day(number + 29)) for number in range(30, 34)][-1] == day(62)[-1]
    assert log.run(day(34)) == day(34)[-1]


@pytest.mark.parametrize("retention", [3, 7, 9999])
@pytest.mark.parametrize("days", [1, 2, 10, 30])
@pytest.mark.parametrize("back", [day(-29), np.append(day(-30), day(-29))], ids=["a day", "two"])
def test_one_file_dated_back_does_not_take_the_present_with_it(retention, days, back):
    log = Log(retention)
    log.run(*MONTH[:days])
    assert log.run(back) == MONTH[days - 1][-1]
    assert log.run(day(days)) == day(days)[-1]


def test_a_log_that_began_misdated_comes_right_on_its_second_true_day():
    log = Log()
    log.run(*map(day, range(60, 64)))
    assert [log.run(day(number)) // DAY - FIRST for number in range(4, 7)] == [63, 5, 6]


def test_rows_dated_ahead_that_were_built_wait_once_the_next_day_arrives():
    log = Log()
    log.base = Manifest(present=day(54, 40)[-1])
    assert log.run(*MONTH[:-1], day(54, 40), MONTH[-1]) == MONTH[-1][-1]


@pytest.mark.parametrize("seed", range(8))
def test_a_sender_with_wrong_clocks_and_lasting_changes_loses_nothing(seed):
    draw = np.random.default_rng(seed)
    log = Log(retention=int(draw.choice([3, 7, 30])), one_file=seed == 0)
    right = [day(number) for number in range(7)]
    log.run(*right)
    number, events = 7, 600
    for _ in range(8):
        trouble = draw.choice(["clock", "rows", "pause", "traffic"])
        wrong_days, offset = draw.integers(1, 6) * (trouble == "clock"), draw.integers(8, 300)
        number += draw.integers(2, 40) * (trouble == "pause")
        events = int(draw.choice([150, 600, 1500])) if trouble == "traffic" else events
        for at in range(wrong_days + 3):
            file = day(number + offset * (at < wrong_days), events)
            right += [file] * int(at >= wrong_days)
            strays = day(number + offset, 10 * int(trouble == "rows"))
            present = log.run(np.append(file, strays))
            sent = np.concatenate(right)
            assert np.isin(
                sent[sent >= (FIRST + number + 1 - log.retention) * DAY], log.stored
            ).all()
            number += 1
        assert present // DAY == FIRST + number - 1


def test_a_misdated_file_and_a_change_of_ids_under_retention(shop):
    def deliver(number, prefix=""):
        rows = [e._replace(user=prefix + e.user) for e in shop.day(number, 150)]
        return shop.write(f"{number}.csv", rows)

    settings = {"data": {"retention_days": 6, "task_events": 500}}
    days = [deliver(number) for number in range(5)] + [deliver(33)]
    early = shop.write("early.csv", [days[4][-1]._replace(time=days[4][-1].time + 20 * 3600)])
    dataset = shop.run(**settings)
    shop.assert_holds(dataset, [event for rows in days[:5] for event in rows])
    assert dataset.present == dataset.days[-1].last_time == days[4][-1].time * 10**6
    assert dataset.manifest.rows_set_aside == {"held": len(days[5]), "stray date": 1}
    assert "29 days after" in str(*dataset.manifest.newly_held)
    assert "early.csv" in (shop.output / "set_aside.csv").read_text()

    later = deliver(5, "new ") + deliver(6, "new ")
    dataset = shop.run(**settings)
    assert [each.name for each in dataset.manifest.newly_held] == ["2024-01-06", "2024-01-07"]
    assert len(dataset.days) == 5 and dataset.present == later[-1].time * 10**6

    later += deliver(7, "new ")
    manifest = shop.run(**settings).manifest
    assert [each.name for each in manifest.held] == ["2024-02-03"] and not manifest.newly_held
    assert manifest.rows_used == sum(map(len, days[2:5])) + len(early + later)

    decisions.accept(shop.config(**settings))
    dataset = Dataset.open(str(shop.output))
    assert dataset.manifest.rows_used == manifest.rows_used + len(days[5])


def test_rows_after_the_clock_come_in_by_themselves(shop, monkeypatch):
    events = shop.write("0.csv", shop.day(0, 80) + shop.day(1, 80))
    noon = shop.day(1)[0].time // 86_400 * 86_400 + 12 * 3600
    monkeypatch.setattr(time, "time", lambda: noon)
    shop.write("1.csv", [Event("u1", "soon", noon + 1, 1)])
    dataset = shop.run()
    shop.assert_holds(dataset, [event for event in events if event.time <= noon])
    assert "soon" not in dataset.ids("items").to_pylist()

    monkeypatch.undo()
    assert "the clock has reached" in pending(shop.config())
    assert shop.run().manifest.rows_used == len(events) + 1
