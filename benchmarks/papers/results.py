"""What the experiments share: their options, and results over seeds as tables and plots."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from towerline.report.plots import Line, line_plot


def options(description: str | None, data: str | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="one seed on a smaller problem")
    parser.add_argument("--plots", type=Path, help="a folder for the plots, such as docs/plots")
    if data:
        parser.add_argument("--data", type=Path, required=True, help=data)
    chosen = parser.parse_args()
    chosen.seeds = range(1 if chosen.quick else 3)
    return chosen


def spread(values: Sequence[float] | np.ndarray, digits: int = 3) -> str:
    """The mean over seeds, and their sample standard deviation."""
    mean = f"{np.mean(values):.{digits}f}"
    return f"{mean} ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else mean


def summary(runs: Sequence[Mapping[str, float]]) -> dict[str, str]:
    """Each figure's spread over one run a seed."""
    return {name: spread([run[name] for run in runs]) for name in runs[0]}


def across(settings: Sequence[Sequence[Mapping[str, float]]], figure: str) -> np.ndarray:
    """[seeds, settings]: one figure from each setting's runs, as a curve for `plot`."""
    return np.array([[run[figure] for run in runs] for runs in settings]).T


def plot(
    folder: Path | None,
    name: str,
    x: Sequence[Any],
    curves: Mapping[str, Any],
    xlabel: str,
    ylabel: str,
    **settings: Any,
) -> None:
    """Each curve is [seeds, len(x)]: a line for the mean, and a band from lowest to highest."""
    if folder is not None:
        lines = {
            label: Line(x, np.mean(y, 0), (np.min(y, 0), np.max(y, 0)))
            for label, y in curves.items()
        }
        folder.mkdir(parents=True, exist_ok=True)
        svg = line_plot(lines, xlabel, ylabel, **settings)
        (folder / f"{name}.svg").write_text(svg, encoding="utf-8")
