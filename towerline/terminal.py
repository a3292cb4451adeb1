"""Results for a person to read, on stdout."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

if TYPE_CHECKING:
    from towerline.recommender import Recommendation

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(line: str) -> None:
    """Ids and titles come from outside, so their escape codes must not reach the terminal."""
    print(_printable(line))


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    """One dict a row. A column that is None throughout is left out."""
    keys = dict.fromkeys(key for row in rows for key in row if row[key] is not None)
    table = Table(*(Column(key, overflow="fold") for key in keys), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*("" if row.get(k) is None else _printable(str(row[k])) for k in keys))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 1000  # One line a row, for pipes.
    console.print(table)


def ranked(recommendations: Sequence["Recommendation"]) -> list[dict[str, object]]:
    return [
        {"#": rank, "Item": each.item, "Title": each.title, "Score": f"{each.score:.3f}"}
        for rank, each in enumerate(recommendations, 1)
    ]


def show_evaluation(output: str) -> None:
    """The model beside its baselines."""
    from trainer.evaluation.record import Evaluation

    if evaluation := Evaluation.latest(output):
        if rows := evaluation.table():
            show_table(rows)
        for verdict in evaluation.verdicts():
            show(verdict)


def _printable(text: str) -> str:
    return _CONTROL.sub(" ", text)
