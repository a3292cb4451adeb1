"""ml-latest-small (GroupLens), joined at run time with MoreLikeThis (Gawinecki et al. 2021)."""

import re
from pathlib import Path

import pandas as pd
import yaml

LIKED = 3  # Stars, as in the paper.
FEWEST_FANS = 5
_ARTICLE = re.compile(r"^(?:the|an|a) |, (?:the|an|a)$")


def write_films(data: Path, folder: Path) -> Path:
    """Writes the log, the catalogue, the labels and a config, whose path it returns."""
    ratings = pd.read_csv(data / "ml-latest-small" / "ratings.csv").query(f"rating >= {LIKED}")
    ratings = ratings[ratings.groupby("movieId").userId.transform("size") >= FEWEST_FANS]
    films = pd.read_csv(data / "ml-latest-small" / "movies.csv")
    films = films[films.movieId.isin(ratings.movieId)]
    films[["title", "year"]] = films.title.str.extract(r"^(.*?)\s*(?:\((\d{4})\))?\s*$")
    ids = {
        (_plain(re.sub(r"\s*\(.*", "", film.title) or film.title), film.year): film.movieId
        for film in films.itertuples()
    }
    judged = pd.read_csv(data / "more-like-this" / "ratings.tsv", sep="\t", dtype=str)
    labels = pd.DataFrame(
        [
            (
                ids.get((_plain(pair.title_1), pair.year_1)),
                ids.get((_plain(pair.title_2), pair.year_2)),
                int(pair.rating == "OK"),
            )
            for pair in judged.itertuples()
        ],
        columns=["seed", "item", "relevant"],
    )
    ratings.to_csv(folder / "ratings.csv", index=False)
    films.to_csv(folder / "films.csv", index=False)
    labels.dropna().astype(int).to_csv(folder / "labels.csv", index=False)
    features = {"title": {"type": "text"}, "genres": {"type": "multi_hot", "separator": "|"}}
    config = {
        "log": {"path": "ratings.csv", "user": "userId", "item": "movieId", "time": "timestamp"},
        "items": {"path": "films.csv", "id": "movieId", "released": "year", "features": features},
        "similar": {"labels": "labels.csv"},
        "output": "run",
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def _plain(title: str) -> str:
    return re.sub(r"\W", "", _ARTICLE.sub("", title.lower()))
