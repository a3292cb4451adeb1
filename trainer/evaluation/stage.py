"""Scores the model, as it was before it learned the held-out events, beside the baselines."""

from collections import Counter
from functools import partial

import numpy as np

from configs.config import Config
from trainer.evaluation import metrics
from trainer.evaluation.baselines import baseline_lists
from trainer.evaluation.baselines.log import TrainingLog
from trainer.inputs.queries import Queries
from trainer.ops.intervals import Bootstrap
from trainer.ranking.exact import Lister, inner_products, ranks, ranks_in
from trainer.records.evaluation import FIRST_STAGE, MODEL, Evaluation, Example
from trainer.records.snapshot import Snapshot
from trainer.status import current_training, evaluation_inputs
from transforms.columns import Catalogue
from transforms.dataset import Dataset
from transforms.runtime.progress import say

LISTED_USERS = 1000
PLOTTED_FREQUENCIES = 1000
EXAMPLES = 4
LINES = 5


def evaluate(config: Config) -> Evaluation:
    """Measures the newest model. It writes no file, so a second process can do it."""
    training = current_training(config)
    dataset, cutoffs = Dataset.open(config.output), sorted(set(config.evaluate.k))
    found = measure(dataset, training.snapshot(), cutoffs, config.exclude_seen, config.seed)
    found.fingerprint = evaluation_inputs(config, training)
    return found


def store(found: Evaluation, output: str) -> None:
    found.write(Evaluation.path(output))
    say(f"Scored {found.queries:,} held-out events against {found.items:,} items.")


def measure(
    dataset: Dataset, snapshot: Snapshot, cutoffs: list[int], exclude_seen: bool, seed: int
) -> Evaluation:
    catalogue = dataset.catalogue()
    # Items may have been added or withdrawn since the snapshot was taken.
    active = catalogue.active & (np.arange(len(catalogue.active)) < len(snapshot.item_vectors))
    snapshot = snapshot.take(np.flatnonzero(active[snapshot.queries.item]))
    queries = snapshot.queries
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
    log = TrainingLog.before(snapshot, dataset, len(active))
    depth, head = min(longest, found.items), log.head()
    lists, found.half_life_days = baseline_lists(dataset, log, queries, active, exclude_seen, depth)
    own = model_ranks(snapshot, active, exclude_seen, longest)
    baselines = {name: ranks_in(listed, queries.item) for name, listed in lists.items()}
    ranked = own | baselines

    askers = metrics.askers(queries)
    users = Bootstrap(askers, seed)
    found.users = users.groups
    found.metrics = {name: metrics.at_cutoffs(of, cutoffs, users) for name, of in ranked.items()}
    found.leads = metrics.leads(own[MODEL], baselines, cutoffs, users)
    if FIRST_STAGE in own:
        first = {FIRST_STAGE: own[FIRST_STAGE]}
        found.second_stage = metrics.leads(own[MODEL], first, cutoffs, users)
    sliced = partial(metrics.slices, ranked, cutoffs=cutoffs, users=users)
    found.by_repeat = {} if exclude_seen else sliced(metrics.repeat_masks(queries))
    found.by_target = sliced(metrics.target_masks(queries, log.counts, head))
    found.by_history = sliced(metrics.history_masks(queries))

    # Whole lists cost far more than ranks, so the model makes one each for a sample of users.
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(queries))
    one_each = shuffled[np.unique(askers[shuffled], return_index=True)[1]]
    rows = random.permutation(one_each)[:LISTED_USERS]
    sample = snapshot.take(rows)
    shown = _model_lists(sample, active, exclude_seen, shortest)
    shown |= {name: listed[rows, :shortest] for name, listed in lists.items()}
    found.reach_lists = len(rows)
    found.reach = {n: metrics.reach(of, log.counts, head, found.items) for n, of in shown.items()}
    found.examples = examples(catalogue, sample.queries, shown[MODEL], own[MODEL][rows], longest)
    found.frequencies = _frequencies(snapshot.counted_frequency, snapshot.estimated_frequency)
    return found


def model_ranks(
    snapshot: Snapshot, active: np.ndarray, exclude_seen: bool, depth: int
) -> dict[str, np.ndarray]:
    """Each target's rank by the `MODEL`, and by its `FIRST_STAGE` where it has a second.

    Targets must be active. A rank beyond `depth` is given as `depth + 1`.
    """
    vectors, queries = (snapshot.query_vectors, snapshot.item_vectors), snapshot.queries
    first = ranks(*vectors, queries, active, exclude_seen, depth)
    if snapshot.lists is None:
        return {MODEL: first}
    lists = _still_active(snapshot.lists, active)
    listed, lengths = ranks_in(lists, queries.item), (lists >= 0).sum(1)
    # The lists are as long as the largest k was in training. Past that, the first stage decides.
    final = np.where(listed <= lengths, listed, np.maximum(first, lengths + 1))
    return {MODEL: np.minimum(final, depth + 1), FIRST_STAGE: first}


def _model_lists(
    snapshot: Snapshot, active: np.ndarray, exclude_seen: bool, k: int
) -> dict[str, np.ndarray]:
    scored = inner_products(snapshot.query_vectors, snapshot.item_vectors, active)
    first = Lister(snapshot.queries, exclude_seen, k)(scored, np.flatnonzero(active))
    if snapshot.lists is None:
        return {MODEL: first}
    return {MODEL: _still_active(snapshot.lists, active)[:, :k], FIRST_STAGE: first}


def _still_active(lists: np.ndarray, active: np.ndarray) -> np.ndarray:
    """The lists closed up over the items that have been withdrawn."""
    lists = np.where(active[lists], lists, -1)
    return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), 1)


def _frequencies(counted: np.ndarray, estimated: np.ndarray) -> list[tuple[float, float]]:
    """Pairs for items from the whole range of popularity, denser at the top where items are few."""
    items = np.flatnonzero((counted > 0) & (estimated > 0))
    if not len(items):
        return []
    items = items[np.argsort(-counted[items], kind="stable")]
    picked = items[np.unique(np.geomspace(1, len(items), PLOTTED_FREQUENCIES).astype(int)) - 1]
    return list(zip(counted[picked].tolist(), estimated[picked].tolist(), strict=True))


def examples(
    catalogue: Catalogue, queries: Queries, lists: np.ndarray, ranks: np.ndarray, depth: int
) -> list[Example]:
    """The first queries that have something to go on, whether or not the model got them right."""
    splits, histories = queries.histories(LINES)
    blank = (np.diff(splits) == 0) & (queries.seed_item < 0)
    return [
        Example(
            history=names(catalogue, histories[splits[row] : splits[row + 1]][::-1]),
            seed_item=next(iter(names(catalogue, queries.seed_item[[row]])), None),
            target=names(catalogue, queries.item[[row]])[0],
            rank=ranks[row] if ranks[row] <= depth else None,
            recommended=names(catalogue, lists[row, :LINES]),
        )
        for row in np.argsort(blank, kind="stable")[:EXAMPLES]
    ]


def names(catalogue: Catalogue, items: np.ndarray) -> list[str]:
    """Titles, or ids where there are none. A shared title gets its id too. Padding is left out."""
    pairs = [(catalogue.titles[i].as_py(), catalogue.ids[i].as_py()) for i in items[items >= 0]]
    uses = Counter(title for title, _ in set(pairs) if title)
    return [f"{title} ({id})" if uses[title] > 1 else title or id for title, id in pairs]
