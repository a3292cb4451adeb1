"""The served model spells ids as the reader does."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from configs.sections.serving import MAX_TEXT
from trainer.export.graph import spec, traced
from trainer.export.model.checks import checked
from trainer.export.model.spelling import respelled
from transforms.reading import values

SPACES = "".join(filter(str.isspace, map(chr, range(0x3100))))
PIECES = [*"0179.,-+eEué\u200b", ".0", ",00", "e+", "E+", "e+0", "12347", "11", "15"]
margins = st.text(SPACES, max_size=1)
cores = st.one_of(
    st.lists(st.sampled_from(PIECES), max_size=5).map("".join),
    st.from_regex(r"[1-9]([.,][0-9]{1,12})?[eE]\+?[01]?[0-9]", fullmatch=True),
    st.from_regex(r"-?[0-9]{1,20}[.,]0{0,3}", fullmatch=True),
)
in_graph = traced(lambda ids: respelled({"ids": ids}, ["ids"])["ids"], [spec(1, tf.string)])


@settings(max_examples=300)
@given(st.lists(cores | st.tuples(margins, cores, margins).map("".join), min_size=1, max_size=3))
@example(["12347.0", "007", "1.2347e+4", "1,5E+3", "1.23457E+11", "9.1e+18", "a b", ""])
@example([f"{space}x{space}" for space in SPACES])
def test_an_id_is_spelled_as_the_reader_spells_it(ids):
    read, lost = values.ids(pa.array(ids))
    expected = np.where(lost, [text.strip() for text in ids], read.fill_null("").to_pylist())
    assert [text.decode() for text in in_graph(ids).numpy()] == expected.tolist()


def test_bytes_that_are_no_text_stay_and_hide_no_other_id():
    assert in_graph([b"\xff", b"5.0", b"\xfe"]).numpy().tolist() == [b"\xff", b"5", b"\xfe"]


def test_every_input_of_ids_is_respelled(model):
    plain = {"user_id": ["u5"], "history": [["i3", "i1"]], "item_id": ["i4"], "k": [5]}
    best = model.call("serving_default", plain)["item_ids"][0, 0].decode()
    plain |= {"recent": [["i9"]], "exclude": [[best]]}
    padded = {n: v if n == "k" else np.char.add(v, " ").astype(object) for n, v in plain.items()}
    for signature in ("recommend_filtered", "recommend_user", "similar_items", "embed_item"):
        for name, output in model.call(signature, plain).items():
            np.testing.assert_array_equal(model.call(signature, padded)[name], output)


def test_a_text_that_is_too_long_is_refused():
    def call(size):
        request = {"title": tf.constant(["a " * (size // 4)] * 2)}
        return traced(lambda r: checked(r, {"title": spec(1, tf.string)}, 2, ["title"]))(request)

    assert len(call(MAX_TEXT)["title"]) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="`title` holds more than 4,000,000"):
        call(MAX_TEXT + 4)
