"""Every stage, the config and the lease on a scheme that is not local."""

import io

import pytest
import tensorflow as tf

import towerline
from tests.pipeline.test_runners import RamFileSystem, rename_with_contents
from transforms import files, lease, versions

CONFIG = b"""
log: {path: log.csv, user: user, item: item, time: time}
train: {epochs: 1}
output: out
"""
LOG = "user,item,time\n" + "".join(
    f"u{n % 31},i{n * n % 97},{1_700_000_000 + 600 * n}\n" for n in range(600)
)


class Upload(io.BytesIO):
    """As on an object store: it tells its position, cannot seek, and appears once closed."""

    def __init__(self, path, *_, **__):
        self.path = path

    def seek(self, *_):
        raise io.UnsupportedOperation

    def close(self):
        if not self.closed:
            store = RamFileSystem(None)
            store.mkdirs(store.split(self.path)[0])
            with tf.io.gfile.GFile(self.path, "wb") as file:
                file.write(self.getvalue())
        super().close()


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lease, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(tf.io.gfile, "rename", rename_with_contents)
    monkeypatch.setattr(RamFileSystem, "create", Upload)
    files.write("ram://whole/config.yaml", CONFIG)
    files.write("ram://whole/log.csv", LOG.encode())
    return "ram://whole"


def test_a_whole_run(bucket, tmp_path):
    config = towerline.load(f"{bucket}/config.yaml")
    assert list(towerline.run(config)) == ["preprocess", "train", "evaluate", "export", "report"]
    assert versions.published(f"{bucket}/out") == [1]
    assert len(towerline.Recommender.load(config).recommend("u1")) == 10
    assert towerline.run(config) == {}
    assert not [path for path in files.listing(config.output) if "/." in path]
    assert list(tmp_path.iterdir()) == []
