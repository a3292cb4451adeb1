"""What `init` makes of rows, judged by the events and the catalogue that its config yields."""

import deltalake
import pandas as pd
import pytest

from configs.loading import load
from towerline.init import propose
from transforms import reading

START = pd.Timestamp("2024-05-01")
GOODS = ["Green Tea", "Oat Cake", "Fig Roll", "Lime Curd", "Rock Salt", "Wild Rice", "Nut Oil"]
NUMBERS = range(120)


def when(n):
    return START + pd.Timedelta(seconds=7_001 * n)


def micros(times):
    return [time.value // 1000 for time in times]


def cycle(*options):
    return lambda n: options[n % len(options)]


def plain(**columns):
    return {"user_id": lambda n: f"u{n % 13}", "item_id": lambda n: f"k{n % 17}"} | columns


@pytest.fixture
def proposed(tmp_path):
    """The config for tables whose columns are functions of the row's number."""

    def write(name, columns, numbers):
        table = pd.DataFrame({key: map(cell, numbers) for key, cell in columns.items()})
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    def proposed(log, items=None):
        paths = write("log.csv", log, NUMBERS), items and write("items.csv", items, range(20))
        return load(propose(*paths, tmp_path / "config.yaml"))

    return proposed


def read(config):
    (batch,) = reading.read_log(reading.Piece(config.log.path), config.log)
    return batch


def events(config):
    return read(config).rows.to_pandas()


def rows_set_aside(config):
    return [row - 2 for row in read(config).set_aside["row"].to_pylist()]


@pytest.mark.parametrize(
    ("name", "kept", "void"),
    [
        ("status", ["completed", "processing", "on-hold"], ["cancelled", "refunded", "failed"]),
        ("post_status", ["wc-completed"], ["wc-cancelled", "trash"]),
        ("Financial Status", ["paid", "partially_refunded", ""], ["voided", "refunded"]),
        ("order_state", ["COMPLETE", "NEW", "HOLDED"], ["CANCELED", "Payment Declined"]),
        ("Return Status", ["Not Returned"], ["Returned"]),
        ("kind", ["Sale"], ["Refund"]),
        ("is_refunded", ["False", "False", ""], ["True"]),
        ("qty_canceled", ["0.0000"] * 3, ["1.0000", "2.0000"]),
        ("Cancelled at", ["", ""], ["2024-06-01 10:00:00"]),
        ("event", ["product_view", "add_to_cart"], ["list_view", "Impression", "ItemShown"]),
        ("action", ["playlist_view", "play"], ["view_promotion", "skip"]),
        ("subscription_status", ["active", "cancelled"], []),
        ("refundable", ["yes", "no"], []),
        ("genre", ["Block Party", "Jazz", "Hidden Gems", "Folk", "Soul"], []),
    ],
)
def test_void_rows_are_no_likings(proposed, name, kept, void):
    state = cycle(*kept, *void)
    config = proposed(plain(created_at=when, **{name: state}))
    assert rows_set_aside(config) == [n for n in NUMBERS if state(n) in void]


def test_what_is_lent_is_not_void_once_it_is_returned(proposed):
    config = proposed(plain(date=when, returned_at=lambda n: when(n + 90) if n % 9 else ""))
    assert events(config).time.tolist() == micros(map(when, NUMBERS))


@pytest.mark.parametrize(
    ("name", "kept", "low"),
    [
        ("event", ["like", "view"], ["dislike", "notInterested"]),
        ("rating", ["3", "4.5", "5", ""], ["0.5", "2"]),
        ("Book-Rating", [0, 0, 5, 8, 10], [1, 4]),
        ("my_rating", [-1, 7, 10], [3]),
        ("voted_up", [True, True], [False]),
        ("feedback", ["thumbs up"], ["thumbs down"]),
        ("is_hate", [0, 0], [1]),
        ("liked", [0, 0, 0, 1], []),
        ("average_rating", [1, 4, 5], []),
    ],
)
def test_dislikes_are_no_examples_and_are_remembered(proposed, name, kept, low):
    opinion = cycle(*kept, *low)
    config = proposed(plain(time=when, **{name: opinion}))
    disliked = [n for n in NUMBERS if opinion(n) in low]
    assert rows_set_aside(config) == disliked
    assert read(config).dislikes["time"].to_pylist() == micros(map(when, disliked))
    assert not config.log.where


@pytest.mark.parametrize(
    ("name", "listed", "unlisted"),
    [
        ("Published", [1, 1, 1], [0, -1]),
        ("Status", ["active"], ["draft", "archived", "unlisted"]),
        ("Visibility in catalog", ["visible", "catalog", "search"], ["hidden"]),
        ("product_online", [1, 1], [2]),
        ("isActive", [True], [False]),
        ("is_archived", ["no"], ["yes"]),
        ("deleted_at", ["", ""], ["2024-01-05 08:00:00"]),
        ("stage", ["Live", "Live"], ["Inactive"]),
    ],
)
def test_unlisted_products_leave_the_catalogue(proposed, name, listed, unlisted):
    state = cycle(*listed, *unlisted)
    items = {"id": lambda n: f"k{n}", name: state, "kind": cycle("Draft beer", "Cider", "Wine")}
    catalogue = proposed(plain(), items).items
    ids = reading.read_entities(catalogue).rows["id"].to_pylist()
    assert ids == [f"k{n}" for n in range(20) if state(n) in listed]
    assert list(catalogue.features) == ["kind"]


def test_a_catalogue_that_hides_all_that_is_sold_is_kept_whole(proposed, tmp_path):
    def visibility(n):
        return "Not Visible Individually" if n < 17 else "Catalog, Search"

    config = proposed(plain(), {"sku": lambda n: f"k{n}", "visibility": visibility})
    assert len(reading.read_entities(config.items).rows) == 20 and not config.items.features
    assert "# where: ['visibility not in" in (tmp_path / "config.yaml").read_text()


def spelled(pattern, days=0):
    return lambda n: (when(n) + pd.Timedelta(days=days)).strftime(pattern)


DATE, CLOCK, BOTH = "%Y-%m-%d", "%H:%M:%S", "%Y-%m-%d %H:%M:%S"


@pytest.mark.parametrize(
    ("columns", "precision"),
    [
        ({"Ship Date": spelled(BOTH, 4), "Order Date": spelled(DATE)}, "D"),
        ({"delivery_time": spelled(BOTH, 4), "placed": spelled(BOTH)}, "s"),
        ({"date": spelled(DATE), "utc": spelled(BOTH)}, "s"),
        ({"exported": lambda n: when(500), "day": spelled(DATE)}, "D"),
        ({"Date": spelled(DATE), "Time": spelled(CLOCK)}, "s"),
        ({"Date": spelled("%d/%m/%Y", 14), "Time": spelled("%I:%M %p")}, "min"),
        ({"sale_date": spelled("%Y%m%d"), "time": spelled("%H%M%S")}, "s"),
        ({"Ship Time": cycle("09:00"), "Datum": spelled(DATE), "Uhr": spelled(CLOCK)}, "s"),
        ({"Date": spelled(DATE), "Watch Time": cycle("00:04:10", "00:31:00")}, "D"),
        ({"seen": spelled("%a %b %d %H:%M:%S +0000 %Y")}, "s"),
    ],
)
def test_the_time_is_the_events_own_and_as_fine_as_the_row_gives(proposed, columns, precision):
    shift = pd.Timedelta(days=14 * (precision == "min"))  # Only a 13th settles day and month.
    expected = micros((when(n) + shift).floor(precision) for n in NUMBERS)
    assert events(proposed(plain(**columns))).time.tolist() == expected


@pytest.mark.parametrize("kind", ["Supplemental Video Type", "Content", "medium"])
def test_a_column_of_three_values_is_no_item(proposed, kind):
    log = {
        "Profile Name": cycle("Ann", "Bo"),
        "Duration": lambda n: f"00:{n % 50:02}:00",
        kind: cycle("A", "B", "C"),
        "Title": lambda n: f"Show {n % 25}: Part {n % 5}",
    }
    found = events(proposed(log))
    assert (set(found.user), found.item.nunique()) == ({"Ann", "Bo"}, 25)


def test_columns_that_come_close_are_asked_about(proposed, capsys):
    config = proposed(plain(sku=lambda n: f"s{n % 19}", product_type=cycle("a", "b", "c")))
    assert config.log.item == "item_id"
    assert "log.item: item_id. It could also be 'sku'.\n" in capsys.readouterr().err


def test_a_named_item_outranks_a_column_that_the_catalogue_also_has(proposed):
    log = {"source": lambda n: f"k{n % 19}", "target": lambda n: f"k{n % 17}"}
    config = proposed(log, {"article": lambda n: f"k{n}"})
    assert (config.log.user, config.log.item) == ("source", "target")


def test_repeats_are_seen_across_daily_files(tmp_path, capsys):
    """Of each day's four visitors, one does again what they did the day before."""
    for day in range(60):
        rows = [f"u{day - back},k{day - back},{when(13 * day)}" for back in (0, 1)]
        rows += [f"v{day},k{day},{when(13 * day)}", f"w{day},k{day},{when(13 * day)}"]
        (tmp_path / f"{day:02}.csv").write_text("\n".join(["user,item,time", *rows]))
    assert not load(propose(tmp_path / "*.csv", to=tmp_path / "config.yaml")).exclude_seen
    assert "25% of the sampled events are repeats" in capsys.readouterr().err


@pytest.mark.parametrize("order", ["InvoiceNo", "order_id", "Receipt Number"])
def test_an_order_is_a_session_and_no_fallback_user(proposed, order):
    log = {order: lambda n: f"A{n // 3}", "CustomerID": lambda n: f"c{n // 9}" if n % 9 > 2 else ""}
    found = events(proposed(log | {"StockCode": lambda n: n % 17}))
    assert found.user.tolist() == [f"c{n // 9}" for n in NUMBERS if n % 9 > 2]
    assert found.session.tolist() == [f"A{n // 3}" for n in NUMBERS if n % 9 > 2]


@pytest.mark.parametrize("guest", ["0", "Guest", "-1"])
@pytest.mark.parametrize("has_address", [False, True])
def test_guests_are_told_apart_or_have_no_user(proposed, guest, has_address):
    def address(n):
        return "guest@example.com" if n % 10 == 5 else f"p{n % 35}@example.com"

    log = {"customer_id": lambda n: guest if n % 5 < 2 else 1 + n % 35, "sku": lambda n: n % 17}
    found = events(proposed(log | ({"billing_email": address} if has_address else {})))
    known = [n for n in NUMBERS if n % 5 > 1 or (has_address and n % 10 != 5)]
    assert found.user.tolist() == [str(1 + n % 35) if n % 5 > 1 else address(n) for n in known]


@pytest.mark.parametrize("mark", [", ", "|", "; "])
def test_a_basket_in_one_cell_is_an_event_for_each_item(proposed, mark):
    def basket(n):
        return [GOODS[(n + 2 * at) % 7] for at in range(1 + n % 3)]

    log = {
        "Order #": lambda n: 1000 + n,
        "Customer": lambda n: f"Buyer {n % 13}",
        "Product(s)": lambda n: mark.join(basket(n)),
        "Items sold": lambda n: len(basket(n)),
    }
    config = proposed(log, {"id": lambda n: n, "name": lambda n: [*GOODS, *"abcdefghijklm"][n]})
    assert events(config).item.tolist() == [item for n in NUMBERS for item in basket(n)]
    assert config.items.id == "name"


def test_cells_that_the_catalogue_has_whole_are_no_baskets(proposed):
    def title(n):
        return f"{GOODS[n % 4]}, {GOODS[n // 4]}"

    config = proposed(plain(item_id=lambda n: title(n % 20)), {"title": title})
    assert events(config).item.tolist() == [title(n % 20) for n in NUMBERS]


def on_first_line(cell):
    return lambda n: "" if n % 3 else cell(n // 3)


def test_an_orders_first_line_speaks_for_the_others(proposed):
    state = cycle("paid", "paid", "refunded", "paid", "voided")
    log = {
        "Name": lambda n: f"#{1000 + n // 3}",
        "Email": on_first_line(lambda order: f"p{order % 13}@example.com"),
        "Financial Status": on_first_line(state),
        "Cancelled at": on_first_line(lambda order: when(order) if order == 1 else ""),
        "Total": on_first_line(lambda order: order + 0.5),
        "Created at": lambda n: when(n // 3),
        "Lineitem sku": lambda n: f"k{n % 17}",
    }
    config = proposed(log)
    kept = [n for n in NUMBERS if state(n // 3) == "paid" and n // 3 != 1]
    assert events(config).user.tolist() == [f"p{n // 3 % 13}@example.com" for n in kept]
    assert config.log.fill_down == {"Name": ("Email", "Financial Status", "Cancelled at")}


@pytest.mark.parametrize(("item", "step"), [("k{}", 1), ("mug-{}", 3)])
def test_a_products_first_variant_speaks_for_the_others(proposed, item, step):
    state = cycle("active", "active", "draft")
    items = {
        "Handle": lambda n: f"mug-{n // 3}",
        "Title": on_first_line("Mug {}".format),
        "Variant SKU": lambda n: f"k{n}",
        "Status": on_first_line(state),
    }
    config = proposed(plain(item_id=lambda n: item.format(n % 17 // step)), items)
    rows = reading.read_entities(config.items).rows
    listed = [n for n in range(0, 20, step) if state(n // 3) == "active"]
    assert rows["id"].to_pylist() == [item.format(n // step) for n in listed]
    assert rows["title"].to_pylist() == [f"Mug {n // 3}" for n in listed]


@pytest.mark.parametrize(
    ("name", "sampled", "void", "kept"),
    [
        ("status", ["completed"], "Refunded", "on-hold"),
        ("status", ["completed", "cancelled"], "failed", "processing"),
        ("post_status", ["wc-completed"], "wc-cancelled", "wc-processing"),
        ("is_refunded", ["false"], "true", "false"),
    ],
)
def test_a_void_state_that_the_sample_lacks_is_left_out(proposed, name, sampled, void, kept):
    config = proposed(plain(**{name: cycle(*sampled)}))
    with open(config.log.path, "w") as tomorrow:
        tomorrow.write(f"user_id,item_id,{name}\nu,a,{void}\nu,b,{kept}\n")
    assert events(config).item.tolist() == ["b"]


def test_a_draft_that_the_sample_lacks_is_left_out(proposed):
    config = proposed(plain(), {"id": lambda n: f"k{n}", "status": cycle("active")})
    with open(config.items.path, "w") as tomorrow:
        tomorrow.write("id,status\nk1,draft\nk2,active\n")
    assert reading.read_entities(config.items).rows["id"].to_pylist() == ["k2"]


def test_trailers_are_no_views(proposed):
    kind = cycle("", "", "TRAILER", "", "HOOK", "", "RECAP")
    config = proposed(plain(**{"Supplemental Video Type": kind}))
    assert rows_set_aside(config) == [n for n in NUMBERS if kind(n)]


def test_only_the_live_rows_of_a_delta_table_are_sampled(tmp_path, capsys):
    log = pd.DataFrame({key: map(cell, NUMBERS) for key, cell in plain(time=when).items()})
    deltalake.write_deltalake(tmp_path / "log", log.assign(shop="a"), partition_by="shop")
    deltalake.DeltaTable(tmp_path / "log").delete("user_id = 'u0'")
    config = load(propose(tmp_path / "log", to=tmp_path / "config.yaml"))
    assert (config.log.user, config.log.item, config.log.time) == ("user_id", "item_id", "time")
    assert "keeps 110 of the 110 rows" in capsys.readouterr().err
