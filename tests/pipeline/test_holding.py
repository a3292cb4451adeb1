"""Holding, accepting, withdrawing and expiring, through the whole job."""

import shutil

import numpy as np
import pytest

from configs.errors import UserError
from pipeline.checks.dates import RECENT_DAYS
from pipeline.preprocess import decisions
from pipeline.preprocess.erase import erase
from pipeline.preprocess.status import pending
from transforms import holdout
from transforms.dataset import Dataset
from transforms.storage.store import Store, read_table


def stored(shop):
    dataset = Dataset.open(str(shop.output))
    manifest = dataset.manifest
    assert manifest.rows_read == manifest.rows_used + sum(manifest.rows_set_aside.values())
    return dataset


def bot(events, item="i11"):
    return [e._replace(user=f"cookie{n}", item=item) for n, e in enumerate(events[::2])]


def test_a_bad_day_is_held_later_days_go_on_and_it_is_mended_or_accepted(shop, capsys):
    days = [shop.day(number, 150) for number in range(6)]
    events = shop.write("old.csv", days[0] + days[1] + days[2])
    shop.run()

    shop.write("3.csv", days[3] + bot(days[3]))
    swapped = shop.write("4.csv", [e._replace(user=e.item, item=e.user) for e in days[4]])
    events += shop.write("5.csv", days[5])
    shop.write("ahead.csv", shop.day(185)[:1])
    dataset = shop.run()
    shop.assert_holds(dataset, events)
    assert [each.name for each in dataset.manifest.newly_held] == ["2024-01-04", "2024-01-05"]
    assert "gave item 'i11'" in capsys.readouterr().err
    assert not any("cookie" in user for user in dataset.ids("users").to_pylist())
    assert dataset.test_from <= dataset.days[-1].last_time == days[5][-1].time * 10**6

    events += shop.write("3.csv", days[3])
    dataset = shop.run()
    shop.assert_holds(dataset, events)
    manifest = dataset.manifest
    assert (manifest.added, manifest.superseded) == (len(days[3]), len(bot(days[3])))
    assert [each.name for each in manifest.held] == ["2024-01-05"] and not manifest.newly_held
    assert dataset.taken_out == {
        "2024-01-04": (len(bot(days[3])), 0),
        "2024-01-05": (0, len(swapped)),
    }

    with pytest.raises(UserError, match="2024-01-02 is not held"):
        decisions.accept(shop.config(), ["2024-01-02"])
    decisions.accept(shop.config())
    shop.assert_holds(stored(shop), events + swapped)

    decisions.hold(shop.config(), ["2024-01-06"], "It was rolled back.")
    late = shop.write("late.csv", [days[5][0]._replace(item="late")])
    shop.assert_holds(shop.run(), [e for e in events + swapped if e not in days[5] + late])


def test_a_first_run_holds_bots_and_accepting_one_checks_the_later_one_again(shop):
    days = [shop.day(number, 150) for number in range(7)]
    bots = {n: [e._replace(user=f"{e.user} of {n}") for e in bot(days[n])] for n in (0, 4, 6)}
    shop.write("all.csv", [event for rows in (*days, *bots.values()) for event in rows])
    held = shop.run(data={"task_events": 500}).manifest.newly_held
    assert [each.name for each in held] == ["2024-01-01", "2024-01-05", "2024-01-07"]

    decisions.accept(shop.config(), ["2024-01-05"])
    assert [each.name for each in stored(shop).manifest.held] == ["2024-01-01"]
    rebuilt = shop.run(log={"where": ["item != i0"]}, data={"task_events": 500})
    assert [each.name for each in rebuilt.manifest.held] == ["2024-01-01"]


def test_a_cut_catalogue_is_held_until_it_is_accepted(shop):
    def catalogue(items):
        (shop.folder / "items.csv").write_text("id\n" + "".join(f"i{n}\n" for n in range(items)))
        return {"items": {"path": str(shop.folder / "items.csv"), "id": "id"}}

    shop.write("0.csv", shop.day(0, 300))
    shop.run(**catalogue(12))
    settings = catalogue(3)
    dataset = shop.run(**settings)
    assert dataset.catalogue().active.sum() == 12
    assert "drops 9 of the 12 items" in str(*dataset.manifest.newly_held)

    decisions.accept(shop.config(**settings), ["catalogue"])
    assert stored(shop).catalogue().active.sum() == 3 and not stored(shop).manifest.held


def test_withdrawals_and_corrections_can_be_undone_after_the_files_are_gone(shop):
    days = [shop.day(number) for number in range(3)]
    for number, rows in enumerate(days):
        shop.write(f"{number}.csv", rows)
    config = shop.config()
    shop.run()
    shop.write("0.csv", days[0][:9] + days[0][10:])
    shop.write("1.csv", [])
    assert shop.run().manifest.superseded == 1
    shutil.rmtree(shop.log)

    def without_the_rule(events):
        return [e for e in events if not (e.item == "i1" and e.time >= days[0][-1].time)]

    where = ["item = i1", f"time >= {np.datetime64(days[0][-1].time, 's')}"]
    decisions.withdraw(config, file="1.csv")
    decisions.withdraw(config, where=where)
    decisions.undo(config, file="0.csv")
    shop.assert_holds(stored(shop), without_the_rule(days[0] + days[2]))

    decisions.withdraw(config, day="2024-01-03")
    shop.log.mkdir()
    shop.write("copy of 1.csv", days[1])
    later = shop.write("3.csv", shop.day(3))
    shop.assert_holds(shop.run(), without_the_rule(days[0] + later))
    assert len(stored(shop).manifest.withdrawn) == 3

    decisions.undo(config, file="copy of 1.csv")
    decisions.undo(config, where=where[::-1])
    shop.assert_holds(stored(shop), days[0] + days[1] + later)

    before = stored(shop).manifest
    for arguments, message in [
        ({"where": ["country = DE"]}, "no column 'country'"),
        ({"where": ["item != none"]}, "leave no event"),
        ({"day": "Monday"}, "not a date"),
        ({"day": "2020-01-01"}, "no event of 2020-01-01"),
        ({"file": "9.csv"}, "was ever read"),
        ({}, "exactly one"),
    ]:
        with pytest.raises(UserError, match=message):
            decisions.withdraw(config, **arguments)
    assert stored(shop).manifest == before


def test_a_copied_project_keeps_every_day_and_still_takes_corrections(shop):
    events = []
    for number in range(2):
        events += shop.write("today.csv", shop.day(number))
        shop.run()
    shutil.copytree(shop.folder, copy := shop.folder.with_name(f"{shop.folder.name}-copy"))
    shop.log, shop.output = copy / "log", copy / "output"
    assert pending(shop.config()) == "log.path changed"
    events.remove(shop.day(1)[20])
    shop.write("today.csv", [event for event in shop.day(1) if event in events])
    shop.assert_holds(shop.run(), events)


@pytest.mark.parametrize("time", ["time", None])
def test_repeats_within_a_file_count_where_they_matter_and_a_second_delivery_does_not(shop, time):
    rows = [(f"u{n % 20}", "milk", "2024-01-01", 1) for n in range(1000)]
    rows += [(f"u{n}", "tea", "2024-01-01", 1) for n in range(40)]
    shop.write("a.csv", rows)
    shop.write("b.csv", rows[::-1])
    dataset = shop.run(log={"time": time}, data={"task_events": 700}, exclude_seen=False)
    assert np.bincount(dataset.interactions().item).tolist() == [1000, 40]


def test_retention_forgets_users_and_erasure_passes_a_malformed_file(shop):
    gone = [event._replace(user="ada@x.org") for event in shop.day(0)[:3]]
    shop.write("0.csv", shop.day(0) + gone)
    events = shop.write("1.csv", shop.day(1, 80))
    (shop.folder / "users.csv").write_text("id\nada@x.org\nu2\nu3\n")
    settings = {"users": {"path": str(shop.folder / "users.csv"), "id": "id"}}
    settings["data"] = {"retention_days": 2}
    identity = shop.run(**settings).ids("users").to_pylist().index("ada@x.org")

    def assert_unnamed(user):
        for path in shop.output.rglob("*.parquet"):
            assert user not in str(read_table(str(path)).to_pydict()), path
        assert user not in (shop.output / "manifest.json").read_text()

    events += shop.write(
        "2.csv", [e._replace(user="bo@x.org") for e in shop.day(2)[:5]] + shop.day(2)[5:]
    )
    assert shop.run(**settings).erased_users.tolist() == [identity]
    assert_unnamed("ada@")

    decisions.withdraw(shop.config(**settings), where=["user in [bo@x.org, nobody]"])
    shop.write("3.csv", [("u1", "i1", "soon", 1)])
    erase(shop.config(**settings), ["bo@x.org"])
    assert_unnamed("bo@")
    assert stored(shop).manifest.rows_used == len(events) - 5
    assert pending(shop.config(**settings)) == "1 new log file"


def test_a_cut_off_view_is_the_data_set_of_the_earlier_events(four_days, shop):
    _, dataset, events = four_days
    end = dataset.days[2].first_time + 12 * 3600 * 10**6
    shop.write("earlier.csv", [event for event in events if event.time * 10**6 < end])
    alone, view = shop.run(), dataset.until(end)

    def seen(each):
        days = [(day.name, day.examples, day.first_time, day.last_time) for day in each.days]
        items = each.ids("items").filter(each.catalogue().active).to_pylist()
        return days, each.validation_from, each.test_from, each.interactions().time.tolist(), items

    assert seen(view) == seen(alone)
    assert view.whole is dataset and view.fingerprint != dataset.fingerprint
    with pytest.raises(UserError, match="before the cut-off"):
        dataset.until(0)


def test_histories_carry_event_types_whose_indices_never_move(shop):
    header = ("user", "item", "time", "clicked", "kind")
    first = shop.day(0)[0]
    shop.write("0.csv", [(*first._replace(time=first.time + n), "view") for n in (0, 1)], header)
    shop.run(log={"event": "kind"})
    kinds = ((1, "buy"), (2, "view"))
    shop.write(
        "1.csv", [(*first._replace(time=first.time + 86_400 + n), k) for n, k in kinds], header
    )
    dataset = shop.run(log={"event": "kind"})
    last = shop.examples(dataset)[-1]
    assert dataset.event_types == ["view", "buy"]
    assert dataset.interactions().event.tolist() == [0, 0, 1, 0]
    assert (last["event"], last["history_events"], last["repeat"]) == ([0], [0, 0, 1], 1)


def test_a_daily_run_reads_no_span_from_before_its_users_came(shop, monkeypatch):
    def visitors(number):
        return [e._replace(user=f"{e.user} of week {number // 7}") for e in shop.day(number, 60)]

    events = shop.write("old.csv", [event for number in range(0, 52) for event in visitors(number)])
    spans = {span.file.name: span for span in shop.run().manifest.spans}
    events += shop.write("new.csv", visitors(52))
    read, original = set(), Store.read
    monkeypatch.setattr(holdout, "DECISIVE_EVENTS", 100)
    monkeypatch.setattr(Store, "read", lambda *args: read.add(args[1].name) or original(*args))
    dataset = shop.run()
    first_day = min(spans[name].last_day for name in read & spans.keys())
    assert first_day >= dataset.manifest.days[-1].number - RECENT_DAYS
    shop.assert_holds(dataset, events)
