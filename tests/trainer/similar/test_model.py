from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array

from benchmarks.similar.consistency import ITEMS, TOPICS, World, count_pairs, errors
from trainer.ops.top import best_of_rows
from trainer.records.labels import match
from trainer.similar import fitting, lists, metrics
from trainer.similar.fitting import sample_candidates
from trainer.similar.model import ItemData, PropensityModel
from transforms.cooccurrence.sessions import SameSession

EVERY = np.arange(ITEMS)
SAME_TOPIC = (EVERY[:, None] % TOPICS == EVERY % TOPICS) & ~np.eye(ITEMS, dtype=bool)


def labelled(relevance):
    seeds, items = np.nonzero(relevance)
    rows = {"seed": seeds.astype(str), "item": items.astype(str)}
    judgements = pa.table({**rows, "relevant": relevance[seeds, items] > 0})
    return match(judgements, pa.array(EVERY.astype(str)), EVERY)


def observed(sessions):
    rng = np.random.default_rng(0)
    return World.random(rng).observe(sessions, rng)


def fitted(data, relevance, preset="default"):
    model = PropensityModel.of(data, preset)
    return model, fitting.fit_weights(
        sample_candidates(model, labelled(relevance), 0), preset
    ).weights


def precision(scores):
    """The share of each seed's top nine that is among the nine other items of its topic."""
    return np.take_along_axis(SAME_TOPIC, best_of_rows(scores, 9), axis=1)[30:].mean()


def test_ips_converges_to_the_true_conditional_probability_and_counting_does_not():
    few, many = errors(2000), errors(200_000)
    assert many["IPS"] < few["IPS"] / 8 and many["IPS"] < 0.01
    assert many["Naive"] > 0.9 * few["Naive"] > 0.09


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_labels_remove_the_bias_for_seeds_that_have_none(preset):
    model, weights = fitted(observed(50_000), SAME_TOPIC * (EVERY < 30)[:, None], preset)
    assert precision(model.naive(EVERY)) < 0.5
    assert precision(model.scores(EVERY, weights)) > 0.95


@pytest.mark.parametrize("signal", ["features", "embeddings"])
def test_pairs_that_never_co_occur_are_ranked_by_the_other_signals(signal):
    topics = np.eye(TOPICS)[EVERY % TOPICS]
    known = {"features": {"topic": csr_array(topics)}, "embeddings": topics}
    data = replace(observed(20), **{signal: known[signal]})
    model, weights = fitted(data, SAME_TOPIC * (EVERY < 30)[:, None])
    assert (data.counts.totals == 0).sum() > 10
    assert precision(model.scores(EVERY, weights)) > 0.95


def test_irrelevant_pairs_push_their_like_down():
    data, relevant = observed(2000), SAME_TOPIC * 1
    newest = data.years["release year"] > 2012
    judged = np.where(newest & ~SAME_TOPIC, -1, relevant)
    (model, plain), (_, corrected) = fitted(data, relevant), fitted(data, judged)
    lead = model.scores(EVERY, corrected)[0, 1:] - model.scores(EVERY, plain)[0, 1:]
    assert lead[newest[1:]].mean() < lead[~newest[1:]].mean() - 0.1


def test_every_signal_follows_its_formula():
    rng = np.random.default_rng(0)
    held = rng.random((30, 70)) < 0.2
    held[0] = True
    held[0, :5] = False
    counts = count_pairs(SameSession(70, 70, 70, 0), *np.nonzero(held))
    both, n = held.T.astype(int) @ held, held.sum(0)
    year, embeddings = rng.uniform(1990, 2020, 70), rng.normal(size=(70, 3))
    tokens = (rng.random((70, 40)) < np.geomspace(0.5, 0.01, 40)) * 1.0
    unit = tokens * (1 + np.log(71 / (1 + tokens.sum(0))))
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-9)
    seeds, candidates = np.array([0, 1, 3]), np.arange(4, 70, 2)
    data = ItemData(counts, candidates, {"year": year}, {"tag": csr_array(tokens)}, embeddings)
    model, popularity = PropensityModel.of(data, "default"), np.log1p(n)
    expected = {
        "Candidate's log popularity": np.tile(popularity - np.median(popularity), (70, 1)),
        "Difference in log popularity": abs(popularity - popularity[:, None]),
        "Candidate's year": np.tile(year - np.median(year), (70, 1)),
        "Difference in year": abs(year - year[:, None]),
        "Seed's share of the candidate's sessions": both / n,
        "Co-occur at all": both > 0,
        "Co-occurrence cosine": both / np.sqrt(np.outer(n, n)),
        "Shared tag": unit @ unit.T,
        "Tower similarity": embeddings @ embeddings.T,
    }
    assert list(model.signals) == list(expected)
    weights = rng.normal(size=len(expected))
    total = np.log((both + 0.5) / n[:, None]) + np.tensordot(weights, list(expected.values()), 1)
    assert model.scores(seeds, weights) == pytest.approx(total[seeds][:, candidates], abs=1e-4)


def test_the_paper_has_seven_features_or_those_that_the_log_allows():
    data = observed(500)
    dated = replace(data, years={**data.years, "year of first event": EVERY * 1.0})
    undated = replace(data, years={"release year": np.full(ITEMS, np.nan)})
    assert [len(PropensityModel.of(own, "paper").signals) for own in (dated, undated)] == [7, 3]


def test_the_softmax_gradient_is_the_slope_of_its_loss():
    relevance = np.where(EVERY % 7 == 0, -1, SAME_TOPIC)[:3]
    sampled = sample_candidates(
        PropensityModel.of(observed(500), "default"), labelled(relevance), 0
    )
    loss = fitting._softmax(sampled)
    scores = np.random.default_rng(0).normal(size=sum(len(own.naive) for own in sampled))
    assert loss(scores)[1] == pytest.approx(approx_fprime(scores, lambda s: loss(s)[0]), abs=1e-4)


def test_a_sample_stands_for_the_whole_catalogue(monkeypatch):
    monkeypatch.setattr(fitting, "UNIFORM_NEGATIVES", 5)
    monkeypatch.setattr(fitting, "HARD_NEGATIVES", 2)
    for sample in sample_candidates(
        PropensityModel.of(observed(500), "default"), labelled(SAME_TOPIC), 0
    ):
        assert len(sample.naive) <= 9 + 3 * 2 + 5
        assert sample.stands_for.sum() == pytest.approx(ITEMS - 1)
        assert sample.stands_for[sample.relevance > 0].tolist() == [1] * 9


def test_no_seed_is_scored_by_a_fit_that_saw_it(monkeypatch):
    model, labels, fits = PropensityModel.of(observed(500), "default"), labelled(SAME_TOPIC), []

    def spy(sampled, preset):
        fits.append({sample.seed for sample in sampled})
        return fitting.fit_weights(sampled, preset)

    monkeypatch.setattr(metrics, "fit_weights", spy)
    metrics.cross_validated(model, sample_candidates(model, labels, 0), labels, "default", seed=0)
    held_out = [set(labels.seeds[mask]) for mask in metrics.folds(labels, seed=0)]
    assert fits == [set(EVERY) - seeds for seeds in held_out]
    assert sorted(seed for seeds in held_out for seed in seeds) == list(EVERY)


def test_ties_take_their_mean_rank_and_the_seed_takes_none():
    relevance = np.zeros((1, ITEMS), int)
    relevance[0, [1, 2]] = 1
    scores = np.r_[9.0, 5.0, np.zeros(58)][None]
    found = metrics.by_seed(lambda seeds: scores, np.array([0]), labelled(relevance))
    assert found.tolist() == [[0.5, 1, 1, (1 + 30.5) / 2]]


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_lists_hold_candidates_other_than_the_seed_then_padding(preset):
    data = replace(observed(300), candidates=EVERY[::2])
    model = PropensityModel.of(data, preset)
    items, scores = lists.rank(model, np.ones(len(model.signals)), k=40)
    assert np.isfinite(scores).all() and (scores[:, :-1] >= scores[:, 1:]).all()
    for seed, row in enumerate(items.tolist()):
        met = data.counts.pairs[[seed]].indices if preset == "paper" else EVERY
        expected = set(EVERY[::2]) & set(met) - {seed}
        assert set(row[: len(expected)]) == expected and set(row[len(expected) :]) == {-1}
