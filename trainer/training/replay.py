"""Teaches a trained model newer events, without letting it forget the older ones."""

import numpy as np
import pyarrow as pa

from trainer.training.learner import Learner

REPLAY_SHARE, REPLAY_EVENTS = 0.25, 300_000  # The recent past, from which examples are repeated.
PLENTY, FEWEST_EVENTS = 12, 50_000  # Random days of it are read, with so many times the new events.


class Replay:
    """Each pass over new examples mixes in as many from the recent past.

    Training in day order takes the events once, as they come.
    """

    def __init__(self, learner: Learner, since: int, passes: int, phase: str) -> None:
        self._learner, self._since, self._passes, self._phase = learner, since, passes, phase
        self._past: pa.RecordBatch | None = None

    def learn(self, since: int, until: int) -> None:
        if since >= until:
            return
        self._learner.count_until(until)
        for buffer in self._learner.read(since, until):
            self.learn_buffer(buffer)

    def learn_buffer(self, new: pa.RecordBatch) -> None:
        learner, settings = self._learner, self._learner.settings
        if not settings.shuffled:
            with learner.monitor.bar(self._phase, len(new)):
                learner.train(new, self._phase, in_day_order=True)
            return
        past = self._recent_past(new)
        repeated = min(len(new), len(past))
        counts = [np.bincount(part["item"], minlength=len(learner.active)) for part in (new, past)]
        steps = -(-(len(new) + repeated) // settings.batch_size)
        chance = inclusion(counts[0], counts[1], repeated, steps)
        with learner.monitor.bar(self._phase, self._passes * (len(new) + repeated)):
            for _ in range(self._passes):
                rows = learner.rng(2, learner.optimiser.steps).choice(len(past), repeated, False)
                learner.set_inclusion(chance)
                learner.train(pa.concat_batches([new, past.take(rows)]), self._phase)
        self._past = pa.concat_batches([past, new])[-REPLAY_EVENTS:]

    def _recent_past(self, like: pa.RecordBatch) -> pa.RecordBatch:
        if self._past is None:
            learner, timeline = self._learner, self._learner.counts.timeline
            earlier = float(timeline.position(self._since))
            events = min(REPLAY_SHARE * earlier, REPLAY_EVENTS)
            first = max(timeline.before(self._since, events), learner.pasts.since)
            share = max(PLENTY * (timeline.events - earlier), FEWEST_EVENTS) / max(events, 1)
            some_days = learner.rng(6, learner.optimiser.steps) if share < 1 else None
            buffers = learner.read(first, self._since, some_days, share)
            self._past = pa.concat_batches([like[:0], *buffers])
        return self._past


def inclusion(new: np.ndarray, past: np.ndarray, repeated: int, steps: int) -> np.ndarray:
    """Each item's chance of being in one of a pass's batches, from its counts.

    Every new example is in one of them, and `repeated` are drawn from the past. A day makes so few
    batches that long-run rates would miss its surges, and the model would learn to shun them.
    """
    drawn = repeated / max(past.sum(), 1)
    return (1 - (1 - 1 / steps) ** new * (1 - drawn / steps) ** past).astype(np.float32)
