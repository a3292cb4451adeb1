"""Reading a log into normal form, beside pandas making the same three columns."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.timing import median_seconds, peak_gb, table
from configs.sections.tables import Log
from transforms import reading


def write_logs(folder: Path, events: int) -> list[Path]:
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(1_700_000_000, 1_710_000_000, events))
    ids = {
        "user": random.integers(0, events // 20, events),
        "item": random.zipf(1.2, events) % 10**6,
    }
    epoch = pa.table({**ids, "time": seconds})
    iso = pa.table({**ids, "time": seconds.astype("datetime64[s]")})
    plain = csv.WriteOptions(quoting_style="none")
    csv.write_csv(epoch, folder / "epoch.csv", plain)
    csv.write_csv(iso, folder / "iso.csv", plain)
    pq.write_table(epoch, folder / "epoch.parquet")
    epoch.to_pandas().to_json(folder / "epoch.jsonl", orient="records", lines=True)
    return sorted(folder.iterdir())


def with_towerline(path: Path) -> int:
    log = Log(path=str(path), user="user", item="item", time="time")
    return sum(len(batch.rows) for batch in reading.read_log(reading.Piece(log.path), log))


def with_pandas(path: Path, engine: str) -> int:
    text = {"user": str, "item": str}
    if path.suffix == ".csv":
        frame = pd.read_csv(path, dtype=text, engine=engine)
    elif path.suffix == ".jsonl":
        frame = pd.read_json(path, lines=True, engine="pyarrow").astype(text)
    else:
        frame = pd.read_parquet(path).astype(text)
    return len(pd.to_datetime(frame["time"], unit=None if path.stem == "iso" else "s", utc=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    events = 200_000 if parser.parse_args().quick else 2_000_000
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for path in write_logs(Path(folder), events):
            assert with_towerline(path) == events
            ours = median_seconds(partial(with_towerline, path), 3)
            engines = ("c", "pyarrow") if path.suffix == ".csv" else ("pyarrow",)
            theirs = min(median_seconds(partial(with_pandas, path, name), 3) for name in engines)
            rows.append(
                {
                    "file": path.name,
                    "towerline, M rows/s": events / ours / 1e6,
                    "pandas, M rows/s": events / theirs / 1e6,
                    "ratio": theirs / ours,
                }
            )
    table(rows)
    print(f"{events:,} rows; peak memory {peak_gb():.1f} GB")


if __name__ == "__main__":
    main()
