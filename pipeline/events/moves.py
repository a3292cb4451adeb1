"""Recognises the raw files under a new `log.path`, as when a project is moved or copied."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from transforms.storage.events import Source


def moved(sources: list[Source], paths: set[str]) -> list[Source]:
    """Gives each source whose file is not among `paths` the one new path that ends like its own.

    A later rewrite of the file then still corrects it.
    """
    known = {source.path for source in sources}
    gone, new = known - paths, paths - known
    found: dict[str, str] = {}
    for depth in range(max((path.count("/") for path in gone), default=0), 0, -1):
        was, now = (
            _by_ending(gone - found.keys(), depth),
            _by_ending(new - {*found.values()}, depth),
        )
        found |= {was[end][0]: now[end][0] for end in was if len(was[end]) == len(now[end]) == 1}
    return [replace(source, path=found.get(source.path, source.path)) for source in sources]


def _by_ending(paths: Iterable[str], depth: int) -> dict[tuple[str, ...], list[str]]:
    grouped = defaultdict(list)
    for path in paths:
        grouped[tuple(path.split("/")[-depth:])].append(path)
    return grouped
