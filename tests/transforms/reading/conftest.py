import pyarrow as pa
import pytest

from configs.sections.tables import Items, Log
from transforms import reading


@pytest.fixture
def save(tmp_path):
    def save(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture(scope="session")
def read():
    """A whole log as one batch. Its columns are called user and item unless told otherwise."""

    def read(path, **settings):
        log = Log(**{"path": str(path), "user": "user", "item": "item", **settings})
        batches = [
            batch
            for file in reading.list_files(log)
            for piece in reading.pieces(file, log)
            for batch in reading.read_log(piece, log)
        ]
        return reading.ReadRows(
            pa.concat_tables([reading.log_schema(log).empty_table(), *(b.rows for b in batches)]),
            pa.concat_tables([reading.SET_ASIDE.empty_table(), *(b.set_aside for b in batches)]),
        )

    return read


@pytest.fixture
def catalogue(save):
    def catalogue(content, name="items.csv", **settings):
        return reading.read_entities(Items(path=save(content, name), id="id", **settings))

    return catalogue
