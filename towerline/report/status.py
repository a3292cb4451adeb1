"""Whether the report is current."""

from configs.config import Config
from configs.errors import UserError
from towerline.report.results import Results
from transforms.storage import files


def paths(output: str) -> tuple[str, str]:
    """The page, and metrics.json, which is written after it."""
    return files.join(output, "report", "index.html"), files.join(output, "report", "metrics.json")


def pending(config: Config) -> str | None:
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
