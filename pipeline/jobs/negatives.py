"""A log's distinct positives and their balanced negatives, as one CSV file.

Balance is a property of the whole log, so the draw runs in one process rather than as a Beam job.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from configs.config import Config
from configs.errors import UserError
from transforms.dataset import Dataset
from transforms.negatives import balanced_negatives
from transforms.negatives.drawing import cells
from transforms.runtime.progress import say
from transforms.spreadsheet import write_csv
from transforms.storage import files

ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Written:
    positives: int
    negatives: int
    shortfall: int


def write_negatives(config: Config, to: str) -> Written:
    """Writes `user,item,label`, user by user: 1 for a positive and 0 for a negative."""
    if config.log.user is None:
        raise UserError("Negatives are balanced for each user. Set `log.user` to their column.")
    dataset = Dataset.open(config.output)
    tables = [table.path for table in (config.items, config.users) if table]
    logs = [source.path for source in dataset.manifest.sources]
    if to in (*logs, *tables, config.similar.labels):
        raise UserError(f"{to} is one of the config's inputs. Write the negatives elsewhere.")
    user_ids, item_ids = dataset.ids("users"), dataset.ids("items")
    pasts = dataset.user_pasts()
    users, items = pasts.owners(), pasts.items
    drawn = balanced_negatives(users, items, config.seed)
    shape = (len(user_ids), len(item_ids))
    positives, negatives = cells(users, items, shape), cells(drawn.users, drawn.items, shape)
    signs = (positives.astype(np.int8) - negatives.astype(np.int8)).tocoo()

    def pieces() -> Iterator[pa.Table]:
        for start in range(0, max(signs.nnz, 1), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            user, item = user_ids.take(signs.row[rows]), item_ids.take(signs.col[rows])
            label = (signs.data[rows] > 0).astype(np.int8)
            yield pa.table({"user": user, "item": item, "label": label})

    with files.writing(to) as file:
        write_csv(file, pieces())
    say(f"Wrote {positives.nnz:,} positives and {negatives.nnz:,} negatives to {to}.")
    if drawn.shortfall:
        say(
            f"The shortfall of {drawn.shortfall:,} is the least possible: some items or users "
            "have too many positives to be matched."
        )
    return Written(int(positives.nnz), int(negatives.nnz), drawn.shortfall)
