"""What every kind of index must do, checked on a saved model against search by NumPy."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from configs.conditions import MAX_CONDITIONS
from configs.errors import UserError
from configs.sections.serving import MAX_K, MAX_ROWS, MAX_TEXT, MAX_WIDTH, Index
from trainer.export.filters import attributes
from trainer.export.filters.inverted import InvertedIndex
from trainer.export.index.choice import Demand, tune
from trainer.export.index.exact import Vectors
from trainer.export.model import retriever as retrieval
from trainer.export.model.ranking import ServedRanker
from trainer.export.model.retriever import Retriever
from trainer.export.model.saving import save
from trainer.export.model.signatures import ServedModel
from trainer.export.release.publishing import withheld_lines
from trainer.inputs.history import Events, History
from trainer.model.query import Query
from trainer.ranking.context import LogTraits
from trainer.ranking.scorer import Scorer, SecondStage
from trainer.ranking.tables import ITEM_SIGNALS, KINDS, tables_of
from transforms.cooccurrence.neighbours import Neighbours
from transforms.served import Served

ITEMS, RETIRED, USERS, K, TARGET = 12_000, 5, 500, 20, 0.95
WITHHELD = 7
IDS = np.array([f"i{n}" for n in range(ITEMS + RETIRED)], object)
CHECKED = [f"u{n}" for n in range(300, USERS)]
"""Users whom the tuning never saw."""


def vectors(count, seed, last):
    centres = np.random.default_rng(0).normal(size=(30, 15))
    rng = np.random.default_rng(seed)
    taste = centres[rng.integers(30, size=count)] + 0.6 * rng.normal(size=(count, 15))
    taste /= np.linalg.norm(taste, axis=1, keepdims=True)
    return np.column_stack([taste, last]).astype(np.float32)


ITEM_VECTORS = vectors(len(IDS), 1, np.random.default_rng(3).normal(0, 0.2, len(IDS)))
ITEM_VECTORS[[WITHHELD, ITEMS], -1] = 3  # Everybody's favourites, were they still on offer.
USER_VECTORS = vectors(USERS, 2, np.ones(USERS))
STRANGER = np.eye(16, dtype=np.float32)[-1]


def attributes_of(rng):
    """By identity. An item has up to six genres, some of them twice, and may lack a price."""
    number = np.arange(ITEMS)
    table = pd.DataFrame({"half": number % 2, "tenth": number % 10, "rare": number % 1000})
    return table.astype(str).assign(
        number=number.astype(float),
        price=np.where(rng.random(ITEMS) < 0.1, np.nan, rng.integers(100, size=ITEMS)),
        genres=[[f"g{g}" for g in rng.integers(14, size=n)] for n in rng.integers(7, size=ITEMS)],
    )


ATTRIBUTES = attributes_of(np.random.default_rng(4))


class Towers(tf.Module):
    """A user's vector is given, so that the right answer is known."""

    event_types = ()

    def __init__(self):
        self.items, self.users = (
            tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(ids, range(len(ids))), -1)
            for ids in (list(IDS), [f"u{n}" for n in range(USERS)])
        )

    def identify(self, ids):
        return self.items.lookup(ids)

    def read(self, user, *_):
        vectors = np.vstack([STRANGER, USER_VECTORS])
        history = History(
            Events.of(*[tf.zeros([0], tf.int32)] * 2), *[tf.zeros_like(user, tf.int32)] * 2
        )
        return Query(tf.gather(vectors, self.users.lookup(user) + 1), history, None)

    def item(self, ids, features):
        return tf.gather(ITEM_VECTORS, tf.maximum(self.identify(ids), 0))


@pytest.fixture(
    scope="module", params=["exact", "scann", pytest.param("scann-op", marks=pytest.mark.scann_op)]
)
def served(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # So that small requests reach these limits.
        patch.setattr(retrieval, "TESTS_AT_ONCE", 20_000)
        patch.setattr(retrieval, "MAX_TESTS", 3_000_000)
        return exported(request.param, tmp_path_factory.mktemp(request.param))


def exported(kind, folder, stage=None):
    stored, seen = Vectors(ITEM_VECTORS, np.arange(len(IDS)) < ITEMS), np.full((300, 1), WITHHELD)
    demand = Demand(USER_VECTORS[:300], seen, stage.pool_size if stage else 0)
    index, tuning = tune(Index(kind=kind, k=K, target_recall=TARGET), stored, demand, 0)
    order, rows = stored.order[:ITEMS], stored.rows()
    columns = [(name, pa.array(cells.iloc[order])) for name, cells in ATTRIBUTES.items()]
    attributes.write(folder, columns, ITEMS)
    (folder / "withheld.txt").write_bytes(withheld_lines([rows[WITHHELD]]))
    inverted, climbs = InvertedIndex(folder, ITEMS), len(tuning.ladders.recommend) > 1
    retriever = Retriever(index, stored, inverted, str(folder / "withheld.txt"), climbs)
    whole = ServedModel(
        Towers(), {}, ServedRanker(retriever, tuning.ladders, pa.array(IDS), stage), K, True
    )
    signatures = {name: s for name, s in whole.by_name().items() if name != "explain"}
    save(signatures, whole, folder / "1")
    model = Served(str(folder / "1"))

    def call(signature, **request):
        """Each row's items, once the row has been checked for form."""
        answer = model.call(signature, request)
        assert np.isfinite(answer["scores"]).all() and (np.diff(answer["scores"]) <= 0).all()
        rows = [[int(item[1:]) for item in row if item] for row in answer["item_ids"]]
        for row, raw in zip(rows, answer["item_ids"], strict=True):
            assert len(set(row)) == len(row) and not any(raw[len(row) :])
            assert WITHHELD not in row and max(row, default=0) < ITEMS
        return rows

    return SimpleNamespace(call=call, model=model, tuning=tuning, kind=kind)


def ranked(query):
    order = np.argsort(-(ITEM_VECTORS[:ITEMS] @ query))
    return order[order != WITHHELD]


ORDERS = [ranked(query) for query in USER_VECTORS[300:]]


def assert_recall(served, rows, truths):
    assert [len(row) for row in rows] == [len(truth) for truth in truths]
    found = np.array([np.isin(truth, row).mean() for row, truth in zip(rows, truths, strict=True)])
    sampling_noise = 2 * found.std() / len(found) ** 0.5
    assert found.mean() >= (0.999 if served.kind == "exact" else TARGET - sampling_noise)


def test_the_default_signature_reaches_the_target_without_reading_everything(served):
    rows = served.call("serving_default", user_id=CHECKED)
    assert_recall(served, rows, [order[:K] for order in ORDERS])
    assert served.tuning.kind == served.kind
    assert (
        served.kind == "exact"
        or served.tuning.ladders.recommend[0].depth < served.tuning.leaves / 3
    )


def test_scores_are_inner_products_of_the_embeddings(served):
    answer = served.model.call("serving_default", {"user_id": ["u1"]})
    query = served.model.call("embed_query", {"user_id": ["u1"]})["embedding"][0]
    items = served.model.call("embed_item", {"item_id": answer["item_ids"][0]})["embedding"]
    np.testing.assert_allclose(answer["scores"][0], items @ query, atol=1e-5)


@pytest.mark.parametrize("count", [3, 20, 200, 5000])
@pytest.mark.parametrize("name", ["history", "exclude"])
def test_a_row_is_full_when_the_very_best_are_excluded(served, name, count):
    lists = {name: [IDS[order[:count]] for order in ORDERS]}
    rows = served.call("recommend_filtered", user_id=CHECKED, k=[K] * len(CHECKED), **lists)
    assert_recall(served, rows, [order[count : count + K] for order in ORDERS])
    assert not any(np.isin(row, o[:count]).any() for row, o in zip(rows, ORDERS, strict=True))


@pytest.mark.parametrize(
    ("require", "every", "k"),
    [
        ([], 1, 500),
        (["half=0"], 2, K),
        (["tenth=0", "", "half=0", "tenth=0"], 10, K),
        (["rare=0"], 1000, 10),
        (["rare=0"], 1000, K),
        (["half!=1", "number>=0"], 2, K),
        (["tenth in [0, 5]"], 5, K),
        (["tenth not in [1, 2, 3, 4, 6, 7, 8, 9]"], 5, K),
        (["rare<1", "half=0"], 1000, K),
    ],
)
def test_a_filter_is_filled_with_what_qualifies(served, require, every, k):
    many = len(CHECKED)
    rows = served.call(
        "recommend_filtered", user_id=CHECKED, k=[k] * many, require=[require] * many
    )
    assert_recall(served, rows, [order[order % every == 0][:k] for order in ORDERS])
    assert not any(item % every for row in rows for item in row)


@pytest.mark.parametrize("require", [["half=red"], ["half=0", "half=1"], ["number<0"]])
def test_a_filter_that_nothing_meets_gives_an_empty_row(served, require):
    assert served.call("recommend_filtered", user_id=["u1"], k=[5], require=[require]) == [[]]


def test_a_k_above_what_qualifies_gives_all_of_it(served):
    (row,) = served.call("recommend_filtered", user_id=["u1"], k=[MAX_K], require=[["half=0"]])
    assert sorted(row) == list(range(0, ITEMS, 2))


GENRES = ATTRIBUTES.genres.explode()
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def a_condition(rng):
    """Its text, and by pandas, whether each item meets it."""
    name = rng.choice(["genres", "genres", "tenth", "rare", "price", "number"])
    if name in ("price", "number") and rng.random() < 0.8:
        sign, value = rng.choice(list(COMPARISONS)), rng.integers(ATTRIBUTES[name].max() + 2)
        return f"{name}{sign}{value}", getattr(ATTRIBUTES[name], COMPARISONS[sign])(value)
    numbers = rng.integers(rng.choice([1, 3, 16]), size=rng.choice([1, 2, 12, 26]))
    if name == "genres":
        values = [f"g{number}" for number in numbers]
        has = GENRES.isin(values).groupby(level=0).any()
    else:
        values, has = list(map(str, numbers)), ATTRIBUTES[name].astype(float).isin(numbers)
    operator, meets = ("in", has) if rng.random() < 0.7 else ("not in", ~has)
    return f"{name} {operator} [{', '.join(values)}]", meets


@pytest.mark.parametrize("seed", range(12))
def test_random_filters_agree_with_pandas(served, seed):
    rng = np.random.default_rng(seed)
    conditions = [[a_condition(rng) for _ in range(rng.integers(4))] for _ in range(8)]
    require = [rng.permutation(["", *(text for text, _ in own)]) for own in conditions]
    k = rng.choice([5, K, 700, MAX_K], len(require))
    rows = served.call("recommend_filtered", user_id=CHECKED[:8], k=k, require=require)
    for row, own, order, wanted in zip(rows, conditions, ORDERS, k, strict=False):
        meets = np.all([np.ones(ITEMS, bool), *(met for _, met in own)], 0)
        truth = order[meets[order]][:wanted]
        assert len(row) == len(truth) and meets[row].all()
        if served.kind == "exact":
            assert set(row) == set(truth)


@pytest.mark.parametrize(
    "condition",
    [f"genres in [{', '.join(f'g{n}' for n in range(12))}]", f"tenth in [{'3, ' * 25}3]"],
    ids=["many values an item", "one value many times"],
)
def test_a_condition_may_list_more_entries_than_there_are_items(served, condition):
    (row,) = served.call("recommend_filtered", user_id=["u1"], k=[700], require=[[condition]])
    assert len(row) == 700


def test_too_many_exact_tests_are_refused_and_fewer_rows_are_answered(served):
    """No condition is rare, and nothing meets them all."""
    require = ["half=0", "half=1", *(f"number>={-n}" for n in range(62))]

    def call(rows):
        request = {"user_id": CHECKED[:rows], "k": [5], "require": [require] * rows}
        return served.call("recommend_filtered", **request)

    assert call(2) == [[], []]
    with pytest.raises(UserError, match="too many items for so many rows"):
        call(20)


def test_strangers_get_exactly_what_is_popular(served):
    popular = ranked(STRANGER)[:K].tolist()
    history = [["", ""], ["no such item", ""]]
    assert served.call("serving_default", user_id=["", "new"], history=history) == [popular] * 2
    nothing = np.zeros((1, 0), object)
    assert served.call("serving_default", user_id=["new"], history=nothing) == [popular]
    assert served.call("similar_items", item_id=["", "no such item"]) == [popular] * 2


def test_similar_items_share_a_taste_whatever_their_trend(served):
    seeds = [*range(100, 300), ITEMS + 1]  # The last has left the catalogue.
    orders = [ranked(ITEM_VECTORS[seed] * (1 - STRANGER)) for seed in seeds]
    truths = [order[order != seed][:K] for seed, order in zip(seeds, orders, strict=True)]
    assert_recall(served, served.call("similar_items", item_id=IDS[seeds]), truths)


some_ids = st.lists(st.sampled_from(["", "unknown", *IDS[ORDERS[0][:60]]]), max_size=60)
a_row = st.fixed_dictionaries(
    {
        "user_id": st.sampled_from(["u300", "u301", "new"]),
        "history": some_ids,
        "exclude": some_ids,
        "k": st.sampled_from([0, 1, K, 100]),
        "require": st.lists(st.sampled_from(["", "half=0", "tenth=4", "rare=4"]), max_size=2),
    }
)


@given(rows=st.lists(a_row, min_size=2, max_size=4))
def test_a_row_does_not_depend_on_its_batch(served, rows):
    def call(rows):
        return served.call("recommend_filtered", **{n: [row[n] for row in rows] for n in rows[0]})

    for row, answer in zip(rows, call(rows), strict=True):
        assert [answer] == call([row])
        assert not {*IDS[answer]} & {*row["history"], *row["exclude"]}
        assert len(answer) == row["k"] or "rare=4" in row["require"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"k": [MAX_K + 1]}, "`k` must be from 0 to 10,000"),
        ({"k": [-1]}, "`k` must be from 0"),
        ({"exclude": [["i1"] * (MAX_WIDTH + 1)]}, "`exclude` holds more than 100,000"),
        ({"user_id": [], "k": []}, "no rows"),
        ({"user_id": ["u1"] * (MAX_ROWS + 1)}, "more than 25,000 rows"),
        ({"user_id": ["u1"] * 1001, "k": [MAX_K]}, "`k`, the answer would hold over 10,000,000"),
        (
            {
                "user_id": ["u1"] * 101,
                "history": np.broadcast_to(np.array(b"", object), (101, 99_010)),
            },
            "`history` would hold over 10,000,000 entries",
        ),
        ({"require": [["half in [" + "0," * (MAX_TEXT // 2) + "]"]]}, "more than 4,000,000 bytes"),
        ({"require": [["half=0"] * (MAX_CONDITIONS + 1)]}, "more than 64 conditions"),
        ({"require": [["half=0", "half"]]}, "`half` cannot be read"),
        ({"require": [["colour=red"]]}, "`colour=red` names no column.* half tenth rare number"),
        ({"history": [["i1"], ["i2"]]}, "`history` and `user_id` must have the same number"),
        ({"require": [[""], [""]]}, "`require` and `user_id` must have the same number"),
        ({"k": [1, 2]}, "`k` and `user_id` must have the same number"),
    ],
)
def test_a_malformed_request_is_refused(served, request_, message):
    with pytest.raises(UserError, match=message):
        served.model.call("recommend_filtered", {"user_id": ["u1"], "k": [1]} | request_)


def test_an_input_of_the_wrong_rank_is_named(served):
    """Python's `Session.run` checks shapes itself. A callable does not, and nor does TF Serving."""
    specs = served.model.specs["recommend_filtered"]
    fetch = served.model.signatures["recommend_filtered"].outputs["scores"].name
    options = CallableOptions(feed=[spec.name for spec in specs.values()], fetch=[fetch])
    call = served.model._session._make_callable_from_options(options)
    for name, more in product(specs, (-1, 1)):
        shapes = {own: [1] * (s.shape.rank + more * (own == name)) for own, s in specs.items()}
        feeds = [
            np.ones(shape, np.int32) if own == "k" else np.full(shape, b"", object)
            for own, shape in shapes.items()
        ]
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"`{name}` must hold"):
            call(*feeds)


def test_one_k_serves_every_row(served):
    rows = served.call("recommend_filtered", user_id=["u1", "u2"], k=[3])
    assert list(map(len, rows)) == [3, 3]


def test_the_widest_list_is_accepted(served):
    history = [["i1"] * MAX_WIDTH]
    assert len(served.call("serving_default", user_id=["u1"], history=history)[0]) == K


POOL = 50
NEWEST = np.int32([WITHHELD, ITEMS, -1, 11, 12, 12, 20, 3000])
"""They join every pool, though some may not be served."""
BONUS = (np.arange(len(IDS)) % 7 + 9 * np.isin(np.arange(len(IDS)), NEWEST)).astype("f")


class SmallPool(SecondStage):
    pool_size = POOL


@pytest.fixture(scope="module")
def two_stages(tmp_path_factory):
    """The scorer adds a known bonus, which is an item's first signal, to the inner product."""
    signals = np.zeros((1 + len(IDS), sum(width for width, _ in ITEM_SIGNALS.values())), "f")
    signals[1:, 0] = BONUS / 2
    kinds, born = np.zeros((len(signals), KINDS), np.int32), np.zeros(len(signals), "f")
    columns = {"signals": signals, "born": born, "kinds": kinds, "newest": NEWEST + 1}
    scorer = Scorer(LogTraits(False, 0), 1.0, 0, ["taste", "forecast", "trend"])
    scorer.linear.kernel[2].assign([2.0])
    stage = SmallPool(scorer, tables_of(columns, Neighbours.empty(len(IDS), 24)))
    return exported("exact", tmp_path_factory.mktemp("rescored"), stage)


a_request = st.fixed_dictionaries(
    {
        "user": st.integers(0, 3),
        "exclude": st.lists(st.sampled_from([11, 12, 3000, *ORDERS[0][:60].tolist()])),
        "k": st.sampled_from([0, 1, 10, 50, 52, 200]),
        "every": st.sampled_from([1, 2, 10, 1000]),
    }
)


@given(rows=st.lists(a_request, min_size=1, max_size=3))
def test_the_second_stage_reorders_the_pool_and_the_other_candidates_that_qualify(two_stages, rows):
    """One list for each request, which k only cuts. Below the pool, the first stage goes on."""
    conditions = {1: "", 2: "half=0", 10: "tenth=0", 1000: "rare=0"}
    answers = two_stages.call(
        "recommend_filtered",
        user_id=[CHECKED[row["user"]] for row in rows],
        history=[IDS[row["exclude"]] for row in rows],
        k=[row["k"] for row in rows],
        require=[[conditions[row["every"]]] for row in rows],
    )
    for row, answer in zip(rows, answers, strict=True):
        order = ORDERS[row["user"]]
        order = order[(order % row["every"] == 0) & ~np.isin(order, row["exclude"])]
        is_scored = (np.arange(len(order)) < POOL) | np.isin(order, NEWEST)
        scored = order[is_scored]
        scores = ITEM_VECTORS[scored] @ USER_VECTORS[300 + row["user"]] + BONUS[scored]
        assert answer == [*scored[np.argsort(-scores)], *order[~is_scored]][: row["k"]]
