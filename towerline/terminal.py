"""Results for a person to read, on stdout."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

if TYPE_CHECKING:
    import pandas as pd

    from towerline.operations.overview import Status
    from towerline.recommender import Recommendation
    from trainer.records.evaluation import Evaluation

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
    from trainer.records.evaluation import Evaluation

    if evaluation := Evaluation.latest(output):
        show_figures(evaluation)


def show_figures(evaluation: "Evaluation") -> None:
    if rows := evaluation.table():
        show_table(rows)
    for verdict in evaluation.verdicts():
        show(verdict)


def show_comparison(table: "pd.DataFrame") -> None:
    """What `compare` returned."""
    metrics = [name for name in table.columns if f"{name} change" in table.columns]
    rows = []
    for number, (settings, row) in enumerate(table.iterrows()):
        cells: dict[str, object] = {"Settings": settings}
        for name in metrics:
            value, change, low, high = (row[name + end] for end in ("", " change", " low", " high"))
            interval = "" if math.isnan(low) else f" [{low:+.4f}, {high:+.4f}]"
            cells[name] = f"{value:.4f}" + (f" {change:+.4f}{interval}" if number else "")
        rows.append(cells | {"Seconds": f"{row['seconds']:.1f}"})
    show_table(rows)
    show("After each figure: its change from the current config, and a 95% interval of that.")


def show_status(status: "Status") -> None:
    if served := status.serving:
        origin = f", the model of version {served.model}" * (served.model != served.version)
        newest = f", learned up to {served.newest_day}" if served.newest_day else ""
        show(f"Serving: version {served.version}{origin}, with {served.items:,} items{newest}.")
        show(f"  The gate: {served.comparison}")
    else:
        show("Serving: nothing yet.")
    if status.present:
        show(f"The log has reached {status.present}.")
    if status.behind:
        show(f"{status.behind} Every run exits 3 until it catches up.")
    if status.refusal:
        show(status.refusal)
    if status.has_rolled_back_settings:
        show("The config's model settings were rolled back, so the earlier ones are in use.")
    for held in status.held:
        show(f"Held: {held.name}, {held.rows:,} rows. {' '.join(held.reasons)}")
    for withdrawal in status.withdrawn:
        show(f"Withdrawn: {withdrawal}")
    show("Next run:" if status.next_run else "Next run: nothing to do.")
    for stage, reason in status.next_run.items():
        show(f"  {stage}: {reason}")


def _printable(text: str) -> str:
    return _CONTROL.sub(" ", text)
