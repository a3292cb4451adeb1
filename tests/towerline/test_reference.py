import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_api_reference_is_current():
    written = runpy.run_path(str(DOCS / "api.py"))["reference"]()
    assert "| `require` | Conditions on the catalogue's columns." in written
    assert (DOCS / "api.md").read_text() == written, "Run `make docs`."
