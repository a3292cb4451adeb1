"""`init` on invented rows, in the layouts of well-known logs and shop exports."""

import json

import pandas as pd
import pytest

from configs.errors import UserError
from configs.loading import load
from towerline.init import propose
from transforms import reading

T0 = 1_714_521_600  # 2024-05-01
COLOURS = ["teal", "plum", "sand", "rust", "moss"]


def when(n):
    return str(pd.Timestamp(T0 + 5000 * n, unit="s"))


@pytest.fixture
def proposed(tmp_path):
    """The config for tables of 60 rows, each made by a function of its number."""

    def write(name, row):
        rows, path = [row(n) for n in range(60)], tmp_path / name
        if name.endswith(".jsonl"):
            path.write_text("\n".join(map(json.dumps, rows)))
        elif name.endswith(".parquet"):
            pd.DataFrame(rows).to_parquet(path)
        else:
            pd.DataFrame(rows).to_csv(path, sep="," if name.endswith("csv") else "\t", index=False)
        return path

    def proposed(log, items=None, ending="jsonl"):
        paths = write(f"log.{ending}", log), items and write(f"items.{ending}", items)
        return load(propose(*paths, tmp_path / "config.yaml"))

    return proposed


def events(config):
    batches = reading.read_log(reading.Piece(config.log.path), config.log)
    return pd.concat(batch.rows.to_pandas() for batch in batches)


def types(config):
    return {name: feature.type for name, feature in config.items.features.items()}


def plain_log(n):
    return {"user": f"u{n % 7}", "item": f"k{n % 20}"}


def test_stray_quotes_become_plain_text(save, tmp_path, capsys):
    titles = {5: '"Slow dawn', 50: 'Club edit 7"'}
    rows = (f"u{n % 6}\tt{n % 9}\t{titles.get(n, 'Tune')}\n" for n in range(60))
    path = save("user\ttrack_id\ttitle\n" + "".join(rows), "plays.tsv")
    assert len(events(load(propose(path, to=tmp_path / "config.yaml")))) == 60
    assert "keeps 60 of the 60 rows sampled (100%)" in capsys.readouterr().err


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_sessions_of_nested_events(proposed, ending):
    def session(n):
        kinds = enumerate(["clicks", "clicks", "carts"])
        listed = [{"aid": (n + at) % 12, "ts": (T0 + n + at) * 1000, "type": k} for at, k in kinds]
        return {"session": n, "events": listed}

    config = proposed(session, ending=ending)
    log = config.log
    assert (log.user, log.time, log.event) == ("session", "events.ts", "events.type")
    assert (len(events(config)), events(config).item.nunique()) == (180, 12)


@pytest.mark.parametrize("name", ["products", "path"])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_plain_list_of_items(proposed, ending, name):
    config = proposed(lambda n: {"user": n % 9, name: [f"p{n % 5}", f"q{n % 4}"]}, ending=ending)
    assert (len(events(config)), events(config).item.nunique()) == (120, 9)


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_web_analytics_with_anonymous_visitors_and_removals(proposed, ending, capsys):
    def event(n):
        return {
            "event_date": "20240501",
            "event_timestamp": (T0 + 5000 * n) * 10**6,
            "event_previous_timestamp": (T0 + 5000 * n - 9) * 10**6,
            "event_name": ["view_item", "add_to_cart", "remove_from_cart", "page_view"][n % 4],
            "event_params": [{"key": "page", "value": {"text": "x"}}] * 3,
            "user_id": None if n % 10 else f"m{n}",
            "user_pseudo_id": f"{n % 11}.77{n % 11}1",
            "device": {"category": "mobile"},
            "items": [{"item_id": f"s{n % 7}", "item_name": "Cap", "item_list_id": "a"}]
            * (n % 4 < 3),
        }

    config = proposed(event, ending=ending)
    assert (config.log.user, config.log.item) == (("user_id", "user_pseudo_id"), "items.item_id")
    assert config.log.time == "event_timestamp"
    assert events(config).event.value_counts().to_dict() == {"view_item": 15, "add_to_cart": 15}
    assert "keeps 30 of the 60 rows sampled (50%)" in capsys.readouterr().err


def test_a_column_named_like_a_person_is_never_the_item(proposed):
    def track(n):
        return {
            "messageId": f"x{n}",
            "anonymousId": f"a{n % 9}",
            "userId": f"m{n % 5}",
            "properties": {"product_id": f"p{n % 8}", "price": 3},
            "receivedAt": when(n),
            "timestamp": when(n),
        }

    log = proposed(track).log
    assert (log.user, log.item, log.time) == ("userId", "properties.product_id", "timestamp")


def test_an_address_is_the_user_and_never_the_item(proposed):
    def line(n):
        return {
            "Name": f"#{n // 2}",
            "Contact": f"c{n // 2 % 9}@example.com",
            "Paid at": "" if n % 2 else when(n),
            "Created at": when(n // 2),
            "Lineitem quantity": 1,
            "Lineitem sku": f"S-{n % 7}",
        }

    log = proposed(line, ending="csv").log
    assert (log.user, log.item, log.time) == ("Contact", "Lineitem sku", "Created at")


@pytest.mark.parametrize(("variant", "parent"), [("asin", "parent_asin"), ("item_id", "style")])
def test_the_item_is_the_column_that_the_catalogue_has(proposed, variant, parent):
    def review(n):
        return {variant: f"V{n % 9}" if n % 2 else f"P{n % 8}", parent: f"P{n % 8}", "user": n % 7}

    assert proposed(review, lambda n: {parent: f"P{n}"}).log.item == parent


def test_sessions_stand_in_only_where_they_are_nobodys_id(proposed):
    log = proposed(
        lambda n: {"user": n % 6 if n % 2 else None, "visit_id": n % 9, "item": n % 7}
    ).log
    assert log.user == "user"


def test_a_funnel_in_one_visit_is_no_repeat(proposed):
    def step(n):
        kind = ["view", "addtocart", "transaction"][n % 3]
        ids = {"visitorid": n // 6, "itemid": n // 3 % 8}
        return {"timestamp": (T0 + n * 900) * 1000, "event": kind, **ids}

    config = proposed(step, ending="csv")
    assert config.log.event == "event" and config.exclude_seen


def test_typed_headers(proposed):
    def item(n):
        genres = f"{COLOURS[n % 5]} {COLOURS[n % 3]}"
        return {"item_id:token": n, "movie_title:token_seq": f"Film {n}", "class:token_seq": genres}

    def rating(n):
        return {"timestamp:float": T0 + n, "item_id:token": n % 9, "user_id:token": n % 7}

    config = proposed(rating, item, "inter")
    assert (config.log.user, config.log.item) == ("user_id:token", "item_id:token")
    assert config.items.title == "movie_title:token_seq"
    assert reading.read_entities(config.items).rows["feature.class:token_seq"][1].as_py() == [
        "plum"
    ]


@pytest.mark.parametrize("ending", ["jsonl", "parquet", "csv"])
def test_a_catalogues_columns_are_judged_by_their_values(proposed, ending):
    def book(n):
        return {
            "item": f"k{n}",
            "price": "$2.00 - $4.00" if n == 7 else f"${n}.50",
            "rating_number": 13 * n,
            "isbn13": str(9_780_000_000_000 + 7919 * n),
            "publisher": f"{COLOURS[n % 5]} &amp; Sons",
            "shelves": f"{COLOURS[n % 5]}, {COLOURS[n % 3]}",
            "images": [{"large": f"https://example.com/{n}.jpg", "variant": f"PT{n % 3}"}],
            "features": [n / 7, -1e-05, 0.25],
            "updated_at": when(n),
            "published_at": T0 - 86_400 * n,
            "in_stock": n % 4 > 0,
        }

    config = proposed(plain_log, book, ending)
    assert types(config) == {
        "price": "numeric",
        "rating_number": "numeric",
        "publisher": "categorical",
        "shelves": "multi_hot",
        "features": "vector",
    }
    assert (config.items.released, config.items.filters) == ("published_at", ("in_stock",))
    prices = reading.read_entities(config.items).rows["feature.price"].to_pylist()
    assert len(prices) == 60 and prices[6:9] == [6.5, None, 8.5]


def test_a_table_of_properties_must_be_pivoted(proposed, capsys):
    def row(n):
        return {"itemid": f"k{n // 2}", "property": ["shelf", "available"][n % 2], "value": n % 3}

    assert not proposed(plain_log, row, "csv").items.features
    assert "Pivot it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "overrides", "message"),
    [
        (
            "a.txt",
            "0 4 5\n1 7 8 9\n",
            ["log.columns=[u, i]", 'log.separator=" "'],
            "more cells than",
        ),
        ("a.json", "{'user': 1}\n", [], "line 1 is not a JSON object"),
    ],
)
def test_a_refusal_names_the_true_cause(save, tmp_path, name, content, overrides, message):
    with pytest.raises(UserError, match=message):
        propose(save(content, name), to=tmp_path / "config.yaml", overrides=overrides)
