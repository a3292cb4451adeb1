"""Every stage, the config and the lease on a scheme that is not local."""

import pytest
import tensorflow as tf

import towerline
from tests.ram import rename_with_contents
from transforms.storage import files, lease, versions

CONFIG = b"""
log: {path: log.csv, user: user, item: item, time: time}
train: {epochs: 1}
output: out
"""
LOG = "user,item,time\n" + "".join(
    f"u{n % 31},i{n * n % 97},{1_700_000_000 + 600 * n}\n" for n in range(600)
)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lease, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(tf.io.gfile, "rename", rename_with_contents)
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
