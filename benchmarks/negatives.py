"""Time and memory of balanced negatives: python -m benchmarks.negatives [--quick]"""

import argparse

import numpy as np

from benchmarks.timing import median_seconds, peak_gb, table
from transforms.negatives import balanced_negatives


def zipf_positives(count: int, exponent: float) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs: 20 a user on average with a heavy tail, and Zipf's law over the items."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(sigma=1.2, size=count // 20)
    popularity = np.arange(1, count // 100 + 1) ** -exponent
    draws = 3 * count
    users = np.repeat(np.arange(len(activity)), rng.multinomial(draws, activity / activity.sum()))
    items = np.repeat(
        np.arange(len(popularity), dtype=np.int32),
        rng.multinomial(draws, popularity / popularity.sum()),
    )
    rng.shuffle(items)
    users *= len(popularity)
    users += items
    users.sort()
    keys = users[np.append(True, users[1:] != users[:-1])]
    rng.shuffle(keys)
    users, items = np.divmod(keys[:count], len(popularity))
    return users.astype(np.int32), items.astype(np.int32)


def measure(count: int, exponent: float) -> dict[str, object]:
    users, items = zipf_positives(count, exponent)
    shortfalls = []
    seconds = median_seconds(
        lambda: shortfalls.append(balanced_negatives(users, items).shortfall), repeats=1
    )
    return {
        "Zipf exponent": exponent,
        "Positives": len(users),
        "Users who like the top item": f"{np.mean(items == 0) * len(users) / (count // 20):.0%}",
        "Shortfall": shortfalls[0],
        "Seconds": seconds,
        "Peak GB": peak_gb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count = 1_000_000 if parser.parse_args().quick else 10_000_000
    table([measure(count, exponent) for exponent in (0.7, 1.0, 1.2)])


if __name__ == "__main__":
    main()
