"""The interaction log in normal form."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.tables import Log
from transforms.reading import values
from transforms.reading.features import feature_columns, feature_fields, read_features
from transforms.reading.formats import Piece
from transforms.reading.sieve import Batch, Sieve, sieves
from transforms.reading.values import mask


def log_schema(log: Log) -> pa.Schema:
    """The same columns in any log, then `event` and the context. Times are UTC microseconds."""
    ids = [(name, pa.string()) for name in ("user", "item", "seed_item", "session")]
    facts = [("time", pa.int64()), ("reward", pa.float32()), ("label", pa.bool_())]
    facts += [("event", pa.string())] if log.event else []
    return pa.schema([*ids, *facts, *feature_fields(log.context, "context.")])


def read_log(piece: Piece, log: Log) -> Iterator[Batch]:
    """Streams a piece of the log. Each row it holds is either used or set aside."""
    id_columns = (log.user, log.item, log.seed_item, log.session)
    facts = (log.time, log.reward, log.label, log.event)
    wanted = (*id_columns, *facts, *feature_columns(log.context))
    for sieve in sieves(piece, log, wanted):
        user, item, seed_item, session = (
            sieve.ids(name) if name else pa.nulls(len(sieve), pa.string()) for name in id_columns
        )
        sieve.unused(mask(item.is_null()), "no item")
        anonymous = mask(user.is_null()) & mask(seed_item.is_null())
        sieve.unused(anonymous, "no user" if log.user else "no seed item")
        time = sieve.times(log.time) if log.time else pa.nulls(len(sieve), pa.int64())
        label = _labels(sieve, log.label)
        reward = _rewards(sieve, log, label)
        event = [sieve.ids(log.event).fill_null("")] if log.event else []
        context = read_features(sieve, log.context)
        columns = [user, item, seed_item, session, time, reward, label, *event, *context]
        yield sieve.finish(pa.table(columns, schema=log_schema(log)))


def _labels(sieve: Sieve, column: str | None) -> np.ndarray:
    if not column:
        return np.ones(len(sieve), bool)
    labels = values.flags(sieve.cells(column)).values
    sieve.malformed(mask(labels.is_null()), f"{column} is not 1 or 0, true or false, yes or no")
    return mask(labels)


def _rewards(sieve: Sieve, log: Log, chosen: np.ndarray) -> np.ndarray:
    """A row that was shown and skipped earned nothing, and has the weight 1."""
    if not log.reward:
        return np.ones(len(sieve), np.float32)
    if log.rewards:
        types, known = (
            pc.utf8_lower(values.ids(names).values)
            for names in (sieve.cells(log.reward), pa.array(list(log.rewards)))
        )
        found = pa.array(log.rewards.values(), pa.float64()).take(pc.index_in(types, known))
        missing = f"{log.reward} is not in `rewards`"
    else:
        found, missing = sieve.numbers(log.reward), "no reward"
    reward = np.where(chosen, found.to_numpy(zero_copy_only=False), 1)
    sieve.unused(np.isnan(reward), missing)
    sieve.unused(reward < 0, "negative reward")
    return np.clip(reward, 0, log.max_reward).astype(np.float32)
