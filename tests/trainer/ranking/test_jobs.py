"""The logs that one inner product gets wrong, simulated with a known truth."""

import numpy as np
import pandas as pd

import towerline
from towerline.simulate import simulate
from trainer.export.assembly import second_stage
from trainer.ranking.exact import ranks, recall
from trainer.ranking.offline import OfflineRanker
from trainer.records.training import TrainingRecord
from trainer.training.learner import Learner

NEWS = {"events": 24_000, "users": 600, "items": 600, "days": 9, "topics": 8, "half_life": 3}


def trained(folder, *overrides):
    config = towerline.load(folder / "config.yaml", ["model.dimensions=16", *overrides])
    towerline.preprocess(config)
    towerline.train(config)
    return config, TrainingRecord.latest(config.output)


def first_stage_recall(record, k):
    own = record.snapshot()
    active = np.ones(len(own.item_vectors), bool)
    vectors = own.query_vectors, own.item_vectors
    return recall(ranks(*vectors, own.queries, active, record.settings.exclude_seen), k)


def test_repeats_are_won_by_a_scorer_that_met_only_unseen_events(tmp_path, monkeypatch):
    simulate(tmp_path, events=15_000, users=200, items=2000, days=10, repeats=0.5)
    learned, collected = [0], []
    train, collect = Learner.train, OfflineRanker.examples

    def training(self, buffer, *arguments, **named):
        learned.append(max(buffer["time"].to_numpy().max() + 1, self.counts.until))
        train(self, buffer, *arguments, **named)

    def collecting(self, first, *arguments):
        collected.append(first.queries.time.min() >= max(learned))
        return collect(self, first, *arguments)

    monkeypatch.setattr(Learner, "train", training)
    monkeypatch.setattr(OfflineRanker, "examples", collecting)
    _, record = trained(tmp_path, "items=null")
    assert len(collected) >= 4 and all(collected)
    assert recall(record.trial().ranks, 10) > 1.15 * first_stage_recall(record, 10)


def test_the_type_of_the_last_event_decides_what_comes_next(tmp_path):
    simulate(tmp_path, events=30_000, users=600, items=200, days=10, purchases=0.5)
    typed = trained(tmp_path, "items=null")[1]
    untyped = trained(tmp_path, "items=null", "log.event=null", "output=untyped")[1]
    assert first_stage_recall(typed, 10) > 1.25 * first_stage_recall(untyped, 10)
    assert recall(typed.trial().ranks, 10) > 1.25 * recall(untyped.trial().ranks, 10)


def test_news_without_clicks_leads_and_a_filling_day_is_learned_every_quarter_hour(tmp_path):
    simulate(tmp_path, **NEWS, loyalty=0.9, skew=0.3, future_days=1)
    config, record = trained(tmp_path)
    towerline.export(config)
    past = pd.concat(map(pd.read_csv, sorted((tmp_path / "events").iterdir())))
    future = pd.read_csv(next((tmp_path / "future").iterdir()), parse_dates=["timestamp"])
    log, recommender = pd.concat([past, future]).reset_index(), towerline.Recommender.load(config)
    unclicked = log[~log.item_id.isin(past.item_id) & ~log.duplicated(["user_id", "item_id"])]
    hits = []
    for at, event in unclicked.sample(200, random_state=0).iterrows():
        history = log.item_id[:at][log.user_id[:at] == event.user_id].tolist()
        found = recommender.recommend(event.user_id, history)
        hits.append(event.item_id in [each.item for each in found])
    assert np.mean(hits) > 0.7

    for minutes in (15, 30):
        so_far = future[future.timestamp < future.timestamp.min() + pd.Timedelta(minutes=minutes)]
        so_far.to_csv(tmp_path / "events" / "today.csv", index=False)
        last, (_, record) = record, trained(tmp_path)
        assert record.parent == last.fingerprint and record.curve[-1].phase == "update"
        assert record.learned_until == so_far.timestamp.max().value // 1000 + 1
    assert second_stage(record) is not None
