"""However a sender delivers its files, the events in use are those that it delivered."""

import random
import shutil

import pytest

from pipeline.events import segments, sources
from pipeline.events.rewrites import moved
from pipeline.planning.inventory import take_inventory
from pipeline.preprocess.status import find_changes
from transforms.reading import Piece, list_files
from transforms.storage.manifest import Manifest

START, DAY = 1_704_067_200, 86_400


class Receiver:
    """The job's steps up to the inventory, without Beam, which would take a second a delivery."""

    def __init__(self, shop):
        self.shop, self.sources, self.runs, self.ever = shop, [], 0, set()

    def deliver(self, name, rows, share=1):
        """Writes a file, or the first part of its bytes, and reads what is new."""
        self.shop.write(name, rows, ("time", "clicked", "user", "item"))
        path = self.shop.log / name
        path.write_bytes(path.read_bytes()[: max(int(path.stat().st_size * share), 24)])
        return self.read()

    def read(self):
        self.runs += 1
        config = self.shop.config(log={"max_malformed": 1}, data={"task_events": 250})
        work = find_changes(config, last=Manifest(unapplied=str(self.runs))).work
        raw = list_files(config.log)
        if getattr(self, "path", config.log.path) != config.log.path:
            self.sources = moved(self.sources, {file.path for file in raw})
        self.path = config.log.path
        versions = {source.path: [] for source in [*self.sources, *raw]}
        for source in self.sources:
            versions[source.path].append((False, source))
        seen = {(s.path, s.size, s.modified) for s in self.sources if s.is_current}
        for file in raw:
            if (file.path, file.size, file.modified) not in seen:
                parts = segments.store_piece(work, file, Piece(file.path))
                versions[file.path] += [(True, part) for part in parts]
        settled = [sources.settle(each, work) for each in versions.values()]
        found = take_inventory(Manifest(), settled, work, {file.path: False for file in raw})
        self.sources, self.superseded = found.sources, sum(found.superseded.values())
        stored = self.rows(work, self.sources)
        assert self.ever <= stored, "an event was deleted"
        self.ever = stored
        return {
            row for row in self.rows(work, [s for s in self.sources if s.is_used]) if row[0] > DAY
        }

    @staticmethod
    def rows(work, sources):
        tables = (work.store.read(part.file) for source in sources for part in source.segments)
        columns = (
            [table[name].to_pylist() for name in ("time", "user", "item")] for table in tables
        )
        return {
            (time // 10**6, 1, *ids) for each in columns for time, *ids in zip(*each, strict=True)
        }


def day(number, events=100, tick=1):
    draw = random.Random(number)
    times = (START + number * DAY + draw.randrange(DAY) // tick * tick for _ in range(events))
    return sorted({(t, 1, f"u{draw.randrange(500)}", f"i{draw.randrange(500)}") for t in times})


def joined(days):
    return [row for each in days for row in each]


@pytest.mark.parametrize("seed", [0, 1, 3, 14])
@pytest.mark.parametrize("window", ["a file a day", 1, 3, 100])
def test_a_seeded_sender(shop, window, seed):
    """Its file holds the last `window` days' batches, each with rows that are a day late."""
    draw, receiver = random.Random(f"{window}{seed}"), Receiver(shop)
    tick, late_share = draw.choice([1, 1, DAY]), draw.choice([0, 0.08])
    batches, late = [], []
    for number in range(7):
        rows = (
            day(number, draw.randint(80, 140), tick) if not number or draw.random() < 0.85 else []
        )
        batches.append(late)
        late = [row for row in rows if draw.random() < late_share]
        batches[-1] += [row for row in rows if row not in late]
        name, size = (f"{number}.csv", 1) if window == "a file a day" else ("log.csv", window)
        undated = [(0, 1, "u1", "i1")] * (draw.random() < 0.3)

        def content(undated=undated, size=size):
            return undated + joined(batches[-size:])

        if number and draw.random() < 0.4:
            receiver.deliver(name, content(), share=draw.random())
        if len(batches[-1]) > 50 and draw.random() < 0.4:
            wrong = [(time, 1, "bot", "wrong") for time, *_ in draw.sample(batches[-1][15:], 5)]
            receiver.deliver(name, content() + wrong)
        assert receiver.deliver(name, content()) == set(joined(batches)), number

        mishap = draw.choice(["re-sent", "renamed", "moved", None, None])
        if mishap == "re-sent":
            shutil.copy(shop.log / name, shop.log / f"again-{number}.csv")
        elif mishap == "renamed":
            (shop.log / name).rename(shop.log / f"done-{number}.csv")
        elif mishap == "moved":
            shop.log = shutil.copytree(shop.log, shop.folder / f"log-{number}")
        assert receiver.read() == set(joined(batches)), (number, mishap)


A, B, C, D = (day(number) for number in range(4))
JUNK = [(time, 1, user, "junk") for time, _, user, _ in day(0, 1000)]
CORRECTIONS = {
    "its first row removed": (A, A[1:]),
    "its last row removed": (A, A[:-1]),
    "its first and last rows changed": (A, [(*A[0][:3], "x"), *A[1:-1], (*A[-1][:3], "x")]),
    "junk removed": (A + JUNK, A),
    "junk removed as the day goes on": (A[:60] + [r for r in JUNK if r[0] < A[59][0]], A),
    "swapped columns mended": ([(t, 1, item, user) for t, _, user, item in A], A),
    "all dates moved": (A, [(time + DAY, *rest) for time, *rest in A]),
    "one date mended": ([(A[0][0] - 9 * DAY, *A[0][1:]), *A[1:]], A),
    "a day taken from the middle": (A + B + C, A + C),
    "the last day taken off": (A + B + C, A + B),
    "a row removed as a day is added": (A + B, A[:50] + A[51:] + B + C),
}


@pytest.mark.parametrize("case", CORRECTIONS)
def test_a_correction_supersedes_what_it_lacks(shop, case):
    receiver, (before, after) = Receiver(shop), CORRECTIONS[case]
    receiver.deliver("log.csv", before)
    assert receiver.deliver("log.csv", after) == set(after)
    assert receiver.superseded == len(set(before) - set(after))


DELIVERIES = {
    "by the hour": [A[:30], A[30:60], A[60:]],
    "by the hour, overlapping": [A[:40], A[30:70], A[60:]],
    "a window of rows": [(A + B + C)[start : start + 200] for start in (0, 3, 50, 100)],
    "cut at noon": [A[50:] + B[:50], B[50:] + C[:50]],
    "an earlier period": [C, A],
    "some rows sent again": [A, A[::5] + B[:5]],
    "an outage sent a day late": [A[:40] + A[55:] + A[40:55] + B, A[40:55] + B + C],
    "a long file half written": [A + B + C + D, A + B[:10]],
    "a window half written, and not read again": [A + B, B[:40], C + D],
    "a window half written, newest first": [(A + B + C)[::-1], (C[50:] + D)[::-1]],
    "a window read when it held only late rows": [A + B + C, A[::12] + B[:12], A[::12] + B + C + D],
    "unordered and half written": [A + B + C, (B + C + D)[::2], C + D + B],
}


@pytest.mark.parametrize("case", DELIVERIES)
def test_a_file_that_moves_on_loses_nothing(shop, case):
    receiver = Receiver(shop)
    *_, in_use = (receiver.deliver("log.csv", rows) for rows in DELIVERIES[case])
    assert in_use == set(joined(DELIVERIES[case]))
