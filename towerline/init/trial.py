"""Reads the sampled files as a proposed config says, to tell how much of the log it keeps."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from configs.config import Config
from towerline.init.sample import sampled_paths
from transforms import reading


def tried(config: Config) -> list[str]:
    """What the config makes of the sampled rows, in sentences. It raises where a run would."""
    reading.check(config)
    log = config.log
    firsts = (next(reading.read_log(reading.Piece(p), log), None) for p in sampled_paths(log))
    batches = [batch for batch in firsts if batch]
    items = pa.concat_tables(batch.rows for batch in batches)["item"]
    set_aside = pa.concat_tables(batch.set_aside for batch in batches)
    rows = len(items) + len(set_aside)
    said = [f"This keeps {len(items):,} of the {rows:,} rows sampled ({len(items) / rows:.0%})."]
    reasons = Counter(set_aside["reason"].to_pylist())
    said += [f"  {count:,} set aside: {reason}" for reason, count in reasons.most_common(4)]
    if set_aside["malformed"].to_numpy().sum() > log.max_malformed * rows:
        said.append("That is too many malformed rows for a run: see `log.max_malformed`.")
    if config.items and len(items):
        ids = reading.read_entities(config.items).rows["id"].combine_chunks()
        share = pc.mean(pc.is_in(items, ids).cast(pa.int8())).as_py()
        said.append(f"The catalogue has the item of {share:.0%} of the rows kept.")
    return said
