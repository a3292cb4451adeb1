"""Held-out queries, in the form that the model reads."""

import numpy as np

from trainer.evaluation.queries import Queries
from trainer.inputs.batch import QueryInputs, Ragged
from trainer.inputs.history import Events


def model_inputs(queries: Queries) -> tuple[QueryInputs, Events]:
    starts = np.unique(queries.past_starts)
    lengths = np.diff(starts, prepend=0, append=len(queries.past_items))
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    events = Events.of_log(owners, queries.past_items.astype(np.int32), queries.past_types)
    columns = (queries.user, queries.seed_item, queries.past_starts, queries.past_ends)
    context = QueryInputs.of_strangers(len(queries))[-2:]
    if bags := queries.context:
        splits = bags.splits.astype(np.int32)
        context = Ragged(splits, bags.values), Ragged(splits, bags.weights)
    user, seed_item, start, stop = (column.astype(np.int32) for column in columns)
    return QueryInputs(user, seed_item, start, stop, *context), events
