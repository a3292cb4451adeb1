"""The Beam job that counts how many sessions hold each pair of items."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

import apache_beam as beam
import numpy as np
from scipy.sparse import csr_array, vstack

from configs.config import Config
from pipeline.runner import beam_job
from transforms.cooccurrence.counts import count_pairs
from transforms.cooccurrence.sessions import memberships, session_matrix
from transforms.cooccurrence.stored import StoredCounts, counts_fingerprint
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
    neighbours = max(FEWEST_NEIGHBOURS, config.similar.pairs // items)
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
            | "CountPairs"
            >> beam.Map(_count, beam.pvalue.AsList(sessions), neighbours, stored, output)
        )
    stored.write(stored.path(output))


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
    neighbours: int,
    stored: StoredCounts,
    output: str,
) -> None:
    # The order of sessions decides ties for the last places, so it must not be the runner's.
    sessions = vstack([part for _, part in sorted(parts, key=itemgetter(0))], format="csr")
    seeds = range(*bounds)
    stored.write_range(output, seeds, count_pairs(sessions, seeds, neighbours))
