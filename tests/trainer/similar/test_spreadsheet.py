import csv
import io

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from transforms.spreadsheet import guard, unguard, write_csv


def test_formulas_become_text_and_everything_else_is_left_alone():
    text = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", "007", "'tis", 'a,"b"\nc', None]
    table = pa.table({"text": text, "coded": pa.array(text).dictionary_encode(), "n": [-1] * 11})
    file = io.BytesIO()
    write_csv(file, [table[:4], table[4:]])

    header, *rows = csv.reader(io.StringIO(file.getvalue().decode()))
    expected = ["'" + value for value in text[:6]] + text[6:10] + [""]
    assert header == ["text", "coded", "n"]
    assert rows == [[value, value, "-1"] for value in expected]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("'=-@ \t1.aé", max_size=5)))
def test_guarding_can_be_undone(values):
    assert unguard(guard(pa.array(values, pa.string()))).to_pylist() == values
