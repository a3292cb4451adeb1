"""Judgements of whether an item is a good "more like this" for a seed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from configs.errors import UserError
from configs.sections.tables import Table
from trainer.records.similarity import LabelCounts
from transforms.reading import read_text_columns, values
from transforms.spreadsheet import unguard

FEWEST_SEEDS = 10
SHOWN_IDS = 10
TEXT_MARK = "'"  # The sheet puts it before ids, or a spreadsheet would save 007 as 7.


@dataclass(frozen=True)
class Labels:
    relevance: csr_array
    """[identities, candidates]: 1 for relevant, -1 for irrelevant."""
    candidates: np.ndarray
    seeds: np.ndarray
    """The identities that have a relevant item."""
    counts: LabelCounts


def read_judgements(path: str) -> pa.Table:
    """`seed` and `item` as they were written, and `relevant`, which is null where it is blank."""
    rows = read_text_columns(Table(path=path), ["seed", "item", "relevant"])
    relevant = values.flags(rows["relevant"].combine_chunks())
    if relevant.bad.any():
        seed, item, word = rows.filter(relevant.bad).to_pylist()[0].values()
        raise UserError(
            f"Column 'relevant' of {path} holds {word!r} for seed {seed!r} and item {item!r}. "
            "Write 1 for a relevant item and 0 for another, or leave the cell empty."
        )
    return rows.set_column(2, "relevant", relevant.values)


def match(judgements: pa.Table, ids: pa.Array, candidates: np.ndarray) -> Labels:
    """Finds the judged items among `ids`. Where a pair is judged again, the majority wins."""
    seeds, items = (identities(judgements[name], ids) for name in ("seed", "item"))
    votes = np.where(values.mask(judgements["relevant"].combine_chunks()), 1, -1)
    faults = {
        "not judged yet": judgements["relevant"].is_null().to_numpy(),
        "unknown seed": seeds < 0,
        "unknown item": items < 0,
        "item is its own seed": seeds == items,
        "item cannot be recommended": ~np.isin(items, candidates),
    }
    used, set_aside = np.ones(len(judgements), bool), {}
    for reason, faulty in faults.items():
        set_aside[reason] = int((used & faulty).sum())
        used &= ~faulty
    places = (seeds[used], np.searchsorted(candidates, items[used]))
    relevance = csr_array((votes[used], places), shape=(len(ids), len(candidates))).sign()
    relevance.eliminate_zeros()
    set_aside["repeated, outvoted or tied"] = int(used.sum() - relevance.nnz)

    labelled = np.flatnonzero((relevance > 0).sum(1))
    unknown = judgements["seed"].filter(seeds < 0).to_pylist()
    unknown += judgements["item"].filter(items < 0).to_pylist()
    counts = LabelCounts(
        rows=len(judgements),
        relevant=(relevance.data > 0).sum(),
        irrelevant=(relevance.data < 0).sum(),
        seeds=len(labelled),
        set_aside={reason: rows for reason, rows in set_aside.items() if rows},
        unknown_ids=list(dict.fromkeys(filter(None, unknown)))[:SHOWN_IDS],
    )
    return Labels(relevance.astype(np.int8), candidates, labelled, counts)


def identities(written: pa.ChunkedArray, ids: pa.Array) -> np.ndarray:
    """Each id's identity, or -1. It may still carry the sheet's mark."""
    text = unguard(written).cast(ids.type)
    unmarked = pc.replace_substring_regex(text, f"^{TEXT_MARK}", "", max_replacements=1)
    return pc.coalesce(pc.index_in(unmarked, ids), pc.index_in(text, ids)).fill_null(-1).to_numpy()


def describe(counts: LabelCounts) -> str:
    text = f"{counts.relevant:,} relevant and {counts.irrelevant:,} irrelevant pairs."
    if counts.set_aside:
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in counts.set_aside.items())
        text += f" Rows set aside: {reasons}."
    if counts.unknown_ids:
        text += f" Unknown ids include {', '.join(map(repr, counts.unknown_ids))}."
    return text


def require_seeds(path: str, seeds: int, detail: str) -> None:
    if seeds < FEWEST_SEEDS:
        raise UserError(
            f"{path} has {seeds} usable seeds with a relevant item, and fitting needs "
            f"{FEWEST_SEEDS} or more. {detail} `towerline label` writes a sheet of pairs to judge."
        )
