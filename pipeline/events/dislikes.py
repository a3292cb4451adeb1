"""Gathers the dislikes among the stored events into one table, for the export to read."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from configs.section import fingerprint
from pipeline.events.segments import is_dislike
from pipeline.events.withdrawals import covered
from pipeline.events.work import Work
from transforms.storage.events import Segment, Source, StoredDislikes
from transforms.storage.manifest import day_name

_PAIR = ["user", "item"]


def gather_dislikes(
    sources: Sequence[Source], before: StoredDislikes | None, work: Work
) -> StoredDislikes | None:
    """The distinct pairs of user and item. Where files were only added, only those are read."""
    segments = [s for source in sources if source.is_used for s in source.segments if s.disliked]
    if not segments:
        return None
    inputs = _inputs(segments, work)
    if before and before.inputs == inputs:
        return before
    new = [segment for segment in segments if work.run in segment.file.name]
    older = [segment for segment in segments if work.run not in segment.file.name]
    if before and before.inputs == _inputs(older, work):
        tables = [work.store.read(before.file), *(_pairs(segment, work) for segment in new)]
    else:
        tables = [_pairs(segment, work) for segment in segments]
    pairs = pa.concat_tables(tables).group_by(_PAIR).aggregate([])
    pairs = pairs.sort_by([(name, "ascending") for name in _PAIR])
    file, digest = work.store.write_with_digest(work.name("index/dislikes"), pairs)
    return StoredDislikes(file, digest, inputs)


def _inputs(segments: Sequence[Segment], work: Work) -> str:
    return fingerprint(sorted(segment.file.name for segment in segments), work.withdrawals)


def _pairs(segment: Segment, work: Work) -> pa.Table:
    rows = work.store.read(segment.file)
    rows = rows.filter(is_dislike(rows))
    withdrawn = {each.day for each in work.withdrawals}
    days = [day for day in segment.disliked if day_name(day) not in withdrawn]
    kept = np.isin(rows["day"].to_numpy(), days) & ~covered(rows, work.withdrawals, work.config.log)
    return rows.filter(kept).select(_PAIR).cast(pa.schema(dict.fromkeys(_PAIR, pa.large_string())))
