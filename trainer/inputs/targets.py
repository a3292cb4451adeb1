"""Which events the model is asked to predict, and how much each weighs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

REWARD_QUANTILE = 0.999


def is_target(
    label: np.ndarray, reward: np.ndarray, repeat: np.ndarray, exclude_seen: bool
) -> np.ndarray:
    return label & (reward > 0) & ~(repeat & exclude_seen)


@dataclass(frozen=True)
class Rewards:
    """Rewards are capped, so that one cannot swamp the rest, and scaled to a mean of 1."""

    cap: float
    mean: float

    @classmethod
    def of(cls, rewards: np.ndarray) -> Self:
        rewards = rewards[rewards > 0]
        if not len(rewards):
            return cls(np.inf, 1.0)
        cap = float(np.quantile(rewards, REWARD_QUANTILE, method="lower"))
        return cls(cap, float(np.minimum(rewards, cap).mean()))

    def weights(self, rewards: np.ndarray) -> np.ndarray:
        return (np.minimum(rewards, self.cap) / self.mean).astype(np.float32)
