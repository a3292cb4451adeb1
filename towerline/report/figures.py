"""The report's plots, by caption."""

from datetime import date

from towerline.report.plots import Line, agreement_plot, line_plot
from towerline.report.results import Results
from trainer.records.training import Daily, Point

PHASES = {"train": "Epochs", "finish": "Newest days", "update": "Daily updates"}


def figures(results: Results) -> dict[str, str]:
    drawn: dict[str, str] = {}
    if results.training:
        drawn |= _daily(results.training.daily) | _learning(results.training.curve)
    if results.evaluation and results.evaluation.frequencies:
        caption = "Each item's chance of being in a batch: the estimate used, against a count."
        drawn[caption] = agreement_plot(results.evaluation.frequencies, "Counted", "Estimated")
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
