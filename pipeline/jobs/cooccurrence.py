"""The Beam job that counts pairs of items, by any `PairRule`.

It groups the events into parts of whole users or sessions, counts within each part, and sums the
parts' counts by range of items. A worker holds one part, or one range.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add, itemgetter

import apache_beam as beam
import numpy as np
from scipy.sparse import csr_array

from configs.config import Config
from pipeline.runner import LocalRunner, beam_job
from transforms.arrays import groups
from transforms.cooccurrence.counts import PairCounter, PairRule, item_ranges
from transforms.cooccurrence.neighbours import CloseInTime, reach, width
from transforms.cooccurrence.sessions import SameSession
from transforms.cooccurrence.stored import (
    StoredCounts,
    StoredNeighbours,
    StoredPairs,
    counts_fingerprint,
)
from transforms.dataset import Dataset
from transforms.runtime.progress import say

EVENTS_A_PART = 1_000_000
FEWEST_NEIGHBOURS = 100

Bounds = tuple[int, int]
"""The start and stop of a period, or of a range of items."""
EventBatch = tuple[tuple[int, int], list[np.ndarray]]
"""A batch's place in the log, and the columns of its events that belong to one part."""


def count(config: Config, beam_flags: Sequence[str] = ()) -> None:
    """Counts the sessions that hold each pair, unless the stored counts are current."""
    dataset = Dataset.open(config.output)
    if StoredCounts.current(config, dataset):
        return
    say("Counting co-occurrences.")
    items = dataset.manifest.entities["items"].count
    kept = max(FEWEST_NEIGHBOURS, config.similar.pairs // items)
    rule = SameSession(items, kept, config.similar.session_items, config.seed)
    fingerprint = counts_fingerprint(config, dataset)
    stored = StoredCounts(fingerprint=fingerprint, items=items, lineage=dataset.lineage)
    PairJob(rule, stored, config.output).run(dataset.days[-1].last_time + 1, beam_flags)


def count_neighbours(config: Config, beam_flags: Sequence[str] = ()) -> None:
    """Counts the second stage's table over the training days, unless the stored one will do.

    The trainer adds the later days itself, as it learns them.
    """
    dataset = Dataset.open(config.output)
    if not config.model.rescores or StoredNeighbours.usable(dataset):
        return
    until, items = dataset.validation_from, dataset.manifest.entities["items"].count
    rule = CloseInTime(items, width(items), reach(dataset.manifest.rows_used))
    fingerprint = dataset.fingerprint_before(until)
    stored = StoredNeighbours(fingerprint=fingerprint, items=items, until=until)
    PairJob(rule, stored, config.output).run(until, beam_flags)


@dataclass(frozen=True)
class PairJob:
    rule: PairRule
    stored: StoredPairs
    output: str

    def run(self, until: int, beam_flags: Sequence[str]) -> None:
        """Counts the events before `until`, in place of what was stored."""
        periods = _periods(Dataset.open(self.output), until)
        self.stored.clear(self.output)
        with beam_job(beam_flags) as job:
            part_count = _part_count(job, len(periods))
            parts = (
                job
                | "Periods" >> beam.Create(periods)
                | "ReadEvents" >> beam.FlatMap(self._read, part_count)
                | "GroupEvents" >> beam.GroupByKey()
                | "Parts" >> beam.Values()
            )
            if part_count == 1:
                _ = parts | "CountAndWrite" >> beam.Map(self._count_only_part)
            else:
                tally = beam.pvalue.AsSingleton(
                    parts | "Tally" >> beam.Map(self._tally) | beam.CombineGlobally(sum)
                )
                _ = (
                    parts
                    | "CountPairs" >> beam.FlatMap(self._count_part, tally)
                    | "GroupRanges" >> beam.GroupByKey()
                    | "SumAndWrite" >> beam.Map(self._sum, tally)
                )
        self.stored.commit(self.output)

    def _read(self, period: Bounds, part_count: int) -> Iterator[tuple[int, EventBatch]]:
        """Sends all of a group's events to one part, whichever days they fall on."""
        for number, events in enumerate(Dataset.open(self.output).interaction_batches(*period)):
            group, columns = self.rule.columns(events)
            for part, rows in groups(group % part_count):
                yield part, ((period[0], number), [column[rows] for column in columns])

    def _counter(self, part: Iterable[EventBatch]) -> PairCounter:
        in_order = (columns for _, columns in sorted(part, key=itemgetter(0)))
        return self.rule.counter(*map(np.concatenate, zip(*in_order, strict=True)))

    def _tally(self, part: Iterable[EventBatch]) -> np.ndarray:
        """[2, N]: each item's total, and the most entries that the part sends for it."""
        counter = self._counter(part)
        return np.array([counter.totals, counter.sizes], np.int64)

    def _count_part(
        self, part: Iterable[EventBatch], tally: np.ndarray
    ) -> Iterator[tuple[Bounds, csr_array]]:
        counter = self._counter(part)
        for bounds in item_ranges(tally[1]):
            yield bounds, counter.count(np.arange(*bounds))

    def _sum(self, group: tuple[Bounds, Iterable[csr_array]], tally: np.ndarray) -> None:
        bounds, counts = group
        self._write(bounds, reduce(add, counts), tally[0])

    def _count_only_part(self, part: Iterable[EventBatch]) -> None:
        """Its counts are already the sums, so nothing more is shuffled."""
        counter = self._counter(part)

        def finish(bounds: Bounds) -> None:
            self._write(bounds, counter.count(np.arange(*bounds)), counter.totals)

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(finish, item_ranges(counter.sizes)))

    def _write(self, bounds: Bounds, pairs: csr_array, totals: np.ndarray) -> None:
        start, stop = bounds
        kept = self.rule.strongest(pairs, totals)
        self.stored.write_range(self.output, start, kept, totals[start:stop])


def _part_count(job: beam.Pipeline, periods: int) -> int:
    """The local runner holds all that is grouped in one process. There, more parts would only add
    their counts, which are many times the size of the events."""
    return 1 if isinstance(job.runner, LocalRunner) else periods


def _periods(dataset: Dataset, until: int) -> list[Bounds]:
    """Spans of whole days with about `EVENTS_A_PART` events, of which the last ends at `until`."""
    days = [day for day in dataset.days if day.first_time < until]
    examples = np.array([day.examples for day in days])
    firsts = np.unique((np.cumsum(examples) - examples) // EVENTS_A_PART, return_index=True)[1]
    return list(pairwise([*(days[first].first_time for first in firsts), until]))
