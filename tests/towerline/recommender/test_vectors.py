from pathlib import Path

import faiss
import numpy as np
import pandas as pd

import towerline
from towerline.recommender import vectors
from transforms.storage import versions


def test_faiss_finds_what_the_first_stage_would(
    command, config_file, finished_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(vectors, "ITEMS_PER_CALL", 64)
    monkeypatch.setattr(vectors, "USERS_PER_READ", 64)
    written = command("vectors", config_file, "--to", tmp_path).out.split()
    items, users = (pd.read_parquet(path).set_index("id") for path in written)
    catalogue = pd.read_csv(finished_run.items.path).set_index("item_id")
    assert items.title.sort_index().tolist() == catalogue.title.sort_index().tolist()
    assert users.index.is_unique and len(users) > 190

    # The expected vectors come from raw features, sent as a caller would send a new item's.
    recommender = towerline.Recommender.load(finished_run)
    catalogue = catalogue.assign(genres=catalogue.genres.str.split("|")).loc[items.index]
    features = catalogue[["title", "genres", "brand", "price"]].to_dict("index")
    expected = np.array([recommender.embed_item(*pair) for pair in features.items()])
    np.testing.assert_allclose(np.stack(items.vector), expected, atol=1e-4)

    index = faiss.IndexFlatIP(expected.shape[1])
    index.add(np.stack(items.vector))
    for user in users.index[[0, 70, -1]]:
        scores, found = index.search(users.vector[user][None], 10)
        exact = expected @ recommender.embed_query(user)
        assert found[0].tolist() == np.argsort(-exact)[:10].tolist()
        np.testing.assert_allclose(scores[0], exact[found[0]], atol=1e-3)


def test_a_version_without_stored_features_is_refused(command, copy, copied_run, tmp_path):
    Path(versions.newest(copied_run.output), "assets", "attributes.index").unlink()
    refused = command("vectors", *copy, "--to", tmp_path / "vectors")
    assert refused.code == 2 and "earlier release" in refused.err
    assert not (tmp_path / "vectors").exists()
