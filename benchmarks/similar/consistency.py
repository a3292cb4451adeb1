"""Error of the naive and IPS estimates of P(c | s): python -m benchmarks.similar.consistency"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.timing import table
from trainer.similar.model import ItemData, PropensityModel
from trainer.similar.signals import CandidateValue
from transforms.cooccurrence.counts import PairCounts
from transforms.cooccurrence.sessions import SameSession

ITEMS, TOPICS = 60, 6


def count_pairs(rule: SameSession, sessions: np.ndarray, items: np.ndarray) -> PairCounts:
    """What the Beam job would store, for events that are in memory."""
    counter = rule.counter(sessions, items)
    pairs = counter.count(np.arange(rule.items))
    return PairCounts(rule.strongest(pairs, counter.totals), counter.totals)


@dataclass(frozen=True)
class World:
    """A session has one topic and wants items independently. The log shows only some of them."""

    wanted: np.ndarray  # [topics, items]
    released: np.ndarray
    propensity: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator) -> "World":
        on_topic = np.arange(ITEMS) % TOPICS == np.arange(TOPICS)[:, None]
        wanted = np.where(on_topic, 0.5, 0.1) * rng.uniform(0.8, 1.2, ITEMS)
        released = rng.uniform(1990, 2020, ITEMS)
        return cls(wanted, released, propensity=np.exp(0.1 * (released - 2020)))

    def conditional(self) -> np.ndarray:
        """The true P(c wanted | s wanted), as [s, c]."""
        return self.wanted.T @ self.wanted / self.wanted.sum(0)[:, None]

    def observe(self, sessions: int, rng: np.random.Generator) -> ItemData:
        chances = (self.wanted * self.propensity).astype(np.float32)
        seen = rng.random((sessions, ITEMS), np.float32) < chances[rng.choice(TOPICS, sessions)]
        counts = count_pairs(SameSession(ITEMS, ITEMS, ITEMS, seed=0), *np.nonzero(seen))
        return ItemData(counts, np.arange(ITEMS), {"release year": self.released})


def errors(sessions: int) -> dict[str, float]:
    """The mean absolute error over all pairs, with the true propensities and with none."""
    rng = np.random.default_rng(0)
    world, items = World.random(rng), np.arange(ITEMS)
    model = PropensityModel.of(world.observe(sessions, rng), "paper")
    model = replace(
        model, signals={"inverse propensity": CandidateValue(items, -np.log(world.propensity))}
    )
    pairs = ~np.eye(ITEMS, dtype=bool)
    return {
        name: float(np.abs(np.exp(model.scores(items, weight)) - world.conditional())[pairs].mean())
        for name, weight in {"Naive": np.zeros(1), "IPS": np.ones(1)}.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    sizes = [10**power for power in range(3, 6 if parser.parse_args().quick else 7)]
    table([{"Sessions": sessions, **errors(sessions)} for sessions in sizes])


if __name__ == "__main__":
    main()
