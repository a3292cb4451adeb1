"""Compares a new model with the one being served, query by query.

An exported model has learned every event, and would flatter itself on any of them. So each model
is represented by a state that had not yet learned the queries. The new one's is its trial. The
served one's is its checkpoint, or, for events that it has learned since, its evaluation. All these
ranks come from the trainer, with context and by exact search.

Where that gives too few pairs, both SavedModels answer requests that both have learned. If
the served one does not load, its checkpoint answers for it.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import tensorflow as tf

from configs.config import Config
from configs.errors import PublishRefused, UserError
from trainer.evaluation.stage import model_ranks
from trainer.export.release import gate, pairs
from trainer.export.release.pairs import MIN_QUERIES, MIN_USERS, Pairs
from trainer.export.requests import as_ids, as_requests
from trainer.inputs.queries import Queries, held_out
from trainer.ranking.exact import DEPTH, ranks_in, recall
from trainer.records import checkpoints
from trainer.records.changes import withdrawn_days
from trainer.records.evaluation import MODEL
from trainer.records.export import Evidence, Export, Quality, Refusal
from trainer.records.snapshot import Trial
from trainer.records.training import TrainingRecord
from trainer.training.ranker import score
from transforms.dataset import Dataset
from transforms.served import Served
from transforms.storage import versions

REQUESTS = 1000
LEARNED_DROP = 1 / 3
"""Recall on learned events also measures memory, so there only a fall beyond this share counts."""
POOLED_RUNS = 7


class QualityFell(PublishRefused):
    def __init__(self, comparison: str, max_drop: float, evidence: Evidence | None = None) -> None:
        super().__init__(
            f"quality fell by more than `publish.max_quality_drop` ({max_drop}). {comparison} "
            "Undo any change to the config, or withdraw a bad day. To publish it all the same, run "
            "once with --set publish.max_quality_drop=1."
        )
        self.comparison, self.evidence = comparison, evidence


def on_trial(trial: Trial, items: int) -> Quality | None:
    if len(trial.ranks) < MIN_QUERIES:
        return None
    k = pairs.cutoffs(items)[-1]
    return Quality(since=trial.since, queries=len(trial.ranks), k=k, recall=recall(trial.ranks, k))


@dataclass
class Comparison:
    config: Config
    dataset: Dataset
    training: TrainingRecord  # of the new model
    staged: Served
    served: Export

    def verdict(self) -> str:
        """Says how the two models compare, or raises `QualityFell`."""
        old, version = self._old, self.served.version
        if self.served.is_from(self.training):
            return f"It has the weights of version {version}."
        if old and old.settings.exclude_seen != self.training.settings.exclude_seen:
            return self._not_compared("`exclude_seen` changed, so they do different jobs")
        try:
            return self._on_held_out() or self._on_learned()
        except QualityFell as fall:
            if not (old and withdrawn_days(self.dataset, old)):
                raise
            return f"{fall.comparison} That version learned withdrawn events, so it must go."

    def _on_held_out(self) -> str | None:
        max_drop = self.config.publish.max_quality_drop
        found, is_staler = self._held_out_pairs()
        earlier = self._earlier_evidence()
        # A trial from further back loses for its age alone. That is held against new settings,
        # until newer events speak for them, but not against a retraining with the same ones.
        counted = ~is_staler | self._has_new_settings
        if earlier:
            counted &= found.queries.time >= earlier.until
        found = found.where(counted)
        if not earlier and not pairs.are_enough(found.queries):
            return None
        tallies = [*(earlier.tallies if earlier else ())]
        tallies += found.tallies(self._cutoffs) if len(found) else []
        tallies = [t for t in tallies if t.k in self._cutoffs][-POOLED_RUNS * len(self._cutoffs) :]
        if not tallies:
            return None
        total = pairs.pooled(tallies)
        comparison = pairs.described(total, self.served.version, "held-out events")
        if not pairs.fell(total, max_drop):
            return None if self._has_parents_trial else comparison
        if is_staler[counted].any():
            comparison += " The new model was tested in an older state, so later runs may clear it."
        evidence = Evidence(
            config=self.training.config,
            against=self._old.fingerprint if self._old else "",
            until=self.training.learned_until,
            tallies=tallies,
        )
        raise QualityFell(comparison, max_drop, evidence)

    def _on_learned(self) -> str:
        """Both SavedModels, on the newest events that both have learned."""
        config, version = self.config, self.served.version
        queries = self._learned_by_both()
        if not pairs.are_enough(queries):
            return self._not_compared(f"that needs {MIN_QUERIES} events by {MIN_USERS} users")
        served = self._served_ranks(queries)
        if served is None:
            return self._not_compared("neither that version nor its checkpoint loads here")
        tallies = Pairs(queries, served, self._ranks(self.staged, queries)).tallies(self._cutoffs)
        comparison = pairs.described(tallies, version, "events that both have learned")
        max_drop = config.publish.max_quality_drop
        if pairs.fell(tallies, max(max_drop, LEARNED_DROP)):
            raise QualityFell(comparison, max_drop)
        return comparison

    def _served_ranks(self, queries: Queries) -> np.ndarray | None:
        path, old = versions.path(self.config.output, self.served.version), self._old
        with suppress(UserError, tf.errors.OpError), versions.on_local_disk(path) as folder:
            return self._ranks(Served(folder, optimised=False), queries)
        if old and old.fits(self.dataset):
            with suppress(UserError):
                bare = replace(queries, context=None)
                return score(self.config, self.dataset, old, bare)[1].ranks
        return None

    def _held_out_pairs(self) -> tuple[Pairs, np.ndarray]:
        """Also says for which of them the new model's state is older than the served one's."""
        trial, old, served = self._trial, self._old, self.served
        queries = trial.queries
        ranks, frozen_at = np.zeros((2, len(queries)), np.int64)
        unlearned = queries.time >= served.learned_until
        frozen_at[unlearned] = served.learned_until
        if trial.before is not None and self.training.parent == served.checkpoint:
            ranks[unlearned] = trial.before[unlearned]
        elif old and old.fits(self.dataset) and unlearned.any():
            later = queries.take(np.flatnonzero(unlearned))
            ranks[unlearned] = score(self.config, self.dataset, old, later)[1].ranks
        # Within one line of updates, the served model's evaluation may be this very trial.
        if old and not unlearned.all() and old.first_run != self.training.first_run:
            own = self._measured(old)
            rows = pairs.same_events(queries, own.queries)
            ranks[rows >= 0], frozen_at[rows >= 0] = own.ranks[rows[rows >= 0]], own.since
        known = ranks > 0
        return Pairs(queries, ranks, trial.ranks).where(known), trial.since < frozen_at[known]

    def _measured(self, record: TrainingRecord) -> Trial:
        """The ranks behind a checkpoint's evaluation, which cover more events than its trial."""
        snapshot = record.snapshot()
        items = len(snapshot.item_vectors)
        active = np.append(self.dataset.catalogue().active, np.zeros(items, bool))[:items]
        found = model_ranks(snapshot, active, record.settings.exclude_seen, DEPTH)[MODEL]
        return Trial(snapshot.queries, snapshot.since, found)

    def _earlier_evidence(self) -> Evidence | None:
        """What the last runs found, where they refused the same new settings.

        One small day proves little, and would let a worse config through on its second try. A
        refusal that the data caused is not carried over: the next day is judged afresh.
        """
        refusal, old = Refusal.latest(self.config.output), self._old
        if not (refusal and refusal.evidence and old and self._has_new_settings):
            return None
        evidence = refusal.evidence
        is_same = evidence.against in (old.fingerprint, old.parent)  # An erasure makes a child.
        return evidence if is_same and evidence.config == self.training.config else None

    def _learned_by_both(self) -> Queries:
        until = min(self.served.learned_until, self.training.learned_until)
        since, events = until, 0
        for day in reversed(self.dataset.days):
            if day.first_time < until and events < 2 * REQUESTS:
                since, events = day.first_time, events + day.examples
        config = self.config
        return held_out(self.dataset, since, until, config.exclude_seen, REQUESTS, config.seed)

    def _ranks(self, model: Served, queries: Queries) -> np.ndarray:
        k = self._cutoffs[-1]
        requests = [request | {"k": [k]} for request in as_requests(self.dataset, queries)]
        lists = gate.answers(model, "recommend_filtered", requests)["item_ids"]
        return ranks_in(lists, as_ids(self.dataset.ids("items"), queries.item))

    def _not_compared(self, why: str) -> str:
        return f"Its quality was NOT compared with version {self.served.version}'s: {why}."

    @cached_property
    def _old(self) -> TrainingRecord | None:
        return checkpoints.of(self.config.output, self.served)

    @cached_property
    def _trial(self) -> Trial:
        return self.training.trial()

    @property
    def _has_parents_trial(self) -> bool:
        """An update that had nothing new to score is refused if its parent would be. But that
        trial says nothing of what the update learned, so it cannot pass it."""
        return bool(self.training.parent) and self._trial.before is None

    @property
    def _has_new_settings(self) -> bool:
        return self._old is not None and self._old.config != self.training.config

    @cached_property
    def _cutoffs(self) -> list[int]:
        return pairs.cutoffs(self.served.search.items)
