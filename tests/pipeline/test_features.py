import math
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from configs.sections.tables import Feature
from transforms.entities import BLANK, catalogue_of
from transforms.features.graph import FeatureTransform
from transforms.features.preprocessing import text_tokens

FEATURES = {
    "title": {"type": "text"},
    "tags": {"type": "multi_hot", "weights": "tag weights"},
    "brand": {"type": "categorical"},
}
CONTEXT = {"device": {"type": "categorical"}, "hour": {"type": "numeric"}}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The_Matrix: Reloaded (2003)", ["the", "matrix", "reloaded", "2003"]),
        ("Ёлки AMÉLIE हिन्दी", ["ёлки", "amélie", "हिन्दी"]),
        ("東京都iPhone", ["東", "東京", "京都", "都", "iphone"]),
        ("", []),
    ],
)
def test_text_tokens(text, tokens):
    assert [token.decode() for token in text_tokens(tf.constant([text])).to_list()[0]] == tokens


def named(dataset, table, values, weights):
    """A bag as {token: weight}, with "#" for all that was hashed."""
    tokens, bag = dataset.tokens(table).to_pylist(), {}
    for value, weight in zip(values, weights, strict=True):
        bag[tokens[value] or "#"] = pytest.approx(weight)
    return bag


def row(bags, at):
    part = slice(*bags.splits[at : at + 2])
    return bags.values[part].tolist(), bags.weights[part].tolist()


def test_the_catalogue_is_transformed_once_and_follows_its_file(shop):
    shop.write("0.csv", shop.day(0))
    path = shop.folder / "items.csv"
    header = "id,title,tags,tag weights,brand\n"
    path.write_text(
        f"{header}i0,Red Shoe,a|b,3|0.5,acme\ni1,red hat,a,1,acme\ni2,,,,\ni3,Cap,b,1,solo\n"
    )
    items = {"path": str(path), "id": "id", "features": FEATURES}
    first = shop.run(items=items)

    catalogue = first.catalogue()
    ids = catalogue.ids.to_pylist()
    shoe = row(catalogue.features, ids.index("i0"))
    half = math.sqrt(0.5)
    expected = {"brand=acme": 1, "tags=a": 3, "tags=b": 0.5, "title=red": half, "#": half}
    assert named(first, "items", *shoe) == expected
    assert row(catalogue.features, ids.index("i2")) == ([], [])
    assert catalogue.attributes.to_pylist()[ids.index("i0")] == {
        "tags": ["a", "b"],
        "brand": "acme",
    }
    assert catalogue.ids.filter(catalogue.active).to_pylist() == ["i0", "i1", "i2", "i3"]
    assert first.manifest.oov_rates == {"items.title": 0.6, "items.tags": 0, "items.brand": 1 / 3}

    transform = FeatureTransform(first, "items")
    request = {"title": ["Red Shoe"], "brand": ["acme"], "tags": [["", "a", "b"]]}
    request["tag weights"] = [[9.0, 3.0, 0.5]]
    served = tf.function(transform).get_concrete_function(transform.input_specs)
    values, weights = served({name: tf.constant(cells) for name, cells in request.items()})
    assert (values.to_list()[0], weights.to_list()[0]) == shoe
    with pytest.raises(tf.errors.InvalidArgumentError, match="one weight for each"):
        transform(request | {"tag weights": [[3.0, 0.5]]})

    tokens = first.tokens("items").to_pylist()
    path.write_text(f"{header}i1,red hat,a,1,acme\nnew,Blue hat,a,1,solo\ni3,Cap,b,1,solo\n")
    second = shop.run(items=items)
    after = second.catalogue()
    assert second.manifest.days_built == 0 and second.lineage == first.lineage
    assert second.fingerprint != first.fingerprint
    assert after.ids.to_pylist() == [*ids, "new"]
    assert after.ids.filter(after.active).to_pylist() == ["i1", "i3", "new"]
    assert row(after.features, ids.index("i0")) == shoe  # Histories still hold it.
    grown = [*tokens, "brand=solo", "title=hat"]
    assert second.tokens("items").to_pylist() == grown


def test_context_statistics_come_from_training_days_and_then_freeze(shop):
    def write(name, days, hour, device):
        events = [event for day in days for event in shop.day(day, 20)]
        rows = [(*event, device, hour(n)) for n, event in enumerate(events)]
        shop.write(name, rows, ["user", "item", "time", "clicked", "device", "hour"])

    write("early.csv", range(24), lambda n: n % 100 if n % 7 else "", "tv")
    write("late.csv", [24, 25], lambda n: 5000, "tv")  # Both hold-outs.
    first = shop.run(log={"context": CONTEXT})
    write("next.csv", range(26, 30), lambda n: 9000, "phone")
    second = shop.run(log={"context": CONTEXT})

    assert second.context_size == first.context_size + 1 and second.lineage == first.lineage
    transform = FeatureTransform(second, "context")
    hours = [5000.0, 9000.0, 99.5, np.nan, 50.25, 50.75]
    values, weights = transform({"device": ["tv", "phone", "", "", "", ""], "hour": hours})
    bags = [
        named(second, "context", v.numpy(), w.numpy()) for v, w in zip(values, weights, strict=True)
    ]
    assert bags[:4] == [
        {"device=tv": 1, "hour=q16": 1},
        {"device=phone": 1, "hour=q16": 1},
        {"hour=q16": 1},
        {},
    ]
    assert values[4].numpy().tolist() == values[5].numpy().tolist() and len(values[4]) == 2
    assert weights[5][1] > weights[4][1] and np.linalg.norm(weights[4]) == pytest.approx(1)
    last, contexts = shop.examples(second)[-1], second.contexts(second.test_from)
    served = (values[1].numpy().tolist(), weights[1].numpy().tolist())
    assert (last["context_values"], last["context_weights"]) == served == row(contexts, 0)


def test_a_change_of_stock_reaches_the_attributes_and_asks_for_no_training(shop):
    def run(rows):
        (shop.folder / "items.csv").write_text("id,out,stock\n" + rows)
        items = {"path": str(shop.folder / "items.csv"), "id": "id", "released": "out"}
        dataset = shop.run(items=items | {"filters": ["stock"]})
        catalogue = dataset.catalogue()
        assert catalogue.released_at[catalogue.active][0] == 86_400e6 * 365
        return dataset.fingerprint, catalogue.attributes.filter(catalogue.active).to_pydict()

    shop.write("0.csv", shop.day(0))
    first, attributes = run("i0,1971-01-01,19.99\ni1,,0\n")
    assert attributes == {"stock": [19.99, 0], "released": [1971, None]}
    second, attributes = run("i0,1971-01-01,no\ni1,,yes\n")
    assert attributes["stock"] == ["no", "yes"] and second == first
    assert run("i0,1971-01-01,no\ni1,1999,yes\n")[0] != first


def test_tags_of_format_1_become_attributes():
    features = {"brand": Feature(type="categorical"), "b": Feature(type="multi_hot")}
    stored = BLANK.take([0, 0]).drop_columns("released_at")
    stored = stored.append_column("tags", [[["b=x=1", "b=é", "brand=acme"], []]])
    catalogue = catalogue_of(stored, SimpleNamespace(features=features, size=0))
    assert catalogue.attributes.to_pydict() == {"b": [["x=1", "é"], []], "brand": ["acme", None]}
    assert np.isnan(catalogue.released_at).all()
