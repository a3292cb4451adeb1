"""Formulas that no spreadsheet has calculated, which calamine would take for 0 or for empty.

A workbook stores each formula with its last result. Libraries that write .xlsx files calculate
nothing: openpyxl leaves the result out, and XlsxWriter stores 0 and asks for a calculation when
the file is next opened. A spreadsheet drops that request when it saves the file.
"""

import io
import re
import zipfile

UNCALCULATED = "#UNCALCULATED!"

_ASKS_FOR_CALCULATION = re.compile(rb'fullCalcOnLoad="(1|true)"')
_FORMULA_CELL = re.compile(
    rb'<c (?P<place>r="(?P<column>[A-Z]+)\d+")(?P<attributes>[^>]*)>'
    rb"<f\b[^>]*(/>|>[^<]*</f>)"
    rb"(<v ?/>|<v>(?P<result>[^<]*)</v>)?</c>"
)


def with_uncalculated_marked(content: bytes) -> bytes:
    """The workbook, with the text `UNCALCULATED` in place of each such formula."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" not in archive.namelist():
        return content
    may_hold_zeros = bool(_ASKS_FOR_CALCULATION.search(archive.read("xl/workbook.xml")))
    sheets = {
        name: _marked_sheet(part, may_hold_zeros)
        for name in archive.namelist()
        if name.startswith("xl/worksheets/") and b"</f>" in (part := archive.read(name))
    }
    if not sheets:
        return content
    marked = io.BytesIO()
    with zipfile.ZipFile(marked, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, sheets.get(name) or archive.read(name))
    return marked.getvalue()


def _marked_sheet(sheet: bytes, may_hold_zeros: bool) -> bytes:
    # XlsxWriter can be given results. In a column that has some, 0 is one of them.
    cells = _FORMULA_CELL.finditer(sheet)
    calculated = {cell["column"] for cell in cells if cell["result"] not in (None, b"", b"0")}

    def marked(cell: re.Match[bytes]) -> bytes:
        is_missing = not cell["result"] and b't="str"' not in cell["attributes"]
        is_stand_in = may_hold_zeros and cell["column"] not in calculated
        if is_missing or is_stand_in:
            return b'<c %s t="str"><v>%s</v></c>' % (cell["place"], UNCALCULATED.encode())
        return cell[0]

    return _FORMULA_CELL.sub(marked, sheet)
