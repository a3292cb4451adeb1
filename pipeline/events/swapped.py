"""Which rows are an erased user's, when a sender may have swapped the user and item columns.

Users and items may both be numbered from 1, so an id in the item column proves little by itself.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from configs.errors import UserError
from pipeline.events.blocklist import Blocklist
from transforms.arrays import positions_in
from transforms.dataset import Dataset
from transforms.hashing import hash_column
from transforms.storage.manifest import Manifest, day_name

SHARED_IDS = 0.01  # Users and items that share more of their ids than this are numbered alike.
MAJORITY = 5  # A swapped day has so many times more ids in the wrong column than in the right one.


def erased_rows(
    rows: pa.Table, blocklist: Blocklist, output: str, is_used: bool = True
) -> np.ndarray:
    """`rows` has a `user`, an `item` and a `day`. `is_used` is false for superseded rows."""
    theirs, as_item = blocklist.holds(rows["user"]), blocklist.holds(rows["item"])
    if not as_item.any():
        return theirs
    try:
        dataset = Dataset.open(output)
        users, items = dataset.ids("users"), dataset.ids("items")
    except UserError:  # The data set is being built again, so nothing tells the columns apart.
        return theirs
    user_side, item_side = (_side(rows[name], users, items) for name in ("user", "item"))
    shared = np.sum(positions_in(items, users) >= 0)
    if shared <= SHARED_IDS * min(len(users), len(items)):
        return theirs | (as_item & (user_side <= 0) & (item_side >= 0))
    days = _swapped_days(rows, np.append(user_side, -item_side))
    if is_used:  # A guess must not delete an event that the model learns from.
        days = [day for day in days if day_name(day) in _days_left_out(dataset.manifest)]
    return theirs | (as_item & np.isin(rows["day"].to_numpy(), days))


def _side(ids: pa.ChunkedArray, users: pa.Array, items: pa.Array) -> np.ndarray:
    """1 for an id that only a user has, -1 for one that only an item has, and else 0."""
    return (positions_in(ids, users) >= 0).astype(int) - (positions_in(ids, items) >= 0)


def _swapped_days(rows: pa.Table, fit: np.ndarray) -> list[int]:
    """`fit` is, for each user and then each item, 1 if it is in its column and -1 if in the other.

    Each id counts once a day, or one new user with many events could outvote the rest.
    """
    ids = np.append(hash_column(rows["user"]), hash_column(rows["item"]))
    votes = pd.DataFrame({"day": np.tile(rows["day"], 2), "id": ids, "fit": fit}).drop_duplicates()
    wrong, right = ((votes["fit"] == side).groupby(votes["day"]).sum() for side in (-1, 1))
    return wrong.index[wrong >= MAJORITY * (right + 1)].tolist()


def _days_left_out(manifest: Manifest) -> set[str]:
    return {held.name for held in manifest.held} | {each.day for each in manifest.withdrawals}
