import shutil

import pandas as pd
import pytest

import towerline
from pipeline.jobs import recommend as job
from pipeline.preprocess.erase import erase


@pytest.fixture(scope="module")
def shop(small_run, tmp_path_factory):
    """One user is erased after the export."""
    output = shutil.copytree(small_run.output, tmp_path_factory.mktemp("shop") / "run")
    config = small_run.model_copy(update={"output": str(output)})
    erase(config, ["gone"])
    return config


def test_every_user_gets_what_a_request_would_give(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "ROWS_PER_FILE", 200)
    assert len(job.batch(shop, str(tmp_path), k=5)) == 5
    rows = pd.read_parquet(tmp_path)
    assert set(rows.user) == {"@admin", "idle", *(f"u{n}" for n in range(6))}
    recommender = towerline.Recommender.load(shop)
    for user, own in rows.groupby("user"):
        expected = recommender.recommend(user, k=5)
        assert list(zip(own.item, own.title, strict=True)) == [(r.item, r.title) for r in expected]
        assert list(own.score) == pytest.approx([r.score for r in expected], abs=1e-5)
        assert list(own["rank"]) == list(range(1, len(own) + 1))
    assert (rows.user == "u5").sum() == 3  # They have had the other nine.


def test_csv_stays_text_and_replaces_only_an_earlier_batch(shop, tmp_path):
    (tmp_path / "recommendations-00001-of-00002.parquet").write_text("stale")
    (tmp_path / "recommendations-notes.csv").write_text("mine")
    (path,) = job.batch(shop, str(tmp_path), "csv")
    assert {str(p) for p in tmp_path.iterdir()} == {
        path,
        str(tmp_path / "recommendations-notes.csv"),
    }
    rows = pd.read_csv(path, dtype=str)
    assert {"'=HYPERLINK(1)", "007"} <= set(rows.item) and "'@admin" in set(rows.user)
    assert rows.title.str.startswith("'+").all()
