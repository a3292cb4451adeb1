"""Workbooks as a real library writes them: typed cells, several sheets, formulas and merges."""

import io
import zipfile
from datetime import UTC, date, datetime

import pandas as pd
import pytest
import xlsxwriter

from configs.errors import UserError
from configs.sections.tables import Table
from transforms import reading
from transforms.reading.formats import stored_names


@pytest.fixture
def book(tmp_path):
    def book(finish=lambda sheet: None, **sheets):
        path = str(tmp_path / "log.xlsx")
        with xlsxwriter.Workbook(path, {"default_date_format": "dd.mm.yyyy"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
            finish(sheet)
        return path

    return book


def column(batch, name):
    return batch.rows[name].to_pylist()


def reasons(batch):
    return [(row["row"], row["reason"], row["malformed"]) for row in batch.set_aside.to_pylist()]


def test_numbers_stay_numbers_under_a_decimal_comma(read, book):
    path = book(
        Typed=[["user", "item", "paid"], [17850, 1.5, 1.125], [], [7, 2, 1000]],
        Mixed=[["user", "item", "paid"], ["a", 3, 1.125], [8, "b", "1.234,5"], [9, 4, 1e-5]],
    )
    batch = read(path, reward="paid", decimal=",")
    assert column(batch, "reward") == pytest.approx([1.125, 1000, 1.125, 1234.5, 1e-5])
    assert column(batch, "user") == ["17850", "7", "a", "8", "9"]
    assert column(batch, "item") == ["1.5", "2", "3", "b", "4"]
    assert reasons(batch) == [(3, "blank or comment", False)]


@pytest.mark.parametrize(
    ("time_format", "text"), [("%d/%m/%Y", "03/02/2024"), ("spreadsheet", 45325), (None, 20240203)]
)
def test_real_dates_need_no_time_format(read, book, time_format, text):
    times = [datetime(2024, 2, 1, 13, 5), text, date(2024, 2, 2), "soon"]
    path = book(May=[["user", "item", "at"], *(["a", n, at] for n, at in enumerate(times))])
    batch = read(path, time="at", time_format=time_format, timezone="Europe/Berlin")
    found = [
        datetime.fromtimestamp(t / 1e6, UTC) for t in batch.rows.sort_by("item")["time"].to_pylist()
    ]
    assert [f"{time:%d %H:%M}" for time in found] == ["01 12:05", "02 23:00", "01 23:00"]
    assert [row for row, _, _ in reasons(batch)] == [5]


def test_every_sheet_is_read_or_accounted_for(read, book):
    path = book(
        lambda sheet: sheet.hide(),
        Jan=[["user", "item", "qty"], ["a", 1, 1]],
        Feb=[["user", "coupon", "item", "qty"], ["b", "x", 2, 1]],
        Mar=[["item", "user"], [3, "c"]],
        Products=[["item", "title"], [1, "Tea"], [2, "Jam"]],
        Returns=[["user", "item", "why"], ["a", 1, "torn"]],
        Old=[["user", "item", "qty"], ["z", 9, 1]],
    )
    batch = read(path)
    assert column(batch, "user") == ["a", "b", "c"]
    assert sorted(reasons(batch)) == [
        (2, "sheet 'Old' is hidden (see `sheet`)", False),
        (2, "sheet 'Products' has no column 'user' (see `sheet`)", False),
        (2, "sheet 'Returns' is another table (see `sheet`)", False),
        (3, "sheet 'Products' has no column 'user' (see `sheet`)", False),
    ]
    assert column(read(path, sheet="Old"), "user") == ["z"]
    assert len(reading.read_text_columns(Table(path=path), ["user", "item"])) == 3


@pytest.mark.parametrize("result", [b"<v>0</v>", b"<v></v>", b"<v />", b""])
def test_a_formula_that_was_never_calculated_has_no_value(read, book, save, result):
    path = book(May=[["user", "item", "sum"], ["a", "=1+1", "=2*3"], ["b", 0, "=2*4"]])
    content = io.BytesIO()
    with zipfile.ZipFile(path) as written, zipfile.ZipFile(content, "w") as copy:
        for name in written.namelist():
            copy.writestr(name, written.read(name).replace(b"</f><v>0</v>", b"</f>" + result))
    batch = read(save(content.getvalue(), "log.xlsx"))
    assert column(batch, "item") == ["0"]
    [(row, reason, malformed)] = reasons(batch)
    assert (row, malformed) == (2, True)
    assert reason.startswith("item holds a formula that was never calculated")
    assert stored_names(path, Table(path=path)) == ["user", "item"]


def test_a_calculated_formula_may_be_zero(read, book):
    def calculate(sheet):
        sheet.write_formula("B2", "=1-1", None, 0)
        sheet.write_formula("B3", "=1+1", None, 2)

    assert column(read(book(calculate, May=[["user", "item"], ["a"], ["b"]])), "item") == ["0", "2"]


def test_a_merged_cell_holds_its_value_in_every_row(read, book):
    def merge(sheet):
        sheet.merge_range("B1:C1", "Orders")
        sheet.merge_range("B3:B5", "a")

    rows = [[], [None, "user", "item"], *([None, None, item] for item in range(4))]
    batch = read(book(merge, May=rows))
    assert column(batch, "user") == ["a", "a", "a"]
    assert reasons(batch) == [(6, "no user", False)]


def test_a_damaged_sheet_is_named(tmp_path, read):
    path = tmp_path / "log.xlsx"
    pd.DataFrame({"user": range(200), "item": range(200)}).to_excel(path, index=False)
    with zipfile.ZipFile(path) as archive:
        sheet = archive.getinfo("xl/worksheets/sheet1.xml")
    content, middle = bytearray(path.read_bytes()), sheet.header_offset + sheet.compress_size // 2
    content[middle : middle + 20] = bytes(20)
    path.write_bytes(content)
    with pytest.raises(UserError, match="Cannot read the workbook"):
        read(path)
