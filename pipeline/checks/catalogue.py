"""How much of the recent traffic a new catalogue would stop serving."""

import numpy as np
import pyarrow as pa

from transforms.arrays import positions_in

MOST_DROPPED = 0.25  # of the recent events on items that are served
_FEWEST_EVENTS = 50


def fault(recent: pa.Array, served: pa.Array, listed: pa.Array) -> str | None:
    """Why the catalogue should be held, or None.

    Args:
        recent: the item of each recent event.
        served: the ids of the catalogue in use.
        listed: the ids of the new one.
    """
    was, now = (positions_in(recent, ids) >= 0 for ids in (served, listed))
    # What the new items bring makes up for what the old ones take, as on a news site.
    lost = int(was.sum() - now.sum())
    if lost < _FEWEST_EVENTS or lost <= MOST_DROPPED * was.sum():
        return None
    dropped = np.sum(positions_in(served, listed) < 0)
    return (
        f"It drops {dropped:,} of the {len(served):,} items, and with them "
        f"{lost / was.sum():.0%} of the recent events."
    )
