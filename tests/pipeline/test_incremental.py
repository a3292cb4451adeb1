"""After any change to the raw files, the data set is what a run from scratch would give."""

import gzip
import os
from pathlib import Path

import pytest

from configs.errors import UserError
from pipeline.preprocess.erase import erase
from pipeline.preprocess.status import pending
from transforms.dataset import Dataset
from transforms.storage.store import read_table


def test_a_new_day_a_late_file_and_a_correction(shop, four_days):
    _, scratch, events = four_days
    days = [
        [e for e in events if (e.time - events[0].time // 86_400 * 86_400) // 86_400 == n]
        for n in range(4)
    ]
    shop.write("0.csv", days[0])
    shop.write("1.csv", [*days[1][5:], days[1][0]._replace(item="wrong")])
    first = shop.run()
    ids = first.catalogue().ids.to_pylist()

    shop.write("2.csv", days[2])
    assert pending(shop.config()) == "1 new log file"
    second = shop.run()
    assert second.manifest.days_built == 1 and second.days[:2] == first.days
    assert second.catalogue().ids.to_pylist()[: len(ids)] == ids
    assert second.lineage == first.lineage and second.fingerprint != first.fingerprint

    shop.write("1.csv", days[1][5:])
    shop.write("3.csv", days[3] + days[1][:5])
    third = shop.run()
    assert third.manifest.days_built == 3
    assert shop.examples(third) == shop.examples(scratch)  # Ties stand in the same order too.
    assert (third.validation_from, third.test_from) == (scratch.validation_from, scratch.test_from)
    assert not third.catalogue().active[ids.index("wrong")]


def test_a_file_that_grows_completes_its_last_day(shop, capsys):
    events = [event for n in range(5) for event in shop.day(n, 90)]
    shop.write("all.csv", events[:-80])
    shop.run()
    assert "2024-01-05 has" in capsys.readouterr().err

    shop.write("all.csv", events)
    dataset = shop.run()
    shop.assert_holds(dataset, events)
    assert dataset.manifest.days_built == 1 and not dataset.manifest.notes


def test_renamed_gzipped_and_deleted_files_count_once(shop):
    events = shop.write("0.csv", shop.day(0)) + shop.write("1.csv", shop.day(1))
    first = shop.run()
    (shop.log / "old.csv.gz").write_bytes(gzip.compress((shop.log / "1.csv").read_bytes()))
    for name in ("0.csv", "1.csv"):
        (shop.log / name).unlink()

    second = shop.run()
    assert second.fingerprint == first.fingerprint and second.manifest.days_built == 0
    assert second.manifest.rows_read == len(events)

    (shop.log / "old.csv.gz").unlink()
    assert pending(shop.config()) is None
    with pytest.raises(UserError, match=r"0\.csv\. Their events would be lost"):
        shop.run(log={"where": ["item != i1"]})
    events += shop.write("2.csv", shop.day(2))
    shop.assert_holds(shop.run(), events)


def test_a_file_that_moves_on_to_later_days_keeps_the_earlier_ones(shop):
    days = [shop.day(n) for n in range(4)]
    shop.write("latest.csv", days[0])
    shop.run()
    shop.write("latest.csv", days[1] + days[2])  # Overwritten with a later period.
    shop.run()
    shop.write("latest.csv", days[2][3:] + days[3])  # A window that rolls.
    dataset = shop.run()
    shop.assert_holds(dataset, [event for day in days for event in day])
    assert "has moved on" in dataset.manifest.notes[0]


def test_corrected_dates_move_events_and_a_row_from_the_future_expires_nothing(shop):
    shop.write("ahead.csv", shop.day(200)[:1])
    shop.write("day.csv", shop.day(0))
    shop.run(data={"retention_days": 7})
    events = shop.write("day.csv", [e._replace(time=e.time + 86_400) for e in shop.day(0)])
    shop.assert_holds(shop.run(data={"retention_days": 7}), events)


@pytest.mark.parametrize(("retention", "is_kept"), [(7, True), (2, False)])
def test_a_file_dated_back_costs_no_other_day_and_comes_right_once_mended(shop, retention, is_kept):
    """It is deleted as it arrives only where retention has begun to delete."""
    settings, days = {"data": {"retention_days": retention}}, [shop.day(n) for n in range(4)]
    shop.write("old.csv", days[0] + days[1] + days[2])
    before = shop.run(**settings)
    shop.write("3.csv", [e._replace(time=e.time - 29 * 86_400) for e in days[3]])
    dataset = shop.run(**settings)
    assert dataset.present == before.present
    assert dataset.manifest.rows_used == before.manifest.rows_used + len(days[3]) * is_kept

    shop.write("3.csv", days[3])
    assert shop.run(**settings).manifest.rows_used == sum(map(len, days[-retention:]))


def test_a_malformed_day_stops_the_run_and_changes_nothing(shop):
    events = shop.write("0.csv", shop.day(0, 600))
    before = shop.run()
    shop.write("1.csv", [*shop.day(1), ("u1", "i1", "soon", 1)])
    with pytest.raises(UserError, match=r"(?s)malformed.*1\.csv"):
        shop.run()
    assert "soon" in (shop.output / "set_aside.csv").read_text()
    assert Dataset.open(str(shop.output)).manifest == before.manifest
    shop.assert_holds(before, events)


def test_retention_deletes_old_days_and_spares_foreign_files(shop):
    events = shop.write("all.csv", [event for n in range(4) for event in shop.day(n, 15)])
    shop.run()
    mine = [shop.output / name for name in ("data/day=2024-01-01/a.txt", "events/part-1.parquet")]
    for path in mine:
        path.write_text("mine")

    dataset = shop.run(data={"retention_days": 2})

    kept = [event for event in events if event.time >= dataset.days[0].first_time // 10**6]
    assert [day.name for day in dataset.days] == ["2024-01-03", "2024-01-04"]
    assert dataset.manifest.days_built == 0 and len(dataset.interactions().time) == len(kept)
    assert sum(len(read_table(str(p))) for p in shop.output.glob("events/*-*-*")) == len(kept)
    assert not (shop.output / "data/day=2024-01-02").exists()
    assert all(path.read_text() == "mine" for path in mine)
    shop.assert_holds(shop.run(), events)  # The raw file still has the older days.


def test_an_erased_user_leaves_no_trace_and_does_not_return(shop):
    def day(number):
        return [
            e._replace(user="ada@x.org") if e.user == "u1" else e for e in shop.day(number, 120)
        ]

    theirs = next(event for event in day(0) if event.user == "ada@x.org")
    shop.write("0.csv", [*day(0), theirs, theirs._replace(item=""), (*theirs, "extra", "cells")])
    (shop.folder / "users.csv").write_text("id,name\nada@x.org,Ada\nu2,Bo\n")
    settings = {"users": {"path": str(shop.folder / "users.csv"), "id": "id"}}
    identity = shop.run(**settings).users().ids.to_pylist().index("ada@x.org")

    erase(shop.config(**settings), [" ada@x.org "])

    def assert_gone(events):
        dataset = Dataset.open(str(shop.output))
        shop.assert_holds(dataset, [event for event in events if event.user != "ada@x.org"])
        assert dataset.erased_users.tolist() == [identity]
        for path in filter(Path.is_file, shop.output.rglob("*")):
            is_table = path.suffix == ".parquet"
            content = read_table(str(path)).to_pydict() if is_table else path.read_bytes()
            assert "ada@" not in str(content), path

    assert_gone(day(0))
    os.utime(shop.log / "0.csv", (0, 0))
    shop.write("1.csv", day(1))
    shop.run(**settings)
    assert_gone(day(0) + day(1))


def test_a_config_change_redoes_what_it_affects(shop):
    events = shop.write("0.csv", shop.day(0)) + shop.write("1.csv", shop.day(1))
    first = shop.run()
    assert pending(shop.config(train={"epochs": 2}, log={"max_malformed": 0.5})) is None

    shop.history = 2
    assert "all days are rebuilt" in pending(shop.config())
    second = shop.run()
    shop.assert_holds(second, events)
    assert second.manifest.sources == first.manifest.sources and second.lineage == first.lineage

    filtered = {"where": ["item != i1"]}
    assert "read again" in pending(shop.config(log=filtered))
    third = shop.run(log=filtered)
    shop.assert_holds(third, [event for event in events if event.item != "i1"])
    assert third.lineage != first.lineage
