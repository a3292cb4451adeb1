"""Every user's past, in memory. Imports no TensorFlow."""

import numpy as np

from trainer.training.checkpoint.settled import Settled
from transforms import pasts
from transforms.dataset import Dataset


class Pasts(pasts.Pasts):
    def __init__(
        self, dataset: Dataset, users: np.ndarray | None = None, since: int = pasts.LONG_AGO
    ):
        super().__init__(**vars(dataset.user_pasts(users, since)))

    @staticmethod
    def after(settled: Settled | None, dataset: Dataset) -> pasts.Pasts:  # type: ignore[override]
        if settled is None:
            return dataset.user_pasts()
        return dataset.user_pasts(since=settled.until).after(settled.pasts, settled.until)
