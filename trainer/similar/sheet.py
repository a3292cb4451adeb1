"""A sheet of pairs for someone to judge. Once it is filled in, it is the labels file."""

import numpy as np
import pyarrow as pa

from configs.config import Config
from configs.errors import UserError
from trainer.ops.top import best_of_rows
from trainer.records.labels import TEXT_MARK, identities, read_judgements
from trainer.similar.model import ItemData, without_seeds
from trainer.similar.stage import gather
from trainer.status import current_training
from transforms.dataset import Dataset
from transforms.spreadsheet import write_csv
from transforms.storage import files

BYTE_ORDER_MARK = "\ufeff".encode()  # Without it, Excel garbles titles that are not ASCII.


def write_sheet(config: Config, to: str, seeds: int = 50, candidates: int = 10) -> int:
    """Writes `candidates` rows for each of `seeds` items not yet labelled. Returns the rows."""
    if files.exists(to):
        raise UserError(f"{to} exists, and may hold judgements. Choose another name.")
    if seeds < 1 or candidates < 1:
        raise UserError(f"Expected 1 or more seeds and candidates, got {seeds} and {candidates}.")
    current_training(config)
    dataset = Dataset.open(config.output)
    catalogue = dataset.catalogue()
    data = gather(config, dataset, catalogue)
    eligible = data.candidates
    if (labels := config.similar.labels) and files.exists(labels):
        eligible = np.setdiff1d(
            eligible, identities(read_judgements(labels)["seed"], catalogue.ids)
        )
    pairs = propose(data, eligible, seeds, candidates, np.random.default_rng(config.seed))
    if not len(pairs):
        raise UserError("No item with events is left to label. See `similar.labels`.")

    columns = {}
    for name, items in zip(("seed", "item"), pairs.T, strict=True):
        columns[name] = [TEXT_MARK + id for id in catalogue.ids.take(items).to_pylist()]
        columns[f"{name}_title"] = catalogue.titles.take(items)
    with files.writing(to) as file:
        file.write(BYTE_ORDER_MARK)
        write_csv(file, [pa.table({**columns, "relevant": pa.nulls(len(pairs), pa.int8())})])
    return len(pairs)


def propose(
    data: ItemData, eligible: np.ndarray, seeds: int, each: int, rng: np.random.Generator
) -> np.ndarray:
    """[pairs, 2]. Seeds are drawn by popularity, since a judge has to know them.

    The signals take turns to name candidates, so the labels favour no single one of them, and
    each seed's rows are shuffled, so that their order tells the judge nothing.
    """
    totals, candidates = data.counts.totals, data.candidates
    eligible = eligible[totals[eligible] > 0]
    drawn = eligible[np.argsort(rng.exponential(size=len(eligible)) / totals[eligible])[:seeds]]
    signals = [data.cooccurrence(), *data.similarities().values()]
    tie_break = 1e-6 * np.log1p(totals[candidates])
    pairs = []
    for seed in drawn:
        scores = np.concatenate([signal.of(seed[None]) for signal in signals]) + tie_break
        scores = without_seeds(scores, np.full(len(signals), seed), candidates)
        turns = candidates[rng.permutation(best_of_rows(scores, each)).T.ravel()]
        named = list(dict.fromkeys(turns[turns != seed]))[:each]
        pairs += [(seed, item) for item in rng.permutation(named)]
    return np.array(pairs, np.int64).reshape(-1, 2)
