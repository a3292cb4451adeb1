"""Small SVG plots. The same figures always give the same bytes."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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


def agreement_plot(pairs: Sequence[tuple[float, float]], xlabel: str, ylabel: str) -> str:
    """Positive pairs on logarithmic axes, with the line on which they would be equal."""
    x, y = zip(*pairs, strict=True)
    with _axes() as axes:
        axes.loglog(x, y, ".", ms=3, alpha=0.6)
        ends = min(*x, *y), max(*x, *y)
        axes.plot(ends, ends, color="#777777", lw=0.8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")  # The default loads a slow formula parser.
            axis.set_minor_formatter("{x:.2g}" if ends[1] < 10 * ends[0] else "")
        axes.set(xlabel=xlabel, ylabel=ylabel)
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
