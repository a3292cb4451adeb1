"""What a run settles on the events of many files: guests, baskets and columns that were added."""

import pytest

from configs.errors import UserError


def with_guests(events, name="0"):
    """Two in five rows are a guest's."""
    return [e._replace(user=name) if at % 5 < 2 else e for at, e in enumerate(events)]


def users_of(shop, dataset):
    return [example["user"] for example in shop.examples(dataset)]


def test_guests_are_found_once_and_stay_nobody_in_a_small_file(shop, capsys):
    first = shop.day(0)[:3]
    shop.write("0.csv", with_guests(first))
    assert "0" in users_of(shop, shop.run())  # Two rows prove nothing.

    second = shop.write("1.csv", with_guests(shop.day(1, 120)))
    people = [first[2], *(event for event in second if event.user != "0")]
    shop.assert_holds(shop.run(), people)
    assert "Took '0' in user as a placeholder for guests" in capsys.readouterr().err

    for file in shop.log.iterdir():
        file.unlink()
    third = shop.write("2.csv", with_guests(shop.day(2)[:5])[1:])
    shop.assert_holds(shop.run(), people + third[1:])


def test_guests_go_by_their_address_unless_the_config_says_that_there_are_none(shop):
    events = shop.day(0, 80)
    rows = [(*row, f"{e.user}@x.org") for row, e in zip(with_guests(events), events, strict=True)]
    shop.write("0.csv", rows, header=(*events[0]._fields, "mail"))
    expected = {mail if user == "0" else user for user, *_, mail in rows}
    assert set(users_of(shop, shop.run(log={"user": ["user", "mail"]}))) == expected
    assert "0" in users_of(shop, shop.run(log={"user": ["user", "mail"], "guests": []}))


def test_a_real_user_0_stays_one_on_a_day_that_is_mostly_theirs(shop):
    events = shop.write("0.csv", [e._replace(user=e.user[1:]) for e in shop.day(0, 120)])
    shop.run()
    day = shop.day(1)[::2]
    day = [e._replace(user="0" if at > 2 else str(at + 1)) for at, e in enumerate(day)]
    events += shop.write("1.csv", day)
    shop.assert_holds(shop.run(), events)


def test_baskets_that_begin_in_a_later_file_stop_the_run_until_the_config_says(shop):
    events = shop.write("0.csv", shop.day(0))
    shop.run()
    later = shop.day(1)[:6]
    shop.write("1.csv", [e._replace(item=f"{e.item}|i{at}") for at, e in enumerate(later)])
    with pytest.raises(UserError, match=r'`log.item_separator: "\|"`'):
        shop.run()
    events += later + [e._replace(item=f"i{at}") for at, e in enumerate(later)]
    shop.assert_holds(shop.run(log={"item_separator": "|"}), events)


def test_older_files_may_lack_a_column_and_newer_ones_may_not(shop, capsys):
    def without_label(name, number):
        events = shop.day(number)
        shop.write(name, [event[:3] for event in events], header=("user", "item", "time"))
        return [event._replace(clicked=1) for event in events]

    events = without_label("old.csv", 0) + shop.write("new.csv", shop.day(1))
    with pytest.raises(UserError, match="Did you mean 'clicked'"):
        shop.run(log={"label": "clickd"})
    shop.assert_holds(shop.run(), events)
    assert "Older files have no column 'clicked'" in capsys.readouterr().err

    without_label("a.csv", 2)
    with pytest.raises(UserError, match=r"a\.csv has no column 'clicked'"):
        shop.run()
