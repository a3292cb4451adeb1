from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from trainer.evaluation.stage import names


def test_items_that_share_a_title_are_told_apart():
    catalogue = SimpleNamespace(
        ids=pa.array(["a", "b", "c", "d"]), titles=pa.array(["Milk", "Milk", "Tea", None])
    )
    shown = names(catalogue, np.array([0, 1, 2, 2, 3, -1]))
    assert shown == ["Milk (a)", "Milk (b)", "Tea", "Tea", "d"]
