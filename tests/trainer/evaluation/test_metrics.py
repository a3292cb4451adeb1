import numpy as np
import pytest

from trainer.evaluation import metrics
from trainer.ops.intervals import Bootstrap
from trainer.records.evaluation import Evaluation


def test_metrics_of_known_ranks():
    found = metrics.at_cutoffs(np.array([1, 3, 7, 11]), [3, 10], Bootstrap(np.arange(4), 0))
    assert {name: estimate.value for name, estimate in found.items()} == pytest.approx(
        {
            "Recall@3": 2 / 4,
            "Recall@10": 3 / 4,
            "NDCG@3": (1 + 1 / 2) / 4,
            "NDCG@10": (1 + 1 / 2 + 1 / 3) / 4,
            "MRR@3": (1 + 1 / 3) / 4,
            "MRR@10": (1 + 1 / 3 + 1 / 7) / 4,
        }
    )
    assert found["Recall@3"].low is None


@pytest.mark.parametrize("queries_each", [1, 25])
def test_repeating_each_users_answer_does_not_narrow_the_interval(queries_each):
    users = np.repeat(np.arange(400), queries_each)
    estimate = Bootstrap(users, 0).mean(users % 2)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.12)


def verdicts(**baselines):
    model = np.where(np.arange(200) < 100, 1, 99)
    ranks = {
        name: np.where(np.isin(np.arange(200), hits), 1, 99) for name, hits in baselines.items()
    }
    leads = metrics.leads(model, ranks, [10, 50], Bootstrap(np.arange(200), 0))
    return Evaluation(
        fingerprint="", k=[10, 50], exclude_seen=True, items=99, queries=200, users=200, leads=leads
    ).verdicts()


def test_the_verdict_names_losses_first_and_calls_noise_noise():
    assert verdicts(Weak=range(50)) == ["The model beats every baseline at Recall@10, @50."]
    assert verdicts(Weak=range(50), Close=range(105, 200), Strong=range(150)) == [
        "The model loses to strong at Recall@10, @50.",
        "The model does not clearly beat close at Recall@10, @50: the gap is within noise.",
        "The model beats weak at Recall@10, @50.",
    ]


def test_reach_ignores_padding():
    counts, head = np.array([9, 5, 1, 0]), np.array([True, False, False, False])
    reach = metrics.reach(np.array([[0, 1], [0, -1]]), counts, head, 4)
    assert (reach.coverage, reach.head_share, reach.median_events) == (0.5, 2 / 3, 9)
