"""A few queries and their recommendations, for a person to read."""

from collections import Counter

import numpy as np

from trainer.evaluation.queries import Queries
from trainer.evaluation.record import Example
from transforms.columns import Catalogue

EXAMPLES = 4
LINES = 5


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
