from dataclasses import replace

import numpy as np
import pytest

from configs.errors import UserError
from configs.sections.training import Evaluate
from trainer.evaluation.stage import evaluate, measure, model_ranks, store
from trainer.inputs.queries import held_out
from trainer.records.evaluation import FIRST_STAGE, MODEL, Evaluation
from trainer.records.snapshot import Snapshot
from trainer.records.training import TrainingRecord
from trainer.status import evaluation_pending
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


def test_the_second_stage_is_the_model_and_the_first_is_no_baseline(finished_run):
    dataset = Dataset.open(finished_run.output)
    perfect = snapshot_of(dataset, dataset.test_from, False)
    queries = perfect.queries
    found = measure(
        dataset,
        replace(perfect, lists=np.c_[(queries.item + 1) % 150, queries.item]),
        [1, 2],
        False,
        0,
    )
    assert [found.metrics[name]["Recall@1"].value for name in (MODEL, FIRST_STAGE)] == [0, 1]
    assert [lead.difference.value for lead in found.second_stage] == [-1, 0]
    assert FIRST_STAGE not in {lead.baseline for lead in found.leads}
    assert all(e.rank == 2 and e.recommended != [e.target] for e in found.examples)
    repeats = dataset.interactions(dataset.test_from).repeat
    assert [part.queries for part in found.by_repeat.values()] == [repeats.sum(), (~repeats).sum()]
    assert found.by_repeat["Repeat"].top_recall[MODEL].value == 0
    assert found.by_repeat["Repeat"].recall[MODEL].value == 1


def test_a_withdrawn_item_gives_up_its_place_in_the_second_stages_list(finished_run):
    dataset = Dataset.open(finished_run.output)
    perfect = snapshot_of(dataset, dataset.test_from)
    queries = replace(perfect.queries.take(np.arange(2)), item=np.array([1, 2]))
    lists, active = np.array([[0, 1, -1], [3, 4, 5]]), np.arange(150) > 0
    two = replace(perfect, queries=queries, query_vectors=perfect.item_vectors[[1, 2]], lists=lists)
    assert model_ranks(two, active, False, 10)[MODEL].tolist() == [1, 4]


def test_stored_figures_match_a_plain_evaluation(finished_run):
    dataset, found = Dataset.open(finished_run.output), Evaluation.latest(finished_run.output)
    snapshot, events = TrainingRecord.latest(finished_run.output).snapshot(), dataset.interactions()
    counts = np.bincount(events.item[events.time < dataset.test_from], minlength=150)
    first = FIRST_STAGE if found.second_stage else MODEL
    hits = {first: [], "Popularity": []}
    for row, target in enumerate(snapshot.queries.item):
        own = events.user == snapshot.queries.user[row]
        past = set(events.item[own & (events.time < snapshot.queries.time[row])])
        model = snapshot.item_vectors @ snapshot.query_vectors[row]
        for name, scores in ((first, model), ("Popularity", counts)):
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
    assert evaluation_pending(copied_run) is None
    assert evaluation_pending(config)
    found = evaluate(config)
    store(found, config.output)
    assert evaluation_pending(config) is None
    assert found.k == [3, 500]
    assert {metrics["Recall@500"].value for metrics in found.metrics.values()} == {1}


def test_a_stale_model_is_not_evaluated(finished_run):
    with pytest.raises(UserError, match="towerline train"):
        evaluate(finished_run.model_copy(update={"exclude_seen": False}))
