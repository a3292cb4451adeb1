"""The preprocessing job. Each step handles whole Arrow tables, and passes on where they are.

raw files ─► event store ─► plan ─► identities ─► by user ─► by day ─► shards ─► manifest
"""

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from configs.errors import UserError
from pipeline.events import segments, sources
from pipeline.examples import buckets, loading, shards, spans
from pipeline.preprocess import commit
from pipeline.preprocess.plan import load_tasks, make_plan
from pipeline.preprocess.status import Changes
from pipeline.preprocess.work import Work
from pipeline.tables.growth import GrowTable
from transforms import holdout
from transforms.reading import pieces
from transforms.storage.manifest import FittedFeatures


def build(pipeline: beam.Pipeline, changes: Changes) -> None:
    work, base = changes.work, changes.base
    last = pipeline | "Last manifest" >> beam.Create([base])
    stored = last | "Store" >> _StoreEvents(changes)
    unread = {file.path for file in changes.unread}
    raw = {file.path: file.path in unread for file in changes.raw}
    plan = last | "Plan" >> beam.Map(make_plan, AsList(stored), work, raw)
    layout = AsSingleton(plan | "Layout" >> beam.Map(lambda plan: plan.layout))

    tasks = (
        plan
        | "Tasks" >> beam.FlatMap(load_tasks, work.config.data.task_events)
        | "Share tasks" >> beam.Reshuffle()
    )
    kept = (
        last
        | "Stored spans" >> beam.FlatMap(lambda manifest: manifest.spans)
        | "Share spans" >> beam.Reshuffle()
        | "Keep spans" >> beam.FlatMap(spans.kept_part, work, "index/spans", layout)
    )
    kept_duplicates = (
        last
        | "Stored duplicates" >> beam.FlatMap(lambda manifest: manifest.duplicates)
        | "Keep duplicates" >> beam.FlatMap(spans.kept_part, work, "index/duplicates", layout)
    )
    summary = AsSingleton(
        kept
        | "Summarise spans" >> beam.Map(spans.Summary.of, work)
        | "Merge summaries" >> beam.CombineGlobally(spans.Summary.merge)
    )

    ids = tasks | "Ids" >> beam.Map(loading.named_ids, work, layout)
    users = AsSingleton(ids | "Users" >> GrowTable(work, "users", base, summary))
    items = AsSingleton(ids | "Items" >> GrowTable(work, "items", base, summary))

    new = tasks | "New events" >> beam.FlatMap(loading.new_by_user, work, layout, users, items)
    past = kept | "Past events" >> beam.FlatMap(loading.past_by_user, work, layout, users)
    histories = beam.FlatMap(buckets.build_histories, work, layout)
    built = (
        (new, past)
        | "Events" >> beam.Flatten()
        | "By user" >> beam.GroupByKey()
        | "Histories" >> histories.with_outputs("duplicates", "tails", main="parts")
    )
    boundaries = AsSingleton(
        built.tails
        | "Newest times" >> beam.CombineGlobally(holdout.Tail.merge)
        | "Hold-outs" >> beam.Map(_boundaries, summary, work)
    )

    days = built.parts | "By day" >> beam.GroupByKey()
    context = None
    if work.config.log.context:
        fit = _FitContext(work, base.features.get("context"), boundaries)
        context = AsSingleton(days | "Context" >> fit)
    written = days | "Write shards" >> beam.Map(shards.write_days, work, context)

    _ = plan | "Write manifest" >> beam.Map(
        commit.write_draft,
        work,
        base=AsSingleton(last),
        sources=AsList(plan | "Expire" >> _Expire(work)),
        written=AsList(written),
        kept=AsList(kept),
        duplicates=AsList((built.duplicates, kept_duplicates) | "Duplicates" >> beam.Flatten()),
        users=users,
        items=items,
        context=context,
        holdout=boundaries,
    )


@beam.ptransform_fn
def _StoreEvents(last: beam.PCollection, changes: Changes) -> beam.PCollection:
    """Reads the new and changed files, and yields every source that the store then holds."""
    work = changes.work
    read = (
        last.pipeline
        | "Files" >> beam.Create(changes.unread)
        | "Pieces" >> beam.FlatMap(lambda f: [(work, f, p) for p in pieces(f, work.config.log)])
        | "Share pieces" >> beam.Reshuffle()
        | "Read" >> beam.FlatMapTuple(segments.store_piece)
    )
    stored = last | "Stored sources" >> beam.FlatMap(lambda manifest: manifest.sources)
    if changes.base.sources and work.settings["erased"] != changes.base.settings["erased"]:
        stored |= "Share erasure" >> beam.Reshuffle()
        stored |= "Erase" >> beam.Map(segments.without_erased, work)
    by_path = {
        name: each | f"Key {name}" >> beam.WithKeys(lambda source: source.path)
        for name, each in (("stored", stored), ("read", read))
    }
    return by_path | beam.CoGroupByKey() | "Settle" >> beam.FlatMap(sources.settle, work)


@beam.ptransform_fn
def _Expire(plan: beam.PCollection, work: Work) -> beam.PCollection:
    each = plan | beam.FlatMap(lambda plan: [(s, work, plan.expired_before) for s in plan.sources])
    if work.config.data.retention_days:
        each |= beam.Reshuffle()
    return each | beam.MapTuple(segments.without_expired)


@beam.ptransform_fn
def _FitContext(
    days: beam.PCollection, work: Work, before: FittedFeatures | None, boundaries: AsSingleton
) -> beam.PCollection:
    from pipeline.tables.features import Fit  # Only features need TensorFlow.

    def rows_of(span_parts: tuple[int, list[buckets.Part]]) -> pa.Table:
        return pa.concat_tables(part.rows.open() for part in span_parts[1])

    return days | "Fit" >> Fit(work, "context", before, rows_of, boundaries)


def _boundaries(new: holdout.Tail, kept: spans.Summary, work: Work) -> tuple[int, int]:
    log, tail = work.config.log, holdout.Tail.merge([new, kept.tail])
    if not tail.events:
        raise UserError(
            f"Every row of {log.path} is marked as skipped in column {log.label!r}. "
            "A model needs chosen items too: check `log.label`."
        )
    return holdout.boundaries(tail, log.timezone if log.time else "UTC")
