"""Compares a staged model with the version being served, on events that neither had learned.

A model that is exported has learned every event. So it is judged by its trial: the score of its
latest state that had not yet learned the newest ones. The served version is run on those of them
that came after it. Where there are none, its own trial stands in.
"""

import numpy as np

from configs.errors import PublishRefused
from trainer.evaluation.ranking import recall
from trainer.export.release import probe
from trainer.export.release.record import Export, Quality
from trainer.export.requests import Names
from trainer.training.snapshot import Trial
from transforms.served import as_ids
from transforms.storage import versions

MIN_QUERIES = 30
MAX_QUERIES = 2000
STANDARD_ERRORS = 3


def on_trial(trial: Trial, items: int) -> Quality | None:
    if len(trial.ranks) < MIN_QUERIES:
        return None
    k = int(np.clip(items // 10, 1, 100))  # Any model finds most of a small catalogue in 100.
    return Quality(since=trial.since, queries=len(trial.ranks), k=k, recall=recall(trial.ranks, k))


def compare(
    run: probe.Probe,
    staged: str,
    trial: Trial,
    names: Names,
    output: str,
    served: Export,
    max_drop: float,
) -> str:
    """Says how the two compare, or refuses the staged model."""
    unlearned = np.flatnonzero(trial.queries.time >= served.learned_until)
    is_live = len(unlearned) >= MIN_QUERIES
    if not is_live and served.quality:
        unlearned = np.flatnonzero(trial.queries.time >= served.quality.since)
    if len(unlearned) < MIN_QUERIES or max_drop == 1:
        return f"Its quality was not compared with version {served.version}'s."
    rows = np.sort(np.random.default_rng(0).permutation(unlearned)[:MAX_QUERIES])
    queries, k = trial.queries.take(rows), served.quality.k if served.quality else 10
    since = int(queries.time.min())

    requests = [r | {"k": np.full(len(r["user_id"]), k)} for r in names.requests(queries)]

    def measured(folder: str) -> Quality:
        # The staged model is loaded already. Optimising the other would cost more than it saves.
        answer = run(
            probe.answers, folder, "recommend_filtered", requests, optimised=folder == staged
        )
        hits = (answer["item_ids"] == as_ids(names.items, queries.item)[:, None]).any(1)
        return Quality(since=since, queries=len(rows), k=k, recall=hits.mean())

    new_live = measured(staged)
    try:
        with versions.on_local_disk(versions.path(output, served.version)) as folder:
            old_live = measured(folder)
    except probe.ProbeFailed:
        return f"Version {served.version} does not load here, so quality was not compared."

    new = new_live.model_copy(update={"recall": recall(trial.ranks[rows], k)})
    old = served.quality if served.quality and not is_live else old_live
    # A trial from further back loses for its age alone. Then the staged model must lose too.
    is_older = trial.since < (served.learned_until if is_live else old.since)
    fell = _fell(old, new, max_drop) and (not is_older or new_live.recall < old_live.recall)
    if is_live and _fell(old, new_live, max_drop):
        fell, new = True, new_live
    summary = (
        f"Recall@{k} on {len(rows):,} recent events is {new.recall:.3f}, "
        f"against {old.recall:.3f} for version {served.version}."
    )
    if fell:
        raise PublishRefused(
            f"quality fell by more than `publish.max_quality_drop` ({max_drop}). {summary} "
            "Check the newest log files and any change to the config, or raise that setting."
        )
    return summary


def _fell(old: Quality, new: Quality, max_drop: float) -> bool:
    noise = sum(q.recall * (1 - q.recall) / q.queries for q in (old, new)) ** 0.5
    return old.recall - new.recall > max(max_drop * old.recall, STANDARD_ERRORS * noise)
