"""Gathers what the workers wrote into the next manifest."""

from collections import defaultdict

from pipeline.events import set_aside
from pipeline.events.dislikes import gather_dislikes
from pipeline.events.work import Work
from pipeline.examples.shards import WrittenSpan
from pipeline.planning.inventory import source_order
from pipeline.planning.plan import Plan
from pipeline.planning.spans import Summary, kept_parts
from pipeline.preprocess import accounts
from pipeline.tables.entities import Grown
from transforms.reading import check_items_recur
from transforms.storage.events import CATALOGUE, Held, Source, rows_by_day
from transforms.storage.manifest import FittedFeatures, Manifest, Span, StoredDay


def write_draft(
    plan: Plan,
    work: Work,
    base: Manifest,
    after_retention: list[Source] | None,
    written: list[WrittenSpan],
    kept: list[Span],
    duplicates: list[Span],
    summary: Summary,
    users: Grown,
    items: Grown,
    context: FittedFeatures | None,
    holdout: tuple[int, int],
) -> None:
    config, layout, present = work.config, plan.layout, plan.inventory.present
    written = sorted(written, key=lambda part: part.number)
    built = _days(written, plan)
    days = [day for day in base.days if layout.first_day <= day.number < layout.since] + built
    sources = sorted(after_retention or plan.sources, key=source_order)
    rows_set_aside, taken_out = accounts.unused(plan, sources, days, base, work)
    held = [each for day, each in plan.held.items() if day >= plan.expired_before]
    activity = {"users": summary.users, "items": summary.items}
    features = {"users": users.fitted, "items": items.fitted, "context": context}
    manifest = Manifest(
        run=work.run,
        origin=base.origin or work.run,
        settings=work.settings,
        log_path=config.log.path if plan.inventory.paths else base.log_path,
        timed=config.log.time is not None,
        timezone=work.timezone,
        history=config.data.history,
        event_types=layout.event_types,
        sources=sources,
        days=days,
        spans=sorted(kept, key=Span.order) + [part.span for part in written],
        duplicates=sorted(
            [*kept_parts(base, "duplicates", work, layout), *duplicates], key=Span.order
        ),
        activity={
            table: work.store.write(work.name("index/activity", table), each.table())
            for table, each in activity.items()
        },
        entities={"users": users.stored, "items": items.stored},
        dislikes=gather_dislikes(sources, base.dislikes, work),
        features={table: fitted for table, fitted in features.items() if fitted},
        rows_set_aside=rows_set_aside,
        present=days[-1].last_time if present.time is None else present.time,
        waiting=rows_by_day(present.waiting),
        waiting_until=present.waiting_until,
        validation_from=holdout[0],
        test_from=holdout[1],
        expired_before=plan.expired_before,
        held=held + _held_catalogue(items, base, work),
        accepted=base.accepted,
        withdrawals=list(work.withdrawals),
        taken_out=taken_out,
        days_built=len(built),
        added=accounts.added(plan, days, base),
        superseded=sum(plan.inventory.superseded.values()),
        notes=items.notes + accounts.notes(plan, days, base, config.log.path),
    )
    if not base.run:
        check_items_recur(manifest.rows_used, len(summary.items.identity), config)
    set_aside.write_list(work, manifest, plan.inventory.strays)
    manifest.write(work.draft)


def _held_catalogue(items: Grown, base: Manifest, work: Work) -> list[Held]:
    """A hold stands until the catalogue is read again."""
    before = [each for each in base.held if each.name == CATALOGUE]
    if items.held:
        return [Held(CATALOGUE, (items.held,), run=before[0].run if before else work.run)]
    stored = base.entities.get("items")
    return before if stored and stored.inputs == items.stored.inputs else []


def _days(written: list[WrittenSpan], plan: Plan) -> list[StoredDay]:
    by_day: dict[int, list[StoredDay]] = defaultdict(list)
    for part in (day for span in written for day in span.days):
        by_day[part.number].append(part)
    return [
        StoredDay(
            day,
            *plan.totals[day],
            examples=sum(part.examples for part in parts),
            examples_hash=sum(part.examples_hash for part in parts) % 2**64,
            first_time=min(part.first_time for part in parts),
            last_time=max(part.last_time for part in parts),
            shards=tuple(part.shards[0] for part in parts),
        )
        for day, parts in sorted(by_day.items())
    ]
