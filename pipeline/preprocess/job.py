"""The preprocessing job. Each step handles whole Arrow tables.

raw files ─► event store ─► checks ─► plan ─► identities ─► by user ─► by day ─► shards ─► manifest
"""

import pickle
import uuid
import zlib

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from configs.errors import UserError
from pipeline.checks import samples
from pipeline.events import segments, sources
from pipeline.events.work import Work
from pipeline.examples import buckets, loading, shards
from pipeline.planning import spans
from pipeline.planning.inventory import take_inventory
from pipeline.planning.plan import make_plan
from pipeline.planning.spans import Summary
from pipeline.preprocess import commit
from pipeline.preprocess.status import Changes
from pipeline.tables.growth import GrowTable
from transforms import holdout
from transforms.reading import pieces


def build(pipeline: beam.Pipeline, changes: Changes) -> None:
    """Adds the whole job to the pipeline. Its last step writes the draft of the next manifest.

    Beam prints, copies and compresses a step's arguments, so none is given the whole manifest.
    """
    work, base = changes.work, changes.base
    # The sources are most of a manifest, and only the store needs them.
    last = pipeline | "Last manifest" >> _Single(base.model_copy(update={"sources": []}))
    manifest = AsSingleton(last)
    plan = _plan(last, changes, manifest, _stored_events(pipeline, changes))
    planned = plan | "Layout" >> beam.Map(lambda plan: plan.layout)
    layout = AsSingleton(planned)

    tasks = (
        plan
        | "Tasks"
        >> beam.FlatMap(
            lambda plan: segments.tasks(plan.sources, plan.layout.days, plan.layout.task_events)
        )
        | "Share tasks" >> _Share()
    )
    kept_spans = AsList(
        last | "Keep spans" >> beam.FlatMap(spans.kept_parts, "spans", work, layout)
    )
    kept = plan | "Summarise kept" >> beam.Map(spans.summary_of_kept, manifest, kept_spans, work)
    kept_summary = AsSingleton(kept)

    ids = tasks | "Ids" >> beam.Map(loading.named_ids, work, layout)
    tables = base.model_copy(update={"sources": [], "days": [], "spans": [], "duplicates": []})
    users = AsSingleton(ids | "Users" >> GrowTable(work, "users", tables, kept_summary))
    items = AsSingleton(ids | "Items" >> GrowTable(work, "items", tables, kept_summary))
    layout = AsSingleton(
        planned | "Buckets" >> beam.Map(loading.with_buckets, work, users, kept_summary)
    )

    events = tasks | "New events" >> beam.FlatMap(loading.new_by_user, work, layout, users, items)
    if base.spans:
        past = (
            kept
            | "Past tasks" >> beam.FlatMap(loading.past_tasks, kept_spans, layout, users)
            | "Share past" >> _Share()
            | "Past events" >> beam.FlatMap(loading.past_by_user, work, layout, users)
        )
        events = (events, past) | "Events" >> beam.Flatten()
    histories = beam.FlatMap(buckets.build_histories, work, layout)
    built = (
        events
        | "By user" >> beam.GroupByKey()
        | "Histories" >> histories.with_outputs("duplicates", "summaries", main="parts")
    )
    summary = (
        built.summaries
        | "Merge summaries" >> beam.CombineGlobally(Summary.merge)
        | "With kept" >> beam.Map(lambda new, old: Summary.merge([old, new]), kept_summary)
    )
    boundaries = AsSingleton(summary | "Hold-outs" >> beam.Map(_boundaries, work))

    days = built.parts | "By day" >> beam.GroupByKey()
    context = None
    if work.config.log.context:
        from pipeline.tables.features import Fit  # Only features need TensorFlow.

        fit = Fit(work, "context", base.features.get("context"), _rows_of_span, boundaries)
        context = AsSingleton(days | "Context" >> fit)
    written = days | "Write shards" >> beam.Map(shards.write_days, work, context)

    after_retention = None
    if work.config.data.retention_days:
        after_retention = AsList(
            plan
            | "Sources" >> beam.FlatMap(lambda p: [(s, work, p.expired_before) for s in p.sources])
            | "Share sources" >> _Share()
            | "Expire" >> beam.MapTuple(segments.without_expired)
        )

    _ = plan | "Write manifest" >> beam.Map(
        commit.write_draft,
        work,
        base=manifest,
        after_retention=after_retention,
        written=AsList(written),
        kept=kept_spans,
        duplicates=AsList(built.duplicates),
        summary=AsSingleton(summary),
        users=users,
        items=items,
        context=context,
        holdout=boundaries,
    )


def _Single(value: object) -> beam.PTransform:
    """One element, which may be large."""
    create = beam.Create([zlib.compress(pickle.dumps(value), 1)], reshuffle=False)
    return create | beam.Map(lambda packed: pickle.loads(zlib.decompress(packed)))


@beam.ptransform_fn
def _Share(elements: beam.PCollection) -> beam.PCollection:
    """Hands the elements out among the workers. Beam's Reshuffle takes far longer to build."""
    return (
        elements
        | beam.Map(lambda element: (uuid.uuid4().hex, element))
        | beam.GroupByKey()
        | beam.FlatMapTuple(lambda _, group: group)
    )


def _stored_events(start: beam.Pipeline, changes: Changes) -> beam.PCollection:
    """Reads the new and changed files, and yields a `FileHistory` for each stored path."""
    work, base = changes.work, changes.base
    read = (
        start
        | "Files" >> beam.Create(changes.unread, reshuffle=False)
        | "Pieces" >> beam.FlatMap(lambda f: [(work, f, p) for p in pieces(f, work.config.log)])
        | "Share pieces" >> _Share()
        | "Read" >> beam.FlatMapTuple(segments.store_piece)
        | "Key read" >> beam.Map(lambda source: (source.path, (True, source)))
    )
    stored = (
        start
        | "Stored sources" >> _Single(base.sources)
        | "Each source" >> beam.FlatMap(lambda each: each)
    )
    for key, step in (("erased", segments.without_erased), ("where", segments.recounted)):
        if base.sources and work.settings.get(key) != base.settings.get(key):
            stored = stored | f"Share {key}" >> _Share() | f"Apply {key}" >> beam.Map(step, work)
    stored |= "Key stored" >> beam.Map(lambda source: (source.path, (False, source)))
    return (
        (stored, read)
        | beam.Flatten()
        | "By path" >> beam.GroupByKey()
        | "Settle" >> beam.MapTuple(lambda _, versions: sources.settle(versions, work))
    )


def _plan(
    last: beam.PCollection, changes: Changes, manifest: AsSingleton, settled: beam.PCollection
) -> beam.PCollection:
    work, unread = changes.work, {file.path for file in changes.unread}
    raw = {file.path: file.path in unread for file in changes.raw}
    inventory = last | "Inventory" >> beam.Map(take_inventory, AsList(settled), work, raw)
    sampled = []
    if work.config.log.time:  # Without times, the log is one day.
        size = work.config.data.task_events
        sampled = AsList(
            inventory
            | "Days to check"
            >> beam.FlatMap(
                lambda i: [(t, i.due, work) for t in segments.tasks(i.sources, i.due, size)]
            )
            | "Share checks" >> _Share()
            | "Sample" >> beam.MapTuple(samples.of_task)
        )
    return inventory | "Check and plan" >> beam.Map(make_plan, manifest, sampled, work)


def _rows_of_span(span_parts: tuple[int, list[buckets.Part]]) -> pa.Table:
    return pa.concat_tables(part.rows.open() for part in span_parts[1])


def _boundaries(summary: Summary, work: Work) -> tuple[int, int]:
    log = work.config.log
    if not summary.tail.events:
        raise UserError(
            f"Every row of {log.path} is marked as skipped in column {log.label!r}. "
            "A model needs chosen items too: check `log.label`."
        )
    return holdout.boundaries(summary.tail, work.timezone)
