"""One table, saved in many ways, reads the same."""

import csv
import gzip
import io
import json
import tempfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transforms.reading.formats import lines

SETTINGS = {
    "time": "time",
    "reward": "reward",
    "context": {"note": {"type": "text"}, "tags": {"type": "multi_hot"}},
}
events = st.lists(
    st.fixed_dictionaries(
        {
            "user": st.integers(1, 2**63 - 1),
            "item": st.sampled_from(["0002844", "NA", "null", "17850", "é-7", "#1", "1.10", "1e5"]),
            "time": st.integers(10**9, 2 * 10**9),
            "reward": st.integers(0, 10**5).map(lambda quarters: quarters / 4),
            "note": st.text("ab ,;|\t\n\"'#é", max_size=12).map(lambda text: text.strip() or None),
            "tags": st.lists(st.sampled_from(["a", "b c", "d,e", "é"]), unique=True),
        }
    ),
    min_size=1,
    max_size=12,
)
SPELLINGS = [
    lambda t: str(t),
    lambda t: f"{t}.0",
    lambda t: f"{t}000",
    lambda t: f"{t}000000",
    lambda t: f"{t}000000000",
    lambda t: datetime.fromtimestamp(t, UTC).isoformat(),
    lambda t: datetime.fromtimestamp(t, timezone(-timedelta(hours=3.5))).isoformat(),
    *(
        lambda t, pattern=pattern: datetime.fromtimestamp(t, UTC).strftime(pattern)
        for pattern in ["%F %T", "%FT%T.000Z", "%Y%m%d%H%M%S", "%Y/%m/%d %r", "%d %b %Y %T"]
    ),
]


def normal_form(rows):
    return [
        {
            "user": str(row["user"]),
            "item": row["item"],
            "seed_item": None,
            "session": None,
            "time": row["time"] * 10**6,
            "reward": row["reward"],
            "label": True,
            "context.note": row["note"],
            "context.tags": row["tags"],
            "context.tags.weights": [1.0] * len(row["tags"]),
        }
        for row in rows
    ]


def as_delimited(rows, folder, draw):
    separator = draw(st.sampled_from(",;\t|"))
    ending = draw(st.sampled_from(["\n", "\r\n"]))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    decimal, spell = draw(st.sampled_from(".,")), draw(st.sampled_from(SPELLINGS))
    for number, part in enumerate([rows[:3], rows[3:]]):
        names = draw(st.permutations(list(rows[0])))
        text = io.StringIO()
        top = ["", "\n", "Sales, by user\n\n", "# user item time\n#\n", f"Export{separator * 5}\n"]
        text.write(draw(st.sampled_from(top)))
        quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
        writer.writerow(map(draw(st.sampled_from([str, str.upper, " {} ".format])), names))
        for row in part:
            cells = row | {
                "user": f"{row['user']}{draw(st.sampled_from(['', '.0']))}",
                "time": spell(row["time"]),
                "reward": str(row["reward"]).replace(".", decimal),
                "tags": draw(st.sampled_from(["|".join, json.dumps, repr]))(row["tags"]),
            }
            writer.writerow(cells[name] for name in names)
            text.write(draw(st.sampled_from(["", "", ending, separator * 5 + ending])))
        content = text.getvalue().encode(encoding)
        if draw(st.booleans()):
            (folder / f"{number}.csv.gz").write_bytes(gzip.compress(content))
        else:
            (folder / f"{number}.txt").write_bytes(content)
    return {"encoding": encoding.removesuffix("-sig"), "decimal": decimal}


def as_json_lines(rows, folder, draw):
    spell = draw(st.sampled_from([int, float, *SPELLINGS]))
    with open(folder / "log.jsonl", "w", encoding="utf-8") as file:
        for row in rows:
            user = draw(st.sampled_from([int, str]))(row["user"])
            print(json.dumps(row | {"user": user, "time": spell(row["time"])}), file=file)
    return {}


def as_parquet(rows, folder, draw):
    table = pa.Table.from_pylist(rows)
    kinds = [pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo")]
    times = table["time"].cast(pa.timestamp("s")).cast(draw(st.sampled_from(kinds)))
    table = table.set_column(table.column_names.index("time"), "time", times)
    if draw(st.booleans()):
        at = table.column_names.index("item")
        table = table.set_column(at, "item", table["item"].dictionary_encode())
    pq.write_table(table, folder / "log.parquet", row_group_size=draw(st.integers(1, 20)))
    (folder / "_SUCCESS").write_text("done")
    return {}


@pytest.mark.parametrize("write", [as_delimited, as_json_lines, as_parquet])
@settings(max_examples=40)
@given(rows=events, block=st.sampled_from([7, 10**6]), data=st.data())
def test_every_way_of_saving_gives_the_same_rows(read, write, rows, block, data):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(lines, "BLOCK", block):
        batch = read(folder, **SETTINGS, **write(rows, Path(folder), data.draw))
    assert batch.rows.to_pylist() == normal_form(rows)
    assert set(batch.set_aside["reason"].to_pylist()) <= {"blank"}
