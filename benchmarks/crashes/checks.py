"""An output folder as an outsider reads it, with no help from towerline's records."""

from pathlib import Path

import tensorflow as tf

from towerline import Recommender


def examples(output: str) -> list[tuple[str, bytes]]:
    """Every example in every shard, with its day, in a canonical order."""
    return sorted(
        (shard.parent.name, tf.train.Example.FromString(row).SerializeToString(deterministic=True))
        for shard in Path(output).glob("data/day=*/*.tfrecord*")
        for row in tf.data.TFRecordDataset(str(shard)).as_numpy_iterator()
    )


def served(output: str) -> dict[int, list[str]]:
    """What each folder that TF Serving would load recommends. A broken one raises."""
    return {
        int(folder.name): [each.item for each in Recommender(folder).recommend("u1", ["i1", "i2"])]
        for folder in Path(output).glob("serving/*")
    }


def leftovers(output: str) -> list[Path]:
    """Unfinished files, all of which have hidden names."""
    return [path for path in Path(output).rglob(".*") if path.is_file() or any(path.iterdir())]
