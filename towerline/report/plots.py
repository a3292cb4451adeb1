"""The report's plots, as SVG. The same figures always give the same bytes."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from towerline.report.results import Results
from trainer.records.training import Daily, Point

PHASES = {"train": "Epochs", "finish": "Newest days", "update": "Daily updates"}
STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.prop_cycle": "cycler(color=['#1f5fbf', '#d9730d', '#2a9d6f', '#8a5fbf', '#777777'])",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "date.converter": "concise",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "towerline",
}


@dataclass(frozen=True)
class Line:
    x: Sequence[Any]
    y: Sequence[float]
    band: tuple[Sequence[float], Sequence[float]] | None = None


def figures(results: Results) -> dict[str, str]:
    """By caption."""
    drawn: dict[str, str] = {}
    if results.training:
        drawn |= _daily(results.training.daily) | _learning(results.training.curve)
    if results.evaluation and results.evaluation.frequencies:
        caption = "Each item's chance of being in a batch: the estimate used, against a count."
        drawn[caption] = _agreement(results.evaluation.frequencies)
    return drawn


def _daily(daily: list[Daily]) -> dict[str, str]:
    if not daily:
        return {}
    days = Line([date.fromisoformat(day.day) for day in daily], [day.recall for day in daily])
    plot = line_plot({"Model": days}, "", "Recall@100", ylim=(0, 1.15 * max(*days.y, 0.01)))
    return {"Day by day: each day is scored before the model learns it.": plot}


def _learning(curve: list[Point]) -> dict[str, str]:
    def by_phase(measure: str) -> dict[str, Line]:
        lines = {}
        for phase, name in PHASES.items():
            points = [p for p in curve if p.phase == phase and getattr(p, measure) is not None]
            if points:
                lines[name] = Line([p.step for p in points], [getattr(p, measure) for p in points])
        return lines

    plots = [
        ("Training loss.", by_phase("loss"), "Loss"),
        ("Validation recall after each epoch.", by_phase("validation_recall"), "Recall@100"),
    ]
    return {caption: line_plot(lines, "Step", label) for caption, lines, label in plots if lines}


def line_plot(lines: Mapping[str, Line], xlabel: str, ylabel: str, **settings: Any) -> str:
    """`settings` are properties of Matplotlib's axes, such as `yscale="log"`."""
    with _axes() as axes:
        for name, line in lines.items():
            marker = "o" if len(line.x) <= 40 else ""
            (drawn,) = axes.plot(line.x, line.y, label=name, marker=marker, ms=3, lw=1.4)
            if line.band:
                axes.fill_between(line.x, *line.band, color=drawn.get_color(), alpha=0.2, lw=0)
        axes.set(xlabel=xlabel, ylabel=ylabel, **settings)
        if len(lines) > 1:
            axes.legend()
        return _svg(axes)


def _agreement(pairs: Sequence[tuple[float, float]]) -> str:
    """Positive pairs on logarithmic axes, with the line on which they would be equal."""
    x, y = zip(*pairs, strict=True)
    with _axes() as axes:
        axes.loglog(x, y, ".", ms=3, alpha=0.6)
        ends = min(*x, *y), max(*x, *y)
        axes.plot(ends, ends, color="#777777", lw=0.8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")  # The default loads a slow formula parser.
            axis.set_minor_formatter("{x:.2g}" if ends[1] < 10 * ends[0] else "")
        axes.set(xlabel="Counted", ylabel="Estimated")
        return _svg(axes)


@contextmanager
def _axes() -> Iterator[Axes]:
    with matplotlib.rc_context(STYLE):
        yield Figure(figsize=(5.2, 3.1)).add_axes((0.14, 0.16, 0.83, 0.8))


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    nothing = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    axes.get_figure(root=True).savefig(text, format="svg", metadata=nothing)  # type: ignore[union-attr]
    return text.getvalue()
