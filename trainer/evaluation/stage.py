"""Scores the model, as it was before it learned the held-out events, beside the baselines."""

import numpy as np

from configs.config import Config
from trainer.evaluation import metrics
from trainer.evaluation.baselines import baseline_lists
from trainer.evaluation.examples import examples
from trainer.evaluation.intervals import Bootstrap
from trainer.evaluation.lists import inner_products, ranks_in, top_lists
from trainer.evaluation.popularity import Past
from trainer.evaluation.ranking import ranks
from trainer.evaluation.record import MODEL, Evaluation
from trainer.evaluation.status import inputs
from trainer.training import status as training_status
from trainer.training.snapshot import Snapshot
from transforms.dataset import Dataset
from transforms.runtime.progress import say

LISTED_USERS = 1000
PLOTTED_FREQUENCIES = 1000


def evaluate(config: Config) -> Evaluation:
    """Measures the newest model and stores the result."""
    training = training_status.current(config)
    evaluation = measure(
        Dataset.open(config.output),
        training.snapshot(),
        sorted(set(config.evaluate.k)),
        config.exclude_seen,
        config.seed,
    ).model_copy(update={"fingerprint": inputs(config, training)})
    evaluation.write(Evaluation.path(config.output))
    say(f"Scored {evaluation.queries:,} held-out events against {evaluation.items:,} items.")
    return evaluation


def measure(
    dataset: Dataset, snapshot: Snapshot, cutoffs: list[int], exclude_seen: bool, seed: int
) -> Evaluation:
    catalogue = dataset.catalogue()
    # Items may have been added or withdrawn since the snapshot was taken.
    active = catalogue.active & (np.arange(len(catalogue.active)) < len(snapshot.item_vectors))
    kept = active[snapshot.queries.item]
    queries, vectors = snapshot.queries.take(np.flatnonzero(kept)), snapshot.query_vectors[kept]
    found = Evaluation(
        fingerprint="",
        since=snapshot.since if dataset.timed else None,
        k=cutoffs,
        exclude_seen=exclude_seen,
        items=active.sum(),
        queries=len(queries),
    )
    if not len(queries):
        return found

    shortest, longest = cutoffs[0], cutoffs[-1]
    past = Past.read(dataset, snapshot.since)
    head = past.head()
    found.half_life_days = past.best_half_life(exclude_seen, longest) if dataset.timed else None
    depth = min(longest, found.items)
    lists = baseline_lists(past, queries, active, exclude_seen, found.half_life_days, depth)
    ranked = {MODEL: ranks(vectors, snapshot.item_vectors, queries, active, exclude_seen, longest)}
    ranked |= {name: ranks_in(own, queries.item) for name, own in lists.items()}

    askers = metrics.askers(queries)
    users = Bootstrap(askers, seed)
    found.users = users.groups
    found.metrics = {name: metrics.at_cutoffs(own, cutoffs, users) for name, own in ranked.items()}
    found.leads = metrics.leads(ranked, cutoffs, users)
    targets = metrics.target_masks(queries, past.counts, head)
    found.by_target = metrics.slices(ranked, targets, longest, users)
    found.by_history = metrics.slices(ranked, metrics.history_masks(queries), longest, users)

    # Whole lists cost far more than ranks, so the model makes one each for a sample of users.
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(queries))
    one_each = shuffled[np.unique(askers[shuffled], return_index=True)[1]]
    rows = random.permutation(one_each)[:LISTED_USERS]
    sample, scored = (
        queries.take(rows),
        inner_products(vectors[rows], snapshot.item_vectors, active),
    )
    shown = {MODEL: top_lists(scored, np.flatnonzero(active), sample, exclude_seen, shortest)}
    shown |= {name: own[rows, :shortest] for name, own in lists.items()}
    found.reach_lists = len(rows)
    found.reach = {
        name: metrics.reach(own, past.counts, head, found.items) for name, own in shown.items()
    }
    found.examples = examples(catalogue, sample, shown[MODEL], ranked[MODEL][rows], longest)
    found.frequencies = _frequencies(snapshot.counted_frequency, snapshot.estimated_frequency)
    return found


def _frequencies(counted: np.ndarray, estimated: np.ndarray) -> list[tuple[float, float]]:
    """Pairs for items from the whole range of popularity, denser at the top where items are few."""
    items = np.flatnonzero((counted > 0) & (estimated > 0))
    if not len(items):
        return []
    items = items[np.argsort(-counted[items], kind="stable")]
    picked = items[np.unique(np.geomspace(1, len(items), PLOTTED_FREQUENCIES).astype(int)) - 1]
    return list(zip(counted[picked].tolist(), estimated[picked].tolist(), strict=True))
