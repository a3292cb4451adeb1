"""The Beam jobs that count pairs of items: within a session, and close together in time.

Both gather the events by session or by user, and then count one range of items in each task.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

import apache_beam as beam
import numpy as np
from scipy.sparse import csr_array, vstack

from configs.config import Config
from pipeline.runner import beam_job
from transforms.arrays import groups, stable_order
from transforms.cooccurrence import neighbours
from transforms.cooccurrence.counts import count_pairs
from transforms.cooccurrence.neighbours import Neighbours, PairCounter, Sequences
from transforms.cooccurrence.sessions import memberships, session_matrix
from transforms.cooccurrence.stored import StoredCounts, counts_fingerprint
from transforms.cooccurrence.stored_neighbours import StoredNeighbours
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files

EVENTS_A_PART = 1_000_000
SEEDS_A_FILE = 5000
FEWEST_NEIGHBOURS = 100

Members = tuple[np.ndarray, np.ndarray]
"""Sessions, and the item that each holds."""


def count(config: Config, beam_flags: Sequence[str] = ()) -> None:
    """Counts over the whole data set, unless the stored counts are current."""
    dataset = Dataset.open(config.output)
    if StoredCounts.current(config, dataset):
        return
    say("Counting co-occurrences.")
    output, items = config.output, len(dataset.ids("items"))
    stored = StoredCounts(
        fingerprint=counts_fingerprint(config, dataset),
        lineage=dataset.lineage,
        items=items,
        seeds_per_file=SEEDS_A_FILE,
    )
    kept = max(FEWEST_NEIGHBOURS, config.similar.pairs // items)
    periods = _periods(dataset)
    files.remove(stored.path(output))
    files.remove(stored.folder(output))
    with beam_job(beam_flags) as job:
        sessions = (
            job
            | "Periods" >> beam.Create(periods)
            | "ReadEvents" >> beam.FlatMap(_read, config.output, len(periods))
            | "GroupSessions" >> beam.GroupByKey()
            | "BoundSessions" >> beam.Map(_bound, config, items)
        )
        _ = (
            job
            | "SeedRanges" >> beam.Create([(seeds.start, seeds.stop) for seeds in stored.ranges()])
            | "CountPairs" >> beam.Map(_count, beam.pvalue.AsList(sessions), kept, stored, output)
        )
    stored.write(stored.path(output))


def count_neighbours(config: Config, beam_flags: Sequence[str] = ()) -> None:
    """Counts the second stage's table over the training days, unless the stored one will do.

    The trainer adds the later days itself, as it learns them.
    """
    dataset = Dataset.open(config.output)
    if not config.model.rescores or StoredNeighbours.usable(dataset):
        return
    until, periods = dataset.validation_from, _periods(dataset)
    items = dataset.manifest.entities["items"].count
    reach = neighbours.reach(dataset.manifest.rows_used)
    with beam_job(beam_flags) as job:
        sequences = (
            job
            | "Periods" >> beam.Create([(since, min(end, until)) for since, end in periods])
            | "ReadEvents" >> beam.FlatMap(_read_by_user, config.output, len(periods))
            | "GroupUsers" >> beam.GroupByKey()
            | "SortUsers" >> beam.MapTuple(_sequences)
        )
        parts = beam.pvalue.AsList(sequences)
        rows = (
            job
            | "Start" >> beam.Create([None])
            | "ItemRanges" >> beam.FlatMap(_item_ranges, parts, items, reach)
            | "ShareRanges" >> beam.Reshuffle()
            | "CountPairs" >> beam.ParDo(_CountNeighbours(items, reach), parts)
        )
        _ = (
            job
            | "End" >> beam.Create([config.output])
            | "Write" >> beam.Map(_write_neighbours, beam.pvalue.AsList(rows), until, items)
        )


def _read_by_user(
    period: tuple[int, int], output: str, parts: int
) -> Iterator[tuple[int, tuple[int, np.ndarray]]]:
    """Each element is a batch's first time, and its users, items, times and seed items."""
    for events in Dataset.open(output).interaction_batches(*period):
        columns = np.stack([events.user, events.item, events.time, events.seed_item])
        for part, rows in groups(np.where(events.label, events.user % parts, -1)):
            if part >= 0:
                yield part, (int(events.time[rows[0]]), columns[:, rows])


def _sequences(part: int, batches: Iterable[tuple[int, np.ndarray]]) -> tuple[int, Sequences]:
    columns = np.concatenate([each for _, each in sorted(batches, key=itemgetter(0))], 1)
    user, item, time, seed_item = columns[:, stable_order(columns[0])]
    known, item = user >= 0, item.astype(np.int32)
    by_user = Sequences.of(user[known], item[known], time[known], known[known])
    return part, Sequences.joined([by_user, Sequences.of_seeds(seed_item.astype(np.int32), item)])


def _joined(parts: list[tuple[int, Sequences]]) -> Sequences:
    # The order of the parts decides ties for the last places, so it must not be the runner's.
    return Sequences.joined(part for _, part in sorted(parts, key=itemgetter(0)))


def _item_ranges(
    _: None, parts: list[tuple[int, Sequences]], items: int, reach: int
) -> list[tuple[int, int]]:
    return (
        [(block.start, block.stop) for block in _joined(parts).blocks(items, reach)]
        if parts
        else []
    )


class _CountNeighbours(beam.DoFn):
    def __init__(self, items: int, reach: int) -> None:
        self.items, self.reach = items, reach
        self.counter: PairCounter | None = None

    def process(
        self, block: tuple[int, int], parts: list[tuple[int, Sequences]]
    ) -> Iterator[tuple[np.ndarray, ...]]:
        if self.counter is None:
            sequences = _joined(parts)
            self.totals = neighbours.totals_of(sequences, self.items)
            self.counter = PairCounter(sequences, self.totals, self.reach)
        rows, pairs = self.counter.count(range(*block))
        best = neighbours.strongest(pairs, self.totals, neighbours.width(self.items))
        yield rows, *best, self.totals[rows]


def _write_neighbours(
    output: str, blocks: list[tuple[np.ndarray, ...]], until: int, items: int
) -> None:
    table = Neighbours.empty(items, neighbours.width(items))
    for rows, *columns in blocks:
        table.items[rows], table.counts[rows], table.totals[rows] = columns
    StoredNeighbours.save(Dataset.open(output), until, table)


def _periods(dataset: Dataset) -> list[tuple[int, int]]:
    """Spans of whole days with about `EVENTS_A_PART` events, as (since, until)."""
    before = np.cumsum([0, *(day.examples for day in dataset.days[:-1])])
    firsts = np.unique(before // EVENTS_A_PART, return_index=True)[1]
    starts = [dataset.days[day].first_time for day in firsts]
    return list(zip(starts, [*starts[1:], dataset.days[-1].last_time + 1], strict=True))


def _read(period: tuple[int, int], output: str, parts: int) -> Iterator[tuple[int, Members]]:
    """Sends all of a session's events to one part, whichever days they fall on."""
    for events in Dataset.open(output).interaction_batches(*period):
        sessions, items = memberships(events)
        owners = sessions % parts
        for part in np.unique(owners).tolist():
            yield part, (sessions[owners == part], items[owners == part])


def _bound(
    group: tuple[int, Iterable[Members]], config: Config, item_count: int
) -> tuple[int, csr_array]:
    part, members = group
    sessions, items = map(np.concatenate, zip(*members, strict=True))
    most = config.similar.session_items
    return part, session_matrix(sessions, items, item_count, most, config.seed)


def _count(
    bounds: tuple[int, int],
    parts: list[tuple[int, csr_array]],
    kept: int,
    stored: StoredCounts,
    output: str,
) -> None:
    # The order of sessions decides ties for the last places, so it must not be the runner's.
    sessions = vstack([part for _, part in sorted(parts, key=itemgetter(0))], format="csr")
    seeds = range(*bounds)
    stored.write_range(output, seeds, count_pairs(sessions, seeds, kept))
