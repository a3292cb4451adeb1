import numpy as np
import pytest

from trainer.inputs.queries import Queries, held_out


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("limit", [25, 10_000])
def test_each_query_has_exactly_its_earlier_positives(random_dataset, seed, limit):
    dataset = random_dataset(seed)
    queries = held_out(dataset, 30, 45, False, limit, seed)
    splits, latest = queries.histories(7)
    for row, (user, time) in enumerate(zip(queries.user, queries.time, strict=True)):
        past = dataset.past(user, time).tolist()
        assert (
            queries.past_items[queries.past_starts[row] : queries.past_ends[row]].tolist() == past
        )
        assert latest[splits[row] : splits[row + 1]].tolist() == past[-7:]


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_targets_are_the_events_that_could_be_recommended(random_dataset, exclude_seen):
    dataset = random_dataset(0)
    events = dataset.interactions(30, None)
    wanted = events.label & dataset.active[events.item] & ~(events.repeat & exclude_seen)
    assert held_out(dataset, 30, None, exclude_seen, 10_000, 0).item.tolist() == list(
        events.item[wanted]
    )


def test_a_sample_keeps_its_context_through_storage(random_dataset, tmp_path):
    queries = held_out(random_dataset(0, context_size=60), 20, None, True, 30, 0)
    np.savez(tmp_path / "queries.npz", **queries.to_arrays())
    loaded = Queries.from_arrays(np.load(tmp_path / "queries.npz")).take(np.arange(29, -1, -1))
    assert loaded.context.values.tolist() == loaded.item.tolist() == queries.item.tolist()[::-1]
    assert loaded.context.size == 60


def test_a_span_without_events_has_no_queries(random_dataset):
    queries = held_out(random_dataset(0), 90, None, True, 30, 0)
    assert len(queries) == 0
    assert queries.seen == []
