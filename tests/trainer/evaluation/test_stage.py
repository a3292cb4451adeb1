import numpy as np
import pytest

from configs.errors import UserError
from configs.evaluation import Evaluate
from trainer.evaluation import status
from trainer.evaluation.queries import held_out
from trainer.evaluation.record import MODEL, Evaluation
from trainer.evaluation.stage import evaluate, measure
from trainer.training.record import TrainingRecord
from trainer.training.snapshot import Snapshot
from transforms.dataset import Dataset


def snapshot_of(dataset, since, exclude_seen=True):
    """A model that knows the answers."""
    queries = held_out(dataset, since, None, exclude_seen, 10_000, 0)
    items = np.eye(len(dataset.catalogue().active), dtype="f")
    return Snapshot(queries, since, items[queries.item], items, np.zeros(0), np.zeros(0))


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_a_model_that_knows_the_answers_is_perfect(finished_run, exclude_seen):
    dataset = Dataset.open(finished_run.output)
    snapshot = snapshot_of(dataset, dataset.test_from, exclude_seen)
    found = measure(dataset, snapshot, [1, 10], exclude_seen, 0)
    assert {estimate.value for estimate in found.metrics[MODEL].values()} == {1}
    assert found.verdicts() == ["The model beats every baseline at Recall@1, @10."]
    assert [e.recommended[0] for e in found.examples] == [e.target for e in found.examples] != []
    for slices in (found.by_target, found.by_history):
        assert sum(part.queries for part in slices.values()) == found.queries


def test_stored_figures_match_a_plain_evaluation(finished_run):
    dataset, found = Dataset.open(finished_run.output), Evaluation.latest(finished_run.output)
    snapshot, events = TrainingRecord.latest(finished_run.output).snapshot(), dataset.interactions()
    counts = np.bincount(events.item[events.time < dataset.test_from], minlength=150)
    hits = {MODEL: [], "Popularity": []}
    for row, target in enumerate(snapshot.queries.item):
        own = events.user == snapshot.queries.user[row]
        past = set(events.item[own & (events.time < snapshot.queries.time[row])])
        model = snapshot.item_vectors @ snapshot.query_vectors[row]
        for name, scores in ((MODEL, model), ("Popularity", counts)):
            unseen = [item for item in np.argsort(-scores, kind="stable") if item not in past]
            hits[name].append(target in unseen[:10])
    assert found.queries == np.sum((events.time >= dataset.test_from) & ~events.repeat)
    for name, own in hits.items():
        assert found.metrics[name]["Recall@10"].value == pytest.approx(np.mean(own))


def test_with_nothing_held_out_the_quality_is_unknown(finished_run):
    dataset = Dataset.open(finished_run.output)
    found = measure(dataset, snapshot_of(dataset, dataset.days[-1].last_time + 1), [10], True, 0)
    assert (found.queries, found.table()) == (0, [])
    assert "unknown" in found.verdicts()[0]


def test_new_cutoffs_make_the_evaluation_stale(copied_run):
    config = copied_run.model_copy(update={"evaluate": Evaluate(k=(500, 3))})
    assert status.pending(copied_run) is None
    assert status.pending(config)
    found = evaluate(config)
    assert status.pending(config) is None
    assert found.k == [3, 500]
    assert {metrics["Recall@500"].value for metrics in found.metrics.values()} == {1}


def test_a_stale_model_is_not_evaluated(finished_run):
    with pytest.raises(UserError, match="towerline train"):
        evaluate(finished_run.model_copy(update={"exclude_seen": False}))
