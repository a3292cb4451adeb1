"""The preprocessing job. Elements are Arrow tables, or small facts about stored files.

raw files ─► event store ─► plan ─► identities ─► by user ─► by day ─► shards ─► manifest
"""

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from configs.errors import UserError
from pipeline import commit, events, shards, shuffle, sources, spans
from pipeline.plan import load_tasks, make_plan
from pipeline.status import Changes
from pipeline.tables import GrowTable
from pipeline.work import Work
from transforms import holdout
from transforms.manifest import FittedFeatures
from transforms.reading import pieces


def build(pipeline: beam.Pipeline, changes: Changes) -> None:
    work, base = changes.work, changes.base
    last = pipeline | "Last manifest" >> beam.Create([base])
    stored = _store_events(last, changes)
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

    mentions = (
        tasks | "Ids in new days" >> beam.FlatMap(shuffle.new_mentions, work, layout),
        kept | "Items in kept days" >> beam.Map(shuffle.kept_mentions, work),
    ) | "Ids" >> beam.Flatten()
    users, user_features = mentions | "Users" >> GrowTable(work, "users", base)
    items, item_features = mentions | "Items" >> GrowTable(work, "items", base)
    users, items = AsSingleton(users), AsSingleton(items)

    new = tasks | "New events" >> beam.FlatMap(shuffle.new_by_user, work, layout, users, items)
    past = kept | "Past events" >> beam.FlatMap(shuffle.past_by_user, work, layout, users)
    built = (
        (new, past)
        | "Events" >> beam.Flatten()
        | "By user" >> beam.GroupByKey()
        | "Histories"
        >> beam.FlatMap(shuffle.build_histories, work, layout).with_outputs(
            "duplicates", "tails", main="parts"
        )
    )
    boundaries = AsSingleton(
        (built.tails, kept | "Kept times" >> beam.Map(shuffle.kept_tail, work))
        | "Times" >> beam.Flatten()
        | "Newest times" >> beam.CombineGlobally(holdout.Tail.merge)
        | "Hold-outs" >> beam.Map(_boundaries, work)
    )
    context = []
    if work.config.log.context:
        context = [
            built.parts | "Context" >> _FitContext(work, base.features.get("context"), boundaries)
        ]
    written = (
        built.parts
        | "By day" >> beam.GroupByKey()
        | "Write shards" >> beam.Map(shards.write_days, work, *map(AsSingleton, context))
    )

    named = [each | "Name" >> beam.Map(lambda fitted: ("context", fitted)) for each in context]
    features = (*user_features, *item_features, *named)
    kept_duplicates = (
        last
        | "Stored duplicates" >> beam.FlatMap(lambda manifest: manifest.duplicates)
        | "Keep duplicates" >> beam.FlatMap(spans.kept_part, work, "index/duplicates", layout)
    )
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
        features=AsList(features | "Features" >> beam.Flatten()) if features else [],
        holdout=boundaries,
    )


def _store_events(last: beam.PCollection, changes: Changes) -> beam.PCollection:
    """Reads the new and changed files, and yields every source that the store then holds."""
    work = changes.work
    read = (
        last.pipeline
        | "Files" >> beam.Create(changes.unread)
        | "Pieces" >> beam.FlatMap(lambda f: [(work, f, p) for p in pieces(f, work.config.log)])
        | "Share pieces" >> beam.Reshuffle()
        | "Read" >> beam.FlatMapTuple(events.store_piece)
    )
    stored = last | "Stored sources" >> beam.FlatMap(lambda manifest: manifest.sources)
    if work.settings["erased"] != changes.base.settings.get("erased"):
        stored |= "Share erasure" >> beam.Reshuffle()
        stored |= "Erase" >> beam.Map(events.without_erased, work)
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
    return each | beam.MapTuple(events.without_expired)


@beam.ptransform_fn
def _FitContext(
    parts: beam.PCollection, work: Work, before: FittedFeatures | None, boundaries: AsSingleton
) -> beam.PCollection:
    from pipeline.features import Fit  # Only features need TensorFlow.

    rows = parts | "Rows" >> beam.MapTuple(lambda _, part: part.rows)
    return rows | "Fit" >> Fit(work, "context", before, rows | beam.Map(_training_rows, boundaries))


def _training_rows(rows: pa.Table, boundaries: tuple[int, int]) -> pa.Table:
    return rows.filter(rows["time"].to_numpy() < boundaries[0])


def _boundaries(tail: holdout.Tail, work: Work) -> tuple[int, int]:
    log = work.config.log
    if not tail.events:
        raise UserError(
            f"Every row of {log.path} is marked as skipped in column {log.label!r}. "
            "A model needs chosen items too: check `log.label`."
        )
    return holdout.boundaries(tail, log.timezone if log.time else "UTC")
