"""A run's results as one self-contained HTML page, and as metrics.json."""

from towerline.report.page import write_report

__all__ = ["write_report"]
