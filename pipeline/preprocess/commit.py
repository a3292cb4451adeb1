"""Gathers what the workers wrote into the next manifest."""

import statistics
from collections import defaultdict

from pipeline.events import set_aside
from pipeline.examples.shards import Shard, Written
from pipeline.preprocess.plan import Plan
from pipeline.preprocess.work import Work
from pipeline.tables.entities import Grown
from transforms.storage import files
from transforms.storage.manifest import (
    FittedFeatures,
    Manifest,
    Source,
    Span,
    StoredDay,
    day_name,
    summed,
)

LOW_VOLUME = 0.2  # of the median of the four weeks before
_FEWEST_DAYS, _FEWEST_EVENTS = 3, 50  # below which a log has no usual volume


def write_draft(
    plan: Plan,
    work: Work,
    base: Manifest,
    sources: list[Source],
    written: list[Written],
    kept: list[Span],
    duplicates: list[Span],
    users: Grown,
    items: Grown,
    context: FittedFeatures | None,
    holdout: tuple[int, int],
) -> None:
    config, layout = work.config, plan.layout
    written = sorted(written, key=lambda part: part.number)
    built = _days(written, plan)
    days = [day for day in base.days if layout.first_day <= day.number < layout.since] + built
    sources = sorted(sources, key=lambda source: (source.path, source.modified))
    stored = [day for source in sources for part in source.segments for day in part.days.items()]
    late_reasons = {
        set_aside.DUPLICATE: sum(day.rows - day.examples for day in days),
        set_aside.STRAY: sum(rows for day, (rows, _) in stored if day in plan.strays),
    }
    features = {"users": users.fitted, "items": items.fitted, "context": context}
    manifest = Manifest(
        run=work.run,
        origin=base.origin or work.run,
        settings=work.settings,
        log_path=config.log.path,
        timed=config.log.time is not None,
        timezone=config.log.timezone if config.log.time else "UTC",
        history=config.data.history,
        event_types=layout.event_types,
        sources=sources,
        days=days,
        spans=sorted(kept, key=_span_order) + [part.span for part in written],
        duplicates=sorted(duplicates, key=_span_order),
        entities={"users": users.stored, "items": items.stored},
        features={table: fitted for table, fitted in features.items() if fitted},
        rows_set_aside=summed(*(source.set_aside for source in sources), late_reasons),
        validation_from=holdout[0],
        test_from=holdout[1],
        days_built=len(built),
        notes=items.notes + _low_volume(days, base) + _outlived(sources, base, config.log.path),
    )
    set_aside.write_list(work, manifest, plan.strays)
    manifest.write(work.draft)


def _span_order(span: Span) -> tuple[int, str]:
    return span.first_day, span.file.name


def _days(written: list[Written], plan: Plan) -> list[StoredDay]:
    by_day: dict[int, list[Shard]] = defaultdict(list)
    for part in written:
        for shard in part.shards:
            by_day[shard.day].append(shard)
    return [
        StoredDay(
            number=day,
            rows=plan.totals[day][0],
            rows_hash=plan.totals[day][1],
            examples=sum(shard.examples for shard in shards),
            examples_hash=sum(shard.examples_hash for shard in shards) % 2**64,
            first_time=min(shard.first_time for shard in shards),
            last_time=max(shard.last_time for shard in shards),
            shards=tuple(shard.file for shard in shards),
        )
        for day, shards in sorted(by_day.items())
    ]


def _low_volume(days: list[StoredDay], base: Manifest) -> list[str]:
    """Calls out each day that is new or changed and small; on a first run, the newest alone."""
    seen = {(day.number, day.examples) for day in base.days or days[:-1]}
    notes = []
    for at, day in enumerate(days):
        if at >= _FEWEST_DAYS and (day.number, day.examples) not in seen:
            usual = statistics.median(earlier.examples for earlier in days[max(at - 28, 0) : at])
            if usual >= _FEWEST_EVENTS and day.examples < LOW_VOLUME * usual:
                notes.append(
                    f"{day_name(day.number)} has {day.examples:,} events, against a usual "
                    f"{usual:,.0f}. If it is still filling, a later run will complete it."
                )
    return notes


def _outlived(sources: list[Source], base: Manifest, log_path: str) -> list[str]:
    """Calls out the stored events that a run from scratch would, from now on, not find."""
    known = {(source.path, source.modified) for source in base.sources if source.overwritten}
    notes = [
        f"{source.path} now holds later events. The earlier ones that it held are kept."
        for source in sources
        if source.overwritten and (source.path, source.modified) not in known
    ]
    if base.log_path != log_path and (gone := [s for s in sources if not files.exists(s.path)]):
        notes.append(
            f"The events of {len(gone):,} deleted files, such as {gone[0].path}, are kept under "
            "the new log.path. Choose another `output` if this is a different log."
        )
    return notes
