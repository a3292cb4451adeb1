"""Renders the results. Jinja escapes every value, and the page's policy allows no script."""

import base64
import posixpath

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from configs.config import Config
from configs.errors import UserError
from towerline.report.results import Results
from trainer.evaluation.stage import LINES, names
from trainer.similar import lists
from transforms.dataset import Dataset
from transforms.storage import files

SIMILAR_EXAMPLES = 4


def paths(output: str) -> tuple[str, str]:
    """The page, and metrics.json, which is written after it."""
    return files.join(output, "report", "index.html"), files.join(output, "report", "metrics.json")


def report_pending(config: Config) -> str | None:
    """Why the report must be written, or None when it is current."""
    page, metrics = paths(config.output)
    try:
        written = Results.read(metrics)
    except UserError:
        return f"{metrics} is damaged"
    if written is None or not files.exists(page):
        return "there is no report yet"
    if written.model_dump_json() != Results.gather(config).model_dump_json():
        return "there are new results"
    return None


def write_report(config: Config) -> str:
    """Writes what the stages have measured so far. Returns the page's path."""
    results = Results.gather(config)
    page, metrics = paths(config.output)
    files.write(page, render(config, results).encode())
    results.write(metrics)
    return page


def render(config: Config, results: Results) -> str:
    from towerline.report.plots import figures  # A run with nothing to do skips Matplotlib.

    jinja = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters |= {
        "whole": "{:,.0f}".format,
        "of": lambda count, one, many=None: f"{count:,} {one if count == 1 else many or one + 's'}",
        "percent": lambda share: "<0.1%" if 0 < share < 0.001 else f"{share:.1%}",
        "figure": lambda value: f"{value:.3f}" if value <= 1 else f"{value:,.0f}",
        "local": lambda time: pd.Timestamp(time, unit="us", tz=config.log.timezone),
        "data_url": lambda svg: (
            "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
        ),
    }
    return jinja.get_template("page.html").render(
        **dict(results),
        name=posixpath.basename(config.output),
        asker="user" if config.log.user else "seed item",
        figures=figures(results),
        similar_examples=_similar_examples(config) if results.similar else [],
    )


def _similar_examples(config: Config) -> list[tuple[str, list[str]]]:
    """Random items, each with the top of its list."""
    catalogue, (items, _) = Dataset.open(config.output).catalogue(), lists.load(config.output)
    seeds = np.flatnonzero(catalogue.active & (items[:, 0] >= 0))
    seeds = np.random.default_rng(config.seed).permutation(seeds)[:SIMILAR_EXAMPLES]
    tops = [names(catalogue, row) for row in items[seeds, :LINES]]
    return list(zip(names(catalogue, seeds), tops, strict=True))
